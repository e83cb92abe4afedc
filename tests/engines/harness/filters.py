"""Point and range filters on each column of a model, and the rows that they truly match."""

from dataclasses import dataclass
from random import Random
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg import types as t

from harness.model import Model, stored

COMPARISONS = {
    "=": pc.equal,
    "!=": pc.not_equal,
    "<": pc.less,
    "<=": pc.less_equal,
    ">": pc.greater,
    ">=": pc.greater_equal,
}
TESTS = {"IS NULL": pc.is_null, "IS NOT NULL": pc.is_valid, "IS NAN": pc.is_nan}


@dataclass(frozen=True)
class Filter:
    path: tuple[str, ...]
    field: t.NestedField
    operator: str
    value: Any = None

    def __str__(self) -> str:
        operand = f" {self.value!r:.60}" if self.operator in COMPARISONS else ""
        return f"{'.'.join(self.path)} ({self.field.field_type}) {self.operator}{operand}"

    @property
    def on_floats(self) -> bool:
        return isinstance(self.field.field_type, t.FloatType | t.DoubleType)

    def matches(self, column: Any) -> Any:
        """Returns a mask. Floats compare as in IEEE 754: the zeros are equal, and NaN passes only != and IS NAN."""
        if self.operator in TESTS:
            return TESTS[self.operator](column).fill_null(False)
        return COMPARISONS[self.operator](column, pa.scalar(self.value, column.type)).fill_null(False)


def filters_for(model: Model, random: Random) -> list[Filter]:
    """Returns filters at each column's two ends, where a false bound shows first, and at values between them."""
    filters = []
    for path, field in model.leaves():
        if not field.field_type.is_primitive:
            continue
        tests: list[tuple[str, Any]] = [("IS NULL", None), ("IS NOT NULL", None)]
        column = model.column(field).drop_null()
        if pa.types.is_floating(column.type):
            tests += [("IS NAN", None), ("=", 0.0), ("=", -0.0)]
            # No engine takes NaN as an operand, and PyIceberg takes an infinity to be out of a float's range.
            column = column.filter(pc.is_finite(column))
        if len(column):
            least, greatest = stored(pa.array(pc.min_max(column).values(), column.type))
            first, second, third = stored(column.take(random.choices(range(len(column)), k=3)))
            tests += [("<=", least), (">=", greatest), ("=", first), ("!=", second)]
            # PyIceberg overflows on the day before the first, and on the day after the last.
            strict = [operator for operator, end in (("<", least), (">", greatest)) if third != end]
            tests += [(random.choice(strict), third)] if strict else []
        filters += [Filter(path, field, operator, value) for operator, value in tests]
    return filters
