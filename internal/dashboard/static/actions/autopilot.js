import { graphPath, request } from "../lib/api.js";
import { h, submitted } from "../lib/dom.js";
import { mayRun } from "../lib/grants.js";
import { announce } from "../lib/screen.js";
import { Task } from "../lib/task.js";
import { dialogButtons, openDialog } from "../ui/dialog.js";
import { button } from "../ui/parts.js";
import { notice, refusal } from "../ui/states.js";

const GIB = 2 ** 30;

/** @param {Visit} visit @param {Api.AutopilotRequest} body */
export async function setAutopilot({ graph }, body) {
  await request(graphPath(graph, "autopilot"), { method: "PUT", body });
  announce(`The autopilot is ${body.enabled ? "on" : "off"}.`);
}

/** @param {Visit} visit @param {Api.Autopilot} current @param {() => Promise<void>} refresh */
export function openAutopilotSettings(visit, current, refresh) {
  const mayClean = mayRun(visit, "reclaim");
  // A budget that is not edited is sent back exactly, and not as it was rounded for the field.
  const budget = String(Number((current.daily_bytes / GIB).toPrecision(6)));
  openDialog(visit, "Autopilot settings", (dialog) => {
    const task = new Task();
    const save = (/** @type {FormData} */ fields) =>
      task.run(async () => {
        const typed = fields.get("budget");
        await setAutopilot(visit, {
          enabled: true,
          every_seconds: Number(fields.get("every")),
          daily_bytes: typed === budget ? current.daily_bytes : Math.ceil(Number(typed) * GIB),
          window: String(fields.get("window")).trim(),
          cleanup: fields.has("cleanup"),
        });
        await refresh();
        dialog.close();
      });
    const number = { type: "number", required: true };
    return () =>
      h(
        "form",
        { class: "stack", onsubmit: submitted(save) },
        h("p", { class: "muted" }, `It will submit its operations as ${visit.session.actor}.`),
        field("Seconds between looks", "How long it rests before it looks at the tables again.", {
          ...number,
          name: "every",
          min: 1,
          max: 86_400,
          value: current.every_seconds,
        }),
        field("Daily budget in GiB", "The most that it rewrites in a day of UTC.", {
          ...number,
          name: "budget",
          min: 0,
          max: 2 ** 20,
          step: "any",
          value: budget,
        }),
        field("Time window", "When runs may start, as in 22:00-06:00 Europe/Paris. Leave it empty for any time.", {
          name: "window",
          value: current.window,
          autocomplete: "off",
        }),
        mayClean &&
          field(
            "Also clean up",
            "Expires the snapshots that are past their retention, and deletes their files for good.",
            {
              type: "checkbox",
              name: "cleanup",
              checked: current.cleanup,
            },
          ),
        !mayClean && current.cleanup && notice("warn", "Saving turns its cleanups off, since you may not run them."),
        refusal(task.error),
        dialogButtons(
          button("Close", dialog.close),
          h(
            "button",
            { class: "button primary", "aria-disabled": task.busy && "true" },
            current.enabled ? "Save" : "Save and turn on",
          ),
        ),
      );
  });
}

/** @param {string} label @param {string} hint @param {import("../lib/dom.js").Attributes} attributes */
function field(label, hint, attributes) {
  const id = `autopilot-${attributes.name}`;
  return h(
    "div",
    { class: attributes.type === "checkbox" ? "field check" : "field" },
    h("label", { for: id }, label),
    h("input", { ...attributes, id, "aria-describedby": `${id}-hint` }),
    h("p", { id: `${id}-hint`, class: "note" }, hint),
  );
}
