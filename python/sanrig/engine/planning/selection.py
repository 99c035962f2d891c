"""Selects the tests that a request asks for. Pure."""

import re
from collections.abc import Callable, Collection, Sequence, Set
from dataclasses import replace

from sanrig.frameworks.suite import ProgramFilter, Suite, Test, Variables
from sanrig.settings import Request


def select(
    suites: Sequence[Suite], request: Request, failed_before: Set[str], seen: Collection[str] = ()
) -> list[Suite]:
    """Narrow the suites to the requested tests.

    `seen` holds the ids of earlier runs, which is all that is known of the cases that cannot be listed.
    """
    if any(suite.runner for suite in suites):
        return _select_for_runners(suites, request, failed_before, seen)
    by_cases = _selected_by_cases(suites, request, seen)
    suites = [by_cases.get(suite, suite) for suite in suites]
    chosen = set(by_cases.values())
    # With nothing to rerun, everything runs: a run of no tests could vouch for nothing.
    only_failed = request.rerun_failed and any(test.id in failed_before for suite in suites for test in suite.tests)

    def is_wanted(suite: Suite, test: Test) -> bool:
        return (
            (matches_name(test, request) or suite in chosen)
            and _has_labels(suite.rules.labels, request)
            and (not only_failed or test.id in failed_before)
        )

    narrowed = narrow(suites, is_wanted)
    unchanged = set(suites)
    return [suite if suite in unchanged else replace(suite, is_narrowed=True) for suite in narrowed]


def _selected_by_cases(suites: Sequence[Suite], request: Request, seen: Collection[str]) -> dict[Suite, Suite]:
    """Map each program of which -k names only some reported cases to a suite narrowed to those, if it can be."""
    if not request.pattern:
        return {}
    wanted, chosen = _wanted_cases(request, seen), {}
    for suite in (suite for suite in suites if not suite.framework and not matches_name(suite.tests[0], request)):
        prefix = f"{suite.tests[0].id}::"
        names = sorted(name.removeprefix(prefix) for name in wanted if name.startswith(prefix))
        # A name that no run has shown may be misspelled, and a program that runs no case passes.
        is_certain = all(prefix + name in seen and "#" not in name for name in names)
        if names:
            variables = suite.case_format.select(names) if suite.case_format and is_certain else ()
            chosen[suite] = replace(suite, rules=replace(suite.rules, environment=suite.rules.environment + variables))
    return chosen


def _wanted_cases(request: Request, seen: Collection[str]) -> list[str]:
    """Return the ids of the cases that -k names, as far as earlier runs or the pattern's own text tell."""
    if not request.pattern:
        return []
    spelled_out = re.sub(r"\\(.)", r"\1", request.pattern.removeprefix("^").removesuffix("$"))
    return [name for name in {*seen, spelled_out} if "::" in name and matches_name(Test(name), request)]


def _select_for_runners(
    suites: Sequence[Suite], request: Request, failed_before: Set[str], seen: Collection[str]
) -> list[Suite]:
    """Select a runner's tests. A goal's programs are selected only as they start, so it stays if it may have any."""
    cases = _wanted_cases(request, seen)
    with_cases = {name.partition("::")[0] for name in cases}
    failed = {name.partition("::")[0] for name in failed_before} if request.rerun_failed else set()
    listed = {test.id for suite in suites for test in suite.listed}
    if not any(test.is_goal for suite in suites for test in suite.tests):
        failed &= listed

    def is_wanted(name: str) -> bool:
        return (matches_name(Test(name), request) or name in with_cases) and (not failed or name in failed)

    def is_allowed(name: str) -> bool:
        return not (request.exclude and re.search(request.exclude, name))

    allowed = is_allowed if request.exclude else None
    unlisted = {name.partition("::")[0] for name in seen} - listed
    may_have_programs = not any(map(is_wanted, listed)) or any(map(is_wanted, unlisted))
    selected = []
    for suite in suites:
        tests = [test for test in suite.tests if _has_labels(test.labels, request) and is_allowed(test.id)]
        named = [test for test in tests if is_wanted(test.id)]
        programs = ProgramFilter(allowed, allowed)
        if may_have_programs and not any(test.is_goal for test in named):
            named += [test for test in tests if test.is_goal]
            programs = ProgramFilter(is_wanted, allowed)
        rules = replace(suite.rules, environment=suite.rules.environment + _case_filter(suite, cases, request, seen))
        if named:
            selected.append(replace(suite, tests=tuple(named), programs=programs, rules=rules))
    return selected


def _case_filter(suite: Suite, cases: Sequence[str], request: Request, seen: Collection[str]) -> Variables:
    """Return the variables that select the cases. A runner's tests all get them, so -k must name nothing but cases."""
    names_programs = any(matches_name(Test(name), request) for name in seen if "::" not in name)
    if not cases or names_programs or not suite.case_format or any(name not in seen or "#" in name for name in cases):
        return ()
    return suite.case_format.select(sorted(name.partition("::")[2] for name in cases))


def matches_name(test: Test, request: Request) -> bool:
    is_included = not request.pattern or re.search(request.pattern, test.id)
    return bool(is_included) and not (request.exclude and re.search(request.exclude, test.id))


def share(suites: Sequence[Suite], ids: Set[str]) -> list[Suite]:
    """Narrow the suites to one machine's tests. A shared process remembers all its tests, which it may have to run."""
    whole = (replace(suite, whole=suite.tests) if suite.together else suite for suite in suites)

    # A goal that runs listed tests may run others too, which go to the machine that has the first.
    def is_wanted(suite: Suite, test: Test) -> bool:
        return (suite.tests[0] if test.is_goal else test).id in ids

    narrowed = narrow(list(whole), is_wanted)
    return [replace(suite, whole=()) if suite.whole == suite.tests else suite for suite in narrowed]


def narrow(suites: Sequence[Suite], is_wanted: Callable[[Suite, Test], bool]) -> list[Suite]:
    """Keep the wanted tests, with the set-up and clean-up of the fixtures that they require."""
    wanted = {suite: tuple(test for test in suite.tests if is_wanted(suite, test)) for suite in suites}
    kept = {suite: tests for suite, tests in wanted.items() if tests}
    required: set[str] = set()
    while missing := {name for suite in kept for name in suite.rules.fixtures_required} - required:
        required |= missing
        kept |= {s: s.tests for s in suites if missing & s.rules.fixtures_served}
    remaining = (suite for suite in suites if suite in kept)
    return [suite if kept[suite] == suite.tests else replace(suite, tests=kept[suite]) for suite in remaining]


def _has_labels(labels: Set[str], request: Request) -> bool:
    def matches(pattern: str) -> bool:
        return any(re.search(pattern, label) for label in labels)

    return (not request.label or matches(request.label)) and not (
        request.exclude_label and matches(request.exclude_label)
    )
