"""The client, and the rule for an operation whose response was lost."""

import math
import secrets
import ssl
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import cast

from . import types
from ._errors import NoAnswerError, RefusedError, UndecidedError
from ._routes import ClusterRoutes, GraphRoutes
from ._rows import line_of, rows_of
from ._transport import Connection, segment

# How many lookups in a row may go without a definite answer.
MAX_INDEFINITE_LOOKUPS = 5
# How often an id is looked for after a lost response: its admission may be under way.
UNKNOWN_LOOKUPS = 3
FIRST_PAUSE, FAILURE_PAUSE, LONGEST_PAUSE = 0.01, 0.4, 1.0

CONTEXT_LIFE_MS = 3_600_000

CROCKFORD = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"


def new_operation_id() -> str:
    """Mint an id. Keep it before you submit: it is how you learn what happened."""
    bits = time.time_ns() // 1_000_000 << 80 | secrets.randbits(80)
    return "".join(CROCKFORD[bits >> shift & 31] for shift in range(125, -1, -5))


class Graph(GraphRoutes):
    """A client of one graph."""

    def __init__(self, connection: Connection, name: str) -> None:
        super().__init__(connection, f"/graphs/{segment(name)}")
        self.name = name

    @cached_property
    def _actor(self) -> str:
        return ClusterRoutes(self._connection, "").session()["actor"]

    def context(self, tenant: str | None = None) -> types.RequestContext:
        """Return a context that names the caller. The default tenant is the graph."""
        request_id, now = new_operation_id(), time.time_ns() // 1_000_000
        return {
            "schema_version": "2",
            "request_id": request_id,
            "subject_id": self._actor,
            "tenant_id": tenant or self.name,
            "agent_id": self._actor,
            "scopes": [],
            "audience": "graphkeep",
            "authentication_method": "workload_identity",
            "policy_version": "",
            "graph": self.name,
            "placement_epoch": None,
            "trace_id": request_id,
            "issued_at_ms": now,
            "expires_at_ms": now + CONTEXT_LIFE_MS,
        }

    def mutate(
        self,
        operations: Iterable[types.MutationOperation],
        *,
        key: str | None = None,
        expected_version: int | None = None,
    ) -> str:
        """Apply operations as one commit, and return its id.

        After a lost response this sends the batch again, which never commits twice.
        It raises UndecidedError with the key, which is minted if none is given, if it
        still cannot tell. Call it again with that key.
        """
        key, context = key or new_operation_id(), self.context()
        batch: types.MutationBatch = {
            "schema_version": "1",
            "batch_id": key,
            "context": context,
            "graph": self.name,
            "placement_epoch": None,
            "expected_graph_version": expected_version,
            "idempotency_key": key,
            "operations": list(operations),
            "submitted_at_ms": context["issued_at_ms"],
        }
        doubt: Exception | None = None
        for _ in range(MAX_INDEFINITE_LOOKUPS):
            try:
                commit = self.apply_mutation_batch(batch)["result_ref"] or ""
                return commit.removeprefix("commit:")
            except RefusedError as refusal:
                harmless = refusal.error["disposition"]["effects"] == "none"
                if harmless and (doubt is None or refusal.error["code"] == "conflict"):
                    raise
                doubt = refusal
            except NoAnswerError as error:
                doubt = error
            time.sleep(FAILURE_PAUSE)
        raise UndecidedError(key, f"the batch got no answer: {doubt}") from doubt

    def load_rows(
        self,
        table: str,
        rows: Iterable[Mapping[str, object]],
        query: types.LoadQuery | None = None,
    ) -> types.LoadResult:
        """Stream rows into one table. An edge without an id gets one."""
        return self.load((line_of(table, row) for row in rows), query)

    def rows(
        self, table: str, *, at: str = "", page_rows: int = 1000
    ) -> Iterator[dict[str, object]]:
        """Yield a table's rows as they are at one commit, by default the head."""
        request: types.ReadKnowledgeRequest = {
            "schema_version": "1",
            "context": self.context(),
            "table": table,
            "limit": page_rows,
            "at": at,
        }
        while True:
            page = self.read_knowledge(request)
            yield from rows_of(page)
            if page["end_of_stream"]:
                return
            request["cursor"] = page["cursor"]

    def optimize(
        self,
        request: types.OptimizeRequest | Mapping[str, object] | None = None,
        *,
        timeout: float = math.inf,
    ) -> types.Operation:
        """Submit once and return the terminal record, which may say the run failed.

        After a lost response this looks the id up, and never submits again. It
        raises UndecidedError if the end is not known; any other error had no effect.
        No lookup starts after timeout seconds, but the operation goes on.
        A request without an operation_id gets one.
        """
        sent = cast(types.OptimizeRequest, _with_id(request))
        return self._run(
            sent["operation_id"], timeout, lambda: self.submit_optimize(sent)
        )

    def cleanup(
        self,
        request: types.CleanupRequest | Mapping[str, object] | None = None,
        *,
        timeout: float = math.inf,
    ) -> types.Operation:
        """Do for a cleanup what optimize does."""
        sent = cast(types.CleanupRequest, _with_id(request))
        return self._run(
            sent["operation_id"], timeout, lambda: self.submit_cleanup(sent)
        )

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


def _with_id(request: Mapping[str, object] | None) -> Mapping[str, object]:
    return {"operation_id": new_operation_id(), **(request or {})}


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
        return Graph(self._connection, name)
