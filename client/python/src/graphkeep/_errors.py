"""The ways in which a call can fail."""

from . import types


class ViolationError(ValueError):
    """A value breaks a rule of its declaration. Nothing was sent."""

    def __init__(self, path: str, rule: str) -> None:
        super().__init__(path, rule)
        self.path = path
        self.rule = rule

    def __str__(self) -> str:
        return f"{self.path or 'the document'} {self.rule}"


class RefusedError(Exception):
    """The server refused or failed a request, or certainly never got it."""

    def __init__(self, error: types.Error) -> None:
        super().__init__(error)
        self.error = error

    def __str__(self) -> str:
        return self.error["error"]


class NoAnswerError(Exception):
    """No whole answer arrived. The request may have taken effect."""


class UndecidedError(Exception):
    """An operation's end is not known. Look its id up later: it may have run."""

    def __init__(self, operation_id: str, why: str) -> None:
        super().__init__(operation_id, why)
        self.operation_id = operation_id
        self.why = why

    def __str__(self) -> str:
        return f"the end of operation {self.operation_id} is not known: {self.why}"
