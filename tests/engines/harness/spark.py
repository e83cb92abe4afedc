"""Spark with Iceberg Java, in local mode."""

import os
import sys
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession

from harness import jvm
from harness.graphkeep import NAMESPACE, Graph
from harness.lake import Lake


class Spark:
    name = "spark"

    def __init__(self, directory: Path, for_long_jobs: bool = False) -> None:
        """For long jobs it has the settings that Spark comes with, and otherwise those that end short ones soonest."""
        os.environ.update(JAVA_HOME=str(jvm.home()), PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
        settings = {
            "spark.master": "local[2]",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.driver.host": "127.0.0.1",
            "spark.driver.memory": "2g",
            "spark.driver.extraClassPath": os.pathsep.join([*jvm.jars("spark"), *jvm.jars("spark-aws")]),
            "spark.local.dir": str(directory),
            "spark.log.level": "ERROR",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
            "spark.sql.geospatial.enabled": "true",
            "spark.sql.legacy.allowHashOnMapType": "true",
            "spark.sql.session.timeZone": "UTC",
            "spark.sql.warehouse.dir": str(directory / "warehouse"),
        }
        if not for_long_jobs:
            settings |= {
                "spark.driver.extraJavaOptions": " ".join(jvm.FLAGS),
                "spark.sql.adaptive.enabled": "false",
                "spark.sql.codegen.wholeStage": "false",
                "spark.sql.shuffle.partitions": "2",
            }
        self.session = SparkSession.builder.config(map=settings).getOrCreate()

    def stop(self) -> None:
        self.session.stop()

    def pid(self) -> int:
        return int(self.session._jvm.java.lang.ProcessHandle.current().pid())

    def use(self, graph: Graph) -> None:
        """Makes the graph's namespace the one in which table names are looked up."""
        self._use(graph.name, {"uri": graph.uri, "warehouse": graph.name, "token": graph.server.token})

    def attach(self, lake: Lake) -> None:
        """Does what use does, for a lake with a REST catalog."""
        self._use(lake.alias, {"uri": lake.properties["uri"]} | jvm.file_io(lake.store))

    def _use(self, name: str, settings: dict[str, str]) -> None:
        catalog = f"spark.sql.catalog.{name}"
        self.session.conf.set(catalog, "org.apache.iceberg.spark.SparkCatalog")
        for key, value in (settings | {"type": "rest", "cache-enabled": "false"}).items():
            self.session.conf.set(f"{catalog}.{key}", value)
        self.sql(f"USE {name}.{NAMESPACE}")

    def sql(self, statement: str) -> list[tuple[Any, ...]]:
        return [tuple(row) for row in self.session.sql(statement).collect()]

    def quote(self, name: str) -> str:
        return "`" + name.replace("`", "``") + "`"

    def scan(self, table: str) -> list[str]:
        """Returns every row as text, sorted."""
        return sorted(text for (text,) in self.sql(f"SELECT to_json(struct(*)) FROM {self.quote(table)}"))
