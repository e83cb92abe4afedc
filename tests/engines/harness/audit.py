"""Checks each bound and count of a table's current snapshot against the values in its files.

It shares no code with Graphkeep or with an Iceberg library: fastavro reads the manifests, pyarrow reads the data, and
the encodings are decoded here. Values are compared as keys: integers for all that is stored as one, bytes for strings
and binaries, and for floats a pair that puts -0.0 before +0.0.
"""

import gzip
import io
import json
import math
import os
import struct
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fastavro
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

EXISTING, ADDED, DELETED = range(3)
DATA, POSITION_DELETES, EQUALITY_DELETES = range(3)
LINEAGE_FIELDS = (2147483540, 2147483539)
# What the two columns of lineage may add to a footer and its indexes, for each row group.
LINEAGE_FOOTER_BYTES = 512


def local(location: str) -> str:
    return location.removeprefix("file://").removeprefix("file:")


def read_local(location: str) -> bytes:
    return Path(local(location)).read_bytes()


def read_avro(location: str, read: Callable[[str], bytes] = read_local) -> list[Any]:
    """Returns a file's records, with logical types left as they are stored."""
    with io.BytesIO(read(location)) as file:
        blocks: Any = fastavro.block_reader(file)
        text = blocks.metadata["avro.schema"]
        plain = fastavro.parse_schema(json.loads(text, object_hook=_without_logical_type))
        records = [
            fastavro.schemaless_reader(block.bytes_, plain) for block in blocks for _ in range(block.num_records)
        ]
    return records


def _without_logical_type(node: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in node.items() if key != "logicalType"}


@dataclass(frozen=True)
class LiveFile:
    path: str
    content: int
    size: int
    partition: str
    """The spec's id and the partition's values, as text."""
    lineage_size: int
    """The part of the size that holds row ids and sequence numbers."""


class Snapshot:
    """The current snapshot of the table whose metadata file is given."""

    def __init__(self, metadata_location: str, read: Callable[[str], bytes] = read_local) -> None:
        self._read = read
        content = read(metadata_location)
        metadata = json.loads(gzip.decompress(content) if metadata_location.endswith(".gz.metadata.json") else content)
        (current,) = [s for s in metadata["snapshots"] if s["snapshot-id"] == metadata["current-snapshot-id"]]
        self._summary = current["summary"]
        self._manifests = [(m, read_avro(m["manifest_path"], read)) for m in read_avro(current["manifest-list"], read)]
        self._types: dict[int, str] = {}
        for schema in sorted(metadata["schemas"], key=lambda schema: schema["schema-id"]):
            self._types.update(_field_types(schema))
        self._specs = {spec["spec-id"]: spec["fields"] for spec in metadata["partition-specs"]}

    def files(self) -> list[LiveFile]:
        found = []
        for manifest, entries in self._manifests:
            for file in _live(entries):
                keys = [_stored_key(kind, value) for kind, value in self._partition(manifest, file)]
                partition = f"{manifest['partition_spec_id']} {keys}"
                size = file["file_size_in_bytes"]
                found.append(LiveFile(file["file_path"], file["content"], size, partition, _lineage_size(file)))
        return found

    def paths(self) -> set[str]:
        """Returns the locations of the manifests and of the live files."""
        return {manifest["manifest_path"] for manifest, _ in self._manifests} | {f.path for f in self.files()}

    def faults(self, foreign: Collection[str]) -> list[str]:
        """Returns what is false. The manifests and footers of the foreign paths are their own writers' business."""
        faults = list(self._total_faults())
        for manifest, entries in self._manifests:
            name = os.path.basename(manifest["manifest_path"])
            if manifest["manifest_path"] in foreign:
                continue
            length = len(self._read(manifest["manifest_path"]))
            faults += [f"{name}: {fault}" for fault in _count_faults(manifest, length, entries)]
            faults += [f"{name}: {fault}" for fault in self._summary_faults(manifest, entries)]
            for file in _live(entries):
                ours = file["file_path"] not in foreign
                found = _file_faults(file, self._read(file["file_path"]), ours)
                faults += [f"{os.path.basename(file['file_path'])}: {fault}" for fault in found]
        return faults

    def _partition(self, manifest: Any, file: Any) -> list[tuple[str, Any]]:
        """Returns the type and the stored value of each partition field."""
        fields = self._specs[manifest["partition_spec_id"]]
        kinds = [self._result_type(field) for field in fields]
        return list(zip(kinds, file["partition"].values(), strict=True))

    def _result_type(self, field: Any) -> str:
        keeps_type = field["transform"].startswith(("identity", "truncate", "void"))
        return self._types[field["source-id"]] if keeps_type else "int"

    def _total_faults(self) -> Iterator[str]:
        totals: Counter[str] = Counter()
        for _, entries in self._manifests:
            for file in _live(entries):
                rows = ("total-records", "total-position-deletes", "total-equality-deletes")[file["content"]]
                totals[rows] += file["record_count"]
                totals["total-data-files" if file["content"] == DATA else "total-delete-files"] += 1
                totals["total-files-size"] += file.get("content_size_in_bytes") or file["file_size_in_bytes"]
        for name, stated in self._summary.items():
            if name.startswith("total-"):
                yield from _differs(name, int(stated), totals[name])

    def _summary_faults(self, manifest: Any, entries: list[Any]) -> Iterator[str]:
        partitions = [self._partition(manifest, file) for file in _live(entries)]
        for index, summary in enumerate(manifest["partitions"] or [] if partitions else []):
            kind = partitions[0][index][0]
            values = [partition[index][1] for partition in partitions]
            keys = [_stored_key(kind, value) for value in values if value is not None and value == value]
            where = f"partition field {index}"
            if None in values and not summary["contains_null"]:
                yield f"{where} hides a null"
            if any(value != value for value in values) and summary.get("contains_nan") is False:
                yield f"{where} hides a NaN"
            lower, upper = summary["lower_bound"], summary["upper_bound"]
            # Readers take a summary with no bound to mean that every value is null or NaN.
            if keys and (lower is None or upper is None):
                yield f"{where} has values and lacks a bound"
            if kind in ("long", "double"):
                yield from _width_faults(where, lower, upper)
            yield from _bound_faults(where, _decode(kind, lower), _decode(kind, upper), keys)
            if kind == "uuid":
                yield from _signed_faults(where, lower, upper, keys)


