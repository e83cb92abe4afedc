import { h } from "../lib/dom.js";
import { bytes, count, sentence, sum } from "../lib/format.js";
import { isLive } from "../lib/operation.js";
import { Poll } from "../lib/poll.js";
import { Task } from "../lib/task.js";
import { dialogButtons, openDialog } from "../ui/dialog.js";
import { outcomeTable } from "../ui/outcomes.js";
import { button, stats } from "../ui/parts.js";
import { empty, loaded, notice, refusal, working } from "../ui/states.js";
import { confirmation, recall, Submission } from "./submission.js";

/**
 * Previews a cleanup, and offers to run it.
 * @param {Visit} visit @param {string[]} [tables] All by default.
 */
export function openCleanup(visit, tables) {
  openDialog(visit, `Clean up ${tables?.join(", ") ?? `all of ${visit.graph}`}`, (dialog) => {
    const preview = new Preview(visit, dialog.signal, tables);
    const confirm = confirmation(visit, dialog, new Submission(visit.graph, "cleanup", { tables, confirm: true }));
    return () => [
      notice(
        "warn",
        h("strong", {}, "A cleanup deletes files for good. "),
        "It expires the snapshots that are past their retention, and nobody can read or roll back to them afterwards.",
        !visit.grants.attached && " It also drops the graph's commits that are over 7 days old, for every table.",
      ),
      h("div", { class: "stack" }, preview.view()),
      refusal(confirm.task.error),
      dialogButtons(button("Close", dialog.close), confirm.button("Delete for good", "danger", preview.foundWork())),
    ];
  });
}

/** @param {Api.Outcome} outcome */
function snapshotsOf({ tables = [] }) {
  return sum(tables, (table) => table.snapshots_expired);
}

/** A cleanup that only counts. It is a recorded operation too, with an id of its own. */
class Preview {
  #visit;
  #signal;
  #tables;
  #submission;
  #sending = new Task();
  /** @type {Poll<Api.OperationEnvelope> | undefined} */
  #poll;

  /** @param {Visit} visit @param {AbortSignal} signal @param {string[] | undefined} tables */
  constructor(visit, signal, tables) {
    this.#visit = visit;
    this.#signal = signal;
    this.#tables = tables;
    this.#submission = new Submission(visit.graph, "cleanup", { tables });
    this.#send();
  }

  #send() {
    this.#sending.run(async () => {
      const id = await this.#submission.send();
      this.#poll = new Poll(
        this.#signal,
        (signal) => recall(this.#visit.graph, id, signal),
        ({ operation }) => (operation && !isLive(operation) ? Number.POSITIVE_INFINITY : 500),
      );
    });
  }

  #startOver() {
    this.#poll = undefined;
    this.#submission = new Submission(this.#visit.graph, "cleanup", { tables: this.#tables });
    this.#send();
  }

  foundWork() {
    const operation = this.#poll?.data?.operation;
    if (operation?.state !== "succeeded") return false;
    const { files_removed, commits_removed, tables = [] } = operation.outcome;
    return Boolean(files_removed || commits_removed || tables.some((table) => table.outcome === "optimized"));
  }

  /** @returns {Child} */
  view() {
    const counting = working("Counting what would be deleted…");
    if (this.#sending.error) {
      return [
        refusal(this.#sending.error),
        h(
          "div",
          {},
          button("Preview again", () => this.#send()),
        ),
      ];
    }
    if (!this.#poll?.data && !this.#poll?.error) return counting;
    return loaded(this.#poll, ({ operation }) =>
      operation && !isLive(operation) ? this.#result(operation) : counting,
    );
  }

  /** @param {Api.Operation} operation */
  #result({ state, reason, outcome }) {
    if (state !== "succeeded") {
      const again = button("Preview again", () => this.#startOver());
      return empty("The preview did not finish", sentence(reason ?? state), again);
    }
    const listed = (outcome.tables ?? []).filter((table) => table.outcome !== "unchanged");
    if (!this.foundWork() && listed.length === 0) return empty("Nothing to clean up", "Nothing is past its retention.");
    return [
      stats([
        ["Snapshots to expire", count(snapshotsOf(outcome))],
        ["Files to delete", count(outcome.files_removed ?? 0)],
        ["Space to free", bytes(outcome.bytes_removed ?? 0)],
      ]),
      outcomeTable(this.#visit, listed, { cleanup: true, preview: true }),
      h("p", { class: "note" }, "Nothing is deleted yet. The cleanup counts again, and takes what is due by then."),
    ];
  }
}
