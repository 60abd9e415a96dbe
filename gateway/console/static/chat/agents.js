/** Choosing the agent that gets the next message: a menu in the composer, and cards on a new thread. */

/** @import { Gateway } from "../client/index.js" */

import { GatewayError } from "../client/index.js";
import { h } from "../dom.js";
import { icon } from "../icons.js";

/** @typedef {{id: string | undefined, description: string, takesMessages: boolean}} Agent */

const RETRY_MS = 2000;
const STORED_AS = "threadwire.agent";

export class AgentPicker {
  /** @type {HTMLSelectElement} */
  select = h("select", { "aria-label": "Agent", hidden: true, onchange: () => this.#choose(this.select.value) });
  welcome = h("section", { class: "welcome" });
  /** @type {Agent[]} */
  #agents = [];
  /** What was picked on this page. @type {string | undefined} */
  #picked;
  /** The agent of the thread's newest run. */
  #used = "";
  /** @type {any} */
  #retry;
  #closed = false;
  #onChange;
  #onPicked;

  /**
   * @param {Gateway} gateway @param {string | undefined} threadId
   * @param {() => void} onChange @param {() => void} onPicked Called after a click on a card.
   */
  constructor(gateway, threadId, onChange, onPicked) {
    this.#onChange = onChange;
    this.#onPicked = onPicked;
    if (threadId) this.#findUsed(gateway, threadId);
    else this.#picked = localStorage.getItem(STORED_AS) ?? undefined;
    this.#load(gateway);
  }

  /** @returns {Agent} */
  get chosen() {
    const find = (/** @type {string | undefined} */ wanted) => this.#agents.find(({ id }) => id === wanted);
    // A thread whose agent is gone is not quietly handed to another.
    const unlisted = { id: this.#used || undefined, description: "", takesMessages: true };
    return find(this.#picked) ?? (this.#used ? find(this.#used) : this.#agents[0]) ?? unlisted;
  }

  /** @param {string} used @param {boolean} isNew */
  update(used, isNew) {
    this.#used = used || this.#used;
    this.welcome.hidden = !isNew;
    const id = this.chosen.id ?? "";
    if (this.select.value !== id) this.select.value = id;
    for (const radio of this.welcome.querySelectorAll("input")) radio.checked = radio.value === id;
  }

  close() {
    this.#closed = true;
    clearTimeout(this.#retry);
  }

  /** A thread whose events have expired names its agent only here. @param {Gateway} gateway @param {string} threadId */
  async #findUsed(gateway, threadId) {
    try {
      const { agent_id: used = "" } = await gateway.request("GET", `threads/${threadId}`);
      this.#used ||= used;
      this.#onChange();
    } catch (error) {
      if (!(error instanceof GatewayError && error.code === "no_such_thread")) throw error;
    }
  }

  /** Asks again until a worker has announced some. @param {Gateway} gateway */
  async #load(gateway) {
    /** @type {any[]} */
    const found = await gateway.request("POST", "agents/search", { limit: 1000 }).catch((error) => {
      if (!["disconnected", "unavailable"].includes(error.code)) throw error;
      return [];
    });
    this.#agents = found.map(({ agent_id: id, description, capabilities }) => ({
      id,
      description,
      takesMessages: capabilities["ap.io.messages"],
    }));
    if (!found.length && !this.#closed) this.#retry = setTimeout(() => this.#load(gateway), RETRY_MS);
    this.#draw();
    this.#onChange();
  }

  #draw() {
    this.select.replaceChildren(...this.#agents.map(({ id }) => h("option", { value: id }, id)));
    this.select.hidden = !this.#agents.length;
    if (!this.#agents.length) {
      const advice = h(
        "p",
        {},
        "Start a worker with ",
        h("code", {}, "threadwire worker"),
        " and its agents will appear here.",
      );
      return this.welcome.replaceChildren(h("h2", {}, "Waiting for agents"), advice);
    }
    this.welcome.replaceChildren(
      h("h2", {}, "Start a thread"),
      h("p", {}, "Pick an agent and send it a message. Runs go on if you close this page."),
      h(
        "div",
        { class: "agent-cards", role: "radiogroup", "aria-label": "Agents" },
        ...this.#agents.map((agent) => this.#card(agent)),
      ),
    );
  }

  /** @param {Agent} agent */
  #card({ id = "", description }) {
    const radio = h("input", { type: "radio", name: "agent", value: id, onchange: () => this.#choose(id) });
    // Arrow keys also click, and must not take the focus away.
    const onclick = (/** @type {MouseEvent} */ event) => event.detail && setTimeout(this.#onPicked);
    return h(
      "label",
      { onclick },
      radio,
      h("strong", {}, icon("agent"), id),
      description && h("span", {}, description),
    );
  }

  /** @param {string} id */
  #choose(id) {
    this.#picked = id;
    localStorage.setItem(STORED_AS, id);
    this.#onChange();
  }
}
