/** What one agent of a thread has said: its saved messages, then those still on their way there. No I/O. */

/** @import { Message, Status, ToolCall } from "./types.js" */

import { Draft, newCall, readMessage, readOutput } from "./messages.js";

export class Conversation {
  /** The agent's name, once a run has announced it. */
  name = "";
  /** @type {Status} */
  status = "idle";
  /** Why it failed or stopped. */
  error = "";
  /** The whole state, as it was last sent. @type {Record<string, any>} */
  values = {};
  /** Sub-agents, by the last segment of their namespaces. @type {Map<string, Conversation>} */
  children = new Map();
  /** The call that started this sub-agent, if one did. @type {string | undefined} */
  toolCallId;

  /** @type {Map<string, Message>} */
  #saved = new Map();
  /** @type {Map<string, Draft>} */
  #drafts = new Map();
  /** Calls that have no saved result yet. @type {Map<string, ToolCall>} */
  #openCalls = new Map();
  /** @type {Conversation | undefined} */
  #parent;

  /** A subgraph that shares its parent's history lists only what it has added. @returns {Message[]} */
  get messages() {
    const own = [...this.#saved.values()].filter(({ id }) => !this.#parent?.hasSaved(id));
    return [...own, ...Array.from(this.#drafts.values(), (draft) => draft.message)];
  }

  /** @param {string} messageId */
  hasSaved(messageId) {
    return this.#saved.has(messageId);
  }

  /** @param {string[]} namespace @returns {Conversation} */
  descendant([segment, ...rest]) {
    if (segment === undefined) return this;
    const child = this.children.get(segment) ?? Object.assign(new Conversation(), { name: segment.split(":")[0] });
    child.#parent = this;
    this.children.set(segment, child);
    return child.descendant(rest);
  }

  /** @param {string} method @param {any} data */
  apply(method, data) {
    if (method === "messages") this.#stream(data);
    else if (method === "tools") this.#followTool(data);
    else if (method === "values") this.#save(data);
    else if (method === "lifecycle") this.#changeStatus(data);
  }

  /** Drop all that is not saved, since the rest of it will never come. */
  dropUnsaved() {
    this.#drafts.clear();
    for (const call of this.#openCalls.values()) if (call.status === "running") call.status = "waiting";
    for (const child of this.children.values()) {
      child.dropUnsaved();
      if (child.status === "running") child.status = "idle";
    }
  }

  /** @param {any} data */
  #stream(data) {
    const id = data.messageId;
    // A replay may tell of a message that the current state already has.
    if (this.#saved.has(id)) return;
    if (data.event === "error" && data.code === "abandoned") return void this.#drafts.delete(id);
    let draft = this.#drafts.get(id);
    if (!draft || data.event === "message-start") {
      draft = new Draft(id, data.role ?? "assistant", (callId) => this.#openCall(callId));
      this.#drafts.set(id, draft);
    }
    draft.apply(data);
  }

  /** @param {any} data */
  #followTool(data) {
    const call = this.#openCall(data.toolCallId);
    if (data.event === "tool-started") Object.assign(call, { status: "running", output: "" });
    else if (data.event === "tool-output-delta") call.output += data.delta;
    else if (data.event === "tool-finished") Object.assign(call, { status: "done", output: readOutput(data.output) });
    else if (data.event === "tool-error") Object.assign(call, { status: "error", output: data.message });
  }

  /** @param {string} id */
  #openCall(id) {
    const call = this.#openCalls.get(id) ?? newCall(id);
    this.#openCalls.set(id, call);
    return call;
  }

  /** @param {any} values */
  #save(values) {
    this.values = values ?? {};
    this.#saved.clear();
    /** @type {Map<string, ToolCall>} */
    const unanswered = new Map();
    for (const [index, stored] of (Array.isArray(values?.messages) ? values.messages : []).entries()) {
      const call = unanswered.get(stored?.tool_call_id);
      if (call) {
        Object.assign(call, { status: stored.status === "error" ? "error" : "done", output: readOutput(stored) });
        unanswered.delete(call.id);
        continue;
      }
      const message = readMessage(stored, `#${index}`);
      this.#saved.set(message.id, message);
      for (const made of message.toolCalls) unanswered.set(made.id, made);
    }
    for (const call of unanswered.values()) {
      const { status, output } = this.#openCalls.get(call.id) ?? call;
      Object.assign(call, { status, output });
    }
    for (const [id, { message }] of this.#drafts) {
      // A finished message that the state lacks was rewound, or was never meant to be kept.
      if (this.#saved.has(id) || message.state !== "streaming") this.#drafts.delete(id);
      else for (const call of message.toolCalls) unanswered.set(call.id, call);
    }
    this.#openCalls = unanswered;
  }

  /** @param {any} data */
  #changeStatus({ event, graphName, error, cause }) {
    this.name = graphName ?? this.name;
    this.toolCallId = cause?.toolCallId ?? this.toolCallId;
    this.error = error ?? "";
    if (event === "started" || event === "running") {
      this.status = "running";
      return;
    }
    if (event === "interrupted") this.status = error ? "stopped" : "paused";
    else this.status = event === "failed" ? "failed" : "idle";
    this.dropUnsaved();
  }
}
