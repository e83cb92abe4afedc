// What stands in for content that is absent, late or refused.
import { h } from "../lib/dom.js";
import { sentence } from "../lib/format.js";
import { icon } from "./icons.js";
import { button } from "./parts.js";

/** @import {ApiError} from "../lib/api.js" */

/** @param {Tone | "info"} tone @param {Child[]} content */
export function notice(tone, ...content) {
  return h("div", { class: `notice ${tone}` }, icon(tone), h("div", {}, content));
}

/** @param {string} title @param {Child} [text] @param {Child} [action] */
export function empty(title, text, action) {
  return h("div", { class: "empty" }, h("p", { class: "empty-title" }, title), text && h("p", {}, text), action);
}

/** @param {string} text */
export function working(text) {
  return h("div", { class: "empty", role: "status" }, h("p", { class: "row" }, icon("busy"), text));
}

function skeleton() {
  return h("div", { class: "skeleton", role: "status", "aria-label": "Loading" }, h("div"), h("div"), h("div"));
}

/** @param {ApiError} error */
export function explain({ message, code, correlationId }) {
  const logged = code === "internal" && correlationId ? ` The server's log has more under ${correlationId}.` : "";
  return sentence(message.replace(/^\[\w+\]\s*/, "")) + logged;
}

/**
 * Says why something that the user asked for did not happen.
 * @param {ApiError | undefined} error
 */
export function refusal(error) {
  if (!error) return null;
  let lead = "The server refused.";
  if (error.code === "too_many_requests") lead = "Another operation is in the way. Try again when it has ended.";
  else if (error.code === "forbidden") lead = "You are not allowed to do this.";
  else if (error.uncertain)
    lead = "It is not known whether this went through. Trying again is safe: it happens once at most.";
  return h("div", { role: "alert" }, notice("bad", h("strong", {}, lead), h("div", {}, explain(error))));
}

/**
 * Draws a poll's last answer, or else says why there is none.
 * @template T @param {import("../lib/poll.js").Poll<T>} poll @param {(data: T) => Child} draw @returns {Child}
 */
export function loaded(poll, draw) {
  const { data, error } = poll;
  if (data === undefined) {
    if (!error) return skeleton();
    if (error.code === "not_found") return empty("Not found", explain(error));
    if (error.code === "forbidden") return empty("You may not see this", explain(error));
    return empty(
      "This could not be loaded",
      explain(error),
      button("Try again", () => poll.refresh()),
    );
  }
  // The banner already speaks of a server that is away.
  const stale = error && error.code !== "unreachable";
  return [stale && notice("warn", "This is out of date. ", explain(error)), draw(data)];
}
