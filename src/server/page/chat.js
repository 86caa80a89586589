import { Answer } from "./answer.js";
import { Attachments } from "./attachments.js";
import { Conversation } from "./conversation.js";
import { actAsComposer, byId, setChildren, setText } from "./dom.js";
import { Follower } from "./follower.js";
import { count, percent } from "./format.js";
import { MessageView } from "./message.js";
import * as storage from "./storage.js";

/** @import { Message } from "./conversation.js" */
/** @import { SavedChats } from "./saved_chats.js" */
/** @import { Watch } from "./watch.js" */

const DRAFT = "moraine.draft";
const SAVE_EVERY_MS = 1000;
/** After a drawing, the next waits so many times as long as that took, which leaves a slow machine time for input. */
const REST = 3;
const NEARLY_FULL = 0.85;

/**
 * @param {Message[]} path
 * @param {number | null | undefined} context
 */
function drawGauge(path, context) {
  const used = path.findLast((message) => message.context)?.context;
  const gauge = byId("gauge");
  gauge.hidden = !used || !context;
  if (!used || !context) return;
  setText(gauge, `${count(used)} / ${count(context)}`);
  gauge.title = `This chat fills ${percent(used, context)} of the model's context, counted in tokens.`;
  gauge.style.setProperty("--share", percent(used, context));
  gauge.classList.toggle("failure", used > NEARLY_FULL * context);
}

/** Shows one conversation. Answers go on in the others. */
export class Chat {
  conversation = new Conversation();
  /** @type {Map<Conversation, Answer>} */
  #answers = new Map();
  /** By the id of their message. @type {Map<string, MessageView>} */
  #views = new Map();
  #input = byId("input", HTMLTextAreaElement);
  #follower = new Follower(byId("scroller"), byId("messages"));
  #fitInput = actAsComposer(this.#input, () => this.#send());
  #attachments = new Attachments(() => this.#watch.model?.name ?? "");
  #frame = 0;
  #restUntil = 0;
  #savedChats;
  #watch;

  /**
   * @param {SavedChats} savedChats
   * @param {Watch} watch
   */
  constructor(savedChats, watch) {
    this.#savedChats = savedChats;
    this.#watch = watch;
    byId("composer").addEventListener("submit", (event) => {
      event.preventDefault();
      this.#send();
    });
    byId("stop").addEventListener("click", () => this.stop());
    addEventListener(
      "keydown",
      ({ key }) => key === "Escape" && !document.querySelector("dialog[open]") && this.stop(),
    );
    addEventListener("pagehide", () => {
      for (const conversation of this.#answers.keys()) {
        this.stop(conversation);
        savedChats.save(conversation);
      }
    });
    this.#input.addEventListener("input", () => storage.write(DRAFT, this.#input.value, "sessionStorage"));
    this.#setInput(storage.read(DRAFT, "sessionStorage") ?? "");
  }

  /** @param {Conversation} conversation */
  open(conversation) {
    if (conversation === this.conversation) return;
    this.conversation = conversation;
    this.#views.clear();
    this.#draw();
    this.#follower.goToEnd();
  }

  /**
   * Shows a message, on whichever branch it is.
   * @param {Conversation} conversation
   * @param {Message} message
   */
  reveal(conversation, message) {
    if (!conversation.path().includes(message)) conversation.select(message.id);
    this.open(conversation);
    this.#draw();
    this.#follower.goTo(this.#viewOf(message).node);
  }

  stop(conversation = this.conversation) {
    this.#answers.get(conversation)?.stop();
  }

  /** Stops its answer, which would otherwise save it again. @param {Conversation} conversation */
  abandon(conversation) {
    this.stop(conversation);
    this.#answers.delete(conversation);
  }

