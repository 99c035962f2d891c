"""Runs tests through the project's own runner. It runs once, and sanrig's verdict is never better than the runner's."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from sanrig.core.events import Remark
from sanrig.core.exits import Exit
from sanrig.core.kinds import SetAsideKind
from sanrig.core.model import SetAside, Status
from sanrig.engine import attribution, failures, reported_cases
from sanrig.engine.accounting import failures_of
from sanrig.engine.attempt import Attempt, Outcome
from sanrig.engine.job import AS_THE_PROJECT, Job, RunOptions, Step
from sanrig.engine.planning.shards import Shard
from sanrig.engine.suite_run import RunState, SuiteRun
from sanrig.frameworks.runner import OnError
from sanrig.frameworks.suite import Suite, Test

_SKIPPED_PROGRAMS = "sanrig skipped the programs that were not selected, and it may need what they write."


class WatchedRunner(SuiteRun):
    """The run of a suite that has a runner.

    Its attempt has a part for each test, and last one for the runner itself.
    """

    def __init__(self, suite: Suite, state: RunState) -> None:
        super().__init__(suite, state)
        self._goals = [test for test in suite.tests if test.is_goal]
        self._listed = {test.id: test for test in suite.listed}
        self._may_start = suite.programs.is_wanted
        self._explained: dict[str, Attempt] = {}  # each test's run for fuller stacks
        self._needs_others: set[str] = set()  # tests whose findings do not show when they run alone

    def run_shards(self, shards: Sequence[Shard]) -> Step[None]:
        if self._goals and self._may_start is None:  # a program that failed last time may be gone
            self.state.history.failed.intersection_update(self._listed)
        whole = yield from self._first_run()
        *tests, own = whole.parts
        if _has_failed(own) and not self.policy.fail_fast and any(map(self._stopped_runner, tests)):
            tests += yield from self._tests_after(tests, own)
        yield from self._check_reproduction([part for part in (*tests, own) if part.findings], tests[:1])
        failed = []
        for part in tests:
            if not (yield from self._take(part)):
                failed.append(part)
        yield from self._blame_runner(own, tests)
        own = yield from self._retry(failed, own)
        if _has_failed(own):
            yield from self._judge_failed_runner(own, tests, whole.has_skipped_programs)
        elif not (tests or self._listed or whole.has_skipped_programs or self._is_narrowed):
            for goal in self._goals:  # no program was seen, so each is one test
                self.results.record(goal, own.alone())
        self._record_unstarted(own)

    @property
    def _is_narrowed(self) -> bool:
        """Whether the user has asked for particular programs, and not only left some out."""
        return self._may_start != self.suite.programs.is_allowed

    def attempt(self, tests: Sequence[Test], reason: str, options: RunOptions = AS_THE_PROJECT) -> Step[Attempt]:
        """Run one test again, through the runner."""
        (test,) = tests
        parts = self._explained if options.explain else (yield from self._rerun(tests, reason, options))
        unreached = Outcome(Status.FAILED, note="its runner did not start it again")
        return parts.get(test.id) or Attempt(
            Job(self.suite, (test,)), Exit(0), framework_was_silent=True, verdict=unreached
        )

    def to_reproduce(self, test: Test) -> Sequence[Test]:
        return () if test.id in self._needs_others else [test]

    def settle(self, tests: Sequence[Test], reason: str) -> Step[set[str]]:
        parts = yield from self._rerun(tests, reason, AS_THE_PROJECT)
        return {finding.id for part in parts.values() for finding in part.findings}

    def searched(self, attempt: Attempt) -> None:
        """Do nothing: `_rerun` has already accounted for the attempt."""

    def _first_run(self) -> Step[Attempt]:
        """Run the selected tests. If the runner fails without the programs that were left out, run it with them too."""
        whole = yield from self._run(self.suite.tests, self._may_start, "")
        programs, (*tests, own) = self.suite.programs, whole.parts
        if not (whole.has_skipped_programs and _has_failed(own)) or any(p.findings for p in whole.parts):
            return whole
        fails_anyway = any(_has_failed(part) and part.tests[0].id in self.state.history.failed for part in tests)
        if fails_anyway or programs.is_allowed == programs.is_wanted:
            return whole
        reason = f"{self.suite.name} failed with only the selected programs, so it ran again with the others."
        self.results.events.append(Remark(reason))
        self._set_aside(whole.parts, reason)
        self._may_start = programs.is_allowed
        return (yield from self._run(self.suite.tests, self._may_start, "the selected programs need the others"))

    def _run(
        self,
        tests: Sequence[Test],
        may_start: Callable[[str], bool] | None,
        reason: str,
        options: RunOptions = AS_THE_PROJECT,
    ) -> Step[Attempt]:
        on_error = OnError.STOP if self.policy.fail_fast else options.on_error
        options = replace(options, may_start=may_start, on_error=on_error, preload_runtime=self._needs_runtime)
        whole: Attempt = yield Job(self.suite, tuple(tests), options, reason)
        if not whole.parts:  # it could not start
            return replace(whole, parts=(replace(whole, job=Job(self.suite, (Test(self.suite.name, is_goal=True),))),))
        if any(part.lacked_runtime for part in whole.parts):
            self._needs_runtime = True
            why = f"{self.suite.name} ran again, with the sanitizer's runtime preloaded."
            self._set_aside(whole.parts, why)
            for part in whole.parts:
                self.accounts.excuse_problems(part, SetAside(SetAsideKind.OTHER_RUN, why))
            return (yield from self._run(tests, may_start, "a program has to preload the runtime", options))
        return (yield from self.remedying.remedied(whole))

    def _rerun(self, tests: Sequence[Test], reason: str, options: RunOptions) -> Step[dict[str, Attempt]]:
        """Run only these tests, to look for something. Returns the worst part for each."""
        ids = {test.id for test in tests}
        chosen = [test for name, test in self._listed.items() if name in ids]
        may_start: Callable[[str], bool] | None = None
        if len(chosen) < len(ids):
            chosen += self._goals
            may_start = self._may_start if any(test.is_goal for test in tests) else ids.__contains__
        whole = yield from self._run(chosen, may_start, reason, options)
        parts = sorted(whole.parts, key=lambda part: (bool(part.findings), _has_failed(part)))
        culprit, own = parts[-1], whole.parts[-1]
        is_explained = culprit is not own and culprit.evidence.ended_process
        if is_explained:
            self.accounts.attribute_exit(own, culprit.tests[0], culprit.findings)
        others = [part for part in parts if part is not own or not is_explained]
        self._set_aside(others, "It failed when sanrig ran some tests again, to learn more about a finding.")
        return {part.tests[0].id: part for part in parts}

    def _stopped_runner(self, part: Attempt) -> bool:
        return bool(part.findings) and part.evidence.set_exit_code and part.tests[0].id not in self._listed

    def _tests_after(self, tests: Sequence[Attempt], own: Attempt) -> Step[list[Attempt]]:
        """Reach the programs that come after a step which a sanitizer's report has made fail."""
        seen = {part.tests[0].id for part in tests}
        reason = "for the programs after a report"
        whole = yield from self._run(self._goals, self._may_start, reason, RunOptions(on_error=OnError.IGNORE))
        later = [part for part in whole.parts[:-1] if part.tests[0].id not in seen]
        self._set_aside([part for part in whole.parts if part not in later], f"It failed when it ran again, {reason}.")
        return later

    def _check_reproduction(self, reporters: Sequence[Attempt], first: Sequence[Attempt]) -> Step[None]:
        """Rerun the tests with findings, for fuller stacks and to see whether each hits its finding without the others.

        The `first` test had no other before it.
        """
        unclear = {part.tests[0] for part in reporters if part.evidence.unclear}
        leads: dict[str, Test] = {}
        for part in sorted(reporters, key=lambda part: part.tests[0].id, reverse=True):
            leads |= dict.fromkeys((finding.id for finding in part.findings), part.tests[0])
        tests = unclear | {test for test in leads.values() if not test.is_goal} - {part.tests[0] for part in first}
        if not tests:
            return
        options = RunOptions(explain=True, timeout_factor=5) if unclear else AS_THE_PROJECT
        self._explained = yield from self._rerun(sorted(tests), "to see their findings without the others", options)
        for part in (part for part in reporters if part.tests[0] in tests):
            again = self._explained.get(part.tests[0].id)
            if not again or {f.kind for f in part.findings} - {f.kind for f in again.findings}:
                self._needs_others.add(part.tests[0].id)
        if any(test.id in self._needs_others for test in unclear):
            self._explained = yield from self._rerun(self.suite.tests, "for fuller stacks", options)

    def _take(self, part: Attempt) -> Step[bool]:
        """Record a test's findings and its result. Return False if it failed with no finding, and may get a retry."""
        (test,) = part.tests
        counted, findings = yield from attribution.blame_one(self, part)
        outcome = self._outcome(counted)
        if outcome.status.is_failure and not findings:
            return False
        self.results.record(test, outcome)
        reported_cases.record(counted, self.results)
        return True

    def _outcome(self, part: Attempt) -> Outcome:
        """Return a test's outcome. A Makefile may expect a program to fail, as when it tests an error message."""
        outcome = part.alone()
        if part.exit.code and outcome.status is Status.PASSED and not part.findings:
            reason = f"Its process {part.exit}, which {self.suite.name} expects."
            self.results.set_aside(SetAside(SetAsideKind.EXPECTED_EXIT, reason, (part.tests[0].id,)))
        if not outcome.status.is_failure or not part.is_tolerated:
            return outcome
        reason = f"A program exited with an error or was killed, and {self.suite.name} took that for a pass."
        self.accounts.excuse(part, part.tests, SetAside(SetAsideKind.EXPECTED_EXIT, reason, (part.tests[0].id,)))
        return Outcome(Status.PASSED, outcome.seconds)

    def _blame_runner(self, own: Attempt, tests: Sequence[Attempt]) -> Step[None]:
        """Blame the runner for findings from outside every test, such as those of a Python that a recipe starts."""
        known = {finding.id for part in tests for finding in part.findings}
        findings = tuple(finding for finding in own.findings if finding.id not in known)
        if findings:
            yield from attribution.blame_one(self, replace(own, evidence=replace(own.evidence, findings=findings)))

    def _retry(self, failed: list[Attempt], own: Attempt) -> Step[Attempt]:
        """Retry the failed tests, and record those that keep failing. Returns the runner's own part of the last run."""
        for _ in range(self.policy.retries):
            if not failed and (not _has_failed(own) or self.results.fails_run):
                break
            again = [test for name, test in self._listed.items() if name not in self.results.by_id]  # or not reached
            *tests, latest = (yield from self._run([*again, *self._goals], self._may_start, "--retries")).parts
            outcomes = [(part, self._outcome(part)) for part in tests]
            still = {part.tests[0]: part for part, outcome in outcomes if outcome.status.is_failure or part.findings}
            passed = {part.tests[0]: outcome for part, outcome in outcomes if part.tests[0] not in still}
            for part in (part for part in failed if part.tests[0] in passed):
                failures.pass_on_retry(self, part.tests[0], passed[part.tests[0]])
            for test, outcome in passed.items():  # those that the first run never reached
                self.results.record(test, outcome)
            failed = list(({p.tests[0]: p for p in failed if p.tests[0] not in passed} | still).values())
            self._set_aside([own], f"{self.suite.name} failed, and --retries ran it again.")
            own = latest
        for part in failed:
            self.results.record(part.tests[0], part.alone())
            reported_cases.record(part, self.results)
        return own

    def _judge_failed_runner(self, own: Attempt, tests: Sequence[Attempt], has_skipped: bool) -> Step[None]:
        """Blame a failed runner on a failed test, or else fail it. A known finding must not hide another cause."""
        suspects = [
            part for part in tests if (_has_failed(part) and not part.is_tolerated) or part.evidence.set_exit_code
        ]
        culprit = next((part for part in suspects if self._fails_run(part)), None)
        if culprit and not own.exit.stop:
            self.accounts.attribute_exit(own, culprit.tests[0], culprit.findings)
            return
        if has_skipped and any(part.findings and self._fails_run(part) for part in tests):
            self._set_aside([own], f"{self.suite.name} failed, and {_SKIPPED_PROGRAMS}")
            return
        reads_reports = any(part.evidence.is_death_test for part in suspects)
        if not own.exit.stop and (reads_reports or any(part.tests[0].id in self._listed for part in suspects)):
            self._set_aside([own], f"{self.suite.name} failed for tests whose reports are known or expected.")
            if not self._goals:
                return
            reason = "for its own verdict, without the tests that had reports"
            whole = yield from self._run(self._goals, self._may_start, reason, RunOptions(to_stderr=reads_reports))
            own = whole.parts[-1]
            self._set_aside(whole.parts[:-1], f"It failed when it ran again, {reason}.")
        if _has_failed(own):
            outcome = own.alone()._replace(from_exit=False)
            note = f"{outcome.note}. {_SKIPPED_PROGRAMS}" if has_skipped else outcome.note
            self.results.record(own.tests[0], outcome._replace(note=note))

    def _fails_run(self, part: Attempt) -> bool:
        result = self.results.by_id.get(part.tests[0].id)
        if not result or result.status is not Status.FINDING:
            return bool(result and result.status.is_failure)
        has_own_failure = result.own_status is not None and result.own_status.is_failure
        return has_own_failure or not all(map(self.results.is_known, part.findings))

    def _record_unstarted(self, own: Attempt) -> None:
        unstarted = [test for name, test in self._listed.items() if name not in self.results.by_id]
        if _has_failed(own):
            outcome = Outcome(Status.NOT_RUN, note=f"{self.suite.name} failed before it")
        else:
            outcome = Outcome(Status.SKIPPED, note=f"{self.suite.name} lists it, and did not run it")
        for test in unstarted:
            self.results.record(test, outcome)
        if unstarted and outcome.status is Status.SKIPPED:
            self.results.unchecked(f"Tests that {self.suite.name} lists and did not run, such as {unstarted[0].id}.")

    def _set_aside(self, parts: Sequence[Attempt], reason: str) -> None:
        """Set aside the failures of a run whose verdicts come from another run. Its findings stay open."""
        for part in parts:
            if symptoms := failures_of(part):
                if self.results.status(part.tests[0]).is_bad or part.findings:
                    continue
                self.accounts.excuse(part, symptoms, SetAside(SetAsideKind.OTHER_RUN, reason, (part.tests[0].id,)))


def _has_failed(part: Attempt) -> bool:
    return not part.was_stopped and (part.alone().status.is_failure or bool(part.start_error))
