"""Random histories that Iceberg Java writes, and what its ExpireSnapshots keeps of them."""

import json
import time
import uuid
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from harness.spark import Spark

HOUR = 3_600_000
MARKER_HOURS = 7 * 24
# Each limit is a whole number of hours, and each snapshot is half an hour from one. So two clocks agree on what is old.
LIMIT_HOURS = [1, 12, 48, 100, 150, 200, 400]
MARKERS = [
    {"flink.job-id": "job", "flink.operator-id": "sink", "flink.max-committed-checkpoint-id": "7"},
    {"kafka.connect.offsets.control.group": '{"0":7}'},
    {"spark.sql.streaming.queryId": "query", "spark.sql.streaming.epochId": "7"},
]
ROWS = pa.schema([pa.field("id", pa.int64(), metadata={"PARQUET:field_id": "1"})])
SCHEMA = {"type": "struct", "fields": [{"id": 1, "name": "id", "required": False, "type": "long"}]}


@dataclass(frozen=True)
class Retention:
    """What the user asks for, beyond what the table says."""

    older_than_hours: int | None
    retain_last: int | None

    @classmethod
    def draw(cls, random: Random) -> "Retention":
        return cls(random.choice([None, random.choice(LIMIT_HOURS)]), random.choice([None, random.randint(1, 5)]))

    def flags(self) -> list[str]:
        age = ["--older-than", f"{self.older_than_hours}h"] if self.older_than_hours else []
        return age + (["--retain-last", str(self.retain_last)] if self.retain_last else [])


