"""Builds the package with the standard library alone, so that it installs offline."""

import base64
import hashlib
import tarfile
import tomllib
import zipfile
from pathlib import Path

PROJECT = tomllib.loads(Path("pyproject.toml").read_text())["project"]
STEM = f"{PROJECT['name']}-{PROJECT['version']}"
METADATA = f"""Metadata-Version: 2.2
Name: {PROJECT["name"]}
Version: {PROJECT["version"]}
Summary: {PROJECT["description"]}
Requires-Python: {PROJECT["requires-python"]}
"""
WHEEL = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def _sources() -> list[Path]:
    return sorted(path for path in Path("src/graphkeep").iterdir() if path.is_file())


def build_wheel(
    wheel_directory: str,
    config_settings: object = None,
    metadata_directory: str | None = None,
) -> str:
    files = {f"graphkeep/{path.name}": path.read_bytes() for path in _sources()}
    files[f"{STEM}.dist-info/METADATA"] = METADATA.encode()
    files[f"{STEM}.dist-info/WHEEL"] = WHEEL.encode()
    name, record = f"{STEM}-py3-none-any.whl", ""
    with zipfile.ZipFile(Path(wheel_directory, name), "w") as wheel:
        for path, content in files.items():
            wheel.writestr(path, content)
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest())
            record += f"{path},sha256={digest.decode().rstrip('=')},{len(content)}\n"
        wheel.writestr(
            f"{STEM}.dist-info/RECORD", f"{record}{STEM}.dist-info/RECORD,,\n"
        )
    return name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    name, info = f"{STEM}.tar.gz", Path(sdist_directory, "PKG-INFO")
    info.write_text(METADATA)
    with tarfile.open(Path(sdist_directory, name), "w:gz") as archive:
        archive.add(info, f"{STEM}/PKG-INFO")
        for path in Path("pyproject.toml"), Path("build_backend.py"), *_sources():
            archive.add(path, f"{STEM}/{path}")
    info.unlink()
    return name
