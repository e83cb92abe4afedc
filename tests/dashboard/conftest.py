import pytest
from playwright.sync_api import expect

from browser import Watch, chromium
from server import Server, fragment

PATIENCE_MS = 60_000
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """No test changes the tables that are made here. One that runs something on "main" names its own table."""
    server = Server(tmp_path_factory.mktemp("server"))
    try:
        fragment(server.main, ("shop", "orders"), appends=10, partitions=5)
        fragment(server.main, ("shop", "tidy"), appends=1)
        fragment(server.main, ("shop", "broken"), appends=2, properties={"graphkeep.min-input-files": "many"})
        for number in range(26):
            fragment(server.main, ("archive", f"year{2000 + number}"), appends=0)
        yield server
    finally:
        server.stop()


@pytest.fixture(scope="session")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        context.set_default_timeout(PATIENCE_MS)
        yield context.new_page()


@pytest.fixture(autouse=True)
def watch(page, server):
    watch = Watch(page, server.url)
    yield watch
    assert watch.faults == []


@pytest.fixture
def visit(page, server):
    """Signs in by a link, and goes to a page such as "main/operations"."""

    def visit(route, actor="operator"):
        page.goto(f"{server.url}/ui/#token={server.tokens[actor]}")
        expect(page.get_by_role("banner")).to_contain_text(actor)
        go = "route => new Promise((done) => { onhashchange = () => done(); location.hash = route })"
        page.evaluate(go, f"#/{route}")

    return visit
