import { svg } from "../lib/dom.js";

const CIRCLE = "M8 1.75a6.25 6.25 0 1 0 0 12.5 6.25 6.25 0 0 0 0-12.5z";

// Each tone has a shape of its own, so that colour is never the only signal.
const PATHS = {
  good: `${CIRCLE}M5.4 8.2l1.8 1.8 3.4-3.8`,
  warn: "M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.01",
  bad: "M5.4 1.75h5.2l3.65 3.65v5.2l-3.65 3.65H5.4L1.75 10.6V5.4zM6 6l4 4M10 6l-4 4",
  busy: "M8 1.75A6.25 6.25 0 1 1 1.75 8",
  plain: `${CIRCLE}M5.5 8h5`,
  info: `${CIRCLE}M8 7.5V11M8 5v.01`,
  up: "M8 13V3M4.5 6.5L8 3l3.5 3.5",
  down: "M8 3v10M4.5 9.5L8 13l3.5-3.5",
  outside: "M6.5 3.5h-3v9h9v-3M9.5 2.5h4v4M13.5 2.5L8 8",
};

/** @param {keyof typeof PATHS} name */
export function icon(name) {
  const attributes = { class: `icon icon-${name}`, viewBox: "0 0 16 16", "aria-hidden": "true" };
  return svg("svg", attributes, svg("path", { d: PATHS[name] }));
}
