// Charts are laid out in percent across and pixels down, so that they fit any width and their text keeps its size.
import { h, svg } from "../lib/dom.js";

/**
 * @typedef {object} Bar
 * @property {number} value
 * @property {string} title Shown on hover.
 * @property {string} [tick] Written below the bar's left edge.
 * @property {string} [style]
 */

/**
 * The least round number, with a whole half, that is no less than a value.
 * @param {number} value @param {number} base
 */
function ceiling(value, base) {
  const unit = base ** Math.floor(Math.log(Math.max(value, 1)) / Math.log(base));
  const steps = [2, 4, 6, 8, 10, 20, 30, 40, 60, 80, 100, 200, 300, 400, 600, 800, base];
  return unit * (steps.find((step) => step * unit >= value) ?? base);
}

/**
 * @param {object} chart
 * @param {string} chart.label What the chart shows, for those who cannot see it.
 * @param {Bar[]} chart.bars
 * @param {number} chart.height
 * @param {(value: number) => string} chart.format
 * @param {number} [chart.base] 1024 for bytes.
 */
export function barChart({ label, bars, height, format, base = 1000 }) {
  const most = Math.max(0, ...bars.map((bar) => bar.value));
  const top = ceiling(most, base);
  const slot = 100 / bars.length;
  const grid = (most ? [0, 0.5, 1] : [0]).map((share) => {
    const y = height * (1 - share);
    return [
      svg("line", { x1: 0, x2: "100%", y1: y, y2: y }),
      svg("text", { x: -8, y: y + 4, "text-anchor": "end" }, format(top * share)),
    ];
  });
  const columns = bars.map(({ value, title, tick, style = "" }, place) => {
    const tall = value && Math.max((height * value) / top, 2);
    const x = `${slot * place}%`;
    const shape = { x: `${slot * (place + 0.14)}%`, width: `${slot * 0.72}%`, y: height - tall, height: tall, rx: 1.5 };
    return svg(
      "g",
      {},
      svg("title", {}, title),
      svg("rect", { class: "slot", x, width: `${slot}%`, y: 0, height }),
      svg("rect", { class: `column ${style}`, ...shape }),
      tick && svg("line", { x1: x, x2: x, y1: height, y2: height + 5 }),
      tick && svg("text", { class: "tick", x, y: height + 19, "text-anchor": "middle" }, tick),
    );
  });
  return h(
    "div",
    { class: "chart" },
    svg("svg", { role: "img", "aria-label": label, height: height + 24 }, grid, columns),
  );
}

/**
 * One bar that is divided into shares.
 * @param {{value: number, tone: Tone}[]} parts
 */
export function shareBar(parts) {
  const total = parts.reduce((sum, part) => sum + part.value, 0);
  let start = 0;
  const shapes = parts.map(({ value, tone }) => {
    const x = start;
    const width = total && (100 * value) / total;
    start += width;
    return svg("rect", { class: tone, x: `${x}%`, width: `${width}%`, height: "100%" });
  });
  return svg("svg", { class: "shares", "aria-hidden": "true" }, shapes);
}

/** @param {number} score @param {Tone} tone */
export function scoreRing(score, tone) {
  const circle = { cx: 50, cy: 50, r: 44, pathLength: 100 };
  return svg(
    "svg",
    { class: `ring ${tone}`, viewBox: "0 0 100 100", role: "img", "aria-label": `Score: ${score} of 100` },
    svg("circle", { ...circle, class: "track" }),
    score > 0 && svg("circle", { ...circle, "stroke-dasharray": `${score} 100`, transform: "rotate(-90 50 50)" }),
    svg("text", { x: 50, y: 54, class: "ring-score" }, String(score)),
    svg("text", { x: 50, y: 70 }, "of 100"),
  );
}

/**
 * Holds a chart's figures, for the keyboard and for screen readers.
 * @param {Child} table
 */
export function chartFigures(table) {
  return h("details", {}, h("summary", {}, "Show as a table"), table);
}
