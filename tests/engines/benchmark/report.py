"""The results as a table and as a plot."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from benchmark.measure import Result
from benchmark.peers import PEERS

HEADING = (
    "| Work | Program | Turns | Seconds | CPU seconds | Peak MiB | Files | MB | Query, seconds | Requests |\n"
    + "|---" * 10
    + "|"
)


def row(result: Result) -> str:
    cells = [result.workload, result.program]
    if result.failure:
        cells.append("failed: " + result.failure.splitlines()[-1])
    else:
        usage = result.median()
        figures = [(len(result.turns), 0), (usage.seconds, 2), (usage.cpu_seconds, 1), (usage.peak_mib, 0)]
        figures += [(result.files, 0), (result.megabytes, 1), (result.query_seconds, 2), (result.requests, 0)]
        cells += [f"{value:,.{digits}f}" if value else "" for value, digits in figures]
    return "| " + " | ".join(cells) + " |"


def plot(results: Sequence[Result], path: Path) -> None:
    workloads = list(dict.fromkeys(result.workload for result in results))
    figure = Figure(figsize=(10, 6), layout="constrained")
    times, memory = figure.subplots(1, 2, sharey=True)
    height = 0.8 / len(PEERS)
    for number, program in enumerate(PEERS):
        done = [result for result in results if result.program == program and not result.failure]
        places = [workloads.index(result.workload) + number * height for result in done]
        bars = times.barh(places, [result.median().seconds for result in done], height, label=program)
        times.bar_label(bars, fmt="%.1f", padding=2, fontsize=7)
        memory.barh(places, [result.median().peak_mib for result in done], height)
    times.set_yticks([place + 0.4 - height / 2 for place in range(len(workloads))], workloads)
    times.invert_yaxis()
    times.set_title("Seconds")
    memory.set_title("Peak memory, MiB")
    figure.legend(loc="outside lower center", ncols=len(PEERS))
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Creator": None, "Date": None})
