"""On random histories, cleanup expires the snapshots and refs that Iceberg Java does, and deletes their files alone."""

import json
from collections import Counter
from pathlib import Path
from random import Random

import pytest

from harness.histories import History, Retention
from harness.lake import named_by_snapshots, stored_for_snapshots


@pytest.mark.parametrize(
    ("catalog", "numbers"),
    [
        pytest.param("sqlite", range(6), id="few"),
        pytest.param("sqlite", range(6, 36), id="many", marks=pytest.mark.long),
        # Here the catalog applies the changes that Graphkeep asks for.
        pytest.param("rest", range(36, 50), id="rest", marks=pytest.mark.long),
    ],
)
def test_cleanup_expires_what_java_does(new_lake, spark_session, tmp_path, request, record_property, catalog, numbers):
    lake = new_lake(catalog, "disk")
    commands = lake.by_file()
    totals = Counter()
    for number in numbers:
        random = Random(f"{request.config.getoption('--seed')} {number}")
        name, files = f"db.history{number}", lake.store.below(f"history{number}")
        history = History(spark_session, Path(files.path), random)
        retention = Retention.draw(random)
        by_java, refs = history.kept_by_java(retention, tmp_path / name)
        needed, allowed = history.kept_for_streaming()
        lake.catalog.register_table(name, f"file://{history.metadata_file}")

        outcome = commands.outcome("cleanup", name, *retention.flags(), "--confirm")

        where = f"{history.metadata_file} with {retention}"
        table = lake.catalog.load_table(name)
        kept = {snapshot.snapshot_id for snapshot in table.snapshots()}
        assert by_java | needed <= kept <= by_java | allowed, where
        assert json.loads(files.read(table.metadata_location))["refs"] == refs, where
        assert outcome.get("snapshots_expired", 0) == len(history.rows) - len(kept), where
        for snapshot in kept:
            rows = table.scan(snapshot_id=snapshot).to_arrow()["id"].to_pylist()
            assert sorted(rows) == sorted(history.rows[snapshot]), where
        hint = f"{files.location}/metadata/version-hint.text"
        assert stored_for_snapshots(files, table) - {hint} == named_by_snapshots(table), where
        totals.update(
            snapshots=len(history.rows),
            expired=len(history.rows) - len(kept),
            kept_for_streaming=len(kept - by_java),
            refs=len(history.metadata["refs"]),
            refs_expired=len(history.metadata["refs"]) - len(refs),
        )

    record_property("totals", dict(totals))
    assert totals["expired"], "the histories test nothing"
    commands.run("verify", "--deep")
