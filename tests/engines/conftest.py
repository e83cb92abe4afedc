import os
import secrets
import sqlite3  # noqa: F401  It needs a newer libstdc++ than the one that pyarrow would load first.
from contextlib import ExitStack
from functools import cache

import pytest

from harness.catalogs import CATALOGS
from harness.graphkeep import Server
from harness.lake import Lake
from harness.spark import Spark
from harness.stores import STORES, hide_credentials
from harness.trino import Trino


def pytest_addoption(parser):
    parser.addoption("--short", action="store_true", help="leave out the tests marked long")
    parser.addoption("--seed", type=int, default=0, help="the seed of the random tables")


def pytest_configure():
    hide_credentials()
    os.environ["TEMPORAL_VERSION_CHECK_DISABLED"] = "1"


def pytest_collection_modifyitems(config, items):
    if config.getoption("--short"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("long")])
        items[:] = [item for item in items if not item.get_closest_marker("long")]


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    running = Server(os.environ["GRAPHKEEP_TEST_BINARY"], tmp_path_factory.mktemp("graphkeep"))
    yield running
    running.stop()


@pytest.fixture
def graph(server):
    return server.new_graph()


@pytest.fixture(scope="module")
def shared_graph(server):
    """One graph for all the tests of a file, since Trino takes seconds to connect to another."""
    return server.new_graph()


@pytest.fixture(scope="session")
def spark_session(tmp_path_factory):
    running = Spark(tmp_path_factory.mktemp("spark"))
    yield running
    running.stop()


@pytest.fixture(scope="session")
def trino_server(tmp_path_factory):
    running = Trino(tmp_path_factory.mktemp("trino"))
    yield running
    running.stop()


@pytest.fixture
def spark(spark_session, graph):
    spark_session.use(graph)
    return spark_session


@pytest.fixture
def trino(trino_server, graph):
    trino_server.use(graph)
    return trino_server


@pytest.fixture(scope="session")
def store_of(tmp_path_factory):
    """Returns the store of a kind, which is started when it is first asked for."""
    with ExitStack() as servers:
        yield cache(lambda kind: servers.enter_context(STORES[kind](tmp_path_factory.mktemp(kind))))


@pytest.fixture
def new_lake(store_of, tmp_path_factory):
    """Returns a function that starts a catalog, with an empty warehouse in a store."""
    with ExitStack() as servers:

        def start(catalog, store, warehouse="warehouse"):
            directory = tmp_path_factory.mktemp(catalog)
            files = store_of(store).below(f"{secrets.token_hex(4)}/{warehouse}")
            return Lake(directory, servers.enter_context(CATALOGS[catalog](directory, files)), files)

        yield start
