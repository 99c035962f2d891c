"""Looks inside CTest tests for the cases of a native framework, so that they can be run in shards."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from sanrig.frameworks.catch2 import Catch2
from sanrig.frameworks.doctest import Doctest
from sanrig.frameworks.gtest import GoogleTest
from sanrig.frameworks.suite import NativeFramework, Suite

FRAMEWORKS: dict[str, NativeFramework] = {
    "GoogleTest": GoogleTest(),
    "Catch2 v2": Catch2(2),
    "Catch2 v3": Catch2(3),
    "doctest": Doctest(),
}

_SKIPPED_CASE = r"\[  SKIPPED \]"  # as gtest_discover_tests sets it

FrameworkOf = Callable[[Suite], NativeFramework | None]
Lister = Callable[[Suite, tuple[str, ...]], tuple[str, int]]  # runs a command as the suite would: output and exit code


def expand(suites: Iterable[Suite], framework_of: FrameworkOf, list_cases: Lister) -> list[Suite]:
    """Split a test that runs many cases, and join tests that each run one case of the same program."""
    return list(_joined(_split_into_cases(suite, framework_of, list_cases) for suite in _with_unique_ids(suites)))


def _with_unique_ids(suites: Iterable[Suite]) -> Iterator[Suite]:
    """Number tests that share a name, as two folders' tests may. DEPENDS then waits for the first."""
    seen = Counter[str]()
    for suite in suites:
        seen[suite.name] += 1
        if seen[suite.name] == 1:
            yield suite
        else:
            name = f"{suite.name}#{seen[suite.name]}"
            yield replace(suite, name=name, tests=(suite.tests[0]._replace(id=name),))


def _split_into_cases(suite: Suite, framework_of: FrameworkOf, list_cases: Lister) -> Suite:
    framework = framework_of(suite) if _may_split(suite) else None
    if not framework:
        return suite
    if single := framework.only_case(suite):
        return single
    # A skip pattern applies to the whole program.
    command = None if suite.rules.skip_patterns else framework.list_command(suite)
    # A fixture may make what the program needs even to start, so a listing that fails is no error.
    cases = framework.split(suite, *list_cases(suite, command)) if command else None
    if cases and (suite.rules.fixtures_required or suite.rules.after):  # which may also make more cases
        cases = replace(cases, may_split=False)
    is_named_after_its_case = (
        cases and len(cases.tests) == 1 and len(suite.argv) > 1 and cases.tests[0].name in suite.name
    )
    return suite if not cases or is_named_after_its_case else cases


def _may_split(suite: Suite) -> bool:
    """Whether the test can be split into cases. It cannot if a property applies to the process as a whole."""
    rules = suite.rules
    has_own_skip = any(pattern != _SKIPPED_CASE for pattern in rules.skip_patterns)
    as_a_whole = rules.will_fail or rules.pass_patterns or rules.fail_patterns or has_own_skip or rules.fixtures_served
    return bool(suite.argv) and not as_a_whole and not suite.tests[0].disabled


def _joined(suites: Iterable[Suite]) -> Iterator[Suite]:
    groups: dict[object, list[Suite]] = {}
    for suite in suites:
        joins = suite.framework and not suite.together
        key = (suite.argv, suite.cwd, suite.rules, suite.judge) if joins else suite
        groups.setdefault(key, []).append(suite)
    for members in groups.values():
        # Two CTest tests may run the same case, and one process cannot.
        by_case = {suite.tests[0].name: suite for suite in reversed(members)}
        unique = [suite for suite in members if by_case[suite.tests[0].name] is suite]
        name = Path(unique[0].argv[0]).name if len(unique) > 1 else unique[0].name
        yield replace(unique[0], name=name, tests=tuple(test for suite in unique for test in suite.tests))
        yield from (suite for suite in members if by_case[suite.tests[0].name] is not suite)
