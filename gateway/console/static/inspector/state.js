/** The thread's state and its checkpoints, any of which a new thread can be forked from. */

/** @import { Gateway, Thread } from "../client/index.js" */
/** @import { ThreadEvent } from "../client/types.js" */

import { button, h, keyedList } from "../dom.js";
import { icon } from "../icons.js";
import { jsonView, oneLine } from "../json.js";
import { coalesced } from "../pacing.js";
import { field, openDialog } from "../shell/forms.js";

/** @typedef {{id: string, timestamp: string, nodeName?: string, metadata: {source: string}}} Checkpoint */
/** @typedef {{id: string, value: unknown}} Value */

const PAGE = 50;
const MOST_LISTED = 1000;

export class StatePanel {
  #values = h("div", { class: "values" });
  #showValues = keyedList(this.#values, (/** @type {Value} */ { id }) => valueRow(id));
  #timeline = h("ol", { class: "timeline", "aria-label": "Checkpoints" });
  #showCheckpoints = keyedList(this.#timeline, (/** @type {Checkpoint} */ checkpoint) => this.#row(checkpoint));
  #empty = h("p", { class: "hint" }, "The state and its checkpoints appear here once a run saves some.");
  #more = button("Show older", () => this.#showOlder(), "small");
  #content = h(
    "div",
    { hidden: true },
    h("h2", { class: "eyebrow" }, "Current state"),
    this.#values,
    h("h2", { class: "eyebrow" }, "Checkpoints"),
    this.#timeline,
    this.#more,
  );
  element = h("section", { class: "panel" }, h("div", { class: "scroller padded" }, this.#empty, this.#content));
  refresh = coalesced(() => this.#load());
  /** Newest first. @type {Checkpoint[]} */
  #checkpoints = [];
  #limit = PAGE;
  #gateway;
  #thread;

  /** @param {Gateway} gateway @param {Thread} thread */
  constructor(gateway, thread) {
    this.#gateway = gateway;
    this.#thread = thread;
  }

  /** @param {ThreadEvent} event */
  add({ method, params }) {
    return method === "values" && !params.namespace.length;
  }

  #showOlder() {
    this.#limit = Math.min(this.#limit * 2, MOST_LISTED);
    return this.refresh();
  }

  async #load() {
    const values = Object.entries(this.#thread.root.values).map(([id, value]) => ({ id, value }));
    if (!values.length && !this.#checkpoints.length) return;
    this.#showValues(values);
    this.#checkpoints = (await this.#thread.command("state.listCheckpoints", { limit: this.#limit })).checkpoints;
    this.#showCheckpoints(this.#checkpoints);
    this.#more.hidden = this.#checkpoints.length < this.#limit || this.#limit === MOST_LISTED;
    this.#empty.hidden = true;
    this.#content.hidden = false;
  }

  /** @param {Checkpoint} checkpoint */
  #row(checkpoint) {
    const { id, timestamp, nodeName, metadata } = checkpoint;
    const summary = h(
      "summary",
      {},
      h("strong", {}, nodeName ?? metadata.source),
      h("code", { class: "truncate" }, id.slice(-8)),
      h("time", { datetime: timestamp }, new Date(timestamp).toLocaleTimeString()),
    );
    const ontoggle = async () => {
      if (details.open) details.replaceChildren(summary, jsonView(await this.#stateAt(checkpoint)));
    };
    const details = h("details", { ontoggle }, summary);
    return {
      element: h(
        "li",
        {},
        details,
        button("Fork", () => this.#offerFork(id), "small"),
      ),
      update() {},
    };
  }

  /**
   * History is paged by what comes before a checkpoint, so this asks from its successor.
   * @param {Checkpoint} checkpoint
   */
  async #stateAt({ id }) {
    const successor = this.#checkpoints[this.#checkpoints.findIndex((listed) => listed.id === id) - 1];
    const query = new URLSearchParams(successor ? { limit: "1", before: successor.id } : { limit: "5" });
    /** @type {any[]} */
    const states = await this.#gateway.request("GET", `threads/${this.#thread.id}/history?${query}`);
    const state = states.find(({ checkpoint }) => checkpoint.checkpoint_id === id);
    return state ? { ...state.values, messages: state.messages } : "This checkpoint has been rolled back.";
  }

  /** @param {string} checkpointId */
  #offerFork(checkpointId) {
    const message = h("textarea", { rows: "3", placeholder: "Leave empty to run again from here" });
    const submit = async () => {
      const input = message.value.trim() ? { messages: [{ role: "user", content: message.value }] } : undefined;
      const { threadId } = await this.#thread.command("state.fork", { checkpointId, input });
      location.hash = `#/threads/${threadId}`;
    };
    const explanation = h(
      "p",
      {},
      "A new thread starts from this checkpoint, and its agent runs. This one stays as it is.",
    );
    openDialog("Fork from here", { action: "Fork", submit }, explanation, field("Message to add", message));
  }
}

/** One key of the state. Its value is drawn only while it is open. @param {string} key */
function valueRow(key) {
  const preview = h("span", { class: "truncate" });
  const content = h("div");
  /** @type {unknown} */
  let current;
  const draw = () => element.open && content.replaceChildren(jsonView(current));
  const element = h(
    "details",
    { ontoggle: draw },
    h("summary", {}, icon("chevron"), h("strong", {}, key), preview),
    content,
  );
  /** @param {Value} entry */
  const update = ({ value }) => {
    current = value;
    preview.textContent = Array.isArray(value)
      ? `${value.length} item${value.length === 1 ? "" : "s"}`
      : oneLine(value);
    draw();
  };
  return { element, update };
}
