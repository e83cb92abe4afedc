import { runButtons } from "../actions/buttons.js";
import { graphPath, request, SERVER } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { bytes, count, plural, sentence, shellWord } from "../lib/format.js";
import { seesHealth, seesOperations } from "../lib/grants.js";
import { Poll } from "../lib/poll.js";
import { href } from "../lib/routes.js";
import { announce, redraw } from "../lib/screen.js";
import { scoreRing } from "../ui/chart.js";
import { button, GRADE_TONES, gradeBadge, pageHead, stats } from "../ui/parts.js";
import { empty, loaded, notice } from "../ui/states.js";
import { partitionsCard, rulesCard, sizesCard, snapshotsCard } from "./table-cards.js";
import { runsCard } from "./table-runs.js";

/** @param {Visit} visit @returns {View} */
export function tablePage(visit) {
  const { graph, subject: key } = visit;
  const head = { title: key, above: h("a", { href: href(graph) }, `← ${graph}`) };
  if (!seesHealth(visit))
    return () => [pageHead(head), empty("You may not see this", "Your token may not read tables.")];

  /** @type {Poll<Api.TableReport>} */
  const poll = new Poll(
    visit.signal,
    (signal) => request(graphPath(graph, "health", key), { signal }),
    () => 5000,
  );
  const runs = seesOperations(visit) ? runsCard(visit) : undefined;
  const command = commandLines(graph);

  /** @param {Api.TableReport} report */
  function body(report) {
    // The server knows little of a table that it cannot read.
    const readable = report.format_version > 0;
    return [
      report.health.disabled &&
        notice("info", "Maintenance is off for this table. Only a run that names it touches it."),
      healthCard(report, command),
      readable && h("div", { class: "columns even" }, sizesCard(report), partitionsCard(report)),
      h(
        "div",
        { class: "columns even" },
        readable && snapshotsCard(report),
        h("div", { class: "stack" }, readable && rulesCard(report), runs?.()),
      ),
    ];
  }

  return () => {
    const report = poll.data;
    return [
      pageHead({
        ...head,
        beside: report && gradeBadge(report.health.grade),
        below: report?.format_version ? `Iceberg format version ${report.format_version}` : "",
        actions: report && runButtons(visit, report.actions, report.health.type_key),
      }),
      loaded(poll, body),
    ];
  };
}

/** @param {Api.TableReport} report @param {(command: string) => Child} command */
function healthCard({ health, partitions, format_version }, command) {
  const reasons = health.reasons.map((reason) => h("li", {}, sentence(reason)));
  return h(
    "section",
    { class: "card", "aria-label": "Health" },
    h(
      "div",
      { class: "diagnosis" },
      scoreRing(health.score, GRADE_TONES[health.grade]),
      h(
        "div",
        { class: "stack tight" },
        h("h2", {}, reasons.length ? "What costs points" : "Nothing to improve"),
        reasons.length
          ? h("ul", { class: "reasons" }, reasons)
          : h("p", { class: "muted" }, "No run would make this table better."),
      ),
      health.commands.length > 0 &&
        h("div", { class: "stack tight" }, h("h2", {}, "What would help"), health.commands.map(command)),
    ),
    format_version > 0 &&
      stats([
        ["Data files", count(health.data_files), `${count(health.small_files)} small`],
        ["Delete files", count(health.delete_files)],
        ["Size", bytes(health.bytes), partitions > 0 && `in ${plural(partitions, "partition")}`],
        ["Manifests", count(health.manifests)],
        ["Snapshots", count(health.snapshots), `${count(health.expirable_snapshots)} past retention`],
        ["Reclaimable", bytes(health.reclaimable_bytes)],
      ]),
  );
}

/**
 * Returns what draws a command, completed for this server, with a button that copies it.
 * @param {string} graph
 */
function commandLines(graph) {
  const flags = `--target ${shellWord(SERVER.href.replace(/\/$/, ""))} --graph ${shellWord(graph)}`;
  let copied = "";

  /** @param {string} text */
  async function copy(text) {
    copied = await navigator.clipboard.writeText(text).then(
      () => text,
      () => "",
    );
    announce(copied ? "Copied." : "The browser did not allow copying.");
    redraw();
  }

  return (/** @type {string} */ command) => {
    const text = `${command} ${flags}`;
    // Browsers have no clipboard for a page that came over plain HTTP from another machine.
    const copier = isSecureContext && button(copied === text ? "Copied" : "Copy", () => copy(text), { kind: "quiet" });
    return h("div", { class: "command" }, h("code", {}, text), copier);
  };
}
