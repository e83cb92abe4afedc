import { now } from "./clock.js";

const UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
const whole = new Intl.NumberFormat("en");
const brief = new Intl.NumberFormat("en", { notation: "compact" });

/** @param {number} value */
export function count(value) {
  return whole.format(value);
}

/**
 * As in "12K".
 * @param {number} value
 */
export function briefCount(value) {
  return brief.format(value);
}

/**
 * As in "1 table" and "2 tables".
 * @param {number} value @param {string} noun
 */
export function plural(value, noun) {
  return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/** @param {number} value */
export function bytes(value) {
  const power = Math.min(Math.floor(Math.log2(Math.max(value, 1)) / 10), UNITS.length - 1);
  const scaled = value / 1024 ** power;
  return `${Number(scaled.toFixed(scaled < 100 ? 1 : 0))}\u00a0${UNITS[power]}`;
}

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1000) return `${Math.max(Math.round(ms), 0)}\u00a0ms`;
  if (ms < 60_000) return `${Number((ms / 1000).toFixed(ms < 10_000 ? 1 : 0))}\u00a0s`;
  if (ms < 3_600_000) return `${Number((ms / 60_000).toFixed(1))}\u00a0min`;
  return `${Number((ms / 3_600_000).toFixed(1))}\u00a0h`;
}

/**
 * As in "5 min ago" and "in 2 h".
 * @param {string} time
 */
export function relative(time) {
  const ahead = (Date.parse(time) - now()) / 1000;
  const seconds = Math.round(Math.abs(ahead));
  if (seconds < 5) return ahead > 1 ? "in a moment" : "just now";
  let span = plural(Math.floor(seconds / 86_400), "day");
  if (seconds < 60) span = `${seconds}\u00a0s`;
  else if (seconds < 3600) span = `${Math.floor(seconds / 60)}\u00a0min`;
  else if (seconds < 86_400) span = `${Math.floor(seconds / 3600)}\u00a0h`;
  return ahead > 0 ? `in ${span}` : `${span} ago`;
}

/**
 * In the browser's time zone.
 * @param {string | number} time
 */
export function dateTime(time) {
  return new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
}

/** @param {string} text */
export function capital(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/**
 * Makes a sentence of one of the server's phrases.
 * @param {string} text
 */
export function sentence(text) {
  return capital(text) + (/[.!?]$/.test(text) ? "" : ".");
}

/**
 * Quotes a word for a POSIX shell, if it needs that.
 * @param {string} word
 */
export function shellWord(word) {
  return /^[\w.:/%-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

/** @template T @param {T[]} items @param {(item: T) => number | null | undefined} figure */
export function sum(items, figure) {
  return items.reduce((total, item) => total + (figure(item) ?? 0), 0);
}
