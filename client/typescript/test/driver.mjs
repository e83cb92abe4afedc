// Lets the Go tests use the installed client: one JSON command and answer a line.

import { equal } from "node:assert/strict";
import { createInterface } from "node:readline";
import { Client, decode, encode, NoAnswerError, remove, upsert } from "graphkeep";

const marked = (_, item) => (typeof item === "bigint" ? `bigint:${item}` : item);
const text = (value) => JSON.stringify(value, marked).replace(/"bigint:(-?\d+)"/g, "$1");

async function run(command) {
  const body = Buffer.from(command.body, "base64");
  const value = command.type && decode(command.type, body);
  if (!command.call) return Buffer.from(encode(command.type, value)).toString();
  const graph = new Client(command.url, command.token).graph("g");
  if (command.call === "load") return text(await graph.load(body.toString(), { batch_rows: 2n }));
  if (command.call === "trace") return text(await graph.getTraceOutcome(value));
  if (command.call === "rows") {
    await graph.mutate("first", [upsert("node:Person", { id: "gone", name: "" })]);
    await graph.mutate("second", [upsert("node:Person", JSON.parse(body)), remove("node:Person", "gone")]);
    const { digest } = await graph.putArtifact(new Blob([body]));
    equal(await new Response(await graph.getArtifact(digest)).text(), body.toString());
    const rows = [];
    for await (const row of graph.rows("node:Person", { pageRows: 2n })) rows.push(row);
    return text(rows);
  }
  const method = command.call[0].toLowerCase() + command.call.slice(1);
  if (method !== "export") return text(await graph[method](value));
  return new Response(await graph.export(value)).text().catch(() => Promise.reject(new NoAnswerError()));
}

for await (const line of createInterface({ input: process.stdin })) {
  const answer = await run(JSON.parse(line)).then(
    (result) => ({ result }),
    (error) => ({ error: error.name, detail: error.path ?? error.error?.code }),
  );
  console.log(JSON.stringify(answer));
}
