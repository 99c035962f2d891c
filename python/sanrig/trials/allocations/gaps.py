"""Says what --fail-allocations has not tried."""

from collections.abc import Sequence

from sanrig.core.events import Remark
from sanrig.core.model import Problem
from sanrig.trials.allocations.sites import Site
from sanrig.trials.allocations.tally import Tally
from sanrig.trials.allocations.verdicts import TrialOutcome
from sanrig.trials.gaps import out_of_time, some
from sanrig.trials.mechanism import Trials


def state_untried(trials: Trials, sites: Sequence[Site], tally: Tally) -> None:
    context, has_time = trials.context, trials.has_time
    if drivers := trials.finder.roles.drivers:
        context.unchecked(f"Failing allocations in files that look like tests' own: {some(drivers)}.")
    if leaky := [test.id for test in trials.candidates.leaky]:
        context.unchecked(f"Leaks on the error paths of tests that leak anyway: {some(leaky)}.")
    unfinished = [site.name for site in sites if tally.outcomes.get(site.name) is TrialOutcome.UNFINISHED]
    untried = [site.name for site in sites if site.name not in tally.outcomes]
    if unfinished:
        context.unchecked(f"Allocation sites whose trial hung or broke off: {some(unfinished)}.")
    if untried:
        why = "their test did not come to again" if has_time else "the time budget did not reach"
        context.unchecked(f"Allocation sites that {why}: {some(untried)}.")
    if untried and not has_time:
        context.emit(out_of_time(trials.kind))
    for what, stuck in (("hung", tally.hung), ("left a report that sanrig cannot judge", tally.lost_reports)):
        if stuck:
            message = f"The test {what} after a failed allocation at {some([site.name for site in stuck])}."
            context.emit(Problem(message, f"To see it again, pass --allocation {stuck[0].name}"))
    tried = f"{len(tally.outcomes):,} of {len(sites):,} allocation sites"
    context.emit(Remark(f"[{context.build.profile.name}] Tried {tried}: {tally.counts()}"))
    context.unchecked(f"Allocations that no test reaches, and several failing at once. {tried} each failed once.")
    if any(site.suite.is_python for site in sites):
        context.unchecked("Lists, dicts and references that an extension loses when an allocation fails.")
