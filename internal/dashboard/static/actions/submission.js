import { asApiError, graphPath, request } from "../lib/api.js";
import { mintId } from "../lib/clock.js";
import { href } from "../lib/routes.js";
import { Task } from "../lib/task.js";
import { button } from "../ui/parts.js";

/** The server waits ten seconds for a worker, and then answers. */
const TIMEOUT_MS = 45_000;

/** @param {string} graph @param {string} id @param {AbortSignal} [signal] @returns {Promise<Api.OperationEnvelope>} */
export function recall(graph, id, signal) {
  return request(graphPath(graph, "history", id), { signal, timeoutMs: TIMEOUT_MS });
}

/** One piece of work. However often it is sent, it goes under one id, and so runs once at most. */
export class Submission {
  #id = "";
  #graph;
  #kind;
  #body;

  /** @param {string} graph @param {"optimize" | "cleanup"} kind @param {object} body */
  constructor(graph, kind, body) {
    this.#graph = graph;
    this.#kind = kind;
    this.#body = body;
  }

  /** Returns the id of the accepted operation. */
  async send() {
    this.#id ||= mintId();
    const id = this.#id;
    try {
      const body = { ...this.#body, operation_id: id };
      await request(graphPath(this.#graph, "operations", this.#kind), { body, timeoutMs: TIMEOUT_MS });
      return id;
    } catch (thrown) {
      const error = asApiError(thrown);
      const expired = error.message.startsWith("[operation_id_expired]");
      if (!error.uncertain && !expired) throw error;
      const known = await recall(this.#graph, id).catch(() => undefined);
      if (known?.operation) return id;
      // An expired id that the history lacks has not run, and never can.
      if (known && expired) this.#id = "";
      throw error;
    }
  }
}

/**
 * The last step of a dialog: a button that submits, and then goes to the operation's page.
 * @param {Visit} visit @param {import("../ui/dialog.js").Dialog} dialog @param {Submission} submission
 */
export function confirmation({ graph }, dialog, submission) {
  const task = new Task();
  const send = () =>
    task.run(async () => {
      const id = await submission.send();
      if (!dialog.signal.aborted) location.hash = href(graph, "operations", id);
    });
  return {
    task,
    /** @param {string} label @param {string} kind @param {boolean} ready */
    button: (label, kind, ready) => button(task.error ? "Try again" : label, send, { kind, off: task.busy || !ready }),
  };
}
