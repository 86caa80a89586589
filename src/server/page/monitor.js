import { byId, element, setText, shape } from "./dom.js";
import { count, duration, percent, size, speed, sum } from "./format.js";
import { MapView } from "./map.js";

/** @import { Figures, ExpertCounts, Rank } from "./watch.js" */

const HISTORY_SECONDS = 60;
/** Each tier's share of the selected experts is taken over so many samples in which any were selected. */
const EXPERT_SAMPLES = 10;
const TIERS = /** @type {const} */ ([["vram", "VRAM"], ["ram", "RAM"], ["disk", "Disk"]]);
const USES = /** @type {const} */ ([["experts", "Experts"], ["dense", "Dense"], ["sequences", "Sequences"]]);
const SOURCES = /** @type {const} */ ([["vram", "VRAM"], ["link", "PCIe"], ["cpu", "CPU"], ["disk", "Disk"]]);

/** @typedef {Omit<Figures, "map">} Sample */

/**
 * @param {string} label
 * @param {string} value
 * @param {string} unit
 * @param {Node} [chart]
 */
function tile(label, value, unit, chart) {
  const figure = element("p", {}, element("strong", {}, value), ` ${unit}`);
  return element("section", { class: "card tile" }, element("h2", {}, label), figure, chart ?? "");
}

/**
 * The last minute of a figure.
 * @param {Sample[]} history
 * @param {(now: Sample, before: Sample) => number} valueOf
 */
function sparkline(history, valueOf) {
  const end = history[history.length - 1].uptime_seconds;
  const values = history.map((sample, index) => valueOf(sample, history[index - 1] ?? sample));
  const top = Math.max(...values) || 1;
  const points = history.map(({ uptime_seconds }, index) => [uptime_seconds - end, -values[index] / top]);
  const outline = `M${-HISTORY_SECONDS},0 L${points[0][0]},0 L${points.join(" ")}`;
  const frame = { viewBox: `${-HISTORY_SECONDS} -1.1 ${HISTORY_SECONDS} 1.2`, preserveAspectRatio: "none" };
  const paths = [shape("path", { class: "area", d: `${outline} V0 Z` }), shape("path", { class: "line", d: outline })];
  return shape("svg", { ...frame, "aria-hidden": "true" }, ...paths);
}

/**
 * @param {[look: string, amount: number, title: string][]} parts
 * @param {number} whole
 */
function bar(parts, whole) {
  const segments = parts.filter(([, amount]) => amount > 0).map(([look, amount, title]) => {
    const segment = element("span", { class: look, title });
    segment.style.width = `${100 * amount / whole}%`;
    return segment;
  });
  return element("div", { class: "bar" }, ...segments);
}

/**
 * @param {string} label
 * @param {Node} chart
 * @param {string} value
 */
const gauge = (label, chart, value) => element("div", { class: "gauge" }, label, chart, element("b", {}, value));

/** @param {Sample[]} history */
function tiles(history) {
  const { speeds, requests, totals } = history[history.length - 1];
  const speedTile = (
    /** @type {string} */ label,
    /** @type {"decode" | "prompt"} */ kind,
    /** @type {"generated_tokens" | "prompt_tokens"} */ total,
  ) => {
    const chart = sparkline(history, (now, before) => now.totals[total] > before.totals[total] ? now.speeds[kind] : 0);
    return tile(label, speeds[kind] > 0 ? speed(speeds[kind]) : "–", "tokens/s", chart);
  };
  const prompts = totals.prompt_tokens + totals.cached_tokens;
  const cached = bar([["accent", totals.cached_tokens, ""]], prompts);
  const running = sparkline(history, (now) => now.requests.running.length);
  return [
    speedTile("Generating", "decode", "generated_tokens"),
    speedTile("Prefill", "prompt", "prompt_tokens"),
    tile("Running", count(requests.running.length), `+ ${count(requests.queued)} queued`, running),
    tile("Prompt cache", percent(totals.cached_tokens, prompts), "reused", cached),
  ];
}

