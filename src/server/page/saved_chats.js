import { Conversation, newId } from "./conversation.js";
import { causeOf } from "./format.js";
import * as imageStore from "./image_store.js";
import * as storage from "./storage.js";

const PREFIX = "moraine.chat.";
const EXPORT_VERSION = 1;

/**
 * The saved conversations. Each has its own entry in the browser's store, so that damage to one spares the rest, and
 * an entry is merged before it is written, so that tabs cannot undo each other's work.
 */
export class SavedChats {
  /** @type {Map<string, Conversation>} */
  conversations = new Map();
  /** Entries that are left as they are. @type {Map<string, {text: string, fault: string}>} */
  unreadable = new Map();
  /** Those that the store refused. They live in this tab alone. @type {Set<Conversation>} */
  unsaved = new Set();
  onChange = () => {};

  constructor() {
    for (const key of storage.keys()) if (key.startsWith(PREFIX)) this.#absorb(key.slice(PREFIX.length));
    addEventListener("storage", ({ key }) => {
      if (key?.startsWith(PREFIX)) this.#follow(key.slice(PREFIX.length));
    });
    addEventListener("beforeunload", (event) => {
      if (this.unsaved.size > 0) event.preventDefault();
    });
  }

  /** @param {Conversation} conversation */
  save(conversation) {
    this.#write(conversation);
    this.onChange();
  }

  /** @param {string} id */
  remove(id) {
    const images = this.conversations.get(id)?.imageIds ?? [];
    storage.write(PREFIX + id, null);
    for (const conversation of this.unsaved) if (conversation.id === id) this.unsaved.delete(conversation);
    this.#follow(id);
    const inUse = this.#imageIds();
    imageStore.forget(images.filter((image) => !inUse.has(image)));
  }

  async export() {
    const images = Object.fromEntries(
      await Promise.all([...this.#imageIds()].map(async (id) => [id, await imageStore.read(id)])),
    );
    const unreadable = [...this.unreadable.values()].map(({ text }) => text);
    return JSON.stringify({
      version: EXPORT_VERSION,
      conversations: [...this.conversations.values()],
      unreadable,
      images,
    });
  }

  /**
   * Adds all or nothing. Throws as `parseVersioned` does.
   * @param {string} text
   * @returns {number} How many conversations the text has.
   */
  import(text) {
    const { conversations, images } = storage.parseVersioned(text, EXPORT_VERSION);
    if (!Array.isArray(conversations)) throw new Error("has no conversations");
    const idOf = (/** @type {any} */ item) => /^\w+$/.test(item?.id ?? "") ? String(item.id) : newId();
    for (const imported of conversations.map((item) => Conversation.parse(idOf(item), JSON.stringify(item)))) {
      for (const id of imported.imageIds) imageStore.hold(id, images?.[id]);
      this.#write(this.#adopt(imported));
    }
    this.onChange();
    return conversations.length;
  }

  #imageIds() {
    return new Set([...this.conversations.values()].flatMap(({ imageIds }) => imageIds));
  }

  /** @param {Conversation} conversation */
  #write(conversation) {
    imageStore.keep(conversation.imageIds);
    this.conversations.set(conversation.id, conversation);
    this.#absorb(conversation.id);
    if (this.unreadable.has(conversation.id)) {
      this.conversations.delete(conversation.id);
      conversation.id = newId();
      this.conversations.set(conversation.id, conversation);
    }
    if (storage.write(PREFIX + conversation.id, JSON.stringify(conversation))) this.unsaved.delete(conversation);
    else this.unsaved.add(conversation);
  }

  /** Catches up with an entry that has changed. @param {string} id */
  #follow(id) {
    const stored = this.#absorb(id);
    const own = this.conversations.get(id);
    if (own && !stored && !this.unreadable.has(id)) {
      if (!this.unsaved.has(own)) this.conversations.delete(id);
    } else if (own && (!stored || own.isAheadOf(stored))) {
      this.#write(own); // The entry was damaged, or two tabs wrote at the same moment.
    }
    for (const conversation of [...this.unsaved]) this.#write(conversation); // There may be room now.
    this.onChange();
  }

  /**
   * @param {string} id
   * @returns {Conversation | null} What the store has, if that can be read.
   */
  #absorb(id) {
    const text = storage.read(PREFIX + id);
    this.unreadable.delete(id);
    if (text === null) return null;
    try {
      const stored = Conversation.parse(id, text);
      this.#adopt(stored);
      return stored;
    } catch (error) {
      this.unreadable.set(id, { text, fault: causeOf(error) });
      return null;
    }
  }

  /** @param {Conversation} found */
  #adopt(found) {
    const own = this.conversations.get(found.id) ?? found;
    own.merge(found);
    this.conversations.set(own.id, own);
    return own;
  }
}