  /** Draws once, however many tokens come within a frame. */
  refresh() {
    this.#frame ||= requestAnimationFrame(() => {
      this.#frame = 0;
      const start = performance.now();
      if (start < this.#restUntil) return this.refresh();
      this.#draw();
      this.#restUntil = start + (1 + REST) * Math.min(performance.now() - start, SAVE_EVERY_MS / REST);
    });
  }

  /** @param {string} text */
  #setInput(text) {
    this.#input.value = text;
    storage.write(DRAFT, text, "sessionStorage");
    this.#fitInput();
  }

  get #lacksModel() {
    return this.#watch.library !== null && !this.#watch.model;
  }

  #send() {
    const isEmpty = this.#input.value.trim() === "" && this.#attachments.isEmpty;
    if (isEmpty || this.#answers.has(this.conversation) || this.#lacksModel) return;
    const fields = { content: this.#input.value, ...this.#attachments.take() };
    this.#answer(this.conversation.add("user", this.conversation.leaf, fields).id);
    this.#setInput("");
  }

  /** @param {string} question */
  async #answer(question) {
    const conversation = this.conversation;
    this.stop();
    const model = this.#watch.model?.name;
    const answer = new Answer(conversation, question, model);
    if (model) this.#watch.choose(model); // Otherwise the choice would follow what other clients load.
    const save = () => this.#answers.get(conversation) === answer && this.#savedChats.save(conversation);
    this.#answers.set(conversation, answer);
    save();
    this.#draw();
    this.#follower.goToEnd();
    if (!matchMedia("(pointer: coarse)").matches) this.#input.focus();
    setText(byId("announcer"), "");

    // A timer would run only once a minute in a hidden tab.
    let saved = Date.now();
    const check = setTimeout(() => answer.promptShare || this.#watch.poll(), SAVE_EVERY_MS);
    await answer.receive(() => {
      this.refresh();
      if (Date.now() - saved < SAVE_EVERY_MS) return;
      saved = Date.now();
      save();
    });
    clearTimeout(check);
    save();
    if (this.#answers.get(conversation) === answer) this.#answers.delete(conversation);
    this.refresh();
    this.#watch.poll();
    setText(byId("announcer"), answer.message.error || "The answer has ended.");
  }

  /** @param {Message} message */
  #viewOf(message) {
    const view = this.#views.get(message.id) ?? new MessageView(message, {
      edit: ({ parent, files, images }, content) =>
        this.#answer(this.conversation.add("user", parent, { content, files, images }).id),
      retry: ({ parent }) => this.#answer(parent),
      turn: (shown, step) => this.#turn(shown, step),
    });
    this.#views.set(message.id, view);
    return view;
  }

  /**
   * @param {Message} message
   * @param {number} step
   */
  #turn(message, step) {
    const versions = this.conversation.childrenOf(message.parent);
    const next = versions[(versions.indexOf(message) + step + versions.length) % versions.length];
    this.conversation.select(next.id);
    this.#savedChats.save(this.conversation);
    this.#draw();
    this.#viewOf(next).node.focus({ preventScroll: true });
  }

  /** @param {Answer} answer */
  #activityOf({ promptShare, message }) {
    if (promptShare !== "") return promptShare === "100%" ? "Writing" : `Reading the prompt: ${promptShare}`;
    const state = this.#watch.library?.models.find(({ name }) => name === message.model)?.state;
    if (state === "waiting") return "Waiting for another model to finish";
    return state === "loading" ? "Waiting for the model to load" : "Waiting";
  }

  #draw() {
    const answer = this.#answers.get(this.conversation);
    const path = this.conversation.path();
    const nodes = path.map((message) => {
      const view = this.#viewOf(message);
      const activity = answer?.message === message ? this.#activityOf(answer) : null;
      view.show(message, this.conversation.childrenOf(message.parent), activity);
      return view.node;
    });
    setChildren(byId("messages"), nodes);
    drawGauge(path, this.#watch.model?.context);
    byId("welcome").hidden = nodes.length > 0 || this.#lacksModel;
    byId("no-model").hidden = !this.#lacksModel;
    byId("send", HTMLButtonElement).disabled = this.#lacksModel;
    if (!answer && document.activeElement === byId("stop")) this.#input.focus();
    byId("send").hidden = Boolean(answer);
    byId("stop").hidden = !answer;
  }
}
