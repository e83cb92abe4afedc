// The client, and the rule for an operation whose response was lost.

import { NoAnswerError, RefusedError, UndecidedError } from "./errors.js";
import { ClusterRoutes, GraphRoutes } from "./generated/routes.js";
import type * as types from "./generated/types.js";
import { type Row, rowsOf } from "./rows.js";
import { type CallOptions, type Connection, segment } from "./transport.js";

/** How many lookups in a row may go without a definite answer. */
const maxIndefiniteLookups = 5;
/** How often an id is looked for after a lost response: its admission may be under way. */
const unknownLookups = 3;
/** Bounds one request while following an operation, so that silence counts as a lost response. */
const requestTimeoutMs = 60_000;
const pauseMs = { first: 10, failure: 400, longest: 1000 };

const contextLifeMs = 3_600_000n;

const crockford = "0123456789ABCDEFGHJKMNPQRSTVWXYZ";

/** Mints an id. Keep it before you submit: it is how you learn what happened. */
export function newOperationId(): string {
  const time = [...Date.now().toString(32).padStart(10, "0")].map((digit) => Number.parseInt(digit, 32));
  return [...time, ...crypto.getRandomValues(new Uint8Array(16))].map((n) => crockford[n % 32]).join("");
}

function bounded({ signal }: CallOptions): CallOptions {
  const timeout = AbortSignal.timeout(requestTimeoutMs);
  return { signal: signal ? AbortSignal.any([signal, timeout]) : timeout };
}

/** Says whether asking again would get the same refusal. */
function isDefinite(error: unknown): boolean {
  return error instanceof RefusedError && ["fix", "refresh"].includes(error.error.disposition.action);
}

function mayHaveEffects(error: unknown): boolean {
  return (
    error instanceof NoAnswerError || (error instanceof RefusedError && error.error.disposition.effects !== "none")
  );
}

/** A client of one graph. */
export class Graph extends GraphRoutes {
  readonly name: string;
  readonly #cluster: ClusterRoutes;
  #actor: string | undefined;

  constructor(connection: Connection, name: string) {
    super(connection, `/graphs/${segment(name)}`);
    this.name = name;
    this.#cluster = new ClusterRoutes(connection, "");
  }

  /** Returns a context that names the caller. The default tenant is the graph. */
  async context(tenant = this.name, options: CallOptions = {}): Promise<types.RequestContext> {
    this.#actor ??= (await this.#cluster.session(options)).actor;
    const id = newOperationId();
    const now = BigInt(Date.now());
    return {
      schema_version: "2",
      request_id: id,
      subject_id: this.#actor,
      tenant_id: tenant,
      agent_id: this.#actor,
      scopes: [],
      audience: "graphkeep",
      authentication_method: "workload_identity",
      policy_version: "",
      graph: this.name,
      placement_epoch: null,
      trace_id: id,
      issued_at_ms: now,
      expires_at_ms: now + contextLifeMs,
    };
  }

  /** Applies operations as one commit, and returns its id. If the answer is lost, call it again with the same key. */
  async mutate(
    key: string,
    operations: types.MutationOperation[],
    options: CallOptions & { expectedVersion?: bigint } = {},
  ): Promise<string> {
    const context = await this.context(this.name, options);
    const batch: types.MutationBatch = {
      schema_version: "1",
      batch_id: key,
      context,
      graph: this.name,
      placement_epoch: null,
      expected_graph_version: options.expectedVersion ?? null,
      idempotency_key: key,
      operations,
      submitted_at_ms: context.issued_at_ms,
    };
    const result = await this.applyMutationBatch(batch, options);
    return (result.result_ref ?? "").replace("commit:", "");
  }

  /** Yields a table's rows as they are at one commit, by default the head. */
  async *rows(table: string, options: CallOptions & { at?: string; pageRows?: bigint } = {}): AsyncGenerator<Row> {
    const context = await this.context(this.name, options);
    const { at, pageRows: limit = 1000n } = options;
    const request: types.ReadKnowledgeRequest = { schema_version: "1", context, table, limit, at };
    do {
      const page = await this.readKnowledge(request, options);
      yield* rowsOf(page);
      request.cursor = page.cursor;
    } while (request.cursor !== null);
  }

  /**
   * Submits once and returns the terminal record, which may say that the run failed.
   * After a lost response it looks the id up, and never submits again. It throws
   * UndecidedError if the end is not known; any other error had no effect.
   */
  async optimize(request: types.OptimizeRequest, options: CallOptions = {}): Promise<types.Operation> {
    return this.#run(request.operation_id, options, () => this.submitOptimize(request, bounded(options)));
  }

  /** Does for a cleanup what optimize does. */
  async cleanup(request: types.CleanupRequest, options: CallOptions = {}): Promise<types.Operation> {
    return this.#run(request.operation_id, options, () => this.submitCleanup(request, bounded(options)));
  }

  /** Follows an operation that was submitted before. */
  async wait(id: string, options: CallOptions = {}): Promise<types.Operation> {
    return this.#follow(id, options, undefined, 1);
  }

  async #run(
    id: string,
    options: CallOptions,
    submit: () => Promise<types.OperationEnvelope>,
  ): Promise<types.Operation> {
    let answer: types.OperationEnvelope | undefined;
    try {
      answer = await submit();
    } catch (error) {
      if (!mayHaveEffects(error)) throw error;
    }
    return this.#follow(id, options, answer, unknownLookups);
  }

  async #follow(
    id: string,
    options: CallOptions,
    answer: types.OperationEnvelope | undefined,
    patience: number,
  ): Promise<types.Operation> {
    for (let pause = 0, indefinite = 0; ; ) {
      if (answer?.operation) {
        if (!answer.in_progress) return answer.operation;
        pause = Math.min(Math.max(pause * 1.25, pauseMs.first), pauseMs.longest);
        patience = 1;
      } else if (answer) {
        if (--patience === 0) throw new UndecidedError(id, "the record does not hold the id, which may still have run");
        pause = pauseMs.failure;
      }
      if (options.signal?.aborted) throw new UndecidedError(id, "the wait was ended", { cause: options.signal.reason });
      await new Promise((resolve) => setTimeout(resolve, pause));
      try {
        answer = await this.lookup(id, bounded(options));
        indefinite = 0;
      } catch (cause) {
        if (isDefinite(cause) || ++indefinite === maxIndefiniteLookups) {
          throw new UndecidedError(id, `the lookup failed: ${cause}`, { cause });
        }
        answer = undefined;
        pause = Math.max(pause, pauseMs.failure);
      }
    }
  }
}

/** A client of one server. */
export class Client extends ClusterRoutes {
  readonly #connection: Connection;

  constructor(url: string, token: string) {
    if (!/^https?:\/\//i.test(url)) throw new TypeError("the URL must start with http:// or https://");
    if (!/^[ -~]*$/.test(token)) throw new TypeError("the token must be printable ASCII, with no newline");
    const connection = { url: url.replace(/\/+$/, ""), token };
    super(connection, "");
    this.#connection = connection;
  }

  /** Returns the client of the graph that has a name. */
  graph(name: string): Graph {
    return new Graph(this.#connection, name);
  }
}
