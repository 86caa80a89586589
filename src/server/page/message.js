import { attachmentView } from "./attachments.js";
import { actAsComposer, button, copyButton, element, iconButton, setText } from "./dom.js";
import { count, speed } from "./format.js";
import { imageView } from "./images.js";
import { Markdown } from "./markdown.js";

/** @import { Message } from "./conversation.js" */

/**
 * @typedef {object} Actions
 * @property {(message: Message, text: string) => void} edit
 * @property {(message: Message) => void} retry
 * @property {(message: Message, step: number) => void} turn Shows an earlier or a later version.
 */

/** @type {Record<string, string>} */
const ENDINGS = { "": "Unfinished", stopped: "Stopped", length: "Cut off by the token limit or a full context" };

/** @param {Message} message */
function footnote({ role, end, tokens, speed: rate, model }) {
  if (role === "user") return "";
  const facts = [ENDINGS[end], model, tokens && `${count(tokens)} tokens`, rate && `${speed(rate)} tokens/s`];
  return facts.filter(Boolean).join(" · ");
}

/** One message on the screen. */
export class MessageView {
  #question = element("div", { class: "question" });
  #summary = element("summary");
  #reasoning = new Markdown();
  #thought = element("details", { class: "thought" }, this.#summary, this.#reasoning.node);
  #content = new Markdown();
  #waiting = element("p", { class: "waiting" });
  #failure = element("p", { class: "failure" });
  #version = element("span");
  #footnote = element("span", { class: "note" });
  #versions = element("span", { class: "versions" });
  #footer = element("footer", {}, this.#versions);
  #files;
  #message;
  #actions;

  /**
   * @param {Message} message
   * @param {Actions} actions
   */
  constructor(message, actions) {
    this.#message = message;
    this.#actions = actions;
    const isUser = message.role === "user";
    this.#versions.append(
      iconButton("left", "Earlier version", () => actions.turn(this.#message, -1)),
      this.#version,
      iconButton("right", "Later version", () => actions.turn(this.#message, 1)),
    );
    this.#footer.append(
      copyButton("Copy", () => this.#message.content),
      isUser
        ? iconButton("edit", "Edit", () => this.#edit())
        : iconButton("retry", "Retry", () => actions.retry(message)),
      this.#footnote,
    );
    this.#files = [...message.images?.map(imageView) ?? [], ...message.files?.map(attachmentView) ?? []];
    const parts = isUser
      ? [...this.#files, this.#question]
      : [this.#thought, this.#content.node, this.#waiting, this.#failure];
    const attributes = { class: message.role, tabindex: "-1", "aria-label": isUser ? "You" : "The model" };
    this.node = element("article", attributes, ...parts, this.#footer);
    this.#thought.addEventListener("toggle", () => this.#showReasoning());
  }

  /**
   * @param {Message} message
   * @param {Message[]} versions It and its siblings.
   * @param {string | null} activity What to say until text comes. Null unless the message is being written.
   */
  show(message, versions, activity) {
    this.#message = message;
    const isLive = activity !== null;
    this.node.setAttribute("aria-busy", String(isLive));
    this.#versions.hidden = versions.length < 2;
    setText(this.#version, `${versions.indexOf(message) + 1}/${versions.length}`);
    setText(this.#footnote, footnote(message));
    if (message.role === "user") return setText(this.#question, message.content);

    const isThinking = isLive && message.content === "";
    this.#thought.hidden = message.reasoning === "";
    this.#summary.className = isThinking ? "waiting" : "";
    setText(this.#summary, isThinking ? "Thinking" : "Reasoning");
    this.#showReasoning();
    this.#content.show(message.content);
    setText(this.#waiting, isThinking && message.reasoning === "" ? activity : "");
    setText(this.#failure, message.error);
  }

  #showReasoning() {
    if (this.#thought.open) this.#reasoning.show(this.#message.reasoning);
  }

  #edit() {
    const area = element("textarea", { rows: "1", "aria-label": "Edit the message" }, this.#message.content);
    const close = () => {
      this.node.replaceChildren(...this.#files, this.#question, this.#footer);
      this.node.focus();
    };
    const submit = () => {
      if (area.value.trim() === "" && this.#files.length === 0) return;
      close();
      this.#actions.edit(this.#message, area.value);
    };
    const buttons = element("div", { class: "buttons" }, button("Cancel", close), button("Send", submit, "primary"));
    this.node.replaceChildren(...this.#files, element("div", { class: "editor" }, area, buttons));
    area.addEventListener("keydown", (event) => {
      if (event.key !== "Escape") return;
      event.stopPropagation();
      close();
    });
    actAsComposer(area, submit)();
    area.focus();
    area.selectionStart = area.value.length;
  }
}
