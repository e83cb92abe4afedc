"""Use a Graphkeep catalog as a PyIceberg user would.

Arguments: the client's settings as JSON, a step, and that step's own. A step prints JSON.
"""

import datetime
import decimal
import json
import sys
import warnings
from collections.abc import Callable

import pyarrow as pa
from pyiceberg.catalog import Catalog
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.exceptions import (
    BadRequestError,
    CommitFailedException,
    NamespaceAlreadyExistsError,
    NamespaceNotEmptyError,
    NoSuchNamespaceError,
    NoSuchTableError,
    TableAlreadyExistsError,
)
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import Table
from pyiceberg.table.sorting import SortField, SortOrder
from pyiceberg.transforms import IdentityTransform
from pyiceberg.types import (
    BooleanType,
    DecimalType,
    IntegerType,
    LongType,
    NestedField,
    StringType,
    TimestamptzType,
)

ORDERS = "shop.orders"
REGIONS = ["north", "south east", "a/b=ü"]
SCHEMA = Schema(
    NestedField(1, "id", IntegerType(), required=True),
    NestedField(2, "region", StringType()),
    NestedField(3, "price", DecimalType(9, 2)),
    NestedField(4, "at", TimestamptzType()),
    NestedField(5, "note", StringType()),
)
BY_REGION = PartitionSpec(PartitionField(2, 1000, IdentityTransform(), "region"))


def orders(schema: Schema, batch: int) -> pa.Table:
    start = datetime.datetime(2024, 2, 28, tzinfo=datetime.UTC)
    rows = [
        {
            "id": i,
            "region": REGIONS[i % 3],
            "price": decimal.Decimal(i * 37 - 500) / 100,
            "amount": decimal.Decimal(i) / 4,
            "at": start + datetime.timedelta(hours=i, microseconds=i),
            "note": None if i % 5 == 0 else f"order {i}",
            "rush": i % 2 == 0,
        }
        for i in range(batch * 6, batch * 6 + 6)
    ]
    return pa.Table.from_pylist(rows, schema=schema.as_arrow())


def values(table: Table, snapshot_id: int | None = None) -> list[str]:
    rows = table.scan(snapshot_id=snapshot_id).to_arrow().to_pylist()
    return sorted(json.dumps(row, default=str) for row in rows)


def refused(error: type[Exception], action: Callable[[], object]) -> str:
    try:
        action()
    except error as refusal:
        return str(refusal)
    raise AssertionError(f"expected {error.__name__}")


def write(catalog: Catalog) -> object:
    catalog.create_namespace("shop")
    table = catalog.create_table(ORDERS, SCHEMA, partition_spec=BY_REGION)
    for batch in range(40):
        if batch == 15:
            with table.update_schema() as schema:
                schema.update_column("id", LongType())
                schema.rename_column("price", "amount")
                schema.add_column("rush", BooleanType())
                schema.delete_column("note")
        if batch == 25:
            tagged = table.metadata.current_snapshot_id
            assert tagged is not None
            table.manage_snapshots().create_tag(tagged, "audit").commit()
        if batch == 30:
            with table.update_spec() as spec:
                spec.add_identity("rush")
        table.append(orders(table.schema(), batch))
    # Orders 0 to 7, 100, and 235 on. PyIceberg cannot delete by a widened column.
    table.delete(
        "at < '2024-02-28T08:00:00+00:00' or at > '2024-03-08T19:00:00+00:00'"
        " or at == '2024-03-03T04:00:00.000100+00:00'"
    )
    return read(catalog)


def read(catalog: Catalog) -> object:
    table = catalog.load_table(ORDERS)
    files = [task.file for task in table.scan().plan_files()]
    snapshot = table.current_snapshot()
    assert snapshot and snapshot.summary
    return {
        "head": values(table),
        "tag": values(table, table.refs()["audit"].snapshot_id),
        "fragments": len(files),
        "partitions": len({(file.spec_id, repr(file.partition)) for file in files}),
        "snapshots": len(table.snapshots()),
        "operation": snapshot.summary.operation.value,
    }


def tour(catalog: Catalog, outside: str) -> object:
    """Make every other call that PyIceberg has for a catalog."""
    deep, odd = ("tour", "a.b:c"), "x+y z/100%"
    catalog.create_namespace(deep, {"owner": "me", "old": "1"})
    refused(NamespaceAlreadyExistsError, lambda: catalog.create_namespace(deep))
    assert catalog.list_namespaces("tour") == [deep]
    summary = catalog.update_namespace_properties(deep, {"old", "none"}, {"new": "2"})
    assert (summary.removed, summary.missing) == (["old"], ["none"])
    properties = catalog.load_namespace_properties(deep)
    assert properties.pop("location") and properties == {"owner": "me", "new": "2"}
    refused(NoSuchNamespaceError, lambda: catalog.create_table("no.t", SCHEMA))

    order = SortOrder(SortField(1, IdentityTransform()))
    with catalog.create_table_transaction(
        (*deep, odd), SCHEMA, partition_spec=BY_REGION, sort_order=order
    ) as creation:
        creation.append(orders(SCHEMA, 0))
        assert not catalog.table_exists((*deep, odd))
    assert catalog.list_tables(deep) == [(*deep, odd)]
    refused(TableAlreadyExistsError, lambda: catalog.create_table((*deep, odd), SCHEMA))
    refused(NamespaceNotEmptyError, lambda: catalog.drop_namespace(deep))
    table = catalog.rename_table((*deep, odd), "tour.t")
    catalog.drop_namespace(deep)
    assert not catalog.namespace_exists(deep)
    assert table.sort_order().fields == order.fields

    stale, first = catalog.load_table("tour.t"), table.snapshots()[0].snapshot_id
    table.overwrite(orders(SCHEMA, 1))
    refused(CommitFailedException, lambda: stale.append(orders(SCHEMA, 2)))
    table.maintenance.expire_snapshots().by_id(first).commit()
    table.manage_snapshots().create_branch(
        table.snapshots()[-1].snapshot_id, "b"
    ).commit()
    table.append(orders(SCHEMA, 3), branch="b")
    assert len(values(table)) == 6
    assert len(values(table, table.refs()["b"].snapshot_id)) == 12

    old = catalog.create_table("tour.v1", SCHEMA, properties={"format-version": "1"})
    old.append(orders(SCHEMA, 0))
    old.append(orders(SCHEMA, 1))
    assert len(values(old)) == 12

    away = catalog.create_table("tour.away", SCHEMA, location=f"{outside}/away")
    for batch in range(3):
        away.append(orders(SCHEMA, batch))
    catalog.purge_table("tour.away")
    refused(NoSuchTableError, lambda: catalog.load_table("tour.away"))
    back = catalog.register_table("tour.back", away.metadata_location)

    people = catalog.load_table("node.Person")
    rows = people.scan().to_arrow()
    return {
        "registered": values(back),
        "people": sorted(rows["id"].to_pylist()),
        "refusal": refused(BadRequestError, lambda: people.append(rows)),
    }


def reread(catalog: Catalog) -> object:
    return values(catalog.load_table("tour.back"))


def main(settings: str, step: str, *arguments: str) -> None:
    warnings.simplefilter("ignore")
    steps: dict[str, Callable[..., object]] = {
        "write": write,
        "read": read,
        "tour": tour,
        "reread": reread,
    }
    catalog = RestCatalog("graphkeep", **json.loads(settings))
    print(json.dumps(steps[step](catalog, *arguments)))


if __name__ == "__main__":
    main(*sys.argv[1:])
