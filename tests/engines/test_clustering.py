"""Sorting, clustering and moving rows, judged by other engines' own planning and answers."""

from random import Random

import pyarrow as pa
import pytest
from pyiceberg.expressions import EqualTo
from pyiceberg.transforms import BucketTransform, IdentityTransform

from harness.checks import snapshot
from harness.filters import filters_for
from harness.graphkeep import NAMESPACE
from harness.random_tables import mixed_table
from harness.readers import Examiner, PyIcebergReader, SQLReader

COUNTRIES = ["BR", "CN", "DE", "FR", "GB", "IN", "JP", "MX", "NG", "US"]


def fill(graph, name, draw, appends, rows):
    """Appends rows of two drawn keys and some noise. Returns the table, and the keys of some of its rows."""
    random, probes = Random(7), []
    for _ in range(appends):
        keys = [draw(random) for _ in range(rows)]
        batch = pa.table({"a": [a for a, _ in keys], "b": [b for _, b in keys], "c": [random.random() for _ in keys]})
        table = graph.catalog.create_table_if_not_exists((NAMESPACE, name), batch.schema)
        table.append(batch)
        probes += keys[:4]
    return table, probes


def target_for(table, files):
    return sum(task.file.file_size_in_bytes for task in table.scan().plan_files()) // files


def planned_by_pyiceberg(table, column, value):
    return len(list(table.refresh().scan(row_filter=EqualTo(column, value)).plan_files()))


def shares_planned_by_spark(spark, table, probes):
    """For each probe's value of each key, the share of the table's files that Iceberg's Java library plans."""
    java = spark.session._jvm.org.apache.iceberg
    loaded = java.spark.Spark3Util.loadIcebergTable(spark.session._jsparkSession, table)
    count = java.relocated.com.google.common.collect.Iterables.size
    filters = [java.expressions.Expressions.equal(*test) for probe in probes for test in zip("ab", probe, strict=True)]
    files = count(loaded.newScan().planFiles())
    return [count(loaded.newScan().filter(test).planFiles()) / files for test in filters]


@pytest.mark.long
def test_a_sort_order_leaves_one_country_in_few_files(graph):
    rows = 20_000
    table, _ = fill(graph, "sorted", lambda random: (random.choice(COUNTRIES), random.randrange(10**6)), 50, rows)
    with table.update_sort_order() as order:
        order.asc("a", IdentityTransform()).asc("b", IdentityTransform())
    table.transaction().set_properties({"write.target-file-size-bytes": target_for(table, 16)}).commit_transaction()

    graph.optimize("sorted")

    files, read = len(list(table.refresh().scan().plan_files())), planned_by_pyiceberg(table, "a", "JP")
    print(f"JP is in {read} of {files} files")
    assert 12 <= files <= 20
    assert read <= 3
    assert table.scan().count() == 50 * rows
    graph.assert_sound("sorted")


DRAWS = {
    "even": lambda random: (random.randrange(10**6), random.randrange(10**9)),
    "skewed": lambda random: (int(2 ** random.uniform(4, 30)), int(2 ** random.uniform(4, 60))),
    "prefixed": lambda random: (f"https://shop.example.com/items/{random.randrange(10**6)}", random.randrange(10**9)),
}


@pytest.mark.parametrize("keys", ["prefixed", *(pytest.param(k, marks=pytest.mark.long) for k in ("even", "skewed"))])
def test_clustering_prunes_on_either_column_and_no_worse_than_z_order(graph, spark, keys):
    ours, probes = fill(graph, "ours", DRAWS[keys], 8, 25_000)
    fill(graph, "theirs", DRAWS[keys], 8, 25_000)
    target = target_for(ours, 64)

    graph.rewrite("ours", "--cluster-by", "a,b", "--target-file-bytes", str(target))
    spark.sql(f"""CALL system.rewrite_data_files(table => '{NAMESPACE}.theirs', strategy => 'sort',
        sort_order => 'zorder(a, b)', options => map('target-file-size-bytes', '{target}', 'rewrite-all', 'true'))""")

    files = len(list(ours.refresh().scan().plan_files()))
    assert 56 <= files <= 72
    for probe in probes[::4]:
        assert max(planned_by_pyiceberg(ours, *test) for test in zip("ab", probe, strict=True)) <= files / 4
    shares, z_order = (shares_planned_by_spark(spark, table, probes) for table in ("ours", "theirs"))
    print(f"{keys}: {files} files; mean {sum(shares) / len(shares):.3f} and most {max(shares):.3f}, ", end="")
    print(f"against {sum(z_order) / len(z_order):.3f} and {max(z_order):.3f}")
    assert max(shares) <= 1 / 4
    assert sum(shares) <= sum(z_order)
    digest = "SELECT count(*), sum(CAST(xxhash64(a, b, c) AS DECIMAL(38))) FROM "
    assert spark.sql(digest + "ours") == spark.sql(digest + "theirs")


