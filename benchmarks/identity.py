"""Plants bugs in C libraries, one at a time, and measures how well ids and baselines tell them apart.

    python benchmarks/identity.py WORK_FOLDER LIBRARY... [-D KEY=VALUE]...

Each library is a CMake project with CTest tests. A copy is built once with every bug behind a switch. For each bug, the
tests that reach it run with its switch on, and their logs are analyzed against a source that holds that bug alone.
"""

import argparse
import json
import os
import random
import re
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

from harness import SANRIG, Job, run
from planting import SWITCH_HEADER, Bug, bugs_in, copy_project, with_switches

from sanrig.checkers.logs.sanitizer_reports import parse
from sanrig.checkers.options import READABLE, format_options
from sanrig.core.model import Baseline, Finding, KnownFinding
from sanrig.findings.from_reports import FindingBuilder
from sanrig.findings.sources import Sources
from sanrig.findings.symbols.symbolizer import Symbolizer
from sanrig.findings.syntax import trees
from sanrig.report.known import BaselineMatcher

MOST_BUGS = 25  # of each sort, in each library
MOST_TESTS = 8  # for each bug
CPU_SECONDS = 2  # for each process: some bugs never end


@dataclass(frozen=True)
class Caught:
    bug: Bug
    findings: tuple[Finding, ...]
    function_lines: range  # of the function with the bug

    @property
    def is_on_a_stack(self) -> bool:
        """Otherwise no report has a trace of the code at fault."""
        frames = (frame for finding in self.findings for stack in finding.stacks for frame in stack.frames)
        return any(Path(frame.file) == self.bug.file and frame.line in self.function_lines for frame in frames)

    @property
    def ids(self) -> set[str]:
        return {finding.id for finding in self.findings}

    def excuses(self, other: "Caught") -> bool:
        """With this bug recorded, a run with the other would be green."""
        entries = (KnownFinding(found.id, calls=found.calls, sites=found.sites, blocks=()) for found in self.findings)
        return all(map(BaselineMatcher(Baseline(tuple(entries))).has, other.findings))


class Library:
    def __init__(self, origin: Path, work: Path) -> None:
        self._origin, self._work = origin, work.resolve() / origin.name
        self._copy, self._build = self._work / "source", self._work / "build"
        self._symbolizer = Symbolizer(self._work / "symbols")
        sources = sorted([*origin.glob("*.c"), *origin.glob("src/**/*.c"), *origin.glob("lib/*.c")])
        self._files = [path.relative_to(origin) for path in sources if "test" not in path.name]
        self._bugs = [bug for file in self._files for bug in bugs_in(file, (origin / file).read_text())]

    def measure(self, defines: Sequence[str]) -> Iterator[Caught]:
        if not (self._work / "done").exists():
            self._compile(defines)
            self._run_bugs()
            (self._work / "done").touch()
        copy_project(self._origin, self._copy)
        always = {finding.id for finding in self._findings("none")}
        for bug in self._bugs:
            if not (self._work / "logs" / bug.name).exists():
                continue
            text = (self._origin / bug.file).read_text()
            (self._copy / bug.file).write_text(bug.planted_in(text))
            if findings := tuple(found for found in self._findings(bug.name) if found.id not in always):
                yield Caught(bug, findings, _function_lines(self._origin / bug.file, bug.line + 1))
            (self._copy / bug.file).write_text(text)

    def _compile(self, defines: Sequence[str]) -> None:
        copy_project(self._origin, self._copy)
        for file in self._files:
            bugs = [bug for bug in self._bugs if bug.file == file]
            (self._copy / file).write_text(with_switches((self._origin / file).read_text(), bugs))
        (self._work / "switch.h").write_text(SWITCH_HEADER)
        argv = [SANRIG, "build", str(self._copy), f"--build-dir={self._build}", *(f"-D{define}" for define in defines)]
        run(Job(argv, self._work, env={"CFLAGS": f"-w -include {self._work / 'switch.h'}"}))

    def _run_bugs(self) -> None:
        ctest = [str(Path(SANRIG).with_name("ctest")), "--show-only=json-v1"]
        listing = subprocess.run(ctest, cwd=next(self._build.glob("asan*/native")), capture_output=True, check=True)
        tests = [test for test in json.loads(listing.stdout)["tests"] if "command" in test]
        reached = [set(re.findall(r"reached (\S+)", self._run_test(test, "none"))) for test in tests]
        for sort in sorted({bug.sort for bug in self._bugs}):
            bugs = [bug for bug in self._bugs if bug.sort == sort and any(bug.name in names for names in reached)]
            for bug in random.Random(0).sample(bugs, min(MOST_BUGS, len(bugs))):
                reaching = [test for test, names in zip(tests, reached, strict=True) if bug.name in names]
                for test in random.Random(0).sample(reaching, min(MOST_TESTS, len(reaching))):
                    self._run_test(test, bug.name)

    def _run_test(self, test: dict[str, Any], name: str) -> str:
        logs = self._work / "logs" / name
        logs.mkdir(parents=True, exist_ok=True)
        options = {option.name: option.value for option in READABLE}
        options |= {"log_path": str(logs / "log"), "symbolize": "0", "malloc_context_size": "64"}
        options["verify_asan_link_order"] = "0"  # a test's script may preload the library
        properties = {entry["name"]: entry["value"] for entry in test["properties"]}
        env = os.environ | dict(entry.split("=", 1) for entry in properties.get("ENVIRONMENT", ()))
        env |= {"ASAN_OPTIONS": format_options(options), "PLANTED": name, "REACHED": str(logs / "reached")}
        (logs / "reached").write_text("")
        argv = ["sh", "-c", f'ulimit -t {CPU_SECONDS}; exec "$@"', "sh", *test["command"]]
        with suppress(subprocess.TimeoutExpired):
            subprocess.run(argv, cwd=properties["WORKING_DIRECTORY"], env=env, capture_output=True, timeout=60)
        return (logs / "reached").read_text()

    def _findings(self, name: str) -> list[Finding]:
        builder = FindingBuilder(self._symbolizer, Sources(self._copy, self._build))
        logs = sorted((self._work / "logs" / name).glob("log.*"))
        return [found for log in logs for found in builder.analyze(parse(log.read_text(errors="replace"))).findings]


