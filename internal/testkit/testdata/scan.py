"""Print the rows of Iceberg tables as PyIceberg reads them, in the form of load lines.

Arguments are pairs: a table's key, and the location of its metadata file.
"""

import base64
import datetime
import json
import math
import os
import sys

from pyiceberg.table import StaticTable

NON_FINITE = {math.inf: "Infinity", -math.inf: "-Infinity"}


def plain(value: object) -> object:
    if isinstance(value, list):
        return [plain(element) for element in value]
    if isinstance(value, bytes):
        return "base64:" + base64.b64encode(value).decode()
    if isinstance(value, datetime.datetime):
        text = value.replace(tzinfo=None).isoformat(timespec="microseconds")
        return text.rstrip("0").rstrip(".") + "Z"
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, float) and not math.isfinite(value):
        return NON_FINITE.get(value, "NaN")
    return value


def main(arguments: list[str]) -> None:
    # Without a region, PyIceberg would ask Amazon for the bucket's.
    variables = {"s3.endpoint": "AWS_ENDPOINT_URL_S3", "s3.region": "AWS_REGION"}
    s3 = {
        key: os.environ[name] for key, name in variables.items() if name in os.environ
    }
    for key, location in zip(arguments[::2], arguments[1::2], strict=True):
        namespace, name = key.split(":")
        table = StaticTable.from_metadata(location, s3)
        for row in table.scan().to_arrow().to_pylist():
            if namespace == "edge":
                line = {"edge": name, "from": row.pop("src"), "to": row.pop("dst")}
            else:
                line = {"type": name}
            line["id"] = row.pop("id")
            data = {column: plain(value) for column, value in row.items()}
            print(json.dumps({**line, "data": data}))


if __name__ == "__main__":
    main(sys.argv[1:])
