import { graphPath, request } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { plural } from "../lib/format.js";
import { isPreview, starterOf, titleOf, verdictOf } from "../lib/operation.js";
import { Poll } from "../lib/poll.js";
import { href } from "../lib/routes.js";
import { filesChange, outcomeBadge, outcomeDetail } from "../ui/outcomes.js";
import { badge, card, note, when } from "../ui/parts.js";
import { empty, loaded } from "../ui/states.js";
import { table } from "../ui/table.js";

/**
 * The last operations that visited a table, and what each did with it.
 * @param {Visit} visit @returns {View}
 */
export function runsCard({ graph, subject: key, signal }) {
  /** @type {Poll<Api.HistoryPage>} */
  const poll = new Poll(
    signal,
    (signal) => request(graphPath(graph, "history"), { query: { table: key, limit: 8 }, signal }),
    () => 15_000,
  );
  const partOf = (/** @type {Api.Operation} */ run) => run.outcome.tables?.find((row) => row.type_key === key);

  /** @param {Api.Operation} run */
  function outcome(run) {
    const part = partOf(run);
    if (!part || run.state !== "succeeded") return badge(verdictOf(run));
    if (isPreview(run) && part.outcome === "optimized") return badge({ tone: "plain", label: "Previewed" });
    return outcomeBadge(part, { cleanup: run.request.kind === "cleanup", preview: false });
  }

  /** @param {Api.Operation} run */
  function effect(run) {
    const part = partOf(run);
    if (!part || run.state !== "succeeded" || isPreview(run)) return "";
    if (part.snapshots_expired) return `${plural(part.snapshots_expired, "snapshot")} expired`;
    return part.effect ? `Data files: ${filesChange(part)}` : outcomeDetail(part);
  }

  /** @param {Api.HistoryPage} page */
  function list({ operations, next_cursor }) {
    if (operations.length === 0)
      return empty(next_cursor ? "No recent runs" : "No runs yet", "Runs that visit this table will show here.");
    const link = (/** @type {Api.Operation} */ run) =>
      h("a", { href: href(graph, "operations", run.operation_id), title: starterOf(run) }, titleOf(run));
    return table(
      "Past runs",
      [
        { title: "Run", style: "main", cell: (run) => [link(run), note(effect(run))] },
        { title: "Outcome", cell: outcome },
        { title: "When", style: "number", cell: (run) => when(run.accepted_at) },
      ],
      operations,
      (run) => run.operation_id,
    );
  }

  const all = `${href(graph, "operations")}?${new URLSearchParams({ table: key })}`;
  return () => card("Past runs", h("a", { href: all }, "See all"), loaded(poll, list));
}
