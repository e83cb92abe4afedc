"""What Spark's users do, around an optimize and a cleanup."""

import json
import subprocess
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from pyiceberg.schema import Schema
from pyiceberg.types import LongType, NestedField, UUIDType

from harness.audit import local
from harness.checks import optimize_and_audit, snapshot


def fragmented(spark, table, properties=None):
    """Makes a table of the ids 0 and 1, in two commits."""
    clause = f"TBLPROPERTIES ({properties})" if properties else ""
    spark.sql(f"CREATE TABLE {table} (id BIGINT) USING iceberg {clause}")
    for n in range(2):
        spark.sql(f"INSERT INTO {table} VALUES ({n})")


def ids(spark, source):
    return sorted(n for (n,) in spark.sql(f"SELECT id FROM {source}"))


def test_required_columns_take_no_fallback_to_arrow(graph, spark):
    spark.sql("CREATE TABLE t (id BIGINT NOT NULL, name STRING NOT NULL, score DOUBLE) USING iceberg")

    def insert(first, more=""):
        spark.sql(f"INSERT INTO t SELECT id, concat('n', id % 50), id / 2{more} FROM range({first}, {first + 1000})")

    def optimize():
        rows = spark.scan("t")
        assert optimize_and_audit(graph, "t").tables["t"].arrow_fallbacks == 0
        assert spark.scan("t") == rows

    insert(0)
    insert(1000)
    for file in snapshot(graph, "t").files():
        assert not pq.read_schema(local(file.path)).field("name").nullable
    optimize()

    insert(2000)
    spark.sql("ALTER TABLE t ADD COLUMN later INT")
    insert(3000, ", 7")
    optimize()


def test_show_create_table_runs_again(graph, spark):
    fragmented(spark, "t")
    graph.optimize("t")
    ((statement,),) = spark.sql("SHOW CREATE TABLE t")
    spark.sql("DROP TABLE t")

    spark.sql(statement)

    spark.sql("INSERT INTO t VALUES (5)")
    graph.cleanup()
    graph.assert_sound()
    assert ids(spark, "t") == [5]


def test_create_or_replace_outlives_an_optimize(graph, spark):
    fragmented(spark, "t")
    command, env = graph.command("optimize", "--json", tables=["t"]), graph.server.env
    # Spark loads the table, runs the query and then commits, so an optimize within the query lands between the two.
    spark.session.udf.register("run_optimize", lambda: subprocess.check_output(command, env=env, text=True))

    spark.sql("CREATE OR REPLACE TABLE t USING iceberg AS SELECT id, run_optimize() AS answer FROM range(7, 8, 1, 1)")

    ((n, answer),) = spark.sql("SELECT id, answer FROM t")
    assert n == 7
    assert json.loads(answer)["operation"]["outcome"]["tables"][0]["outcome"] == "optimized"
    spark.sql("INSERT INTO t VALUES (8, '')")
    optimize_and_audit(graph, "t")
    graph.cleanup()
    assert ids(spark, "t") == [7, 8]


def test_audit_branch_fast_forwards_after_an_optimize_of_all_tables(graph, spark):
    fragmented(spark, "t")
    fragmented(spark, "other")
    spark.sql("ALTER TABLE t CREATE BRANCH audit")
    spark.sql(f"INSERT INTO {graph.name}.db.t.branch_audit VALUES (2)")

    assert graph.optimize().tables["other"].outcome == "optimized"
    graph.cleanup()

    spark.sql("CALL system.fast_forward('db.t', 'main', 'audit')")
    assert ids(spark, "t") == [0, 1, 2]
    assert graph.optimize().tables["t"].outcome == "optimized"
    graph.assert_sound()
    assert ids(spark, "t") == [0, 1, 2]


def test_staged_snapshot_is_published_after_a_cleanup(graph, spark):
    fragmented(spark, "t", "'write.wap.enabled' = 'true', 'history.expire.max-snapshot-age-ms' = '86400000'")
    spark.sql("SET spark.wap.id = staged")
    try:
        spark.sql("INSERT INTO t VALUES (2)")
    finally:
        spark.sql("RESET spark.wap.id")

    graph.optimize("t")
    graph.cleanup()

    assert ids(spark, "t") == [0, 1]
    spark.sql("CALL system.publish_changes('db.t', 'staged')")
    assert ids(spark, "t") == [0, 1, 2]
    graph.assert_sound()


