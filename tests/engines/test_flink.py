"""Flink upserts with equality deletes, and finds its place again after an optimize and a cleanup."""

from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.transforms import BucketTransform
from pyiceberg.types import LongType, NestedField

from harness import flink
from harness.audit import DATA, EQUALITY_DELETES
from harness.checks import optimize_and_audit, snapshot


def newest_version(rows):
    """Checks that the rows are those that an unbroken stream of upserts leaves, and returns its last number."""
    last = max(version for _, version in rows)
    assert sorted(rows) == sorted((n % flink.KEYS, n) for n in range(max(0, last + 1 - flink.KEYS), last + 1))
    return last


def test_upserts_go_on_from_a_savepoint(request, graph, tmp_path):
    columns = [NestedField(1, "id", LongType(), required=True), NestedField(2, "version", LongType())]
    spec = PartitionSpec(PartitionField(1, 1000, BucketTransform(2), "bucket"))
    table = graph.catalog.create_table("db.upserts", Schema(*columns, identifier_field_ids=[1]), partition_spec=spec)

    def maintain_and_read():
        assert EQUALITY_DELETES in {file.content for file in snapshot(graph, "upserts").files()}
        optimize_and_audit(graph, "upserts")
        assert {file.content for file in snapshot(graph, "upserts").files()} == {DATA}
        graph.cleanup()
        graph.assert_sound()
        return [(row["id"], row["version"]) for row in table.refresh().scan().to_arrow().to_pylist()]

    savepoint = flink.upsert(graph, "upserts", tmp_path)
    stopped_at = newest_version(maintain_and_read())

    # The savepoint holds a commit that has landed. Only the marker in its snapshot keeps Flink from making it again.
    flink.upsert(graph, "upserts", tmp_path, savepoint)
    spark = request.getfixturevalue("spark")
    rows = spark.sql("SELECT id, version FROM upserts")
    assert newest_version(rows) > stopped_at
    assert sorted(maintain_and_read()) == sorted(rows)
    assert sorted(spark.sql("SELECT id, version FROM upserts")) == sorted(rows)
