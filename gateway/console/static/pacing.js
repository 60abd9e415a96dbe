/** Keeping up with a stream without doing work for each of its events. */

/**
 * A function that asks for `paint` in a coming frame. A slow paint is followed by a rest, so the page stays responsive.
 * @param {() => void} paint
 * @param {number} [shortestRestMs]
 */
export function paced(paint, shortestRestMs = 0) {
  let asked = false;
  let restUntil = 0;
  const frame = () => {
    const began = performance.now();
    if (began < restUntil) return void requestAnimationFrame(frame);
    asked = false;
    paint();
    restUntil = performance.now() + Math.max(3 * (performance.now() - began), shortestRestMs);
  };
  return () => {
    if (!asked) requestAnimationFrame(frame);
    asked = true;
  };
}

/**
 * A function that runs `load`, one at a time: calls made meanwhile cause one more run.
 * @param {() => Promise<void>} load
 */
export function coalesced(load) {
  let running = false;
  let stale = false;
  return async () => {
    stale = true;
    if (running) return;
    running = true;
    try {
      while (stale) {
        stale = false;
        await load();
      }
    } finally {
      running = false;
    }
  };
}

/** Keeps a scrolling element at its end as it grows, unless the reader has scrolled up. */
export class Follower {
  following = true;
  #scroller;
  #top = 0;

  /** @param {HTMLElement} scroller @param {() => void} [onChange] */
  constructor(scroller, onChange) {
    this.#scroller = scroller;
    scroller.addEventListener("scroll", () => {
      const { scrollTop, scrollHeight, clientHeight } = scroller;
      if (scrollHeight - scrollTop - clientHeight < 24) this.following = true;
      else if (scrollTop < this.#top) this.following = false;
      this.#top = scrollTop;
      onChange?.();
    });
  }

  keepUp() {
    if (!this.following) return;
    this.#scroller.scrollTop = this.#scroller.scrollHeight;
    this.#top = this.#scroller.scrollTop;
  }

  resume() {
    this.following = true;
    this.keepUp();
  }
}
