"""The benchmark's outside programs. Each command prints one JSON value.

lance TABLESxFRAGMENTSxROWS...   time Lance's compaction, then one with nothing to do
scan METADATA_LOCATION...        time PyIceberg's full scan of each table, in turns
"""

import json
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial

import lance
import pyarrow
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


def time_lance(groups: list[str]) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as root:
        paths: list[str] = []
        for group in groups:
            tables, fragments, rows = map(int, group.split("x"))
            for _ in range(tables):
                paths.append(f"{root}/{len(paths)}")
                for n in range(fragments):
                    mode = "append" if n else "create"
                    lance.write_dataset(people(n * rows, rows), paths[-1], mode=mode)

        def compact() -> None:
            for path in paths:
                lance.dataset(path).optimize.compact_files()

        busy, idle = timed(compact), timed(compact)
        return {"version": lance.__version__, "busy_ms": busy, "idle_ms": idle}


def scan(location: str) -> None:
    StaticTable.from_metadata(location).scan().to_arrow()


def time_scans(locations: list[str]) -> list[float]:
    rounds = [[timed(partial(scan, at)) for at in locations] for _ in range(15)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


if __name__ == "__main__":
    command, *arguments = sys.argv[1:]
    result = time_lance(arguments) if command == "lance" else time_scans(arguments)
    print(json.dumps(result))