def _function_lines(path: Path, line: int) -> range:
    body = trees.body_at(path, line)
    return range(body.start_point.row + 1, body.end_point.row + 2) if body else range(0)


def percent(items: Sequence[object], holds: Callable[..., bool]) -> str:
    return f"{sum(map(holds, items)) / max(len(items), 1):.1%}"


def row(name: str, groups: Sequence[Sequence[Caught]]) -> str:
    """Two bugs are a pair if they are in one library and show the same kind of finding."""
    bugs = [caught for group in groups for caught in group]
    on_a_stack = [caught for caught in bugs if caught.is_on_a_stack]
    pairs = [
        (first, second)
        for group in groups
        for first, second in combinations(group, 2)
        if {finding.kind for finding in first.findings} & {finding.kind for finding in second.findings}
    ]
    cells = (
        name,
        len(bugs),
        len(pairs),
        percent(pairs, lambda pair: not pair[0].excuses(pair[1]) and not pair[1].excuses(pair[0])),
        percent(pairs, lambda pair: not pair[0].ids & pair[1].ids),
        percent(bugs, lambda caught: len(caught.ids) > 1),
        len(on_a_stack),
        percent(on_a_stack, lambda caught: len(caught.ids) > 1),
    )
    return f"| {' | '.join(map(str, cells))} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("libraries", type=Path, nargs="+")
    parser.add_argument("-D", dest="defines", action="append", default=[])
    parser.add_argument("-v", dest="verbose", action="store_true", help="print each bug's findings")
    given = parser.parse_args()
    results = {path.name: list(Library(path, given.work).measure(given.defines)) for path in given.libraries}
    if given.verbose:
        for caught in (caught for group in results.values() for caught in group):
            places = {f.id: f"{f.kind}:{f.location and f.location.function}:{f.id[:4]}" for f in caught.findings}
            print(caught.bug.name, *sorted(places.values()))
    print("| Library | Bugs | Pairs | Judged apart | No id in common | Split ", end="")
    print("| On a stack | Split of those |")
    print("|---" * 8 + "|")
    for name, group in results.items():
        print(row(name, [group]))
    print(row("all", list(results.values())))
    for sort in sorted({caught.bug.sort for group in results.values() for caught in group}):
        print(row(sort, [[caught for caught in group if caught.bug.sort == sort] for group in results.values()]))


if __name__ == "__main__":
    main()