@pytest.mark.parametrize(
    "fields",
    [
        ["bucket(3, n)", "truncate(2, s)", "day(at)"],
        pytest.param(["truncate(10, n)", "bucket(3, s)", "hour(at)", "d"], marks=pytest.mark.long),
        pytest.param(["bucket(3, d)", "truncate(1, b)", "month(at)", "year(day)"], marks=pytest.mark.long),
        pytest.param(["truncate(50, d)", "bucket(3, b)", "bucket(2, at)", "day", "s"], marks=pytest.mark.long),
    ],
)
def test_rows_move_to_the_partitions_that_spark_gives_them(graph, spark, fields):
    columns = "n BIGINT, s STRING, d DECIMAL(9, 2), b BINARY, at TIMESTAMP, day DATE"
    rows = """VALUES (-11, 'añb', -1.28, X'00FF', TIMESTAMP '1969-12-31 23:59:59.999999', DATE '1969-12-31'),
        (0, '', 0, X'', TIMESTAMP '1970-01-01 00:00:00', DATE '1970-01-01'), (NULL, NULL, NULL, NULL, NULL, NULL),
        (9007199254740993, '😀😀😀', 1234567.89, X'FF', TIMESTAMP '2024-02-29 10:30:00', DATE '2024-02-29'),
        (-10, 'a', -0.5, X'61', TIMESTAMP '1901-01-01 00:00:00', DATE '1900-12-31')"""
    for table in ("ours", "theirs"):
        spark.sql(f"CREATE TABLE {table} ({columns}) USING iceberg")
    spark.sql(f"INSERT INTO ours {rows}")
    for table in ("ours", "theirs"):
        for field in fields:
            spark.sql(f"ALTER TABLE {table} ADD PARTITION FIELD {field}")
    spark.sql(f"INSERT INTO theirs {rows}")

    graph.rewrite("ours")

    placed = "SELECT to_json(struct(*, _partition)) FROM "
    assert sorted(spark.sql(placed + "ours")) == sorted(spark.sql(placed + "theirs"))


@pytest.mark.parametrize("number", [40, *(pytest.param(n, marks=pytest.mark.long) for n in range(41, 48))])
def test_a_rewrite_changes_no_answer_of_a_random_table(graph, spark, number):
    model = mixed_table(graph, 0, number, for_java=True)

    def rewrite(*flags):
        graph.rewrite(model.name, *flags)
        return snapshot(graph, model.name)

    check_rewrites(model, spark, rewrite, Random(number))


@pytest.mark.long
@pytest.mark.parametrize("number", range(48, 52))
def test_a_rewrite_changes_no_answer_in_an_attached_catalog(new_lake, spark_session, number):
    lake = new_lake("rest", "disk")
    spark_session.attach(lake)
    model = mixed_table(lake, 0, number, for_java=True)
    name = f"{NAMESPACE}.{model.name}"

    def rewrite(*flags):
        assert lake.by_file().outcome("rewrite", name, *flags)["outcome"] == "optimized"
        return lake.snapshot(name)

    check_rewrites(model, spark_session, rewrite, Random(number))


def check_rewrites(model, spark, rewrite, random):
    """Changes a table's spec, splits its files, and then clusters them."""
    schemas = model.table.schemas().values()
    has_time = any(str(schema.find_type(field_id)) == "time" for schema in schemas for field_id in schema.field_ids)
    readers = [PyIcebergReader()] if has_time else [PyIcebergReader(), SQLReader(spark)]
    columns = [field for field in model.table.schema().fields if field.field_type.is_primitive]
    bucket = BucketTransform(2)
    with model.table.update_spec() as spec:
        spec.add_field(next(c.name for c in columns if bucket.can_transform(c.field_type)), bucket, "moved")
    keys = ",".join(column.name for column in columns[-2:])
    filters = filters_for(model, random)

    for flags in (["--target-file-bytes", "4KiB"], ["--target-file-bytes", "2KiB", "--cluster-by", keys, "--all"]):
        assert rewrite(*flags).faults(foreign=set()) == []
        for reader in readers:
            assert Examiner(reader, model, filters).wrong_answers(set()) == []
