import { h } from "../lib/dom.js";
import { bytes, count, plural } from "../lib/format.js";
import { note } from "./parts.js";

/**
 * How far a live operation has come. The bar has no value until the run knows its work.
 * @param {Api.Operation} operation
 */
export function progress({ progress: p, state }) {
  const words = [];
  let value;
  if (p?.files_total) {
    value = (p.files_done ?? 0) / p.files_total;
    words.push(`${count(p.files_done ?? 0)} of ${plural(p.files_total, "file")}`);
  } else if (p?.tables_total) {
    const ofTable = p.tasks_total ? (p.tasks_done ?? 0) / p.tasks_total : 0;
    value = Math.min((p.tables_done + ofTable) / p.tables_total, 1);
    words.push(`${count(p.tables_done)} of ${plural(p.tables_total, "table")}`);
  }
  if (p?.table) words.push(`now at ${p.table}`);
  if (p?.bytes_total) words.push(`${bytes(p.bytes_done ?? 0)} of ${bytes(p.bytes_total)}`);
  const fallback = { accepted: "Waiting for a worker", publishing: "Committing" }[/** @type {string} */ (state)];
  return h(
    "div",
    { class: "meter" },
    h("progress", { "aria-label": "Progress", value }),
    note(words.join(" · ") || (fallback ?? "Working out what to do")),
  );
}
