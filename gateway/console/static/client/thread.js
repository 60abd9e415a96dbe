/** @import { Connection, Interrupt, Message, ThreadEvent } from "./types.js" */

import { Conversation } from "./conversation.js";
import { GatewayError } from "./errors.js";
import { newId } from "./ids.js";
import { newMessage } from "./messages.js";
import { ThreadSocket } from "./socket.js";

const READ_COMMANDS = ["agent.getTree", "state.get", "state.listCheckpoints"];

/** A live view of one thread, and the commands that act on it. */
export class Thread {
  /** @type {Connection} */
  connection = "connecting";
  /** Why the connection is not open, if the gateway said. @type {GatewayError | undefined} */
  refusal;
  /** The root agent's status, state and sub-agents. */
  root = new Conversation();
  /** The questions that wait for `respond`, by id. @type {Map<string, Interrupt>} */
  interrupts = new Map();

  /** Messages of ours that the thread has not saved. @type {Map<string, {message: Message, runId?: string}>} */
  #outgoing = new Map();
  /** Runs of ours that have yet to start. @type {Set<string>} */
  #queued = new Set();
  /** The last word on each run, since its events can overtake the reply that names it. @type {Map<string, string>} */
  #runs = new Map();
  /** @type {string | undefined} */
  #runId;
  /** @type {Set<(event?: ThreadEvent) => void>} */
  #listeners = new Set();
  #socket;

  /** Use `Gateway.thread`. @param {string} id @param {(afterFailure: boolean) => Promise<URL>} locate */
  constructor(id, locate) {
    this.id = id;
    this.#socket = new ThreadSocket(locate, {
      event: (event) => {
        this.#apply(event);
        this.#notify(event);
      },
      restart: () => this.#resync(),
      connection: (connection, why) => {
        this.connection = connection;
        this.refusal = why;
        this.#notify();
      },
    });
  }

  /** Saved messages, then streaming ones, then ours that are on their way. @returns {Message[]} */
  get messages() {
    return [...this.root.messages, ...Array.from(this.#outgoing.values(), ({ message }) => message)];
  }

  /** Whether a run is under way, or one of ours waits for a worker. */
  get busy() {
    return this.root.status === "running" || this.#queued.size > 0;
  }

  /**
   * Call `listener` after every change, with the event if one caused it. Returns the function that ends this.
   * @param {(event?: ThreadEvent) => void} listener
   */
  onChange(listener) {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  /**
   * Send a user's message, once however often the connection drops. Resolves to its run's id when it is accepted.
   * @param {string} text
   * @param {Record<string, unknown>} [params] Others of `run.start`, such as `assistantId`.
   */
  async send(text, params) {
    const id = newId();
    for (const [key, { message }] of this.#outgoing) if (message.state === "unsent") this.#outgoing.delete(key);
    /** @type {{message: Message, runId?: string}} */
    const outgoing = { message: { ...newMessage(id, "user", "sending"), text } };
    this.#outgoing.set(id, outgoing);
    this.#notify();
    try {
      return (outgoing.runId = await this.start({ messages: [{ id, role: "user", content: text }] }, params));
    } catch (error) {
      this.#outgoing.delete(id);
      throw error;
    } finally {
      this.#settleOutgoing();
      this.#notify();
    }
  }

  /** Like `send`, for any input. @param {unknown} input @param {Record<string, unknown>} [params] */
  start(input, params) {
    return this.#startRun("run.start", { ...params, input });
  }

  /** Answer an interrupt. It is no error if it has an answer already. @param {string} id @param {unknown} response */
  async respond(id, response) {
    const interrupt = this.interrupts.get(id) ?? { answered: false };
    interrupt.answered = true;
    this.#notify();
    try {
      await this.#startRun("input.respond", { interruptId: id, response });
    } catch (error) {
      if (error instanceof GatewayError && error.code === "no_such_interrupt") return;
      interrupt.answered = false;
      this.#notify();
      throw error;
    }
  }

  /** Cancel the run under way or, if none has started, the one that waits. */
  async stop() {
    const runId = this.root.status === "running" ? this.#runId : [...this.#queued][0];
    if (runId) await this.#socket.command("run.cancel", { runId }, true);
  }

  /** Send any command, and resolve to its result. @param {string} method @param {object} [params] */
  command(method, params = {}) {
    return this.#socket.command(method, params, READ_COMMANDS.includes(method));
  }

  /** Disconnect. A run goes on without us. */
  close() {
    this.#socket.close();
  }

  /** @param {string} method @param {object} params @returns {Promise<string>} */
  async #startRun(method, params) {
    const { runId } = await this.#socket.command(method, { idempotencyKey: newId(), ...params }, true);
    if (!this.#runs.has(runId)) this.#queued.add(runId);
    this.#notify();
    return runId;
  }

  /** @param {ThreadEvent} event */
  #apply({ method, runId = "", params: { namespace, data } }) {
    this.root.descendant(namespace).apply(method, data);
    if (method === "input.requested") {
      const { interruptId: id, payload } = data;
      this.interrupts.set(id, { id, namespace, payload, answered: false });
    } else if (namespace.length) {
      return;
    } else if (method === "values") {
      this.#settleOutgoing();
    } else if (method === "lifecycle") {
      this.#runId = runId;
      this.#noteRun(runId, data.event);
      // A run asks again whatever it leaves unanswered. One cancelled before it began gives its answers back.
      if (data.event === "running") this.interrupts.clear();
      else for (const interrupt of this.interrupts.values()) interrupt.answered = false;
    } else if (method === "custom") {
      this.#notice(data.name, data.payload);
    }
  }

  /** @param {string | undefined} name @param {any} payload */
  #notice(name, payload) {
    switch (name) {
      case "threadwire.retry":
        return this.root.dropUnsaved();
      case "threadwire.injected":
        return this.#noteRun(payload.runId, "running");
      case "threadwire.run_ended":
        return this.#noteRun(payload.runId, payload.status);
      case "threadwire.deleted":
        this.root = new Conversation();
        this.#outgoing.clear();
        this.#queued.clear();
        return this.#resync();
      case "threadwire.gap":
        this.#queued.clear();
        return this.#resync();
    }
  }

  /** The current state, questions and status follow. */
  #resync() {
    this.root.dropUnsaved();
    this.root.status = "idle";
    this.interrupts.clear();
  }

  /** @param {string} runId @param {string} status */
  #noteRun(runId, status) {
    this.#runs.set(runId, status);
    this.#queued.delete(runId);
    this.#settleOutgoing();
  }

  #settleOutgoing() {
    for (const [id, { message, runId = "" }] of this.#outgoing) {
      const status = this.#runs.get(runId) ?? "running";
      if (this.root.hasSaved(id) || status === "completed") {
        this.#outgoing.delete(id);
        this.#queued.delete(runId);
      } else if (status !== "running") {
        message.state = "unsent";
      }
    }
  }

  /** @param {ThreadEvent} [event] */
  #notify(event) {
    for (const listener of this.#listeners) listener(event);
  }
}
