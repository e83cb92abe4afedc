"""The tables to maintain. Each function writes one, as Spark or PyIceberg would for a user."""

import os
import random
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyiceberg.manifest import DataFile
from pyiceberg.typedef import Record

from benchmark.usage import peer_program
from harness.audit import local
from harness.lake import Lake
from harness.spark import Spark
from harness.writer import Writer

FILES, COMMITS, SNAPSHOTS = 1_000, 200, 5_000
KEY = ("l_orderkey", "l_linenumber")
DAY = 24 * 3600


@dataclass(frozen=True)
class Writers:
    lake: Lake
    spark: Spark
    directory: Path
    scale: float
    """TPC-H's scale factor. The numbers of files, commits and snapshots go with it."""

    def times(self, count: int) -> int:
        return max(round(count * self.scale), 5)

    def view_lineitem(self) -> None:
        source = self.directory / "lineitem.parquet"
        if not source.exists():
            command = [peer_program("tpchgen-cli"), "parquet", f"--scale-factor={self.scale}", "--tables=lineitem"]
            subprocess.run([*command, f"--output-dir={self.directory}"], check=True)
        self.spark.session.read.parquet(str(source)).createOrReplaceTempView("generated")


type Write = Callable[[Writers, str], None]


def lineitem(w: Writers, name: str) -> None:
    w.view_lineitem()
    rows = f"SELECT /*+ REPARTITION_BY_RANGE({w.times(FILES)}, l_orderkey) */ * FROM generated SORT BY {', '.join(KEY)}"
    w.spark.sql(f"CREATE TABLE {name} USING iceberg AS {rows}")


def monthly(w: Writers, name: str) -> None:
    """Twelve loads, each with a file for each of 84 months."""
    w.view_lineitem()
    loads = max(round(FILES * w.scale / 84), 5)
    rows = f"SELECT /*+ REPARTITION_BY_RANGE({loads}, l_orderkey) */ * FROM generated"
    rows += f" SORT BY trunc(l_shipdate, 'month'), {', '.join(KEY)}"
    layout = "PARTITIONED BY (months(l_shipdate)) TBLPROPERTIES ('write.distribution-mode' = 'none')"
    w.spark.sql(f"CREATE TABLE {name} USING iceberg {layout} AS {rows}")


def position_upserts(w: Writers, name: str) -> None:
    _upserts(w, name, by_key=False)


def equality_upserts(w: Writers, name: str) -> None:
    _upserts(w, name, by_key=True)


def _upserts(w: Writers, name: str, by_key: bool) -> None:
    """Each commit replaces about 3,000 random rows of 50 random files, and no row is replaced twice."""
    lineitem(w, name)
    table, draws = w.lake.catalog.load_table(f"db.{name}"), random.Random(0)
    writer, keys = Writer(table, compression="zstd"), [table.schema().find_field(column) for column in KEY]
    files = [task.file for task in table.scan().plan_files()]
    commits: list[list[tuple[DataFile, list[int], pa.Table]]] = [[] for _ in range(w.times(COMMITS))]
    for file in files:
        rows = pq.read_table(local(file.file_path))
        places = draws.sample(range(file.record_count), 600)
        for number in range(10):
            chosen = places[number::10]
            draws.choice(commits).append((file, chosen, rows.take(chosen)))
    for changes in filter(None, commits):
        rows = pa.concat_tables([rows for _, _, rows in changes])
        rows = rows.set_column(rows.column_names.index("l_linestatus"), "l_linestatus", pa.repeat("U", len(rows)))
        if by_key:
            deletes = writer.equality_deletes(keys, [rows[column] for column in KEY], Record())
        else:
            places_of = [(file.file_path, place) for file, chosen, _ in changes for place in chosen]
            deletes = writer.deletes_at(places_of, Record())
        writer.commit(table.spec(), [[writer.data(rows.columns, Record())], [deletes]])


def wide(w: Writers, name: str) -> None:
    """PyIceberg appends 5,000 rows 100 times."""
    table = w.lake.catalog.create_table(f"db.{name}", _wide_rows(0, 1).schema)
    for number in range(w.times(100)):
        table.append(_wide_rows(number, 5_000))


