"""Random tables give the true answer to each filter, before an optimize and after it."""

from random import Random

import pytest
from pyiceberg import types as t

from harness.checks import optimize_and_audit, snapshot
from harness.filters import filters_for
from harness.random_tables import keyed_table, mixed_table
from harness.readers import Examiner, PyIcebergReader, SQLReader


def cases(short, long):
    """The short cases, and the long ones that are not among them."""
    rest = [case for case in long if case not in short]
    return [*(pytest.param(*case) for case in short), *(pytest.param(*case, marks=pytest.mark.long) for case in rest)]


def tables(short, long):
    """Takes the numbers of the tables of each format version."""
    return cases(*([(n, version) for version, numbers in part.items() for n in numbers] for part in (short, long)))


@pytest.fixture
def graph(shared_graph):
    return shared_graph


@pytest.fixture
def seed(request):
    return request.config.getoption("--seed")


def check_in_pyiceberg(graph, model, seed):
    reader = PyIcebergReader()
    examiner = Examiner(reader, model, filters_for(model, Random(seed)))
    sources = snapshot(graph, model.name).paths()
    # PyIceberg refuses a table with equality deletes. It must read it once they are applied.
    if not model.has_equality_deletes:
        assert reader.wrong_columns(model) == [], "before"
        assert examiner.wrong_answers(sources) == [], "before"

    optimize_and_audit(graph, model.name)

    assert reader.wrong_columns(model) == []
    assert examiner.wrong_answers(sources & snapshot(graph, model.name).paths()) == []


@pytest.mark.parametrize(
    ("number", "version"), tables({1: [3], 2: range(7), 3: [2]}, {1: range(0, 20, 3), 2: range(20), 3: range(1, 20, 3)})
)
def test_mixed_table_in_pyiceberg(graph, seed, number, version):
    check_in_pyiceberg(graph, mixed_table(graph, seed, number, version=version), seed)


@pytest.mark.parametrize(
    ("kind", "cardinality", "shared"),
    cases(
        [("string", 2, True), ("string", 5_000, True), ("long", 50_000, False)],
        [
            *(("string", count, shared) for count in (2, 300, 5_000, 70_000) for shared in (True, False)),
            ("int", 5_000, True),
            ("double", 20_000, True),
            ("uuid", 20_000, True),
            ("long", 1_000_000, True),
            ("string", 1_000_000, False),
        ],
    ),
)
def test_keys_of_any_cardinality(graph, seed, kind, cardinality, shared):
    field = t.NestedField(2, "key", kind)
    check_in_pyiceberg(graph, keyed_table(graph, seed, field.field_type, cardinality, shared), seed)


@pytest.mark.parametrize(("number", "version"), tables({2: [22]}, {1: [21], 2: range(20, 28), 3: [22, 26]}))
def test_mixed_table_in_spark_and_trino(graph, spark, trino, seed, number, version):
    model = mixed_table(graph, seed, number, for_java=True, version=version)
    filters = filters_for(model, Random(seed))
    # Spark cannot read a file that has a time of day, even in a dropped column.
    schemas = model.table.schemas().values()
    has_time = any(schema.find_type(field_id) == t.TimeType() for schema in schemas for field_id in schema.field_ids)
    engines = [engine for engine, able in ((spark, not has_time), (trino, version < 3)) if able]
    if not engines:
        pytest.skip("this Trino reads no table of format version 3, and Spark none with a time of day")
    examiners = {engine.name: Examiner(SQLReader(engine), model, filters) for engine in engines}
    sources = snapshot(graph, model.name).paths()

    def read(when):
        foreign = sources & snapshot(graph, model.name).paths()
        wrong = [f"{name}: {text}" for name, examiner in examiners.items() for text in examiner.wrong_answers(foreign)]
        assert wrong == [], when
        return [engine.scan(model.name) for engine in engines]

    rows = read("before")
    optimize_and_audit(graph, model.name)
    assert read("after") == rows
