import { now, setClock } from "./clock.js";
import { token } from "./token.js";

/** The server's address, with any prefix that a proxy adds. */
export const SERVER = new URL("..", location.href);

/** The first survey of a large catalog is slow. */
const TIMEOUT_MS = 300_000;

/** Fires "lost" and "back" as the server stops and starts answering, and "unauthorized" when it refuses the token. */
export const connection = Object.assign(new EventTarget(), { lost: false, lastAnswerAt: 0 });

/** A refusal or, with the code "unreachable", the lack of an answer. */
export class ApiError extends Error {
  /** @param {string} code @param {string} message @param {boolean} uncertain @param {string} [correlationId] */
  constructor(code, message, uncertain, correlationId) {
    super(message);
    this.code = code;
    /** The request may have taken effect. */
    this.uncertain = uncertain;
    this.correlationId = correlationId;
  }
}

/**
 * Anything else that was thrown is a bug, and is thrown on.
 * @param {unknown} error
 */
export function asApiError(error) {
  if (error instanceof ApiError) return error;
  throw error;
}

/** @param {string} graph @param {string[]} segments */
export function graphPath(graph, ...segments) {
  return ["graphs", graph, ...segments].map(encodeURIComponent).join("/");
}

/**
 * @typedef {object} Options
 * @property {string} [method]
 * @property {Record<string, string | number>} [query] Empty values are left out.
 * @property {object} [body]
 * @property {AbortSignal} [signal]
 * @property {number} [timeoutMs]
 * @property {string} [bearer] A token to try in place of the current one.
 */

/**
 * Calls the API, and throws only ApiError.
 * @template T @param {string} path @param {Options} options @returns {Promise<T>}
 */
export async function request(path, options = {}) {
  const bearer = options.bearer ?? token();
  const answer = await exchange(path, bearer, options).catch(() => undefined);
  // An error without a code comes from a proxy, and not from Graphkeep.
  if (!answer || (!answer.ok && !answer.json?.code)) {
    if (!options.signal?.aborted) setLost(true);
    throw new ApiError("unreachable", "the server did not answer", true);
  }
  setClock(answer.date);
  connection.lastAnswerAt = now();
  setLost(false);
  if (answer.ok) return answer.json;

  const { code, error, disposition, correlation_id } = answer.json;
  if (code === "unauthorized" && bearer === token()) connection.dispatchEvent(new Event("unauthorized"));
  throw new ApiError(code, error, disposition?.effects !== "none", correlation_id);
}

/** @param {string} path @param {string} bearer @param {Options} options */
async function exchange(path, bearer, { method, query = {}, body, signal, timeoutMs = TIMEOUT_MS }) {
  const url = new URL(path, SERVER);
  for (const [name, value] of Object.entries(query)) {
    if (value !== "") url.searchParams.set(name, String(value));
  }
  const timeout = AbortSignal.timeout(timeoutMs);
  const response = await fetch(url, {
    method: method ?? (body ? "POST" : "GET"),
    headers: { Authorization: `Bearer ${bearer}`, ...(body && { "Content-Type": "application/json" }) },
    body: body && JSON.stringify(body),
    signal: signal ? AbortSignal.any([signal, timeout]) : timeout,
    cache: "no-store",
    redirect: "error",
  });
  return { ok: response.ok, date: response.headers.get("Date"), json: await response.json() };
}

/** @param {boolean} lost */
function setLost(lost) {
  if (connection.lost === lost) return;
  connection.lost = lost;
  connection.dispatchEvent(new Event(lost ? "lost" : "back"));
}
