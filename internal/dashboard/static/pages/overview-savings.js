import { graphPath, request } from "../lib/api.js";
import { fieldValue, h } from "../lib/dom.js";
import { briefCount, bytes, count, dateTime, plural, sum } from "../lib/format.js";
import { Poll } from "../lib/poll.js";
import { barChart, chartFigures } from "../ui/chart.js";
import { card, select } from "../ui/parts.js";
import { empty, loaded } from "../ui/states.js";
import { table } from "../ui/table.js";

/** @type {[string, string][]} */
const PERIODS = [
  ["hour", "Past hour"],
  ["day", "Past day"],
  ["week", "Past week"],
  ["month", "Past month"],
];

/** The user's choice, which outlasts a visit to another page. */
let chosen = "";

/** @param {Visit} visit @returns {View} */
export function savingsCard(visit) {
  let period = chosen;
  /** @param {string} period @param {AbortSignal} signal @returns {Promise<Api.Savings>} */
  const ask = (period, signal) => request(graphPath(visit.graph, "savings"), { query: { period }, signal });

  /**
   * Until the user chooses, the period is a day, or an hour if the day would be a single bar.
   * @param {AbortSignal} signal
   */
  async function load(signal) {
    if (period) return ask(period, signal);
    const day = await ask("day", signal);
    const single = !day.incomplete && day.steps.findIndex((step) => step.operations > 0) === day.steps.length - 1;
    period ||= single ? "hour" : "day";
    return single ? ask(period, signal) : day;
  }

  const poll = new Poll(visit.signal, load, (savings) => (savings.incomplete ? 200 : 10_000));
  const choose = (/** @type {Event} */ event) => {
    chosen = fieldValue(event);
    period = chosen;
    poll.refresh();
  };
  return () => card("Savings", period && select("Period", PERIODS, period, choose), loaded(poll, savingsView));
}

/** @param {Api.Saving} step */
function bytesSaved(step) {
  return step.bytes_saved + step.bytes_reclaimed;
}

/** @param {Api.Savings} savings */
function savingsView(savings) {
  const { steps, incomplete } = savings;
  const operations = sum(steps, (step) => step.operations);
  if (operations === 0 && !incomplete) {
    return empty("No runs in this period", "The files and bytes that optimizes and cleanups save will show here.");
  }
  const total = (/** @type {(step: Api.Saving) => number} */ figure) => bytes(sum(steps, figure));
  return [
    series(savings, {
      name: "files saved",
      aside: `by ${plural(operations, "operation")}${incomplete ? ", and still counting" : ""}`,
      figure: (step) => step.files_saved,
    }),
    series(savings, {
      name: "saved",
      aside: `${total((step) => step.bytes_saved)} by rewriting, ${total((step) => step.bytes_reclaimed)} by cleanups`,
      figure: bytesSaved,
      inBytes: true,
    }),
    chartFigures(
      table(
        "Savings",
        [
          { title: "From", style: "main", cell: (step) => dateTime(step.from) },
          { title: "Operations", style: "number wide", cell: (step) => count(step.operations) },
          { title: "Files saved", style: "number", cell: (step) => count(step.files_saved) },
          { title: "Bytes saved", style: "number", cell: (step) => bytes(bytesSaved(step)) },
          { title: "Written", style: "number wide", cell: (step) => bytes(step.bytes_written) },
        ],
        steps.filter((step) => step.operations > 0),
        (step) => step.from,
      ),
    ),
  ];
}

/**
 * @param {Api.Savings} savings
 * @param {{name: string, aside: string, figure: (step: Api.Saving) => number, inBytes?: boolean}} series
 */
function series({ steps, step_seconds }, { name, aside, figure, inBytes }) {
  const format = inBytes ? bytes : count;
  const total = format(sum(steps, figure));
  const stride = Math.ceil(steps.length / 4);
  /** @type {Intl.DateTimeFormatOptions} */
  const tickFormat =
    step_seconds > 3600 ? { month: "short", day: "numeric" } : { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
  const bars = steps.map((step, place) => ({
    value: figure(step),
    title: `From ${dateTime(step.from)}: ${format(figure(step))} ${name}`,
    tick: place % stride === 0 ? new Date(step.from).toLocaleString(undefined, tickFormat) : undefined,
    style: inBytes ? "second" : "",
  }));
  return h(
    "div",
    {},
    h(
      "p",
      { class: "headline" },
      h("span", {}, h("span", { class: "figure" }, total), ` ${name}`),
      h("span", { class: "note" }, aside),
    ),
    barChart({
      label: `Bar chart over time: ${total} ${name}`,
      bars,
      height: 64,
      format: inBytes ? bytes : briefCount,
      base: inBytes ? 1024 : 1000,
    }),
  );
}
