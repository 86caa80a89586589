import { about, getJson, Unauthorized } from "./api.js";
import * as storage from "./storage.js";

const CHOICE = "moraine.model";
const LIVE_MS = 500;
const OFFLINE_MS = 1000;
const IDLE_MS = 5000;

/**
 * @typedef {"vram" | "ram" | "disk"} Tier
 * @typedef {{prompt_tokens: number, cached_tokens: number, generated_tokens: number}} Tokens
 * @typedef {Tokens & {done_tokens: number}} Running
 * @typedef {Tokens & {seconds_ago: number, decode_seconds: number}} Answered
 * @typedef {Record<"vram" | "link" | "cpu" | "disk" | "link_bytes" | "disk_bytes", number>} ExpertCounts
 * @typedef {{hottest: number, layers: {tiers: string, heat: string}[]}} ExpertMap
 * @typedef {{host: string} & Record<"first_layer" | "layers" | `${Tier}_bytes` | "time_share", number>} Rank
 */

/**
 * @typedef {object} Figures The document of GET /monitor.
 * @property {string} model
 * @property {number} uptime_seconds
 * @property {string} placement
 * @property {{prompt: number, decode: number}} speeds
 * @property {Tokens} totals
 * @property {Record<"slots" | "queued" | "ended" | "cancelled" | "failed" | "refused", number> &
 *   {running: Running[], recent: Answered[]}} requests
 * @property {Record<Tier, {dense: number, experts: number, sequences: number}>} memory
 * @property {ExpertCounts} experts
 * @property {Rank[]} [ranks] Under mpirun.
 * @property {ExpertMap} [map]
 */

/**
 * @typedef {object} Model
 * @property {string} name
 * @property {number} bytes
 * @property {string} source
 * @property {boolean} deletable
 * @property {boolean} embeds
 * @property {"unloaded" | "waiting" | "loading" | "loaded"} state
 * @property {{done: number, total: number} | null} loading
 * @property {number | null} context
 * @property {number} requests
 * @property {string | null} error
 */

/**
 * @typedef {{name: string, step: string, done: number, total: number, error: string | null}} Download
 * @typedef {{name: string, bytes: number}} Stopped A download that can be resumed.
 * @typedef {{switches: boolean, can_manage: boolean, models: Model[], downloads: Download[], stopped: Stopped[]}} Library
 *   GET /library.
 */

/** @param {Library} library */
const isChanging = ({ models, downloads }) =>
  models.some(({ state }) => state === "waiting" || state === "loading") || downloads.some(({ error }) => !error);

/** Follows the server's models, and the figures of the one that the user has chosen. It rests in a hidden tab. */
export class Watch {
  /** The latest that came. @type {Library | null} */
  library = null;
  /** Of the chosen model, while the monitor is in sight. @type {Figures | null} */
  figures = null;
  /** Why the latest request failed. @type {"" | "locked" | "offline"} */
  trouble = "";
  onChange = () => {};
  #choice = storage.read(CHOICE);
  #view = "";
  #timer = 0;
  #latest = 0;

  constructor() {
    document.addEventListener("visibilitychange", () => document.hidden || this.poll());
  }

  get chatModels() {
    return this.library?.models.filter(({ embeds }) => !embeds) ?? [];
  }

  /** The model that the chat asks and the monitor shows. @returns {Model | undefined} */
  get model() {
    const models = this.library?.switches ? this.chatModels : this.library?.models ?? [];
    return models.find(({ name }) => name === this.#choice) ?? models.find(({ state }) => state !== "unloaded") ??
      models[0];
  }

  /** @param {string} name */
  choose(name) {
    this.#choice = name;
    storage.write(CHOICE, name);
    this.onChange();
    this.poll();
  }

  /** @param {string} view As in the page's address. */
  setView(view) {
    if (view === this.#view) return;
    this.#view = view;
    this.poll();
  }

  async poll() {
    clearTimeout(this.#timer);
    const turn = ++this.#latest;
    const library = await getJson("library").catch((error) => error);
    if (turn !== this.#latest) return;
    this.trouble = library instanceof Unauthorized ? "locked" : library instanceof Error ? "offline" : "";
    if (!this.trouble) {
      this.library = library;
      const model = ["monitor", "both"].includes(this.#view) && !document.hidden && this.model;
      const figures = model ? await getJson(about(model.name, "monitor/map")).catch(() => null) : null;
      if (turn !== this.#latest) return;
      this.figures = figures;
    }
    if (this.trouble !== "locked" && !document.hidden) {
      const pause = this.trouble ? OFFLINE_MS : this.#view !== "chat" || isChanging(library) ? LIVE_MS : IDLE_MS;
      this.#timer = setTimeout(() => this.poll(), pause);
    }
    this.onChange();
  }
}
