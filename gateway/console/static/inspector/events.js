/** The thread's events as they arrive, filtered by channel and namespace. */

/** @import { ThreadEvent } from "../client/types.js" */

import { CHANNELS } from "../client/socket.js";
import { button, h, setChildren, setText } from "../dom.js";
import { jsonView, oneLine } from "../json.js";
import { Follower, paced } from "../pacing.js";

const KEPT = 5000;
const SHOWN = 100;
const REST_MS = 100;
/** Each `values` event holds the whole conversation, so only the latest keep their data. */
const STATES_KEPT = 20;

/** @typedef {{event: ThreadEvent, channel: string, path: string, summary?: string}} Entry */

export class EventsPanel {
  /** @type {Entry[]} */
  #entries = [];
  /** @type {Entry[]} */
  #states = [];
  /** @type {Map<Entry, HTMLElement>} */
  #rows = new Map();
  /** With none chosen, all are shown. @type {Set<string>} */
  #channels = new Set();
  #paths = new Set([""]);
  #limit = SHOWN;
  #namespaces = h(
    "select",
    { "aria-label": "Namespace", onchange: () => this.#refilter() },
    h("option", { value: "*" }, "All namespaces"),
    h("option", { value: "" }, "Root only"),
  );
  #count = h("span", { class: "count" });
  #earlier = button("Show earlier", () => this.#showEarlier(), "small");
  #list = h("div", { class: "event-list" });
  #empty = h("p", { class: "hint" });
  #scroller = h("div", { class: "scroller" }, this.#earlier, this.#list, this.#empty);
  #follower = new Follower(this.#scroller, () => this.refresh());
  refresh = paced(() => this.#paint(), REST_MS);

  constructor() {
    const chips = h(
      "div",
      { class: "chips", role: "group", "aria-label": "Channels" },
      ...CHANNELS.map((name) => this.#chip(name)),
    );
    const controls = h(
      "div",
      { class: "controls" },
      this.#namespaces,
      this.#count,
      button("Clear", () => this.#clear(), "small"),
    );
    this.element = h("section", { class: "panel" }, h("div", { class: "filters" }, chips, controls), this.#scroller);
    // Reading an event holds the list still, as scrolling up does.
    this.#list.addEventListener("click", () => (this.#follower.following = false));
  }

  /** @param {ThreadEvent} event */
  add(event) {
    /** @type {Entry} */
    const entry = { event, channel: event.method.split(".")[0], path: this.#offer(event.params.namespace) };
    if (this.#entries.push(entry) > KEPT * 1.1) this.#entries = this.#entries.slice(-KEPT);
    if (entry.channel === "values" && this.#states.push(entry) > STATES_KEPT) {
      const old = /** @type {Entry} */ (this.#states.shift());
      old.summary = summarise(old.event);
      old.event = { ...old.event, params: { ...old.event.params, data: "(no longer kept; see the State tab)" } };
    }
    return true;
  }

  /** @param {string[]} namespace */
  filterBy(namespace) {
    this.#namespaces.value = this.#offer(namespace);
    this.#refilter();
  }

  /** List a namespace in the menu, and return its value there. @param {string[]} namespace */
  #offer(namespace) {
    const path = namespace.map((segment) => `${segment}/`).join("");
    if (!this.#paths.has(path)) this.#namespaces.append(h("option", { value: path }, namespace.join(" › ")));
    this.#paths.add(path);
    return path;
  }

  /** @param {string} channel */
  #chip(channel) {
    const onclick = () => {
      if (!this.#channels.delete(channel)) this.#channels.add(channel);
      chip.ariaPressed = String(this.#channels.has(channel));
      this.#refilter();
    };
    const chip = h("button", { class: "chip", "data-channel": channel, "aria-pressed": "false", onclick }, channel);
    return chip;
  }

  #clear() {
    this.#entries = [];
    this.#refilter();
  }

  #refilter() {
    this.#limit = SHOWN;
    this.#follower.resume();
    this.refresh();
  }

  #showEarlier() {
    this.#limit += SHOWN;
    this.#follower.following = false;
    this.refresh();
  }

  #paint() {
    const wanted = this.#namespaces.value;
    const matching = this.#entries.filter(
      ({ channel, path }) =>
        (!this.#channels.size || this.#channels.has(channel)) &&
        (wanted ? wanted === "*" || path.startsWith(wanted) : !path),
    );
    const total = this.#entries.length;
    setText(
      this.#count,
      `${matching.length === total ? "" : `${matching.length} of `}${total} event${total === 1 ? "" : "s"}`,
    );
    setText(
      this.#empty,
      matching.length ? "" : total ? "No event matches." : "Events appear here as the gateway sends them.",
    );

    const last = [...this.#rows.keys()].at(-1);
    // While the reader looks back, nothing moves out from under them.
    const end = this.#follower.following || !last ? matching.length : matching.indexOf(last) + 1;
    if (!end && matching.length) return;
    const start = Math.max(end - this.#limit, 0);
    const shown = matching.slice(start, Math.max(end, start + this.#limit));
    this.#earlier.hidden = start === 0;
    this.#rows = new Map(shown.map((entry) => [entry, this.#rows.get(entry) ?? row(entry)]));
    setChildren(this.#list, [...this.#rows.values()]);
    this.#follower.keepUp();
  }
}

/** @param {Entry} entry */
function row(entry) {
  const { seq, params } = entry.event;
  const agent = params.namespace.at(-1)?.split(":")[0];
  const summary = h(
    "summary",
    {},
    h("span", { class: "seq" }, String(seq ?? "–")),
    h("span", { class: "channel" }, entry.channel),
    h("span", { class: "truncate" }, agent && h("b", {}, agent), entry.summary ?? summarise(entry.event)),
  );
  const ontoggle = () => element.children.length === 1 && element.append(jsonView(entry.event));
  const element = h("details", { class: "event", "data-channel": entry.channel, ontoggle }, summary);
  return element;
}

/** @param {ThreadEvent} event @returns {string} */
function summarise({ method, params: { data } }) {
  const words = (/** @type {unknown[]} */ ...parts) => parts.filter(Boolean).join(" ");
  switch (method) {
    case "messages": {
      const piece = data.delta?.text ?? data.delta?.reasoning ?? data.delta?.fields?.args;
      if (typeof piece === "string") return JSON.stringify(piece.slice(0, 120));
      return words(data.event.replace("content-", ""), data.content?.type ?? data.role ?? data.code);
    }
    case "tools":
      return words(data.event, data.toolName ?? oneLine(data.delta ?? data.message));
    case "lifecycle":
      return words(data.event, data.error);
    case "values":
      return Object.entries(data ?? {})
        .map(([key, value]) => (Array.isArray(value) ? `${key}[${value.length}]` : key))
        .join(", ");
    case "updates":
      return words(data.node, "→", Object.keys(data.values ?? {}).join(", "));
    case "checkpoints":
      return words("step", String(data.step), data.source);
    case "tasks":
      return words(data.name, "result" in data ? "ended" : "began");
    default:
      return words(data.name, oneLine(data.payload));
  }
}
