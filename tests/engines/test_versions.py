"""Spark writes tables of format versions 1 and 3, and of Avro files, and judges them once they are maintained."""

import json
from functools import partial

import pytest

from harness.lake import KEEP_ONLY_HEADS

MERGE_ON_READ = ", ".join(f"'write.{verb}.mode' = 'merge-on-read'" for verb in ("delete", "update", "merge"))
FILTERS = ("id = 7", "id > 140", "name < 'n2'", "day = DATE '2024-01-02'", "score IS NULL")


class Maintained:
    """Runs Graphkeep on the table t, in a graph or in Iceberg's reference REST server."""

    def __init__(self, graph=None, lake=None):
        self.graph, self.lake = graph, lake

    def optimize(self, joined=True):
        if self.graph:
            assert (self.graph.optimize("t").tables["t"].arrow_fallbacks == 0) == joined
        else:
            outcome = self.lake.by_file().outcome("optimize", "db.t")
            assert outcome["outcome"] == "optimized"
            assert (not outcome.get("arrow_fallbacks")) == joined

    def cluster(self):
        flags = ("--cluster-by", "name,id", "--all")
        if self.graph:
            self.graph.rewrite("t", *flags)
        else:
            assert self.lake.by_file().outcome("rewrite", "db.t", *flags)["outcome"] == "optimized"

    def clean_and_verify(self):
        if self.graph:
            self.graph.cleanup()
            self.graph.assert_sound("t")
        else:
            self.lake.by_file().outcome("cleanup", "db.t", *KEEP_ONLY_HEADS, "--confirm")
            self.lake.by_file().run("verify", "--deep")


@pytest.fixture(params=["graph", pytest.param("lake", marks=pytest.mark.long)])
def maintained(request, spark_session):
    if request.param == "graph":
        graph = request.getfixturevalue("graph")
        spark_session.use(graph)
        return Maintained(graph=graph)
    lake = request.getfixturevalue("new_lake")("rest", "disk")
    spark_session.attach(lake)
    return Maintained(lake=lake)


def create(spark, version, more=""):
    columns = "id BIGINT, name STRING, score DOUBLE, day DATE"
    properties = f"'format-version' = '{version}'" + (f", {more}" if more else "")
    spark.sql(f"CREATE TABLE t ({columns}) USING iceberg PARTITIONED BY (day) TBLPROPERTIES ({properties})")


def rows(first, end):
    day = "date_add(DATE '2024-01-01', CAST(id % 2 AS INT)) AS day"
    return f"SELECT id, concat('n', id % 7) AS name, nullif(id / 2, 4) AS score, {day} FROM range({first}, {end})"


def churn(spark, first):
    spark.sql(f"INSERT INTO t {rows(first, first + 50)}")
    spark.sql(f"DELETE FROM t WHERE id % 11 = {first % 11}")
    spark.sql(f"UPDATE t SET score = {first} WHERE id % 13 = {first % 13}")
    source = rows(first + 40, first + 60)
    spark.sql(
        f"MERGE INTO t USING ({source}) s ON t.id = s.id "
        "WHEN MATCHED THEN UPDATE SET name = 'merged' WHEN NOT MATCHED THEN INSERT *"
    )


def answers(spark, columns="*", more=()):
    return [spark.sql(f"SELECT {columns} FROM t WHERE {where} ORDER BY id") for where in ("true", *FILTERS, *more)]


@pytest.mark.parametrize("first_version", [pytest.param(3, marks=pytest.mark.long), 2])
def test_every_row_keeps_its_lineage(maintained, spark_session, first_version):
    spark, with_lineage = spark_session, "*, _row_id, _last_updated_sequence_number"
    create(spark, first_version, MERGE_ON_READ)
    churn(spark, 0)
    spark.sql("ALTER TABLE t SET TBLPROPERTIES ('format-version' = '3')")
    churn(spark, 100)
    before = answers(spark, with_lineage)
    for step in (maintained.optimize, maintained.cluster, maintained.clean_and_verify):
        step()
        assert answers(spark, with_lineage) == before
    assert spark.sql("SELECT count(*) FROM db.t.delete_files") == [(0,)]

    ids = dict(spark.sql("SELECT id, _row_id FROM t"))
    churn(spark, 200)
    after = dict(spark.sql("SELECT id, _row_id FROM t"))
    assert len(set(after.values())) == len(after)
    assert all((key in ids and ids[key] == value) or value not in ids.values() for key, value in after.items())
    assert all(after[key] == ids[key] for key in after.keys() & ids.keys())


@pytest.mark.long
def test_spark_reads_and_extends_a_vector_that_graphkeep_wrote(maintained, spark_session):
    spark = spark_session
    create(spark, 2, f"{MERGE_ON_READ}, 'write.target-file-size-bytes' = '4096'")
    spark.sql(f"INSERT INTO t {rows(0, 1800)}")
    spark.sql("DELETE FROM t WHERE id IN (5, 6, 900)")
    spark.sql("ALTER TABLE t SET TBLPROPERTIES ('format-version' = '3')")
    before = answers(spark)
    maintained.optimize()
    maintained.clean_and_verify()
    assert spark.sql("SELECT DISTINCT file_format FROM db.t.delete_files") == [("PUFFIN",)]
    assert answers(spark) == before
    spark.sql("DELETE FROM t WHERE id = 8")
    assert spark.sql("SELECT count(*) FROM t") == [(1796,)]


