// The small pieces that every page is made of.
import { h } from "../lib/dom.js";
import { capital, dateTime, relative } from "../lib/format.js";
import { href } from "../lib/routes.js";
import { icon } from "./icons.js";

/** @type {Record<Api.HealthGrade, Tone>} */
export const GRADE_TONES = { good: "good", fair: "warn", poor: "bad", blocked: "plain" };

/** @param {{tone: Tone, label: string}} verdict */
export function badge({ tone, label }) {
  return h("span", { class: `badge ${tone}` }, icon(tone), label);
}

/** @param {Api.HealthGrade} grade */
export function gradeBadge(grade) {
  return badge({ tone: GRADE_TONES[grade], label: capital(grade) });
}

/**
 * A button that is off stays in the tab order, so that it does not drop the focus.
 * @param {Child} label @param {() => unknown} act @param {{kind?: string, off?: boolean}} [options]
 */
export function button(label, act, { kind = "", off = false } = {}) {
  const attributes = { type: "button", class: `button ${kind}`, "aria-disabled": off && "true" };
  return h("button", { ...attributes, onclick: () => off || act() }, label);
}

/**
 * @param {string} label
 * @param {[string, string][]} options Values and their labels.
 * @param {string} chosen
 * @param {(event: Event) => unknown} onchange
 */
export function select(label, options, chosen, onchange) {
  const items = options.map(([value, text]) => h("option", { value, selected: value === chosen }, text));
  return h("select", { "aria-label": label, onchange }, items);
}

/** @param {{title: Child, above?: Child, beside?: Child, below?: Child, actions?: Child}} parts */
export function pageHead({ title, above, beside, below, actions }) {
  return h(
    "div",
    { class: "page-head" },
    h(
      "div",
      {},
      above && h("p", { class: "crumb" }, above),
      h("div", { class: "row" }, h("h1", {}, title), beside),
      below && h("p", { class: "muted" }, below),
    ),
    h("div", { class: "row" }, actions),
  );
}

/** @param {string} title @param {Child} tools @param {Child[]} content */
export function card(title, tools, ...content) {
  const head = h("div", { class: "card-head" }, h("h2", {}, title), h("div", { class: "row" }, tools));
  return h("section", { class: "card", "aria-label": title, "data-key": title }, head, content);
}

/** @param {[label: string, value: Child, note?: Child][]} figures */
export function stats(figures) {
  const items = figures.map(([label, value, note]) =>
    h("div", {}, h("dt", {}, label), h("dd", { class: "figure" }, value), note && h("dd", { class: "note" }, note)),
  );
  return h("dl", { class: "stats" }, items);
}

/**
 * Leaves out the facts that have no value.
 * @param {[label: string, value: Child][]} pairs
 */
export function facts(pairs) {
  const items = pairs.map(([label, value]) => value && h("div", {}, h("dt", {}, label), h("dd", {}, value)));
  return h("dl", { class: "facts" }, items);
}

/** @param {string} time */
export function when(time) {
  return h("time", { datetime: time, title: dateTime(time) }, relative(time));
}

/**
 * A table's key, which links to its page if the actor may see that.
 * @param {Visit} visit @param {string} key
 */
export function tableLink({ graph, grants }, key) {
  if (!grants.actions.includes("read")) return h("span", { class: "name" }, key);
  return h("a", { class: "name", href: href(graph, "tables", key) }, key);
}

/**
 * A line of lesser text, below the main one.
 * @param {Child} text
 */
export function note(text) {
  return text && h("div", { class: "note" }, text);
}
