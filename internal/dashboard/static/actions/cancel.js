import { graphPath, request } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { scopeOf, titleOf } from "../lib/operation.js";
import { announce } from "../lib/screen.js";
import { Task } from "../lib/task.js";
import { dialogButtons, openDialog } from "../ui/dialog.js";
import { button } from "../ui/parts.js";
import { refusal } from "../ui/states.js";

/** @param {Visit} visit @param {Api.Operation} operation @param {() => void} refresh */
export function cancelButton(visit, operation, refresh) {
  return button("Cancel…", () => openCancel(visit, operation, refresh), {
    off: Boolean(operation.cancellation_request),
  });
}

/** @param {Visit} visit @param {Api.Operation} operation @param {() => void} refresh */
function openCancel(visit, operation, refresh) {
  openDialog(visit, `Cancel this ${titleOf(operation).toLowerCase()}?`, (dialog) => {
    const task = new Task();
    const cancel = () =>
      task.run(async () => {
        await request(graphPath(visit.graph, "operations", operation.operation_id, "cancel"), { method: "POST" });
        announce("The operation was asked to stop.");
        dialog.close();
        refresh();
      });
    return () => [
      h("p", { class: "name" }, scopeOf(operation)),
      h("p", { class: "muted" }, "It stops at its next safe point. What it has already committed or deleted stays so."),
      refusal(task.error),
      dialogButtons(
        button("Let it run", dialog.close),
        button("Cancel the operation", cancel, { kind: "danger", off: task.busy }),
      ),
    ];
  });
}