def _field_types(node: Any) -> Iterator[tuple[int, str]]:
    """Yields the primitive fields that a partition can be made from."""
    for field in node.get("fields", []):
        if isinstance(field["type"], str):
            yield field["id"], field["type"]
        else:
            yield from _field_types(field["type"])


def _live(entries: list[Any]) -> list[Any]:
    """Returns the live files. In format version 1 they do not state their content."""
    return [{"content": DATA} | entry["data_file"] for entry in entries if entry["status"] != DELETED]


def _lineage_size(file: Any) -> int:
    size: int = sum(pair["value"] for pair in file.get("column_sizes") or [] if pair["key"] in LINEAGE_FIELDS)
    return size and size + LINEAGE_FOOTER_BYTES * len(file["split_offsets"])


def _differs(what: str, stated: Any, true: Any) -> Iterator[str]:
    if stated is not None and stated != true:
        yield f"{what} is {true}, and is stated as {stated}"


def _count_faults(manifest: Any, length: int, entries: list[Any]) -> Iterator[str]:
    yield from _differs("length", manifest["manifest_length"], length)
    for status, word in ((EXISTING, "existing"), (ADDED, "added"), (DELETED, "deleted")):
        rows = [entry["data_file"]["record_count"] for entry in entries if entry["status"] == status]
        yield from _differs(f"the number of {word} files", manifest[f"{word}_files_count"], len(rows))
        yield from _differs(f"the number of {word} rows", manifest[f"{word}_rows_count"], sum(rows))
    for entry in entries if "sequence_number" in manifest else []:
        number = manifest["sequence_number"] if entry["sequence_number"] is None else entry["sequence_number"]
        if entry["status"] != DELETED and number < manifest["min_sequence_number"]:
            yield f"sequence number {number} is below the stated least"


def _bound_faults(where: str, lower: Any, upper: Any, keys: list[Any]) -> Iterator[str]:
    for bound in (lower, upper):
        if isinstance(bound, tuple) and math.isnan(bound[0]):
            yield f"{where} has NaN as a bound"
    if keys and lower is not None and lower > min(keys):
        yield f"{where} holds {min(keys)!r:.80}, below its lower bound {lower!r:.80}"
    if keys and upper is not None and upper < max(keys):
        yield f"{where} holds {max(keys)!r:.80}, above its upper bound {upper!r:.80}"


