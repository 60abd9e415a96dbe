/** Keys that work anywhere on the page. */

import { closeDrawers, toggleInspector } from "./layout.js";

/** @param {() => {focus(): void, stop?(): void} | undefined} currentPage */
export function listenForShortcuts(currentPage) {
  /** @type {Record<string, (() => unknown) | undefined>} */
  const shortcuts = {
    "/": () => currentPage()?.focus(),
    n: () => (location.hash = "#/"),
    i: toggleInspector,
  };
  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
    if (document.querySelector("dialog[open]")) return;
    if (event.key === "Escape") return void (closeDrawers() || currentPage()?.stop?.());
    const shortcut = shortcuts[event.key];
    if (!shortcut || /** @type {Element} */ (event.target).matches("input, textarea, select")) return;
    event.preventDefault();
    shortcut();
  });
}
