"""Tables that the first release optimized wrongly are reported by verify, and healed by one optimize."""

import math
import os
import re
from contextlib import contextmanager
from decimal import Decimal
from random import Random

import pyarrow as pa
import pytest
from pyiceberg.types import LongType

from harness.checks import GREATEST_GROWTH, snapshot
from harness.graphkeep import Server

pytestmark = pytest.mark.long


@contextmanager
def served(variable, directory):
    server = Server(os.environ[variable], directory)
    try:
        yield server.first_graph()
    finally:
        server.stop()


def partitioned(graph, name, keys):
    rows = pa.table({"id": range(len(keys)), "key": keys})
    table = graph.catalog.create_table(("db", name), rows.schema)
    table.update_spec().add_identity("key").commit()
    table.append(rows)
    table.append(rows)


def write_tables(graph):
    partitioned(graph, "empty_string", pa.array(["", "north", "south"]))
    partitioned(graph, "whole_decimal", pa.array([Decimal(7), Decimal(-300)], pa.decimal128(10, 0)))

    table = graph.catalog.create_table("db.evolved", pa.schema({"x": pa.float64()}))
    for value in (1.0, math.nan):
        table.append(pa.table({"x": [value]}))
    table.update_schema().add_column("later", LongType()).commit()

    random = Random(0)
    customers = [random.randbytes(18).hex() for _ in range(5000)]
    table = graph.catalog.create_table("db.foreign_key", pa.schema({"customer": pa.string()}))
    for _ in range(6):
        table.append(pa.table({"customer": random.choices(customers, k=100_000)}))


def count(graph, name, condition):
    return len(graph.catalog.load_table(("db", name)).scan(condition).to_arrow())


def customers(graph):
    return graph.catalog.load_table("db.foreign_key").scan().to_arrow().sort_by("customer")["customer"].to_pylist()


def size(graph):
    return sum(file.size for file in snapshot(graph, "foreign_key").files())


def assert_right_answers(graph):
    assert count(graph, "empty_string", "key = 'north'") == 2
    assert count(graph, "empty_string", "key = ''") == 2
    assert count(graph, "whole_decimal", "id >= 0") == 4
    assert count(graph, "evolved", "x is nan") == 1
    assert count(graph, "evolved", "x != 1.0") == 1


# Each table, whether verify must read its data, and what its report must speak of.
FAULTS = [
    ("empty_string", False, "summar"),
    ("whole_decimal", False, "partition values"),
    ("evolved", True, 'bounds for column "x"'),
    ("foreign_key", True, r"takes \d+ bytes"),
]


def test_one_optimize_heals_what_the_first_release_wrote(tmp_path):
    names = [name for name, _, _ in FAULTS]
    with served("GRAPHKEEP_TEST_FIRST_RELEASE", tmp_path) as graph:
        write_tables(graph)
        assert_right_answers(graph)
        source_size, source_customers = size(graph), customers(graph)
        graph.optimize(*names)
        # With the sources gone and the tables at rest, only what the first release wrote can lead to the cure.
        graph.cleanup()
        assert not graph.optimize().published
        assert count(graph, "empty_string", "key = 'north'") == 0
        assert count(graph, "evolved", "x is nan") == 0
        assert size(graph) > 2 * source_size

    with served("GRAPHKEEP_TEST_BINARY", tmp_path) as graph:
        for name, deep, subject in FAULTS:
            verdict = graph.verify(name, deep=deep)
            assert verdict.returncode == 1, f"{name}: {verdict.stdout}{verdict.stderr}"
            assert name in verdict.stdout
            assert re.search(subject, verdict.stdout.replace(name, "")), verdict.stdout
            assert "optimize" in verdict.stdout

        run = graph.optimize()

        assert {name: run.tables[name].outcome for name in names} == dict.fromkeys(names, "optimized")
        assert_right_answers(graph)
        assert customers(graph) == source_customers
        assert size(graph) <= source_size * GREATEST_GROWTH
        for name in names:
            assert snapshot(graph, name).faults(foreign=()) == []
        graph.assert_sound()
        assert not graph.optimize().published