def _width_faults(where: str, lower: bytes | None, upper: bytes | None) -> Iterator[str]:
    """PyIceberg cannot read a bound that is still of the type that its column was widened from."""
    if any(bound and len(bound) != 8 for bound in (lower, upper)):
        yield f"{where} has a bound that is not of eight bytes"


def _signed_faults(where: str, lower: bytes | None, upper: bytes | None, uuids: list[bytes]) -> Iterator[str]:
    """Java orders a UUID as two signed longs, and every other reader as bytes. A bound must hold for both."""
    bounds = [bound and list(struct.unpack(">qq", bound)) for bound in (lower, upper)]
    keys = [list(struct.unpack(">qq", value)) for value in uuids]
    return _bound_faults(f"{where}, in Java's order,", bounds[0], bounds[1], keys)


def _float_key(value: float) -> tuple[float, float]:
    return value, math.copysign(1, value)


def _stored_key(kind: str, value: Any) -> Any:
    """Returns the key of a value as Avro or a Parquet footer stores it."""
    if isinstance(value, float):
        return _float_key(value)
    if isinstance(value, bytes) and kind.startswith("decimal"):
        return int.from_bytes(value, "big", signed=True)
    return value.encode() if isinstance(value, str) else value


def _decode(kind: str, bound: bytes | None) -> Any:
    """Returns the key of a bound in Iceberg's binary form."""
    if bound is None:
        return None
    if kind in ("float", "double"):
        return _float_key(struct.unpack("<f" if len(bound) == 4 else "<d", bound)[0])
    if kind == "string":
        return bound.decode().encode()  # Raises if a bound was cut inside a character.
    if kind.startswith(("decimal", "binary", "fixed", "uuid")):
        return _stored_key(kind, bound)
    return int.from_bytes(bound, "little", signed=True)


@dataclass(frozen=True)
class _Leaf:
    """One Parquet column. Parquet counts a null or empty list as one null value of each column below it."""

    field_id: int
    values: Any
    slots: int

    @property
    def nulls(self) -> int:
        return self.slots - len(self.values)

    @property
    def nans(self) -> int:
        return len(self.values.filter(pc.is_nan(self.values))) if self.kind == "double" else 0

    @property
    def kind(self) -> str:
        kinds = {
            "double": pa.types.is_floating,
            "decimal": pa.types.is_decimal,
            "string": lambda kind: kind in (pa.string(), pa.large_string()),
            "binary": lambda kind: kind in (pa.binary(), pa.large_binary()) or pa.types.is_fixed_size_binary(kind),
            "uuid": lambda kind: kind == pa.uuid(),
        }
        return next((name for name, matches in kinds.items() if matches(self.values.type)), "long")

    def extremes(self) -> list[Any]:
        """Returns keys among which are the least and the greatest, NaN aside. Of UUIDs it returns all."""
        values = self.values
        if self.kind == "uuid":
            return list(values.storage.to_pylist())
        if pa.types.is_temporal(values.type):
            values = values.view(pa.int32() if values.type.bit_width == 32 else pa.int64())
        if self.kind == "double":
            values = values.filter(pc.invert(pc.is_nan(values)))
        ends = list(pc.min_max(values).as_py().values()) if len(values) else []
        if self.kind == "double":
            ends += values.filter(pc.equal(values, 0)).to_pylist()
        if self.kind == "decimal":
            return [int(f"{end:f}".replace(".", "")) for end in ends]
        return [_stored_key(self.kind, end) for end in ends]


def _leaves(field: Any, array: Any, absent: int = 0) -> Iterator[_Leaf]:
    """Yields a field's columns in the file's order. absent counts the null and empty lists above it."""
    kind = field.type
    if pa.types.is_struct(kind):
        for child, values in zip(kind, array.flatten(), strict=True):
            yield from _leaves(child, values, absent)
    elif pa.types.is_nested(kind):
        is_map = pa.types.is_map(kind)
        element = pa.field("entry", pa.struct([kind.key_field, kind.item_field]), False) if is_map else kind.value_field
        lists = array.cast(pa.list_(element)) if is_map else array
        hollow = pc.list_value_length(lists).fill_null(0).to_pylist().count(0)
        yield from _leaves(element, lists.flatten(), absent + hollow)
    else:
        yield _Leaf(int(field.metadata[b"PARQUET:field_id"]), array.drop_null(), len(array) + absent)


