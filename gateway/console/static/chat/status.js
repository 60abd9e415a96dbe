/** How the connection and the run are doing: a badge in the header, and a line after the last message. */

/** @import { Thread } from "../client/index.js" */
/** @import { Message, ThreadEvent } from "../client/types.js" */

import { h, setText } from "../dom.js";
import { sentence } from "../shell/toasts.js";

const CONNECTIONS = { connecting: "Connecting", reconnecting: "Reconnecting", closed: "Disconnected" };
const STATUSES = { idle: "Ready", running: "Running", paused: "Needs input", stopped: "Stopped", failed: "Failed" };

export class StatusView {
  badge = h("span", { class: "status badge", role: "status" });
  notice = h("p", { class: "notice" });
  /** What the gateway has said about the run under way. */
  #aside = "";

  /** @param {ThreadEvent} event */
  add({ method, params: { namespace, data } }) {
    if (method === "lifecycle" && !namespace.length && data.event !== "running") this.#aside = "";
    if (method !== "custom") return;
    if (data.name === "threadwire.retry") this.#aside = `Another worker is taking over: ${data.payload.reason}`;
    if (data.name === "threadwire.gap")
      this.#aside = "Some events are no longer kept. The answer will be whole when it ends.";
  }

  /** @param {Thread} thread @param {Message[]} messages */
  update(thread, messages) {
    const { connection, busy, root } = thread;
    const status = busy ? "running" : root.status;
    this.badge.dataset.status = connection === "open" ? status : connection;
    if (connection !== "open") setText(this.badge, CONNECTIONS[connection]);
    else setText(this.badge, status === root.status ? STATUSES[status] : "Queued");

    const [kind, text] = this.#describe(thread, messages.at(-1));
    this.notice.hidden = !kind;
    this.notice.dataset.kind = kind;
    setText(this.notice, text);
  }

  /** @param {Thread} thread @param {Message | undefined} last */
  #describe({ refusal, busy, root }, last) {
    if (refusal && refusal.code !== "disconnected") return ["error", sentence(refusal.message)];
    if (busy && this.#aside) return ["aside", this.#aside];
    if (busy) return [last?.role === "user" ? "working" : "", ""];
    if (root.status === "failed") return ["error", `The run failed: ${root.error}`];
    if (root.status === "stopped" && root.error !== "cancelled") return ["aside", `Stopped: ${root.error}`];
    return ["", ""];
  }
}
