"""Maintenance of Iceberg tables, measured beside other programs. `.ci/bench lake` runs it."""
