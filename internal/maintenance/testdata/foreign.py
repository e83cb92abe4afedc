"""Writes Parquet files as other programs do, and compares tables as PyIceberg reads them."""

import datetime
import decimal
import sys
import uuid
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.table import StaticTable


def blurred(value: Any, kind: pa.DataType) -> Any:
    """PyIceberg reads a null list or map of structs as an empty one, so those two compare equal."""
    if pa.types.is_struct(kind):
        return value and {
            field.name: blurred(value[field.name], field.type) for field in kind
        }
    if not pa.types.is_nested(kind):
        return value
    inner = kind.item_type if pa.types.is_map(kind) else kind.value_type
    if value is None:
        return [] if pa.types.is_struct(inner) else None
    if pa.types.is_map(kind):
        return [(key, blurred(item, inner)) for key, item in value]
    return [blurred(item, inner) for item in value]


def lines(rows: pa.Table) -> list[str]:
    return sorted(
        repr(blurred(row, pa.struct(rows.schema))) for row in rows.to_pylist()
    )


def compare(metadata: str, expected: str) -> None:
    wanted = pq.read_table(expected)
    found = StaticTable.from_metadata(metadata).scan().to_arrow()
    print(
        "same"
        if lines(found) == lines(wanted)
        else f"{lines(found)} != {lines(wanted)}"
    )


def write(directory: Path) -> None:
    """Writes the same three rows in several ways, and once for each of them to expected.parquet."""
    moment = datetime.datetime(1969, 12, 31, 23, 59, 58, 123000, datetime.UTC)
    columns = {
        "small": pa.array([1, None, -128], pa.int32()),
        "text": pa.array(["añb", None, ""]),
        "price": pa.array(
            [decimal.Decimal("-1.28"), None, decimal.Decimal("9999999.99")],
            pa.decimal128(9, 2),
        ),
        "at": pa.array(
            [moment, None, moment.replace(year=2100)], pa.timestamp("us", "UTC")
        ),
        "clock": pa.array(
            [datetime.time(1, 2, 3, 4000), None, datetime.time()], pa.time64("us")
        ),
        "id": pa.array(
            [uuid.UUID(int=7).bytes, None, uuid.UUID(int=2**127).bytes], pa.uuid()
        ),
        "list": pa.array([[1, None], None, []], pa.list_(pa.int64())),
        "map": pa.array([[("a", 0.5)], None, []], pa.map_(pa.string(), pa.float64())),
        "point": pa.array(
            [{"x": 1}, None, {"x": None}], pa.struct([("x", pa.int64())])
        ),
    }
    rows = pa.table(columns)

    def retyped(**types: pa.DataType) -> pa.Table:
        return pa.table(
            {
                name: column.cast(types.get(name, column.type))
                for name, column in columns.items()
            }
        )

    pq.write_table(rows, directory / "plain.parquet")
    pq.write_table(
        rows,
        directory / "int96.parquet",
        use_deprecated_int96_timestamps=True,
        store_schema=False,
    )
    pq.write_table(
        rows,
        directory / "pages.parquet",
        data_page_version="2.0",
        store_decimal_as_integer=True,
        row_group_size=2,
    )
    pq.write_table(
        retyped(
            small=pa.int8(),
            text=pa.large_string(),
            at=pa.timestamp("ms", "Asia/Tokyo"),
            clock=pa.time32("ms"),
            list=pa.large_list(pa.int32()),
        ),
        directory / "coarse.parquet",
        use_compliant_nested_type=False,
    )
    pq.write_table(
        retyped(
            text=pa.dictionary(pa.int8(), pa.string()),
            at=pa.timestamp("ns", "UTC"),
            clock=pa.time64("ns"),
        ),
        directory / "fine.parquet",
    )
    pq.write_table(
        rows.set_column(
            0,
            pa.field("renamed", pa.int32(), metadata={"PARQUET:field_id": "1"}),
            columns["small"],
        ),
        directory / "some-ids.parquet",
    )
    database = duckdb.connect()
    database.register("source", rows)
    for name, options in {
        "duck1": "",
        "duck2": ", PARQUET_VERSION v2, COMPRESSION zstd",
    }.items():
        database.execute(
            f"COPY source TO ? (FORMAT parquet{options})",
            [str(directory / f"{name}.parquet")],
        )
    pq.write_table(
        pa.concat_tables([rows] * len(list(directory.iterdir()))),
        directory / "expected.parquet",
    )


if sys.argv[1] == "write":
    write(Path(sys.argv[2]))
else:
    for pair in zip(sys.argv[2::2], sys.argv[3::2], strict=True):
        compare(*pair)
