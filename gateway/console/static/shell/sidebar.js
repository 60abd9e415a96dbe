/** @import { Gateway } from "../client/index.js" */

import { byId, h, iconButton } from "../dom.js";
import { icon } from "../icons.js";
import { forgetKey, storedKey } from "./key.js";
import { closeDrawers, toggleTheme } from "./layout.js";
import { ThreadList } from "./threads.js";

export class Sidebar {
  #element = byId("sidebar");

  /** @param {Gateway} gateway */
  constructor(gateway) {
    this.threads = new ThreadList(gateway, () => this.markCurrent());
    this.#element.append(
      h("a", { href: "#/", class: "nav-link", onclick: closeDrawers }, icon("plus"), "New thread", h("kbd", {}, "N")),
      h("a", { href: "#/store", class: "nav-link", onclick: closeDrawers }, icon("store"), "Store"),
      this.threads.element,
      h(
        "footer",
        {},
        h("span", { class: "truncate" }, location.host),
        storedKey() && iconButton("key", "Forget the key", forgetKey),
        iconButton("theme", "Switch between light and dark", toggleTheme),
      ),
    );
  }

  markCurrent() {
    for (const anchor of this.#element.querySelectorAll("a")) {
      anchor.ariaCurrent = anchor.hash === (location.hash || "#/") ? "page" : null;
    }
  }
}
