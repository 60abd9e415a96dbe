/** Threadwire's browser client. This folder stands alone: copy it into any page. */

export { GatewayError } from "./errors.js";
export { Gateway } from "./gateway.js";
export { newId } from "./ids.js";
export { Thread } from "./thread.js";
