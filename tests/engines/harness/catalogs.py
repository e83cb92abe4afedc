"""Other people's catalogs. Each starts empty, on loopback, and yields the properties that PyIceberg reaches it by."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import pyspark
import requests

from harness import jvm
from harness.process import eventually, free_ports, running, server_program
from harness.stores import ACCESS_KEY, REGION, SECRET_KEY, Store

type Properties = dict[str, str]

NOBODY = 65534


@contextmanager
def sqlite(directory: Path, store: Store) -> Iterator[Properties]:
    yield _sql(f"sqlite:///{directory}/catalog.db", store)


@contextmanager
def postgres(directory: Path, store: Store) -> Iterator[Properties]:
    # PostgreSQL refuses to run as root, and pytest's directories are closed to other users.
    user = NOBODY if os.geteuid() == 0 else None
    (port,) = free_ports(1)
    with tempfile.TemporaryDirectory() as data:
        if user:
            shutil.chown(data, user)
        create = ["initdb", "-D", data, "--username=test", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"]
        subprocess.run(create, user=user, cwd=data, check=True, stdout=subprocess.DEVNULL)
        command = ["postgres", "-D", data, "-h", "127.0.0.1", "-p", str(port), "-k", ""]
        with running(command, directory / "postgres.log", user=user, stop_signal=signal.SIGQUIT) as server:
            server.await_line("ready to accept connections")
            yield _sql(f"postgresql+psycopg2://test@127.0.0.1:{port}/postgres", store)


@contextmanager
def mysql(directory: Path, store: Store) -> Iterator[Properties]:
    (port,) = free_ports(1)
    command = [server_program("mysqld"), "--no-defaults", f"--datadir={directory}/mysql"]
    command += ["--user=root"] if os.geteuid() == 0 else []
    subprocess.run([*command, "--initialize-insecure"], check=True, capture_output=True)
    setup = directory / "setup.sql"
    setup.write_text("CREATE DATABASE lake CHARACTER SET utf8mb4;\n")
    command += ["--bind-address=127.0.0.1", f"--port={port}", "--socket=mysql.sock", "--mysqlx=OFF"]
    with running([*command, f"--init-file={setup}"], directory / "mysql.log", stop_signal=signal.SIGKILL) as server:
        server.await_line("ready for connections")
        yield _sql(f"mysql+pymysql://root@127.0.0.1:{port}/lake", store)


def _sql(uri: str, store: Store) -> Properties:
    return {"type": "sql", "uri": uri, "warehouse": store.location} | store.properties


@contextmanager
def rest(directory: Path, store: Store) -> Iterator[Properties]:
    with _reference_server(directory, store, {}) as uri:
        yield {"type": "rest", "uri": uri} | store.properties


@contextmanager
def vending_rest(directory: Path, store: Store) -> Iterator[Properties]:
    """The client has no keys to S3 but those that come with each table."""
    with _reference_server(directory, store, {"include-credentials": "true"}) as uri:
        yield {"type": "rest", "uri": uri} | {key: store.properties[key] for key in ("s3.endpoint", "s3.region")}


@contextmanager
def _reference_server(directory: Path, store: Store, more: Properties) -> Iterator[str]:
    backend = {
        "type": "jdbc",
        "uri": f"jdbc:sqlite:{directory}/reference.db",
        # With more connections, SQLite fails one of two commits that meet.
        "clients": "1",
        "jdbc.schema-version": "V1",
        "warehouse": store.location,
    }
    arguments = [f"{key}={value}" for key, value in (backend | jvm.file_io(store) | more).items()]
    java = jvm.compiled("ReferenceServer.java", [*jvm.jars("rest"), *jvm.jars("rest-aws")], directory)
    with running([*java, "org.apache.iceberg.rest.ReferenceServer", *arguments], directory / "rest.log") as server:
        yield server.await_line("serving http").split()[-1]


@contextmanager
def glue(directory: Path, store: Store) -> Iterator[Properties]:
    """MiniStack, which refuses an update with a stale VersionId as Glue does."""
    (port,) = free_ports(1)
    endpoint = f"http://127.0.0.1:{port}"
    settings = {
        "BIND_HOST": "127.0.0.1",
        "GATEWAY_PORT": str(port),
        "SERVICES": "glue",
        "TMPDIR": str(directory),
        # Otherwise it opens more ports, and removes the containers that it takes for its own.
        "IOT_MTLS_ENABLED": "0",
        "SFTP_ENABLED": "0",
        "DOCKER_HOST": f"unix://{directory}/absent",
    }
    with running([sys.executable, "-m", "ministack"], directory / "glue.log", settings):
        eventually(lambda: requests.get(f"{endpoint}/_ministack/health").raise_for_status())
        yield store.properties | {
            "type": "glue",
            "warehouse": store.location,
            "glue.endpoint": endpoint,
            "glue.region": REGION,
            "glue.access-key-id": ACCESS_KEY,
            "glue.secret-access-key": SECRET_KEY,
        }


@contextmanager
def hive(directory: Path, store: Store) -> Iterator[Properties]:
    """The metastore that comes with Spark."""
    java = jvm.compiled("Metastore.java", [f"{Path(pyspark.__file__).parent}/jars/*"], directory)
    with running([*java, "Metastore", store.location], directory / "hive.log") as server:
        uri = server.await_line("serving thrift").split()[-1]
        yield {"type": "hive", "uri": uri, "hive.hive2-compatible": "true"} | store.properties


CATALOGS: dict[str, Callable[[Path, Store], AbstractContextManager[Properties]]] = {
    start.__name__: start for start in (sqlite, postgres, mysql, rest, vending_rest, glue, hive)
}