def _all_leaves(rows: Any) -> list[_Leaf]:
    columns = zip(rows.schema, rows.columns, strict=True)
    return [leaf for field, column in columns for leaf in _leaves(field, column.combine_chunks())]


def _file_faults(file: Any, content: bytes, ours: bool) -> Iterator[str]:
    yield from _differs("the size", file["file_size_in_bytes"], len(content))
    if file["file_format"] == "PUFFIN":
        yield from _vector_faults(file, content)
        return
    parquet = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True)
    groups = [parquet.read_row_group(index) for index in range(parquet.num_row_groups)]
    rows = pa.concat_tables(groups)
    yield from _differs("the number of rows", file["record_count"], len(rows))
    footers = [parquet.metadata.row_group(index) for index in range(len(groups))]
    for index, leaf in enumerate(_all_leaves(rows)):
        size = sum(footer.column(index).total_compressed_size for footer in footers)
        yield from _entry_faults(file, leaf, size, ours)
    if not ours:
        return
    yield from _differs("the footer's number of rows", parquet.metadata.num_rows, len(rows))
    starts = [footer.column(0).dictionary_page_offset or footer.column(0).data_page_offset for footer in footers]
    yield from _differs("the list of split offsets", file.get("split_offsets"), starts)
    for number, (footer, group) in enumerate(zip(footers, groups, strict=True)):
        for index, leaf in enumerate(_all_leaves(group)):
            yield from _chunk_faults(f"field {leaf.field_id} of row group {number}", footer.column(index), leaf)


def _vector_faults(file: Any, content: bytes) -> Iterator[str]:
    """Compares a deletion vector's entry with its blob and with the Puffin footer."""
    start, size = file["content_offset"], file["content_size_in_bytes"]
    blob = content[start : start + size]
    yield from _differs("the vector's length", int.from_bytes(blob[:4]), size - 8)
    yield from _differs("the vector's checksum", int.from_bytes(blob[-4:]), zlib.crc32(blob[4:-4]))
    footer_size = int.from_bytes(content[-12:-8], "little")
    (listed,) = [b for b in json.loads(content[-12 - footer_size : -12])["blobs"] if b["offset"] == start]
    yield from _differs("the number of rows", file["record_count"], int(listed["properties"]["cardinality"]))
    yield from _differs("the data file", file["referenced_data_file"], listed["properties"]["referenced-data-file"])


def _entry_faults(file: Any, leaf: _Leaf, size: int, ours: bool) -> Iterator[str]:
    def stated(name: str) -> Any:
        return next((pair["value"] for pair in file.get(name) or [] if pair["key"] == leaf.field_id), None)

    where = f"field {leaf.field_id}"
    yield from _differs(f"{where}: the size", stated("column_sizes"), size)
    yield from _differs(f"{where}: the number of values", stated("value_counts"), leaf.slots)
    yield from _differs(f"{where}: the number of nulls", stated("null_value_counts"), leaf.nulls)
    yield from _differs(f"{where}: the number of NaNs", stated("nan_value_counts"), leaf.nans)
    lower, upper = stated("lower_bounds"), stated("upper_bounds")
    yield from _bound_faults(where, _decode(leaf.kind, lower), _decode(leaf.kind, upper), leaf.extremes())
    if ours and leaf.values.type in (pa.int64(), pa.float64()):
        yield from _width_faults(where, lower, upper)
    if ours and leaf.kind == "uuid":
        yield from _signed_faults(where, lower, upper, leaf.extremes())


def _chunk_faults(where: str, chunk: Any, leaf: _Leaf) -> Iterator[str]:
    yield from _differs(f"{where}: the number of values", chunk.num_values, leaf.slots)
    statistics = chunk.statistics
    if statistics is not None and statistics.has_null_count:
        yield from _differs(f"{where}: the number of nulls", statistics.null_count, leaf.nulls)
    if statistics is not None and statistics.has_min_max:
        lower, upper = (_stored_key(leaf.kind, raw) for raw in (statistics.min_raw, statistics.max_raw))
        yield from _bound_faults(where, lower, upper, leaf.extremes())
