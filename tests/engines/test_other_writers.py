"""Optimize and cleanup run in a loop, while other people's engines write to the same table of their own catalog."""

import itertools
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from random import Random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.exceptions import CommitFailedException
from pyiceberg.transforms import IdentityTransform

from harness.audit import DATA, local
from harness.writer import Writer

pytestmark = pytest.mark.long

TABLE = "db.events"
SCHEMA = pa.schema([("id", pa.int64()), ("shard", pa.int64())])
RUNS = 50


@contextmanager
def looping(*steps):
    """Repeats each step in a thread of its own until the block ends, and then raises what any of them raised."""
    stop = threading.Event()

    def repeat(step):
        while not stop.is_set():
            step()

    with ThreadPoolExecutor(len(steps)) as threads:
        loops = [threads.submit(repeat, step) for step in steps]
        try:
            yield
        finally:
            stop.set()
            for loop in loops:
                loop.result()


class Writers:
    """PyIceberg's appends and deletes, and the ids of those that the catalog acknowledged."""

    def __init__(self, lake):
        self.lake = lake
        self.appended = []
        self.deleted = set()
        self.refusals = []
        self._batches = itertools.count()

    def appender(self, seed):
        catalog, random = self.lake.connect(), Random(seed)

        def append():
            time.sleep(random.uniform(0, 1))
            batch = next(self._batches)
            ids = list(range(batch * 10, batch * 10 + 10))
            rows = pa.table([ids, [n % 2 for n in ids]], schema=SCHEMA)
            if self._commit(lambda: catalog.load_table(TABLE).append(rows)):
                self.appended += ids

        return append

    def deleter(self, seed):
        catalog, random = self.lake.connect(), Random(seed)

        def delete():
            time.sleep(random.uniform(0, 1))
            # Each deleter has a shard to itself, so the row is still there.
            live = [n for n in self.appended if n % 2 == seed % 2 and n not in self.deleted]
            if live:
                row = random.choice(live)
                if self._commit(lambda: catalog.load_table(TABLE).delete(f"id = {row}")):
                    self.deleted.add(row)

        return delete

    def _commit(self, write):
        try:
            write()
        except CommitFailedException as refusal:
            self.refusals.append(refusal)
            return False
        return True