@pytest.mark.parametrize(
    "statement",
    ["DROP TABLE t PURGE", "CALL system.expire_snapshots('db.t', TIMESTAMP '9999-01-01 00:00:00', 1)"],
    ids=["purge", "expire_snapshots"],
)
def test_cleanup_goes_on_after_spark_deleted_files(graph, spark, statement):
    fragmented(spark, "t")
    fragmented(spark, "other")
    replaced = {name: [Path(local(file.path)) for file in snapshot(graph, name).files()] for name in ("t", "other")}
    graph.optimize("t", "other")
    spark.sql(statement)
    assert not any(path.exists() for path in replaced["t"])

    # The commits that this cleanup keeps name the files that Spark deleted.
    stray = replaced["other"][0].with_name("stray.parquet")
    stray.write_bytes(b"never committed")
    graph.cleanup(keep=100, may_fail=["t"])
    assert not stray.exists()

    graph.cleanup()
    assert not any(path.exists() for path in replaced["other"])
    graph.assert_sound()
    for _, name, _ in spark.sql("SHOW TABLES"):
        assert ids(spark, name) == [0, 1]


def test_uuid_partitions_on_both_sides_of_the_sign(graph, spark):
    schema = Schema(NestedField(1, "id", LongType()), NestedField(2, "key", UUIDType()))
    graph.catalog.create_table("db.t", schema).update_spec().add_identity("key").commit()
    keys = [f"{high}000000-0000-0000-{low}00-000000000001" for high in ("00", "7f", "80", "ff") for low in ("00", "80")]
    for first in (0, 100):
        spark.sql("INSERT INTO t VALUES " + ", ".join(f"({first + n}, '{key}')" for n, key in enumerate(keys)))

    def answers():
        return [ids(spark, f"t WHERE key = '{key}'") for key in keys]

    assert answers() == [[n, 100 + n] for n in range(len(keys))]
    optimize_and_audit(graph, "t")
    assert answers() == [[n, 100 + n] for n in range(len(keys))]


@pytest.mark.parametrize("zeros", [("-0.0", "0.0"), ("0.0", "-0.0")], ids=["negative first", "positive first"])
def test_double_partitions_of_both_zeros(graph, spark, zeros):
    spark.sql("CREATE TABLE t (id BIGINT, x DOUBLE) USING iceberg PARTITIONED BY (x)")
    for n, zero in enumerate(zeros * 2):
        spark.sql(f"INSERT INTO t VALUES ({n}, double('{zero}'))")

    def answers():
        tests = [f"t WHERE x {operator} double('{zero}')" for operator in ("=", "<=", ">=") for zero in zeros]
        return spark.scan("t"), [ids(spark, test) for test in tests]

    before = answers()
    assert all(before[1])
    optimize_and_audit(graph, "t")
    assert answers() == before


def test_bloom_filters_find_every_value(graph, spark):
    columns = {
        "id": "id * 7919",
        "small": "CAST(id * 31 AS INT)",
        "word": "md5(CAST(id AS STRING))",
        "raw": "unhex(md5(CAST(id AS STRING)))",
        "score": "id / 3",
        "price": "CAST(id * 1.01 AS DECIMAL(9, 2))",
        "wide": "CAST(id * 1.01 AS DECIMAL(30, 2))",
        "day": "date_add(DATE '2020-01-01', CAST(id AS INT))",
    }
    enabled = ", ".join(f"'write.parquet.bloom-filter-enabled.column.{name}' = 'true'" for name in columns)
    select = "SELECT " + ", ".join(f"{value} AS {name}" for name, value in columns.items())
    spark.sql(f"CREATE TABLE t USING iceberg TBLPROPERTIES ({enabled}) AS {select} FROM range(0, 6, 1, 1)")
    spark.sql(f"INSERT INTO t {select} FROM range(6, 12, 1, 1)")

    optimize_and_audit(graph, "t")

    (file,) = snapshot(graph, "t").files()
    group = pq.read_metadata(local(file.path)).row_group(0)
    assert all(group.column(index).to_dict()["bloom_filter_offset"] for index in range(len(columns)))
    for name, value in columns.items():
        # One value to a scan: a list of values would pass if the filter held any of them.
        constants = [value.replace("id", f"{n}L") for n in range(12)]
        branches = [f"SELECT id FROM t WHERE {name} = {constant}" for constant in constants]
        assert ids(spark, f"({' UNION ALL '.join(branches)})") == [n * 7919 for n in range(12)], name
