/** The list of threads. The open one is kept current from its stream; the others are read again on request. */

/** @import { Gateway } from "../client/index.js" */

import { readMessage } from "../client/messages.js";
import { button, h, iconButton, keyedList, setText } from "../dom.js";
import { coalesced } from "../pacing.js";
import { openDialog } from "./forms.js";

/** @typedef {{id: string, title: string, agent: string, status: string, updated: number}} Summary */

const PAGE = 30;
const TITLE_LENGTH = 120;
/** @type {Record<string, string | undefined>} */
const STATUS_LABELS = { busy: "Running", interrupted: "Needs input", error: "Failed" };

/** @param {{role: string, text: string}[]} messages */
export function titleOf(messages) {
  return (
    messages
      .find(({ role }) => role === "user")
      ?.text.trim()
      .slice(0, TITLE_LENGTH) ?? ""
  );
}

export class ThreadList {
  /** @type {Summary[]} */
  #threads = [];
  #gateway;
  #onDrawn;
  #list = h("ul", { "aria-label": "Threads" });
  #show = keyedList(this.#list, (/** @type {Summary} */ thread) => this.#row(thread.id));
  #empty = h("p", { class: "hint", hidden: true }, "No threads yet.");
  #more = button("Show older", () => this.#load(this.#threads), "small");
  refresh = coalesced(() => this.#load([]));

  /** @param {Gateway} gateway @param {() => void} onDrawn */
  constructor(gateway, onDrawn) {
    this.#gateway = gateway;
    this.#onDrawn = onDrawn;
    this.#more.hidden = true;
    this.element = h(
      "section",
      { class: "threads" },
      h("header", {}, h("h2", { class: "eyebrow" }, "Threads"), iconButton("refresh", "Refresh threads", this.refresh)),
      h("div", { class: "scroller" }, this.#list, this.#empty, this.#more),
    );
    this.refresh();
  }

  /** @param {Summary} thread */
  note(thread) {
    const known = this.#threads.find(({ id }) => id === thread.id);
    if (known) Object.assign(known, thread, { title: thread.title || known.title });
    else this.#threads.unshift(thread);
    this.#draw();
  }

  /** @param {string} id */
  remove(id) {
    this.#threads = this.#threads.filter((thread) => thread.id !== id);
    this.#draw();
    if (location.hash.endsWith(id)) location.hash = "#/";
  }

  /** Add a page after `kept`. @param {Summary[]} kept */
  async #load(kept) {
    /** @type {any[]} */
    const found = await this.#gateway.request("POST", "threads/search", { limit: PAGE, offset: kept.length });
    const summaries = found.map((thread) => ({
      id: thread.thread_id,
      title: titleOf((thread.messages ?? []).slice(0, 5).map(readMessage)),
      agent: thread.agent_id ?? "",
      status: thread.status,
      updated: Date.parse(thread.updated_at),
    }));
    this.#threads = [...new Map([...kept, ...summaries].map((thread) => [thread.id, thread])).values()];
    this.#more.hidden = found.length < PAGE;
    this.#draw();
  }

  #draw() {
    this.#show(this.#threads);
    this.#empty.hidden = this.#threads.length > 0;
    this.#onDrawn();
  }

  /** @param {string} id */
  #row(id) {
    const [title, detail] = [h("span", { class: "truncate", dir: "auto" }), h("small", { class: "truncate" })];
    const remove = iconButton("trash", "Delete thread", () => this.#confirmDeletion(id, title.textContent ?? ""));
    const element = h("li", {}, h("a", { href: `#/threads/${id}` }, title, detail), remove);
    /** @param {Summary} thread */
    const update = (thread) => {
      element.dataset.status = thread.status;
      setText(title, thread.title || `Thread ${id.slice(0, 8)}`);
      setText(detail, [thread.agent, STATUS_LABELS[thread.status] ?? when(thread.updated)].filter(Boolean).join(" · "));
    };
    return { element, update };
  }

  /** @param {string} id @param {string} title */
  #confirmDeletion(id, title) {
    const submit = async () => {
      await this.#gateway.request("DELETE", `threads/${id}`);
      this.remove(id);
    };
    const warning = h("p", {}, `“${title}” will be gone for good, with its history and runs.`);
    openDialog("Delete this thread?", { action: "Delete", danger: true, submit }, warning);
  }
}

/** @param {number} time */
function when(time) {
  const date = new Date(time);
  if (date.toDateString() === new Date().toDateString()) return date.toLocaleTimeString([], { timeStyle: "short" });
  return date.toLocaleDateString([], { dateStyle: "medium" });
}
