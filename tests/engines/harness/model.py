"""A table in the catalog, beside the rows that it must hold. Each method changes both."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg import types as t
from pyiceberg.manifest import DataFile
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.table import Table
from pyiceberg.typedef import Record

from harness import values
from harness.writer import Writer

ID = t.NestedField(1, "id", t.LongType(), required=True)


@dataclass
class Batch:
    """The rows of one data file. columns has an array for each field, by id, and for each field of a struct."""

    file: DataFile
    spec: PartitionSpec
    columns: dict[int, Any]
    deleted: set[int] = field(default_factory=set)

    def column(self, wanted: t.NestedField) -> Any:
        kind = values.arrow_type(wanted.field_type)
        if wanted.field_id not in self.columns:
            return pa.nulls(self.file.record_count, kind)
        return values.cast(self.columns[wanted.field_id], kind)

    def live(self, wanted: t.NestedField) -> Any:
        column = self.column(wanted)
        return column.filter([row not in self.deleted for row in range(len(column))]) if self.deleted else column


class Model:
    def __init__(self, table: Table, **parquet_options: Any) -> None:
        self.table = table
        self.name = table.name()[-1]
        self.batches: list[Batch] = []
        self.has_equality_deletes = False
        self._writer = Writer(table, **parquet_options)

    def leaves(self) -> list[tuple[tuple[str, ...], t.NestedField]]:
        """Returns the path and the field of each column, with the fields of a struct in the struct's place."""
        found: list[tuple[tuple[str, ...], t.NestedField]] = []
        for column in self.table.schema().fields:
            if isinstance(column.field_type, t.StructType):
                found += [((column.name, child.name), child) for child in column.field_type.fields]
            else:
                found.append(((column.name,), column))
        return found

    def column(self, wanted: t.NestedField) -> Any:
        """Returns a leaf's live values, in the order of column(ID)."""
        return pa.concat_arrays([batch.live(wanted) for batch in self.batches])

    def append(self, columns: dict[int, Any]) -> None:
        """Commits a file for each partition. Takes an array for each leaf but the id, by field id."""
        count = len(next(iter(columns.values())))
        first = sum(batch.file.record_count for batch in self.batches)
        columns = columns | {ID.field_id: pa.array(range(first, first + count), pa.int64())}
        spec = self.table.spec()
        files = []
        for partition, rows in self._partitions(spec, columns):
            taken = {field_id: array.take(rows) for field_id, array in columns.items()}
            file = self._writer.data([_assemble(column, taken) for column in self.table.schema().fields], partition)
            self.batches.append(Batch(file, spec, taken))
            files.append(file)
        # PyIceberg's summary of several UUIDs, or of both zeros, misleads Java. Its summary of one value cannot.
        kinds = [source.field_type for source in spec.partition_type(self.table.schema()).fields]
        apart = any(isinstance(kind, t.UUIDType | t.FloatType | t.DoubleType) for kind in kinds)
        self._writer.commit(spec, [[file] for file in files] if apart else [files])

    def upgrade(self, version: int) -> None:
        self._writer.upgrade(version)

    def delete_positions(self, random: Random, share: float) -> None:
        """Deletes a share of the rows of one file."""
        batch = random.choice(self.batches)
        count = batch.file.record_count
        positions = random.sample(range(count), max(1, int(count * share)))
        batch.deleted.update(positions)
        self._writer.commit(batch.spec, [[self._writer.position_deletes(batch.file, positions)]])

    def delete_equal(self, random: Random, keys: Sequence[t.NestedField]) -> None:
        """Deletes the rows that share their keys with a few rows of one file, from that file's partition."""
        source = random.choice(self.batches)
        rows = random.choices(range(source.file.record_count), k=2)
        columns = [source.column(key).take(rows) for key in keys]
        doomed = set(zip(*(comparable(column) for column in columns), strict=True))
        for batch in self.batches:
            beside = batch.spec == source.spec and repr(batch.file.partition) == repr(source.file.partition)
            if beside or not source.spec.fields:
                held = zip(*(comparable(batch.column(key)) for key in keys), strict=True)
                batch.deleted.update(row for row, key in enumerate(held) if key in doomed)
        self.has_equality_deletes = True
        self._writer.commit(source.spec, [[self._writer.equality_deletes(keys, columns, source.file.partition)]])

    def _partitions(self, spec: PartitionSpec, columns: dict[int, Any]) -> list[tuple[Record, Any]]:
        """Returns each partition of the rows, with the numbers of its rows."""
        if not spec.fields:
            return [(Record(), pc.sort_indices(columns[ID.field_id]))]
        transformed = []
        for part in spec.fields:
            transform = part.transform.transform(self.table.schema().find_type(part.source_id))
            transformed.append([transform(value) for value in stored(columns[part.source_id])])
        partitions = {}
        rows = defaultdict(list)
        for row, partition in enumerate(zip(*transformed, strict=True)):
            partitions[repr(partition)] = Record(*partition)
            rows[repr(partition)].append(row)
        return [(partitions[key], rows[key]) for key in partitions]


def _assemble(column: t.NestedField, leaves: dict[int, Any]) -> Any:
    """Returns a column's array. A struct is null where all its fields are."""
    if not isinstance(column.field_type, t.StructType):
        return leaves[column.field_id]
    children = {child.name: leaves[child.field_id] for child in column.field_type.fields}
    nulls = zip(*(child.is_null().to_pylist() for child in children.values()), strict=True)
    return pa.StructArray.from_arrays(children.values(), list(children), mask=pa.array([all(row) for row in nulls]))


def stored(array: Any) -> list[Any]:
    """Returns an array's values, with dates and times as integers."""
    if pa.types.is_temporal(array.type):
        array = array.view(pa.int32() if array.type.bit_width == 32 else pa.int64())
    return list(array.to_pylist())


def comparable(array: Any) -> list[str]:
    """Returns values as text, in which NaN equals itself and the two zeros differ."""
    return [repr(value) for value in stored(array)]
