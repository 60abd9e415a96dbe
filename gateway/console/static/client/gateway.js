/** @import { GatewayOptions } from "./types.js" */

import { GatewayError } from "./errors.js";
import { newId } from "./ids.js";
import { parseJson } from "./json.js";
import { Thread } from "./thread.js";

/** A gateway's address and the credential for it. */
export class Gateway {
  #root;
  #key;
  #ticket;

  /** @param {GatewayOptions} [options] */
  constructor({ url = "/", key, ticket } = {}) {
    this.#root = new URL(String(url).replace(/\/?$/, "/"), globalThis.location?.href);
    this.#key = key;
    this.#ticket = ticket;
  }

  /** Connect to a thread. Its first run creates it. */
  thread(id = newId()) {
    return new Thread(id, (afterFailure) => this.#socketUrl(id, afterFailure));
  }

  /**
   * Call a REST route.
   * @param {string} method
   * @param {string} path Without a leading slash, such as `threads/search`.
   * @param {unknown} [body]
   * @returns {Promise<any>}
   */
  async request(method, path, body) {
    const headers = new Headers({ accept: "application/json", "content-type": "application/json" });
    if (this.#key) headers.set("authorization", `Bearer ${this.#key}`);
    const response = await fetch(new URL(path, this.#root), { method, headers, body: JSON.stringify(body) }).catch(
      () => {
        throw new GatewayError("disconnected", "the gateway cannot be reached");
      },
    );
    if (response.ok) return response.status === 204 ? undefined : parseJson(await response.text());
    // A proxy's error page is not JSON.
    const refusal = await response.json().catch(() => ({}));
    const retryAfter = Number(response.headers.get("retry-after")) || undefined;
    throw new GatewayError(refusal.code ?? "unavailable", refusal.message ?? `HTTP ${response.status}`, retryAfter);
  }

  /** @param {string} threadId @param {boolean} afterFailure */
  async #socketUrl(threadId, afterFailure) {
    const path = `threads/${encodeURIComponent(threadId)}`;
    const url = new URL(`${path}/stream`, this.#root);
    url.protocol = url.protocol.replace("http", "ws");
    if (this.#ticket) {
      url.searchParams.set("ticket", await this.#ticket(threadId));
    } else if (this.#key) {
      url.searchParams.set("ticket", (await this.request("POST", `${path}/tickets`, {})).ticket);
    } else if (afterFailure) {
      // Browsers hide why a handshake failed. A request shows whether a credential is what is missing.
      await this.request("POST", "agents/search", { limit: 1 });
    }
    return url;
  }
}
