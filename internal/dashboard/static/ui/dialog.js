import { h } from "../lib/dom.js";
import { mount } from "../lib/screen.js";

/** @typedef {{close: () => void, signal: AbortSignal}} Dialog The signal aborts when it closes. */

/**
 * Opens a modal dialog, which also closes when its page is left.
 * @param {Visit} visit @param {Child} title @param {(dialog: Dialog) => View} start
 */
export function openDialog(visit, title, start) {
  if (document.querySelector("dialog[open]")) return;
  const element = document.createElement("dialog");
  const closed = new AbortController();
  const close = () => element.close();
  element.addEventListener("close", () => {
    closed.abort();
    element.remove();
  });
  visit.signal.addEventListener("abort", close, { signal: closed.signal });

  // The title takes the focus, so that a key which is still held down confirms nothing.
  const content = h("div", { class: "stack" });
  element.setAttribute("aria-labelledby", "dialog-title");
  element.append(h("h2", { id: "dialog-title", tabindex: -1, autofocus: true }, title), content);
  document.body.append(element);
  mount(content, start({ close, signal: closed.signal }));
  element.showModal();
}

/** @param {Child[]} buttons */
export function dialogButtons(...buttons) {
  return h("div", { class: "dialog-buttons", "data-key": "buttons" }, buttons);
}
