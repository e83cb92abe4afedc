"""Makes random tables. The same seed and number give the same table.

Types, transforms and changes are dealt by the table's number, so that a few tables hold them all. The seed decides
the values, and what meets what.
"""

from random import Random
from typing import Any

import pyarrow as pa
from pyiceberg import transforms as tr
from pyiceberg import types as t
from pyiceberg.schema import Schema
from pyiceberg.table.sorting import NullOrder

from harness import values
from harness.graphkeep import NAMESPACE, Graph
from harness.lake import Lake
from harness.model import ID, Model

ODD_NAMES = ["my col", "a-b", "1st", "größe", "a+b", "x=y/z", "a.b", "q%20"]
CODECS = ["zstd", "snappy", "gzip", "uncompressed"]
TIME_TRANSFORMS: list[tr.Transform[Any, Any]] = [
    tr.YearTransform(),
    tr.MonthTransform(),
    tr.DayTransform(),
    tr.HourTransform(),
]
TRANSFORMS: list[tr.Transform[Any, Any]] = [
    tr.BucketTransform(3),
    tr.TruncateTransform(2),
    *TIME_TRANSFORMS,
    tr.VoidTransform(),
]
STRUCT = "info"


def mixed_table(graph: Graph | Lake, seed: int, number: int, for_java: bool = False, version: int = 2) -> Model:
    """Makes a small table of many types, with partitions, changes of schema and spec, and deletes.

    With for_java, it has no equality delete by a UUID or by bytes, which Spark and Trino fail to apply at times.
    One of format version 1 has no deletes. One of version 3 is upgraded before its last append.
    """
    return _MixedTable(graph, seed, number, for_java, version).fill()


def keyed_table(graph: Graph, seed: int, kind: t.PrimitiveType, cardinality: int, shared: bool) -> Model:
    """Makes a table of an id and a key with so many distinct values, which its files share or divide among them."""
    name = f"{cardinality}_{kind}_keys_{'shared' if shared else 'disjoint'}"
    random = Random(f"{seed} {name}")
    schema = Schema(ID, t.NestedField(2, "key", kind))
    model = Model(graph.catalog.create_table((NAMESPACE, name), schema), compression="zstd")
    keys = pa.array([values.ordinary(random, kind) for _ in range(cardinality)], values.arrow_type(kind))
    files = min(cardinality, 4)
    for number in range(files):
        own = list(range(cardinality) if shared else range(number, cardinality, files))
        drawn = own + random.choices(own, k=max(0, 100_000 - len(own)))
        random.shuffle(drawn)
        model.append({2: keys.take(drawn)})
    return model


