"""Rows as dictionaries, and the operations of a mutation."""

import base64
import datetime
import json
import math
from collections.abc import Mapping

from . import types

PAYLOAD_PREFIX = "data:application/json;base64,"
BLOB_PREFIX = "base64:"


def line_of(table: str, row: Mapping[str, object]) -> bytes:
    """Spell a row as a load line. An edge's ends are src and dst."""
    namespace, _, name = table.partition(":")
    if namespace not in ("node", "edge"):
        raise ValueError(f"{table!r} is not a key like node:Person or edge:Knows")
    data = {column: _spell(value) for column, value in row.items()}
    line = {"type" if namespace == "node" else "edge": name, "data": data}
    return json.dumps(line).encode() + b"\n"


def _spell(value: object) -> object:
    if isinstance(value, bytes):
        return BLOB_PREFIX + base64.b64encode(value).decode()
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    if isinstance(value, list | tuple):
        return [_spell(element) for element in value]
    return value


def rows_of(page: types.KnowledgeBatch) -> list[dict[str, object]]:
    fields = page["fields"]
    return [
        {f["name"]: _read(f, cell) for f, cell in zip(fields, row, strict=True)}
        for row in page["rows"]
    ]


def _read(field: types.KnowledgeField, cell: types.Json) -> object:
    if isinstance(cell, str) and field["data_type"] == "binary":
        return base64.b64decode(cell.removeprefix(BLOB_PREFIX))
    if isinstance(cell, str) and field["data_type"] == "f64":
        return float(cell)
    return cell


def remove(table: str, row_id: str) -> types.MutationOperation:
    """Return the operation that deletes a row."""
    return {
        "operation_id": f"{table}/{row_id}",
        "domain": "graph",
        "action": "delete",
        "target_id": f"{table}/{row_id}",
        "payload_ref": None,
        "payload_digest": None,
        "expected_version": None,
    }


def upsert(table: str, row: Mapping[str, object]) -> types.MutationOperation:
    """Return the operation that adds or replaces a row, which needs an id."""
    row_id = row.get("id")
    if not isinstance(row_id, str):
        raise ValueError('the row needs an "id" that is a string')
    payload = PAYLOAD_PREFIX + base64.b64encode(line_of(table, row)).decode()
    return {**remove(table, row_id), "action": "upsert", "payload_ref": payload}
