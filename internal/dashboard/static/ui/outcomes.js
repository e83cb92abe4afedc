// What a run did, or would do, with each table.
import { h } from "../lib/dom.js";
import { bytes, capital, count, duration, plural } from "../lib/format.js";
import { badge, note, tableLink } from "./parts.js";
import { table } from "./table.js";

/** @typedef {import("./table.js").Column<Api.TableOutcome>} Column */
/** @typedef {{cleanup: boolean, preview: boolean}} Run */

/** @type {Record<Api.TableOutcome["outcome"], Tone>} */
const TONES = { failed: "bad", deferred: "warn", optimized: "good", unchanged: "plain" };

const DEFERRALS = {
  gate_hold_limit: "The run's time was up",
  byte_budget: "The run's byte budget was spent",
  resource_limit: "It is over a resource limit",
  cancelled: "The run was cancelled",
  conflict: "Another writer came first",
};

/** @param {Api.TableOutcome} row @param {Run} run */
export function outcomeBadge({ outcome }, { cleanup, preview }) {
  if (outcome !== "optimized") return badge({ tone: TONES[outcome], label: capital(outcome) });
  if (preview) return badge({ tone: "good", label: "Ready" });
  return badge({ tone: "good", label: cleanup ? "Cleaned" : "Optimized" });
}

/** @param {Api.TableOutcome} row */
export function outcomeDetail({ reason, detail, tasks_deferred }) {
  const left = tasks_deferred && `${plural(tasks_deferred, "task")} left for a later run`;
  return [reason && DEFERRALS[reason], capital(detail ?? ""), left].filter(Boolean).join(". ");
}

/** @param {Api.TableOutcome} row */
export function filesChange({ effect }) {
  return effect ? `${count(effect.files_before)} → ${count(effect.files_after)}` : "–";
}

/** @param {Run} run @returns {Column[]} */
function figureColumns({ cleanup, preview }) {
  if (cleanup) {
    return [
      { title: "Snapshots", style: "number wide", cell: (row) => count(row.snapshots_expired ?? 0) },
      { title: "Files", style: "number", cell: (row) => count(row.files_removed ?? 0) },
      { title: "Size", style: "number wide", cell: (row) => bytes(row.bytes_removed ?? 0) },
    ];
  }
  /** @type {Column[]} */
  const planned = [
    { title: "Data files", style: "number", cell: filesChange },
    { title: "Read", style: "number wide", cell: (row) => bytes(row.source_bytes ?? 0) },
  ];
  if (preview) return planned;
  return [
    ...planned,
    { title: "Written", style: "number wide", cell: (row) => bytes(row.bytes_written ?? 0) },
    { title: "Took", style: "number wide", cell: (row) => duration(row.duration_ms) },
  ];
}

/**
 * Lists trouble first, and folds away the tables that needed nothing.
 * @param {Visit} visit @param {Api.TableOutcome[]} tables @param {Run} run
 */
export function outcomeTable(visit, tables, run) {
  /** @type {Column[]} */
  const columns = [
    {
      title: "Table",
      style: "main",
      cell: (row) => [
        tableLink(visit, row.type_key),
        note(outcomeDetail(row)),
        h("div", { class: "narrow" }, outcomeBadge(row, run)),
      ],
    },
    { title: "Outcome", style: "wide", cell: (row) => outcomeBadge(row, run) },
    ...figureColumns(run),
  ];
  const among = (/** @type {string} */ state) => tables.filter((row) => row.outcome === state);
  const touched = ["failed", "deferred", "optimized"].flatMap(among);
  const unchanged = among("unchanged");
  return [
    touched.length > 0 && table("Outcomes", columns, touched, (row) => row.type_key),
    unchanged.length > 0 &&
      h(
        "details",
        {},
        h("summary", {}, `${plural(unchanged.length, "table")} with nothing to do`),
        table("Unchanged tables", columns.slice(0, 2), unchanged, (row) => row.type_key),
      ),
  ];
}
