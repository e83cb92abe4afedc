"""Each command on each of other people's catalogs and stores. PyIceberg writes the input and judges the output."""

import json
import subprocess
from pathlib import Path

import pyarrow as pa
import pytest

from harness.lake import KEEP_ONLY_HEADS, NAME, Lake, confined_environment, named_by_snapshots, stored_for_snapshots
from harness.stores import normal

SCHEMA = pa.schema([("id", pa.int64()), ("region", pa.string()), ("amount", pa.float64())])
# PyIceberg escapes a partition's value in its path, and the escapes are then part of the file's name.
REGIONS = ["north", "são paulo/1+1%", None]
FILTERS = {
    "true": lambda row: True,
    "region = 'são paulo/1+1%'": lambda row: row["region"] == REGIONS[1],
    "region IS NULL": lambda row: row["region"] is None,
    "id = 41": lambda row: row["id"] == 41,
    "amount > 25 AND amount <= 40": lambda row: 25 < row["amount"] <= 40,
}
ODD_NAME = "my läke 湖"
GZIP = {"write.metadata.compression-codec": "gzip"}
WITHOUT_NESTED_NAMESPACES = ("glue", "hive")
SUITE = "./internal/warehouse/attached"


class Orders:
    """A partitioned table, beside the rows that it must hold."""

    def __init__(self, lake, name, properties):
        self.lake = lake
        self.name = name
        self.rows = []
        with lake.catalog.create_table(name, SCHEMA, properties=properties).update_spec() as spec:
            spec.add_identity("region")

    def load(self):
        return self.lake.catalog.load_table(self.name)

    def append(self, times):
        table = self.load()
        for _ in range(times):
            first = self.rows[-1]["id"] + 1 if self.rows else 0
            rows = [{"id": n, "region": REGIONS[n % 3], "amount": n / 2} for n in range(first, first + 30)]
            table.append(pa.Table.from_pylist(rows, SCHEMA))
            self.rows += rows

    def delete(self, row_id):
        self.load().delete(f"id = {row_id}")
        self.rows = [row for row in self.rows if row["id"] != row_id]

    def check(self):
        table = self.load()
        for condition, matches in FILTERS.items():
            found = table.scan(condition).to_arrow().sort_by("id").to_pylist()
            assert found == [row for row in self.rows if matches(row)], condition


def case(catalog, store, *, settings=Lake.by_file, warehouse="warehouse", properties=None, long=True):
    name = "-".join([catalog, store, *(["gzip"] if properties else [])])
    marks = [pytest.mark.long] if long else []
    return pytest.param(catalog, store, settings, warehouse, properties or {}, id=name, marks=marks)


@pytest.mark.parametrize(
    ("catalog", "store", "settings", "warehouse", "properties"),
    [
        case("sqlite", "disk", warehouse=ODD_NAME, long=False),
        case("sqlite", "s3", settings=Lake.by_variables, warehouse=ODD_NAME, properties=GZIP),
        case("sqlite", "gcs", warehouse=ODD_NAME),
        case("sqlite", "azure", warehouse=ODD_NAME),
        case("postgres", "s3"),
        case("mysql", "disk", settings=Lake.by_variables),
        case("rest", "disk", settings=Lake.by_flags, warehouse=ODD_NAME, properties=GZIP),
        case("rest", "s3", settings=Lake.by_flags),
        case("vending_rest", "s3"),
        case("glue", "s3"),
        case("hive", "disk"),
    ],
)
def test_each_command(new_lake, catalog, store, settings, warehouse, properties):
    lake = new_lake(catalog, store, warehouse)
    commands = settings(lake)
    namespace = "other" if catalog in WITHOUT_NESTED_NAMESPACES else "db.inner"
    lake.catalog.create_namespace(namespace)
    orders, other = Orders(lake, "db.orders", properties), Orders(lake, f"{namespace}.orders", properties)
    orders.append(3)
    orders.delete(7)
    other.append(2)

    def state():
        return lake.store.files(), orders.load().metadata_location, other.load().metadata_location

    written = state()
    status = commands.run("status", "--json")
    assert '"db:orders"' in status and f'"{namespace}:orders"' in status
    assert "orders" in commands.run("optimize", "--dry-run")
    assert state() == written

    lake.optimize_and_audit(commands, orders.name)
    assert orders.load().metadata_location.endswith(".gz.metadata.json") == (properties == GZIP)
    outcomes = {name: table["outcome"] for name, table in commands.outcomes("optimize").items()}
    assert outcomes == {orders.name: "unchanged", other.name: "optimized"}
    for table in (orders, other):
        assert len(lake.snapshot(table.name).files()) == len(REGIONS)
        table.check()

    optimized = state()
    snapshots = len(orders.load().snapshots())
    preview = commands.outcomes("cleanup", *KEEP_ONLY_HEADS)
    assert state() == optimized
    done = commands.outcomes("cleanup", *KEEP_ONLY_HEADS, "--confirm")
    removed = {file: optimized[0][file] for file in optimized[0].keys() - lake.store.files().keys()}
    assert preview[orders.name]["snapshots_expired"] == done[orders.name]["snapshots_expired"] == snapshots - 1
    assert sum(table["files_removed"] for table in done.values()) == len(removed)
    assert sum(table["bytes_removed"] for table in done.values()) == sum(removed.values())
    for table in (orders, other):
        assert len(table.load().snapshots()) == 1
        assert stored_for_snapshots(lake.store, table.load()) == named_by_snapshots(table.load())
        table.check()

    orphan = f"{normal(orders.load().location())}/data/region=north/left over+ü%20.parquet"
    lake.store.write(orphan, b"never committed")
    commands.outcomes("cleanup", "--orphans", "--confirm")
    assert orphan in lake.store.files()
    commands.outcomes("cleanup", "--orphans", "--orphans-older-than", "0s", "--allow-young-orphans", "--confirm")
    for table in (orders, other):
        assert stored_for_snapshots(lake.store, table.load()) == named_by_snapshots(table.load())
    commands.run("verify", "--deep")

    orders.append(1)
    orders.delete(41)
    lake.optimize_and_audit(commands, orders.name)
    orders.check()


@pytest.mark.long
@pytest.mark.parametrize(("catalog", "store"), [("sqlite", "disk"), ("rest", "disk"), ("glue", "s3")])
def test_the_go_suite(new_lake, catalog, store):
    """The warehouse's conformance and fault tests run against the catalog that the variable describes."""
    lake = new_lake(catalog, store)
    repository = Path(__file__).parents[2]
    # Modules cannot be fetched in the confined environment.
    subprocess.run(["go", "list", "-deps", "-test", SUITE], cwd=repository, check=True, stdout=subprocess.DEVNULL)
    properties = lake.properties | {"name": NAME, "warehouse": lake.store.location}
    env = confined_environment() | {"GRAPHKEEP_TEST_CATALOG": json.dumps(properties)}

    suite = subprocess.run(
        ["go", "test", "-count", "1", SUITE], cwd=repository, env=env, capture_output=True, text=True
    )

    assert suite.returncode == 0, suite.stdout + suite.stderr
    assert lake.store.files(), "the suite wrote nothing in this catalog's warehouse"
