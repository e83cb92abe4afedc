"""A typed client of a Graphkeep server. It checks each request before sending it."""

from . import types
from ._client import Client, Graph, new_operation_id
from ._errors import NoAnswerError, RefusedError, UndecidedError, ViolationError
from ._rows import remove, upsert
from ._shape import decode, encode

__all__ = [
    "Client",
    "Graph",
    "NoAnswerError",
    "RefusedError",
    "UndecidedError",
    "ViolationError",
    "decode",
    "encode",
    "new_operation_id",
    "remove",
    "types",
    "upsert",
]