def test_version_1_stays_version_1_and_keeps_its_statistics(maintained, spark_session):
    spark = spark_session
    create(spark, 1)
    churn(spark, 0)
    spark.sql(f"INSERT INTO t {rows(100, 150)}")
    spark.sql("CALL system.compute_table_stats('db.t')")
    before = answers(spark)
    maintained.optimize()
    maintained.clean_and_verify()
    assert answers(spark) == before
    catalog = maintained.graph.catalog if maintained.graph else maintained.lake.catalog
    metadata = json.loads(catalog.load_table("db.t").metadata.model_dump_json())
    assert metadata["format-version"] == 1
    assert [file["snapshot-id"] for file in metadata["statistics"]] == [metadata["current-snapshot-id"]]
    churn(spark, 200)
    spark.sql("CALL system.rewrite_data_files(table => 'db.t', options => map('rewrite-all', 'true'))")


RICH_COLUMNS = {
    "yes": ("BOOLEAN", "id % 3 = 0"),
    "ratio": ("FLOAT", "CAST(elt(CAST(id % 4 + 1 AS INT), 'NaN', '-0.0', '0.1', '-Infinity') AS FLOAT)"),
    "price": ("DECIMAL(9, 0)", "CAST(id - 75 AS DECIMAL(9, 0))"),
    "`größe 1`": ("DECIMAL(38, 10)", "CAST(-1234567890123456789012345.5 * (id - 3) AS DECIMAL(38, 10))"),
    "at": ("TIMESTAMP", "timestamp_micros(id * 1000000007 - 5)"),
    "local": ("TIMESTAMP_NTZ", "CAST(timestamp_micros(id) AS TIMESTAMP_NTZ)"),
    "raw": ("BINARY", "if(id % 5 = 0, NULL, CAST(repeat('é', CAST(id % 3 AS INT)) AS BINARY))"),
    "items": ("ARRAY<STRUCT<n: INT>>", "slice(array(struct(1), NULL, struct(NULL)), 1, CAST(id % 4 AS INT))"),
    "tags": ("MAP<STRING, INT>", "if(id % 7 = 0, NULL, map('z', 1, 'a', NULL, 'm', 3))"),
    "codes": ("MAP<INT, ARRAY<STRING>>", "map(9, array('x'), 2, array())"),
}


@pytest.mark.parametrize(
    ("version", "wanted", "codec"),
    [
        (2, "avro", "gzip"),
        *(pytest.param(*c, marks=pytest.mark.long) for c in [(3, "avro", "zstd"), (2, "parquet", "snappy")]),
    ],
)
def test_avro_files_are_rewritten_in_the_format_that_the_table_asks_for(
    maintained, spark_session, version, wanted, codec
):
    spark = spark_session
    create(spark, version, f"{MERGE_ON_READ}, 'write.avro.compression-codec' = '{codec}'")
    spark.sql(f"INSERT INTO t {rows(1000, 1010)}")
    if codec == "snappy":
        spark.sql("ALTER TABLE t SET TBLPROPERTIES ('write.parquet.bloom-filter-enabled.column.ratio' = 'true')")
    spark.sql("ALTER TABLE t SET TBLPROPERTIES ('write.format.default' = 'avro')")
    churn(spark, 0)
    spark.sql(f"ALTER TABLE t ADD COLUMNS ({', '.join(f'{name} {kind}' for name, (kind, _) in RICH_COLUMNS.items())})")
    values = ", ".join(value for _, value in RICH_COLUMNS.values())
    spark.sql(f"INSERT INTO t SELECT *, {values} FROM ({rows(100, 160)})")
    spark.sql("DELETE FROM t WHERE id IN (101, 150)")
    spark.sql("ALTER TABLE t RENAME COLUMN raw TO bytes")
    spark.sql(f"ALTER TABLE t SET TBLPROPERTIES ('write.format.default' = '{wanted}')")

    def read():
        columns = "to_json(struct(*))" + (", _row_id, _last_updated_sequence_number" if version == 3 else "")
        filters = ("isnan(ratio)", "ratio = 0", "price < 30", "at > TIMESTAMP '1970-01-02'", "bytes IS NULL")
        return answers(spark, columns, filters)

    before = read()
    assert all(before)
    for step in (partial(maintained.optimize, joined=False), maintained.cluster, maintained.clean_and_verify):
        step()
        assert read() == before
        assert spark.sql("SELECT file_format, count(*) FROM db.t.files GROUP BY 1") == [(wanted.upper(), 2)]


VARIANTS = ['{"a": 1, "b": [1.5, "x"]}', '{"a": "text"}', "null", "7", '{"a": 2, "c": {"d": null}}']
# Spark shreds only what most rows have in common.
REGULAR = [json.dumps({"a": n, "e": f"e{n}", "f": [n / 4]}) for n in range(60)]


