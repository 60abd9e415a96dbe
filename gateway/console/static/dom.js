/** Building elements. Strings only ever become text nodes and attribute values. */

import { icon } from "./icons.js";

/** @typedef {Node | string | false | null | undefined} Child */

const SAFE_URL = /^(https?:\/\/|mailto:)/i;

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | boolean | undefined | ((event: any) => unknown)>} [attributes] Functions listen.
 * @param {...Child} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value !== undefined && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  for (const child of children) if (child) element.append(child);
  return element;
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * A link if the address is of a harmless kind, and otherwise only its label.
 * @param {string} url @param {Child} label
 */
export function link(url, label = url) {
  if (!SAFE_URL.test(url)) return h("span", {}, label);
  return h("a", { href: url, title: url, target: "_blank", rel: "noopener noreferrer" }, label);
}

/** @param {string} label @param {() => unknown} onclick @param {string} [kind] */
export function button(label, onclick, kind = "") {
  return h("button", { type: "button", class: `button ${kind}`, onclick }, label);
}

/** @param {Parameters<typeof icon>[0]} name @param {string} label @param {() => unknown} onclick */
export function iconButton(name, label, onclick) {
  return h("button", { type: "button", class: "icon-button", title: label, "aria-label": label, onclick }, icon(name));
}

/** @param {string} label @param {() => string} read */
export function copyButton(label, read) {
  const element = iconButton("copy", label, async () => {
    await navigator.clipboard.writeText(read());
    element.replaceChildren(icon("check"));
    setTimeout(() => element.replaceChildren(icon("copy")), 1200);
  });
  // Pages served over plain HTTP have no clipboard.
  element.hidden = !navigator.clipboard;
  return element;
}

/**
 * Text that only grows is appended to, so that a selection in it survives.
 * @param {Element} element @param {string} text
 */
export function setText(element, text) {
  const node = element.firstChild;
  if (!(node instanceof Text && text.startsWith(node.data))) element.textContent = text;
  else if (text.length > node.length) node.appendData(text.slice(node.length));
}

/**
 * Those that are already in place stay put, and so keep their focus.
 * @param {Element} parent @param {Element[]} children
 */
export function setChildren(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child === next) next = next.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}

/**
 * A function that shows a list of items in `parent`, keeping one view for each id.
 * @template {{id: string}} Item
 * @template {unknown[]} Rest
 * @param {Element} parent
 * @param {(item: Item) => {element: Element, update(item: Item, ...rest: Rest): void}} create
 */
export function keyedList(parent, create) {
  /** @type {Map<string, ReturnType<typeof create>>} */
  let views = new Map();
  return (/** @type {Item[]} */ items, /** @type {Rest} */ ...rest) => {
    if (!items.length && !views.size) return;
    views = new Map(items.map((item) => [item.id, views.get(item.id) ?? create(item)]));
    for (const item of items) views.get(item.id)?.update(item, ...rest);
    setChildren(
      parent,
      Array.from(views.values(), (view) => view.element),
    );
  };
}
