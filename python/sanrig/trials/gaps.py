"""Says what --fail-allocations has not tried."""

from collections.abc import Sequence

from sanrig.core.events import Remark
from sanrig.core.model import Problem
from sanrig.execute.context import RunContext
from sanrig.frameworks.suite import Test
from sanrig.trials.sites import Site, Survey
from sanrig.trials.tally import Tally
from sanrig.trials.verdicts import TrialOutcome

MOST_NAMED = 3
_OUT_OF_TIME = Problem(
    "The time budget ran out before every allocation site had been tried.",
    "Raise --allocation-budget, or select fewer tests with -k.",
)


def state_unsurveyed(
    context: RunContext, surveys: Sequence[Survey], wanted: Sequence[Test], bad: Sequence[Test], drivers: Sequence[str]
) -> None:
    surveyed = {test for survey in surveys for test in survey.tests}
    gaps = {
        "that did not pass": bad,
        "that the time budget did not reach": [test for test in wanted if test not in surveyed],
        "that stopped early when run again for it": [test for survey in surveys for test in survey.failed],
        "in which sanrig saw no ASan program start": _tests([s for s in surveys if not s.log.has_started]),
        "whose program has an allocator of its own": _tests([s for s in surveys if s.log.is_bypassed]),
        "with too many call stacks to list": _tests([s for s in surveys if s.log.is_full]),
    }
    for why, tests in gaps.items():
        if tests:
            context.unchecked(f"Failing allocations in tests {why}: {_some([test.id for test in tests])}.")
    if not surveyed.issuperset(wanted):
        context.emit(_OUT_OF_TIME)
    if surveys and not any(survey.log.has_started or survey.log.sightings for survey in surveys):
        hint = "The tests must pass LD_PRELOAD on, to programs that use the C library's malloc."
        context.emit(Problem("--fail-allocations could not get into any test's process.", hint))
    if drivers:
        context.unchecked(f"Failing allocations in files that look like tests' own: {_some(drivers)}.")


def state_leaky(context: RunContext, tests: Sequence[Test]) -> None:
    if tests:
        context.unchecked(f"Leaks on the error paths of tests that leak anyway: {_some([test.id for test in tests])}.")


def state_untried(context: RunContext, sites: Sequence[Site], tally: Tally, has_time: bool) -> None:
    unfinished = [site.name for site in sites if tally.outcomes.get(site.name) is TrialOutcome.UNFINISHED]
    untried = [site.name for site in sites if site.name not in tally.outcomes]
    if unfinished:
        context.unchecked(f"Allocation sites whose trial hung or broke off: {_some(unfinished)}.")
    if untried:
        why = "their test did not come to again" if has_time else "the time budget did not reach"
        context.unchecked(f"Allocation sites that {why}: {_some(untried)}.")
    if untried and not has_time:
        context.emit(_OUT_OF_TIME)
    for what, stuck in (("hung", tally.hung), ("left a report that sanrig cannot judge", tally.lost_reports)):
        if stuck:
            message = f"The test {what} after a failed allocation at {_some([site.name for site in stuck])}."
            context.emit(Problem(message, f"To see it again, pass --allocation {stuck[0].name}"))
    tried = f"{len(tally.outcomes):,} of {len(sites):,} allocation sites"
    context.emit(Remark(f"[{context.build.profile.name}] Tried {tried}: {tally.counts()}"))
    context.unchecked(f"Allocations that no test reaches, and several failing at once. {tried} each failed once.")
    if any(site.suite.is_python for site in sites):
        context.unchecked("Lists, dicts and references that an extension loses when an allocation fails.")


def _tests(surveys: Sequence[Survey]) -> list[Test]:
    return [test for survey in surveys for test in survey.tests]


def _some(names: Sequence[str]) -> str:
    shown, more = ", ".join(names[:MOST_NAMED]), len(names) - MOST_NAMED
    return f"{shown} and {more:,} more" if more > 0 else shown
