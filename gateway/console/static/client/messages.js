/** One shape for a message, whether it is read from the state or assembled from a stream. No I/O. */

/** @import { Message, ToolCall } from "./types.js" */

/** @type {Record<string, string | undefined>} */
const ROLES = { ai: "assistant", human: "user" };

/** @param {string} id @param {string} role @param {Message["state"]} state @returns {Message} */
export function newMessage(id, role, state) {
  return { id, role: ROLES[role] ?? role, text: "", reasoning: "", toolCalls: [], attachments: [], state };
}

/** @param {string} id @returns {ToolCall} */
export function newCall(id, name = "", args = "") {
  return { id, name, args, status: "waiting", output: "" };
}

/** A message as a thread's state holds it. @param {any} stored @param {string} fallbackId */
export function readMessage(stored, fallbackId) {
  const state = stored?.metadata?.incomplete || stored?.finish_reason === "length" ? "incomplete" : "done";
  const message = newMessage(stored?.id ?? fallbackId, stored?.role ?? "unknown", state);
  const content = stored?.content ?? stored;
  for (const block of Array.isArray(content) ? content : [content]) {
    if (!block?.type) message.text += asText(block);
    else if (block.type === "text") message.text += block.text ?? "";
    else if (block.type === "reasoning") message.reasoning += block.reasoning ?? "";
    else if (!isCall(block)) message.attachments.push(block);
  }
  message.reasoning ||= stored?.reasoning_content ?? "";
  for (const call of stored?.tool_calls ?? []) {
    message.toolCalls.push(newCall(call.id, call.function?.name, call.function?.arguments));
  }
  return message;
}

/** A tool's result, which may be a message or any value. @param {any} result */
export function readOutput(result) {
  const { text, attachments } = readMessage(result, "");
  const others = attachments.map((block) => (block.base64 ? `[${block.type}]` : asText(block)));
  return [text, ...others].filter(Boolean).join("\n");
}

/** A message that is being streamed. Its blocks never interleave. */
export class Draft {
  /** Where the open block begins in the text and in the reasoning. */
  #offsets = { text: 0, reasoning: 0 };
  #findCall;

  /** @param {string} id @param {string} role @param {(id: string) => ToolCall} findCall */
  constructor(id, role, findCall) {
    this.message = newMessage(id, role, "streaming");
    this.#findCall = findCall;
  }

  /** @param {any} data A `messages` event's. */
  apply(data) {
    const { message } = this;
    switch (data.event) {
      case "content-block-start":
        this.#offsets = { text: message.text.length, reasoning: message.reasoning.length };
        return this.#setBlock(data.content, false);
      case "content-block-delta":
        if (data.delta.type === "text-delta") message.text += data.delta.text;
        else if (data.delta.type === "reasoning-delta") message.reasoning += data.delta.reasoning;
        else if (data.delta.fields) this.#setBlock(data.delta.fields, false);
        return;
      case "content-block-finish":
        // The whole block replaces its pieces, which restores any that a gap took.
        return this.#setBlock(data.content, true);
      case "message-finish":
      case "error": {
        const isCut = data.incomplete || data.event === "error" || data.finishReason === "length";
        message.state = isCut ? "incomplete" : "done";
      }
    }
  }

  /** @param {any} block @param {boolean} whole */
  #setBlock(block, whole) {
    const { message } = this;
    if (block.type === "text" || block.type === "reasoning") {
      const kind = /** @type {"text" | "reasoning"} */ (block.type);
      message[kind] = message[kind].slice(0, this.#offsets[kind]) + (block[kind] ?? "");
    } else if (isCall(block)) {
      const call = Object.assign(this.#findCall(block.id), newCall(block.id, block.name, asText(block.args ?? "")));
      if (!message.toolCalls.includes(call)) message.toolCalls.push(call);
    } else if (whole) {
      message.attachments.push(block);
    }
  }
}

/** @param {any} block */
function isCall(block) {
  return ["tool_call", "tool_call_chunk", "invalid_tool_call"].includes(block.type);
}

/** @param {unknown} value */
function asText(value) {
  return typeof value === "string" ? value : (JSON.stringify(value) ?? "");
}
