"""Spark and Trino write through the catalog, Graphkeep maintains their tables, and each reads what all three wrote."""

from dataclasses import dataclass

import duckdb
import pyarrow.parquet as pq
import pytest

from harness.audit import DATA, POSITION_DELETES, local
from harness.checks import optimize_and_audit, snapshot

REGIONS = ["", "north", "south", None]
FILTERS = {
    "region = 'north'": lambda row: row.region == "north",
    "region = ''": lambda row: row.region == "",
    "region IS NULL": lambda row: row.region is None,
    "id = 41": lambda row: row.id == 41,
    "id BETWEEN 25 AND 70": lambda row: 25 <= row.id <= 70,
    "amount < 0": lambda row: row.amount < 0,
    "note IS NULL": lambda row: row.note is None,
    "note >= 'merged'": lambda row: row.note is not None and row.note >= "merged",
}


@pytest.fixture
def graph(shared_graph):
    return shared_graph


@dataclass
class Order:
    id: int
    region: str | None
    amount: int
    note: str | None = None


def text(value):
    return "CAST(NULL AS VARCHAR(9))" if value is None else f"'{value}'"


class Orders:
    """A table that engines change by SQL, beside the rows that it must hold."""

    def __init__(self, name):
        self.name = name
        self.rows = {}

    def insert(self, engine, ids, note=None):
        new = [Order(n, REGIONS[n % 4], n * 10, note) for n in ids]
        last = f", {text(note)}" if note else ""
        rows = ", ".join(f"({row.id}, {text(row.region)}, {row.amount}{last})" for row in new)
        engine.sql(f"INSERT INTO {self.name} VALUES {rows}")
        self.rows.update((row.id, row) for row in new)

    def delete(self, engine, modulus):
        engine.sql(f"DELETE FROM {self.name} WHERE id % {modulus} = 0")
        self.rows = {n: row for n, row in self.rows.items() if n % modulus}

    def update(self, engine):
        engine.sql(f"UPDATE {self.name} SET amount = -amount WHERE region = 'north' AND id < 50")
        for row in self.rows.values():
            row.amount *= -1 if row.region == "north" and row.id < 50 else 1

    def merge(self, engine, ids):
        engine.sql(f"""
            MERGE INTO {self.name} t USING (SELECT * FROM (VALUES {", ".join(map(str, ids))}) v(id)) s ON t.id = s.id
            WHEN MATCHED THEN UPDATE SET note = 'merged'
            WHEN NOT MATCHED THEN INSERT (id, region, amount, note) VALUES (s.id, 'south', 1, 'new')""")
        for n in ids:
            if n in self.rows:
                self.rows[n].note = "merged"
            else:
                self.rows[n] = Order(n, "south", 1, "new")

    def check(self, engine):
        tests = {"true": lambda row: True, **FILTERS}
        branches = [f"SELECT {n}, id, region, amount, note FROM {self.name} WHERE {sql}" for n, sql in enumerate(tests)]
        answers = engine.sql(" UNION ALL ".join(branches))
        for number, (sql, matches) in enumerate(tests.items()):
            found = [Order(*row[1:]) for row in sorted(answers, key=lambda row: row[:2]) if row[0] == number]
            assert found == [row for _, row in sorted(self.rows.items()) if matches(row)], f"{engine.name}: {sql}"


def written_by_spark(spark, mode):
    orders = Orders(mode.replace("-", "_"))
    modes = ", ".join(f"'write.{verb}.mode' = '{mode}'" for verb in ("delete", "update", "merge"))
    columns = "id BIGINT NOT NULL, region STRING, cost INT, gone INT"
    spark.sql(f"CREATE TABLE {orders.name} ({columns}) USING iceberg PARTITIONED BY (region) TBLPROPERTIES ({modes})")
    evolution = ["RENAME COLUMN cost TO amount", "ALTER COLUMN amount TYPE BIGINT", "ADD COLUMN note STRING"]
    fill(spark, orders, evolution, "ADD PARTITION FIELD bucket(2, id)")
    return orders


def written_by_trino(trino):
    orders = Orders("by_trino")
    columns = "id BIGINT NOT NULL, region VARCHAR, cost INT, gone INT"
    trino.sql(f"CREATE TABLE {orders.name} ({columns}) WITH (partitioning = ARRAY['region'])")
    evolution = ["RENAME COLUMN cost TO amount", "ALTER COLUMN amount SET DATA TYPE BIGINT", "ADD COLUMN note VARCHAR"]
    fill(trino, orders, evolution, "SET PROPERTIES partitioning = ARRAY['region', 'bucket(id, 2)']")
    return orders


