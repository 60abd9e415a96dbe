/** Showing JSON, and reading what a person types as JSON. */

import { parseJson } from "./client/json.js";
import { button, h } from "./dom.js";

const PREVIEW_LENGTH = 20_000;
const TOKEN = /("(?:[^"\\]|\\.)*"?)(:?)|-?\d[\d.eE+-]*|true|false|null/g;

/** What was typed cannot be used. */
export class InputError extends Error {}

/** @param {unknown} value */
export function pretty(value) {
  return JSON.stringify(value, null, 2) ?? "";
}

/** A value, in colour. A string is shown as it is. A long one is cut short until asked for. @param {unknown} value */
export function jsonView(value) {
  const text = typeof value === "string" ? value : pretty(value);
  const preview = text.slice(0, PREVIEW_LENGTH);
  const element = h("pre", { class: "json" });
  let at = 0;
  for (const found of typeof value === "string" ? [] : preview.matchAll(TOKEN)) {
    const [whole, string, colon] = found;
    const kind = colon ? "key" : string ? "string" : "literal";
    element.append(preview.slice(at, found.index), h("span", { class: kind }, string ?? whole), colon ?? "");
    at = found.index + whole.length;
  }
  element.append(preview.slice(at));
  if (text.length > preview.length) {
    const label = `Show all ${text.length.toLocaleString()} characters`;
    element.append(
      "…\n",
      button(label, () => element.replaceChildren(text), "small"),
    );
  }
  return element;
}

/** The object or array that `text` spells, or else the text. @param {string} text @returns {unknown} */
export function parseIfJson(text) {
  try {
    return /^\s*[[{]/.test(text) ? parseJson(text) : text;
  } catch {
    return text;
  }
}

/** @param {string} text @param {string} what Names it in the error. @returns {Record<string, unknown>} */
export function parseObject(text, what) {
  let value;
  try {
    value = parseJson(text);
  } catch (error) {
    throw new InputError(`${what} must be JSON: ${/** @type {Error} */ (error).message}`);
  }
  if (!value || typeof value !== "object" || Array.isArray(value)) throw new InputError(`${what} must be a JSON object`);
  return value;
}

/** One short line, such as `city: "Oslo", days: 2`. @param {unknown} value */
export function oneLine(value) {
  const brief = (/** @type {unknown} */ part) => (JSON.stringify(part) ?? "").slice(0, 160);
  if (!value || typeof value !== "object") return String(value ?? "").slice(0, 160);
  if (Array.isArray(value)) return brief(value);
  const fields = Object.entries(value).slice(0, 8);
  return fields.map(([key, part]) => `${key}: ${brief(part)}`).join(", ");
}
