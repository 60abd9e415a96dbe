/** Forms that show why a submission failed and keep what was typed, in the page or in a dialog. */

/** @import { Child } from "../dom.js" */

import { button, h } from "../dom.js";
import { sentence } from "./toasts.js";

/** @param {string} label @param {HTMLElement} control */
export function field(label, control) {
  return h("label", { class: "field" }, h("span", {}, label), control);
}

/**
 * @typedef {object} FormOptions
 * @property {string} action The submit button's label.
 * @property {() => unknown} submit May be async, and may throw.
 * @property {() => void} [cancel]
 * @property {boolean} [danger]
 */

/** @param {FormOptions} options @param {...Child} content */
export function form({ action, submit, cancel, danger }, ...content) {
  const problem = h("p", { class: "problem", role: "alert" });
  const confirm = h("button", { class: `button ${danger ? "danger" : "primary"}` }, action);
  const actions = h("div", { class: "actions" }, cancel && button("Cancel", cancel), confirm);
  let submitting = false;

  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (submitting) return;
    submitting = true;
    problem.textContent = "";
    try {
      await submit();
    } catch (error) {
      problem.textContent = sentence(/** @type {Error} */ (error).message);
    } finally {
      submitting = false;
    }
  }
  return h("form", { class: "form", onsubmit }, ...content, problem, actions);
}

/**
 * A modal form, which closes once `submit` succeeds.
 * @param {string} title @param {FormOptions} options @param {...Child} content
 */
export function openDialog(title, options, ...content) {
  const dialog = h("dialog", { "aria-label": title }, h("h2", {}, title));
  dialog.onclose = () => dialog.remove();
  const submit = async () => {
    await options.submit();
    dialog.close();
  };
  dialog.append(form({ ...options, submit, cancel: () => dialog.close() }, ...content));
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}
