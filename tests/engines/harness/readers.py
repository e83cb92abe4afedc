"""Asks each engine which rows a filter matches, and compares its answer with the model's."""

import datetime
import math
import uuid
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import batched
from typing import Any, Protocol

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg import expressions as ex
from pyiceberg import types as t
from pyiceberg.expressions import literals
from pyiceberg.io.pyarrow import ArrowScan
from pyiceberg.table import Table
from pyiceberg.transforms import BucketTransform, IdentityTransform

from harness import values
from harness.filters import COMPARISONS, Filter
from harness.model import ID, Model, comparable
from harness.spark import Spark
from harness.trino import Trino


class Reader(Protocol):
    def answers(self, model: Model, filters: Sequence[Filter]) -> Iterator[tuple[Filter, Any]]:
        """Yields each filter with an array of the ids that it matches."""

    def may_miss(self, test: Filter, value: Any, foreign: bool) -> bool:
        """Says whether the engine is known to miss a matching value. foreign says that another writer stored it."""


class Examiner:
    """Puts the same filters to one reader, before an optimize and after it."""

    def __init__(self, reader: Reader, model: Model, filters: Sequence[Filter]) -> None:
        self._reader = reader
        self._model = model
        self._filters = filters
        self._found_before: dict[int, Any] = {}

    def wrong_answers(self, foreign: Collection[str]) -> list[str]:
        """Describes each answer that is not the true one. foreign has the live files that Graphkeep did not write.

        A miss is excused only if the reader's may_miss names it, and the reader did not find that row before.
        """
        model = self._model
        ids = model.column(ID)
        foreign_batches = [batch for batch in model.batches if batch.file.file_path in foreign]
        wrong = []
        for test, found in self._reader.answers(model, self._filters):
            column = model.column(test.field)
            mask = test.matches(column)
            true = ids.filter(mask)
            found_before = self._found_before.setdefault(id(test), found)
            if found.sort().equals(true.sort()):
                continue
            extra = Counter(found.to_pylist()) - Counter(true.to_pylist())
            foreign_ids = {row for batch in foreign_batches for row in batch.live(ID).to_pylist()}
            value_of = dict(zip(true.to_pylist(), column.filter(mask).to_pylist(), strict=True))
            missed = value_of.keys() - set(found.to_pylist())
            excused = {row for row in missed if self._reader.may_miss(test, value_of[row], row in foreign_ids)}
            missed -= excused - set(found_before.to_pylist())
            if extra or missed:
                wrong.append(f"{test}: of {len(true)} rows it misses {len(missed)} and adds {extra.total()}")
        return wrong


class PyIcebergReader:
    def wrong_columns(self, model: Model) -> list[str]:
        """Returns the columns in which a full scan differs from the model."""
        rows = model.table.refresh().scan().to_arrow().sort_by(ID.name)
        ids = model.column(ID)
        order = pc.sort_indices(ids)
        wrong = []
        for path, field in model.leaves():
            found = _leaf(rows, path)
            true = values.cast(model.column(field).take(order), found.type)
            exact = field.field_type.is_primitive and not pa.types.is_floating(true.type)
            if not (found.equals(true) if exact else comparable(found) == comparable(true)):
                wrong.append(".".join(path))
        return wrong

    def answers(self, model: Model, filters: Sequence[Filter]) -> Iterator[tuple[Filter, Any]]:
        table = model.table.refresh()
        identities = {
            field.source_id
            for spec in table.specs().values()
            for field in spec.fields
            if isinstance(field.transform, IdentityTransform)
        }
        narrow = _narrowly_bounded(table)
        for test in filters:
            on_uuids = isinstance(test.field.field_type, t.UUIDType)
            if on_uuids and test.operator in COMPARISONS and test.field.field_id in identities:
                continue  # PyIceberg raises a TypeError on any table's UUID partitions. Spark and Trino are asked.
            if test.field.field_id in narrow:
                continue  # PyIceberg raises a struct.error on a bound from before its column was widened.
            scan = table.scan(_expression(test), (ID.name, ".".join(test.path)))
            if on_uuids:
                # pyarrow cannot compare UUIDs. PyIceberg still chooses the files, and their rows are filtered here.
                reader = ArrowScan(table.metadata, table.io, scan.projection(), ex.AlwaysTrue())
                rows = reader.to_table(scan.plan_files())
                rows = rows.filter(test.matches(_leaf(rows, test.path).storage))
            else:
                rows = scan.to_arrow()
            yield test, rows[ID.name].combine_chunks()

    def may_miss(self, test: Filter, value: Any, foreign: bool) -> bool:
        # pyarrow writes a footer's bounds as if the NaNs were not there, and then skips row groups by them.
        return foreign and isinstance(value, float) and math.isnan(value)


def _narrowly_bounded(table: Table) -> set[int]:
    """Returns the columns of eight bytes that have a bound of four. The audit refuses such a bound if it is ours."""
    head = table.current_snapshot()
    assert head
    bounds = []
    for manifest in head.manifests(table.io):
        fields = table.specs()[manifest.partition_spec_id].fields
        for field, summary in zip(fields, manifest.partitions or [], strict=False):
            if not isinstance(field.transform, BucketTransform):
                bounds.append((field.source_id, summary.lower_bound))
        for entry in manifest.fetch_manifest_entry(table.io):
            bounds += (entry.data_file.lower_bounds or {}).items()
    schema = table.schema()
    wide = {field for field in schema.field_ids if isinstance(schema.find_type(field), t.LongType | t.DoubleType)}
    return {field for field, bound in bounds if field in wide and len(bound or b"") == 4}


