"""Says which tests got no trials, or only some."""

from collections.abc import Sequence

from sanrig.core.model import Problem
from sanrig.frameworks.suite import Test
from sanrig.trials.mechanism import Survey, Trials
from sanrig.trials.site_kind import SiteKind

MOST_NAMED = 3


def state_unsurveyed(trials: Trials, surveys: Sequence[Survey]) -> None:
    context, kind = trials.context, trials.kind
    surveyed = {test for survey in surveys for test in survey.tests}
    unreached = [test for _, tests in trials.candidates.processes() for test in tests if test not in surveyed]
    gaps = {
        "that did not pass": trials.candidates.left_out,
        "that the time budget did not reach": unreached,
        "that stopped early when run again for it": [test for survey in surveys for test in survey.failed],
        "in which sanrig saw no instrumented program start": _tests([s for s in surveys if not s.log.has_started]),
        "whose program has an allocator of its own": _tests([s for s in surveys if s.log.is_bypassed]),
        "with too many call stacks to list": _tests([s for s in surveys if s.log.is_full]),
    }
    for why, tests in gaps.items():
        if tests:
            context.unchecked(f"{kind.activity} in tests {why}: {some([test.id for test in tests])}.")
    if unreached:
        context.emit(out_of_time(kind))
    if surveys and not any(survey.log.has_started or survey.log.sightings for survey in surveys):
        hint = "The tests must pass LD_PRELOAD on, to programs that do not replace the C library's functions."
        context.emit(Problem(f"{kind.option} could not get into any test's process.", hint))


def out_of_time(kind: SiteKind) -> Problem:
    message = f"The time budget ran out before every {kind.noun} had been tried."
    return Problem(message, f"Raise {kind.budget_option}, or select fewer tests with -k.")


def some(names: Sequence[str]) -> str:
    names = list(dict.fromkeys(names))
    shown, more = ", ".join(names[:MOST_NAMED]), len(names) - MOST_NAMED
    return f"{shown} and {more:,} more" if more > 0 else shown


def _tests(surveys: Sequence[Survey]) -> list[Test]:
    return [test for survey in surveys for test in survey.tests]
