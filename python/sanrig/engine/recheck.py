"""Second runs that make a finding clearer, or show that a test expected it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from sanrig.checkers.sanitizers import occasions
from sanrig.core.kinds import FindingKind, SetAsideKind
from sanrig.core.model import Finding, SetAside
from sanrig.engine.accounting import BadExit
from sanrig.engine.attempt import Attempt
from sanrig.engine.job import RunOptions, Step
from sanrig.engine.suite_run import SuiteRun
from sanrig.findings.library_set_up import set_up_entry
from sanrig.frameworks.suite import Test

# A death test may crash, or touch memory that the project has poisoned. Any other report is a bug on its way there.
_DELIBERATE = (FindingKind.STACK_OVERFLOW, FindingKind.USE_AFTER_POISON, FindingKind.LIBRARY_ASSERTION)
_WANTED_OUTPUT = re.compile(r"died but not with expected error\.\s+Expected: (.*)")


def without_expected_deaths(
    run: SuiteRun, attempt: Attempt, findings: Sequence[Finding]
) -> Step[tuple[Attempt, list[Finding]]]:
    """Set aside the findings that a death test expects, and return the attempt that counts with the others.

    A test that asks for a report fails while reports go to the logs, and passes once it can read them.
    """
    test = attempt.tests[0]
    first = attempt
    expected = [finding for finding in findings if finding.kind.is_signal or finding.kind in _DELIBERATE]
    if first.alone().status.is_failure:
        second = yield from run.attempt(
            [test], "its death test may want to read the report", RunOptions(to_stderr=True)
        )
        if not second.alone().status.is_failure:
            expected += _asked_for(findings, first.alone().output)
            attempt = second
    for finding in expected:
        entry = SetAside(SetAsideKind.EXPECTED_DEATH, f"A death test expects {_describe(finding)}.", (test.id,))
        run.accounts.excuse_alike(first, finding.id, entry)
        if attempt is not first:
            run.accounts.excuse_alike(first, test, entry)
    return attempt, [finding for finding in findings if finding not in expected]


def _asked_for(findings: Sequence[Finding], output: str) -> list[Finding]:
    """Return the findings that the test's unmatched patterns ask for.

    With more findings than patterns, only those whose kind a pattern names count.
    """
    patterns = _WANTED_OUTPUT.findall(output)
    if len(findings) <= len(patterns):
        return list(findings)
    words = {word for pattern in patterns for word in re.findall(r"[a-z]+(?:-[a-z]+)+", pattern)}
    return [finding for finding in findings if any(word in finding.kind for word in words)]


def _describe(finding: Finding) -> str:
    place = f" at {finding.location.file}:{finding.location.line}" if finding.location else ""
    return f"the {finding.kind}{place}"


def excuse_split(run: SuiteRun, attempt: Attempt, finding: Finding) -> None:
    reason = f"Without the tests that the project runs before it, a test hits {_describe(finding)}."
    tests = (attempt.culprit.id,) if attempt.culprit else ()
    run.accounts.excuse_alike(attempt, finding.id, SetAside(SetAsideKind.ORDER_DEPENDENT, reason, tests))


def excuse_empty_run(run: SuiteRun, attempt: Attempt) -> None:
    if attempt.has_bad_exit:
        reason = f"{run.suite.name} {attempt.exit} when it was asked to run no test."
        run.accounts.excuse(attempt, [BadExit()], SetAside(SetAsideKind.NO_TEST_SELECTED, reason))


def clarified(
    run: SuiteRun, attempt: Attempt, findings: Sequence[Finding], tests: Sequence[Test] | None = None
) -> Step[list[Finding]]:
    """Get fuller stacks by running again with unloading off and the slow unwinder.

    Doing so always would hide bugs that unloading causes.
    """
    unclear = [finding for finding in findings if finding.id in attempt.evidence.unclear]
    if not unclear:
        return list(findings)
    options = RunOptions(explain=True, timeout_factor=5)
    tests = attempt.tests if tests is None else tests
    second = yield from run.attempt(tests, "for a fuller stack", options)
    run.searched(second)
    kinds = {finding.kind for finding in unclear}
    better = [finding for finding in second.findings if finding.kind in kinds]
    replaced = _clearer_forms(unclear, better, attempt.findings)
    for name, successor in replaced.items():
        run.accounts.supersede(attempt, name, by=successor)
    gone = {*replaced, *_excuse_set_up(run, attempt, [each for each in unclear if each.id not in replaced], second)}
    kept = (finding for finding in findings if finding.id not in gone)
    return list({finding.id: finding for finding in (*kept, *better)}.values())


def _excuse_set_up(run: SuiteRun, first: Attempt, unclear: Sequence[Finding], second: Attempt) -> Iterator[str]:
    """Set aside each leak whose fuller stack shows it to be a library's set-up. Yields their ids."""
    again = {finding.id for finding in second.findings}
    for finding in (finding for finding in unclear if finding.leak and finding.stacks and finding.id not in again):
        entry = set_up_entry(finding.stacks[0].frames)
        if entry in second.evidence.set_aside:
            run.accounts.excuse_alike(first, finding.id, entry)
            yield finding.id


def _clearer_forms(
    unclear: Sequence[Finding], second: Sequence[Finding], first: Sequence[Finding]
) -> dict[str, Finding]:
    """Match each unclear finding with what the second run shows in its place. A bug may not show there at all."""
    before = {finding.id: finding for finding in first}
    again = {finding.id for finding in second}
    added = [finding for finding in second if finding.id not in before or _has_grown(before[finding.id], finding)]
    vanished = [finding for finding in unclear if finding.id not in again]
    forms = {}
    for old in vanished:
        if matches := [new for new in added if new.kind == old.kind and _passes_through(new, old)]:
            forms[old.id] = matches[0]
    for old in (old for old in vanished if old.id not in forms):
        if matches := [new for new in added if new.kind == old.kind and new not in forms.values()]:
            forms[old.id] = matches[0]
    return forms


def _has_grown(old: Finding, new: Finding) -> bool:
    return bool(old.leak and new.leak and new.leak.bytes > old.leak.bytes)


def _passes_through(new: Finding, old: Finding) -> bool:
    """Whether the function that was blamed before is on a path to the new finding."""
    functions = {frame.function for stack in new.stacks for frame in stack.frames}
    function = old.location.function if old.location else ""
    return bool(function) and (function in functions or any(function in call for call in new.calls or ()))


def find_own_verdict(run: SuiteRun, attempt: Attempt, findings: Sequence[Finding]) -> Step[None]:
    """Rerun a test without reports at exit, so that a known finding's exit code cannot hide a failure."""
    if attempt.evidence.ended_process or not all(map(run.results.is_known, findings)):
        return
    options = replace(attempt.job.options, may_fork=False, variables=tuple(occasions.NO_REPORTS_AT_EXIT.items()))
    second = yield from run.attempt(attempt.tests[:1], "for its own verdict, without its known findings", options)
    run.results.record(attempt.tests[0], second.alone())
