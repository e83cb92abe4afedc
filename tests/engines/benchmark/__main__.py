import argparse
import math
import sqlite3  # noqa: F401  It needs a newer libstdc++ than the one that pyarrow would load first.
import tempfile
from contextlib import ExitStack
from pathlib import Path

from benchmark import report
from benchmark.measure import Result, Turns, measure, warm_up
from benchmark.peers import OURS, PEERS
from benchmark.site import Site, site
from benchmark.workloads import WORKLOADS
from harness.spark import Spark
from harness.stores import hide_credentials


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog=".ci/bench lake", description="Prints a table in Markdown.")
    names = [workload.name for workload in WORKLOADS]
    parser.add_argument("--work", nargs="+", choices=names, default=names)
    parser.add_argument("--programs", nargs="*", choices=list(PEERS), default=list(PEERS))
    parser.add_argument("--runs", type=int, default=5, help="how many turns each median is of")
    parser.add_argument("--patience", type=float, default=math.inf, help="seconds after which a peer's turns end")
    parser.add_argument("--scale", type=float, default=1, help="TPC-H's scale factor")
    parser.add_argument("--keep", type=Path, help="a directory that keeps the tables for a later run")
    parser.add_argument("--plot", type=Path, help="where to draw the results")
    return parser.parse_args()


def main() -> None:
    arguments = parse()
    turns = Turns(arguments.runs, arguments.patience)
    hide_credentials()
    results: list[Result] = []
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        kept = (arguments.keep or scratch).absolute() / f"scale-{arguments.scale:g}"
        kept.mkdir(parents=True, exist_ok=True)
        spark = Spark(scratch, for_long_jobs=True)
        stack.callback(spark.stop)
        sites: dict[str, Site] = {}
        print(report.HEADING)
        for workload in (workload for workload in WORKLOADS if workload.name in arguments.work):
            if (store := workload.store) not in sites:
                sites[store] = stack.enter_context(site(store, spark, scratch / store, kept, arguments.scale))
            if not results and "Spark" in arguments.programs:
                warm_up(sites[store], workload)
            for result in measure(sites[store], workload, arguments.programs, turns):
                results.append(result)
                print(report.row(result), flush=True)
    if arguments.plot:
        report.plot(results, arguments.plot)
    if any(result.failure for result in results if result.program == OURS):
        raise SystemExit("Graphkeep failed")


main()
