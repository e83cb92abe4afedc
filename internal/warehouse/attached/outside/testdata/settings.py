"""Prints the settings that PyIceberg finds for the catalogs named in the arguments, with nested keys joined."""

import json
import sys
from typing import Any

from pyiceberg.catalog import infer_catalog_type
from pyiceberg.utils.config import Config


def flatten(settings: dict[str, Any], prefix: str = "") -> dict[str, str]:
    flat = {}
    for key, value in settings.items():
        flat.update(
            flatten(value, f"{prefix}{key}.")
            if isinstance(value, dict)
            else {prefix + key: value}
        )
    return flat


found = {}
for name in sys.argv[1:]:
    settings = Config().get_catalog_config(name) or {}
    inferred = None if "type" in settings else infer_catalog_type(name, settings)
    found[name] = flatten(settings)
    found[name]["type"] = inferred.value if inferred else found[name]["type"].lower()
print(json.dumps(found))
