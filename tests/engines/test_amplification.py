"""How much a table that is optimized after each of PyIceberg's appends is rewritten."""

from random import Random

import pyarrow as pa
import pytest
from pyiceberg.expressions import EqualTo

pytestmark = pytest.mark.long

TABLE = "db.visits"
SCHEMA = pa.schema([("site", pa.int64()), ("user", pa.int64()), ("score", pa.float64())])


def visits(random, count):
    rows = [(random.randrange(10**6), random.randrange(10**9), random.random()) for _ in range(count)]
    return pa.table(list(zip(*rows, strict=True)), schema=SCHEMA)


def planned(table, *row_filter):
    """The sizes of the files that a scan reads, by location."""
    return {task.file.file_path: task.file.file_size_in_bytes for task in table.scan(*row_filter).plan_files()}


def test_a_clustered_table_is_kept_so_at_a_few_times_its_bytes(new_lake):
    lake, random, rounds, rows = new_lake("sqlite", "disk"), Random(0), 100, 1500
    commands = lake.by_file()
    properties = {"graphkeep.cluster-by": "site,user", "write.target-file-size-bytes": "65536"}
    table = lake.catalog.create_table(TABLE, SCHEMA, properties=properties)
    appended = written = 0

    for _ in range(rounds):
        before = sum(planned(table.refresh()).values())
        table.append(visits(random, rows))
        appended += sum(planned(table).values()) - before
        written += commands.outcome("optimize", TABLE).get("bytes_written", 0)

    def read_by_filters():
        table.refresh()
        filters = [EqualTo(column, probe[column]) for probe in visits(Random(1), 16).to_pylist() for column in keys]
        return sum(sum(planned(table, row_filter).values()) for row_filter in filters)

    keys, files = ("site", "user"), lake.store.files()
    assert commands.outcome("optimize", TABLE)["outcome"] == "unchanged"
    assert lake.store.files() == files
    incremental = read_by_filters()
    assert commands.outcome("rewrite", TABLE, "--all")["outcome"] == "optimized"
    full = read_by_filters()
    print(f"wrote {written / appended:.1f} times the bytes appended; filters read {incremental / full:.1f} times")
    assert appended < written < 6 * appended
    assert incremental < 3 * full
    assert table.scan().to_arrow().num_rows == rounds * rows


def test_a_large_file_is_not_rewritten_to_absorb_ten_rows(new_lake):
    lake, random = new_lake("sqlite", "disk"), Random(0)
    commands = lake.by_file()
    table = lake.catalog.create_table(TABLE, SCHEMA)
    table.append(visits(random, 1_400_000))
    ((large, size),) = planned(table).items()
    assert size >= 20 * 10**6

    for _ in range(50):
        table.refresh().append(visits(random, 10))
        commands.outcome("optimize", TABLE)
        files = planned(table.refresh())
        assert large in files
        assert len(files) <= 10

    assert table.scan().to_arrow().num_rows == 1_400_500
