import type * as types from "./generated/types.js";

/** A value breaks a rule of its declaration. Nothing was sent. */
export class ViolationError extends Error {
  override name = "ViolationError";
  constructor(
    readonly path: string,
    readonly rule: string,
  ) {
    super(`${path || "the document"} ${rule}`);
  }
}

/** The server refused or failed a request, or certainly never got it. */
export class RefusedError extends Error {
  override name = "RefusedError";
  constructor(readonly error: types.Error) {
    super(error.error);
  }
}

/** No whole answer arrived. The request may have taken effect. */
export class NoAnswerError extends Error {
  override name = "NoAnswerError";
}

/** An operation's end is not known. Look its id up later: it may have run. */
export class UndecidedError extends Error {
  override name = "UndecidedError";
  constructor(
    readonly operationId: string,
    why: string,
    options?: ErrorOptions,
  ) {
    super(`the end of operation ${operationId} is not known: ${why}`, options);
  }
}
