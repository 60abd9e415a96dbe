/** One thread: its conversation, the composer and the inspector, all drawn from the thread's stream. */

/** @import { Gateway } from "../client/index.js" */
/** @import { ThreadEvent } from "../client/types.js" */
/** @import { ThreadList } from "../shell/threads.js" */

import { button, copyButton, h, iconButton, setText } from "../dom.js";
import { Inspector } from "../inspector/inspector.js";
import { jsonView, parseObject } from "../json.js";
import { Follower, paced } from "../pacing.js";
import { askForKey } from "../shell/key.js";
import { menuButton, toggleInspector } from "../shell/layout.js";
import { titleOf } from "../shell/threads.js";
import { AgentPicker } from "./agents.js";
import { Composer } from "./composer.js";
import { InterruptList } from "./interrupts.js";
import { ConversationView } from "./messages.js";
import { StatusView } from "./status.js";

/** A long thread is drawn a page at a time, from its end. */
const PAGE = 200;
const THREAD_STATUSES = { idle: "idle", stopped: "idle", running: "busy", paused: "interrupted", failed: "error" };

export class ChatPage {
  #thread;
  #threads;
  #isNew;
  #agents;
  #composer;
  #interrupts;
  #inspector;
  #follower;
  #conversation = new ConversationView();
  /** Stands in for the conversation of an agent that has none. */
  #state = h("section", { class: "state", "aria-label": "Result", hidden: true });
  /** @type {object | undefined} */
  #drawnState;
  #status = new StatusView();
  #title = h("h1", { class: "truncate", dir: "auto" });
  #jump = iconButton("down", "Jump to the latest", () => this.#follower.resume());
  #shown = PAGE;
  #earlier = button("Show earlier messages", () => this.#showEarlier(), "small earlier");
  #repaint = paced(() => this.#paint());
  #stopListening;
  #closed = false;

  /** @param {Gateway} gateway @param {ThreadList} threads @param {string} [threadId] None for a new thread. */
  constructor(gateway, threads, threadId) {
    const thread = (this.#thread = gateway.thread(threadId));
    this.#threads = threads;
    this.#isNew = !threadId;
    this.#agents = new AgentPicker(gateway, threadId, this.#repaint, () => this.focus());
    this.#composer = new Composer(
      threadId ?? "new",
      this.#agents.select,
      (text) => this.#send(text),
      () => this.stop(),
    );
    this.#interrupts = new InterruptList(thread, () => this.focus());
    this.#inspector = new Inspector(gateway, thread);

    const content = [
      this.#agents.welcome,
      this.#earlier,
      this.#conversation.element,
      this.#state,
      this.#interrupts.element,
      this.#status.notice,
    ];
    const scroller = h("div", { class: "scroller" }, h("div", { class: "column" }, ...content));
    this.#follower = new Follower(scroller, this.#repaint);
    this.#jump.classList.add("jump");
    const header = h(
      "header",
      { class: "bar" },
      menuButton(),
      this.#title,
      this.#status.badge,
      copyButton("Copy the thread's id", () => thread.id),
      iconButton("panel", "Show or hide the inspector", toggleInspector),
    );
    const footer = h("footer", { class: "column" }, this.#jump, this.#composer.element);
    this.element = h(
      "div",
      { class: "page" },
      h("main", { class: "chat" }, header, scroller, footer),
      this.#inspector.element,
    );
    this.#stopListening = thread.onChange((event) => this.#changed(event));
    this.#paint();
  }

  focus() {
    this.#composer.focus();
  }

  stop() {
    this.#thread.stop();
  }

  close() {
    this.#closed = true;
    this.#stopListening();
    this.#agents.close();
    this.#thread.close();
  }

  /** @param {string} text */
  async #send(text) {
    const thread = this.#thread;
    const { id, takesMessages } = this.#agents.chosen;
    const params = { assistantId: id };
    const accepted = takesMessages
      ? thread.send(text, params)
      : thread.start(parseObject(text, "This agent's input"), params);
    if (this.#isNew) {
      // Before the reply, so that a reload at any moment comes back to this thread.
      history.pushState(null, "", `#/threads/${thread.id}`);
      this.#composer.draftKey = thread.id;
      this.#isNew = false;
    }
    this.#follower.resume();
    await accepted;
    this.#updateList(Date.now());
  }

  /** @param {ThreadEvent} [event] */
  #changed(event) {
    const thread = this.#thread;
    this.#repaint();
    if (thread.refusal?.code === "unauthenticated") askForKey();
    if (!event) return;
    this.#inspector.add(event);
    this.#status.add(event);
    const { namespace, timestamp, data } = event.params;
    // An event without a number only restates what the list has read for itself.
    if (event.seq && !namespace.length && ["lifecycle", "values"].includes(event.method)) this.#updateList(timestamp);
    if (event.method === "custom" && data.name === "threadwire.deleted") this.#threads.remove(thread.id);
  }

  /** @param {number} updated */
  #updateList(updated) {
    const { id, messages, busy, root } = this.#thread;
    const status = busy ? "busy" : THREAD_STATUSES[root.status];
    const agent = root.name || (this.#agents.chosen.id ?? "");
    // A thread that was just deleted still ends its run.
    if (location.hash.endsWith(id)) this.#threads.note({ id, title: titleOf(messages), agent, status, updated });
  }

  #showEarlier() {
    const oldest = this.#conversation.element.querySelector(".message");
    this.#shown += PAGE;
    this.#paint();
    oldest?.scrollIntoView({ block: "center" });
  }

  /** @param {object} values */
  #paintState(values) {
    this.#state.hidden = !Object.keys(values).length;
    if (this.#state.hidden || values === this.#drawnState) return;
    this.#drawnState = values;
    this.#state.replaceChildren(h("h2", { class: "eyebrow" }, "State"), jsonView(values));
  }

  #paint() {
    if (this.#closed) return;
    const thread = this.#thread;
    const { messages, root } = thread;
    const title = titleOf(messages) || (this.#isNew ? "New thread" : `Thread ${thread.id.slice(0, 8)}`);
    setText(this.#title, title);
    document.title = this.#isNew ? "Threadwire" : `${title} · Threadwire`;
    this.#agents.update(root.name, this.#isNew);
    this.#earlier.hidden = messages.length <= this.#shown;
    this.#conversation.update(messages.slice(-this.#shown), root);
    this.#paintState(messages.length ? {} : root.values);
    this.#interrupts.update();
    this.#status.update(thread, messages);
    this.#composer.update(thread.busy, this.#agents.chosen);
    this.#follower.keepUp();
    this.#jump.hidden = this.#follower.following;
  }
}
