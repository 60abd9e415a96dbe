/** A thread's WebSocket, reopened from its cursor whenever it drops. */

/** @import { Connection, ThreadEvent } from "./types.js" */

import { GatewayError } from "./errors.js";
import { parseJson } from "./json.js";

export const CHANNELS = [
  "messages",
  "tools",
  "lifecycle",
  "input",
  "values",
  "updates",
  "checkpoints",
  "tasks",
  "custom",
];

const FIRST_DELAY_MS = 200;
const LONGEST_DELAY_MS = 5_000;
const SILENCE_MS = 30_000;
const MAX_SENDS = 8;
const FRAME_TOO_BIG = 1009;
const FINAL_REFUSALS = ["unauthenticated", "permission_denied", "invalid_argument"];
const CURSOR_BREAKERS = ["threadwire.gap", "threadwire.deleted"];

/**
 * @typedef {object} Listener
 * @property {(event: ThreadEvent) => void} event
 * @property {() => void} restart There is no cursor, so the state and the newest run are about to be sent anew.
 * @property {(connection: Connection, why?: GatewayError) => void} connection
 *
 * @typedef {object} Command
 * @property {string} frame
 * @property {number} sendsLeft
 * @property {(result: any) => void} resolve
 * @property {(error: GatewayError) => void} reject
 */

export class ThreadSocket {
  #locate;
  #listener;
  /** @type {WebSocket | undefined} */
  #socket;
  /** @type {string | undefined} */
  #cursor;
  /** @type {Map<number, Command>} */
  #commands = new Map();
  #lastId = 0;
  #subscriptionCommand = 0;
  #failures = 0;
  #heardAt = 0;
  #closed = false;
  /** The wait before the next connection, or the watch for silence on this one. @type {any} */
  #timer;

  /** @param {(afterFailure: boolean) => Promise<URL>} locate @param {Listener} listener */
  constructor(locate, listener) {
    this.#locate = locate;
    this.#listener = listener;
    this.#connect();
  }

  /**
   * Waits for a connection if there is none. A command whose reply is lost is sent again only if `repeatable`.
   * @param {string} method @param {object} params @param {boolean} repeatable
   * @returns {Promise<any>}
   */
  command(method, params, repeatable) {
    return new Promise((resolve, reject) => {
      if (this.#closed) throw new GatewayError("closed", "the connection is closed");
      const id = ++this.#lastId;
      const frame = JSON.stringify({ id, method, params });
      this.#commands.set(id, { frame, sendsLeft: repeatable ? MAX_SENDS : 1, resolve, reject });
      this.#send(id);
    });
  }

  /** @param {GatewayError} [why] */
  close(why) {
    if (this.#closed) return;
    this.#closed = true;
    this.#detach();
    this.#reject(() => true, why ?? new GatewayError("closed", "the connection is closed"));
    this.#listener.connection("closed", why);
  }

  async #connect() {
    let url;
    try {
      url = await this.#locate(this.#failures > 1);
    } catch (error) {
      return this.#refused(error instanceof GatewayError ? error : new GatewayError("disconnected", String(error)));
    }
    if (this.#closed) return;
    const socket = (this.#socket = new WebSocket(url));
    socket.onopen = () => this.#subscribe();
    socket.onmessage = ({ data }) => this.#receive(parseJson(data));
    socket.onclose = ({ code }) => {
      if (code === FRAME_TOO_BIG) this.#reject(() => true, new GatewayError("too_large", "the message is too large"));
      this.#reconnect();
    };
    this.#heardAt = Date.now();
    this.#timer = setInterval(() => this.#checkSilence(), SILENCE_MS / 2);
  }

  #subscribe() {
    if (!this.#cursor) this.#listener.restart();
    this.#subscriptionCommand = this.#tell("subscription.subscribe", { channels: CHANNELS, lastEventId: this.#cursor });
    for (const id of this.#commands.keys()) this.#send(id);
  }

  /** Send a command that nobody awaits. @param {string} method @param {object} params */
  #tell(method, params) {
    this.#socket?.send(JSON.stringify({ id: ++this.#lastId, method, params }));
    return this.#lastId;
  }

  /** @param {number} id */
  #send(id) {
    const command = this.#commands.get(id);
    if (!command || this.#socket?.readyState !== WebSocket.OPEN) return;
    command.sendsLeft -= 1;
    this.#socket.send(command.frame);
  }

  /** @param {any} frame */
  #receive(frame) {
    this.#heardAt = Date.now();
    if (frame.type === "event") {
      const broken = frame.method === "custom" && CURSOR_BREAKERS.includes(frame.params.data.name);
      this.#cursor = broken ? undefined : (frame.eventId ?? this.#cursor);
      return this.#listener.event(frame);
    }
    const error =
      frame.type === "error" &&
      new GatewayError(frame.meta?.code ?? frame.error, frame.message, frame.meta?.retryAfter);
    if (frame.id === this.#subscriptionCommand) {
      if (error) return this.#refused(error);
      this.#failures = 0;
      return this.#listener.connection("open");
    }
    const command = this.#commands.get(frame.id);
    if (!command) return;
    if (error && error.code === "unavailable" && command.sendsLeft > 0) {
      const socket = this.#socket;
      return void setTimeout(() => socket === this.#socket && this.#send(frame.id), (error.retryAfter ?? 1) * 1000);
    }
    this.#commands.delete(frame.id);
    if (error) command.reject(error);
    else command.resolve(frame.result);
  }

  /** A page cannot see pings, so it asks something to tell a quiet connection from a dead one. */
  #checkSilence() {
    const silence = Date.now() - this.#heardAt;
    if (silence < SILENCE_MS) return;
    if (silence > 3 * SILENCE_MS || this.#socket?.readyState !== WebSocket.OPEN) this.#reconnect();
    else this.#tell("state.listCheckpoints", { limit: 0 });
  }

  /** @param {GatewayError} error */
  #refused(error) {
    if (FINAL_REFUSALS.includes(error.code)) this.close(error);
    else this.#reconnect(error);
  }

  /** @param {GatewayError} [why] */
  #reconnect(why) {
    if (this.#closed) return;
    this.#detach();
    const lost = new GatewayError("disconnected", "the connection broke, so the command may or may not have run");
    this.#reject((command) => command.sendsLeft <= 0, lost);
    // Jitter keeps the clients of a restarted gateway from returning all at once.
    const backoff = Math.min(FIRST_DELAY_MS * 1.6 ** this.#failures++, LONGEST_DELAY_MS) * (0.5 + Math.random() / 2);
    this.#timer = setTimeout(() => this.#connect(), Math.max(backoff, (why?.retryAfter ?? 0) * 1000));
    this.#listener.connection("reconnecting", why);
  }

  #detach() {
    clearTimeout(this.#timer);
    if (!this.#socket) return;
    this.#socket.onopen = this.#socket.onmessage = this.#socket.onclose = null;
    this.#socket.close();
    this.#socket = undefined;
  }

  /** @param {(command: Command) => boolean} chosen @param {GatewayError} error */
  #reject(chosen, error) {
    for (const [id, command] of this.#commands) {
      if (!chosen(command)) continue;
      this.#commands.delete(id);
      command.reject(error);
    }
  }
}
