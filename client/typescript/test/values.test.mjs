// What only JavaScript can get wrong. The Go tests compare the clients on documents.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { test } from "node:test";
import { Client, decode, encode, newOperationId, ViolationError } from "graphkeep";

const written = (type, value) => Buffer.from(encode(type, value)).toString();

test("null is not absent, and undefined is", () => {
  assert.equal(written("DryRunRequest", { tables: null }), '{"tables":null}');
  assert.equal(written("DryRunRequest", { tables: undefined }), "{}");
  assert.throws(() => encode("EvidenceTimeRange", { start_ms: null, end_ms: undefined }), /end_ms is required/);
});

test("an integer is exact", () => {
  const range = { start_ms: 2n ** 53n + 1n, end_ms: 2n ** 64n - 1n };
  assert.deepEqual(decode("EvidenceTimeRange", encode("EvidenceTimeRange", range)), range);
});

test("nothing is coerced", () => {
  const loop = [];
  loop.push(loop);
  for (const k of [Number.NaN, new Date(), new Set(), [undefined], () => 1, "\ud800", loop]) {
    assert.throws(
      () => encode("ArtifactLocus", { kind: "page_box", start: null, end: null, selector: { k } }),
      ViolationError,
    );
  }
});

test("a bad request is refused before it is sent", async (t) => {
  let requests = 0;
  const server = createServer((_, response) => response.writeHead(400).end(String(++requests))).listen(0, "127.0.0.1");
  t.after(() => server.close());
  await once(server, "listening");
  const graph = new Client(`http://127.0.0.1:${server.address().port}`, "token").graph("g");
  for (const hold of [true, 1.5, "1", -1n, 2n ** 64n, 2 ** 53]) {
    await assert.rejects(
      graph.optimize({ operation_id: newOperationId(), max_gate_hold_ms: hold }),
      /max_gate_hold_ms/,
    );
  }
  await assert.rejects(graph.delete({ table: "node:N", ids: ["a".repeat(2 ** 20)] }), /1 MiB/);
  assert.equal(requests, 0);
});

test("an id holds the time", (t) => {
  t.mock.method(Date, "now", () => 1469918176385);
  assert.match(newOperationId(), /^01ARYZ6S41[0-9A-HJKMNP-TV-Z]{16}$/);
});
