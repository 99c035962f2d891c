"""Counts the bugs of order that --delay-threads finds, and those that plain ASan and TSan find in the same time.

    python benchmarks/thread_order.py [PROJECT] [--rounds N] [-- OPTIONS FOR sanrig test]

In the project, each test whose name ends in .bug has one planted bug, and those that end in .fixed are correct twins.
The default is tests/projects/thread_order, whose tests give their threads a millisecond.
"""

import argparse
import json
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness import SANRIG, Job, run

DEFAULT = Path(__file__).parents[1] / "tests" / "projects" / "thread_order"
REPEATS = 5  # of the plain tests in one command, so that sanrig's own start counts for little


@dataclass
class Round:
    seconds: float = 0
    tests: set[str] = field(default_factory=set)
    blamed: dict[tuple[str, str], set[str]] = field(default_factory=lambda: defaultdict(set))  # by kind and function

    def add(self, project: Path, options: Sequence[str]) -> "Round":
        self.seconds += run(Job([SANRIG, "test", "-k", r"\.(bug|fixed)$", *options], project, (0, 1, 3))).seconds
        report = json.loads((project / ".sanrig" / "report" / "report.json").read_text())
        self.tests |= {test["id"] for test in report["tests"]}
        for finding in report["findings"]:
            self.blamed[finding["kind"], (finding["location"] or {}).get("function", "")].update(finding["tests"])
        return self

    @property
    def bugs(self) -> set[str]:
        """The planted bugs that were found. A finding that a twin has too is not the planted one."""
        return {test for tests in self.blamed.values() if not any(map(is_twin, tests)) for test in tests}

    @property
    def twins(self) -> set[str]:
        return {test for tests in self.blamed.values() for test in tests if is_twin(test)}


def is_twin(test: str) -> bool:
    return test.endswith(".fixed")


def plain_round(project: Path, options: Sequence[str], seconds: float) -> Round:
    result = Round()
    while result.seconds < seconds:
        result.add(project, [*options, "--repeat", str(REPEATS)])
    return result


def describe(name: str, rounds: Sequence[Round]) -> str:
    planted = {test for test in rounds[0].tests if not is_twin(test)}
    always, ever = set.intersection(*(each.bugs for each in rounds)), set.union(*(each.bugs for each in rounds))
    twins = set.union(*(each.twins for each in rounds))
    seconds = sum(each.seconds for each in rounds) / len(rounds)
    return (
        f"{name:<17}{len(always)} of {len(planted)} in every round, {len(ever)} in any; "
        f"{len(twins)} twins blamed; {seconds:.1f} s a round\n{'':<17}not in every round: {sorted(planted - always)}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("project", nargs="?", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("options", nargs="*", help="for sanrig test")
    given = parser.parse_intermixed_args()
    options = given.options if given.project else ["-D", "NAP=ON"]
    with tempfile.TemporaryDirectory() as scratch:
        project = given.project or shutil.copytree(DEFAULT, Path(scratch, "project"))
        for profile in ("asan", "tsan"):
            Round().add(project, [*options, "-p", profile])  # builds it
        delayed = [Round().add(project, [*options, "--delay-threads"]) for _ in range(given.rounds)]
        print(describe("--delay-threads", delayed), flush=True)
        for profile in ("asan", "tsan"):
            rounds = [plain_round(project, [*options, "-p", profile], each.seconds) for each in delayed]
            print(describe(f"-p {profile}", rounds), flush=True)


if __name__ == "__main__":
    main()
