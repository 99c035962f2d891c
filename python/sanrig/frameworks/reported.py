"""Reads the cases of programs that name them only in their output: TAP, cmocka, Check, Unity and Boost.Test.

The program's own runner still gives the verdict. The cases say where it went wrong.
"""

import re
from collections.abc import Callable, Iterator, Sequence

from sanrig.core.model import Status
from sanrig.frameworks.suite import CaseFormat, ReportedCase, Variables

MOST_CASES = 2000  # beyond this they are single assertions, and only those that failed are kept
_TAP_PLAN = re.compile(r"(?m)^1\.\.\d")
_TAP_LINE = re.compile(r"(?m)^(not )?ok\b *(\d*) *(?:- )?(.*?)(?: *# *(?i:(skip|todo)).*)?\r?$")
_CHECK_LINE = re.compile(r"(?m)^(not )?ok \d+ - .*?:([^:\n]*):(\w+): ")
_CMOCKA_LINE = re.compile(r"(?m)\[ *(RUN|OK|FAILED|ERROR|SKIPPED) *\] (.+?)\r?$")
_CMOCKA_RUN = re.compile(r"(?m)^\[=+\] (.*: )?Running \d+ test\(s\)\.")
_GTEST_RUN = re.compile(r"(?m)^\[=+\] Running \d+ tests? from \d+ test")
_GTEST_LINE = re.compile(r"\[ *(RUN|OK|FAILED|SKIPPED) *\] ([^\s,]+)")
_UNITY_LINE = re.compile(r"(?m)^.+?:\d+:(\w+(?:\(.*?\))?):(PASS|FAIL|IGNORE)\b")
_BOOST_LINE = re.compile(
    r'(Entering|Leaving) test (suite|case) "(.*?)"|error: in "(.*?)"|Test case "(.*?)" is skipped(?! because disabled)'
)
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_STATUSES = {"OK": Status.PASSED, "PASS": Status.PASSED, "SKIPPED": Status.SKIPPED, "IGNORE": Status.SKIPPED}


def read_tap(output: str) -> Iterator[ReportedCase]:
    if not _TAP_PLAN.search(output):
        return
    for position, match in enumerate(_TAP_LINE.finditer(output), 1):
        has_failed, number, text, directive = match.groups()
        status = Status.FAILED if has_failed else Status.PASSED
        if directive and (has_failed or directive.lower() == "skip"):
            status = Status.SKIPPED
        yield ReportedCase(text or number or str(position), status)


def read_check(output: str) -> Iterator[ReportedCase]:
    """Read Check's TAP log, whose descriptions are FILE:TCASE:TEST: MESSAGE."""
    for has_failed, group, name in _CHECK_LINE.findall(output):
        status = Status.FAILED if has_failed else Status.PASSED
        yield ReportedCase(f"{group}:{name}", status, rf"{name}(_fn)?")


def read_cmocka(output: str) -> Iterator[ReportedCase]:
    lines = _CMOCKA_LINE.findall(output) if _CMOCKA_RUN.search(output) else []
    return _started_and_ended(lines, re.escape)


def read_gtest(output: str) -> Iterator[ReportedCase]:
    """Read GoogleTest's output, for a program that the project's runner starts whole."""
    lines = _GTEST_LINE.findall(output) if _GTEST_RUN.search(output) else []
    return _started_and_ended(lines, _gtest_body)


def _gtest_body(name: str) -> str:
    group, _, case = name.partition(".")
    group = next((part for part in reversed(group.split("/")) if not part.isdigit()), "")
    return rf"(.*::)?{re.escape(group)}_{re.escape(case.partition('/')[0])}_Test(<.*>)?::TestBody"


def _started_and_ended(lines: Sequence[tuple[str, str]], function_of: Callable[[str], str]) -> Iterator[ReportedCase]:
    running = None
    for word, name in lines:
        if word == "RUN":
            running = name
        elif name == running:
            yield ReportedCase(name, _STATUSES.get(word, Status.FAILED), function_of(name))
            running = None
    if running:
        yield ReportedCase(running, Status.CRASHED, function_of(running))


def read_unity(output: str) -> Iterator[ReportedCase]:
    for name, word in _UNITY_LINE.findall(output):
        yield ReportedCase(name, _STATUSES.get(word, Status.FAILED), name.partition("(")[0])


def read_boost(output: str) -> Iterator[ReportedCase]:
    path: list[str] = []
    running, has_failed = "", False
    for verb, unit, name, failed, skipped in _BOOST_LINE.findall(output):
        if skipped:
            yield ReportedCase(skipped, Status.SKIPPED)
        elif failed:
            has_failed = True
        elif unit == "suite":
            path = [*path, name] if verb == "Entering" else path[:-1]
        elif verb == "Entering":
            running, has_failed = name, False
        elif running:
            yield _boost_case(path, running, Status.FAILED if has_failed else Status.PASSED)
            running = ""
    if running:
        yield _boost_case(path, running, Status.CRASHED)


def _boost_case(path: Sequence[str], name: str, status: Status) -> ReportedCase:
    return ReportedCase("/".join([*path, name]), status, re.escape("::".join([*path, name, "test_method"])))


def _select_cmocka(names: Sequence[str]) -> Variables:
    """Select a cmocka case. It takes one pattern. Before 1.1.6 it ignores the variable, and runs them all."""
    return (("CMOCKA_TEST_FILTER", names[0]),) if len(names) == 1 else ()


def _select_check(names: Sequence[str]) -> Variables:
    """Select Check's cases. It can select only a whole TCase."""
    groups = {name.partition(":")[0] for name in names}
    return (("CK_RUN_CASE", groups.pop()),) if len(groups) == 1 else ()


def _select_boost(names: Sequence[str]) -> Variables:
    is_plain = all(re.fullmatch(r"[\w/]+", name) for name in names)
    return (("BOOST_TEST_RUN_FILTERS", ":".join(names)),) if is_plain else ()


# A program's marker tells which format to ask it for.
MARKED_FORMATS = {
    "cmocka": CaseFormat(read_cmocka, b"_cmocka_run_group_tests", select=_select_cmocka),
    "Check": CaseFormat(read_check, b"srunner_create", (("CK_TAP_LOG_FILE_NAME", "-"),), _select_check),
    "Boost.Test": CaseFormat(read_boost, b"5boost9unit_test", (("BOOST_TEST_LOG_LEVEL", "test_suite"),), _select_boost),
}
GTEST_FORMAT = CaseFormat(read_gtest, b"", select=lambda names: (("GTEST_FILTER", ":".join(names)),))
_UNASKED = (read_tap, read_cmocka, read_unity)


def reported_cases(output: str, known: CaseFormat | None) -> list[ReportedCase]:
    """Read the cases in a program's output, and make their names unique."""
    output = _COLOUR.sub("", output)
    readers = (known.read, *_UNASKED) if known else _UNASKED
    cases = next(filter(None, (list(read(output)) for read in readers)), [])
    counts: dict[str, int] = {}
    for number, case in enumerate(cases):
        counts[case.name] = counts.get(case.name, 0) + 1
        if counts[case.name] > 1:
            cases[number] = case._replace(name=f"{case.name}#{counts[case.name]}")
    if len(cases) <= MOST_CASES:
        return cases
    return [case for case in cases if case.status.is_failure][:MOST_CASES]
