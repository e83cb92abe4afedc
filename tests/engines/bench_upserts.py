"""A stream of upserts into two tables, of which one is maintained. Run it by name; it draws docs/upserts.svg."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import Any

import pyarrow as pa
from matplotlib import rc_context
from matplotlib.figure import Figure
from pyiceberg.typedef import Record

from harness.lake import KEEP_ONLY_HEADS, Lake
from harness.spark import Spark
from harness.writer import Writer

KEYS, COMMITS, UPSERTS = 1_000_000, 300, 2_000
MAINTAIN_EVERY, REPEATS = 30, 3
SCHEMA = pa.schema([("id", pa.int64()), ("region", pa.string()), ("cents", pa.int64()), ("note", pa.string())])
QUERY = "SELECT region, count(*), sum(cents) FROM {} GROUP BY region ORDER BY region"
PLOT = Path(__file__).parents[2] / "docs" / "upserts.svg"


@dataclass(frozen=True)
class Sample:
    commits: int
    seconds: float
    files: int
    megabytes: float


@dataclass
class Stream:
    """One table, and what has been measured of it."""

    lake: Lake
    spark: Spark
    name: str
    written: int = 0
    """Counts the bytes of data files and delete files."""
    samples: list[Sample] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._table = self.lake.catalog.create_table(f"db.{self.name}", SCHEMA)
        self._writer = Writer(self._table, compression="zstd")

    def commit(self, rows: pa.Table, replaces: bool) -> None:
        """Commits as Flink's upsert sink does: the rows, and an equality delete of their keys."""
        files = [self._writer.data(rows.columns, Record())]
        if replaces:
            files.append(self._writer.equality_deletes([self._table.schema().find_field("id")], [rows["id"]], Record()))
        self._writer.commit(self._table.spec(), [[file] for file in files])
        self.written += sum(file.file_size_in_bytes for file in files)

    def maintain(self) -> float:
        """Returns the seconds that an optimize and a cleanup take."""
        before, commands, began = self._sizes(), self.lake.by_file(), time.perf_counter()
        assert commands.outcome("optimize", f"db.{self.name}")["outcome"] == "optimized"
        commands.outcome("cleanup", f"db.{self.name}", "--confirm", *KEEP_ONLY_HEADS)
        seconds = time.perf_counter() - began
        self.written += sum(size for path, size in self._sizes().items() if path not in before)
        return seconds

    def measure(self, commits: int) -> list[tuple[Any, ...]]:
        """Adds a sample, and returns the query's answer."""
        seconds = []
        for _ in range(REPEATS):
            began = time.perf_counter()
            answer = self.spark.sql(QUERY.format(self.name))
            seconds.append(time.perf_counter() - began)
        self.samples.append(Sample(commits, statistics.median(seconds), len(self._sizes()), self.written / 1e6))
        print(self.name, self.samples[-1], flush=True)
        return answer

    def _sizes(self) -> dict[str, int]:
        snapshot, io = self._table.refresh().current_snapshot(), self._table.io
        assert snapshot
        files = [entry.data_file for manifest in snapshot.manifests(io) for entry in manifest.fetch_manifest_entry(io)]
        return {file.file_path: file.file_size_in_bytes for file in files}


def rows_of(random: Random, ids: list[int]) -> pa.Table:
    regions = [f"region {random.randrange(20)}" for _ in ids]
    cents, notes = [random.randrange(10**6) for _ in ids], [random.randbytes(12).hex() for _ in ids]
    return pa.table([ids, regions, cents, notes], schema=SCHEMA)


def draw(streams: dict[str, Stream]) -> None:
    titles = {"seconds": "Spark's query, seconds", "files": "Data and delete files", "megabytes": "MB written so far"}
    figure = Figure(figsize=(10, 3), layout="constrained")
    for axes, (measure, title) in zip(figure.subplots(1, len(titles)), titles.items(), strict=True):
        for label, stream in streams.items():
            axes.plot([s.commits for s in stream.samples], [getattr(s, measure) for s in stream.samples], label=label)
        axes.set(title=title, xlabel="Commits", ylim=(0, None))
    figure.axes[0].legend()
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(PLOT, metadata={"Creator": None, "Date": None})


def test_upserts(new_lake: Callable[[str, str], Lake], spark_session: Spark) -> None:
    lake, random = new_lake("rest", "disk"), Random(0)
    spark_session.attach(lake)
    for default in ("spark.sql.adaptive.enabled", "spark.sql.codegen.wholeStage"):
        spark_session.session.conf.unset(default)
    alone, kept = (Stream(lake, spark_session, name) for name in ("alone", "kept"))
    first = rows_of(random, list(range(KEYS)))
    for stream in (alone, kept):
        stream.commit(first, replaces=False)
        for _ in range(10):
            spark_session.sql(QUERY.format(stream.name))
        stream.measure(0)

    maintenance = 0.0
    for commits in range(1, COMMITS + 1):
        rows = rows_of(random, random.sample(range(KEYS), UPSERTS))
        for stream in (alone, kept):
            stream.commit(rows, replaces=True)
        if commits % MAINTAIN_EVERY == 0:
            answer = alone.measure(commits)
            assert sum(count for _, count, _ in answer) == KEYS
            assert kept.measure(commits) == answer
            maintenance += kept.maintain()
            assert kept.measure(commits) == answer

    print(f"maintenance took {maintenance:.1f} s in all")
    draw({"No maintenance": alone, f"Every {MAINTAIN_EVERY} commits": kept})
