import { runButtons } from "../actions/buttons.js";
import { cancelButton } from "../actions/cancel.js";
import { graphPath, request } from "../lib/api.js";
import { fieldValue, h } from "../lib/dom.js";
import { capital, duration, plural } from "../lib/format.js";
import { isLive, scopeOf, starterOf, summaryOf, titleOf, verdictOf } from "../lib/operation.js";
import { Poll } from "../lib/poll.js";
import { href, rememberQuery } from "../lib/routes.js";
import { badge, card, note, pageHead, select, when } from "../ui/parts.js";
import { progress } from "../ui/progress.js";
import { empty, loaded } from "../ui/states.js";
import { afterTyping, Pager, table } from "../ui/table.js";

const PAGE_SIZE = 20;
const KINDS = ["optimize", "rewrite", "cleanup"];
const STATES = ["succeeded", "failed", "cancelled", "interrupted", "unsettled"];

/** @param {Visit} visit @returns {View} */
export function operationsPage(visit) {
  const history = historyCard(visit);
  const live = liveCard(visit, history.refresh);
  return () => [
    pageHead({
      title: "Operations",
      below: `On ${visit.graph}`,
      actions: runButtons(visit, visit.grants.whole_actions),
    }),
    live(),
    history.view(),
  ];
}

/** @param {Visit} visit @param {Api.Operation} operation */
function link({ graph }, operation) {
  return h("a", { class: "name", href: href(graph, "operations", operation.operation_id) }, titleOf(operation));
}

/** @param {Visit} visit @param {() => void} onEnded Called when an operation has ended. @returns {View} */
function liveCard(visit, onEnded) {
  /** @type {string | undefined} */
  let ended;
  const poll = new Poll(
    visit.signal,
    async (signal) => {
      /** @type {Api.OperationList} */
      const { operations } = await request(graphPath(visit.graph, "operations"), { signal });
      const before = ended;
      ended = operations.flatMap((operation) => (isLive(operation) ? [] : operation.operation_id)).join();
      if (before !== undefined && before !== ended) onEnded();
      return operations.filter(isLive);
    },
    (live) => (live.length ? 1000 : 2000),
  );

  const item = (/** @type {Api.Operation} */ operation) =>
    h(
      "li",
      { class: "stack tight", "data-key": operation.operation_id },
      h(
        "div",
        { class: "card-head" },
        h(
          "div",
          {},
          h("div", { class: "row" }, link(visit, operation), badge(verdictOf(operation))),
          note([scopeOf(operation), " · ", starterOf(operation), " · started ", when(operation.accepted_at)]),
        ),
        cancelButton(visit, operation, () => poll.refresh()),
      ),
      progress(operation),
    );
  const list = (/** @type {Api.Operation[]} */ live) =>
    live.length ? h("ul", { class: "stack" }, live.map(item)) : h("p", { class: "muted" }, "Nothing is running.");
  return () => card("In progress", null, loaded(poll, list));
}

/** @param {Visit} visit */
function historyCard(visit) {
  const asked = (/** @type {string} */ name, /** @type {string[]} */ known) =>
    known.find((value) => value === visit.query.get(name)) ?? "";
  const filter = { table: visit.query.get("table") ?? "", kind: asked("kind", KINDS), state: asked("state", STATES) };
  const pager = new Pager();
  /** @type {Poll<Api.HistoryPage>} */
  const poll = new Poll(
    visit.signal,
    (signal) =>
      request(graphPath(visit.graph, "history"), {
        query: { ...filter, cursor: pager.cursor, limit: PAGE_SIZE },
        signal,
      }),
    () => 15_000,
  );
  const refresh = () => poll.refresh();

  function apply() {
    rememberQuery(filter);
    pager.reset();
    refresh();
  }
  const applySoon = afterTyping(visit.signal, apply);

  /** @param {"kind" | "state"} name @param {string[]} values */
  function choice(name, values) {
    const options = ["", ...values].map(
      (value) => /** @type {[string, string]} */ ([value, capital(value || `any ${name}`)]),
    );
    return select(capital(name), options, filter[name], (event) => {
      filter[name] = fieldValue(event);
      apply();
    });
  }

  function tools() {
    const oninput = (/** @type {Event} */ event) => {
      filter.table = fieldValue(event).trim();
      applySoon();
    };
    const value = visit.query.get("table") ?? "";
    return [
      h("input", { type: "search", "aria-label": "Table", placeholder: "Table, as db.orders or db.*", value, oninput }),
      choice("kind", KINDS),
      choice("state", STATES),
    ];
  }

  /** @param {Api.HistoryPage} page */
  function list({ operations, next_cursor }) {
    const paging = pager.view(plural(operations.length, "operation"), next_cursor, refresh);
    if (operations.length > 0) return [historyTable(visit, operations), paging];
    // The server reads only so many operations for one page.
    if (next_cursor) return [empty("No match so far", "Older operations may match. Go to the next page."), paging];
    if (pager.cursor) return [empty("No more operations"), paging];
    if (Object.values(filter).some(Boolean))
      return empty("No operation matches", "A table needs its whole name, or a pattern with *.");
    return empty("No operations yet", "Each optimize and cleanup is recorded here when it ends.");
  }

  return { refresh, view: () => card("History", tools(), loaded(poll, list)) };
}

/** @param {Visit} visit @param {Api.Operation[]} operations */
function historyTable(visit, operations) {
  return table(
    "History",
    [
      {
        title: "Operation",
        style: "main",
        cell: (row) => [link(visit, row), note(scopeOf(row)), h("div", { class: "narrow" }, badge(verdictOf(row)))],
      },
      { title: "Outcome", style: "wide", cell: (row) => badge(verdictOf(row)) },
      { title: "Result", style: "prose wide", cell: summaryOf },
      { title: "Started by", style: "wide", cell: starterOf },
      {
        title: "Took",
        style: "number wide",
        cell: (row) => row.ended_at && duration(Date.parse(row.ended_at) - Date.parse(row.accepted_at)),
      },
      { title: "When", style: "number", cell: (row) => when(row.accepted_at) },
    ],
    operations,
    (row) => row.operation_id,
  );
}