/** @param {Sample["memory"]} memory */
function memoryGauges(memory) {
  const totals = TIERS.map(([tier]) => sum(USES.map(([use]) => memory[tier][use])));
  const gauges = TIERS.map(([tier, label], index) => {
    /** @type {[string, number, string][]} */
    const parts = USES.map((
      [use, name],
    ) => [`${tier} ${use}`, memory[tier][use], `${name}: ${size(memory[tier][use])}`]);
    return gauge(label, bar(parts, Math.max(...totals)), size(totals[index]));
  });
  const keys = USES.map(([use, name]) => element("span", { class: `key ${use}` }, name));
  return [...gauges, element("div", { class: "legend" }, ...keys)];
}

/** @param {ExpertCounts[]} samples */
function expertGauges(samples) {
  const now = samples[samples.length - 1];
  const amounts = SOURCES.map(([source]) => now[source] - (samples.length > 1 ? samples[0][source] : 0));
  const whole = sum(amounts);
  const gauges = SOURCES.map(([source, label], index) => {
    return gauge(label, bar([[source, amounts[index], ""]], whole), percent(amounts[index], whole));
  });
  const traffic = `In all, ${size(now.link_bytes)} over PCIe and ${size(now.disk_bytes)} from disk`;
  return [...gauges, element("p", { class: "note" }, traffic)];
}

const row = (/** @type {string} */ look, /** @type {string[]} */ ...cells) =>
  element("tr", { class: look }, ...cells.map((cell) => element("td", {}, cell)));

/**
 * @param {Rank} rank
 * @param {number} number
 */
function rankRow(rank, number) {
  const layers = rank.layers > 0 ? `${rank.first_layer}–${rank.first_layer + rank.layers - 1}` : "None";
  const sizes = TIERS.map(([tier]) => size(rank[`${tier}_bytes`]));
  return row("", `${number} ${rank.host}`, layers, ...sizes, percent(rank.time_share, 1));
}

/** @param {Sample["requests"]} requests */
function requestRows({ running, recent }) {
  const counts = (/** @type {Sample["totals"]} */ job) =>
    [job.prompt_tokens, job.cached_tokens, job.generated_tokens].map(count);
  const rows = running.map((job) => {
    const isPrefilling = job.done_tokens < job.prompt_tokens;
    return row(
      "live",
      isPrefilling ? `Prefilling ${percent(job.done_tokens, job.prompt_tokens)}` : "Decoding",
      ...counts(job),
      "",
    );
  });
  for (const job of recent) {
    const rate = job.decode_seconds > 0 ? speed((job.generated_tokens - 1) / job.decode_seconds) : "";
    rows.push(row("", `${duration(job.seconds_ago)} ago`, ...counts(job), rate));
  }
  return rows.length > 0 ? rows : [row("", "None yet", "", "", "", "")];
}

export class Monitor {
  /** @type {Sample[]} */
  #history = [];
  /** @type {ExpertCounts[]} */
  #expertCounts = [];
  #map = new MapView();

  /** @param {Figures} figures */
  show({ map, ...now }) {
    const before = this.#history.at(-1);
    if (before && (before.model !== now.model || before.uptime_seconds > now.uptime_seconds)) {
      [this.#history, this.#expertCounts] = [[], []]; // Another model, or a restart.
    }
    this.#history = [...this.#history, now].filter((old) => now.uptime_seconds - old.uptime_seconds <= HISTORY_SECONDS);
    if (SOURCES.some(([source]) => now.experts[source] !== this.#expertCounts.at(-1)?.[source])) {
      this.#expertCounts = [...this.#expertCounts, now.experts].slice(-EXPERT_SAMPLES);
    }

    byId("tiles").replaceChildren(...tiles(this.#history));
    byId("memory").replaceChildren(...memoryGauges(now.memory));
    byId("served").replaceChildren(...expertGauges(this.#expertCounts));
    byId("ranks-card").hidden = !now.ranks;
    byId("ranks").replaceChildren(...(now.ranks ?? []).map(rankRow));
    byId("requests").replaceChildren(...requestRows(now.requests));
    const outcomes = /** @type {const} */ (["ended", "cancelled", "failed", "refused"]);
    setText(byId("request-totals"), outcomes.map((name) => `${count(now.requests[name])} ${name}`).join(" · "));
    setText(byId("placement"), `${now.placement} Up for ${duration(now.uptime_seconds)}.`);
    this.#map.show(map ?? { hottest: 0, layers: [] });
  }
}