class _MixedTable:
    def __init__(self, graph: Graph | Lake, seed: int, number: int, for_java: bool, version: int) -> None:
        self._random = random = Random(f"{seed} {number}")
        self._number = number
        self._version = version
        self._barred_keys = (t.UUIDType, t.FixedType, t.BinaryType) if for_java else ()
        self._pools: dict[int, Any] = {}
        self._names = random.sample(ODD_NAMES, len(ODD_NAMES))
        self._transform = TRANSFORMS[number % len(TRANSFORMS)]
        codec = random.choice(CODECS)
        properties = {
            "format-version": str(min(version, 2)),
            "write.parquet.compression-codec": codec,
            "write.metadata.metrics.default": random.choice(["truncate(16)", "truncate(16)", "truncate(2)", "full"]),
        }
        small_row_groups = random.random() < 0.25
        page_version = random.choice(["1.0", "2.0"])
        if page_version == "2.0":
            # Spark's vectorized reader refuses the booleans that pyarrow writes in such pages.
            properties["read.parquet.vectorization.enabled"] = "false"
        if small_row_groups:
            properties["write.parquet.row-group-size-bytes"] = "32768"
        self._table = graph.catalog.create_table(
            (NAMESPACE, f"mixed_{number}_v{version}"), Schema(ID), properties=properties
        )
        self._model = Model(
            self._table,
            compression="none" if codec == "uncompressed" else codec,
            data_page_version=page_version,
            row_group_size=random.choice([None, None, 100]),
            use_dictionary=random.random() < 0.8,
            write_page_checksum=random.random() < 0.5,
        )

    def fill(self) -> Model:
        number = self._number
        self._add_columns()
        if number % 5 != 4:
            self._partition(self._identity_source, tr.IdentityTransform())
        if number % 4 == 3:
            self._sort()
        self._append()
        self._append()
        if number % 3 == 1:
            self._delete()
        if number % 2 == 1:
            self._evolve_schema()
        self._evolve_spec()
        self._append()
        self._append()
        if number % 3 != 0:
            self._delete()
        if self._version == 3:
            self._model.upgrade(3)
            self._append()
        return self._model

    def _add_columns(self) -> None:
        random, number = self._random, self._number
        kinds = values.PRIMITIVES
        identity_kind = kinds[(number - number // 5) % len(kinds)]
        transformed_kind = random.choice([kind for kind in kinds if self._transform.can_transform(kind)])
        inner, item = random.sample(kinds[:-1], 2)
        collections = [t.ListType(0, item, element_required=False), t.MapType(0, t.StringType(), 0, item, False)]
        with self._table.update_schema(allow_incompatible_changes=True) as update:
            update.add_column(STRUCT, t.StructType(t.NestedField(0, "inner", inner)))
            update.add_column("many", collections[number // 2 % 2])
        self._identity_source = self._add_column(identity_kind, nested=random.random() < 0.4)
        self._transformed_source = self._add_column(transformed_kind, nested=random.random() < 0.4)
        self._plain = [
            self._add_column(kinds[(3 * number + offset) % len(kinds)], required=random.random() < 0.3)
            for offset in range(3)
        ]
        self._pools[self._identity_source] = self._partition_pool(identity_kind, extremes=True)
        # Truncating a number near the least of its type gives one that the type cannot hold.
        overflows = isinstance(self._transform, tr.TruncateTransform) and isinstance(transformed_kind, t.DecimalType)
        self._pools[self._transformed_source] = self._partition_pool(transformed_kind, extremes=not overflows)

    def _new_name(self) -> str:
        odd = self._names and self._random.random() < 0.5
        return self._names.pop() if odd else f"c{self._table.metadata.last_column_id}_{self._random.randrange(1000)}"

    def _add_column(self, kind: t.PrimitiveType, nested: bool = False, required: bool = False) -> int:
        path = (STRUCT, self._new_name()) if nested else (self._new_name(),)
        self._table.update_schema(allow_incompatible_changes=True).add_column(path, kind, required=required).commit()
        return int(self._table.metadata.last_column_id)

    def _path(self, field_id: int) -> tuple[str, ...]:
        return next(path for path, leaf in self._model.leaves() if leaf.field_id == field_id)

    def _partition_pool(self, kind: t.PrimitiveType, extremes: bool) -> Any:
        # PyIceberg reads a double in a manifest with the precision of a float.
        drawn_as = t.FloatType() if isinstance(kind, t.DoubleType) else kind
        edges = values.edges(drawn_as)
        others = [*(edges[2:] if extremes else []), values.ordinary(self._random, drawn_as)]
        return pa.array([*edges[:2], self._random.choice(others), None], values.arrow_type(kind))

    def _pool(self, leaf: t.NestedField) -> Any:
        """Returns the values that a column draws from."""
        if leaf.field_id not in self._pools:
            drawn = self._draw(leaf.field_type, self._random.choice([2, 5, 30, 300]))
            drawn += [] if leaf.required else [None] * (1 + len(drawn) // 10)
            self._pools[leaf.field_id] = pa.array(drawn, values.arrow_type(leaf.field_type))
        return self._pools[leaf.field_id].cast(values.arrow_type(leaf.field_type))

    def _draw(self, kind: t.IcebergType, count: int) -> list[Any]:
        random = self._random
        if isinstance(kind, t.ListType):
            items = [*self._draw(kind.element_type, count), None]
            return [random.choices(items, k=random.randrange(4)) for _ in range(count)]
        if isinstance(kind, t.MapType):
            items = [*self._draw(kind.value_type, count), None]
            keys = [random.sample(values.STRINGS[:9], random.randrange(3)) for _ in range(count)]
            return [[(key, random.choice(items)) for key in row] for row in keys]
        edges = values.edges(kind)
        chosen = random.sample(edges, min(len(edges), max(1, count * 2 // 3)))
        return chosen + [values.ordinary(random, kind) for _ in range(count - len(chosen))]

    def _append(self) -> None:
        random = self._random
        count = random.choice([8, 60, 600])
        columns = {}
        for _, leaf in self._model.leaves():
            if leaf.field_id == ID.field_id:
                continue
            pool = self._pool(leaf)
            indexes = list(range(len(pool)))
            partitions = leaf.field_id in (self._identity_source, self._transformed_source)
            if not partitions and random.random() < 0.4:
                # A file of one or two values has tight bounds, and may hold only NaN or only nulls.
                indexes = random.choices(indexes, k=random.randint(1, 2))
            columns[leaf.field_id] = pool.take(random.choices(indexes, k=count))
        self._model.append(columns)

    def _partition(self, source: int, transform: tr.Transform[Any, Any]) -> None:
        name = ".".join(self._path(source))
        own_name = name if isinstance(transform, tr.IdentityTransform) else f"by {self._random.choice(ODD_NAMES)}"
        self._table.update_spec().add_field(name, transform, own_name).commit()

    def _evolve_spec(self) -> None:
        for field in self._table.spec().fields:
            if self._random.random() < 0.75:
                self._table.update_spec().remove_field(field.name).commit()
        self._partition(self._transformed_source, self._transform)

    def _sort(self) -> None:
        with self._table.update_sort_order() as order:
            for source in self._random.sample([*self._plain[1:], self._transformed_source], 2):
                direction = self._random.choice([order.asc, order.desc])
                transform = self._transform if source == self._transformed_source else tr.IdentityTransform()
                direction(".".join(self._path(source)), transform, self._random.choice(list(NullOrder)))

    def _evolve_schema(self) -> None:
        random = self._random
        for path, leaf in self._model.leaves():
            wider = _wider(leaf.field_type)
            if wider and random.random() < 0.6:
                self._table.update_schema().update_column(path, wider).commit()
        dropped, renamed, moved = (self._path(field_id) for field_id in self._plain)
        # Java cannot apply an equality delete whose column was dropped.
        if not self._model.has_equality_deletes:
            self._table.update_schema().delete_column(dropped).commit()
        self._table.update_schema().rename_column(renamed, self._new_name()).commit()
        self._table.update_schema().make_column_optional(moved).commit()
        self._table.update_schema().move_first(moved).commit()
        self._add_column(random.choice(values.PRIMITIVES[:-1]), nested=random.random() < 0.3)

    def _delete(self) -> None:
        if self._version == 1:
            return
        random = self._random
        for _ in range(random.randint(1, 3)):
            self._model.delete_positions(random, random.choice([0.01, 0.3, 0.3, 1]))
        if self._number % 6 in (2, 4):
            keys = [self._table.schema().find_field(key) for key in [ID.field_id, *self._plain[1:]]]
            keys = [key for key in keys if not isinstance(key.field_type, self._barred_keys)]
            self._model.delete_equal(random, random.sample(keys, min(len(keys), random.randint(1, 2))))


def _wider(kind: t.IcebergType) -> t.PrimitiveType | None:
    match kind:
        case t.IntegerType():
            return t.LongType()
        case t.FloatType():
            return t.DoubleType()
        case t.DecimalType() if kind.precision < 38:
            return t.DecimalType(kind.precision + 5, kind.scale)
    return None
