"""doctest, the C++ framework. See "Command line" in its documentation."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import field, replace
from html import unescape
from pathlib import Path

from sanrig.core.frozen import frozen
from sanrig.frameworks.suite import Boundaries, Framework, Reader, Suite, Test
from sanrig.frameworks.xml_stream import XmlReader

ARGUMENT_LIMIT = 30_000  # within what every system takes
_ONE_CASE = re.compile(r"--?(?:dt-)?(?:test-case|tc)=((?:\\,|[^,*?\\])+)")
_LISTED = re.compile(r'<TestCase name="([^"]*)"(?: testsuite="([^"]*)")?')
_OUTPUT = ("--reporters=xml", "--no-breaks")
_UNSUPPORTED_OPTION = re.compile(
    r"--?(dt-)?(o|out|r|reporters|f|first|l|last|ob|order-by|rs|rand-seed|nr|no-run|q|quiet|aa|abort-after|ne|no-exitcode)(=.*)?"
)
_BOUNDARIES = Boundaries("<TestCase name=", ("</TestCase>",), (), own_symbols=("7doctest*", "libdoctest*"))


@frozen
class Doctest(Framework):
    positions: dict[str, int] = field(default_factory=dict)  # by id, from 1, among the cases that the filters pass
    unnameable: frozenset[str] = frozenset()  # the ids of cases that can only be selected by position
    boundaries: Boundaries = _BOUNDARIES
    marker: bytes = b"[doctest] "
    library: str = "libdoctest"
    cue: bytes = b""
    start_seconds: float = 0.02
    test_seconds: float = 0.01

    def list_command(self, suite: Suite) -> tuple[str, ...] | None:
        if any(_UNSUPPORTED_OPTION.fullmatch(argument) for argument in suite.argv[1:]):
            return None
        return (*suite.argv, *_OUTPUT, "--list-test-cases")

    def only_case(self, suite: Suite) -> Suite | None:
        """Recognize a test that runs one case, as doctest_discover_tests registers them."""
        match = _ONE_CASE.fullmatch(suite.argv[1]) if len(suite.argv) == 2 else None
        if not match:
            return None
        name = match[1].replace("\\,", ",")
        if name not in suite.name or name != name.strip():  # one written by hand may differ in case
            return None
        return replace(suite, tests=(suite.tests[0]._replace(name=name),), argv=suite.argv[:1], framework=self)

    def split(self, suite: Suite, listing: str, code: int) -> Suite | None:
        cases = [(unescape(name), unescape(group)) for name, group in _LISTED.findall(listing)]
        counts = Counter(name.strip() for name, _ in cases)
        seen = Counter[str]()
        tests = []
        unnameable = set()
        for raw, group in cases:
            name = raw.strip()
            seen[name] += 1
            tests.append(Test(f"{suite.name}::{name}" + f"#{seen[name]}" * (seen[name] > 1), name, group))
            if counts[name] > 1 or raw != name or re.search(r"[*?\\]", name) or not name:
                unnameable.add(tests[-1].id)
        framework = Doctest({test.id: position for position, test in enumerate(tests, 1)}, frozenset(unnameable))
        if tests and not code:
            return replace(suite, tests=tuple(tests), framework=framework, together=True)
        return None

    def select(self, tests: Sequence[Test], scratch: Path) -> list[str]:
        if not tests:
            return [*_OUTPUT, "--test-case-exclude=*"]
        if self._count_in_a_row(tests) == len(tests):
            return [*_OUTPUT, f"--first={self.positions[tests[0].id]}", f"--last={self.positions[tests[-1].id]}"]
        names = ",".join(test.name.replace(",", "\\,") for test in tests)
        # The project's own filter for one case ignores case, and so may run several.
        return [*_OUTPUT, *(["--case-sensitive"] if self.positions else []), f"--test-case={names}"]

    def select_all(self, tests: Sequence[Test], scratch: Path) -> list[str]:
        return list(_OUTPUT)

    def selectable(self, tests: Sequence[Test]) -> int:
        by_name, size = 0, 0
        for test in tests:
            size += 2 * len(test.name) + 1
            if test.id in self.unnameable or size > ARGUMENT_LIMIT:
                break
            by_name += 1
        return max(1, by_name, self._count_in_a_row(tests))

    def _count_in_a_row(self, tests: Sequence[Test]) -> int:
        first = self.positions.get(tests[0].id) if tests else None
        if first is None:
            return 0
        return next((n for n, test in enumerate(tests) if self.positions.get(test.id) != first + n), len(tests))

    def reader(self) -> Reader:
        return XmlReader()
