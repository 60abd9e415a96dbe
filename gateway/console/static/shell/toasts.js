/** Brief notices of failure. */

import { byId, h, iconButton } from "../dom.js";

const SHOWN_MS = 8000;

/** The gateway's messages begin in lower case. @param {string} message */
export function sentence(message) {
  return message.charAt(0).toUpperCase() + message.slice(1);
}

/** @param {string} message */
export function toast(message) {
  const toasts = byId("toasts");
  if ([...toasts.children].some((shown) => shown.textContent === sentence(message))) return;
  /** @returns {void} */
  const dismiss = () => element.remove();
  const element = h(
    "div",
    { class: "toast" },
    h("span", {}, sentence(message)),
    iconButton("close", "Dismiss", dismiss),
  );
  toasts.append(element);
  setTimeout(dismiss, SHOWN_MS);
}
