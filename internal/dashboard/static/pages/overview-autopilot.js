import { openAutopilotSettings, setAutopilot } from "../actions/autopilot.js";
import { graphPath, request } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { bytes, capital, count, duration, plural, sentence } from "../lib/format.js";
import { mayRun, seesOperations } from "../lib/grants.js";
import { Poll } from "../lib/poll.js";
import { href } from "../lib/routes.js";
import { Task } from "../lib/task.js";
import { badge, button, card, facts, note, tableLink, when } from "../ui/parts.js";
import { loaded, notice, refusal } from "../ui/states.js";

/** @param {Visit} visit @returns {View} */
export function autopilotCard(visit) {
  /** @type {Poll<Api.Autopilot>} */
  const poll = new Poll(
    visit.signal,
    (signal) => request(graphPath(visit.graph, "autopilot"), { query: { max_age_seconds: 5 }, signal }),
    () => 3000,
  );
  const switching = new Task();
  const refresh = () => poll.refresh();

  /** @param {Api.Autopilot} status */
  function toggle(status) {
    const { enabled, cleanup, every_seconds, daily_bytes, window } = status;
    // One click never starts deleting files: the dialog says what the stored settings would do.
    if (!enabled && cleanup) return openAutopilotSettings(visit, status, refresh);
    return switching.run(async () => {
      await setAutopilot(visit, enabled ? { enabled: false } : { enabled: true, every_seconds, daily_bytes, window });
      await refresh();
    });
  }

  /** @param {Api.Autopilot} status */
  function tools(status) {
    const label = status.enabled ? "On" : "Off";
    if (!mayRun(visit, "maintain")) return badge({ tone: status.enabled ? "good" : "plain", label });
    const attributes = {
      type: "button",
      class: "switch",
      role: "switch",
      "aria-label": "Autopilot",
      "aria-checked": String(status.enabled),
      "aria-disabled": switching.busy && "true",
      // The second half of a double click would undo the first.
      onclick: (/** @type {Event} */ event) => /** @type {MouseEvent} */ (event).detail > 1 || toggle(status),
    };
    return [
      button("Settings…", () => openAutopilotSettings(visit, status, refresh), { kind: "quiet" }),
      h("button", attributes, h("i"), label),
    ];
  }

  return () =>
    card(
      "Autopilot",
      poll.data && tools(poll.data),
      refusal(switching.error),
      loaded(poll, (status) => statusView(visit, status)),
    );
}

/** @param {Visit} visit @param {Api.Autopilot} status */
function statusView(visit, status) {
  const { enabled, bytes_today, daily_bytes, running, next, waiting, operation_id } = status;
  const lastLook = enabled && status.last_pass_at && [", last ", when(status.last_pass_at)];
  const runLink = operation_id && seesOperations(visit) && href(visit.graph, "operations", operation_id);
  return [
    status.notice && notice("warn", sentence(status.notice)),
    !enabled &&
      h(
        "p",
        { class: "muted" },
        "Once it is on, it finds the tables that need work and optimizes them, within a daily budget.",
      ),
    facts([
      ["Looks", [`every ${duration(status.every_seconds * 1000)}`, lastLook]],
      ["Window", status.window || "any time"],
      ["Cleanup", status.cleanup ? "on" : "off"],
      ["Runs as", enabled && status.principal],
      ["Budget today", `${bytes(bytes_today)} of ${bytes(daily_bytes)}`],
    ]),
    h("progress", { "aria-label": "Budget used today", value: bytes_today, max: daily_bytes }),
    jobList(visit, "Running", running, 0, runLink && h("a", { href: runLink }, "Follow the run")),
    jobList(visit, "Next", next, 0),
    jobList(visit, "Waiting", waiting, status.more_waiting),
    status.idle_tables > 0 && h("p", { class: "note" }, `${plural(status.idle_tables, "table")} with nothing to do`),
  ];
}

/**
 * @param {Visit} visit
 * @param {string} title
 * @param {Api.AutopilotJob[]} jobs
 * @param {number} more
 * @param {Child} [footer]
 */
function jobList(visit, title, jobs, more, footer) {
  if (jobs.length === 0) return null;
  const items = jobs.map((job) =>
    h(
      "li",
      { "data-key": `${job.kind} ${job.type_key}` },
      h(
        "div",
        { class: "headline" },
        job.type_key ? tableLink(visit, job.type_key) : "The whole graph",
        note(job.kind),
      ),
      note([capital(job.reason), job.retry_at && [" · next try ", when(job.retry_at)]]),
    ),
  );
  return h(
    "details",
    { open: title !== "Waiting" },
    h("summary", {}, `${title} (${count(jobs.length + more)})`),
    h("ul", { class: "jobs" }, items, more > 0 && h("li", { class: "note" }, `And ${count(more)} more`)),
    footer,
  );
}
