"""What the engines on the Java virtual machine share."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from harness.stores import Store

# The runs are short and their cores few, so the quick compiler and the simple collector finish first.
FLAGS = ["-XX:TieredStopAtLevel=1", "-XX:ReservedCodeCacheSize=256m", "-XX:+UseSerialGC", "-Duser.timezone=UTC"]


def installation() -> Path:
    return Path(os.environ["GRAPHKEEP_TEST_ENGINES"])


def home() -> Path:
    return installation() / "lib" / "jvm"


def java() -> list[str]:
    return [str(home() / "bin" / "java"), *FLAGS]


def jars(engine: str) -> list[str]:
    return sorted(str(jar) for jar in Path(os.environ["GRAPHKEEP_TEST_JARS"], engine).glob("*.jar"))


def compiled(source: str, libraries: Sequence[str], directory: Path) -> list[str]:
    """Compiles a source of the harness into the directory. Returns the command that runs a class of it."""
    classes = ["-cp", os.pathsep.join([str(directory), *libraries])]
    javac = [str(home() / "bin" / "javac"), *(f"-J{flag}" for flag in FLAGS), "-proc:none"]
    subprocess.run([*javac, *classes, "-d", directory, Path(__file__).with_name(source)], check=True)
    return [*java(), *classes]


def file_io(store: Store) -> dict[str, str]:
    """Returns the properties by which Iceberg Java reaches a directory or S3."""
    if "s3.endpoint" not in store.properties:
        return {}
    return store.properties | {
        "io-impl": "org.apache.iceberg.aws.s3.S3FileIO",
        "client.region": store.properties["s3.region"],
        "s3.path-style-access": "true",
    }
