"""A Graphkeep server on loopback, with two graphs, an attached catalog, and an actor for each kind of access."""

import json
import os
import secrets
import sqlite3
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.request import Request, urlopen

import pyarrow as pa
from harness.process import Process
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.catalog.sql import SqlCatalog

ANY_PORT = "127.0.0.1:0"
ACTORS = ["operator", "reader", "maintainer", "reclaimer", "confined", "nobody", "leaver"]
POLICY = """
permit (principal == Actor::"operator", action, resource);
permit (principal == Actor::"reader", action == Action::"read", resource == Graph::"main");
permit (principal == Actor::"leaver", action == Action::"read", resource == Graph::"main");
permit (principal == Actor::"maintainer", action == Action::"maintain", resource == Graph::"main");
permit (principal == Actor::"reclaimer", action == Action::"reclaim", resource == Graph::"main");
permit (principal == Actor::"confined", action in [Action::"read", Action::"maintain"], resource == Graph::"main")
  when { context.table like "shop:*" };
"""
CLUSTER = {
    "version": 1,
    "policy": "policy.cedar",
    "graphs": {"main": {"schema": "schema.yaml"}, "quiet": {"schema": "schema.yaml"}},
    "catalogs": {"lake": {}},
    "rules": [{"tables": "*/*.orders", "min-input-files": 3}],
}
EXPIRING = {"history.expire.max-snapshot-age-ms": "1"}


class Server:
    def __init__(self, directory: Path) -> None:
        self.tokens = {actor: secrets.token_hex(16) for actor in ACTORS}
        self.url = ""
        self._directory = directory
        self._binary = os.environ["GRAPHKEEP_TEST_BINARY"]
        lake = {"uri": f"sqlite:///{directory}/lake.db", "warehouse": f"file://{directory}/lake"}
        self.lake = SqlCatalog("lake", **lake)
        self._env = {name: value for name, value in os.environ.items() if not name.startswith("GRAPHKEEP_")} | {
            "GRAPHKEEP_CLEANUP_GRACE_SECONDS": "0",
            "GRAPHKEEP_LOG_FORMAT": "json",
            "GRAPHKEEP_SERVER_BEARER_TOKENS_FILE": str(directory / "tokens.json"),
            "PYICEBERG_HOME": str(directory),
            "TEMPORAL_VERSION_CHECK_DISABLED": "1",
        }
        (directory / ".pyiceberg.yaml").write_text(json.dumps({"catalog": {"lake": lake}}))
        (directory / "cluster.yaml").write_text(json.dumps(CLUSTER))
        (directory / "schema.yaml").write_text("nodes: {Person: {properties: {name: string}}}")
        (directory / "policy.cedar").write_text(POLICY)
        self._write_tokens()
        apply = [self._binary, "cluster", "apply", "--target", str(directory / "root"), "--config", "cluster.yaml"]
        subprocess.run(apply, cwd=directory, env=self._env, check=True, stdout=subprocess.DEVNULL)
        self.start()
        self.main = RestCatalog("main", uri=f"{self.url}/iceberg", warehouse="main", token=self.tokens["operator"])

    def start(self, operations: bool = True) -> None:
        """After a stop, the server comes back at the same address."""
        bind = self.url.removeprefix("http://") or ANY_PORT
        command = [self._binary, "serve", "--root", str(self._directory / "root"), f"--bind={bind}"]
        command += [f"--temporal-bind={ANY_PORT}", f"--ui-bind={ANY_PORT}"]
        env = self._env | {"GRAPHKEEP_OPERATION_ROUTES": json.dumps(operations)}
        self._process = Process(command, self._directory / "server.log", env)
        self.url = json.loads(self._process.await_line('"msg":"serving"'))["api"]

    def stop(self) -> None:
        self._process.stop()

    def revoke(self, actor: str) -> None:
        del self.tokens[actor]
        self._write_tokens()

    def _write_tokens(self) -> None:
        (self._directory / "tokens.new").write_text(json.dumps(self.tokens))
        (self._directory / "tokens.new").replace(self._directory / "tokens.json")

    def call(self, path: str, body: object = None, method: str | None = None) -> Any:
        """Calls the API as the operator."""
        headers = {"Authorization": f"Bearer {self.tokens['operator']}", "Content-Type": "application/json"}
        data = None if body is None else json.dumps(body).encode()
        with urlopen(Request(self.url + path, data, headers, method=method), timeout=60) as answer:
            return json.load(answer)

    def survey(self, graph: str) -> None:
        """Spares a test the wait until the overview's own request finds the last survey too old."""
        self.call(f"/graphs/{graph}/health")

    def run(self, graph: str, *arguments: str) -> Any:
        """Runs a command such as optimize to its end, and returns the operation's record."""
        command = [self._binary, *arguments, "--target", self.url, "--graph", graph, "--json"]
        env = self._env | {"GRAPHKEEP_BEARER_TOKEN": self.tokens["operator"]}
        return json.loads(subprocess.run(command, env=env, stdout=subprocess.PIPE, timeout=300).stdout)["operation"]

    @contextmanager
    def lake_locked(self) -> Iterator[None]:
        """Keeps a run on the lake from committing, and so from ending. Reading goes on."""
        with closing(sqlite3.connect(self._directory / "lake.db", isolation_level=None)) as database:
            database.execute("BEGIN IMMEDIATE")
            yield


def fragment(
    catalog: Any,
    name: tuple[str, str],
    appends: int,
    partitions: int = 0,
    rows: int = 10,
    properties: dict[str, str] | None = None,
) -> Any:
    """Makes or extends a table. Each append adds a file to each partition."""
    schema = pa.schema([("id", pa.int64()), ("day", pa.string()), ("payload", pa.binary())])
    catalog.create_namespace_if_not_exists(name[0])
    table = catalog.create_table_if_not_exists(name, schema, properties=properties or {})
    if partitions and table.spec().is_unpartitioned():
        table.update_spec().add_identity("day").commit()
    days = [f"2026-03-{1 + row % max(partitions, 1):02}" for row in range(rows)]
    for _ in range(appends):
        payloads = [os.urandom(200) for _ in range(rows)]
        table.append(pa.table({"id": range(rows), "day": days, "payload": payloads}, schema))
    return table
