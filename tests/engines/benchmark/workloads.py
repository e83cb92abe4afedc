"""What is done to which table."""

from dataclasses import dataclass
from typing import Literal

from benchmark import tables

PRICING = """
    SELECT l_returnflag, l_linestatus, sum(l_quantity), sum(l_extendedprice * (1 - l_discount)), count(*) FROM {}
    WHERE l_shipdate BETWEEN '1994-01-01' AND '1994-12-31' GROUP BY 1, 2 ORDER BY 1, 2
"""
WIDE = "SELECT c1, sum(c5), count(c3), max(s0.amount), sum(size(l0)) FROM {} WHERE c0 < 50 GROUP BY 1 ORDER BY 1"
ORDER = ("l_shipdate", "l_partkey")


@dataclass(frozen=True)
class Workload:
    name: str
    write: tables.Write
    task: Literal["merge", "sort", "cluster", "expire"] = "merge"
    query: str = PRICING
    store: Literal["disk", "s3"] = "disk"


WORKLOADS = [
    Workload("merge", tables.lineitem),
    Workload("merge-monthly", tables.monthly),
    Workload("merge-s3", tables.lineitem, store="s3"),
    Workload("position-deletes", tables.position_upserts),
    Workload("equality-deletes", tables.equality_upserts),
    Workload("sort", tables.lineitem, "sort"),
    Workload("cluster", tables.lineitem, "cluster"),
    Workload("200-columns", tables.wide, query=WIDE),
    Workload("expiry", tables.history, "expire", query="SELECT count(*), sum(id) FROM {}"),
]
