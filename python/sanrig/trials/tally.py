"""Turns trials into findings, and keeps count of what became of every site."""

import signal
import threading
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from sanrig.checkers.log_folder import Logs
from sanrig.checkers.logs.sanitizer_reports import parse
from sanrig.core.files import digest
from sanrig.core.kinds import SetAsideKind
from sanrig.core.model import Finding, Frame, SetAside, Stack
from sanrig.engine.accounting import Accounts, failures_of, symptoms_of
from sanrig.engine.attempt import Attempt
from sanrig.engine.results import Results
from sanrig.execute.context import RunContext
from sanrig.execute.evidence import evidence_in
from sanrig.execute.session import publish
from sanrig.findings.from_reports import describe_leak
from sanrig.findings.reports import Report
from sanrig.frameworks.suite import Test
from sanrig.trials.calls import CallFinder, without_own_frames
from sanrig.trials.protocol import frames_at
from sanrig.trials.sites import Site
from sanrig.trials.trials import Tried
from sanrig.trials.verdicts import Judge, TrialOutcome, Verdict

REFUSED_STACK = "after this allocation was refused"
_REASONS = {
    TrialOutcome.TEST_FAILED: "the test failed, as it may when it is handed an error",
    TrialOutcome.TEST_TRIPPED: "the test took success for granted",
    TrialOutcome.GAVE_UP: "the code aborted, exited or jumped out of the call",
    TrialOutcome.OUTSIDE: "it went wrong inside Python or another library",
}


class Tally:
    def __init__(self, context: RunContext, results: Results, finder: CallFinder, leaky: set[Test]) -> None:
        """The `leaky` tests lose blocks even when nothing fails, so their leaks prove nothing."""
        self._leaky = leaky
        self.outcomes: dict[str, TrialOutcome] = {}  # by the site's name
        self._context, self._results, self._finder = context, results, finder
        self._accounts = Accounts(results)
        self.lost_reports: list[Site] = []  # their trial reported something that cannot be judged
        self.hung: list[Site] = []
        self._set_aside: dict[tuple[TrialOutcome, str], list[Tried]] = defaultdict(list)
        self._lock = threading.Lock()

    def learn(self, batch: list[Tried]) -> None:
        """One call of the symbolizer serves all the trials of a process."""
        self._finder.learn(frame for tried in batch for frame in _frames_in(tried))

    def enter(self, attempt: Attempt) -> None:
        """Account for a process in which nothing was refused. Its reports count, but a test need not pass twice."""
        with self._lock:
            attempt = self._without_old_findings(attempt)
            self._accounts.enter(attempt)
            reason = "It failed when it was run again for --fail-allocations."
            if not attempt.findings and not attempt.lacked_runtime and (failures := failures_of(attempt)):
                tests = tuple(sorted(test.id for test in failures if isinstance(test, Test)))
                self._accounts.excuse(attempt, failures, SetAside(SetAsideKind.FAILED_WHEN_REPEATED, reason, tests))

    def add(self, tried: Tried) -> None:
        with self._lock:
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

    def close(self) -> None:
        """Set aside what the refusals explain, and count the rest."""
        for (outcome, what), trials in self._set_aside.items():
            refusals = f"{len(trials):,} refused allocation{'s' * (len(trials) != 1)}"
            reason = f"After {refusals}, {_REASONS[outcome]}{what and ': '}{what}. One is {trials[0].site.name}."
            entry = SetAside(
                SetAsideKind(outcome.value), reason, tuple(sorted({tried.site.test.id for tried in trials}))
            )
            self._results.set_aside(entry)
            for attempt in filter(None, (tried.attempt for tried in trials)):
                self._accounts.excuse(attempt, symptoms_of(attempt), entry)
        self._accounts.close((), was_stopped=False)

    def _without_old_findings(self, attempt: Attempt) -> Attempt:
        """The usual run has traced these already, or has set them aside."""

        def new(findings: Sequence[Finding]) -> tuple[Finding, ...]:
            return tuple(finding for finding in findings if not self._results.has_accounted_for(finding))

        old = attempt.evidence
        evidence = replace(old, findings=new(old.findings), placed=new(old.placed), suspected=new(old.suspected))
        return replace(attempt, evidence=evidence)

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
        for finding in findings:
            self._accounts.report(tried.site.suite, finding, [tried.site.test])
        publish(results, context)
        if results.is_red and context.request.fail_fast:
            context.cancelled.set()
        return findings

    def _judge(self, tried: Tried) -> Verdict:
        refusal = self._finder.call(frames_at(tried.trial.places, tried.modules))
        if refusal is None:
            return Verdict(TrialOutcome.UNFINISHED)
        sources, is_pytest = self._context.finding_builder.sources, tried.site.suite.is_python
        trial = replace(tried.trial, leaks="") if tried.site.test in self._leaky else tried.trial
        return Judge(trial, refusal, self._finder, sources, tried.modules, is_pytest).verdict()

    def _with_refusal(self, finding: Finding, function: str, tried: Tried) -> Finding:
        """Its id is apart from that of the same line's everyday bug, and from those of other careless callers."""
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
