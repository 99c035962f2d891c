"""Judges the runs in which a thread was delayed, and keeps count of what became of every site.

A delay is an order that the scheduler may choose any day, so a report that follows it is a bug. A test that only fails
may be measuring time, and is set aside.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from sanrig.core.kinds import FindingKind, SetAsideKind, StackKind
from sanrig.core.model import Finding, SetAside, Stack
from sanrig.engine.accounting import symptoms_of
from sanrig.engine.attempt import Attempt
from sanrig.frameworks.suite import Test
from sanrig.trials.delays.sites import DelaySite
from sanrig.trials.gaps import some
from sanrig.trials.mechanism import Trials, without_findings

_UNSTEADY = "It showed in {} of {} runs with this delay, so its command makes several."


class DelayTally:
    def __init__(self, trials: Trials) -> None:
        self._trials = trials
        self.tried: set[DelaySite] = set()  # a thread paused there
        self.missed: set[DelaySite] = set()  # their test did not come to them again
        self.first_findings: dict[Test, Finding] = {}  # for each test that has a new one
        self.failures: dict[Test, list[tuple[DelaySite, Attempt]]] = defaultdict(list)
        self._unsteady: list[tuple[DelaySite, Attempt, Finding]] = []
        self._old = {name for name, successors in trials.results.successors.items() if successors}

    def enter(self, site: DelaySite, attempt: Attempt) -> Attempt:
        """Account for a delayed run. The result has only the findings that the delay has caused."""
        attempt = without_findings(attempt, lambda finding: finding.id in self._old)
        old = attempt.evidence
        evidence = replace(old, placed=_with_delay(old.placed, site), suspected=_with_delay(old.suspected, site))
        attempt = replace(attempt, evidence=replace(evidence, findings=_with_delay(old.findings, site)))
        with self._trials.lock:
            self.tried.add(site)
            self._trials.accounts.enter(attempt)
            if symptoms_of(attempt) and not bugs_in(attempt):
                self.failures[site.test].append((site, attempt))
        return attempt

    def blame(self, site: DelaySite, showing: Sequence[Attempt], runs: int) -> None:
        """Report what the first of these runs found. If some did not show it, a better site may yet turn up."""
        trials, findings = self._trials, bugs_in(showing[0])
        with trials.lock:
            for attempt in showing:  # one bug may end each run in another place
                for symptom in symptoms_of(attempt) - {finding.id for finding in findings}:
                    trials.accounts.supersede(attempt, symptom, by=findings[0])
            if len(showing) < runs:
                note = _UNSTEADY.format(len(showing), runs)
                self._unsteady += [
                    (site, showing[0], replace(each, note=f"{note} {each.note}".strip())) for each in findings
                ]
            else:
                self._report(site, findings)

    def _report(self, site: DelaySite, findings: Sequence[Finding]) -> None:
        self._trials.report(site.suite, site.test, findings)
        for finding in findings:
            if not self._trials.results.is_known(finding):
                self.first_findings.setdefault(site.test, finding)

    def close(self) -> None:
        """Report a test's unsteady finding if it has no steady one, and set the failures aside."""
        trials = self._trials
        for site, attempt, finding in self._unsteady:
            if first := self.first_findings.get(site.test):
                trials.accounts.supersede(attempt, finding.id, by=first)
            else:
                self._report(site, [finding])
        for test, failures in self.failures.items():
            names = some([site.name for site, _ in failures])
            reason = f"It fails or times out when a thread is delayed at {names}. It may be measuring time."
            entry = SetAside(SetAsideKind.FAILED_WHEN_DELAYED, reason, (test.id,))
            for _, attempt in failures:
                trials.accounts.excuse(attempt, symptoms_of(attempt), entry)


def bugs_in(attempt: Attempt) -> list[Finding]:
    """Return the findings that count. A test that fails may skip its clean-up, so its leaks do not."""
    has_failed = any(outcome.status.is_failure and not outcome.from_exit for outcome in attempt.verdicts.values())
    left_behind = (FindingKind.LEAK, FindingKind.THREAD_LEAK)
    return [finding for finding in attempt.findings if not (has_failed and finding.kind in left_behind)]


def _with_delay(findings: Sequence[Finding], site: DelaySite) -> tuple[Finding, ...]:
    """Add the delay to each finding. The ids stay as they are: the same bug may show in an ordinary run."""
    stack = Stack.of(StackKind.DELAYED, site.frames)
    cause = f"when {site.point.value.format(site.place)}"
    return tuple(
        replace(finding, summary=f"{finding.summary}, {cause}", stacks=(*finding.stacks, stack), delay=site.name)
        for finding in findings
    )
