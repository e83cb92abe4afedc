"""Writes files with pyarrow and commits them with PyIceberg's parts.

PyIceberg's own append writes no delete file, and refuses many legal partitions.
"""

import os
import time
import uuid
from collections import Counter
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg import manifest as mf
from pyiceberg.avro.file import AvroOutputFile
from pyiceberg.io import OutputFile
from pyiceberg.io import pyarrow as arrow_io
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema, sanitize_column_names
from pyiceberg.table import Table
from pyiceberg.table.snapshots import Operation, Snapshot, Summary
from pyiceberg.table.update import (
    AddSnapshotUpdate,
    AssertRefSnapshotId,
    SetSnapshotRefUpdate,
    UpgradeFormatVersionUpdate,
)
from pyiceberg.typedef import Record, TableVersion
from pyiceberg.types import LongType, NestedField, StringType

from harness.audit import local
from harness.values import cast

POSITION_DELETES = Schema(
    NestedField(2147483546, "file_path", StringType(), required=True),
    NestedField(2147483545, "pos", LongType(), required=True),
)
ROW_TOTALS = {
    mf.DataFileContent.DATA: "total-records",
    mf.DataFileContent.POSITION_DELETES: "total-position-deletes",
    mf.DataFileContent.EQUALITY_DELETES: "total-equality-deletes",
}


class _DeleteManifestWriter(mf.ManifestWriterV2):
    def content(self) -> mf.ManifestContent:
        return mf.ManifestContent.DELETES

    @property
    def _meta(self) -> dict[str, str]:
        return {**super()._meta, "content": "deletes"}

    def _with_partition(self, format_version: TableVersion) -> Schema:
        """Declares equality_ids as ints. PyIceberg declares longs, which Java cannot read."""
        declared = super()._with_partition(format_version).model_dump_json()
        assert '"element-id":136,"element":"long"' in declared
        return Schema.model_validate_json(declared.replace('136,"element":"long"', '136,"element":"int"'))


class Writer:
    def __init__(self, table: Table, **parquet_options: Any) -> None:
        """The options are those of pyarrow.parquet.write_table."""
        self._table = table
        self._parquet_options = parquet_options

    def data(self, columns: Sequence[Any], partition: Record) -> mf.DataFile:
        """Writes one array for each column of the current schema."""
        return self._file(mf.DataFileContent.DATA, self._table.schema(), columns, partition)

    def position_deletes(self, target: mf.DataFile, positions: Sequence[int]) -> mf.DataFile:
        return self.deletes_at([(target.file_path, position) for position in positions], target.partition)

    def deletes_at(self, places: Sequence[tuple[str, int]], partition: Record) -> mf.DataFile:
        """Writes position deletes, each of them a data file's path and a position."""
        ordered = sorted(places)
        columns = [pa.array([path for path, _ in ordered]), pa.array([position for _, position in ordered])]
        return self._file(mf.DataFileContent.POSITION_DELETES, POSITION_DELETES, columns, partition)

    def equality_deletes(self, keys: Sequence[NestedField], columns: Sequence[Any], partition: Record) -> mf.DataFile:
        return self._file(mf.DataFileContent.EQUALITY_DELETES, Schema(*keys), columns, partition)

    def commit(self, spec: PartitionSpec, manifests: Sequence[Sequence[mf.DataFile]]) -> None:
        """Commits one snapshot, with a new manifest for each list of files."""
        table = self._table
        parent = table.current_snapshot()
        parent_id = parent.snapshot_id if parent else None
        snapshot_id = table.metadata.new_snapshot_id()
        sequence_number = table.metadata.next_sequence_number()
        listed = [self._manifest(snapshot_id, spec, files) for files in manifests]
        listed += parent.manifests(table.io) if parent else []
        location = self._new_location("metadata", "avro")
        output = table.io.new_output(location)
        version = table.format_version
        list_writer = mf.write_manifest_list(
            min(version, 2), output, snapshot_id, parent_id, sequence_number, "deflate"
        )
        lineage = {}
        if version == 3:
            assert not parent or parent.first_row_id is None, (
                "PyIceberg loses the row ids of the manifests that it reads"
            )
            rows = _write_list_with_ids(output, [list_writer.prepare_manifest(manifest) for manifest in listed])
            lineage = {"first-row-id": 0, "added-rows": rows}
        else:
            with list_writer:
                list_writer.add_manifests(listed)
        snapshot = Snapshot.model_validate(
            {
                "snapshot-id": snapshot_id,
                "parent-snapshot-id": parent_id,
                "sequence-number": sequence_number,
                "timestamp-ms": time.time_ns() // 1_000_000,
                "manifest-list": location,
                "schema-id": table.schema().schema_id,
                "summary": _summary(parent, [file for files in manifests for file in files]),
            }
            | lineage
        )
        head = SetSnapshotRefUpdate.model_validate({"ref-name": "main", "type": "branch", "snapshot-id": snapshot_id})
        unmoved = AssertRefSnapshotId.model_validate({"ref": "main", "snapshot-id": parent_id})
        table.catalog.commit_table(table, (unmoved,), (AddSnapshotUpdate(snapshot=snapshot), head))
        table.refresh()

    def upgrade(self, version: int) -> None:
        update = UpgradeFormatVersionUpdate.model_validate({"format-version": version})
        self._table.catalog.commit_table(self._table, (), (update,))
        self._table.refresh()

    def _file(
        self, content: mf.DataFileContent, schema: Schema, columns: Sequence[Any], partition: Record
    ) -> mf.DataFile:
        stored = sanitize_column_names(schema)
        arrow_schema = arrow_io.schema_to_pyarrow(stored)
        typed = [cast(column, field.type) for column, field in zip(columns, arrow_schema, strict=True)]
        location = self._new_location("data", "parquet")
        rows = pa.table(typed, schema=arrow_schema)
        pq.write_table(rows, local(location), store_decimal_as_integer=True, **self._parquet_options)
        is_keys = content == mf.DataFileContent.EQUALITY_DELETES
        return mf.DataFile.from_args(
            content=content,
            file_path=location,
            file_format=mf.FileFormat.PARQUET,
            partition=partition,
            file_size_in_bytes=os.path.getsize(local(location)),
            equality_ids=[field.field_id for field in schema.fields] if is_keys else None,
            **_metrics(stored, pq.read_metadata(local(location))),
        )

    def _manifest(self, snapshot_id: int, spec: PartitionSpec, files: Sequence[mf.DataFile]) -> mf.ManifestFile:
        data_kind = mf.ManifestWriterV1 if self._table.format_version == 1 else mf.ManifestWriterV2
        kind = data_kind if files[0].content == mf.DataFileContent.DATA else _DeleteManifestWriter
        output = self._table.io.new_output(self._new_location("metadata", "avro"))
        with kind(spec, self._table.schema(), output, snapshot_id, "deflate") as manifest:
            for file in files:
                added = mf.ManifestEntryStatus.ADDED
                manifest.add(mf.ManifestEntry.from_args(status=added, snapshot_id=snapshot_id, data_file=file))
        return manifest.to_manifest_file()

    def _new_location(self, folder: str, extension: str) -> str:
        directory = f"{self._table.location()}/{folder}"
        os.makedirs(local(directory), exist_ok=True)
        return f"{directory}/{uuid.uuid4()}.{extension}"