@pytest.mark.parametrize(("catalog", "store"), [("sqlite", "disk"), ("rest", "disk"), ("glue", "s3")])
def test_no_acknowledged_write_is_lost(new_lake, record_property, catalog, store):
    lake = new_lake(catalog, store)
    commands = lake.by_file()
    with lake.catalog.create_table(TABLE, SCHEMA).update_spec() as spec:
        spec.add_identity("shard")
    writers = Writers(lake)
    outcomes = Counter()
    expired = 0

    with looping(writers.appender(0), writers.appender(1), writers.deleter(2), writers.deleter(3)):
        for run in range(RUNS):
            # A run with nothing to merge would race with nobody.
            seen, deadline = len(writers.appended), time.monotonic() + 60
            while len(writers.appended) == seen:
                assert time.monotonic() < deadline, "no append lands"
                time.sleep(0.01)
            outcomes[commands.outcome("optimize", TABLE)["outcome"]] += 1
            if run % 10 == 4:
                assert not commands.outcome("cleanup", TABLE, "--orphans", "--confirm").get("snapshots_expired")
            if run % 10 == 9:
                # No write lasts for so many commits, so none loses the snapshot that it began from.
                cleanup = commands.outcome("cleanup", TABLE, "--older-than", "0s", "--retain-last", "25", "--confirm")
                expired += cleanup.get("snapshots_expired", 0)

    counts = {"appends": len(writers.appended) // 10, "deletes": len(writers.deleted), "refused": len(writers.refusals)}
    record_property("counts", counts | outcomes | {"expired": expired})
    found = lake.catalog.load_table(TABLE).scan().to_arrow()["id"].to_pylist()
    assert sorted(found) == sorted(set(writers.appended) - writers.deleted)
    commands.run("verify", "--deep")
    assert outcomes["optimized"] >= RUNS / 2, outcomes
    assert writers.deleted and writers.refusals, counts


def test_a_table_is_sorted_under_a_position_delete_every_100_ms(new_lake, record_property):
    lake, random, appends, rows = new_lake("sqlite", "disk"), Random(0), 20, 100_000
    table = lake.catalog.create_table(TABLE, SCHEMA, properties={"write.target-file-size-bytes": str(1 << 20)})
    with table.update_sort_order() as order:
        order.asc("id", IdentityTransform())
    for first in range(appends):
        ids = range(first, appends * rows, appends)
        table.append(pa.table([ids, [random.randrange(10**9) for _ in ids]], schema=SCHEMA))
    table, deleted, landed = lake.connect().load_table(TABLE), set(), threading.Event()

    def data_files():
        manifests = [m for m in table.refresh().current_snapshot().manifests(table.io) if m.content == DATA]
        return [entry.data_file for manifest in manifests for entry in manifest.fetch_manifest_entry(table.io)]

    def delete():
        began, file = time.monotonic(), random.choice(data_files())
        position, writer = random.randrange(file.record_count), Writer(table)
        row = pq.read_table(local(file.file_path), columns=["id"])["id"][position].as_py()
        with suppress(CommitFailedException):
            writer.commit(table.spec(), [[writer.position_deletes(file, [position])]])
            deleted.add(row)
            landed.set()
        time.sleep(max(0, began + 0.1 - time.monotonic()))

    with looping(delete):
        assert landed.wait(60)
        outcome = lake.by_file().outcome("optimize", TABLE)

    record_property("deletes", len(deleted))
    assert outcome["outcome"] == "optimized", outcome
    files = [pq.read_table(local(file.file_path))["id"].to_pylist() for file in data_files()]
    in_order = [row for ids in sorted(files) for row in ids]
    assert len(files) > 1 and in_order == sorted(in_order)
    assert any(row in deleted for row in in_order), "no delete was left to carry over"
    assert sorted(table.scan().to_arrow()["id"].to_pylist()) == [n for n in range(appends * rows) if n not in deleted]


def test_the_glue_stand_in_refuses_a_stale_version(new_lake):
    """Otherwise a commit that ignored versions would be no worse there than one that heeds them."""
    lake = new_lake("glue", "disk")
    lake.catalog.create_table(TABLE, SCHEMA)
    glue = lake.catalog.glue
    version = glue.get_table(DatabaseName="db", Name="events")["Table"]["VersionId"]
    glue.update_table(DatabaseName="db", TableInput={"Name": "events"}, VersionId=version)

    with pytest.raises(glue.exceptions.ConcurrentModificationException):
        glue.update_table(DatabaseName="db", TableInput={"Name": "events"}, VersionId=version)


def create_events(spark, mode, quiet_seconds):
    spark.sql(f"""
        CREATE TABLE events (id BIGINT, region STRING, hits INT) USING iceberg PARTITIONED BY (region)
        TBLPROPERTIES (
            'write.merge.mode' = '{mode}', 'write.delete.mode' = '{mode}',
            'graphkeep.quiet-seconds' = '{quiet_seconds}')""")


def insert_events(spark, batch):
    """Adds a file to each of two partitions: even ids are hot, and odd ones cold."""
    ids = f"range({batch * 10}, {batch * 10 + 10}, 1, 1)"
    spark.sql(f"INSERT INTO events SELECT id, if(id % 2 = 0, 'hot', 'cold'), 0 FROM {ids}")


@pytest.mark.parametrize("mode", ["copy-on-write", "merge-on-read"])
def test_a_merge_never_fails_within_the_quiet_period(new_lake, spark_session, record_property, mode):
    lake, spark, rounds = new_lake("rest", "disk"), spark_session, 12
    commands = lake.by_file()
    spark.attach(lake)
    create_events(spark, mode, quiet_seconds=3600)
    outcomes = Counter()

    def write(batch):
        insert_events(spark, batch)
        spark.sql("""
            MERGE INTO events t USING (SELECT 0 AS id) s ON t.region = 'hot' AND t.id = s.id
            WHEN MATCHED THEN UPDATE SET hits = hits + 1""")

    def optimize():
        outcomes[commands.outcome("optimize", TABLE)["outcome"]] += 1

    def data_files(region):
        return [file for file in lake.snapshot(TABLE).files() if region in file.partition and file.content == DATA]

    write(0)
    with looping(optimize):
        for batch in range(1, rounds):
            write(batch)
    optimize()

    record_property("runs", dict(outcomes))
    assert outcomes["optimized"] >= rounds / 2, outcomes
    assert len(data_files("cold")) == 1
    assert len(data_files("hot")) >= rounds
    rows = [(n, rounds if n == 0 else 0) for n in range(rounds * 10)]
    assert sorted(spark.sql("SELECT id, hits FROM events")) == rows

    spark.sql("ALTER TABLE events SET TBLPROPERTIES ('graphkeep.quiet-seconds' = '0')")
    lake.optimize_and_audit(commands, TABLE)
    assert len(data_files("hot")) == 1
    assert sorted(spark.sql("SELECT id, hits FROM events")) == rows


def test_no_row_returns_that_spark_deleted_by_position(new_lake, spark_session, record_property):
    """With no quiet period a DELETE may be refused, but one that is acknowledged holds."""
    lake, spark, rounds = new_lake("rest", "disk"), spark_session, 20
    commands = lake.by_file()
    spark.attach(lake)
    create_events(spark, "merge-on-read", quiet_seconds=0)
    outcomes, random, deleted = Counter(), Random(0), set()

    def optimize():
        time.sleep(random.uniform(0, 1.5))
        outcomes[commands.outcome("optimize", TABLE)["outcome"]] += 1

    with looping(optimize):
        for batch in range(rounds):
            insert_events(spark, batch)
            try:
                spark.sql(f"DELETE FROM events WHERE id = {batch * 5}")
                deleted.add(batch * 5)
            except Exception as refusal:
                assert "ValidationException" in str(refusal), refusal

    record_property("counts", {"deletes": len(deleted)} | outcomes)
    assert deleted and outcomes["optimized"], outcomes
    assert sorted(spark.sql("SELECT id FROM events")) == [(n,) for n in range(rounds * 10) if n not in deleted]
    commands.run("verify", "--deep")
