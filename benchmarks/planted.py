"""Plants bugs in any project, one at a time, and checks sanrig's exit code and the line that it names.

    python benchmarks/planted.py WORK_FOLDER PROJECT [-n BUGS] [--seed N] [-- OPTIONS FOR sanrig test]

A first run, with a mark in every function, shows which functions the tests enter. Each bug then goes into one of those,
in a copy that stays built: an overflow, a use after free or a leak in the project's code, or a failed assertion in a
test's. The script exits 1 unless every answer is right.
"""

import argparse
import json
import random
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import StrEnum
from itertools import cycle, islice
from pathlib import Path

from harness import SANRIG
from planting import Entry, copy_project, declare_marks, entries_in, with_insertions

from sanrig.findings.roles import Roles

KINDS = {"overflow": "heap-buffer-overflow", "use-after-free": "heap-use-after-free", "leak": "leak"}
SORTS = ("overflow", "leak", "use-after-free", "leak", "assertion")  # leaks have the most ways to get lost


class Answer(StrEnum):
    RIGHT = "right"
    GREEN = "exit 0"
    WRONG_CODE = "other exit code"
    WRONG_LINE = "wrong line"
    NOT_ENTERED = "not entered"  # the tests did not run it this time, so it says nothing


class Subject:
    def __init__(self, origin: Path, work: Path, options: Sequence[str]) -> None:
        self._work, self._options = work.resolve() / origin.resolve().name, options
        self._copy, self._marks = self._work / "source", self._work / "marks"
        if self._work.exists():
            sys.exit(f"{self._work} exists. Delete it, or name another work folder.")
        copy_project(origin, self._copy)

    def entered(self) -> list[Entry]:
        """The functions that the tests enter."""
        files = sorted(path.relative_to(self._copy) for path in self._copy.rglob("*.*") if path.is_file())
        for file in files:
            declare_marks(self._copy / file)
        entries = [entry for file in files if _may_hold_bugs(file) for entry in entries_in(self._copy, file)]
        with self._planted(entries):
            self._sanrig("build", "survey")
            self._forget_marks()  # of the programs that the build ran
            self._sanrig("test", "survey")
        return [entry for entry in entries if self._mark(entry).exists()]

    def make_clean(self) -> None:
        """The project's own findings go into a baseline."""
        code = self._sanrig("test", "unchanged")
        if code == 3:
            subprocess.run([SANRIG, "record", "baseline"], cwd=self._copy, check=True, capture_output=True)
            code = self._sanrig("test", "unchanged")
        if code:
            sys.exit(f"The unchanged project exits {code}. See {self._work / 'unchanged.log'}")

    def answer(self, entry: Entry, sort: str) -> tuple[Answer, int]:
        with self._planted([entry], sort):
            code = self._sanrig("test", f"{sort}-{entry.file.name}-{entry.line}")
        if code == 0:
            return Answer.GREEN if self._mark(entry).exists() else self._rebuilt_answer(entry, sort), code
        if code != (3 if sort in KINDS else 1):
            return Answer.WRONG_CODE, code
        return Answer.RIGHT if sort not in KINDS or self._names(entry, KINDS[sort]) else Answer.WRONG_LINE, code

    def _rebuilt_answer(self, entry: Entry, sort: str) -> Answer:
        """A stale build leaves no mark either. A fresh one tells the two apart."""
        with self._planted([entry], sort):
            subprocess.run([SANRIG, "clean"], cwd=self._copy, check=True, capture_output=True)
            self._sanrig("test", "rebuilt")
        return Answer.GREEN if self._mark(entry).exists() else Answer.NOT_ENTERED

    def _names(self, entry: Entry, kind: str) -> bool:
        report = json.loads((self._copy / ".sanrig/report/report.json").read_text())
        places = (found["location"] for found in report["findings"] if found["kind"] == kind and not found["known"])
        return any(place and (Path(place["file"]), place["line"]) == (entry.file, entry.line) for place in places)

    @contextmanager
    def _planted(self, entries: Sequence[Entry], sort: str = "") -> Iterator[None]:
        self._forget_marks()
        originals = {entry.file: (self._copy / entry.file).read_bytes() for entry in entries}
        for file, data in originals.items():
            marks = {entry: self._mark(entry) for entry in entries if entry.file == file}
            (self._copy / file).write_bytes(with_insertions(data, marks, sort))
        try:
            yield
        finally:
            for file, data in originals.items():
                (self._copy / file).write_bytes(data)

    def _mark(self, entry: Entry) -> Path:
        return self._marks / f"{'-'.join(entry.file.parts)}-{entry.offset}"

    def _forget_marks(self) -> None:
        shutil.rmtree(self._marks, ignore_errors=True)
        self._marks.mkdir()

    def _sanrig(self, command: str, name: str) -> int:
        """`build` is only a try: it refuses the options that are for tests."""
        with (self._work / f"{name}.log").open("wb") as log:
            argv = [SANRIG, command, *self._options]
            return subprocess.run(argv, cwd=self._copy, stdin=subprocess.DEVNULL, stdout=log, stderr=log).returncode


def _may_hold_bugs(file: Path) -> bool:
    return file.suffix != ".py" or file.name.startswith("test") or file.stem.endswith("_test")


def choose(entries: Sequence[Entry], count: int, seed: int) -> list[tuple[Entry, str]]:
    """Functions in a random order. If the project's code has too few, those of its tests take bugs too."""
    shuffled, roles = random.Random(seed).sample(entries, len(entries)), Roles()
    tests = [entry for entry in shuffled if entry.file.suffix == ".py" or roles.is_test_file(entry.file.as_posix())]
    code = [entry for entry in shuffled if entry not in tests]
    code += (entry for entry in reversed(tests) if entry.file.suffix != ".py")
    in_code, in_tests, sorts = cycle(code), cycle(tests or code), islice(cycle(SORTS), count)
    return list(dict.fromkeys((next(in_code if sort in KINDS else in_tests), sort) for sort in sorts))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("project", type=Path)
    parser.add_argument("-n", dest="count", type=int, default=20, help="how many bugs")
    parser.add_argument("--seed", type=int, default=0)
    cut = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    given = parser.parse_args(sys.argv[1:cut])
    subject = Subject(given.project, given.work, sys.argv[cut + 1 :])
    entries = subject.entered()
    if all(entry.file.suffix == ".py" for entry in entries):
        sys.exit(f"The tests entered no C or C++ function. See survey.log under {given.work}")
    subject.make_clean()
    answers = Counter[Answer]()
    for entry, sort in choose(entries, given.count, given.seed):
        answer, code = subject.answer(entry, sort)
        answers[answer] += 1
        print(f"{answer:<16}{sort:<16}{entry.file}:{entry.line}, exit {code}", flush=True)
    counts = ", ".join(f"{answers[answer]} {answer}" for answer in Answer)
    print(f"{given.project.resolve().name}: {len(entries)} functions entered; {counts}")
    sys.exit(answers[Answer.RIGHT] + answers[Answer.NOT_ENTERED] != answers.total())


if __name__ == "__main__":
    main()
