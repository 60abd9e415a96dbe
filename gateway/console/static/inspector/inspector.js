/** The pane beside a chat: tabs for its events, its agents and its state. */

/** @import { Gateway, Thread } from "../client/index.js" */
/** @import { ThreadEvent } from "../client/types.js" */

import { h, iconButton } from "../dom.js";
import { toggleInspector } from "../shell/layout.js";
import { EventsPanel } from "./events.js";
import { StatePanel } from "./state.js";
import { TreePanel } from "./tree.js";

/**
 * @typedef {object} Panel
 * @property {HTMLElement} element
 * @property {(event: ThreadEvent) => boolean} add Returns whether the panel is now out of date.
 * @property {() => unknown} refresh
 */

const STORED_AS = "threadwire.tab";

export class Inspector {
  /** @type {{name: string, panel: Panel, tab: HTMLElement}[]} */
  #tabs;
  /** The panel on screen. The others do no work. @type {Panel | undefined} */
  #visible;

  /** @param {Gateway} gateway @param {Thread} thread */
  constructor(gateway, thread) {
    const events = new EventsPanel();
    const showEventsOf = (/** @type {string[]} */ namespace) => {
      events.filterBy(namespace);
      this.#select(0).focus();
    };
    const panels = {
      Events: events,
      Agents: new TreePanel(thread, showEventsOf),
      State: new StatePanel(gateway, thread),
    };
    this.#tabs = Object.entries(panels).map(([name, panel], index) => {
      Object.assign(panel.element, { role: "tabpanel", ariaLabel: name });
      new ResizeObserver(() => this.#noteVisibility(panel)).observe(panel.element);
      const onkeydown = (/** @type {KeyboardEvent} */ event) => {
        const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
        if (step) this.#select((index + step + this.#tabs.length) % this.#tabs.length).focus();
      };
      return { name, panel, tab: h("button", { role: "tab", onclick: () => this.#select(index), onkeydown }, name) };
    });
    const tablist = h("div", { role: "tablist", "aria-label": "Inspector" }, ...this.#tabs.map(({ tab }) => tab));
    const header = h("header", { class: "bar" }, tablist, iconButton("close", "Close the inspector", toggleInspector));
    const contents = this.#tabs.map(({ panel }) => panel.element);
    this.element = h("aside", { class: "inspector", "aria-label": "Inspector" }, header, ...contents);
    this.#select(
      Math.max(
        this.#tabs.findIndex(({ name }) => name === sessionStorage.getItem(STORED_AS)),
        0,
      ),
    );
  }

  /** @param {ThreadEvent} event */
  add(event) {
    for (const { panel } of this.#tabs) if (panel.add(event) && panel === this.#visible) panel.refresh();
  }

  /** @param {Panel} panel */
  #noteVisibility(panel) {
    if (!panel.element.offsetWidth) {
      if (this.#visible === panel) this.#visible = undefined;
    } else if (this.#visible !== panel) {
      this.#visible = panel;
      panel.refresh();
    }
  }

  /** @param {number} chosen */
  #select(chosen) {
    for (const [index, { tab, panel }] of this.#tabs.entries()) {
      tab.ariaSelected = String(index === chosen);
      tab.tabIndex = index === chosen ? 0 : -1;
      panel.element.hidden = index !== chosen;
    }
    sessionStorage.setItem(STORED_AS, this.#tabs[chosen].name);
    return this.#tabs[chosen].tab;
  }
}
