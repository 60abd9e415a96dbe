/** What a paused run asks: approvals of tool calls, and other questions. */

/** @import { Thread } from "../client/index.js" */
/** @import { Interrupt } from "../client/types.js" */

import { button, h, setChildren } from "../dom.js";
import { icon } from "../icons.js";
import { jsonView, parseIfJson, parseObject, pretty } from "../json.js";
import { field, form } from "../shell/forms.js";

/** @typedef {(response: unknown) => Promise<void>} Respond */

export class InterruptList {
  element = h("div", { class: "interrupts" });
  /**
   * Kept while a run goes on, since it may ask again what is half answered here.
   * @type {Map<string, HTMLFieldSetElement>}
   */
  #cards = new Map();
  #thread;
  #onAnswered;

  /** @param {Thread} thread @param {() => void} onAnswered */
  constructor(thread, onAnswered) {
    this.#thread = thread;
    this.#onAnswered = onAnswered;
  }

  update() {
    const cards = Array.from(this.#thread.interrupts.values(), (interrupt) => {
      const card = this.#cards.get(interrupt.id) ?? this.#card(interrupt);
      this.#cards.set(interrupt.id, card);
      card.disabled = interrupt.answered;
      return card;
    });
    setChildren(this.element, cards);
    if (this.#thread.busy) return;
    for (const id of this.#cards.keys()) if (!this.#thread.interrupts.has(id)) this.#cards.delete(id);
  }

  /** @param {Interrupt} interrupt */
  #card({ id, namespace, payload }) {
    /** @type {Respond} */
    const respond = async (response) => {
      await this.#thread.respond(id, response);
      this.#cards.delete(id);
      this.#onAnswered();
    };
    const isApproval = payload?.type === "approval" && "tool" in payload && "args" in payload;
    const asker = namespace.map((segment) => segment.split(":")[0]).join(" › ");
    const title = isApproval ? ["Allow ", h("code", {}, String(payload.tool)), " to run?"] : ["The agent asks"];
    return h(
      "fieldset",
      { class: "interrupt", "aria-label": isApproval ? `Approval for ${payload.tool}` : "Question" },
      h("header", {}, icon("shield"), h("strong", {}, ...title), asker && h("small", {}, asker)),
      isApproval ? approval(payload.args, respond) : question(payload, respond),
    );
  }
}

/** @param {unknown} args @param {Respond} respond */
function approval(args, respond) {
  const element = h("div", { class: "form" });

  function offer() {
    const approve = button("Approve", () => respond({ decision: "approve" }), "primary");
    const editButton = button("Edit", edit);
    show(editButton, jsonView(args), h("div", { class: "actions" }, button("Deny", deny), editButton, approve));
  }

  /** @param {HTMLElement} focused Never Approve, which a stray Enter would press. @param {...Node} content */
  function show(focused, ...content) {
    element.replaceChildren(...content);
    focused.focus();
    element.scrollIntoView({ block: "nearest" });
  }

  function edit() {
    const editor = h("textarea", {
      class: "mono",
      rows: String(pretty(args).split("\n", 14).length),
      spellcheck: "false",
    });
    editor.value = pretty(args);
    const submit = () => respond({ decision: "edit", args: parseObject(editor.value, "The arguments") });
    show(editor, form({ action: "Run with these", submit, cancel: offer }, field("Arguments", editor)));
  }

  function deny() {
    const reason = h("input", { placeholder: "Optional" });
    const submit = () => respond({ decision: "deny", reason: reason.value.trim() || undefined });
    const options = { action: "Deny", danger: true, submit, cancel: offer };
    show(reason, jsonView(args), form(options, field("Reason to give the agent", reason)));
  }

  offer();
  return element;
}

/** @param {unknown} payload @param {Respond} respond */
function question(payload, respond) {
  const answer = h("input", { required: true, placeholder: "Text, true, false, or a JSON object or array" });
  const submit = () =>
    respond(/^(true|false)$/.test(answer.value) ? answer.value === "true" : parseIfJson(answer.value));
  const asked = typeof payload === "string" ? h("p", { class: "asked", dir: "auto" }, payload) : jsonView(payload);
  return form({ action: "Answer", submit }, asked, field("Your answer", answer));
}
