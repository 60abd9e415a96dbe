/** The store: its namespaces, and the items under the chosen one. */

/** @import { Gateway } from "../client/index.js" */
/** @import { Item } from "./editing.js" */

import { button, h, iconButton } from "../dom.js";
import { jsonView, parseObject } from "../json.js";
import { coalesced } from "../pacing.js";
import { menuButton } from "../shell/layout.js";
import { sentence } from "../shell/toasts.js";
import { confirmDeletion, editItem } from "./editing.js";

const PAGE = 25;
const MOST_NAMESPACES = 200;

export class StorePage {
  /** @type {string[]} */
  #prefix = [];
  /** @type {Record<string, unknown> | undefined} */
  #filter;
  #offset = 0;
  #gateway;
  #crumbs = h("nav", { class: "crumbs", "aria-label": "Namespace" });
  #children = h("div", { class: "chips", role: "group", "aria-label": "Namespaces" });
  #search = h("input", {
    type: "search",
    class: "mono",
    "aria-label": "Filter",
    placeholder: 'Filter, such as {"kind": "note"}',
  });
  #problem = h("p", { class: "problem", role: "alert" });
  #items = h("div", { class: "items" });
  #pager = h("div", { class: "actions" });
  #refresh = coalesced(() => this.#load());

  /** @param {Gateway} gateway */
  constructor(gateway) {
    this.#gateway = gateway;
    document.title = "Store · Threadwire";
    this.#search.addEventListener("change", () => this.#applyFilter());
    const header = h(
      "header",
      { class: "bar" },
      menuButton(),
      h("h1", {}, "Store"),
      iconButton("refresh", "Refresh the store", this.#refresh),
      button("New item", () => editItem(gateway, { namespace: this.#prefix }, this.#refresh), "primary"),
    );
    const toolbar = h("div", { class: "toolbar" }, this.#crumbs, this.#search);
    const column = h("div", { class: "column" }, toolbar, this.#problem, this.#children, this.#items, this.#pager);
    this.element = h(
      "div",
      { class: "page" },
      h("main", { class: "store" }, header, h("div", { class: "scroller" }, column)),
    );
    this.#refresh();
  }

  focus() {
    this.#search.focus();
  }

  close() {}

  #applyFilter() {
    try {
      this.#filter = this.#search.value.trim() ? parseObject(this.#search.value, "The filter") : undefined;
      this.#problem.textContent = "";
      this.#go(this.#prefix);
    } catch (error) {
      this.#problem.textContent = sentence(/** @type {Error} */ (error).message);
    }
  }

  /** @param {string[]} prefix */
  #go(prefix, offset = 0) {
    this.#prefix = prefix;
    this.#offset = offset;
    return this.#refresh();
  }

  async #load() {
    const [prefix, offset] = [this.#prefix, this.#offset];
    const search = { namespace_prefix: prefix, filter: this.#filter, limit: PAGE + 1, offset };
    /** @type {[string[][], {items: Item[]}]} */
    const [namespaces, { items }] = await Promise.all([
      this.#gateway.request("POST", "store/namespaces", {
        prefix,
        max_depth: prefix.length + 1,
        limit: MOST_NAMESPACES,
      }),
      this.#gateway.request("POST", "store/items/search", search),
    ]);
    this.#crumbs.replaceChildren(
      ...["All items", ...prefix].map((label, depth) =>
        h("button", { onclick: () => this.#go(prefix.slice(0, depth)) }, label),
      ),
    );
    this.#children.replaceChildren(
      ...namespaces
        .filter((namespace) => namespace.length > prefix.length)
        .map((namespace) =>
          h("button", { class: "chip", onclick: () => this.#go(namespace) }, namespace.at(-1) || "(empty)"),
        ),
    );
    const nothing = this.#filter ? "No item matches." : "Nothing is stored here. Agents save items through ctx.store.";
    const cards = items.slice(0, PAGE).map((item) => this.#card(item));
    this.#items.replaceChildren(...(cards.length ? cards : [h("p", { class: "hint" }, nothing)]));
    this.#pager.replaceChildren(
      offset > 0 ? button("Previous", () => this.#go(prefix, offset - PAGE)) : "",
      items.length > PAGE ? button("Next", () => this.#go(prefix, offset + PAGE)) : "",
    );
  }

  /** @param {Item} item */
  #card(item) {
    const updated = new Date(item.updated_at).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
    const header = h(
      "header",
      {},
      h("strong", { class: "truncate" }, item.key),
      h("code", { class: "truncate" }, item.namespace.join(" / ")),
      h("time", { datetime: item.updated_at }, updated),
      iconButton("edit", "Edit item", () => editItem(this.#gateway, item, this.#refresh)),
      iconButton("trash", "Delete item", () => confirmDeletion(this.#gateway, item, this.#refresh)),
    );
    return h("article", { class: "item", "aria-label": item.key }, header, jsonView(item.value));
  }
}
