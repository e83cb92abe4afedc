import { graphPath, request } from "../lib/api.js";
import { fieldValue, h } from "../lib/dom.js";
import { bytes, capital, count, plural, sentence } from "../lib/format.js";
import { Poll } from "../lib/poll.js";
import { rememberQuery } from "../lib/routes.js";
import { shareBar } from "../ui/chart.js";
import { icon } from "../ui/icons.js";
import { card, GRADE_TONES, gradeBadge, note, select, stats, tableLink, when } from "../ui/parts.js";
import { empty, loaded, notice } from "../ui/states.js";
import { afterTyping, Pager, table } from "../ui/table.js";

const PAGE_SIZE = 25;
/** @type {Api.HealthGrade[]} */
const GRADES = ["good", "fair", "poor", "blocked"];

/** @param {Visit} visit @returns {(import("../ui/table.js").Column<Api.TableHealth> & {order: string})[]} */
function columnsOf(visit) {
  return [
    { order: "name", title: "Table", style: "main", cell: (row) => [tableLink(visit, row.type_key), note(gist(row))] },
    {
      order: "score",
      title: "Health",
      cell: (row) => h("span", { class: "score" }, h("b", {}, String(row.score)), gradeBadge(row.grade)),
    },
    { order: "data_files", title: "Data files", style: "number wide", cell: (row) => count(row.data_files) },
    { order: "small_files", title: "Small files", style: "number wide", cell: (row) => count(row.small_files) },
    { order: "delete_files", title: "Delete files", style: "number wide", cell: (row) => count(row.delete_files) },
    { order: "snapshots", title: "Snapshots", style: "number wide", cell: (row) => count(row.snapshots) },
    { order: "bytes", title: "Size", style: "number wide", cell: (row) => bytes(row.bytes) },
    {
      order: "reclaimable_bytes",
      title: "Reclaimable",
      style: "number wide",
      cell: (row) => bytes(row.reclaimable_bytes),
    },
  ];
}

/** @param {Api.TableHealth} row */
function gist({ reasons, disabled }) {
  return [disabled && "Maintenance is off", capital(reasons[0] ?? "")].filter(Boolean).join(" · ");
}

/**
 * The totals and the list of tables, which come in one answer. The server searches, sorts and pages.
 * @param {Visit} visit
 */
export function healthCards(visit) {
  const columns = columnsOf(visit);
  const asked = columns.find(({ order }) => order === visit.query.get("sort"));
  const filter = {
    search: visit.query.get("search") ?? "",
    sort: asked?.order ?? "",
    reverse: visit.query.has("reverse") ? "true" : "",
  };
  const pager = new Pager();
  /** @type {Poll<Api.GraphHealth>} */
  const poll = new Poll(
    visit.signal,
    (signal) => {
      const query = { ...filter, cursor: pager.cursor, limit: PAGE_SIZE, max_age_seconds: 5 };
      return request(graphPath(visit.graph, "health"), { query, signal });
    },
    () => 3000,
  );

  function apply() {
    rememberQuery(filter);
    pager.reset();
    poll.refresh();
  }
  const applySoon = afterTyping(visit.signal, apply);
  const order = () => filter.sort || "score";

  /**
   * Choosing the same order again turns it round.
   * @param {string} chosen
   */
  function sortBy(chosen) {
    filter.reverse = chosen === order() && !filter.reverse ? "true" : "";
    filter.sort = chosen;
    apply();
  }

  /** @param {string} of @returns {"ascending" | "descending" | undefined} */
  function direction(of) {
    if (of !== order()) return undefined;
    const leastFirst = of === "score" || of === "name";
    return leastFirst === !filter.reverse ? "ascending" : "descending";
  }

  function tools() {
    const oninput = (/** @type {Event} */ event) => {
      filter.search = fieldValue(event).trim();
      applySoon();
    };
    const label = "Search tables";
    const orders = columns.map((c) => /** @type {[string, string]} */ ([c.order, `By ${c.title.toLowerCase()}`]));
    return [
      h("input", {
        type: "search",
        "aria-label": label,
        placeholder: label,
        value: visit.query.get("search") ?? "",
        oninput,
      }),
      h(
        "div",
        { class: "narrow" },
        select("Sort", orders, order(), (event) => sortBy(fieldValue(event))),
      ),
    ];
  }

  /** @param {Api.GraphHealth} health */
  function list({ totals, matches, tables, next_cursor }) {
    if (totals.tables === 0) return empty("No tables yet", "Tables appear here as soon as they are created.");
    if (matches === 0) return empty("No table matches", "Try a shorter part of the name.");
    const sortable = columns.map((column) => ({
      ...column,
      sort: { direction: direction(column.order), choose: () => sortBy(column.order) },
    }));
    const summary = (matches < totals.tables ? `${count(matches)} of ` : "") + plural(totals.tables, "table");
    return [
      table("Tables by health", sortable, tables, (row) => row.type_key),
      pager.view(summary, next_cursor, () => poll.refresh()),
    ];
  }

  return {
    freshness: () => poll.data && [" · surveyed ", when(poll.data.surveyed_at)],
    totals: () => [
      poll.data?.warning && notice("warn", "These figures are from an earlier survey. ", sentence(poll.data.warning)),
      poll.data && poll.data.totals.tables > 0 && totalsView(poll.data.totals),
    ],
    tables: () => card("Tables", tools(), loaded(poll, list)),
  };
}

/** @param {Api.HealthTotals} totals */
function totalsView(totals) {
  const legend = GRADES.map((grade) =>
    h("li", { class: GRADE_TONES[grade] }, icon(GRADE_TONES[grade]), h("b", {}, count(totals[grade])), ` ${grade}`),
  );
  return h(
    "section",
    { class: "card totals", "aria-label": "Totals" },
    h(
      "div",
      { class: "grades" },
      h(
        "p",
        {},
        h("span", { class: "figure" }, count(totals.good)),
        ` of ${plural(totals.tables, "table")} in good health`,
      ),
      shareBar(GRADES.map((grade) => ({ value: totals[grade], tone: GRADE_TONES[grade] }))),
      h("ul", { class: "legend" }, legend),
    ),
    stats([
      ["Data files", count(totals.data_files), `${count(totals.small_files)} small`],
      ["Delete files", count(totals.delete_files)],
      ["Size", bytes(totals.bytes)],
      ["Reclaimable", bytes(totals.reclaimable_bytes)],
    ]),
  );
}
