"""Results for the cases that a program names as it runs. See `frameworks/reported.py`."""

import re

from sanrig.core.kinds import SetAsideKind
from sanrig.core.model import Finding, SetAside, Status
from sanrig.engine.attempt import Attempt, Outcome
from sanrig.engine.results import Results
from sanrig.frameworks.suite import ReportedCase, Test


def case_of(finding: Finding, attempt: Attempt) -> Test | None:
    """Return the case whose function is on the finding's first stack, or else the one that the process ended in."""
    if not attempt.cases:
        return None
    functions = {frame.function for stack in finding.stacks[:1] for frame in stack.frames}
    named = [case for case in attempt.cases if case.function and any(re.fullmatch(case.function, f) for f in functions)]
    if not named and attempt.evidence.ended_process and len(attempt.findings) == 1:
        named = [case for case in attempt.cases if case.status is Status.CRASHED]
    return _test(named[0], attempt) if len(named) == 1 else None


def record(attempt: Attempt, results: Results) -> None:
    """Record a result for each case. Call it after the program's own result, which they cannot overrule."""
    has_gone_wrong = results.status(attempt.tests[0]).is_bad
    for case in attempt.cases:
        test = _test(case, attempt)
        if case.status.is_failure and not has_gone_wrong:
            reason = "A case says that it failed, and the project's runner passes its program."
            results.set_aside(SetAside(SetAsideKind.EXPECTED_EXIT, reason, (test.id,)))
        else:
            results.record(test, Outcome(case.status, from_exit=attempt.evidence.ended_process and case.status.is_bad))


def _test(case: ReportedCase, attempt: Attempt) -> Test:
    return Test(f"{attempt.tests[0].id}::{case.name}", case.name)