def fill(engine, orders, evolution, new_spec):
    engine.sql(f"ALTER TABLE {orders.name} DROP COLUMN gone")
    orders.insert(engine, range(20))
    orders.insert(engine, range(20, 40))
    for change in evolution:
        engine.sql(f"ALTER TABLE {orders.name} {change}")
    orders.insert(engine, range(40, 60), "evolved")
    orders.delete(engine, 7)
    engine.sql(f"ALTER TABLE {orders.name} {new_spec}")
    orders.insert(engine, range(60, 80), "new spec")
    orders.update(engine)
    orders.merge(engine, [2, 7, 61, 200])


def test_each_reads_and_writes_the_tables_of_both(graph, spark, trino):
    engines = [spark, trino]
    tables = [written_by_spark(spark, "copy-on-write"), written_by_spark(spark, "merge-on-read")]
    tables.append(written_by_trino(trino))
    names = [orders.name for orders in tables]
    has_deletes = [any(file.content == POSITION_DELETES for file in snapshot(graph, name).files()) for name in names]
    assert has_deletes == [False, True, True]

    def maintain_and_read():
        optimize_and_audit(graph, *names)
        assert graph.cleanup() > 0
        graph.assert_sound()
        for orders in tables:
            for engine in engines:
                orders.check(engine)

    maintain_and_read()
    for orders in tables:
        check_in_duckdb(graph, orders)

    for orders in tables:
        orders.insert(spark, range(80, 90), "again")
        orders.delete(trino, 5)
        orders.insert(trino, range(90, 100), "again")
        orders.delete(spark, 11)
        orders.merge(spark, [1, 5, 91])
    maintain_and_read()


def check_in_duckdb(graph, orders):
    """DuckDB reads the Parquet files themselves, and skips row groups by their footers."""
    files = snapshot(graph, orders.name).files()
    assert {file.content for file in files} == {DATA}
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with duckdb.connect(config=offline) as connection:
        paths = [local(file.path) for file in files]
        rows = connection.read_parquet(paths, union_by_name=True, hive_partitioning=False)
        for sql, matches in FILTERS.items():
            found = [n for (n,) in rows.filter(sql).select("id").fetchall()]
            assert sorted(found) == sorted(n for n, row in orders.rows.items() if matches(row)), f"duckdb: {sql}"


def test_names_with_a_space_and_a_plus(graph, spark, trino):
    """Trino's Iceberg library sends a space as +, and Spark's newer one as %20."""
    names = ["my table", "my+table", "a+b c"]
    for number, name in enumerate(names):
        spark.sql(f"CREATE TABLE `{name}` (id BIGINT) USING iceberg")
        for engine in (spark, trino):
            engine.sql(f"INSERT INTO {engine.quote(name)} VALUES ({number})")

    optimize_and_audit(graph, *names)

    for number, name in enumerate(names):
        for engine in (spark, trino):
            assert engine.sql(f"SELECT id FROM {engine.quote(name)}") == [(number,), (number,)]
    for name, engine in zip(names, (trino, spark, spark), strict=True):
        assert graph.catalog.table_exists(("db", name))
        engine.sql(f"DROP TABLE {engine.quote(name)}")
    assert not {name for _, name in graph.catalog.list_tables("db")} & set(names)


@pytest.mark.parametrize("codec", ["lz4", "zstd", "snappy", "gzip", "uncompressed"])
def test_each_reads_the_codec(graph, spark, trino, codec):
    table = f"in_{codec}"
    spark.sql(f"""
        CREATE TABLE {table} (id BIGINT, word STRING) USING iceberg
        TBLPROPERTIES ('write.parquet.compression-codec' = '{codec}')""")
    for first in (0, 20_000):
        spark.sql(f"INSERT INTO {table} SELECT id, concat('w', id % 999) FROM range({first}, {first + 20_000}, 1, 1)")
    (wanted,) = codecs(graph, table)

    optimize_and_audit(graph, table)

    assert codecs(graph, table) == {wanted}
    for engine in (spark, trino):
        totals = engine.sql(f"SELECT count(*), sum(id), count(DISTINCT word) FROM {table}")
        assert totals == [(40_000, sum(range(40_000)), 999)]
        assert sorted(engine.sql(f"SELECT id FROM {table} WHERE word = 'w7'")) == [(n,) for n in range(7, 40_000, 999)]


def codecs(graph, table):
    footers = [pq.read_metadata(local(file.path)) for file in snapshot(graph, table).files()]
    return {footer.row_group(0).column(index).compression for footer in footers for index in range(footer.num_columns)}