class History:
    """A table in a directory, in no catalog. Each of its data files holds one row."""

    def __init__(self, spark: Spark, directory: Path, random: Random) -> None:
        self.rows: dict[int, frozenset[int]] = {}
        """The ids in each snapshot, oldest snapshot first."""
        self.marker: int | None = None
        """The one snapshot, if any, that a streaming writer made."""
        self._directory = directory
        self._random = random
        self._files: list[Any] = []
        self._staged: dict[int, int] = {}
        self._branches = ["main"]
        jvm = spark.session.sparkContext._jvm
        # py4j asks the JVM about each part of a dotted name, every time.
        self._data_files = jvm.org.apache.iceberg.DataFiles
        hadoop = jvm.org.apache.hadoop.conf.Configuration()
        # The default file system puts a checksum file beside each file.
        hadoop.set("fs.file.impl", "org.apache.hadoop.fs.RawLocalFileSystem")
        hadoop.set("fs.file.impl.disable.cache", "true")
        self._tables = jvm.org.apache.iceberg.hadoop.HadoopTables(hadoop)
        schema = jvm.org.apache.iceberg.SchemaParser.fromJson(json.dumps(SCHEMA))
        spec = jvm.org.apache.iceberg.PartitionSpec.unpartitioned()
        self._table = self._tables.create(schema, spec, self._properties(), f"file://{directory}")
        (directory / "data").mkdir()

        self._append("main")
        steps = {self._append: 8, self._overwrite: 4, self._branch: 2, self._tag: 2, self._stage: 2}
        steps |= {self._publish: 1, self._roll_back: 1, self._stream: 1}
        for step in random.choices(list(steps), list(steps.values()), k=random.randint(8, 20)):
            step(random.choice(self._branches))
        self.metadata = self._backdated()
        self.metadata_file = directory / "metadata" / f"00100-{uuid.uuid4()}.metadata.json"
        self.metadata_file.write_text(json.dumps(self.metadata))

    def kept_by_java(self, retention: Retention, scratch: Path) -> tuple[set[int], dict[str, Any]]:
        """Expires a copy of the metadata, and deletes no file. Returns the snapshots and the refs that are left."""
        (scratch / "metadata").mkdir(parents=True)
        (scratch / "metadata" / "v1.metadata.json").write_text(json.dumps(self.metadata))
        (scratch / "metadata" / "version-hint.text").write_text("1")
        copy = self._tables.load(f"file://{scratch}")
        expiry = copy.expireSnapshots().cleanExpiredFiles(False)
        if retention.older_than_hours:
            expiry.expireOlderThan(_now() - retention.older_than_hours * HOUR)
        if retention.retain_last:
            expiry.retainLast(retention.retain_last)
        expiry.commit()
        left = json.loads(max((scratch / "metadata").glob("v?.metadata.json")).read_text())
        return {snapshot["snapshot-id"] for snapshot in left["snapshots"]}, left["refs"]

    def kept_for_streaming(self) -> tuple[set[int], set[int]]:
        """Returns the snapshots that Graphkeep must keep for a streaming writer, and those that it may."""
        snapshots = {snapshot["snapshot-id"]: snapshot for snapshot in self.metadata["snapshots"]}
        if self.marker is None or snapshots[self.marker]["timestamp-ms"] < _now() - MARKER_HOURS * HOUR:
            return set(), set()
        main = [self.metadata["current-snapshot-id"]]
        while parent := snapshots[main[-1]].get("parent-snapshot-id"):
            main.append(parent)
        order = list(self.rows)
        needed = main[: main.index(self.marker) + 1] if self.marker in main else []
        return set(needed), set(order[order.index(self.marker) :])

    def _properties(self) -> dict[str, str]:
        random = self._random
        optional = {
            "format-version": 1,
            "commit.manifest.min-count-to-merge": 3,
            "history.expire.max-snapshot-age-ms": self._limit(),
            "history.expire.min-snapshots-to-keep": random.randint(1, 4),
            "history.expire.max-ref-age-ms": self._limit(),
        }
        return {key: str(value) for key, value in optional.items() if random.random() < 0.35}

    def _limit(self) -> int:
        return self._random.choice(LIMIT_HOURS) * HOUR

    def _new_row(self) -> int:
        row = len(self._files)
        path = self._directory / "data" / f"{row}.parquet"
        pq.write_table(pa.table([[row]], schema=ROWS), path)
        file = self._data_files.builder(self._table.spec()).withPath(f"file://{path}")
        self._files.append(file.withFileSizeInBytes(path.stat().st_size).withRecordCount(1).build())
        return row

    def _head(self, branch: str) -> int:
        """Returns 0 before the first commit."""
        head = self._table.snapshot(branch)
        return int(head.snapshotId()) if head else 0

    def _rows_of(self, branch: str) -> frozenset[int]:
        return self.rows.get(self._head(branch), frozenset())

    def _append(self, branch: str, summary: dict[str, str] | None = None) -> None:
        before, row = self._rows_of(branch), self._new_row()
        append = self._table.newAppend().appendFile(self._files[row]).toBranch(branch)
        for key, value in (summary or {}).items():
            append.set(key, value)
        append.commit()
        self.rows[self._head(branch)] = before | {row}

    def _overwrite(self, branch: str) -> None:
        before, new = self._rows_of(branch), self._new_row()
        old = self._random.choice(sorted(before))
        self._table.newOverwrite().deleteFile(self._files[old]).addFile(self._files[new]).toBranch(branch).commit()
        self.rows[self._head(branch)] = before - {old} | {new}

    def _stream(self, _: str) -> None:
        if self.marker is None:
            self._append("main", self._random.choice(MARKERS))
            self.marker = self._head("main")

    def _stage(self, _: str) -> None:
        row = self._new_row()
        self._table.newAppend().appendFile(self._files[row]).stageOnly().commit()
        (staged,) = {snapshot["snapshot-id"] for snapshot in self._current()["snapshots"]} - self.rows.keys()
        self.rows[staged] = self._rows_of("main") | {row}
        self._staged[staged] = row

    def _publish(self, _: str) -> None:
        """If main has moved, a second snapshot adds the staged one's file."""
        if self._staged:
            staged, row = self._staged.popitem()
            before = self._rows_of("main")
            self._table.manageSnapshots().cherrypick(staged).commit()
            self.rows[self._head("main")] = before | {row}

    def _roll_back(self, _: str) -> None:
        if parent := self._table.currentSnapshot().parentId():
            self._table.manageSnapshots().rollbackTo(parent).commit()

    def _branch(self, _: str) -> None:
        random, name = self._random, f"branch{len(self._branches)}"
        change = self._table.manageSnapshots().createBranch(name, random.choice(list(self.rows)))
        self._branches.append(name)
        if random.random() < 0.5:
            change.setMaxRefAgeMs(name, self._limit())
        if random.random() < 0.5:
            change.setMinSnapshotsToKeep(random.choice(self._branches), random.randint(1, 4))
        if random.random() < 0.5:
            change.setMaxSnapshotAgeMs(random.choice(self._branches), self._limit())
        change.commit()

    def _tag(self, _: str) -> None:
        name = f"tag{self._random.getrandbits(32)}"
        change = self._table.manageSnapshots().createTag(name, self._random.choice(list(self.rows)))
        if self._random.random() < 0.5:
            change.setMaxRefAgeMs(name, self._limit())
        change.commit()

    def _current(self) -> Any:
        version = (self._directory / "metadata" / "version-hint.text").read_text()
        return json.loads((self._directory / "metadata" / f"v{version}.metadata.json").read_text())

    def _backdated(self) -> Any:
        random, metadata, now = self._random, self._current(), _now()
        youngest = random.choice([0, 0, 130])
        ages = sorted(random.sample(range(youngest, 300), len(self.rows)), reverse=True)
        if random.random() < 0.25:
            # One writer's clock was wrong, so its snapshot is out of order.
            ages[random.randrange(len(ages))] = random.randrange(300)
        times = {snapshot: now - age * HOUR - HOUR // 2 for snapshot, age in zip(self.rows, ages, strict=True)}
        for snapshot in metadata["snapshots"]:
            snapshot["timestamp-ms"] = times[snapshot["snapshot-id"]]
        latest = 0
        for entry in metadata["snapshot-log"]:
            latest = max(latest, times[entry["snapshot-id"]])
            entry["timestamp-ms"] = latest
        return metadata


def _now() -> int:
    return time.time_ns() // 1_000_000
