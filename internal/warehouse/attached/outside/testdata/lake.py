"""Appends a row to a table of each format version in a SQL catalog, and prints its rows and its property k."""

import sqlite3  # noqa: F401 - before pyarrow, which may load an older C++ library than this needs
import sys

import pyarrow as pa
from pyiceberg.catalog import load_catalog

catalog = load_catalog("lake", uri=sys.argv[1], warehouse=sys.argv[2])
catalog.create_namespace_if_not_exists("db.données")
rows = pa.table({"n": [1]})
for version in "12":
    name = f"db.données.v{version} table"
    table = catalog.create_table_if_not_exists(
        name, rows.schema, properties={"format-version": version}
    )
    table.append(rows)
    print(
        table.scan().to_arrow().num_rows,
        len(table.snapshots()),
        table.properties.get("k"),
    )
