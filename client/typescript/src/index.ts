/** A typed client of a Graphkeep server. It checks each request before sending it. */

export { Client, Graph, newOperationId } from "./client.js";
export { NoAnswerError, RefusedError, UndecidedError, ViolationError } from "./errors.js";
export type * as types from "./generated/types.js";
export { type Row, remove, upsert } from "./rows.js";
export { decode, encode } from "./shape.js";
export type { CallOptions } from "./transport.js";
