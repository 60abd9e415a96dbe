/** A tool call: one line that opens to its arguments, its output and the sub-agent behind it. */

/** @import { Conversation } from "../client/conversation.js" */
/** @import { ToolCall } from "../client/types.js" */
/** @import { ConversationView } from "./messages.js" */

import { h } from "../dom.js";
import { icon } from "../icons.js";
import { jsonView, oneLine, parseIfJson } from "../json.js";

const LABELS = { waiting: "Waiting", running: "Running", done: "Done", error: "Failed" };

export class ToolCard {
  #name = h("strong");
  #preview = h("span", { class: "truncate" });
  #status = h("span", { class: "status" });
  #icon = icon("tool");
  #details = h("div", { class: "details" });
  #call = { name: "", args: "", status: "", output: "" };
  #newConversationView;
  /** @type {ConversationView | undefined} */
  #subAgent;

  /** @param {() => ConversationView} newConversationView */
  constructor(newConversationView) {
    this.#newConversationView = newConversationView;
    const summary = h("summary", {}, this.#icon, this.#name, this.#preview, this.#status, icon("chevron"));
    this.element = h("details", { class: "tool", ontoggle: () => this.#drawDetails() }, summary, this.#details);
  }

  /** @param {ToolCall} call @param {Map<string, Conversation>} subAgents */
  update({ id, name, args, status, output }, subAgents) {
    const agent = subAgents.get(id);
    if (agent && !this.#subAgent) {
      this.#subAgent = this.#newConversationView();
      this.#icon.replaceWith(icon("agent"));
      this.#details.before(this.#subAgent.element);
      this.element.open ||= status !== "done";
    }
    if (agent) this.#subAgent?.update(agent.messages, agent);

    const old = this.#call;
    if (old.name === name && old.args === args && old.status === status && old.output === output) return;
    this.#call = { name, args, status, output };
    this.#name.textContent = name;
    if (old.args !== args) this.#preview.textContent = oneLine(parseIfJson(args));
    this.#status.textContent = LABELS[status];
    this.#status.dataset.status = status;
    if (status === "running" && output && !old.output) this.element.open = true;
    this.#drawDetails();
  }

  #drawDetails() {
    if (!this.element.open) return;
    const { args, status, output } = this.#call;
    /** @param {string} label @param {string} text */
    const section = (label, text) => (text ? [h("h3", { class: "eyebrow" }, label), jsonView(parseIfJson(text))] : []);
    // A sub-agent's conversation already shows its task and its answer.
    this.#details.replaceChildren(
      ...section("Arguments", this.#subAgent ? "" : args),
      ...(status === "error" ? section("Error", output) : section("Output", this.#subAgent ? "" : output)),
    );
  }
}
