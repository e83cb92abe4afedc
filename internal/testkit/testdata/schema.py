"""Checks documents with the jsonschema package, which is given only the byte keyword.

The argument is a JSON file that holds schemas. Each line of input names one by its
pointer (type), and has a document (body); each line of output has an error, or none.
"""

import base64
import json
import sys
from pathlib import Path

from jsonschema import Draft202012Validator, ValidationError, validators
from referencing import Registry
from referencing.jsonschema import DRAFT202012


def max_bytes(validator, limit, instance, schema):
    if isinstance(instance, str) and len(instance.encode(errors="replace")) > limit:
        yield ValidationError("too many bytes")


document = json.loads(Path(sys.argv[1]).read_bytes())
for definition in (document.get("$defs") or document["components"]["schemas"]).values():
    Draft202012Validator.check_schema(definition)
registry = Registry().with_resource("urn:all", DRAFT202012.create_resource(document))
Validator = validators.extend(Draft202012Validator, {"x-max-utf8-bytes": max_bytes})

for line in sys.stdin.buffer:
    command = json.loads(line)
    validator = Validator({"$ref": "urn:all#" + command["type"]}, registry=registry)
    try:
        error = next(
            validator.iter_errors(json.loads(base64.b64decode(command["body"]))), None
        )
    except ValueError as unreadable:
        error = unreadable
    print(json.dumps({"error": ascii(error)[:300]} if error else {}))
