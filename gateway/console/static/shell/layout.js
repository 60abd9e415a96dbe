/** The theme, and which of the side panes are shown. On a narrow screen those are drawers over the page. */

import { byId, iconButton } from "../dom.js";

const root = document.documentElement;
/** As in shell.css. */
const roomForInspector = matchMedia("(min-width: 1100px)");

export function toggleTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
  if (root.dataset.theme === system) localStorage.removeItem("threadwire.theme");
  else localStorage.setItem("threadwire.theme", root.dataset.theme);
}

export function toggleInspector() {
  const shown = root.classList.toggle("with-inspector");
  if (roomForInspector.matches) localStorage.setItem("threadwire.inspector", shown ? "shown" : "hidden");
  else if (shown) focusFirst(".inspector [aria-selected=true]");
}

export function menuButton() {
  const element = iconButton("menu", "Show threads", () => {
    root.classList.add("with-sidebar");
    focusFirst("#sidebar a");
  });
  element.classList.add("menu-button");
  return element;
}

/** Returns whether any was open. */
export function closeDrawers() {
  const before = root.className;
  root.classList.remove("with-sidebar");
  const docked = roomForInspector.matches && localStorage.getItem("threadwire.inspector") !== "hidden";
  root.classList.toggle("with-inspector", docked);
  return root.className !== before;
}

/** @param {string} selector */
function focusFirst(selector) {
  /** @type {HTMLElement | null} */ (document.querySelector(selector))?.focus();
}

const theme = localStorage.getItem("threadwire.theme");
if (theme) root.dataset.theme = theme;
roomForInspector.addEventListener("change", closeDrawers);
byId("scrim").addEventListener("click", closeDrawers);
