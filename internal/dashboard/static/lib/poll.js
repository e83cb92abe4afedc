import { asApiError, connection } from "./api.js";
import { redraw } from "./screen.js";

const RETRY_MS = 3000;
/** After a slow answer we wait this many times as long, up to MAX_REST_MS, so that open tabs cannot swamp a server. */
const REST_FACTOR = 3;
const MAX_REST_MS = 30_000;

/**
 * Keeps asking for something while the tab is visible. A failure leaves the last answer in place.
 * @template T
 */
export class Poll {
  /** @type {T | undefined} */
  data;
  /** @type {import("./api.js").ApiError | undefined} */
  error;
  #signal;
  #load;
  #pauseMs;
  #timer = 0;
  /** @type {AbortController | undefined} */
  #attempt;

  /**
   * @param {AbortSignal} signal Ends the polling.
   * @param {(signal: AbortSignal) => Promise<T>} load
   * @param {(data: T) => number} pauseMs Infinity says that the answer is final.
   */
  constructor(signal, load, pauseMs) {
    this.#signal = signal;
    this.#load = load;
    this.#pauseMs = pauseMs;
    signal.addEventListener("abort", () => this.#stop());
    document.addEventListener("visibilitychange", () => document.hidden || this.refresh(), { signal });
    connection.addEventListener("back", () => this.error && !this.#attempt && this.refresh(), { signal });
    this.refresh();
  }

  /** Asks now. The answer to an earlier request, which may be for another search, is dropped. */
  async refresh() {
    this.#stop();
    if (this.#signal.aborted) return;
    const attempt = new AbortController();
    this.#attempt = attempt;
    const started = performance.now();
    const result = await this.#load(attempt.signal).then(
      (data) => ({ data, error: undefined, pauseMs: this.#pauseMs(data) }),
      (error) => ({ data: this.data, error: asApiError(error), pauseMs: RETRY_MS }),
    );
    if (attempt.signal.aborted) return;
    this.#attempt = undefined;
    this.data = result.data;
    this.error = result.error;
    redraw();

    const restMs = result.error ? 0 : Math.min(REST_FACTOR * (performance.now() - started), MAX_REST_MS);
    if (Number.isFinite(result.pauseMs)) {
      this.#timer = setTimeout(() => document.hidden || this.refresh(), Math.max(result.pauseMs, restMs));
    }
  }

  #stop() {
    clearTimeout(this.#timer);
    this.#attempt?.abort();
  }
}
