import { cancelButton } from "../actions/cancel.js";
import { recall } from "../actions/submission.js";
import { now } from "../lib/clock.js";
import { h } from "../lib/dom.js";
import { bytes, count, dateTime, duration, plural, sentence, sum } from "../lib/format.js";
import {
  filesReplaced,
  isLive,
  isPreview,
  scopeOf,
  starterOf,
  tablesIn,
  titleOf,
  verdictOf,
} from "../lib/operation.js";
import { Poll } from "../lib/poll.js";
import { href } from "../lib/routes.js";
import { icon } from "../ui/icons.js";
import { outcomeTable } from "../ui/outcomes.js";
import { badge, card, facts, note, pageHead, stats } from "../ui/parts.js";
import { progress } from "../ui/progress.js";
import { empty, loaded, notice } from "../ui/states.js";

/** @param {Visit} visit @returns {View} */
export function operationPage(visit) {
  const poll = new Poll(
    visit.signal,
    (signal) => recall(visit.graph, visit.subject, signal),
    ({ operation }) => {
      if (!operation) return 5000;
      return isLive(operation) ? 700 : Number.POSITIVE_INFINITY;
    },
  );
  const unknown = () =>
    empty("No such operation", "It was never accepted, has left the history, or is not yours to see.");
  return () => {
    const operation = poll.data?.operation;
    return [
      pageHead({
        title: operation ? titleOf(operation) : "Operation",
        above: h("a", { href: href(visit.graph, "operations") }, "← Operations"),
        beside: h("span", { role: "status" }, operation && badge(verdictOf(operation))),
        below: operation && scopeOf(operation),
        actions: operation && [
          temporalLink(visit.session, operation),
          isLive(operation) && cancelButton(visit, operation, () => poll.refresh()),
        ],
      }),
      loaded(poll, ({ operation }) => (operation ? body(visit, operation) : unknown())),
    ];
  };
}

/** @param {Api.Session} session @param {Api.Operation} operation */
function temporalLink({ workflows_url = "" }, { operation_id }) {
  if (!/^https?:\/\//.test(workflows_url)) return null;
  const attributes = { class: "button", href: `${workflows_url}/${operation_id}`, target: "_blank", rel: "noreferrer" };
  return h("a", attributes, "Open in Temporal", icon("outside"));
}

/** @param {Visit} visit @param {Api.Operation} operation */
function body(visit, operation) {
  const { outcome, state, reason } = operation;
  const failed = tablesIn(outcome, "failed");
  return [
    reason && notice(state === "failed" ? "bad" : "warn", sentence(reason)),
    failed > 0 &&
      state === "succeeded" &&
      notice("bad", `The run reached its end, but ${plural(failed, "table")} failed.`),
    outcome.artifact?.outcome === "failed" &&
      notice("warn", "The adjacency artifact failed. ", outcome.artifact.detail),
    outcome.warning && notice("warn", sentence(outcome.warning)),
    isPreview(operation) && notice("info", "A preview deletes nothing. These figures are what a cleanup would delete."),
    isLive(operation) && card("Progress", null, progress(operation)),
    hasFigures(operation) && h("section", { class: "card", "aria-label": "Totals" }, totals(operation)),
    h("div", { class: "columns" }, tablesCard(visit, operation), card("Record", null, record(operation))),
  ];
}

/**
 * An optimize that did not succeed published nothing. A cleanup may have deleted some files.
 * @param {Api.Operation} operation
 */
function hasFigures({ state, outcome }) {
  return state === "succeeded" || Boolean(outcome.files_removed);
}

/** @param {Api.Operation} operation */
function totals(operation) {
  const { outcome } = operation;
  const preview = isPreview(operation);
  const tables = outcome.tables ?? [];
  if (outcome.kind === "cleanup") {
    return stats([
      [preview ? "Snapshots to expire" : "Snapshots expired", count(sum(tables, (table) => table.snapshots_expired))],
      [preview ? "Commits to drop" : "Commits dropped", count(outcome.commits_removed ?? 0)],
      [preview ? "Files to delete" : "Files deleted", count(outcome.files_removed ?? 0)],
      [preview ? "Space to free" : "Space freed", bytes(outcome.bytes_removed ?? 0)],
    ]);
  }
  const optimized = tables.filter((table) => table.outcome === "optimized");
  const { before, after } = filesReplaced(optimized);
  return stats([
    ["Tables optimized", count(tablesIn(outcome, "optimized"))],
    ["Files", `${count(before)} → ${count(after)}`],
    ["Read", bytes(sum(optimized, (table) => table.source_bytes))],
    ["Written", bytes(sum(optimized, (table) => table.bytes_written))],
  ]);
}

/** @param {Visit} visit @param {Api.Operation} operation */
function tablesCard(visit, operation) {
  const { tables = [], more_tables = {}, kind } = operation.outcome;
  if (tables.length === 0) {
    return card("Tables", null, empty(isLive(operation) ? "No outcomes yet" : "The record lists no table"));
  }
  const more = Object.entries(more_tables).map(([state, number]) => `${count(number)} ${state}`);
  return card(
    "Tables",
    null,
    outcomeTable(visit, tables, { cleanup: kind === "cleanup", preview: isPreview(operation) }),
    more.length > 0 &&
      note(`The record lists only the first ${count(tables.length)}. Of the rest: ${more.join(", ")}.`),
  );
}

/** @param {Api.Operation} operation */
function record(operation) {
  const { accepted_at, ended_at, timings, request, cancellation_request } = operation;
  const code = (/** @type {string | undefined} */ text) => text && h("code", {}, text);
  const end = ended_at ? Date.parse(ended_at) : now();
  return facts([
    ["Id", code(operation.operation_id)],
    ["State", operation.state],
    ["Started by", starterOf(operation)],
    ["Accepted", dateTime(accepted_at)],
    [ended_at ? "Took" : "So far", (ended_at || isLive(operation)) && duration(end - Date.parse(accepted_at))],
    ["Writers held", timings.gate_hold_ms ? duration(timings.gate_hold_ms) : ""],
    ["Where", code(request.where)],
    ["Cluster by", code(request.cluster_by?.join(", "))],
    ["Cancelled by", cancellation_request?.by],
    ["Commit", code(operation.published_commit)],
    ["In the log as", code(operation.correlation_id)],
  ]);
}
