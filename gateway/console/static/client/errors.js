/** A refused request or command, or one whose outcome is unknown because the connection broke. */
export class GatewayError extends Error {
  /**
   * @param {string} code The gateway's error code, or `disconnected`.
   * @param {string} message
   * @param {number} [retryAfter] Seconds after which the same request may succeed.
   */
  constructor(code, message, retryAfter) {
    super(message);
    this.name = "GatewayError";
    this.code = code;
    this.retryAfter = retryAfter;
  }
}
