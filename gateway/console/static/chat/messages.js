/** An agent's messages, with their reasoning, tool calls and sub-agents. */

/** @import { Conversation } from "../client/conversation.js" */
/** @import { Message, ToolCall } from "../client/types.js" */

import { copyButton, h, keyedList, link, setText } from "../dom.js";
import { icon } from "../icons.js";
import { jsonView } from "../json.js";
import { MarkdownView } from "../markdown/view.js";
import { ToolCard } from "./tools.js";

/** @type {Partial<Record<Message["state"], string>>} */
const NOTES = { incomplete: "Cut short", unsent: "Not delivered: its run ended before it was read" };

export class ConversationView {
  #messages = h("div", { class: "messages" });
  #subgraphs = h("div", { class: "calls" });
  #showMessages = keyedList(this.#messages, (/** @type {Message} */ message) => new MessageView(message.role));
  #showSubgraphs = keyedList(this.#subgraphs, (/** @type {ToolCall} */ _) => newToolCard());
  element = h("div", { class: "conversation" }, this.#messages, this.#subgraphs);

  /** @param {Message[]} messages @param {Conversation} conversation */
  update(messages, conversation) {
    /** Sub-agents, by the call that started each. @type {Map<string, Conversation>} */
    const started = new Map();
    /** A graph's subgraphs have no call, so each is given one while it works. @type {ToolCall[]} */
    const standIns = [];
    for (const [segment, child] of conversation.children) {
      started.set(child.toolCallId ?? segment, child);
      if (child.toolCallId || child.status !== "running") continue;
      standIns.push({ id: segment, name: child.name, args: "", status: "running", output: "" });
    }
    this.#showMessages(messages, started);
    this.#showSubgraphs(standIns, started);
  }
}

function newToolCard() {
  return new ToolCard(() => new ConversationView());
}

class MessageView {
  #body = h("div", { class: "body", dir: "auto" });
  #attachments = h("div", { class: "attachments" });
  #calls = h("div", { class: "calls" });
  #showCalls = keyedList(this.#calls, (/** @type {ToolCall} */ _) => newToolCard());
  #note = h("p", { class: "note" });
  #text = "";
  #attachmentCount = 0;
  /** @type {MarkdownView | undefined} */
  #markdown;
  /** @type {ReasoningView | undefined} */
  #reasoning;

  /** @param {string} role */
  constructor(role) {
    const attributes = { class: "message", "data-role": role, "aria-label": `${role} message` };
    this.element = h("article", attributes, this.#body, this.#attachments, this.#calls, this.#note);
    if (role !== "assistant") return;
    this.#markdown = new MarkdownView();
    this.#body.append(
      this.#markdown.element,
      copyButton("Copy as Markdown", () => this.#text),
    );
  }

  /** @param {Message} message @param {Map<string, Conversation>} subAgents */
  update({ text, reasoning, toolCalls, attachments, state }, subAgents) {
    const streaming = state === "streaming";
    if (this.element.dataset.state !== state || text !== this.#text) {
      this.element.dataset.state = state;
      this.#text = text;
      this.#body.hidden = !text;
      if (this.#markdown) this.#markdown.update(text, streaming || state === "incomplete");
      else setText(this.#body, text);
      setText(this.#note, NOTES[state] ?? "");
    }
    if (reasoning) {
      if (!this.#reasoning) this.element.prepend((this.#reasoning = new ReasoningView()).element);
      this.#reasoning.update(reasoning, streaming && !text && !toolCalls.length);
    }
    if (attachments.length !== this.#attachmentCount) {
      this.#attachmentCount = attachments.length;
      this.#attachments.replaceChildren(...attachments.map(attachment));
    }
    this.#showCalls(toolCalls, subAgents);
  }
}

/** Open while the model thinks, and folded once it answers. */
class ReasoningView {
  #label = h("span", {}, "Reasoning");
  #markdown = new MarkdownView();
  #thinking = false;
  element = h(
    "details",
    { class: "reasoning" },
    h("summary", {}, icon("chevron"), this.#label),
    this.#markdown.element,
  );

  /** @param {string} text @param {boolean} thinking */
  update(text, thinking) {
    this.#markdown.update(text, thinking);
    if (thinking === this.#thinking) return;
    this.element.open = this.#thinking = thinking;
    this.#label.textContent = thinking ? "Thinking…" : "Reasoning";
  }
}

/** Only an image that came within the message is shown; the page loads nothing from elsewhere. @param {any} block */
function attachment(block) {
  const data = block.base64 ?? block.data;
  const given = block.url ?? block.image_url?.url ?? block.image_url;
  const url = String(data ? `data:${block.mime_type ?? block.mimeType};base64,${data}` : (given ?? ""));
  if (/^data:image\/(png|jpeg|gif|webp);base64,/.test(url)) return h("img", { src: url, alt: "Attached image" });
  if (url.startsWith("http")) return h("p", {}, `${block.type}: `, link(url));
  return h("details", { class: "reasoning" }, h("summary", {}, icon("chevron"), String(block.type)), jsonView(block));
}
