"""Chromium, and a watch on what no page may ever do."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, ConsoleMessage, Locator, Page, Request, sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@contextmanager
def chromium() -> Iterator[Browser]:
    path = shutil.which("chromium")
    if path is None:
        raise RuntimeError("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=[*QUIET, "--no-first-run", "--disable-gpu"])


class Watch:
    """Collects a page's faults. Chromium reports a violation of the content security policy on the console."""

    def __init__(self, page: Page, origin: str) -> None:
        self.faults: list[str] = []
        self.tolerated: list[str] = []
        """Chromium also logs each request that fails. A test that causes one adds a part of that message here."""
        self._origin = origin
        page.on("console", self._console)
        page.on("request", self._request)
        page.on("pageerror", lambda error: self.faults.append(f"uncaught: {error.stack}"))

    def _console(self, message: ConsoleMessage) -> None:
        expected = message.text.startswith("Failed to load") and any(part in message.text for part in self.tolerated)
        if message.type in ("error", "warning") and not expected:
            self.faults.append(f"console: {message.text} at {message.location['url']}")

    def _request(self, request: Request) -> None:
        if not request.url.startswith(self._origin + "/"):
            self.faults.append(f"a request to {request.url}")


def button(scope: Page | Locator, name: str) -> Locator:
    return scope.get_by_role("button", name=name, exact=True)


def card(page: Page, name: str) -> Locator:
    return page.get_by_role("region", name=name, exact=True)


def scrolls_sideways(page: Page) -> bool:
    """Also looks at the dialog, if one is open."""
    script = "[...document.querySelectorAll('html, dialog')].some((box) => box.scrollWidth > box.clientWidth)"
    return bool(page.evaluate(script))
