"""Runs tests that the project's runner gives a process each. Cases share one only while they leave its state alone."""

from collections.abc import Sequence

from sanrig.core.kinds import SetAsideKind
from sanrig.core.model import SetAside, Status
from sanrig.engine import attribution, failures, reported_cases
from sanrig.engine.accounting import BadExit, symptoms_of
from sanrig.engine.attempt import Attempt, Outcome
from sanrig.engine.job import Parallel, RunOptions, Step, Watch
from sanrig.engine.narrowing import halves, split
from sanrig.engine.planning.shards import Shard
from sanrig.engine.suite_run import RunState, SuiteRun
from sanrig.frameworks.suite import Suite, Test

LONG_CASE_SECONDS = 0.1  # from here on, sharing saves too little to risk running a case twice
FEW = 16


class SeparateCases(SuiteRun):
    def __init__(self, suite: Suite, state: RunState) -> None:
        super().__init__(suite, state)
        self._may_share = self.policy.can_watch(suite) and not self.policy.isolate
        self._may_fork = suite.framework is not None
        self._cases = self._changes = 0  # seen in this run
        self._seconds = 0.0

    def run_shards(self, shards: Sequence[Shard]) -> Step[None]:
        yield from self.settle_each([shard.tests for shard in shards], "", [shard.rank for shard in shards])

    def distrust_sharing(self) -> None:
        self._may_share = self._may_fork = False

    def searched(self, attempt: Attempt) -> None:
        failed = [test for test, outcome in attempt.outcomes.items() if outcome.status is Status.FAILED]
        if failed and len(attempt.tests) > 1:
            reason = "It failed in a process that it shared while sanrig looked for the cause of something else."
            self.accounts.excuse(
                attempt, failed, SetAside(SetAsideKind.SHARED_PROCESS, reason, tuple(test.id for test in failed))
            )

    def settle(self, tests: Sequence[Test], reason: str) -> Step[set[str]]:
        parts = self._parts(tests)
        if len(parts) > 1:
            return (yield from self.settle_each(parts, reason))
        watch = Watch.STOP if self._may_share else Watch.OFF
        stop_at_failure = self.policy.fail_fast and len(tests) > 1
        options = RunOptions(watch, self._may_fork, stop_at_failure=stop_at_failure)
        attempt = yield from self.attempt(tests, reason, options)
        self._learn(attempt)
        if len(tests) == 1:
            return (yield from self._after_one(attempt))
        if self.shrink_after(attempt):
            return (yield from self.settle(tests, "a shard ran out of memory"))
        return (yield from self._after_several(attempt))

    def _parts(self, tests: Sequence[Test]) -> list[Sequence[Test]]:
        """Divide tests among processes.

        Halves are divided when their turn comes, with what has been learned by then.
        """
        if len(tests) == 1:
            return [tests]
        if not self._is_worth_sharing():
            return halves(tests)
        stateful = self.state.history.stateful
        ends = [number for number, test in enumerate(tests[:-1], 1) if test.id in stateful]
        if not ends and len(self.fitting(tests)) < len(tests):
            ends = [len(self.fitting(tests))]
        return [tests[start:end] for start, end in zip([0, *ends], [*ends, len(tests)], strict=True)]

    def _is_worth_sharing(self) -> bool:
        """Whether sharing a process still saves time.

        A case that changes the state costs two processes: the one that is stopped, and one to finish it.
        """
        is_often_stopped = self._changes >= 3 and self._changes * 3 > self._cases
        is_slow = self._changes and self._seconds > LONG_CASE_SECONDS * self._cases
        return self._may_share and not is_often_stopped and not is_slow

    def _learn(self, attempt: Attempt) -> None:
        self.learn_state(attempt)
        if attempt.state and not attempt.job.is_rerun:
            self._cases += len(attempt.outcomes)
            self._changes += bool(attempt.state.change)
            self._seconds += sum(outcome.seconds for outcome in attempt.outcomes.values())

    def _after_one(self, attempt: Attempt) -> Step[set[str]]:
        (test,) = attempt.tests
        found = {finding.id for finding in attempt.findings}
        attempt, findings = yield from attribution.blame_one(self, attempt)
        outcome = attempt.alone()
        if outcome.status.is_failure and not findings:
            found |= yield from failures.judge_failure(self, test, attempt)
        else:
            self._record(test, outcome, attempt)
        reported_cases.record(attempt, self.results)
        return found

    def _record(self, test: Test, outcome: Outcome, attempt: Attempt) -> None:
        self.results.record(test, outcome)
        code = attempt.exit.code
        if code and code != self.suite.rules.skip_code and not outcome.status.is_bad and not attempt.findings:
            reason = f"Its process {attempt.exit}, which the test's own properties allow."
            self.results.set_aside(SetAside(SetAsideKind.EXPECTED_EXIT, reason, (test.id,)))

    def _after_several(self, attempt: Attempt) -> Step[set[str]]:
        tests, verdicts = attempt.tests, attempt.verdicts
        if not attempt.was_watched:
            if attempt.state is None or not attempt.state.unchanged:
                self._may_share = False
            reason = "nothing shows that the cases before it left the process unchanged"
            found = yield from self.settle_each([[test] for test in tests], reason)
            for test in (test for test in symptoms_of(attempt) if isinstance(test, Test)):
                if self.accounts.is_open(attempt, test):
                    found |= yield from failures.judge_failure(self, test, attempt)
            yield from self._explain_rest(attempt, found)
            return found | {finding.id for finding in attempt.findings}
        doubtful = [test for test, outcome in verdicts.items() if not self._is_valid_in_shard(outcome)]
        plain = [test for test in verdicts if self._is_valid_in_shard(verdicts[test])]
        rest = [test for test in tests if test not in verdicts]
        own = yield from attribution.own_findings(self, attempt)
        steps = [self._judge_alone(test, attempt) for test in doubtful]
        if len(plain) < len(tests) and (doubtful or attempt.is_cut_short or own or attempt.has_bad_exit):
            steps += [self.settle(plain, self._why_again(attempt))] if plain else []
        elif own or attempt.has_bad_exit or attempt.is_cut_short:
            steps += [
                self.settle(part, "to find the test that a report or an exit belongs to") for part in split(plain)
            ]
        else:
            for test in plain:
                self.results.record(test, verdicts[test])
        parts = halves(rest) if len(rest) > FEW else [rest]
        steps += [self.settle(part, attempt.job.reason) for part in parts if part]
        found = set().union(*(yield Parallel(steps)))
        yield from self._explain_rest(attempt, found)
        return found | {finding.id for finding in attempt.findings}

    def _is_valid_in_shard(self, outcome: Outcome) -> bool:
        """Whether this outcome can be trusted from a shard.

        For any other, CTest's verdict depends on the exit code of a process that runs only this case.
        """
        rules = self.suite.rules
        expects_skips = bool(rules.skip_patterns) or rules.skip_code is not None
        return outcome.status is Status.PASSED or (outcome.status is Status.SKIPPED and expects_skips)

    def _judge_alone(self, test: Test, attempt: Attempt) -> Step[set[str]]:
        if attempt.verdicts[test].status.is_failure:
            return (yield from failures.judge_failure(self, test, attempt))
        return (yield from self.settle([test], "its verdict depends on its own exit code"))

    def _why_again(self, attempt: Attempt) -> str:
        if attempt.state and attempt.state.has_stopped:
            return f"their process was stopped before its checks at exit, because a case changed {attempt.state.change}"
        return "a test that went wrong hid their checks at exit"

    def _explain_rest(self, attempt: Attempt, found: set[str]) -> Step[None]:
        """Trace the findings and the bad exit that showed only while these cases shared a process."""
        yield from attribution.blame_several(self, attempt, found)
        if not attempt.has_bad_exit:
            return
        if bad := [test for test in attempt.tests if self.results.status(test).is_bad]:
            self.accounts.attribute_exit(attempt, bad[0])
        elif (yield from failures.shows_again(self, attempt, BadExit())):
            reason = f"A process of {self.suite.name} {attempt.exit} only when cases share it, as CTest's never do."
            self.accounts.excuse_alike(attempt, BadExit(), SetAside(SetAsideKind.SHARED_PROCESS, reason))
