"""The programs, each as a user would call it with default settings. One returns None for a task that it lacks."""

import json
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

from benchmark.site import Site
from benchmark.usage import Usage, of_command, of_process, peer_program
from benchmark.workloads import ORDER, Workload
from harness.audit import local
from harness.lake import KEEP_ONLY_HEADS


@dataclass(frozen=True)
class Job:
    site: Site
    workload: Workload
    table: str


def graphkeep(job: Job) -> Usage:
    verb, *flags = {
        "merge": ["optimize"],
        "sort": ["optimize"],
        "cluster": ["rewrite", "--cluster-by", ",".join(ORDER)],
        "expire": ["cleanup", "--confirm", "--orphans", *KEEP_ONLY_HEADS],
    }[job.workload.task]
    commands = job.site.far.by_flags()
    command = [os.environ["GRAPHKEEP_TEST_BINARY"], verb, *commands.where, "--tables", job.table, *flags]
    budget = {name: os.environ[name] for name in ["GRAPHKEEP_MEMORY_BYTES"] if name in os.environ}
    return of_command(command, commands.env | budget)


def spark(job: Job) -> Usage:
    engine, now = job.site.spark, datetime.now(UTC).isoformat()
    calls = {
        "merge": ["rewrite_data_files({})"],
        "sort": ["rewrite_data_files({}, strategy => 'sort')"],
        "cluster": [f"rewrite_data_files({{}}, strategy => 'sort', sort_order => 'zorder({','.join(ORDER)})')"],
        "expire": [f"expire_snapshots({{}}, older_than => TIMESTAMP '{now}')", "remove_orphan_files({})"],
    }[job.workload.task]
    engine.attach(job.site.far)
    statements = [f"CALL {job.site.far.alias}.system." + call.format(f"table => '{job.table}'") for call in calls]
    engine.session._jvm.System.gc()  # The heap may shrink, so that earlier jobs count less in the peak.
    cancel = engine.session.sparkContext.cancelAllJobs
    return of_process(engine.pid(), lambda: [engine.sql(statement) for statement in statements], cancel)


def iceberg_go(job: Job) -> Usage | None:
    settings = job.site.far.properties
    env = job.site.far.by_flags().env | _variables(settings, "AWS_S3_ENDPOINT", "AWS_")

    def run(*arguments: str) -> Usage:
        return of_command([peer_program("iceberg"), "--uri", settings["uri"], *arguments, job.table], env)

    match job.workload.task:
        case "merge":
            return run("compact", "run")
        case "expire":
            expiry = run("expire-snapshots", "--older-than", "1s", "--retain-last", "1", "--yes")
            return expiry.then(run("clean-orphan-files", "--yes"))
    return None


def zamboni(job: Job) -> Usage:
    settings = job.site.far.properties
    env = job.site.far.by_flags().env | _variables(settings, "ZAMBONI_S3_ENDPOINT", "ZAMBONI_S3_")
    env |= {"ZAMBONI_URI": settings["uri"], "ZAMBONI_WAREHOUSE": "lake", "NO_PROXY": "127.0.0.1"}

    def run(verb: str, *flags: str) -> Usage:
        return of_command([peer_program("zamboni"), verb, job.table, "--yes", *flags], env)

    match job.workload.task:
        case "merge":
            return run("compact")
        case "sort":
            return run("compact", "--sort-by-table-order")
        case "cluster":
            namespace, name = job.table.split(".")
            ordering = {"ordering": {"mode": "zorder", "zorder": {"columns": ORDER}}}
            config = {"version": 2, "warehouse": "lake", "namespaces": {namespace: {"tables": {name: ordering}}}}
            path = job.site.far.directory / "zamboni.json"
            path.write_text(json.dumps(config))
            return run("compact", "--table-config", str(path))
    return run("expire", "--max-snapshot-age-days", "0", "--min-snapshots-to-keep", "1").then(run("remove-orphans"))


def _variables(settings: dict[str, str], endpoint: str, prefix: str) -> dict[str, str]:
    """Returns the variables that lead a program to the lake's S3, if it has one."""
    if "s3.endpoint" not in settings:
        return {}
    keys = {"ACCESS_KEY_ID": "s3.access-key-id", "SECRET_ACCESS_KEY": "s3.secret-access-key", "REGION": "s3.region"}
    return {endpoint: settings["s3.endpoint"]} | {prefix + name: settings[key] for name, key in keys.items()}


def copy_seconds(job: Job) -> float:
    """Times what no rewrite can beat: to read a table's files from the disk, and write as many bytes durably."""
    paths = [local(path) for path, _ in job.site.files(job.table)]
    copy = job.site.near.directory / "copy"
    began = time.perf_counter()
    with copy.open("wb") as output:
        for path in paths:
            with open(path, "rb") as source:
                output.write(source.read())
        output.flush()
        os.fsync(output.fileno())
    seconds = time.perf_counter() - began
    copy.unlink()
    return seconds


OURS = "Graphkeep"
PEERS: dict[str, Callable[[Job], Usage | None]] = {
    OURS: graphkeep,
    "Spark": spark,
    "iceberg-go": iceberg_go,
    "Zamboni": zamboni,
}
