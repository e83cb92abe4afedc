"""A child process that logs to a file, and what it takes to start a server in one."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

START_SECONDS = 600


class Process:
    def __init__(
        self, command: Sequence[str], log: Path, env: Mapping[str, str] | None = None, user: int | None = None
    ) -> None:
        self._log = log
        with log.open("w") as output:
            self._child = subprocess.Popen(
                command, cwd=log.parent, env=env, user=user, stdin=subprocess.DEVNULL, stdout=output, stderr=output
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

    def stop(self, stop_signal: int = signal.SIGTERM) -> None:
        self._child.send_signal(stop_signal)
        try:
            self._child.wait(30)
        except subprocess.TimeoutExpired:
            self._child.kill()
            self._child.wait()


@contextmanager
def running(
    command: Sequence[str],
    log: Path,
    env: Mapping[str, str] | None = None,
    user: int | None = None,
    stop_signal: int = signal.SIGTERM,
) -> Iterator[Process]:
    """A server that is slow to end in good order takes a harder stop_signal, since its data is of no further use."""
    process = Process(command, log, env, user)
    try:
        yield process
    finally:
        process.stop(stop_signal)


def server_program(name: str) -> str:
    """Returns the path of a program that is installed only for the long tests."""
    return os.path.join(os.environ["GRAPHKEEP_TEST_SERVERS"], "bin", name)


def free_ports(count: int) -> list[int]:
    """For servers that cannot choose a port and say which."""
    with ExitStack() as probes:
        sockets = [probes.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in sockets]


def eventually(request: Callable[[], object]) -> None:
    """Repeats a request until a server that is starting takes it."""
    deadline = time.monotonic() + 120
    while True:
        try:
            request()
            return
        except OSError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)