def _leaf(rows: Any, path: tuple[str, ...]) -> Any:
    column = rows[path[0]].combine_chunks()
    return pc.struct_field(column, [path[1]]) if len(path) > 1 else column


def _expression(test: Filter) -> ex.BooleanExpression:
    name = ".".join(test.path)
    unary: dict[str, Any] = {"IS NULL": ex.IsNull, "IS NOT NULL": ex.NotNull, "IS NAN": ex.IsNaN}
    if test.operator in unary:
        return unary[test.operator](name)  # type: ignore[no-any-return]
    binary: dict[str, Any] = {
        "=": ex.EqualTo,
        "!=": ex.NotEqualTo,
        "<": ex.LessThan,
        "<=": ex.LessThanOrEqual,
        ">": ex.GreaterThan,
        ">=": ex.GreaterThanOrEqual,
    }
    typed: dict[type, Any] = {
        t.DateType: literals.DateLiteral,
        t.TimeType: literals.TimeLiteral,
        t.TimestampType: literals.TimestampLiteral,
        t.TimestamptzType: literals.TimestampLiteral,
        t.UUIDType: literals.UUIDLiteral,
    }
    comparison = binary[test.operator](name, typed.get(type(test.field.field_type), literals.literal)(test.value))
    # PyIceberg takes a column that a file lacks to differ from every value, though it is null.
    return ex.And(unary["IS NOT NULL"](name), comparison) if test.operator == "!=" else comparison


class SQLReader:
    """Spark or Trino."""

    def __init__(self, engine: Spark | Trino) -> None:
        self._engine = engine
        self._is_spark = isinstance(engine, Spark)

    def answers(self, model: Model, filters: Sequence[Filter]) -> Iterator[tuple[Filter, Any]]:
        # A query costs more to start than to run. Each branch of a union has its own filter pushed down.
        for batch in batched(filters, 16, strict=False):
            branches = [
                f"SELECT {number}, id FROM {model.name} WHERE {self._condition(test)}"
                for number, test in enumerate(batch)
            ]
            rows = self._engine.sql(" UNION ALL ".join(branches))
            for number, test in enumerate(batch):
                yield test, pa.array([row for branch, row in rows if branch == number], pa.int64())

    def may_miss(self, test: Filter, value: Any, foreign: bool) -> bool:
        if test.operator not in COMPARISONS:
            return False
        if test.on_floats:
            # SQL takes the two zeros for equal, but Iceberg Java skips files as if -0.0 were the smaller.
            return bool(value == test.value == 0 and math.copysign(1, value) != math.copysign(1, test.value))
        if isinstance(test.field.field_type, t.UUIDType):
            # SQL and pyarrow's bounds order UUIDs as bytes, but Iceberg Java skips files by their signed order.
            return foreign or test.operator not in ("=", "!=")
        return False

    def _condition(self, test: Filter) -> str:
        column = ".".join(self._engine.quote(name) for name in test.path)
        is_nan = f"isnan({column})" if self._is_spark else f"is_nan({column})"
        if test.operator == "IS NAN":
            return is_nan
        if test.operator not in COMPARISONS:
            return f"{column} {test.operator}"
        comparison = f"{column} {test.operator} {self._literal(test.field.field_type, test.value)}"
        # In Spark NaN is greater than every number.
        return f"{comparison} AND NOT {is_nan}" if test.on_floats and ">" in test.operator else comparison

    def _literal(self, kind: t.IcebergType, value: Any) -> str:
        spark = self._is_spark
        epoch = datetime.datetime(1970, 1, 1)
        match kind:
            case t.StringType():
                encoded = f"X'{value.encode().hex()}'"
                return f"CAST({encoded} AS STRING)" if spark else f"from_utf8({encoded})"
            case t.BinaryType() | t.FixedType():
                return f"X'{value.hex()}'"
            case t.UUIDType():
                return f"{'' if spark else 'UUID '}'{uuid.UUID(bytes=value)}'"
            case t.FloatType() | t.DoubleType():
                text = repr(value).replace("inf", "Infinity")
                return f"CAST('{text}' AS {'REAL' if isinstance(kind, t.FloatType) else 'DOUBLE'})"
            case t.DecimalType():
                return f"CAST('{value:f}' AS {kind})"
            case t.DateType():
                return f"DATE '{epoch.date() + datetime.timedelta(days=value)}'"
            case t.TimeType():
                return f"TIME '{(epoch + datetime.timedelta(microseconds=value)).time()}'"
            case t.TimestampType():
                return f"{'TIMESTAMP_NTZ' if spark else 'TIMESTAMP'} '{epoch + datetime.timedelta(microseconds=value)}'"
            case t.TimestamptzType():
                return f"TIMESTAMP '{epoch + datetime.timedelta(microseconds=value)} UTC'"
        return str(value)
