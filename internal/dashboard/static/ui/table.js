import { h } from "../lib/dom.js";
import { icon } from "./icons.js";
import { button } from "./parts.js";

/**
 * @template T
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: T) => Child} cell
 * @property {string} [style] Classes: "number" aligns right, "main" takes the spare width, "wide" is not for phones.
 * @property {{direction?: "ascending" | "descending", choose: () => void}} [sort]
 */

/**
 * @template T
 * @param {string} label
 * @param {Column<T>[]} columns
 * @param {T[]} rows
 * @param {(row: T) => string} keyOf
 */
export function table(label, columns, rows, keyOf) {
  const line = (/** @type {T} */ row) =>
    h(
      "tr",
      { "data-key": keyOf(row) },
      columns.map(({ style, cell }) => h("td", { class: style }, cell(row))),
    );
  const head = h("thead", {}, h("tr", {}, columns.map(heading)));
  return h("div", { class: "table" }, h("table", { "aria-label": label }, head, h("tbody", {}, rows.map(line))));
}

/** @template T @param {Column<T>} column */
function heading({ title, style, sort }) {
  const arrow = sort?.direction && icon(sort.direction === "ascending" ? "up" : "down");
  const content = sort ? h("button", { type: "button", onclick: sort.choose }, title, arrow) : title;
  return h("th", { scope: "col", class: style, "aria-sort": sort?.direction }, content);
}

/** Walks through pages that the server names by cursors. */
export class Pager {
  /** @type {string[]} */
  #cursors = [];

  get cursor() {
    return this.#cursors.at(-1) ?? "";
  }

  reset() {
    this.#cursors = [];
  }

  /** @param {string} summary @param {string | undefined} next @param {() => void} load */
  view(summary, next, load) {
    const back = () => {
      this.#cursors.pop();
      load();
    };
    const forward = () => {
      // A second click may come before the next page does.
      if (next && next !== this.cursor) this.#cursors.push(next);
      load();
    };
    const buttons = (this.cursor || next) && [
      h("span", {}, `Page ${this.#cursors.length + 1}`),
      button("Previous", back, { off: !this.cursor }),
      button("Next", forward, { off: !next }),
    ];
    return h(
      "div",
      { class: "pager", "data-key": "pager" },
      h("span", {}, summary),
      h("div", { class: "row" }, buttons),
    );
  }
}

/**
 * Returns a function that calls act once typing has paused.
 * @param {AbortSignal} signal @param {() => void} act
 */
export function afterTyping(signal, act) {
  let timer = 0;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(() => signal.aborted || act(), 200);
  };
}
