"""Compares the kit's JUnit report with what is expected of it. Usage: judge.py REPORT EXPECTED"""

import sys
import tomllib
from collections import Counter
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from xml.etree import ElementTree


@dataclass(frozen=True)
class Group:
    """Tests that fail for one reason."""

    reason: str
    message: str
    tests: list[str]

    def explains(self, test: str, failure: str) -> bool:
        return self.message in failure and any(fnmatchcase(test, pattern) for pattern in self.tests)


def name_of(case: ElementTree.Element) -> str:
    suite = case.attrib["classname"].rpartition("RESTCompatibilityKit")[2]
    method = case.attrib["name"].partition("(")[0]
    return f"{suite}.{method}"


def judge(report: Path, expectations: Path) -> bool:
    expected = tomllib.loads(expectations.read_text())
    groups = [Group(**group) for group in expected["failing"]]
    passed = skipped = unexpected = 0
    explained: Counter[str] = Counter()
    for case in ElementTree.parse(report).iter("testcase"):
        failure = "".join(child.text or child.tag for child in case if child.tag in ("failure", "error"))
        reasons = [group.reason for group in groups if group.explains(name_of(case), failure)]
        if case.find("skipped") is not None:
            skipped += 1
        elif not failure:
            passed += 1
        elif reasons:
            explained[reasons[0]] += 1
        else:
            unexpected += 1
            print(f"FAILED {name_of(case)}: {failure[:600]}\n")

    for group in groups:
        print(f"{explained[group.reason]:4} failed as expected: {group.reason}")
    print(f"{passed:4} passed, of at least {expected['passing']}")
    print(f"{skipped:4} were skipped by the kit")
    print(f"{unexpected:4} failed unexpectedly")
    return unexpected == 0 and passed >= int(expected["passing"])


if __name__ == "__main__":
    sys.exit(0 if judge(Path(sys.argv[1]), Path(sys.argv[2])) else 1)
