"""Places for a lake's files: a directory, and servers on loopback that speak S3, GCS and Azure's blob protocol."""

import base64
import os
import re
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import requests
from pyarrow import fs

from harness.process import eventually, free_ports, running, server_program

BUCKET = "lake"
REGION = "us-east-1"
ACCESS_KEY, SECRET_KEY = "test", "test-secret"


def hide_credentials() -> None:
    """Keeps every AWS SDK, here and in each child, from the credentials of whoever runs this."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(
        # S3 refuses these keys, so a client that ignores its properties fails.
        AWS_ACCESS_KEY_ID="unknown",
        AWS_SECRET_ACCESS_KEY="unknown",
        AWS_REGION=REGION,
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
        AWS_EC2_METADATA_DISABLED="true",
    )


def normal(location: str) -> str:
    """Hadoop writes file:/a for file:///a."""
    return re.sub("^file:/+", "file:///", location)


@dataclass(frozen=True)
class Store:
    location: str
    """The URL under which all files lie."""
    properties: dict[str, str]
    """What PyIceberg needs to reach them."""
    file_system: Any
    path: str
    """The location, as the file system spells it."""

    def below(self, name: str) -> "Store":
        return Store(f"{self.location}/{name}", self.properties, self.file_system, f"{self.path}/{name}")

    def with_properties(self, changed: dict[str, str]) -> "Store":
        return Store(self.location, self.properties | changed, self.file_system, self.path)

    def files(self) -> dict[str, int]:
        """Returns the size of each file, by its URL."""
        found = self.file_system.get_file_info(fs.FileSelector(self.path, recursive=True, allow_not_found=True))
        return {self.location + file.path.removeprefix(self.path): file.size for file in found if file.is_file}

    def read(self, location: str) -> bytes:
        with self.file_system.open_input_stream(self._path_of(location), compression=None) as file:
            return bytes(file.read())

    def write(self, location: str, content: bytes) -> None:
        with self.file_system.open_output_stream(self._path_of(location), compression=None) as file:
            file.write(content)

    def delete(self, location: str) -> None:
        self.file_system.delete_file(self._path_of(location))

    def _path_of(self, location: str) -> str:
        location = normal(location)
        assert location.startswith(self.location + "/"), f"{location} is not under {self.location}"
        return self.path + location.removeprefix(self.location)


@contextmanager
def disk(directory: Path) -> Iterator[Store]:
    yield Store(f"file://{directory}", {}, fs.LocalFileSystem(), str(directory))


@contextmanager
def s3(directory: Path) -> Iterator[Store]:
    """SeaweedFS, which checks signatures."""
    command = ["weed", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]
    command += ["-master.raftHashicorp", "-master.electionTimeout=1s", "-master.volumeSizeLimitMB=256"]
    command += ["-volume.max=64", "-volume.minFreeSpace=0"]
    command += ["-s3", "-s3.port.iceberg=0", "-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock"]
    ports = free_ports(8)
    for number, part in enumerate(("s3", "filer", "volume", "master")):
        command += [f"-{part}.port={ports[2 * number]}", f"-{part}.port.grpc={ports[2 * number + 1]}"]
    endpoint = f"http://127.0.0.1:{ports[0]}"
    properties = {
        "s3.endpoint": endpoint,
        "s3.region": REGION,
        "s3.access-key-id": ACCESS_KEY,
        "s3.secret-access-key": SECRET_KEY,
    }
    file_system = fs.S3FileSystem(
        endpoint_override=endpoint,
        region=REGION,
        access_key=ACCESS_KEY,
        secret_key=SECRET_KEY,
        allow_bucket_creation=True,
    )
    store = Store(f"s3://{BUCKET}", properties, file_system, BUCKET)
    keys = {"AWS_ACCESS_KEY_ID": ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": SECRET_KEY}
    with running(command, directory / "seaweedfs.log", os.environ | keys, stop_signal=signal.SIGKILL):
        eventually(lambda: file_system.create_dir(BUCKET))
        # A volume takes data some time after the bucket is there.
        eventually(lambda: store.write(f"{store.location}/ready", b"yes"))
        yield store


@contextmanager
def gcs(directory: Path) -> Iterator[Store]:
    """fake-gcs-server, which takes any token."""
    (port,) = free_ports(1)
    host = f"127.0.0.1:{port}"
    command = [server_program("fake-gcs-server"), "-backend=memory", "-scheme=http", "-host=127.0.0.1"]
    command += [f"-port={port}", f"-public-host={host}", f"-external-url=http://{host}"]
    expiry = int(time.time()) + 24 * 3600
    properties = {
        "gcs.service.host": f"http://{host}",
        "gcs.oauth2.token": "test",
        "gcs.oauth2.token-expires-at": str(expiry * 1000),
    }
    file_system = fs.GcsFileSystem(anonymous=True, scheme="http", endpoint_override=host)
    with running(command, directory / "gcs.log"):
        eventually(lambda: requests.post(f"http://{host}/storage/v1/b", json={"name": BUCKET}).raise_for_status())
        yield Store(f"gs://{BUCKET}", properties, file_system, BUCKET)


@contextmanager
def azure(directory: Path) -> Iterator[Store]:
    """Azurite, which checks signatures."""
    from adlfs import AzureBlobFileSystem  # Installed only for the long tests.

    (port,) = free_ports(1)
    account, key = "tester", base64.b64encode(SECRET_KEY.encode()).decode()
    command = [server_program("node"), server_program("azurite-blob"), "--disableTelemetry", "--inMemoryPersistence"]
    command += ["--skipApiVersionCheck", "--blobHost", "127.0.0.1", "--blobPort", str(port)]
    connection = f"DefaultEndpointsProtocol=http;AccountName={account};AccountKey={key};"
    connection += f"BlobEndpoint=http://127.0.0.1:{port}/{account};"
    properties = {"adls.connection-string": connection, "adls.account-name": account, "adls.account-key": key}
    with running(command, directory / "azurite.log", os.environ | {"AZURITE_ACCOUNTS": f"{account}:{key}"}) as server:
        server.await_line("successfully listens")
        blobs = AzureBlobFileSystem(connection_string=connection, use_listings_cache=False)
        blobs.mkdir(BUCKET)
        location = f"abfss://{BUCKET}@{account}.dfs.core.windows.net"
        yield Store(location, properties, fs.PyFileSystem(fs.FSSpecHandler(blobs)), BUCKET)


STORES = {"disk": disk, "s3": s3, "gcs": gcs, "azure": azure}
