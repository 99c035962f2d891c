"""Turns trials into findings, and keeps count of what became of every site."""

import signal
from collections import Counter, defaultdict
from dataclasses import replace

from sanrig.checkers.log_folder import Logs
from sanrig.checkers.logs.sanitizer_reports import parse
from sanrig.core.files import digest
from sanrig.core.kinds import SetAsideKind
from sanrig.core.model import Finding, Frame, SetAside, Stack
from sanrig.engine.accounting import symptoms_of
from sanrig.execute.evidence import evidence_in
from sanrig.findings.from_reports import describe_leak
from sanrig.findings.reports import Report
from sanrig.trials.allocations.runs import Tried
from sanrig.trials.allocations.sites import Site
from sanrig.trials.allocations.verdicts import Judge, TrialOutcome, Verdict
from sanrig.trials.calls import without_own_frames
from sanrig.trials.mechanism import Trials
from sanrig.trials.protocol import frames_at

REFUSED_STACK = "after this allocation was refused"
_REASONS = {
    TrialOutcome.TEST_FAILED: "the test failed, as it may when it is handed an error",
    TrialOutcome.TEST_TRIPPED: "the test took success for granted",
    TrialOutcome.GAVE_UP: "the code aborted, exited or jumped out of the call",
    TrialOutcome.OUTSIDE: "it went wrong inside Python or another library",
}


class Tally:
    def __init__(self, trials: Trials) -> None:
        self._leaky = set(trials.candidates.leaky)  # they lose blocks anyway, so their leaks prove nothing
        self.outcomes: dict[str, TrialOutcome] = {}  # by the site's name
        self._context, self._results, self._finder = trials.context, trials.results, trials.finder
        self._trials, self._accounts = trials, trials.accounts
        self.lost_reports: list[Site] = []  # their trial reported something that cannot be judged
        self.hung: list[Site] = []
        self._set_aside: dict[tuple[TrialOutcome, str], list[Tried]] = defaultdict(list)

    def learn(self, batch: list[Tried]) -> None:
        """Symbolize the frames of all the trials of a process, in one call of the symbolizer."""
        self._finder.learn(frame for tried in batch for frame in _frames_in(tried))

    def add(self, tried: Tried) -> None:
        with self._trials.lock:
            verdict, attempt = self._judge(tried), tried.attempt
            self.outcomes[tried.site.name] = verdict.outcome
            if verdict.outcome is TrialOutcome.UNFINISHED:
                self._note_unfinished(tried)
            if attempt:
                self._accounts.enter(attempt)
            findings = [found for report, function in verdict.reports for found in self._blame(report, function, tried)]
            if verdict.outcome in _REASONS:
                self._set_aside[verdict.outcome, verdict.what].append(tried)
            elif attempt and findings:
                for symptom in symptoms_of(attempt):
                    self._accounts.supersede(attempt, symptom, by=findings[0])
            elif attempt and symptoms_of(attempt):
                self._set_aside[TrialOutcome.TEST_FAILED, ""].append(tried)

    def set_aside_rest(self) -> None:
        """Set aside what the refusals explain."""
        for (outcome, what), trials in self._set_aside.items():
            refusals = f"{len(trials):,} refused allocation{'s' * (len(trials) != 1)}"
            reason = f"After {refusals}, {_REASONS[outcome]}{what and ': '}{what}. One is {trials[0].site.name}."
            entry = SetAside(
                SetAsideKind(outcome.value), reason, tuple(sorted({tried.site.test.id for tried in trials}))
            )
            self._results.set_aside(entry)
            for attempt in filter(None, (tried.attempt for tried in trials)):
                self._accounts.excuse(attempt, symptoms_of(attempt), entry)

    def _note_unfinished(self, tried: Tried) -> None:
        if tried.trial.signal == signal.SIGKILL:  # by its time limit
            self.hung.append(tried.site)
        elif _frames_reported(tried):
            self.lost_reports.append(tried.site)

    def _blame(self, report: Report, function: str, tried: Tried) -> list[Finding]:
        context, results = self._context, self._results
        evidence = evidence_in(context, Logs((report,)))  # which applies the suppressions
        results.take_statements(evidence)
        findings = [self._with_refusal(finding, function, tried) for finding in evidence.findings]
        self._trials.report(tried.site.suite, tried.site.test, findings)
        return findings

    def _judge(self, tried: Tried) -> Verdict:
        refusal = self._finder.call(frames_at(tried.trial.places, tried.modules))
        if refusal is None:
            return Verdict(TrialOutcome.UNFINISHED)
        sources, is_pytest = self._context.finding_builder.sources, tried.site.suite.is_python
        trial = replace(tried.trial, leaks="") if tried.site.test in self._leaky else tried.trial
        return Judge(trial, refusal, self._finder, sources, tried.modules, is_pytest).verdict()

    def _with_refusal(self, finding: Finding, function: str, tried: Tried) -> Finding:
        """Add the refused allocation to a finding.

        Its id then differs from that of the same line's ordinary bug, and from those of other careless callers.
        """
        trial = tried.trial
        frames = self._finder.resolve(frames_at(trial.places, tried.modules))
        size = f" of {trial.size:,} bytes" if trial.size > 1 else ""
        place = tried.site.place
        what = describe_leak(finding.kind, finding.leak) if finding.leak else finding.summary
        return replace(
            finding,
            id=digest(finding.id, "refusal", function),
            v1_ids=(),
            sites=tuple(digest(site, "refusal", function) for site in finding.sites),
            summary=f"{what}, when {trial.function}{size} fails at {place}",
            stacks=(*finding.stacks, Stack(REFUSED_STACK, tuple(frames))),
            allocation=tried.site.name,
        )

    def counts(self) -> str:
        counted = Counter(self.outcomes.values())
        handled, found = counted[TrialOutcome.HANDLED], counted[TrialOutcome.FINDING]
        aside = sum(counted[outcome] for outcome in _REASONS)
        return f"{found:,} led to bugs, {aside:,} set aside, {handled:,} harmless"


def _frames_in(tried: Tried) -> list[Frame]:
    return [*frames_at(tried.trial.places, tried.modules), *without_own_frames(_frames_reported(tried))]


def _frames_reported(tried: Tried) -> list[Frame]:
    reports = parse(tried.trial.in_call + tried.trial.leaks + tried.trial.after_call)
    return [frame for report in reports for stack in report.stacks for frame in stack.frames]
