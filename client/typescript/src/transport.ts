// One HTTP request, and what its failure says about its effects.

import { NoAnswerError, RefusedError, ViolationError } from "./errors.js";
import type * as types from "./generated/types.js";
import { checkSize, decodeAnswer, encode } from "./shape.js";

export interface CallOptions {
  /** Ends the call or the wait, never an operation. */
  signal?: AbortSignal;
}

export interface Connection {
  url: string;
  token: string;
}

type Declared = types.Declared;
type Body = [mediaType: string, content: BodyInit];

export function jsonBody<Name extends keyof Declared>(type: Name, request: Declared[Name], limit: number): Body {
  const data = encode(type, request);
  checkSize(data, limit);
  return ["application/json", data];
}

export function queryString<Name extends keyof Declared>(type: Name, query: Declared[Name]): string {
  encode(type, query);
  const given = Object.entries(query).filter(([, value]) => value !== undefined);
  return `?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}`;
}

export function segment(text: string): string {
  // A URL resolves these away, however they are escaped.
  if (["", ".", ".."].includes(text)) throw new ViolationError("a name in the path", 'must not be empty, "." or ".."');
  return encodeURIComponent(text);
}

function notSent(error: string, code: types.ErrorCode, action: types.Remedy): Error {
  return new RefusedError({ error, code, disposition: { effects: "none", action } });
}

function failure(error: unknown): Error {
  const code = (error as { cause?: { code?: unknown } } | undefined)?.cause?.code;
  if (code === "ECONNREFUSED" || code === "ENOTFOUND" || code === "EAI_AGAIN") {
    return notSent(`the server cannot be reached: ${code}`, "service_unavailable", "retry");
  }
  return new NoAnswerError(`the request got no answer: ${code ?? error}`, { cause: error });
}

async function read(type: keyof Declared | "", response: Response): Promise<unknown> {
  try {
    return decodeAnswer(type, new Uint8Array(await response.arrayBuffer()));
  } catch (cause) {
    throw new NoAnswerError(`the answer cannot be read: ${cause}`, { cause });
  }
}

async function refusal(response: Response): Promise<Error> {
  try {
    return new RefusedError((await read("Error", response)) as types.Error);
  } catch {
    const message = `the answer was ${response.status}, and did not come from Graphkeep`;
    return response.status < 500 && response.status !== 408
      ? notSent(message, "bad_request", "fix")
      : new NoAnswerError(message);
  }
}

/** The routes under one path. */
export class Routes {
  // These are private at run time too, so that logging a client does not show its token.
  readonly #connection: Connection;
  readonly #prefix: string;

  constructor(connection: Connection, prefix: string) {
    this.#connection = connection;
    this.#prefix = prefix;
  }

  protected async call<Result>(
    type: keyof Declared | "",
    verb: string,
    path: string,
    options: CallOptions,
    body?: Body,
  ): Promise<Result> {
    return (await read(type, await this.#send(verb, path, options, body))) as Result;
  }

  /** The stream ends in an error if the answer breaks off. */
  protected async stream(
    verb: string,
    path: string,
    options: CallOptions,
    body?: Body,
  ): Promise<ReadableStream<Uint8Array>> {
    return (await this.#send(verb, path, options, body)).body ?? new Blob().stream();
  }

  async #send(method: string, path: string, { signal }: CallOptions, body?: Body): Promise<Response> {
    const { url, token } = this.#connection;
    const headers = { Authorization: `Bearer ${token}`, ...(body && { "Content-Type": body[0] }) };
    let response: Response;
    try {
      // Following a redirect would turn a submission into a GET, or send it twice.
      response = await fetch(url + this.#prefix + path, {
        method,
        headers,
        body: body?.[1],
        signal,
        redirect: "manual",
      });
    } catch (error) {
      throw failure(error);
    }
    if (!response.ok) throw await refusal(response);
    return response;
  }
}