@pytest.mark.long
@pytest.mark.parametrize("shredded", ["false", "true"])
def test_variants_and_unknowns_keep_their_values(graph, spark, shredded):
    properties = "'format-version' = '3'"
    spark.sql(f"SET `spark.sql.iceberg.shred-variants` = {shredded}")
    columns = "id BIGINT, nothing VOID, name STRING, v VARIANT, s STRUCT<n: INT, w: VARIANT>"
    spark.sql(f"CREATE TABLE t ({columns}) USING iceberg TBLPROPERTIES ({properties})")
    for batch in range(3):
        values = [f"parse_json('{text}')" for text in REGULAR * 2 + VARIANTS[batch:]] + ["NULL"]
        literals = [f"({200 * batch + i}, NULL, 'n{i}', {v}, struct({i}, {v}))" for i, v in enumerate(values)]
        spark.sql(f"INSERT INTO t SELECT /*+ COALESCE(1) */ * FROM (VALUES {', '.join(literals)})")

    def read():
        selected = "id, nothing, to_json(v), v IS NULL, schema_of_variant(v), to_json(s.w), _row_id"
        filters = ("true", "v IS NULL", "try_variant_get(v, '$.a', 'int') = 2", "nothing IS NULL")
        return [spark.sql(f"SELECT {selected} FROM t WHERE {where} ORDER BY id") for where in filters]

    spark.sql("RESET `spark.sql.iceberg.shred-variants`")
    before = read()
    assert graph.optimize("t").tables["t"].arrow_fallbacks == (3 if shredded == "true" else 0)
    assert read() == before
    graph.rewrite("t", "--cluster-by", "name,id", "--all")
    assert read() == before


@pytest.mark.long
def test_columns_added_with_defaults_keep_them(graph, spark):
    create(spark, 3)
    spark.sql("ALTER TABLE t ADD COLUMN s STRUCT<n: INT>")
    for first in (0, 100):
        spark.sql(f"INSERT INTO t SELECT *, if(id % 3 = 0, NULL, struct(1)) FROM ({rows(first, first + 50)})")
    # Spark's SQL cannot give a default, so this is Iceberg's own Java.
    java = spark.session._jvm
    iceberg = java.org.apache.iceberg
    table = iceberg.spark.Spark3Util.loadIcebergTable(spark.session._jsparkSession, "t")
    types, literal = iceberg.types.Types, iceberg.expressions.Expressions.lit
    update = table.updateSchema().addRequiredColumn("level", types.IntegerType.get(), literal(4))
    update = update.addColumn("since", types.DateType.get(), literal("2020-02-29"))
    update = update.addColumn("price", types.DecimalType.of(9, 2), literal(java.java.math.BigDecimal("12.30")))
    update.addColumn("s", "tag", types.StringType.get(), literal("old")).commit()
    spark.sql(f"INSERT INTO t SELECT *, struct(2, NULL), 5, NULL, NULL FROM ({rows(200, 210)})")

    def read():
        filters = ("true", "id > 140")
        return [spark.sql(f"SELECT *, _row_id FROM t WHERE {where} ORDER BY id") for where in filters]

    before = read()
    assert before[0][1][4:6] == ((1, "old"), 4)
    graph.optimize("t")
    graph.assert_sound("t")
    assert read() == before
    assert spark.sql("SELECT count(*) FROM t WHERE level = 4 AND since = DATE '2020-02-29'") == [(100,)]


@pytest.mark.long
def test_shapes_keep_their_values(graph, spark):
    columns = "id BIGINT, g GEOMETRY(4326), h GEOGRAPHY(4326)"
    spark.sql(f"CREATE TABLE t ({columns}) USING iceberg TBLPROPERTIES ('format-version' = '3')")
    for n in range(3):
        point = f"X'0101000000000000000000F03F00000000000{n}0040'"
        spark.sql(f"INSERT INTO t SELECT {n}, ST_SetSrid(ST_GeomFromWKB({point}), 4326), ST_GeogFromWKB({point})")
    query = "SELECT id, ST_AsBinary(g), ST_AsBinary(h), _row_id FROM t ORDER BY id"
    before = spark.sql(query)
    assert graph.optimize("t").tables["t"].arrow_fallbacks == 0
    graph.assert_sound("t")
    assert spark.sql(query) == before


@pytest.mark.long
def test_variants_keep_their_values_in_avro(graph, spark):
    properties = "'format-version' = '3', 'write.format.default' = 'avro'"
    spark.sql(f"CREATE TABLE t (id BIGINT, nothing VOID, v VARIANT) USING iceberg TBLPROPERTIES ({properties})")
    for number, text in enumerate(VARIANTS):
        spark.sql(f"INSERT INTO t VALUES ({number}, NULL, parse_json('{text}')), (-{number} - 1, NULL, NULL)")
    query = "SELECT id, nothing, to_json(v), v IS NULL, _row_id FROM t ORDER BY id"
    before = spark.sql(query)
    graph.optimize("t")
    graph.assert_sound("t")
    assert spark.sql(query) == before
