"""What must hold after every optimize, whoever wrote the table."""

from collections import Counter

from harness.audit import DATA, Snapshot
from harness.graphkeep import NAMESPACE, Graph, Run

GREATEST_GROWTH = 1.05


def snapshot(graph: Graph, table: str) -> Snapshot:
    return Snapshot(graph.catalog.load_table((NAMESPACE, table)).metadata_location)


def optimize_and_audit(graph: Graph, *tables: str) -> Run:
    """Optimizes the tables. All that Graphkeep wrote must be true, and no larger than what it replaced."""
    before = {table: snapshot(graph, table) for table in tables}
    run = graph.optimize(*tables)
    for table in tables:
        after = snapshot(graph, table)
        faults = after.faults(foreign=before[table].paths()) + grown_partitions(before[table], after)
        assert not faults, "\n".join([table, *faults])
    graph.assert_sound(*tables)
    return run


def grown_partitions(before: Snapshot, after: Snapshot) -> list[str]:
    """Compares the data files that each partition gained, less their row lineage, with the files that it lost."""
    old, new = before.paths(), after.paths()
    lost: Counter[str] = Counter()
    gained: Counter[str] = Counter()
    for file in before.files():
        lost[file.partition] += file.size if file.path not in new else 0
    for file in after.files():
        gained[file.partition] += file.size - file.lineage_size if file.path not in old and file.content == DATA else 0
    return [
        f"{lost[partition]} bytes became {size} in partition {partition:.80}"
        for partition, size in gained.items()
        if size > lost[partition] * GREATEST_GROWTH
    ]
