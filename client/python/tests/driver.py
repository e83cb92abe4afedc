"""Lets the Go tests use the installed client: one JSON command and answer a line."""

import base64
import json
import re
import sys

import graphkeep


def run(command):
    body = base64.b64decode(command["body"])
    value = graphkeep.decode(command["type"], body) if command["type"] else None
    if not command["call"]:
        return graphkeep.encode(command["type"], value).decode()
    graph = graphkeep.Client(command["url"], command["token"]).graph("g")
    if command["call"] == "load":
        return json.dumps(graph.load(body, {"batch_rows": 2}))
    if command["call"] == "export":
        return b"".join(graph.export(value)).decode()
    if command["call"] == "trace":
        return json.dumps(graph.get_trace_outcome(value))
    if command["call"] == "rows":
        table, fields = "node:Person", json.loads(body)
        graph.load_rows(table, [{"id": "gone", "name": ""}])
        graph.mutate([graphkeep.upsert(table, fields), graphkeep.remove(table, "gone")])
        assert graph.optimize()["state"] == "succeeded"
        artifact = graph.put_artifact(body)
        assert b"".join(graph.get_artifact(artifact["digest"])) == body
        return json.dumps(list(graph.rows(table, page_rows=2)))
    method = re.sub(r"\B([A-Z])", r"_\1", command["call"]).lower()
    return json.dumps(getattr(graph, method)(value))


for line in sys.stdin.buffer:
    try:
        answer = {"result": run(json.loads(line))}
    except graphkeep.ViolationError as error:
        answer = {"error": "ViolationError", "detail": error.path}
    except graphkeep.RefusedError as error:
        answer = {"error": "RefusedError", "detail": error.error["code"]}
    except (graphkeep.NoAnswerError, graphkeep.UndecidedError) as error:
        answer = {"error": type(error).__name__}
    print(json.dumps(answer))
