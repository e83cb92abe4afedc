"""Flink's upsert sink, on a mini cluster that lives for one job."""

import subprocess
from pathlib import Path

from harness import jvm
from harness.graphkeep import NAMESPACE, Graph

KEYS = 700
COMMITS = 4


def upsert(graph: Graph, table: str, directory: Path, savepoint: str | None = None) -> str:
    """Runs UpsertJob.java, and returns the savepoint that it stopped with."""
    java = jvm.compiled("UpsertJob.java", jvm.jars("flink"), directory)
    arguments = [graph.uri, graph.name, graph.server.token, f"{NAMESPACE}.{table}", str(KEYS), str(COMMITS)]
    command = [*java, "UpsertJob", *arguments, *([savepoint] if savepoint else [])]
    job = subprocess.run(command, cwd=directory, capture_output=True, text=True, timeout=300)
    assert job.returncode == 0, job.stderr
    return job.stdout.splitlines()[-1]
