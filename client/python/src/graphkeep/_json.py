"""JSON that is read and written without loss or repair."""

import json
import math
from dataclasses import dataclass
from typing import NoReturn, TypeAlias

from ._errors import ViolationError


@dataclass(frozen=True, slots=True)
class Number:
    """A number as it was written, since 1 and 1.0 are not the same to the server."""

    literal: str


Node: TypeAlias = "bool | Number | str | list[Node] | dict[str, Node] | None"


def member(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def too_deep(path: str, limit: int) -> ViolationError:
    return ViolationError(path, f"is nested deeper than the limit of {limit}")


def utf8(text: str, path: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError:
        raise ViolationError(path, "holds a lone surrogate") from None


def _members(pairs: list[tuple[str, Node]]) -> dict[str, Node]:
    members: dict[str, Node] = {}
    for name, value in pairs:
        utf8(name, "")
        if name in members:
            raise ViolationError(name, "is a repeated field")
        members[name] = value
    return members


def _constant(name: str) -> NoReturn:
    raise ViolationError("", f"is not valid JSON: it holds {name}")


def parse(data: bytes, max_depth: int) -> Node:
    try:
        node: Node = json.loads(
            data.decode(),
            object_pairs_hook=_members,
            parse_int=Number,
            parse_float=Number,
            parse_constant=_constant,
        )
    except UnicodeDecodeError:
        raise ViolationError("", "is not valid UTF-8") from None
    except json.JSONDecodeError as error:
        raise ViolationError("", f"is not valid JSON: {error}") from None
    except RecursionError:
        raise too_deep("", max_depth) from None
    return node


def write(value: object, path: str, max_depth: int, depth: int = 1) -> bytes:
    """Write compact JSON. Unlike json.dumps, turn no key into a string."""
    if isinstance(value, Number):
        return value.literal.encode()
    if isinstance(value, int | float) and not _finite(value):
        raise ViolationError(path, "must be within the range of a 64-bit float")
    if value is None or isinstance(value, int | float | str):
        return utf8(json.dumps(value, ensure_ascii=False), path)
    if depth > max_depth:
        raise too_deep(path, max_depth)
    if isinstance(value, list | tuple):
        items = (
            write(item, f"{path}[{i}]", max_depth, depth + 1)
            for i, item in enumerate(value)
        )
        return b"[" + b",".join(items) + b"]"
    if isinstance(value, dict) and all(isinstance(name, str) for name in value):
        members = (
            write(name, path, max_depth)
            + b":"
            + write(item, member(path, name), max_depth, depth + 1)
            for name, item in value.items()
        )
        return b"{" + b",".join(members) + b"}"
    raise ViolationError(path, "has no form in JSON")


def _finite(number: float) -> bool:
    try:
        return math.isfinite(number)
    except OverflowError:
        return False
