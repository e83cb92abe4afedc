"""The audit finds what is made false on purpose."""

import math
import struct
from pathlib import Path

import pyarrow as pa
import pytest
from pyiceberg.typedef import Record

from harness.audit import local
from harness.checks import snapshot
from harness.values import UUIDS
from harness.writer import Writer

NUMBERS = pa.array([1.5, 7.25, math.nan, None])


def faults(graph):
    return "\n".join(snapshot(graph, "t").faults(foreign=()))


@pytest.mark.parametrize(
    ("metric", "value", "fault"),
    [
        ("lower_bounds", struct.pack("<d", 2), "below its lower bound"),
        ("upper_bounds", struct.pack("<d", 7), "above its upper bound"),
        ("upper_bounds", struct.pack("<d", math.nan), "NaN as a bound"),
        ("value_counts", 3, "number of values is 4"),
        ("null_value_counts", 0, "number of nulls is 1"),
        ("nan_value_counts", 0, "number of NaNs is 1"),
    ],
    ids=["lower", "upper", "NaN", "values", "nulls", "NaNs"],
)
def test_false_metric(graph, metric, value, fault):
    table = graph.catalog.create_table("db.t", pa.schema({"x": pa.float64()}))
    writer = Writer(table)
    writer.commit(table.spec(), [[writer.data([NUMBERS], Record())]])
    assert faults(graph) == ""

    file = writer.data([NUMBERS], Record())
    getattr(file, metric)[1] = value
    writer.commit(table.spec(), [[file]])

    assert fault in faults(graph)


def test_false_footer(graph):
    table = graph.catalog.create_table("db.t", pa.schema({"x": pa.float64()}))
    writer = Writer(table)
    file = writer.data([NUMBERS], Record())
    writer.commit(table.spec(), [[file]])

    path = Path(local(file.file_path))
    content = path.read_bytes()
    start = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    path.write_bytes(content[:start] + content[start:].replace(struct.pack("<d", 7.25), struct.pack("<d", 7)))

    assert "row group 0 holds (7.25, 1.0), above its upper bound" in faults(graph)


@pytest.mark.parametrize(
    ("kind", "keys", "fault"),
    [(pa.float64(), [0.0, -0.0], "below its lower bound"), (pa.uuid(), UUIDS[3:5], "in Java's order")],
    ids=["zeros", "UUIDs"],
)
def test_summary_that_misleads_java(graph, kind, keys, fault):
    table = graph.catalog.create_table("db.t", pa.schema({"key": kind}))
    table.update_spec().add_identity("key").commit()
    writer = Writer(table)
    writer.commit(table.spec(), [[writer.data([pa.array([key], kind)], Record(key)) for key in keys]])

    assert "partition field 0" in faults(graph)
    assert fault in faults(graph)
