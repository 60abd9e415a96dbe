/** Emphasis, code spans and links, as DOM nodes, in one pass. HTML in the source stays text. */

import { h, link } from "../dom.js";

/** @typedef {{mark: string, index: number}} Opener An unclosed `*`, `_`, `~` or `[`, and its place among the nodes. */

const MAX_OPENERS = 24;
const TOKEN = /\\[!-/:-@[-`{-~]|`+|\*+|_+|~+|!?\[|\]|<br ?\/?>|&\w{2,4};|<?\bhttps?:\/\/[^\s<>`\]]+>?/g;
const TARGET = /\(\s{0,8}<?((?:[^\s()<>]|\([^\s()]*\))*)>?(?: "[^"\n]{0,300}")?\s{0,8}\)/y;
const UNFINISHED_TARGET = /\([^\s()]*$/y;
const WORD = /[\p{L}\p{N}]/u;
const ENTITIES = new Map(Object.entries({ amp: "&", lt: "<", gt: ">", quot: '"', nbsp: "\u00a0" }));

/**
 * @param {string} source
 * @param {boolean} unfinished Whether more may follow. If so, what is open is shown as if it were closed.
 */
export function renderInline(source, unfinished) {
  return new Scanner(source, unfinished).scan();
}

class Scanner {
  /** @type {(Node | string)[]} */
  #nodes = [];
  /** @type {Opener[]} */
  #openers = [];
  /** Runs of backticks that are known to have no partner further on. */
  #lonelyTicks = new Set();
  #at = 0;
  #source;
  #unfinished;

  /** @param {string} source @param {boolean} unfinished */
  constructor(source, unfinished) {
    this.#source = source;
    this.#unfinished = unfinished;
  }

  scan() {
    for (let found; (found = this.#match(TOKEN));) {
      this.#nodes.push(this.#source.slice(this.#at, found.index));
      this.#at = found.index + found[0].length;
      this.#take(found[0], found.index);
    }
    this.#nodes.push(this.#source.slice(this.#at));
    for (let opener; this.#unfinished && (opener = this.#openers.pop());) {
      if (!opener.mark.endsWith("[")) this.#emphasise(opener, opener.mark);
    }
    const fragment = this.#cut(0);
    fragment.normalize();
    return fragment;
  }

  /** @param {string} token @param {number} start */
  #take(token, start) {
    if (token[0] === "\\") this.#nodes.push(token[1]);
    else if (token[0] === "`") this.#codeSpan(token);
    else if ("*_~".includes(token[0])) this.#delimiter(token, start);
    else if (token === "[" || token === "![") this.#open(token);
    else if (token === "]") this.#closeLink();
    else if (token[0] === "&") this.#nodes.push(ENTITIES.get(token.slice(1, -1)) ?? token);
    else if (token.startsWith("<br")) this.#nodes.push(h("br"));
    else this.#bareUrl(token, start);
  }

  /** @param {string} ticks */
  #codeSpan(ticks) {
    const closing = this.#lonelyTicks.has(ticks)
      ? null
      : this.#match(new RegExp(`(?<!\`)\`{${ticks.length}}(?!\`)`, "g"));
    if (!closing && !this.#unfinished) {
      this.#lonelyTicks.add(ticks);
      return void this.#nodes.push(ticks);
    }
    const end = closing?.index ?? this.#source.length;
    const code = this.#source.slice(this.#at, end);
    if (code) this.#nodes.push(h("code", {}, code.trim() || code));
    this.#at = end + ticks.length;
  }

  /** @param {string} run @param {number} start */
  #delimiter(run, start) {
    const [before = " ", after = " "] = [this.#source[start - 1], this.#source[this.#at]];
    // `snake_case` and `2*3` are not emphasis, nor is a single `~`.
    const inWord = WORD.test(before) && WORD.test(after) && (run[0] === "_" || /\d\*\d/.test(before + run + after));
    if (inWord || run.length > 3 || (run[0] === "~" && run.length !== 2)) return void this.#nodes.push(run);
    for (let opener; run && /\S/.test(before) && (opener = this.#nearest(run[0]));) {
      // In `*a**b**c*`, the first `**` opens.
      if (opener.mark.length + run.length === 3 && WORD.test(after)) break;
      const used = run.slice(0, Math.min(run.length, opener.mark.length));
      this.#forgetFrom(opener);
      this.#emphasise(opener, used);
      run = run.slice(used.length);
    }
    if (run && /\S/.test(after)) this.#open(run);
    else if (!this.#unfinished || this.#at < this.#source.length) this.#nodes.push(run);
  }

  /** Wrap all that follows `opener`, using up `used` of its marks. @param {Opener} opener @param {string} used */
  #emphasise({ mark, index }, used) {
    const content = this.#cut(index + 1);
    this.#nodes.pop();
    if (mark.length > used.length) this.#open(mark.slice(used.length));
    if (used === "~~") this.#nodes.push(h("del", {}, content));
    else if (used.length === 1) this.#nodes.push(h("em", {}, content));
    else this.#nodes.push(h("strong", {}, used.length === 2 ? content : h("em", {}, content)));
  }

  /** An image becomes a link too, since loading it would tell its host what the model put in the address. */
  #closeLink() {
    const opener = this.#nearest("[");
    const target = opener && (this.#match(TARGET) ?? (this.#unfinished ? this.#match(UNFINISHED_TARGET) : null));
    if (opener) this.#forgetFrom(opener);
    if (!opener || !target) return void this.#nodes.push("]");
    const label = this.#cut(opener.index + 1);
    this.#nodes.pop();
    this.#nodes.push(link(target[1] ?? "", label.textContent ? label : (target[1] ?? "")));
    this.#at += target[0].length;
  }

  /** @param {string} token @param {number} start */
  #bareUrl(token, start) {
    if (token.startsWith("<") && token.endsWith(">")) return void this.#nodes.push(link(token.slice(1, -1)));
    if (token.startsWith("<")) {
      this.#at = start + 1;
      return void this.#nodes.push("<");
    }
    // Punctuation after an address belongs to the sentence.
    const trailing = `.,;:!?*_~'">${token.includes("(") ? "" : ")"}`;
    while (trailing.includes(this.#source[this.#at - 1])) this.#at -= 1;
    const url = this.#source.slice(start, this.#at);
    this.#nodes.push(this.#nearest("[") ? url : link(url));
  }

  /** @param {string} mark */
  #open(mark) {
    if (this.#openers.length === MAX_OPENERS) this.#openers.shift();
    this.#openers.push({ mark, index: this.#nodes.push(mark) - 1 });
  }

  /** @param {string} character */
  #nearest(character) {
    return this.#openers.findLast(({ mark }) => mark.endsWith(character));
  }

  /** @param {Opener} opener */
  #forgetFrom(opener) {
    this.#openers.length = this.#openers.indexOf(opener);
  }

  /** Take the nodes from `index` on. @param {number} index */
  #cut(index) {
    const fragment = new DocumentFragment();
    let text = "";
    for (const node of this.#nodes.splice(index)) {
      if (typeof node === "string") {
        text += node;
      } else {
        fragment.append(text, node);
        text = "";
      }
    }
    fragment.append(text);
    return fragment;
  }

  /** @param {RegExp} pattern */
  #match(pattern) {
    pattern.lastIndex = this.#at;
    return pattern.exec(this.#source);
  }
}
