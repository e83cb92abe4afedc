"""Say whether pyarrow and DuckDB read the same rows from two Parquet files."""

import sys

import duckdb
import pyarrow.parquet


def by_pyarrow(path: str) -> object:
    table = pyarrow.parquet.read_table(path, page_checksum_verification=True)
    return table.to_pylist()


def by_duckdb(path: str) -> object:
    return duckdb.execute("select * from read_parquet(?)", [path]).fetchall()


for name, read in (("pyarrow", by_pyarrow), ("duckdb", by_duckdb)):
    # A NaN equals nothing, but its repr equals another's.
    print(name, repr(read(sys.argv[1])) == repr(read(sys.argv[2])))
