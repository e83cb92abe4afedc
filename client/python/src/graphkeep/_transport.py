"""One HTTP request, and what its failure says about its effects."""

import re
import socket
import ssl
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from http.client import HTTPException, HTTPResponse
from typing import cast
from urllib.parse import quote, urlencode, urlsplit
from urllib.request import (
    HTTPHandler,
    HTTPSHandler,
    OpenerDirector,
    ProxyHandler,
    Request,
)

from . import types
from ._errors import NoAnswerError, RefusedError, ViolationError
from ._shape import check_size, decode_answer, encode

Body = tuple[str, bytes | Iterable[bytes]]
"""A media type and the content."""


def json_body(type_name: str, request: object, limit: int) -> Body:
    data = encode(type_name, request)
    check_size(data, limit)
    return "application/json", data


def query_string(type_name: str, query: Mapping[str, object] | None) -> str:
    encode(type_name, query or {})
    return "?" + urlencode(query) if query else ""


def segment(text: str) -> str:
    if text in ("", ".", ".."):
        raise ViolationError("a name in the path", 'must not be empty, "." or ".."')
    return quote(text, safe="")


@dataclass(frozen=True)
class Connection:
    """A server, and how to speak to it."""

    url: str
    token: str = field(repr=False)
    timeout: float
    tls: ssl.SSLContext | None

    def __post_init__(self) -> None:
        if urlsplit(self.url).scheme not in ("http", "https"):
            raise ValueError("the URL must start with http:// or https://")
        if not re.fullmatch(r"[ -~]*", self.token):
            raise ValueError("the token must be printable ASCII, with no newline")

    def send(self, verb: str, path: str, body: Body | None) -> HTTPResponse:
        """Return a successful answer, which the caller closes."""
        headers = {"Authorization": f"Bearer {self.token}"}
        content = None
        if body is not None:
            headers["Content-Type"], content = body
        # No handler follows redirects: one would turn a submission into a GET.
        opener = OpenerDirector()
        for handler in ProxyHandler(), HTTPHandler(), HTTPSHandler(context=self.tls):
            opener.add_handler(handler)
        request = Request(self.url + path, content, headers, method=verb)
        try:
            response: HTTPResponse = opener.open(request, timeout=self.timeout)
        except (OSError, HTTPException) as error:
            raise _failure(getattr(error, "reason", error)) from error
        if response.status >= 300:
            raise _refusal(response)
        return response


def _not_sent(message: str, code: types.ErrorCode, action: types.Remedy) -> Exception:
    disposition: types.Disposition = {"effects": "none", "action": action}
    return RefusedError({"error": message, "code": code, "disposition": disposition})


def _failure(cause: object) -> Exception:
    if isinstance(cause, ConnectionRefusedError | socket.gaierror):
        message = f"the server cannot be reached: {cause}"
        return _not_sent(message, "service_unavailable", "retry")
    if isinstance(cause, ssl.SSLCertVerificationError):
        return _not_sent(str(cause), "bad_request", "fix")
    return NoAnswerError(f"the request got no answer: {cause}")


def _refusal(response: HTTPResponse) -> Exception:
    try:
        return RefusedError(cast(types.Error, _read("Error", response)))
    except NoAnswerError:
        status = response.status
        message = f"the answer was {status}, and did not come from Graphkeep"
        if status < 500 and status != 408:
            return _not_sent(message, "bad_request", "fix")
        return NoAnswerError(message)


def _chunks(response: HTTPResponse) -> Iterator[bytes]:
    with response:
        try:
            while chunk := response.read1(1 << 16):
                yield chunk
        except (OSError, HTTPException) as error:
            raise NoAnswerError(f"the answer broke off: {error!r}") from error
        if response.length:
            raise NoAnswerError("the answer broke off before its stated length")


def _read(type_name: str, response: HTTPResponse) -> types.Json:
    try:
        return decode_answer(type_name, b"".join(_chunks(response)))
    except ViolationError as error:
        raise NoAnswerError(f"the answer cannot be read: {error}") from error


class Routes:
    """The routes under one path."""

    def __init__(self, connection: Connection, prefix: str) -> None:
        self._connection = connection
        self._prefix = prefix

    def _call(
        self, result: str, verb: str, path: str, body: Body | None = None
    ) -> object:
        return _read(result, self._connection.send(verb, self._prefix + path, body))

    def _stream(
        self, verb: str, path: str, body: Body | None = None
    ) -> Iterator[bytes]:
        return _chunks(self._connection.send(verb, self._prefix + path, body))
