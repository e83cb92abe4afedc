"""A Trino server of one node, with only its Iceberg connector."""

from pathlib import Path
from typing import Any

from trino.dbapi import Connection

from harness import jvm
from harness.graphkeep import NAMESPACE, Graph
from harness.lake import Lake
from harness.process import Process, free_ports
from harness.stores import ACCESS_KEY, REGION, SECRET_KEY


class Trino:
    name = "trino"

    def __init__(self, directory: Path) -> None:
        home = jvm.installation() / "opt" / "trino-server"
        plugins = directory / "plugin"
        plugins.mkdir()
        (plugins / "iceberg").symlink_to(home / "plugin" / "iceberg")
        (self._port,) = free_ports(1)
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

    def attach(self, lake: Lake) -> None:
        """Does what use does, for a lake with a REST catalog."""
        settings = {"iceberg.catalog.type": "rest", "iceberg.rest-catalog.uri": lake.properties["uri"]}
        if endpoint := lake.store.properties.get("s3.endpoint"):
            settings |= {
                "fs.hadoop.enabled": "false",
                "fs.native-s3.enabled": "true",
                "s3.endpoint": endpoint,
                "s3.region": REGION,
                "s3.path-style-access": "true",
                "s3.aws-access-key": ACCESS_KEY,
                "s3.aws-secret-key": SECRET_KEY,
            }
        pairs = ", ".join(f"{self.quote(key)} = '{value}'" for key, value in settings.items())
        self.sql(f"CREATE CATALOG {lake.alias} USING iceberg WITH ({pairs})")
        self._connection = self._connect(lake.alias)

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
