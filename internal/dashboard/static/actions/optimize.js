import { graphPath, request } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { bytes, count, plural, sum } from "../lib/format.js";
import { filesReplaced } from "../lib/operation.js";
import { Task } from "../lib/task.js";
import { dialogButtons, openDialog } from "../ui/dialog.js";
import { outcomeTable } from "../ui/outcomes.js";
import { button, stats } from "../ui/parts.js";
import { empty, explain, refusal, working } from "../ui/states.js";
import { confirmation, Submission } from "./submission.js";

/** A dry run lists every table, and a dialog of 10,000 rows helps nobody. */
const MAX_ROWS = 200;

/**
 * Previews an optimize, and offers to run it.
 * @param {Visit} visit @param {string[]} [tables] All by default.
 */
export function openOptimize(visit, tables) {
  openDialog(visit, `Optimize ${tables?.join(", ") ?? `all of ${visit.graph}`}`, (dialog) => {
    /** @type {Api.DryRun | undefined} */
    let plan;
    const planning = new Task();
    const preview = () =>
      planning.run(async () => {
        plan = await request(graphPath(visit.graph, "optimize", "dry-run"), {
          body: { tables },
          signal: dialog.signal,
        });
      });
    preview();

    const confirm = confirmation(visit, dialog, new Submission(visit.graph, "optimize", { tables }));
    const pending = () =>
      planning.error
        ? empty("The preview failed", explain(planning.error), button("Preview again", preview))
        : working("Planning…");
    return () => [
      h(
        "p",
        { class: "muted" },
        "This is a preview. An optimize merges files and applies deletes, and changes no row.",
      ),
      h("div", { class: "stack" }, plan ? planView(visit, plan) : pending()),
      refusal(confirm.task.error),
      dialogButtons(
        button("Close", dialog.close),
        confirm.button("Optimize", "primary", plan?.tables.some((table) => table.outcome === "optimized") ?? false),
      ),
    ];
  });
}

/** @param {Visit} visit @param {Api.DryRun} plan */
function planView(visit, { tables }) {
  const listed = tables.filter((table) => table.outcome !== "unchanged");
  if (listed.length === 0) return empty("Nothing to optimize", "A run would change nothing now.");
  const work = listed.filter((table) => table.outcome === "optimized");
  const { before, after } = filesReplaced(work);
  return [
    stats([
      ["Tables", count(work.length), tables.length > work.length && `of ${count(tables.length)}`],
      ["Files", `${count(before)} → ${count(after)}`],
      ["To rewrite", bytes(sum(work, (table) => table.source_bytes))],
    ]),
    outcomeTable(visit, listed.slice(0, MAX_ROWS), { cleanup: false, preview: true }),
    listed.length > MAX_ROWS && h("p", { class: "note" }, `And ${plural(listed.length - MAX_ROWS, "more table")}.`),
  ];
}
