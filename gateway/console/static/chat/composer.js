/** Where a message is typed. A draft survives a reload, and one that is refused comes back. */

/** @import { Agent } from "./agents.js" */

import { h, iconButton } from "../dom.js";

export class Composer {
  #input = h("textarea", { rows: "1", dir: "auto", "aria-label": "Message", oninput: () => this.#edited() });
  #sendButton = iconButton("send", "Send", () => this.#submit());
  #stopButton;
  #send;

  /**
   * @param {string} draftKey @param {HTMLElement} agentMenu
   * @param {(text: string) => Promise<void>} send @param {() => void} stop
   */
  constructor(draftKey, agentMenu, send, stop) {
    this.draftKey = draftKey;
    this.#send = send;
    this.#sendButton.classList.add("send");
    this.#stopButton = iconButton("stop", "Stop", () => {
      stop();
      this.focus();
    });
    this.#stopButton.classList.add("stop");
    this.#input.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      this.#submit();
    });
    const hint = h("span", { class: "keys" }, h("kbd", {}, "Enter"), " sends ", h("kbd", {}, "Esc"), " stops");
    const controls = h("div", { class: "controls" }, agentMenu, hint, this.#stopButton, this.#sendButton);
    this.element = h("div", { class: "composer" }, this.#input, controls);
    this.#setText(sessionStorage.getItem(this.#storedAs) ?? "");
  }

  focus() {
    this.#input.focus();
  }

  /** @param {boolean} busy @param {Agent} agent */
  update(busy, { id = "the agent", takesMessages }) {
    this.#stopButton.hidden = !busy;
    this.#input.classList.toggle("mono", !takesMessages);
    if (!takesMessages) this.#input.placeholder = `Input for ${id}, as a JSON object`;
    else this.#input.placeholder = busy ? "Add to this run…" : `Message ${id}…`;
  }

  get #storedAs() {
    return `threadwire.draft.${this.draftKey}`;
  }

  async #submit() {
    const text = this.#input.value;
    if (!text.trim()) return;
    this.#setText("");
    this.focus();
    try {
      await this.#send(text);
    } catch (error) {
      this.#setText([text, this.#input.value].filter(Boolean).join("\n\n"));
      throw error;
    }
  }

  /** @param {string} text */
  #setText(text) {
    this.#input.value = text;
    this.#edited();
  }

  #edited() {
    const { value } = this.#input;
    this.#sendButton.disabled = !value.trim();
    this.#input.rows = value.split("\n", 8).length;
    // A browser gives a tab's storage only a few megabytes.
    if (value && value.length < 100_000) sessionStorage.setItem(this.#storedAs, value);
    else sessionStorage.removeItem(this.#storedAs);
  }
}
