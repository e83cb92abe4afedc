"""A lake whose tables can be put back as they were written, so that every turn starts from the same files."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import requests

from benchmark.tables import Write, Writers
from benchmark.usage import peer_program
from harness import catalogs, stores
from harness.lake import Lake
from harness.process import running
from harness.spark import Spark


@dataclass(frozen=True)
class Site:
    near: Lake
    """For writing and checking tables."""
    far: Lake
    """For the work that is measured. On S3, each of its requests takes 30 ms more."""
    spark: Spark
    kept: Path
    """Holds each table's first state: the location of its metadata, the list of its files, and links to local ones."""
    writers: Writers

    def fresh(self, write: Write) -> str:
        """Returns the name of the table that a function writes, in its first state."""
        name, catalog, store = write.__name__, self.near.catalog, self.near.store.below(f"db/{write.__name__}")
        table, listing, links = f"db.{name}", self.kept / f"{name}.files", self.kept / name
        on_disk = store.location.startswith("file:")
        self.spark.attach(self.near)
        if not listing.exists():
            write(self.writers, name)
            if on_disk:
                shutil.copytree(store.path, links, copy_function=os.link)
            listing.write_text("\n".join([catalog.load_table(table).metadata_location, *store.files()]))
        metadata, *files = listing.read_text().splitlines()
        if catalog.table_exists(table):
            catalog.drop_table(table)
        if on_disk:
            shutil.rmtree(store.path)
            shutil.copytree(links, store.path, copy_function=os.link)
        else:
            for added in store.files().keys() - set(files):
                store.delete(added)
        catalog.register_table(table, metadata)
        os.sync()
        return table

    def files(self, table: str) -> list[tuple[str, int]]:
        """Returns the location and size of each data file and delete file of the table."""
        self.spark.attach(self.near)
        return [
            (path, size) for path, size in self.spark.sql(f"SELECT file_path, file_size_in_bytes FROM {table}.files")
        ]

    def requests(self) -> int:
        """Counts the requests to S3 so far, by way of far."""
        endpoint = self.far.properties.get("s3.endpoint")
        return int(requests.get(f"{endpoint}/_requests").text) if endpoint else 0


@contextmanager
def site(store_name: str, spark: Spark, scratch: Path, kept: Path, scale: float) -> Iterator[Site]:
    """Tables on the disk stay under kept, for a later run. The catalog is Iceberg's reference REST server."""
    scratch.mkdir()
    home = kept if store_name == "disk" else scratch
    (home / "store").mkdir(exist_ok=True)
    with ExitStack() as stack:
        store = stack.enter_context(stores.STORES[store_name](home / "store"))
        properties = stack.enter_context(catalogs.rest(scratch, store))
        near = far = Lake(scratch, properties, store)
        if endpoint := properties.get("s3.endpoint"):
            proxy = stack.enter_context(running([peer_program("slowstore"), "-store", endpoint], scratch / "proxy.log"))
            delayed = {"s3.endpoint": proxy.await_line("serving http").split()[-1]}
            far = Lake(scratch, properties | delayed, store.with_properties(delayed))
        yield Site(near, far, spark, home, Writers(near, spark, kept, scale))
