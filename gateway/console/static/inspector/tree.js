/** The agents of the newest run, as a tree. */

/** @import { Thread } from "../client/index.js" */
/** @import { ThreadEvent } from "../client/types.js" */

import { h } from "../dom.js";
import { icon } from "../icons.js";
import { coalesced } from "../pacing.js";

/** @typedef {{namespace: string[], status: string, graphName: string, children?: TreeNode[]}} TreeNode */

/** @type {Record<string, [string, string] | undefined>} */
const STATUSES = {
  completed: ["done", "Done"],
  failed: ["error", "Failed"],
  interrupted: ["paused", "Interrupted"],
};

export class TreePanel {
  #content = h("div", { class: "scroller padded" });
  element = h("section", { class: "panel" }, this.#content);
  refresh = coalesced(() => this.#load());
  #thread;
  #onChosen;

  /** @param {Thread} thread @param {(namespace: string[]) => void} onChosen */
  constructor(thread, onChosen) {
    this.#thread = thread;
    this.#onChosen = onChosen;
  }

  /** @param {ThreadEvent} event */
  add(event) {
    return event.method === "lifecycle";
  }

  async #load() {
    const { tree } = await this.#thread.command("agent.getTree").catch((error) => {
      if (error.code !== "no_such_run") throw error;
      return {};
    });
    if (!tree)
      return this.#content.replaceChildren(h("p", { class: "hint" }, "A run's agent and its sub-agents appear here."));
    this.#content.replaceChildren(
      h("h2", { class: "eyebrow" }, "Newest run"),
      h("ul", { class: "tree" }, this.#branch(tree)),
    );
  }

  /** @param {TreeNode} node @returns {HTMLElement} */
  #branch({ namespace, status, graphName, children = [] }) {
    const [kind, label] = STATUSES[status] ?? ["running", "Running"];
    const node = h(
      "button",
      { title: "Show its events", onclick: () => this.#onChosen(namespace) },
      icon("agent"),
      h("strong", {}, graphName),
      h("code", { class: "truncate" }, namespace.at(-1) ?? "root"),
      h("span", { class: "status", "data-status": kind }, label),
    );
    return h("li", {}, node, children.length > 0 && h("ul", {}, ...children.map((child) => this.#branch(child))));
  }
}
