/**
 * `JSON.parse`, but an integer too large for a number, such as a 64-bit id, keeps its digits when it is written again.
 * @param {string} text
 * @returns {any}
 */
export function parseJson(text) {
  const { rawJSON } = /** @type {any} */ (JSON);
  if (!rawJSON || !/\d{16}/.test(text)) return JSON.parse(text);
  /** @param {string} _key @param {unknown} value @param {{source?: string}} [context] */
  const revive = (_key, value, { source = "" } = {}) =>
    /^-?\d+$/.test(source) && !Number.isSafeInteger(value) ? rawJSON(source) : value;
  return JSON.parse(text, revive);
}
