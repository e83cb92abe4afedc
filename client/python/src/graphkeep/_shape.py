"""Checks documents against the generated rules, as the server does."""

import json
import math
import re
from importlib import resources
from typing import NotRequired, Required, TypedDict

from ._errors import ViolationError
from ._json import Node, Number, member, parse, too_deep, utf8, write
from .types import Json


class Shape(TypedDict, total=False):
    kind: Required[str]
    name: str
    const: str
    enum: list[str]
    text: str
    max_bytes: int
    min: str
    max: str
    item: "Shape"
    max_items: int
    distinct: bool
    max_encoded: int


class Condition(TypedDict):
    field: str
    value: str


class Field(TypedDict):
    name: str
    shape: Shape
    optional: NotRequired[bool]
    nullable: NotRequired[bool]
    null_when: NotRequired[Condition]
    at_most: NotRequired[str]


class Text(TypedDict):
    says: str
    match: NotRequired[str]
    refuse: NotRequired[str]


class Rules(TypedDict):
    max_depth: int
    max_bytes: int
    texts: dict[str, Text]
    types: dict[str, list[Field]]


RULES: Rules = json.loads((resources.files(__package__) / "rules.json").read_bytes())
MAX_DEPTH = RULES["max_depth"]
FIELDS = {
    name: {field["name"]: field for field in fields}
    for name, fields in RULES["types"].items()
}
ANY: Shape = {"kind": "any"}
KINDS: dict[str, tuple[type, str]] = {
    "any": (object, "a value"),
    "null": (type(None), "null or absent"),
    "boolean": (bool, "true or false"),
    "integer": (Number, "an integer"),
    "number": (Number, "a number"),
    "string": (str, "a string"),
    "list": (list, "a list"),
    "map": (dict, "an object"),
    "object": (dict, "an object"),
}
INTEGER = re.compile(r"0|-?[1-9][0-9]*")


def decode(type_name: str, data: bytes) -> Json:
    """Read a document of a declared type, or raise the ViolationError it earns."""
    shape = _declared(type_name)
    check_size(data, RULES["max_bytes"])
    return _Reader(strict=True).value(parse(data, MAX_DEPTH), shape, "", 1)


def encode(type_name: str, value: object) -> bytes:
    """Write a value of a declared type, unless decode would refuse the result."""
    data = write(value, "", MAX_DEPTH)
    decode(type_name, data)
    return data


def decode_answer(type_name: str, data: bytes) -> Json:
    """Read an answer, letting pass the fields and values that a later server adds."""
    shape = _declared(type_name) if type_name else ANY
    return _Reader(strict=False).value(parse(data, MAX_DEPTH), shape, "", 1)


def check_size(data: bytes, limit: int) -> None:
    if len(data) > limit:
        raise ViolationError("", f"is larger than the limit of {limit >> 20} MiB")


def _declared(name: str) -> Shape:
    if name not in FIELDS:
        raise KeyError(f"no type is named {name!r}")
    return {"kind": "object", "name": name}


class _Reader:
    def __init__(self, *, strict: bool) -> None:
        self.strict = strict

    def value(self, node: Node, shape: Shape, path: str, depth: int) -> Json:
        wanted, noun = KINDS[shape["kind"]]
        if not issubclass(type(node), wanted):
            raise ViolationError(path, f"must be {noun}")
        value = self._convert(node, shape, path, depth)
        if self.strict and (rule := _broken_bound(node, value, shape)):
            raise ViolationError(path, rule)
        return value

    def _convert(self, node: Node, shape: Shape, path: str, depth: int) -> Json:
        if isinstance(node, Number):
            return _number(node.literal, shape["kind"], path)
        if isinstance(node, str):
            utf8(node, path)
            if node != shape.get("const", node):
                raise ViolationError(path, f'must be "{shape["const"]}"')
        if not isinstance(node, list | dict):
            return node
        if depth > MAX_DEPTH:
            raise too_deep(path, MAX_DEPTH)
        item = shape.get("item", ANY)
        if isinstance(node, list):
            return [
                self.value(element, item, f"{path}[{i}]", depth + 1)
                for i, element in enumerate(node)
            ]
        if shape["kind"] == "object":
            return self._object(node, FIELDS[shape["name"]], path, depth)
        return {
            name: self.value(element, item, member(path, name), depth + 1)
            for name, element in node.items()
        }

    def _object(
        self, node: dict[str, Node], fields: dict[str, Field], path: str, depth: int
    ) -> Json:
        values: dict[str, Json] = {}
        for name, element in node.items():
            field, shape = fields.get(name), ANY
            if field is None and self.strict:
                raise ViolationError(member(path, name), "is an unknown field")
            if field is not None and not (element is None and "nullable" in field):
                shape = field["shape"]
            values[name] = self.value(element, shape, member(path, name), depth + 1)
        for name, field in fields.items():
            if name not in values and "optional" not in field:
                though = ", though it may be null" if "nullable" in field else ""
                raise ViolationError(member(path, name), f"is required{though}")
        for name, field in fields.items():
            if self.strict and (rule := _broken_relation(field, values)):
                raise ViolationError(member(path, name), rule)
        return values


def _number(literal: str, kind: str, path: str) -> int | float:
    if math.isinf(float(literal)):
        raise ViolationError(path, "must be within the range of a 64-bit float")
    if kind != "number" and INTEGER.fullmatch(literal):
        return int(literal)
    if kind == "integer":
        rule = "must be an integer, with no fraction, exponent or negative zero"
        raise ViolationError(path, rule)
    return float(literal)


def _broken_bound(node: Node, value: Json, shape: Shape) -> str | None:
    if isinstance(value, str):
        return _broken_text(value, shape)
    if isinstance(value, int | float):
        if "min" in shape and value < int(shape["min"]):
            return f"must be at least {shape['min']}"
        if "max" in shape and value > int(shape["max"]):
            return f"must be at most {shape['max']}"
    if isinstance(value, list):
        if len(value) > shape.get("max_items", len(value)):
            return f"must have at most {shape['max_items']} elements"
        if "distinct" in shape and len(set(value)) < len(value):
            return "must not repeat an element"
    if (limit := shape.get("max_encoded")) and len(write(node, "", MAX_DEPTH)) > limit:
        return f"must be at most {limit} bytes as compact JSON"
    return None


def _broken_text(text: str, shape: Shape) -> str | None:
    if "enum" in shape and text not in shape["enum"]:
        return f"must be one of {', '.join(shape['enum'])}"
    if "max_bytes" in shape and len(text.encode()) > shape["max_bytes"]:
        return f"must be at most {shape['max_bytes']} bytes of UTF-8"
    if "text" in shape:
        rule = RULES["texts"][shape["text"]]
        if not re.search(rule.get("match", ""), text):
            return rule["says"]
        if "refuse" in rule and re.search(rule["refuse"], text):
            return rule["says"]
    return None


def _broken_relation(field: Field, values: dict[str, Json]) -> str | None:
    value, when = values.get(field["name"]), field.get("null_when")
    if when and (value is None) != (values[when["field"]] == when["value"]):
        return f'must be null exactly when {when["field"]} is "{when["value"]}"'
    ceiling = values[field["at_most"]] if "at_most" in field else None
    if isinstance(value, int) and isinstance(ceiling, int) and value > ceiling:
        return f"must be at most {field['at_most']}"
    return None
