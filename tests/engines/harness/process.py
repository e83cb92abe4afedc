"""A child process that logs to a file."""

import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

START_SECONDS = 600


class Process:
    def __init__(self, command: Sequence[str], log: Path, env: Mapping[str, str] | None = None) -> None:
        self._log = log
        with log.open("w") as output:
            self._child = subprocess.Popen(
                command, cwd=log.parent, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )

    def await_line(self, text: str) -> str:
        """Returns the first whole line of the log that holds the text. Stops the process if none comes."""
        deadline = time.monotonic() + START_SECONDS
        while self._child.poll() is None and time.monotonic() < deadline:
            for line in self._log.read_text().splitlines(keepends=True):
                if text in line and line.endswith("\n"):
                    return line
            time.sleep(0.05)
        self.stop()
        raise RuntimeError(f"{self._log} has no line with {text!r}. It ends:\n{self._log.read_text()[-3000:]}")

    def stop(self) -> None:
        self._child.terminate()
        try:
            self._child.wait(30)
        except subprocess.TimeoutExpired:
            self._child.kill()
            self._child.wait()
