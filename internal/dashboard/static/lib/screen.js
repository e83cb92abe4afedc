import { patch } from "./dom.js";

/** @type {Map<Element, View>} */
const views = new Map();
let due = false;

/**
 * Draws a view in an element now and at each redraw, until the element leaves the page.
 * @param {Element} element @param {View} view
 */
export function mount(element, view) {
  views.set(element, view);
  patch(element, view());
}

/** Call this after changing anything that a view reads. */
export function redraw() {
  if (due) return;
  due = true;
  queueMicrotask(() => {
    due = false;
    for (const [element, view] of views) {
      if (element.isConnected) patch(element, view());
      else views.delete(element);
    }
  });
}

/**
 * Has a screen reader say something.
 * @param {string} text
 */
export function announce(text) {
  document.getElementById("announcer")?.replaceChildren(text);
}
