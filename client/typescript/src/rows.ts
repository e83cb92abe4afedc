// Rows as objects, and the operations of a mutation.

import type * as types from "./generated/types.js";
import { write } from "./json.js";

/** A row, with its values as a load line spells them. An edge's ends are src and dst. */
export type Row = Record<string, types.Json>;

/** Returns the operation that deletes a row. */
export function remove(table: string, id: string): types.MutationOperation {
  return {
    operation_id: `${table}/${id}`,
    domain: "graph",
    action: "delete",
    target_id: `${table}/${id}`,
    payload_ref: null,
    payload_digest: null,
    expected_version: null,
  };
}

/** Returns the operation that adds or replaces a row. */
export function upsert(table: string, row: Row & { id: string }): types.MutationOperation {
  const [namespace, name = ""] = table.split(":");
  const line = write({ [namespace === "edge" ? "edge" : "type"]: name, data: row });
  const bytes = Array.from(new TextEncoder().encode(line), (byte) => String.fromCharCode(byte)).join("");
  return { ...remove(table, row.id), action: "upsert", payload_ref: `data:application/json;base64,${btoa(bytes)}` };
}

export function rowsOf(page: types.KnowledgeBatch): Row[] {
  return page.rows.map((cells) => Object.fromEntries(page.fields.map(({ name }, i) => [name, cells[i] ?? null])));
}
