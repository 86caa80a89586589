// The list of conversations, and what can be done to them all.

import { confirmed } from "./confirm.js";
import { TITLE_LENGTH } from "./conversation.js";
import { byId, download, element, iconButton, setChildren, setText } from "./dom.js";
import { causeOf } from "./format.js";
import { notify, notifyWhile, withdraw } from "./notices.js";
import { searchFor } from "./search.js";

/** @import { Chat } from "./chat.js" */
/** @import { Conversation } from "./conversation.js" */
/** @import { SavedChats } from "./saved_chats.js" */

/** On a narrow screen the sidebar is a drawer. @param {boolean} isOpen */
export function setDrawer(isOpen) {
  document.body.classList.toggle("drawer", isOpen);
  byId("menu").setAttribute("aria-expanded", String(isOpen));
}

export class Sidebar {
  /** @type {WeakMap<Conversation, {row: HTMLElement, link: HTMLElement, title: HTMLElement, excerpt: HTMLElement}>} */
  #rows = new WeakMap();
  #query = byId("search", HTMLInputElement);
  #savedChats;
  #chat;
  #addressOf;

  /**
   * @param {SavedChats} savedChats
   * @param {Chat} chat
   * @param {(id: string) => string} addressOf
   */
  constructor(savedChats, chat, addressOf) {
    this.#savedChats = savedChats;
    this.#chat = chat;
    this.#addressOf = addressOf;
    this.#query.addEventListener("input", () => this.draw());
    this.#query.addEventListener("keydown", (event) => this.#query.value && event.stopPropagation()); // Esc clears it.
    setDrawer(false);
    byId("menu").addEventListener("click", () => {
      setDrawer(true);
      byId("new-chat").focus();
    });
    byId("scrim").addEventListener("click", () => setDrawer(false));
    byId("sidebar").addEventListener("keydown", (event) => {
      if (event.key !== "Escape" || !document.body.classList.contains("drawer")) return;
      event.stopPropagation();
      setDrawer(false);
      byId("menu").focus();
    });
    const picker = byId("import-file", HTMLInputElement);
    byId("export").addEventListener("click", () => this.#export());
    byId("import").addEventListener("click", () => picker.click());
    picker.addEventListener("change", async () => {
      if (picker.files?.[0]) await this.#import(picker.files[0]);
      picker.value = "";
    });
  }

  draw() {
    const { conversations, unsaved, unreadable } = this.#savedChats;
    const dated = [...conversations.values()].map((conversation) => ({ conversation, time: conversation.updated }));
    const search = this.#search();
    const rows = dated.sort((a, b) => b.time - a.time).flatMap(({ conversation }) => {
      const hit = search(conversation);
      if (!hit) return [];
      const { row, link, title, excerpt } = this.#rowOf(conversation);
      const [before, word, after] = hit.excerpt;
      setText(title, conversation.title);
      excerpt.replaceChildren(...word ? [before, element("mark", {}, word), after] : []);
      link.setAttribute("href", this.#addressOf(conversation.id));
      link.setAttribute("aria-current", String(conversation === this.#chat.conversation));
      row.classList.toggle("unsaved", unsaved.has(conversation));
      return [row];
    });
    setChildren(byId("conversations"), rows);
    byId("no-hits").hidden = rows.length > 0 || this.#query.value.trim() === "";

    const refusal = `The browser's storage is full or turned off, so ${unsaved.size} of your conversations ` +
      "would be lost with this tab. Export them, or delete older ones.";
    notifyWhile("unsaved", unsaved.size > 0 ? refusal : "", { Export: () => this.#export() });
    const faults = [...new Set([...unreadable.values()].map(({ fault }) => `A saved conversation ${fault}.`))];
    notifyWhile("unreadable", faults.length > 0 ? `${faults.join(" ")} Nothing was changed or removed.` : "", {
      Export: () => this.#export(),
      Delete: async () => {
        if (!await confirmed(`Delete ${unreadable.size} unreadable conversation(s)?`, "That is for good.", "Delete")) {
          return;
        }
        for (const id of [...unreadable.keys()]) this.#savedChats.remove(id);
      },
    });
  }

  /** @returns {ReturnType<typeof searchFor>} */
  #search() {
    return this.#query.value.trim() === "" ? () => ({ excerpt: [] }) : searchFor(this.#query.value);
  }

  /** @param {Conversation} conversation */
  #rowOf(conversation) {
    let parts = this.#rows.get(conversation);
    if (!parts) {
      const [title, excerpt] = [element("span"), element("small")];
      const link = element("a", {}, title, excerpt);
      link.addEventListener("click", () => {
        setDrawer(false);
        const message = this.#search()(conversation)?.message;
        // The message can be scrolled to once the address has brought the chat into sight.
        if (message) setTimeout(() => requestAnimationFrame(() => this.#chat.reveal(conversation, message)));
      });
      const rename = iconButton("edit", "Rename", () => this.#rename(conversation));
      const row = element("li", {}, link, rename, iconButton("trash", "Delete", () => this.#delete(conversation)));
      parts = { row, link, title, excerpt };
      this.#rows.set(conversation, parts);
    }
    return parts;
  }

  /** Enter or leaving the field keeps the name, and Esc does not. @param {Conversation} conversation */
  #rename(conversation) {
    const { row, link } = this.#rowOf(conversation);
    const field = element("input", {
      "aria-label": "Name",
      maxlength: String(TITLE_LENGTH),
      value: conversation.title,
    });
    const shown = field.value;
    field.addEventListener("keydown", (event) => {
      if (event.isComposing || !["Enter", "Escape"].includes(event.key)) return;
      event.preventDefault();
      event.stopPropagation();
      if (event.key === "Escape") field.value = shown;
      field.blur();
      link.focus();
    });
    field.addEventListener("blur", () => {
      field.remove();
      if (field.value === shown || !this.#savedChats.conversations.has(conversation.id)) return;
      conversation.rename(field.value);
      this.#savedChats.save(conversation);
    }, { once: true });
    row.append(field);
    field.select();
  }

  /** @param {Conversation} conversation */
  #delete(conversation) {
    this.#chat.abandon(conversation);
    this.#savedChats.remove(conversation.id);
    byId("new-chat").focus();
    notify("deleted", `Deleted “${conversation.title}”.`, {
      Undo: () => {
        withdraw("deleted");
        this.#savedChats.save(conversation);
      },
    });
  }

  async #export() {
    download("moraine-chats.json", await this.#savedChats.export());
  }

  /** @param {File} file */
  async #import(file) {
    byId("settings", HTMLDialogElement).close();
    try {
      notify("import", `Conversations imported from ${file.name}: ${this.#savedChats.import(await file.text())}.`);
    } catch (error) {
      notify("import", `${file.name} ${causeOf(error)}. Nothing was imported.`);
    }
  }
}
