/** Markdown that grows. Finished blocks are never read again, and only what differs in the last ones is redrawn. */

/** @import { Block } from "./blocks.js" */

import { copyButton, h, setText } from "../dom.js";
import { parseBlocks } from "./blocks.js";
import { renderInline } from "./inline.js";

/** @typedef {{block: Block, element: HTMLElement, unfinished: boolean, children: Drawn[]}} Drawn */

/** A half-written line can still join the block before it, as `2` does when it becomes `2. Next`. */
const OPEN_BLOCKS = 2;

export class MarkdownView {
  element = h("div", { class: "markdown" });
  #text = "";
  #streaming = false;
  /** How much of the text is in finished blocks. */
  #settled = 0;
  /** @type {Drawn[]} */
  #open = [];

  /** @param {string} text @param {boolean} streaming */
  update(text, streaming) {
    if (text === this.#text && streaming === this.#streaming) return;
    if (!text.startsWith(this.#text)) {
      this.element.replaceChildren();
      this.#settled = 0;
      this.#open = [];
    }
    this.#text = text;
    this.#streaming = streaming;
    const lines = text.slice(this.#settled).split("\n");
    const blocks = parseBlocks(lines.map((line) => (line.endsWith("\r") ? line.slice(0, -1) : line)));
    this.#open = patch(this.element, this.#open, blocks, streaming).slice(-OPEN_BLOCKS);
    for (const line of lines.slice(0, this.#open[0]?.block.line ?? 0)) this.#settled += line.length + 1;
  }
}

/**
 * Make the last children of `parent`, which show `drawn`, show `blocks`.
 * @param {HTMLElement} parent @param {Drawn[]} drawn @param {Block[]} blocks @param {boolean} streaming
 * @returns {Drawn[]}
 */
function patch(parent, drawn, blocks, streaming) {
  for (const { element } of drawn.slice(blocks.length)) element.remove();
  return blocks.map((block, index) => {
    const old = drawn[index]?.block.tag === block.tag ? drawn[index] : undefined;
    const element = old?.element ?? create(block.tag);
    if (!drawn[index]) parent.append(element);
    else if (!old) drawn[index].element.replaceWith(element);

    for (const name of Object.keys({ ...old?.block.attributes, ...block.attributes })) {
      const value = block.attributes?.[name];
      if (value === undefined) element.removeAttribute(name);
      else if (value !== old?.block.attributes?.[name]) element.setAttribute(name, value);
    }
    const unfinished = streaming && index === blocks.length - 1;
    if (block.code !== undefined) {
      setText(/** @type {HTMLElement} */ (element.firstChild), block.code);
    } else if (block.inline !== undefined && (block.inline !== old?.block.inline || unfinished !== old.unfinished)) {
      element.replaceChildren(renderInline(block.inline, unfinished));
    }
    const children = patch(element, old?.children ?? [], block.children ?? [], unfinished);
    return { block, element, unfinished, children };
  });
}

/** @param {string} tag */
function create(tag) {
  if (tag !== "pre") return document.createElement(tag);
  const code = h("code");
  return h(
    "pre",
    {},
    code,
    copyButton("Copy code", () => code.textContent ?? ""),
  );
}
