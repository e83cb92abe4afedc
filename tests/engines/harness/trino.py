"""A Trino server of one node, with only its Iceberg connector."""

import socket
from pathlib import Path
from typing import Any

from trino.dbapi import Connection

from harness import jvm
from harness.graphkeep import NAMESPACE, Graph
from harness.process import Process


class Trino:
    name = "trino"

    def __init__(self, directory: Path) -> None:
        home = jvm.installation() / "opt" / "trino-server"
        plugins = directory / "plugin"
        plugins.mkdir()
        (plugins / "iceberg").symlink_to(home / "plugin" / "iceberg")
        self._port = _free_port()
        settings = {
            "catalog.management": "dynamic",
            "catalog.store": "memory",
            "discovery.uri": f"http://127.0.0.1:{self._port}",
            "http-server.http.port": self._port,
            "http-server.log.enabled": "false",
            "node.bind-ip": "127.0.0.1",
            "node.environment": "test",
            "node.internal-address": "127.0.0.1",
            "plugin.dir": plugins,
            "web-ui.enabled": "false",
        }
        config = directory / "config.properties"
        config.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        flags = ["-Xmx3g", f"-Dconfig={config}", "-cp", f"{home}/lib/*"]
        self._process = Process([*jvm.java(), *flags, "io.trino.server.TrinoServer"], directory / "trino.log")
        self._process.await_line("SERVER STARTED")
        self._connection = self._connect(None)

    def stop(self) -> None:
        self._process.stop()

    def use(self, graph: Graph) -> None:
        """Makes the graph's namespace the one in which table names are looked up."""
        self.sql(f"""
            CREATE CATALOG IF NOT EXISTS {graph.name} USING iceberg WITH (
                "iceberg.catalog.type" = 'rest',
                "iceberg.rest-catalog.uri" = '{graph.uri}',
                "iceberg.rest-catalog.warehouse" = '{graph.name}',
                "iceberg.rest-catalog.security" = 'OAUTH2',
                "iceberg.rest-catalog.oauth2.token" = '{graph.server.token}')""")
        self._connection = self._connect(graph.name)

    def sql(self, statement: str) -> list[tuple[Any, ...]]:
        cursor = self._connection.cursor(legacy_primitive_types=True)
        return [tuple(row) for row in cursor.execute(statement).fetchall()]

    def quote(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def scan(self, table: str) -> list[str]:
        """Returns every row as text, sorted."""
        return sorted(repr(row) for row in self.sql(f"SELECT * FROM {self.quote(table)}"))

    def _connect(self, catalog: str | None) -> Any:
        schema = catalog and NAMESPACE
        return Connection("127.0.0.1", self._port, user="test", catalog=catalog, schema=schema, timezone="UTC")


def _free_port() -> int:
    """Trino must be told its own address before it starts, so it cannot choose a port itself."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
