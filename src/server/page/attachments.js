// Text files and images that go with a message: picked, dropped or pasted.

import { about, getJson } from "./api.js";
import { byId, element, icon, iconButton } from "./dom.js";
import { size, sum } from "./format.js";
import { fitOneRequest, imageView, isImage, readImage } from "./images.js";
import { notify, withdraw } from "./notices.js";

/** @import { Attachment, Message, Picture } from "./conversation.js" */

/** For all the files of a message. That is over 100,000 tokens, and a tenth of the browser's storage. */
const MOST_BYTES = 512 * 1024;
/** Control characters, but for those that logs and old editors leave in text. */
// deno-lint-ignore no-control-regex
const BINARY = /[\x00-\x06\x0e-\x19\x1c-\x1f]|^%PDF-/;
/** What Windows saves as "ANSI", by the user's language. */
const CODE_PAGES = {
  "windows-1250": /^(cs|hr|hu|pl|ro|sk|sl)\b/,
  "windows-1251": /^(be|bg|mk|ru|sr|uk)\b/,
  "windows-1253": /^el\b/,
  "windows-1254": /^tr\b/,
  "windows-1255": /^he\b/,
  "windows-1256": /^(ar|fa)\b/,
  "windows-1257": /^(et|lt|lv)\b/,
  "shift_jis": /^ja\b/,
  "euc-kr": /^ko\b/,
  "big5": /^zh-(TW|HK)/,
  "gbk": /^zh\b/,
};

/**
 * @param {Uint8Array} bytes
 * @returns {{text: string, guess?: string}} `guess` is the encoding, if the bytes do not tell it.
 */
function decode(bytes) {
  const marked = { "255,254": "utf-16le", "254,255": "utf-16be" }[bytes.subarray(0, 2).join()];
  try {
    return { text: new TextDecoder(marked ?? "utf-8", { fatal: !marked }).decode(bytes) };
  } catch {
    const guess = Object.entries(CODE_PAGES).find(([, users]) => users.test(navigator.language))?.[0] ?? "windows-1252";
    return { text: new TextDecoder(guess).decode(bytes), guess };
  }
}

/** A message as the model gets it: each file in a fence that its text cannot close. @param {Message} message */
export function promptOf({ content, files = [] }) {
  const quoted = files.map(({ name, text }) => {
    const fence = (text.match(/`{3,}/g) ?? []).reduce(
      (most, run) => run.length < most.length ? most : `${run}\``,
      "```",
    );
    return `File: ${name}\n${fence}\n${text.replace(/\n$/, "")}\n${fence}`;
  });
  return [...quoted, content].filter((part) => part !== "").join("\n\n");
}

/** @param {Attachment | Picture} file */
const labelOf = (
  file,
) => [
  "id" in file ? imageView(file) : icon("file"),
  element("b", {}, file.name),
  element("small", {}, size(file.bytes)),
];

/** A file that was sent. Its text unfolds. @param {Attachment} file */
export function attachmentView(file) {
  const summary = element("summary", { class: "chip" }, ...labelOf(file));
  return element("details", { class: "file" }, summary, element("pre", { tabindex: "0" }, file.text));
}

/** The files of the message that is being written. */
export class Attachments {
  /** @type {Attachment[]} */
  #files = [];
  /** @type {Picture[]} */
  #images = [];
  #model;

  /** @param {() => string} model Names the one that will get the message. */
  constructor(model) {
    this.#model = model;
    const picker = byId("attach-files", HTMLInputElement);
    byId("attach").addEventListener("click", () => picker.click());
    picker.addEventListener("change", async () => {
      await this.#add([...picker.files ?? []]);
      picker.value = "";
    });
    byId("input").addEventListener("paste", (event) => {
      const files = [...event.clipboardData?.files ?? []];
      // Office programs copy a picture of the selection along with its text.
      const isSelection = event.clipboardData?.getData("text") && files.every(({ type }) => type.startsWith("image/"));
      if (files.length === 0 || isSelection) return;
      event.preventDefault();
      this.#add(files);
    });
    // A file dropped anywhere else would replace the page.
    for (const type of /** @type {const} */ (["dragover", "dragleave", "drop"])) {
      addEventListener(type, (event) => {
        if (!event.dataTransfer?.types.includes("Files")) return;
        event.preventDefault();
        byId("composer").classList.toggle("target", type === "dragover");
        if (type === "drop") this.#add([...event.dataTransfer.files]);
      });
    }
  }

  get isEmpty() {
    return this.#files.length + this.#images.length === 0;
  }

  /** Hands the files over, as the fields of a message. */
  take() {
    const [files, images] = [this.#files, this.#images];
    this.#set([], []);
    withdraw("attachments");
    return { files: files.length > 0 ? files : undefined, images: images.length > 0 ? images : undefined };
  }

  /** @param {File[]} files */
  async #add(files) {
    const remarks = [];
    for (const file of files) remarks.push(await (isImage(file) ? this.#readImage(file) : this.#readText(file)));
    withdraw("attachments");
    if (remarks.some(Boolean)) notify("attachments", remarks.filter(Boolean).join(" "));
    byId("input").focus();
  }

  /**
   * @param {File} file
   * @returns {Promise<string>} What the user should know, if anything.
   */
  async #readImage(file) {
    // A server that cannot say so yet will refuse the message itself.
    const properties = await getJson(about(this.#model(), "props")).catch(() => null);
    if (properties?.modalities.vision === false) return `${file.name} was not attached: this model reads only text.`;
    const image = await readImage(file).catch(() => null);
    if (!image) return `${file.name} is damaged or too large, so it was not attached.`;
    if (!fitOneRequest([...this.#images, image])) return `${file.name} was not attached: the message is full.`;
    this.#set(this.#files, [...this.#images, image]);
    return image.bytes === file.size ? "" : `${file.name} (${size(file.size)}) was reduced to ${size(image.bytes)}.`;
  }

  /**
   * @param {File} file
   * @returns {Promise<string>} Likewise.
   */
  async #readText(file) {
    const { name, size: bytes } = file;
    const start = await file.slice(0, MOST_BYTES).arrayBuffer().catch(() => null);
    if (!start) return `${name} cannot be read. If it is a folder, attach the files in it.`;
    const { text, guess } = decode(new Uint8Array(start));
    if (BINARY.test(text)) return `${name} is not a text file, so it was not attached.`;
    if (text === "") return `${name} is empty, so it was not attached.`;
    if (bytes + sum(this.#files.map((other) => other.bytes)) > MOST_BYTES) {
      return `${name} (${size(bytes)}) was not attached: a message's files may have ${MOST_BYTES / 1024} KiB in all.`;
    }
    this.#set([...this.#files, { name, bytes, text: text.replace(/\r\n?/g, "\n") }], this.#images);
    return guess ? `${name} is not in UTF-8, so it was read as ${guess}.` : "";
  }

  /**
   * @param {Attachment[]} files
   * @param {Picture[]} images
   */
  #set(files, images) {
    [this.#files, this.#images] = [files, images];
    byId("attached").replaceChildren(...[...images, ...files].map((file) => {
      const stays = (/** @type {object} */ other) => other !== file;
      const remove = () => this.#set(this.#files.filter(stays), this.#images.filter(stays));
      return element("li", { class: "chip" }, ...labelOf(file), iconButton("close", `Remove ${file.name}`, remove));
    }));
  }
}
