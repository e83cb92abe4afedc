"""The client, and the rule for an operation whose response was lost."""

import math
import secrets
import ssl
import time
from collections.abc import Callable

from . import types
from ._errors import NoAnswerError, RefusedError, UndecidedError
from ._routes import ClusterRoutes, GraphRoutes
from ._transport import Connection, segment

# How many lookups in a row may go without a definite answer.
MAX_INDEFINITE_LOOKUPS = 5
# How often an id is looked for after a lost response: its admission may be under way.
UNKNOWN_LOOKUPS = 3
FIRST_PAUSE, FAILURE_PAUSE, LONGEST_PAUSE = 0.01, 0.4, 1.0

CROCKFORD = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"


def new_operation_id() -> str:
    """Mint an id. Keep it before you submit: it is how you learn what happened."""
    bits = time.time_ns() // 1_000_000 << 80 | secrets.randbits(80)
    return "".join(CROCKFORD[bits >> shift & 31] for shift in range(125, -1, -5))


class Graph(GraphRoutes):
    """A client of one graph."""

    def optimize(
        self, request: types.OptimizeRequest, *, timeout: float = math.inf
    ) -> types.Operation:
        """Submit once and return the terminal record, which may say the run failed.

        After a lost response this looks the id up, and never submits again. It
        raises UndecidedError if the end is not known; any other error had no effect.
        No lookup starts after timeout seconds, but the operation goes on.
        """
        operation_id = request.get("operation_id", "")
        return self._run(operation_id, timeout, lambda: self.submit_optimize(request))

    def cleanup(
        self, request: types.CleanupRequest, *, timeout: float = math.inf
    ) -> types.Operation:
        """Do for a cleanup what optimize does."""
        operation_id = request.get("operation_id", "")
        return self._run(operation_id, timeout, lambda: self.submit_cleanup(request))

    def wait(self, operation_id: str, *, timeout: float = math.inf) -> types.Operation:
        """Follow an operation that was submitted before."""
        return self._follow(operation_id, time.monotonic() + timeout, None, 1)

    def _run(
        self,
        operation_id: str,
        timeout: float,
        submit: Callable[[], types.OperationEnvelope],
    ) -> types.Operation:
        deadline, answer = time.monotonic() + timeout, None
        try:
            answer = submit()
        except RefusedError as refusal:
            if refusal.error["disposition"]["effects"] == "none":
                raise
        except NoAnswerError:
            pass
        return self._follow(operation_id, deadline, answer, UNKNOWN_LOOKUPS)

    def _follow(
        self,
        operation_id: str,
        deadline: float,
        answer: types.OperationEnvelope | None,
        patience: int,
    ) -> types.Operation:
        pause, indefinite = 0.0, 0
        while True:
            if answer and answer["operation"]:
                if not answer["in_progress"]:
                    return answer["operation"]
                pause, patience = min(max(pause * 1.25, FIRST_PAUSE), LONGEST_PAUSE), 1
            elif answer:
                pause, patience = FAILURE_PAUSE, patience - 1
                if patience == 0:
                    why = "the record does not hold the id, which may still have run"
                    raise UndecidedError(operation_id, why)
            if (left := deadline - time.monotonic()) <= 0:
                raise UndecidedError(operation_id, "the wait timed out")
            time.sleep(min(pause, left))
            try:
                answer, indefinite = self.lookup(operation_id), 0
            except (RefusedError, NoAnswerError) as error:
                answer, indefinite = None, indefinite + 1
                pause = max(pause, FAILURE_PAUSE)
                if _is_definite(error) or indefinite == MAX_INDEFINITE_LOOKUPS:
                    why = f"the lookup failed: {error}"
                    raise UndecidedError(operation_id, why) from error


def _is_definite(error: Exception) -> bool:
    """Say whether asking again would get the same refusal."""
    if not isinstance(error, RefusedError):
        return False
    return error.error["disposition"]["action"] in ("fix", "refresh")


class Client(ClusterRoutes):
    """A client of one server. Threads may share it.

    A request counts as unanswered after timeout seconds of silence.
    """

    def __init__(
        self,
        url: str,
        token: str,
        *,
        timeout: float = 60,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        super().__init__(Connection(url.rstrip("/"), token, timeout, tls), "")

    def graph(self, name: str) -> Graph:
        """Return the client of the graph that has a name."""
        return Graph(self._connection, f"/graphs/{segment(name)}")