def _write_list_with_ids(output: OutputFile, manifests: Sequence[mf.ManifestFile]) -> int:
    """Writes the first manifest list of format version 3, which gives every row an id. Returns how many it gave."""
    records, rows = [], 0
    for manifest in manifests:
        is_data = manifest.content == mf.ManifestContent.DATA
        fields = [manifest[position] for position in range(len(mf.MANIFEST_LIST_FILE_SCHEMAS[2].fields))]
        records.append(mf.ManifestFile(*fields, rows if is_data else None))
        rows += (manifest.added_rows_count or 0) + (manifest.existing_rows_count or 0) if is_data else 0
    schema = mf.MANIFEST_LIST_FILE_SCHEMAS[3]
    with AvroOutputFile[mf.ManifestFile](output, schema, "manifest_file", metadata={"format-version": "3"}) as file:
        file.write_block(records)
    return rows


def _metrics(schema: Schema, footer: Any) -> dict[str, Any]:
    """Returns the counts and bounds that PyIceberg takes from a footer, less two mistakes of its own."""
    # It fails to round up a cut string that ends in U+D7FF, so no bound is cut.
    plan = arrow_io.compute_statistics_plan(schema, {"write.metadata.metrics.default": "full"})
    field_ids = arrow_io.parquet_path_to_id_mapping(schema)
    statistics = arrow_io.data_file_statistics_from_parquet_metadata(footer, plan, field_ids)
    # It passes over a row group whose values are too long for the footer, which would make the bounds false.
    for group in map(footer.row_group, range(footer.num_row_groups)):
        for chunk in map(group.column, range(group.num_columns)):
            if not chunk.statistics.has_min_max and chunk.statistics.num_values:
                statistics.column_aggregates.pop(field_ids[chunk.path_in_schema], None)
    return statistics.to_serialized_dict()


def _summary(parent: Snapshot | None, files: Sequence[mf.DataFile]) -> Summary:
    before = parent.summary.additional_properties if parent and parent.summary else {}
    totals = Counter(dict.fromkeys([*ROW_TOTALS.values(), "total-data-files", "total-delete-files"], 0))
    totals.update({name: int(value) for name, value in before.items() if name.startswith("total-")})
    for file in files:
        totals[ROW_TOTALS[file.content]] += file.record_count
        totals["total-data-files" if file.content == mf.DataFileContent.DATA else "total-delete-files"] += 1
        totals["total-files-size"] += file.file_size_in_bytes
    deletes = any(file.content != mf.DataFileContent.DATA for file in files)
    operation = Operation.OVERWRITE if deletes else Operation.APPEND
    return Summary(operation, **{name: str(total) for name, total in totals.items()})
