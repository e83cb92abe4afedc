"""A catalog that is not Graphkeep's, and the commands that a user runs on it."""

import json
import os
import secrets
import socket
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from pyiceberg.catalog import AVAILABLE_CATALOGS, Catalog, CatalogType
from pyiceberg.table import Table

from harness.audit import Snapshot
from harness.checks import grown_partitions
from harness.graphkeep import ANY_PORT, NAMESPACE
from harness.process import running
from harness.stores import Store, normal

NAME = "lake"
KEEP_ONLY_HEADS = ("--older-than", "0s", "--retain-last", "1")


@dataclass(frozen=True)
class Commands:
    """Runs the program. Tables are named as `db.orders`."""

    where: Sequence[str]
    env: dict[str, str]

    def run(self, verb: str, *flags: str) -> str:
        """Returns the output of a command, which must exit 0."""
        command = [os.environ["GRAPHKEEP_TEST_BINARY"], verb, *self.where, *flags]
        result = subprocess.run(command, env=self.env, capture_output=True, text=True, timeout=300)
        assert result.returncode == 0, f"{command[1:]} exits {result.returncode}: {result.stdout}{result.stderr}"
        return result.stdout

    def outcomes(self, verb: str, *flags: str) -> dict[str, Any]:
        """Returns what an optimize or a cleanup says of each table. None may have failed."""
        answer = json.loads(self.run(verb, "--json", *flags))
        tables = answer.get("operation", answer)["outcome"]["tables"]
        assert all(table["outcome"] != "failed" for table in tables), answer
        return {table["type_key"].replace(":", "."): table for table in tables}

    def outcome(self, verb: str, table: str, *flags: str) -> Any:
        outcomes = self.outcomes(verb, "--tables", table, *flags)
        assert list(outcomes) == [table]
        return outcomes[table]


class Lake:
    def __init__(self, directory: Path, properties: dict[str, str], store: Store) -> None:
        self.directory = directory
        self.properties = properties
        self.store = store
        self.alias = f"lake_{secrets.token_hex(4)}"
        """Its name in an engine, which outlives it and meets other lakes."""
        self.catalog = self.connect()
        self.catalog.create_namespace_if_not_exists(NAMESPACE)

    def connect(self) -> Catalog:
        # load_catalog would mix in the settings of whoever runs the tests.
        return AVAILABLE_CATALOGS[CatalogType(self.properties["type"])](NAME, dict(self.properties))

    def by_file(self) -> Commands:
        """The settings are in .pyiceberg.yaml."""
        home = self.directory / "settings"
        home.mkdir(exist_ok=True)
        lines = [f"    {key}: {json.dumps(value, ensure_ascii=False)}\n" for key, value in self.properties.items()]
        (home / ".pyiceberg.yaml").write_text("".join([f"catalog:\n  {NAME}:\n", *lines]))
        return Commands(["--catalog", NAME], self._environment() | {"PYICEBERG_HOME": str(home)})

    def by_variables(self) -> Commands:
        variables = {
            f"PYICEBERG_CATALOG__{NAME}__{key}".upper().replace(".", "__").replace("-", "_"): value
            for key, value in self.properties.items()
        }
        return Commands(["--catalog", NAME], self._environment() | variables)

    def by_flags(self) -> Commands:
        """Only for a REST catalog."""
        flags = [f"--catalog-property={k}={v}" for k, v in self.properties.items() if k not in ("type", "uri")]
        return Commands(["--catalog", self.properties["uri"], *flags], self._environment())

    @contextmanager
    def served(self) -> Iterator[Commands]:
        """Yields a client of `graphkeep serve`. It has the token that the server made, and no settings of the lake."""
        root = self.directory / "root"
        command = [os.environ["GRAPHKEEP_TEST_BINARY"], "serve", "--catalog", NAME, "--root", str(root)]
        command += [f"--{flag}={ANY_PORT}" for flag in ("bind", "temporal-bind", "ui-bind")]
        env = self.by_file().env | {"GRAPHKEEP_LOG_FORMAT": "json"}
        with running(command, self.directory / "server.log", env) as server:
            url = json.loads(server.await_line('"msg":"serving"'))["api"]
            token = {"GRAPHKEEP_BEARER_TOKEN": (root / "state" / "token").read_text().strip()}
            yield Commands(["--target", url, "--graph", NAME], self._environment() | token)

    def snapshot(self, table: str) -> Snapshot:
        return Snapshot(self.catalog.load_table(table).metadata_location, self.store.read)

    def optimize_and_audit(self, commands: Commands, table: str) -> None:
        """The table must be rewritten. All that Graphkeep wrote must be true, and no larger than what it replaced."""
        before = self.snapshot(table)
        outcome = commands.outcome("optimize", table)
        assert outcome["outcome"] == "optimized", outcome
        assert outcome["published_snapshot"] == self.catalog.load_table(table).metadata.current_snapshot_id
        after = self.snapshot(table)
        assert after.faults(foreign=before.paths()) + grown_partitions(before, after) == []
        commands.run("verify", "--deep", "--tables", table)

    def _environment(self) -> dict[str, str]:
        return confined_environment() | {"HOME": str(self.directory)}


def named_by_snapshots(table: Table) -> set[str]:
    """Returns the manifest lists, manifests, data files and delete files that a reader of some snapshot needs."""
    manifests = {
        manifest.manifest_path: manifest for snapshot in table.snapshots() for manifest in snapshot.manifests(table.io)
    }
    entries = [entry for manifest in manifests.values() for entry in manifest.fetch_manifest_entry(table.io)]
    lists = {snapshot.manifest_list for snapshot in table.snapshots()}
    return {normal(file) for file in lists | manifests.keys() | {entry.data_file.file_path for entry in entries}}


def stored_for_snapshots(store: Store, table: Table) -> set[str]:
    """Returns the files under the table's location, but for its metadata files and Hadoop's checksums of the rest."""
    files = {file for file in store.files() if file.startswith(normal(table.location()) + "/")}
    checksums = {"{}/.{}.crc".format(*file.rsplit("/", 1)) for file in files}
    return {file for file in files - checksums if not file.endswith(".metadata.json")}


def confined_environment() -> dict[str, str]:
    """Returns variables under which a Go program that ignores its settings fails without leaving this machine."""
    ours = ("AZURE_", "GOOGLE_", "GRAPHKEEP_", "OMNIGRAPH_", "PYICEBERG_", "STORAGE_EMULATOR_")
    kept = {k: v for k, v in os.environ.items() if not k.startswith(ours) and not k.upper().endswith("_PROXY")}
    nowhere = f"127.0.0.1:{_refusing_socket().getsockname()[1]}"
    # Go sends no request for a loopback address through a proxy.
    return kept | {"HTTP_PROXY": f"http://{nowhere}", "HTTPS_PROXY": f"http://{nowhere}", "GCE_METADATA_HOST": nowhere}


@cache
def _refusing_socket() -> socket.socket:
    reserved = socket.socket()
    reserved.bind(("127.0.0.1", 0))
    return reserved
