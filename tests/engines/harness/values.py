"""Random values of each Iceberg type. Dates and times are integers, as Iceberg stores them, and UUIDs are bytes."""

import math
import struct
from decimal import Decimal
from random import Random
from typing import Any

import pyarrow as pa
from pyiceberg import types as t
from pyiceberg.io.pyarrow import schema_to_pyarrow

PRIMITIVES: list[t.PrimitiveType] = [
    t.StringType(),
    t.DoubleType(),
    t.IntegerType(),
    t.UUIDType(),
    t.DecimalType(9, 0),
    t.TimestampType(),
    t.BinaryType(),
    t.FloatType(),
    t.DateType(),
    t.DecimalType(38, 10),
    t.BooleanType(),
    t.LongType(),
    t.TimestamptzType(),
    t.FixedType(3),
    t.DecimalType(18, 2),
    t.TimeType(),
]

MICROS_A_DAY = 86_400_000_000
# The years 1 to 9999 are those that every engine can write in a filter.
FIRST_DAY, LAST_DAY = -719_162, 2_932_896
LAST_CHARACTER = "\U0010ffff"

# Bounds are cut to 16 characters or bytes, so several values turn on what stands at that place.
STRINGS = [
    "",
    " ",
    "\x00",
    "north",
    "é",
    "\uffff",
    "\U00010000",
    LAST_CHARACTER,
    LAST_CHARACTER * 20,
    "z" * 15 + LAST_CHARACTER * 3,
    "z" * 15 + "\ud7ffz",
    "z" * 15 + "\x7fz",
    "語" * 17,
    "a" * 5000,
    "~" * 5000,
]
BINARIES = [b"", b"\x00", b"\x7f", b"\x80", b"\xff", b"\xff" * 20, b"\xfe" * 15 + b"\xff" * 3, b"\x00" * 5000]
UUIDS = [bytes([first]) * 8 + bytes([second]) * 8 for first in (0, 0x7F, 0x80, 0xFF) for second in (0, 0xFF)]


def _integers(kind: t.IcebergType) -> tuple[int, int]:
    """Returns the range of a type that is stored as an integer."""
    match kind:
        case t.IntegerType():
            return -(2**31), 2**31 - 1
        case t.LongType():
            return -(2**63), 2**63 - 1
        case t.DateType():
            return FIRST_DAY, LAST_DAY
        case t.TimeType():
            return 0, MICROS_A_DAY - 1
        case t.TimestampType() | t.TimestamptzType():
            return FIRST_DAY * MICROS_A_DAY, (LAST_DAY + 1) * MICROS_A_DAY - 1
        case t.DecimalType():
            return 1 - 10**kind.precision, 10**kind.precision - 1
    raise ValueError(f"{kind} is not stored as an integer")


def _from_integer(kind: t.IcebergType, number: int) -> Any:
    return Decimal(f"{number}E-{kind.scale}") if isinstance(kind, t.DecimalType) else number


def edges(kind: t.IcebergType) -> list[Any]:
    """Returns the values at which writers go wrong. The first two go wrong together."""
    specials = [-0.0, 0.0, math.nan, math.inf, -math.inf, 1.0]
    match kind:
        case t.BooleanType():
            return [False, True]
        case t.StringType():
            return list(STRINGS)
        case t.BinaryType():
            return list(BINARIES)
        case t.UUIDType():
            return [UUIDS[3], UUIDS[4], *UUIDS[:3], *UUIDS[5:]]
        case t.FixedType():
            return [bytes([byte]) * len(kind) for byte in (0x7F, 0x80, 0, 0xFF)]
        case t.FloatType():
            return [*specials, 2.0**-149, (2 - 2.0**-23) * 2.0**127]
        case t.DoubleType():
            return [*specials, 5e-324, -1.7976931348623157e308]
    least, greatest = _integers(kind)
    numbers = dict.fromkeys(number for number in (-1, 0, 128, -129, least, greatest) if number >= least)
    return [_from_integer(kind, number) for number in numbers]


def ordinary(random: Random, kind: t.IcebergType) -> Any:
    match kind:
        case t.BooleanType():
            return random.random() < 0.5
        case t.StringType():
            return random.randbytes(random.randint(4, 18)).hex()
        case t.BinaryType():
            return random.randbytes(random.randint(4, 20))
        case t.UUIDType():
            return random.randbytes(16)
        case t.FixedType():
            return random.randbytes(len(kind))
        case t.FloatType():
            return struct.unpack("f", struct.pack("f", random.gauss(0, 1000)))[0]
        case t.DoubleType():
            return random.gauss(0, 1e6)
    least, greatest = _integers(kind)
    return _from_integer(kind, random.randint(least // 2, greatest // 2))


def arrow_type(kind: t.IcebergType) -> Any:
    """Returns the type in which pyarrow can compare the values."""
    match kind:
        case t.UUIDType():
            return pa.binary(16)
        case t.StringType():
            return pa.string()
        case t.BinaryType():
            return pa.binary()
        case t.ListType():
            return pa.list_(arrow_type(kind.element_type))
        case t.MapType():
            return pa.map_(arrow_type(kind.key_type), arrow_type(kind.value_type))
    return schema_to_pyarrow(kind)


def cast(array: Any, kind: Any) -> Any:
    """Casts an array. The fields of a struct are matched by position, since a file may spell their names otherwise."""
    if pa.types.is_struct(kind):
        children = [cast(child, field.type) for child, field in zip(array.flatten(), kind, strict=True)]
        return pa.StructArray.from_arrays(children, fields=list(kind), mask=array.is_null())
    if pa.types.is_map(kind):
        # pyarrow aborts when it casts a map that was made by take or filter.
        array = pa.array(array.to_pylist(), array.type)
    return array.cast(kind)
