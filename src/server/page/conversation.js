import { parseVersioned } from "./storage.js";

const VERSION = 1;
export const TITLE_LENGTH = 80;

/** @typedef {{name: string, bytes: number, text: string}} Attachment */
/** @typedef {{id: string, name: string, bytes: number}} Picture Its data lies in the image store. */

/**
 * @typedef {object} Message
 * @property {string} id
 * @property {string} parent The id of the message before, or empty.
 * @property {number} time In milliseconds since 1970.
 * @property {string} role "user" or "assistant".
 * @property {string} content
 * @property {string} reasoning
 * @property {string} end "stop", "length", "stopped" or "error". Empty until an answer has ended.
 * @property {string} error
 * @property {number} tokens
 * @property {number} speed In tokens a second.
 * @property {Attachment[]} [files]
 * @property {Picture[]} [images]
 * @property {string} [model] Which one wrote the answer.
 * @property {number} [context] The tokens of an answer and of all before it.
 */

/** @type {Message} */
const BLANK = {
  id: "",
  parent: "",
  time: 0,
  role: "",
  content: "",
  reasoning: "",
  end: "",
  error: "",
  tokens: 0,
  speed: 0,
};

/** @type {Attachment} */
const BLANK_FILE = { name: "", bytes: 0, text: "" };
/** @type {Picture} */
const BLANK_IMAGE = { id: "", name: "", bytes: 0 };

/**
 * @param {any} value
 * @param {object} blank Has the fields that `value` needs, with their types.
 */
const isLike = (value, blank) =>
  Object.entries(blank).every(([field, usual]) => typeof value?.[field] === typeof usual);

/**
 * @param {unknown} list
 * @param {object} blank
 */
const isAbsentOrAllLike = (list, blank) =>
  list === undefined || Array.isArray(list) && list.every((item) => isLike(item, blank));

export function newId() {
  return Array.from(crypto.getRandomValues(new Uint8Array(8)), (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** How far a message has come. It only grows. @param {Message} message */
const progressOf = (message) => message.content.length + message.reasoning.length + (message.end ? 1 : 0);

/**
 * A tree of messages. An edit or a retry adds a branch and nothing is taken away, so two copies can always be merged.
 */
export class Conversation {
  /** Each after its parent. @type {Map<string, Message>} */
  messages = new Map();
  /** The last message of the branch that is shown. */
  leaf = "";
  /** What the user has called it, if anything. */
  name = "";
  /** When that was. The later name wins a merge. */
  renamed = 0;

  constructor(id = newId()) {
    this.id = id;
  }

  /**
   * Throws as `parseVersioned` does.
   * @param {string} id
   * @param {string} text
   */
  static parse(id, text) {
    const { messages, leaf, name, renamed } = parseVersioned(text, VERSION);
    if (!Array.isArray(messages) || messages.length === 0) throw new Error("is damaged");
    const parsed = new Conversation(id);
    for (const message of messages) {
      const isSound = isLike(message, BLANK) &&
        isAbsentOrAllLike(message.files, BLANK_FILE) && isAbsentOrAllLike(message.images, BLANK_IMAGE) &&
        ["user", "assistant"].includes(message.role) && message.id !== "" && !parsed.messages.has(message.id) &&
        (message.parent === "" || parsed.messages.has(message.parent));
      if (!isSound) throw new Error("is damaged");
      parsed.messages.set(message.id, message);
    }
    if (typeof name === "string" && typeof renamed === "number") Object.assign(parsed, { name, renamed });
    parsed.select(parsed.messages.has(leaf) ? leaf : "");
    return parsed;
  }

  toJSON() {
    const naming = this.renamed > 0 ? { name: this.name, renamed: this.renamed } : {};
    return { version: VERSION, id: this.id, leaf: this.leaf, ...naming, messages: [...this.messages.values()] };
  }

  get title() {
    const first = this.path()[0];
    return (this.name || first?.content.trim() || (first?.files ?? first?.images)?.[0]?.name || "").slice(
      0,
      TITLE_LENGTH,
    );
  }

  /** @param {string} name If it is blank, the first message is the title again. */
  rename(name) {
    this.name = name.trim();
    this.renamed = Math.max(Date.now(), this.renamed + 1);
  }

  get imageIds() {
    return [...this.messages.values()].flatMap(({ images = [] }) => images.map(({ id }) => id));
  }

  get updated() {
    return [...this.messages.values()].reduce((latest, message) => Math.max(latest, message.time), 0);
  }

  /**
   * @param {"user" | "assistant"} role
   * @param {string} parent
   * @param {Partial<Message>} fields
   */
  add(role, parent, fields) {
    const message = { ...BLANK, id: newId(), parent, time: Date.now(), role, ...fields };
    this.messages.set(message.id, message);
    this.leaf = message.id;
    return message;
  }

  /** The messages from the first to `last`. */
  path(last = this.leaf) {
    const path = [];
    for (let at = this.messages.get(last); at; at = this.messages.get(at.parent)) path.push(at);
    return path.reverse();
  }

  /** The oldest first. @param {string} parent */
  childrenOf(parent) {
    return [...this.messages.values()].filter((message) => message.parent === parent).sort((a, b) => a.time - b.time);
  }

  /** Shows the newest branch through a message. @param {string} id */
  select(id) {
    this.leaf = id;
    for (let child; (child = this.childrenOf(this.leaf).at(-1));) this.leaf = child.id;
  }

  /** The messages that `other` lacks, or has less of. @param {Conversation} other */
  #newsFor(other) {
    return [...this.messages.values()].filter((message) => {
      const known = other.messages.get(message.id);
      return !known || progressOf(known) < progressOf(message);
    });
  }

  /** @param {Conversation} other */
  isAheadOf(other) {
    return this.renamed > other.renamed || this.#newsFor(other).length > 0;
  }

  /** @param {Conversation} other */
  merge(other) {
    if (other.renamed > this.renamed) [this.name, this.renamed] = [other.name, other.renamed];
    for (const message of other.#newsFor(this)) this.messages.set(message.id, message);
    this.select(this.leaf);
  }
}
