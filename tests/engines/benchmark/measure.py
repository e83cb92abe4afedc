"""Gives the programs their turns at one workload, and judges what each leaves."""

import statistics
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from benchmark.peers import OURS, PEERS, Job, copy_seconds
from benchmark.site import Site
from benchmark.tables import KEY, equality_upserts
from benchmark.usage import Failed, Usage
from benchmark.workloads import ORDER, Workload

QUERY_RUNS = 7


@dataclass
class Result:
    workload: str
    program: str
    turns: list[Usage] = field(default_factory=list)
    failure: str = ""
    requests: int = 0
    files: int = 0
    megabytes: float = 0
    query_seconds: float = 0

    def median(self) -> Usage:
        columns = zip(*((turn.seconds, turn.cpu_seconds, turn.peak_mib) for turn in self.turns), strict=True)
        return Usage(*(statistics.median(column) for column in columns))


@dataclass(frozen=True)
class Turns:
    most: int
    patience_seconds: float
    """A peer that has taken this long at a workload gets no more turns at it."""

    def remain(self, result: Result) -> bool:
        spent = sum(turn.seconds for turn in result.turns)
        return bool(result.turns) and not result.failure and (result.program == OURS or spent < self.patience_seconds)


def warm_up(site: Site, workload: Workload) -> None:
    job = _prepare(site, workload)
    _take_turn(job, Result(workload.name, "Spark"), _first_rows(job))


def measure(site: Site, workload: Workload, programs: Sequence[str], turns: Turns) -> list[Result]:
    rows = _first_rows(_prepare(site, workload))
    results = [Result(workload.name, program) for program in programs]
    for run in range(turns.most):
        for result in results:
            if run == 0 or turns.remain(result):
                try:
                    _take_turn(_prepare(site, workload), result, None if run else rows)
                except Failed as failure:
                    result.failure = str(failure)
                print(workload.name, result.program, result.failure or result.turns[-1:], file=sys.stderr, flush=True)
    if workload.store == "disk" and workload.task == "merge":
        job = _prepare(site, workload)
        copies = [Usage(copy_seconds(job), 0, 0) for _ in range(turns.most)]
        results.append(Result(workload.name, "a plain copy", copies))
    return [result for result in results if result.turns or result.failure]


def _prepare(site: Site, workload: Workload) -> Job:
    table = site.fresh(workload.write)
    if workload.task == "sort":
        site.spark.sql(f"ALTER TABLE {table} WRITE ORDERED BY {', '.join(ORDER)}")
    return Job(site, workload, table)


def _take_turn(job: Job, result: Result, rows: object) -> None:
    """With the rows that the table should have, it also judges the output."""
    site = job.site
    before = [] if rows is None else _stored(job)
    requests = site.requests()
    usage = PEERS[result.program](job)
    if usage is None:
        return
    result.turns.append(usage)
    result.requests = site.requests() - requests
    if rows is None:
        return
    left = _stored(job)
    if len(left) > len(before) / 4:
        raise Failed(f"it left {len(left)} of {len(before)} files")
    if _fingerprint(job, job.table) != rows:
        raise Failed("the table has other rows than it had")
    result.files, result.megabytes = len(left), sum(left) / 1e6
    result.query_seconds = statistics.median(_query_seconds(job) for _ in range(QUERY_RUNS))


def _stored(job: Job) -> list[int]:
    """Returns the sizes of the files that are to become fewer: the data files, or for expiry all that are stored."""
    if job.workload.task == "expire":
        files = job.site.near.store.below(job.table.replace(".", "/")).files()
        return [size for path, size in files.items() if not path.endswith(".crc")]
    job.site.spark.attach(job.site.near)
    return [size for (size,) in job.site.spark.sql(f"SELECT file_size_in_bytes FROM {job.table}.data_files")]


def _first_rows(job: Job) -> object:
    if job.workload.write is not equality_upserts:
        return _fingerprint(job, job.table)
    # Spark takes minutes to apply these deletes. A row that replaces another has the greatest status.
    spark = job.site.spark
    paths = [path for (path,) in spark.sql(f"SELECT file_path FROM {job.table}.data_files")]
    spark.session.read.parquet(*paths).createOrReplaceTempView("written")
    age = f"row_number() OVER (PARTITION BY {', '.join(KEY)} ORDER BY l_linestatus DESC)"
    return _fingerprint(job, f"(SELECT * EXCEPT (age) FROM (SELECT *, {age} AS age FROM written) WHERE age = 1)")


def _fingerprint(job: Job, rows: str) -> object:
    job.site.spark.attach(job.site.near)
    return job.site.spark.sql(f"SELECT count(*), sum(cast(xxhash64(*) AS decimal(38))) FROM {rows}")


def _query_seconds(job: Job) -> float:
    began = time.perf_counter()
    job.site.spark.sql(job.workload.query.format(job.table))
    return time.perf_counter() - began
