"""GoogleTest. See "Running Test Programs: Advanced Options" in its manual."""

import os
import re
from collections.abc import Sequence
from dataclasses import field, replace
from functools import cache
from pathlib import Path

from sanrig.core.frozen import frozen
from sanrig.core.model import Status
from sanrig.frameworks.gtest_filters import Listing
from sanrig.frameworks.suite import (
    Boundaries,
    Finished,
    Framework,
    Message,
    Reader,
    Rules,
    Signal,
    Started,
    Suite,
    Test,
    Topic,
)

# A test's own output may end without a newline, so a marker can stand anywhere in a line.
_MARKER = re.compile(r"\[ *(RUN|OK|FAILED|SKIPPED|=+) *\] (.*?)(?:, where .*?)?(?: \((\d+) ms\))?$")
_SELECTED = re.compile(r"Running (\d+) tests? from ")
_STATUS = {"OK": Status.PASSED, "FAILED": Status.FAILED, "SKIPPED": Status.SKIPPED}
_GROUP = re.compile(r"(\S.*?\.)(?:  # TypeParam = .*)?")
_NOT_IN_A_FILTER = re.compile(r"[-:*?]")
_UNSUPPORTED_OPTIONS = ("--gtest_repeat", "--gtest_shuffle", "--gtest_flagfile", "--gtest_list_tests")
_REPLACED = ("--gtest_filter", "--gtest_color", "--gtest_brief", "--gtest_output", "--gtest_fail_fast")
# Variables, because an old GoogleTest answers an unknown flag with its help text.
_CHANGES_THE_RUN = tuple(f"GTEST_{name}" for name in ("REPEAT", "SHUFFLE", "TOTAL_SHARDS", "SHARD_INDEX", "FLAGFILE"))
_ENVIRONMENT = (
    ("GTEST_COLOR", "no"),
    *((name, None) for name in ("GTEST_BRIEF", "GTEST_FAIL_FAST", *_CHANGES_THE_RUN)),
)
_BOUNDARIES = Boundaries(
    case_start="[ RUN      ]",
    case_ends=("[       OK ]", "[  FAILED  ]", "[  SKIPPED ]"),
    groups=(" test from ", " tests from "),
    own_symbols=("7testing*", "*10test_info_E", "*gtest_*", "libgtest*", "libgmock*"),
)


@frozen
class GoogleTest(Framework):
    listing: Listing = field(default_factory=Listing, compare=False)
    own_filter: tuple[str, ...] = ()  # the project's arguments
    boundaries: Boundaries = _BOUNDARIES
    marker: bytes = b"gtest_list_tests"
    library: str = "gtest"
    cue: bytes = b"] "
    start_seconds: float = 0.02
    test_seconds: float = 0.01

    def list_command(self, suite: Suite) -> tuple[str, ...] | None:
        if any(argument.startswith(_UNSUPPORTED_OPTIONS) for argument in suite.argv):
            return None
        if any(name in _CHANGES_THE_RUN and value for name, value in suite.rules.environment):
            return None
        return (*suite.argv, "--gtest_list_tests")

    def only_case(self, suite: Suite) -> Suite | None:
        filters = [argument.partition("=")[2] for argument in suite.argv if argument.startswith("--gtest_filter=")]
        if len(filters) != 1 or not re.fullmatch(r"[\w/]+\.[\w/]+", filters[0]) or not self.list_command(suite):
            return None
        test = suite.tests[0]._replace(name=filters[0], group=filters[0].partition(".")[0])
        return _with_cases(suite, [test], self, together=False)

    def split(self, suite: Suite, listing: str, code: int) -> Suite | None:
        names = parse_listing(listing)
        variables = {**os.environ, **dict(suite.rules.environment)}
        if code or not names:
            return None
        runs_disabled = any(word.startswith("--gtest_also_run_disabled_tests") for word in suite.argv) or (
            variables.get("GTEST_ALSO_RUN_DISABLED_TESTS") not in (None, "0")
        )
        tests = [
            Test(f"{suite.name}::{name}", name, name.partition(".")[0], _is_disabled(name) and not runs_disabled)
            for name in names
        ]
        own_filter = tuple(word for word in suite.argv if word.startswith("--gtest_filter"))
        is_whole = not own_filter and "GTEST_FILTER" not in variables
        framework = GoogleTest(Listing(names if is_whole else ()), own_filter)
        return _with_cases(suite, tests, framework, together=True)

    def select(self, tests: Sequence[Test], scratch: Path) -> list[str]:
        argument = f"--gtest_filter={self.listing.filter([test.name for test in tests])}"
        if len(argument) < 4000:
            return [argument]
        (scratch / "flags.txt").write_text(argument + "\n", encoding="utf-8")
        return [f"--gtest_flagfile={scratch / 'flags.txt'}"]

    def select_all(self, tests: Sequence[Test], scratch: Path) -> list[str]:
        return list(self.own_filter)

    def selectable(self, tests: Sequence[Test]) -> int:
        return len(tests)

    def reader(self) -> Reader:
        return read_line


def _with_cases(suite: Suite, tests: list[Test], framework: GoogleTest, together: bool) -> Suite:
    argv = tuple(argument for argument in suite.argv if not argument.startswith(_REPLACED))
    rules = _with_environment(suite.rules)
    return replace(suite, tests=tuple(tests), argv=argv, rules=rules, framework=framework, together=together)


@cache
def _with_environment(rules: Rules) -> Rules:
    return replace(rules, environment=(*rules.environment, *_ENVIRONMENT))


def _is_disabled(name: str) -> bool:
    return re.search(r"(^|[./])DISABLED_", name) is not None


def parse_listing(listing: str) -> list[str]:
    """Parse --gtest_list_tests. Empty if a line was not understood, or if a filter could not name each case alone."""
    names, group, has_begun = [], "", False
    for line in listing.splitlines():
        if not line.startswith("  "):
            heading = _GROUP.fullmatch(line)
            group = heading[1] if heading else ""
        elif group:
            names.append(group + line[2:].partition("  # GetParam() = ")[0])
            has_begun = True
        elif has_begun:
            return []
    is_selectable = len(set(names)) == len(names) and not any(map(_NOT_IN_A_FILTER.search, names))
    return names if is_selectable else []


def read_line(line: str) -> Signal | None:
    match = _MARKER.search(line)
    if not match:
        return None
    word, text, milliseconds = match.groups()
    if word == "RUN":
        return Started(text)
    if word in _STATUS:
        return Finished(text, _STATUS[word], int(milliseconds) / 1000 if milliseconds else None)
    selected = _SELECTED.match(text)
    return Message(Topic.SELECTED, text=selected[1]) if selected else Message(Topic.DONE)
