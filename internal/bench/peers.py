"""The benchmark's outside programs. Each command prints one JSON value.

lance|delta DIRECTORY TABLESxFRAGMENTSxROWS...   time a compaction, then an idle one
scan METADATA_LOCATION...                        time PyIceberg's full scans, in turns
parquet NDJSON PARQUET                           convert load lines, and count them
"""

import json
import os
import random
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import deltalake
import lance
import pyarrow
import pyarrow.json
import pyarrow.parquet
from pyiceberg.table import StaticTable


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return (time.perf_counter() - started) * 1000


def people(first: int, count: int) -> pyarrow.Table:
    numbers = range(first, first + count)
    return pyarrow.table(
        {
            "id": [f"p{n:09d}" for n in numbers],
            "name": [f"name-{random.getrandbits(63):016x}" for _ in numbers],
            "age": [random.randrange(90) for _ in numbers],
            "score": [random.random() for _ in numbers],
        }
    )


@dataclass(frozen=True)
class Format:
    version: str
    append: Callable[[str, pyarrow.Table], object]
    compact: Callable[[str], object]
    read: Callable[[str], pyarrow.Table]
    count_files: Callable[[str], int]


def append_to_lance(path: str, rows: pyarrow.Table) -> None:
    lance.write_dataset(rows, path, mode="append" if os.path.exists(path) else "create")


FORMATS = {
    "lance": Format(
        lance.__version__,
        append_to_lance,
        lambda path: lance.dataset(path).optimize.compact_files(),
        lambda path: lance.dataset(path).to_table(),
        lambda path: len(lance.dataset(path).get_fragments()),
    ),
    "delta": Format(
        deltalake.__version__,
        lambda path, rows: deltalake.write_deltalake(path, rows, mode="append"),
        lambda path: deltalake.DeltaTable(path).optimize.compact(),
        lambda path: deltalake.DeltaTable(path).to_pyarrow_table(),
        lambda path: len(deltalake.DeltaTable(path).file_uris()),
    ),
}


def write_tables(form: Format, directory: Path, groups: list[str]) -> None:
    directory.mkdir()
    for number, group in enumerate(groups):
        tables, fragments, rows = map(int, group.split("x"))
        for table in range(tables):
            path = str(directory / f"{number}-{table:05}")
            for n in range(fragments):
                form.append(path, people(n * rows, rows))


def time_compaction(
    form: Format, pristine: Path, groups: list[str]
) -> dict[str, object]:
    """The first call writes the tables, and each compacts a copy of them."""
    if not pristine.exists():
        write_tables(form, pristine, groups)
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(pristine, Path(scratch, "tables"))
        paths = sorted(map(str, copy.iterdir()))
        # As Graphkeep's server has, this process has compacted another table before.
        write_tables(form, Path(scratch, "warm"), ["1x20x100"])
        form.compact(str(next(Path(scratch, "warm").iterdir())))
        os.sync()

        def compact() -> None:
            for path in paths:
                form.compact(path)

        busy, idle = timed(compact), timed(compact)
        before = form.read(str(min(pristine.iterdir()))).sort_by("id")
        if form.read(paths[0]).sort_by("id") != before:
            raise SystemExit("the compaction changed the rows")
        if form.count_files(paths[0]) > 2:
            raise SystemExit("the compaction left small files")
        return {"version": form.version, "busy_ms": busy, "idle_ms": idle}


def to_parquet(lines: str, path: str) -> int:
    rows = pyarrow.json.read_json(lines).drop_columns("type").flatten()
    names = [name.removeprefix("data.") for name in rows.column_names]
    pyarrow.parquet.write_table(rows.rename_columns(names), path)
    return len(rows)


def scan(location: str) -> None:
    StaticTable.from_metadata(location).scan().to_arrow()


def time_scans(locations: list[str]) -> list[float]:
    rounds = [[timed(partial(scan, at)) for at in locations] for _ in range(15)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


if __name__ == "__main__":
    command, *arguments = sys.argv[1:]
    result: object
    if command == "scan":
        result = time_scans(arguments)
    elif command == "parquet":
        result = to_parquet(*arguments)
    else:
        result = time_compaction(FORMATS[command], Path(arguments[0]), arguments[1:])
    print(json.dumps(result))
