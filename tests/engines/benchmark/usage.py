"""What a piece of work cost."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path

TIMEOUT_SECONDS = 240
TIMED_OUT = 124


class Failed(Exception):
    """A program did not do its work, or did it wrongly."""


@dataclass(frozen=True)
class Usage:
    seconds: float
    cpu_seconds: float
    peak_mib: float

    def then(self, later: "Usage") -> "Usage":
        peak = max(self.peak_mib, later.peak_mib)
        return Usage(self.seconds + later.seconds, self.cpu_seconds + later.cpu_seconds, peak)


def peer_program(name: str) -> str:
    return os.path.join(os.environ["GRAPHKEEP_BENCH_PEERS"], "bin", name)


def of_command(command: Sequence[str], env: Mapping[str, str]) -> Usage:
    """Runs it through GNU time, since a child of this process would start with this one's peak of memory."""
    with tempfile.TemporaryDirectory() as directory:
        report = Path(directory, "usage")
        timed = [peer_program("time"), "--format=%U %S %M", f"--output={report}"]
        timed += ["timeout", str(TIMEOUT_SECONDS), *command]
        began = time.perf_counter()
        result = subprocess.run(timed, env=env, cwd=directory, capture_output=True, text=True)
        seconds = time.perf_counter() - began
        if result.returncode == TIMED_OUT:
            raise Failed(f"not done in {TIMEOUT_SECONDS} s")
        if result.returncode != 0:
            raise Failed(f"exit {result.returncode}: {(result.stdout + result.stderr).strip()[-600:]}")
        user, system, kibibytes = map(float, report.read_text().split())
    return Usage(seconds, user + system, kibibytes / 1024)


def of_process(pid: int, work: Callable[[], object], interrupt: Callable[[], object]) -> Usage:
    """Measures a process that is already running, with the children that it waits for, while it does some work."""
    process = Path("/proc", str(pid))

    def cpu_seconds() -> float:
        fields = (process / "stat").read_text().rpartition(")")[2].split()
        return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")

    (process / "clear_refs").write_text("5")  # The peak starts again from what is resident now.
    before, began = cpu_seconds(), time.perf_counter()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(work)
        if not wait([running], TIMEOUT_SECONDS).done:
            while not wait([running], 1).done:
                interrupt()
            raise Failed(f"not done in {TIMEOUT_SECONDS} s")
        running.result()
    seconds = time.perf_counter() - began
    kibibytes = (process / "status").read_text().partition("VmHWM:")[2].split()[0]
    return Usage(seconds, cpu_seconds() - before, int(kibibytes) / 1024)
