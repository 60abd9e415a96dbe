/** The dialogs that write to the store. */

/** @import { Gateway } from "../client/index.js" */

import { GatewayError } from "../client/index.js";
import { h } from "../dom.js";
import { parseIfJson, parseObject, pretty } from "../json.js";
import { field, openDialog } from "../shell/forms.js";

/** @typedef {{namespace: string[], key: string, value: object, updated_at: string}} Item */

/**
 * An item with no key is a new one.
 * @param {Gateway} gateway @param {Partial<Item>} item @param {() => unknown} onSaved
 */
export function editItem(gateway, { namespace = [], key, value = {} }, onSaved) {
  const exists = key !== undefined;
  const fixed = { required: !exists, readonly: exists, class: "mono" };
  const namespaceInput = h("input", { ...fixed, value: spell(namespace), placeholder: "memories/ada" });
  const keyInput = h("input", { ...fixed, value: key });
  const valueInput = h("textarea", { class: "mono", rows: "9", spellcheck: "false", autofocus: exists }, pretty(value));
  async function submit() {
    const address = exists ? { namespace, key } : { namespace: read(namespaceInput.value), key: keyInput.value };
    const edited = parseObject(valueInput.value, "The value");
    if (!exists && (await isTaken(gateway, address))) throw new Error("there is already an item with this key");
    await gateway.request("PUT", "store/items", { ...address, value: edited });
    onSaved();
  }
  const fields = [field("Namespace", namespaceInput), field("Key", keyInput), field("Value", valueInput)];
  openDialog(
    exists ? "Edit item" : "New item",
    { action: "Save", submit },
    ...fields,
    exists && h("p", {}, "Saving removes any time to live that the item has."),
  );
}

/** @param {Gateway} gateway @param {Item} item @param {() => unknown} onDeleted */
export function confirmDeletion(gateway, { namespace, key }, onDeleted) {
  async function submit() {
    await gateway.request("DELETE", "store/items", { namespace, key });
    onDeleted();
  }
  openDialog(
    "Delete this item?",
    { action: "Delete", danger: true, submit },
    h("p", {}, `“${key}” will be gone for good.`),
  );
}

/** @param {Gateway} gateway @param {{namespace: string[], key: string}} address */
async function isTaken(gateway, { namespace, key }) {
  const query = new URLSearchParams([["key", key], ...namespace.map((label) => ["namespace", label])]);
  try {
    return Boolean(await gateway.request("GET", `store/items?${query}`));
  } catch (error) {
    if (error instanceof GatewayError && error.code === "no_such_item") return false;
    throw error;
  }
}

/** Labels are joined by slashes, unless only JSON can tell them apart. @param {string[]} namespace */
function spell(namespace) {
  return namespace.every((label) => /^[\w.@:-]+$/.test(label)) ? namespace.join("/") : JSON.stringify(namespace);
}

/** @param {string} text */
function read(text) {
  const parsed = parseIfJson(text);
  return Array.isArray(parsed)
    ? parsed
    : text
        .split("/")
        .map((label) => label.trim())
        .filter(Boolean);
}