def _wide_rows(number: int, count: int) -> pa.Table:
    """Has 200 columns: an id, 169 of numbers, text, flags and times, and ten each of structs, lists and maps."""
    seeds = iter(range(1000 * number, 1000 * (number + 1)))

    def below(bound: int, size: int = count) -> pa.Array:
        return pc.floor(pc.multiply(pc.random(size, initializer=next(seeds)), bound)).cast(pa.int64())

    def text(bound: int, size: int = count) -> pa.Array:
        return pc.binary_join_element_wise("value ", below(bound, size).cast(pa.string()), "")

    def sparse(values: pa.Array) -> pa.Array:
        return pc.if_else(pc.equal(below(10), 0), values, None)

    def offsets() -> pa.Array:
        return pa.array([0, *pc.cumulative_sum(below(4)).to_pylist()], pa.int32())

    kinds: list[Callable[[], pa.Array]] = [
        lambda: below(100).cast(pa.int32()),
        lambda: text(20),
        lambda: pc.divide(below(100_000).cast(pa.float64()), 100),
        lambda: sparse(text(10**9)),
        lambda: pc.equal(below(2), 0),
        lambda: below(10**9),
        lambda: text(2_000),
        lambda: sparse(pc.add(pc.multiply(below(DAY), 10**6), 17 * 10**14).cast(pa.timestamp("us", "UTC"))),
    ]
    columns = {"id": pa.array(range(number * count, (number + 1) * count))}
    columns |= {f"c{n}": kinds[n % len(kinds)]() for n in range(169)}
    for n in range(10):
        ends, pairs = offsets(), offsets()
        size = pairs[-1].as_py()
        labels = pa.array([f"key {entry % 3}" for entry in range(size)], pa.string())
        columns[f"s{n}"] = pa.StructArray.from_arrays([text(50), below(10**6)], ["name", "amount"])
        columns[f"l{n}"] = pa.ListArray.from_arrays(ends, below(1_000, ends[-1].as_py()))
        columns[f"m{n}"] = pa.MapArray.from_arrays(pairs, labels, text(100, size))
    return pa.table(columns)


def history(w: Writers, name: str) -> None:
    """Iceberg Java appends a file at a time, and merges the last 49 in each 50th snapshot. A fifth as many are orphans.

    The snapshots are one transaction, since a metadata file for each would take gigabytes.
    """
    w.spark.sql(f"CREATE TABLE {name} (id bigint) USING iceberg")
    session = w.spark.session
    iceberg = session._jvm.org.apache.iceberg
    table = iceberg.spark.Spark3Util.loadIcebergTable(session._jsparkSession, f"{w.lake.alias}.db.{name}")
    folder = Path(local(table.location())) / "data"
    folder.mkdir()
    schema = pa.schema([pa.field("id", pa.int64(), metadata={"PARQUET:field_id": "1"})])

    def write(stem: str, first: int, count: int) -> object:
        path = folder / f"{stem}.parquet"
        pq.write_table(pa.table([range(first, first + count)], schema=schema), path)
        described = iceberg.DataFiles.builder(table.spec()).withPath(f"file://{path}")
        return described.withRecordCount(count).withFileSizeInBytes(path.stat().st_size).build()

    transaction = table.newTransaction()
    small: list[object] = []
    for number in range(w.times(SNAPSHOTS)):
        if len(small) < 49:
            small.append(write(f"appended-{number}", number, 1))
            transaction.newFastAppend().appendFile(small[-1]).commit()
            continue
        merge = transaction.newRewrite().addFile(write(f"merged-{number}", number - 49, 49))
        while small:
            merge.deleteFile(small.pop())
        merge.commit()
    transaction.commitTransaction()
    for number in range(w.times(SNAPSHOTS) // 5):
        write(f"orphan-{number}", 0, 1)
    long_ago = time.time() - 10 * DAY
    for path in folder.parent.rglob("*"):
        os.utime(path, (long_ago, long_ago))
