// What an operation's record means, in words.
import { bytes, capital, count, plural, sum } from "./format.js";

/** @param {Api.Operation} operation */
export function isLive({ state }) {
  return state === "accepted" || state === "running" || state === "publishing";
}

/** @param {Api.Operation} operation */
export function isPreview({ request }) {
  return request.kind === "cleanup" && !request.confirm;
}

/** @param {Api.Operation} operation */
export function titleOf(operation) {
  return isPreview(operation) ? "Cleanup preview" : capital(operation.request.kind);
}

/** @param {Api.Operation} operation */
export function scopeOf({ request: { tables } }) {
  if (!tables) return "All tables";
  return tables.length > 2 ? `${tables[0]} and ${count(tables.length - 1)} more` : tables.join(", ");
}

/**
 * The autopilot and schedules mark the ids that they mint.
 * @param {Api.Operation} operation
 */
export function starterOf({ operation_id, principal }) {
  return operation_id.slice(10, 16) === "GKEEP0" ? `Automatic, as ${principal}` : principal;
}

/** @param {Api.Outcome} outcome @param {Api.TableOutcome["outcome"]} state */
export function tablesIn({ tables = [], more_tables }, state) {
  return tables.filter((table) => table.outcome === state).length + (more_tables?.[state] ?? 0);
}

/**
 * A run succeeds even if some of its tables fail, so its state alone would mislead.
 * @param {Api.Operation} operation @returns {{tone: Tone, label: string}}
 */
export function verdictOf(operation) {
  const { state, outcome } = operation;
  if (isLive(operation)) return { tone: "busy", label: operation.cancellation_request ? "Cancelling" : capital(state) };
  if (state === "failed") return { tone: "bad", label: "Failed" };
  if (state !== "succeeded") return { tone: state === "cancelled" ? "plain" : "warn", label: capital(state) };

  const failed = tablesIn(outcome, "failed");
  const deferred = tablesIn(outcome, "deferred");
  if (failed) return { tone: "bad", label: `${plural(failed, "table")} failed` };
  if (outcome.artifact?.outcome === "failed") return { tone: "warn", label: "Artifact failed" };
  if (deferred) return { tone: "warn", label: `${plural(deferred, "table")} deferred` };
  return { tone: "good", label: "Succeeded" };
}

/** @param {Api.TableOutcome[]} tables */
export function filesReplaced(tables) {
  const optimized = tables.filter((table) => table.outcome === "optimized");
  return {
    before: sum(optimized, (table) => table.fragments_removed + (table.delete_files_removed ?? 0)),
    after: sum(optimized, (table) => table.fragments_added),
  };
}

/**
 * One line on what an ended operation did.
 * @param {Api.Operation} operation
 */
export function summaryOf(operation) {
  const { outcome, state, reason } = operation;
  if (state !== "succeeded") return capital(reason ?? "");
  const tables = outcome.tables ?? [];
  if (outcome.kind === "cleanup") {
    const files = `${plural(outcome.files_removed ?? 0, "file")} (${bytes(outcome.bytes_removed ?? 0)})`;
    const snapshots = plural(
      sum(tables, (table) => table.snapshots_expired),
      "snapshot",
    );
    return isPreview(operation)
      ? `Would expire ${snapshots}, delete ${files}`
      : `Expired ${snapshots}, deleted ${files}`;
  }
  const { before, after } = filesReplaced(tables);
  const optimized = tablesIn(outcome, "optimized");
  if (!optimized) return "No table changed";
  return `${before ? `${count(before)} → ${plural(after, "file")} in` : "Optimized"} ${plural(optimized, "table")}`;
}
