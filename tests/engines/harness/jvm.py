"""What the engines on the Java virtual machine share."""

import os
from pathlib import Path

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
