"""A Graphkeep server on loopback, and the commands that a user sends to it."""

import json
import os
import secrets
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pyiceberg.catalog.rest import RestCatalog

from harness.process import Process

ANY_PORT = "127.0.0.1:0"
NAMESPACE = "db"


class Server:
    """Serves the root in a directory. A second server on the same directory finds what the first one left."""

    def __init__(self, binary: str, directory: Path) -> None:
        self.binary = binary
        self.token = secrets.token_hex(16)
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("GRAPHKEEP_")} | {
            "GRAPHKEEP_BEARER_TOKEN": self.token,
            "GRAPHKEEP_CLEANUP_GRACE_SECONDS": "0",
            "GRAPHKEEP_LOG_FORMAT": "json",
            "GRAPHKEEP_OPERATION_ROUTES": "true",
            "GRAPHKEEP_SERVER_BEARER_TOKENS_JSON": json.dumps({"operator": self.token}),
            "TEMPORAL_VERSION_CHECK_DISABLED": "1",
        }
        self._directory = directory
        self._graphs = ["first"]
        root = str(directory / "root")
        if not os.path.exists(root):
            self._apply(root)
        binds = [f"--{flag}={ANY_PORT}" for flag in ("bind", "temporal-bind", "ui-bind")]
        self._process = Process([binary, "serve", "--root", root, *binds], directory / "server.log", self.env)
        self.url: str = json.loads(self._process.await_line('"msg":"serving"'))["api"]

    def stop(self) -> None:
        self._process.stop()

    def first_graph(self) -> "Graph":
        return Graph(self, self._graphs[0])

    def new_graph(self) -> "Graph":
        self._graphs.append(f"graph{len(self._graphs)}")
        self._apply(self.url)
        return Graph(self, self._graphs[-1])

    def _apply(self, target: str) -> None:
        graphs = {name: {"schema": "schema.yaml"} for name in self._graphs}
        config = self._directory / "cluster.yaml"
        config.write_text(json.dumps({"version": 1, "graphs": graphs, "policy": "policy.cedar"}))
        (self._directory / "schema.yaml").write_text("nodes: {Person: {properties: {name: string}}}")
        (self._directory / "policy.cedar").write_text('permit (principal == Actor::"operator", action, resource);')
        command = [self.binary, "cluster", "apply", "--target", target, "--config", str(config)]
        subprocess.run(command, env=self.env, check=True, stdout=subprocess.DEVNULL)


@dataclass(frozen=True)
class TableOutcome:
    outcome: str
    detail: str
    arrow_fallbacks: int


@dataclass(frozen=True)
class Run:
    published: bool
    tables: dict[str, TableOutcome]
    """The tables of NAMESPACE, by name."""


class Graph:
    """One warehouse. Its methods take the names of tables in NAMESPACE, and no name means every table."""

    def __init__(self, server: Server, name: str) -> None:
        self.server = server
        self.name = name
        self.uri = server.url + "/iceberg"
        self.catalog = RestCatalog(name, uri=self.uri, warehouse=name, token=server.token)
        self.catalog.create_namespace_if_not_exists(NAMESPACE)

    def command(self, verb: str, *flags: str, tables: Sequence[str] = ()) -> list[str]:
        chosen = ["--tables", ",".join(f"{NAMESPACE}:{table}" for table in tables)] if tables else []
        return [self.server.binary, verb, "--target", self.server.url, "--graph", self.name, *chosen, *flags]

    def optimize(self, *tables: str) -> Run:
        """Runs an optimize, which must succeed. Each table that is named must be rewritten."""
        operation = self._operate(self.command("optimize", "--json", tables=tables))
        outcomes = _outcomes(operation)
        for table in tables:
            assert outcomes[table].outcome == "optimized", f"{table}: {outcomes[table]}"
        return Run(bool(operation.get("published_commit")), outcomes)

    def rewrite(self, table: str, *flags: str) -> None:
        """Runs a rewrite, which must change the table and leave it sound."""
        outcome = _outcomes(self._operate(self.command("rewrite", "--json", *flags, tables=[table])))[table]
        assert outcome.outcome == "optimized", outcome
        self.assert_sound(table)

    def cleanup(self, keep: int = 1, may_fail: Sequence[str] = ()) -> int:
        """Runs a cleanup, which must succeed for all but the tables in may_fail. Returns the files that it removed."""
        operation = self._operate(self.command("cleanup", "--json", "--keep", str(keep), "--confirm"))
        failed = [name for name, table in _outcomes(operation).items() if table.outcome == "failed"]
        assert set(failed) <= set(may_fail), operation
        assert failed or not operation.get("reason"), operation
        return int(operation["outcome"]["files_removed"])

    def verify(self, *tables: str, deep: bool = True) -> subprocess.CompletedProcess[str]:
        return self._run(self.command("verify", *(["--deep"] if deep else []), tables=tables))

    def assert_sound(self, *tables: str) -> None:
        verdict = self.verify(*tables)
        assert verdict.returncode == 0, f"verify exits {verdict.returncode}: {verdict.stdout}{verdict.stderr}"

    def _operate(self, command: list[str]) -> Any:
        result = self._run(command)
        assert result.returncode == 0, f"{command[1]} exits {result.returncode}: {result.stdout}{result.stderr}"
        operation = json.loads(result.stdout)["operation"]
        assert operation["state"] == "succeeded", operation
        return operation

    def _run(self, command: list[str]) -> subprocess.CompletedProcess[str]:
        return subprocess.run(command, env=self.server.env, capture_output=True, text=True, timeout=900)


def _outcomes(operation: Any) -> dict[str, TableOutcome]:
    return {
        table["type_key"].removeprefix(NAMESPACE + ":"): TableOutcome(
            table["outcome"], table.get("detail", ""), table.get("arrow_fallbacks", 0)
        )
        for table in operation["outcome"].get("tables", [])
        if table["type_key"].startswith(NAMESPACE + ":")
    }
