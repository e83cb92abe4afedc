"""Spark writes into Iceberg's reference REST server, and Graphkeep maintains the tables there."""

from contextlib import nullcontext

import pytest

from harness.audit import DATA, POSITION_DELETES
from harness.lake import KEEP_ONLY_HEADS, named_by_snapshots, stored_for_snapshots
from test_spark_and_trino import written_by_spark


@pytest.mark.parametrize(
    ("store", "form"),
    [
        ("disk", "direct"),
        pytest.param("s3", "direct", marks=pytest.mark.long),
        pytest.param("s3", "served", marks=pytest.mark.long),
    ],
)
def test_spark_and_trino_read_the_same_and_spark_writes_on(
    new_lake, spark_session, trino_server, record_property, store, form
):
    lake = new_lake("rest", store)
    spark, engines = spark_session, [spark_session, trino_server]
    for engine in engines:
        engine.attach(lake)
    orders = written_by_spark(spark, "merge-on-read")
    name = f"db.{orders.name}"

    def maintain_and_read(commands):
        assert {file.content for file in lake.snapshot(name).files()} == {DATA, POSITION_DELETES}
        answers = [engine.scan(orders.name) for engine in engines]
        before = lake.store.files()

        lake.optimize_and_audit(commands, name)
        assert commands.outcome("cleanup", name, *KEEP_ONLY_HEADS, "--confirm")["outcome"] == "optimized"

        after = lake.store.files()
        record_property("files", (len(before), len(after)))
        record_property("bytes", (sum(before.values()), sum(after.values())))
        assert sum(after.values()) < sum(before.values())
        assert {file.content for file in lake.snapshot(name).files()} == {DATA}
        table = lake.catalog.load_table(name)
        assert stored_for_snapshots(lake.store, table) == named_by_snapshots(table)
        assert [engine.scan(orders.name) for engine in engines] == answers
        for engine in engines:
            orders.check(engine)

    with lake.served() if form == "served" else nullcontext(lake.by_file()) as commands:
        maintain_and_read(commands)
        orders.insert(spark, range(80, 90), "again")
        orders.delete(spark, 11)
        orders.merge(spark, [1, 7, 81])
        maintain_and_read(commands)
