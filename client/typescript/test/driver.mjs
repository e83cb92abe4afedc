// Lets the Go tests use the installed client: one JSON command and answer a line.

import { createInterface } from "node:readline";
import { Client, decode, encode, NoAnswerError } from "graphkeep";

const text = (value) => JSON.stringify(value, (_, item) => (typeof item === "bigint" ? Number(item) : item));

async function run(command) {
  const body = Buffer.from(command.body, "base64");
  const value = command.type && decode(command.type, body);
  if (!command.call) return Buffer.from(encode(command.type, value)).toString();
  const graph = new Client(command.url, command.token).graph("g");
  if (command.call === "load") return text(await graph.load(body.toString(), { batch_rows: 2n }));
  if (command.call === "trace") return text(await graph.getTraceOutcome(value));
  if (command.call === "optimize") return text(await graph.optimize(value));
  return new Response(await graph.export(value)).text().catch(() => Promise.reject(new NoAnswerError()));
}

for await (const line of createInterface({ input: process.stdin })) {
  const answer = await run(JSON.parse(line)).then(
    (result) => ({ result }),
    (error) => ({ error: error.name, detail: error.path ?? error.error?.code }),
  );
  console.log(JSON.stringify(answer));
}
