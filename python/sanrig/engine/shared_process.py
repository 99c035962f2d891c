"""Runs tests that share one process under the project's runner: a program that is one CTest test, or pytest.

The verdict is what they do in that process, in their order. Shards stand in for it only until something says that
they may differ. Then the whole is run, or replayed up to the test in doubt.
"""

import math
from collections.abc import Sequence, Set

from sanrig.core.model import Status
from sanrig.engine import attribution, leak_confirmation, replay
from sanrig.engine.attempt import Attempt, Outcome
from sanrig.engine.job import Parallel, RunOptions, Step, Watch
from sanrig.engine.narrowing import split
from sanrig.engine.order import Order
from sanrig.engine.planning.shards import Shard
from sanrig.engine.suite_run import RunState
from sanrig.frameworks.suite import Suite, Test

PROBE_SIZE = 3  # cases that run before any others: most programs that change their state do so at once


class SharedProcess(replay.OrderedRun):
    def __init__(self, suite: Suite, state: RunState) -> None:
        super().__init__(suite, state)
        self._own = set(suite.tests)  # the others are those of other partitions
        self._is_watched = self.policy.can_watch(suite)
        self.order = Order(suite, doubts_any_kind=self._is_watched and bool(suite.whole))
        self._whole_reason = ""  # why shards cannot stand in for the whole
        self._confirmed: set[Test] = set()
        self._overhead = math.inf  # the least so far

    def run_shards(self, shards: Sequence[Shard]) -> Step[None]:
        if len(shards) == 1 and not self.suite.whole:
            yield from self._run_whole("")
        else:
            yield from self._run_split(shards)
            if self._whole_reason:
                yield from self._run_whole(self._whole_reason)
        yield from replay.conclude(self)
        self._check_total_time()

    def _run_split(self, shards: Sequence[Shard]) -> Step[None]:
        parts, ranks = [shard.tests for shard in shards], [shard.rank for shard in shards]
        if self._is_watched and not self.policy.isolate:
            yield from self._run_watched(parts, ranks)
            return
        yield from self.settle_each(parts, "", ranks)
        if not self.policy.may_split(self.suite):
            self._whole_reason = "only a run of them all gives the project's own verdict"
        elif self.suite.framework and not self._is_watched and not self._whole_reason:
            text = "Failures that need a test of another shard to run first, or a plugin to see all the tests."
            self.results.unchecked(f"{self.suite.name}: {text}")

    def _run_watched(self, parts: list[tuple[Test, ...]], ranks: list[int]) -> Step[None]:
        """Run shards under the state watch. Their results count only if every shard leaves its process unchanged."""
        attempts: list[Attempt] = []
        if not all(test.id in self.state.history.seconds for test in self.suite.tests):
            first = min(range(len(parts)), key=lambda number: self.order.position(parts[number][0]))
            attempts = yield from self._watch_shard(parts[first][:PROBE_SIZE])
            parts[first] = parts[first][PROBE_SIZE:]
        for more in (yield Parallel([self._watch_shard(part) for part in parts], ranks)):
            attempts += more
        if self._whole_reason:
            self.order.discard(attempts)
        else:
            yield Parallel([self._process_attempt(attempt) for attempt in attempts])

    def _watch_shard(self, tests: Sequence[Test]) -> Step[list[Attempt]]:
        attempts = []
        while tests and not self._whole_reason:
            attempt = yield from self.attempt(self.fitting(tests), "", RunOptions(Watch.STOP))
            if self.shrink_after(attempt):
                continue
            attempts.append(attempt)
            self._check_state(attempt)
            if self.policy.fail_fast and any(outcome.status.is_failure for outcome in attempt.verdicts.values()):
                self._whole_reason = "a test failed in a shard"
            tests = _remainder(tests, attempt)
        return attempts

    def _check_state(self, attempt: Attempt) -> None:
        self.learn_state(attempt)
        if attempt.state and attempt.state.change:
            self._whole_reason = f"a case changed {attempt.state.change}, which later cases may depend on"
        elif not attempt.was_watched:
            self._whole_reason = "nothing shows that the cases leave the process unchanged"

    def _run_whole(self, reason: str) -> Step[None]:
        tests: Sequence[Test] = self.order.tests
        if self.size_limit and self.size_limit < len(tests):
            yield from self.settle(tests, reason)
            return
        options = RunOptions(
            watch=Watch.GO_ON if self._is_watched and self.policy.workers > 1 else Watch.OFF,
            runs_all=not self.suite.is_narrowed,
            stop_at_failure=self.policy.fail_fast,
        )
        tests_to_run = tests if options.runs_all else self.fitting(tests)
        attempt = yield from self.attempt(tests_to_run, reason, options)
        self.learn_state(attempt)
        if not self.shrink_after(attempt):
            yield from self._process_attempt(attempt)
            tests = _remainder(tests, attempt)
        yield from self.settle(tests, "their process ended before them")

    def settle(self, tests: Sequence[Test], reason: str) -> Step[set[str]]:
        is_rerun = bool(reason)
        is_watched = self._is_watched and self.policy.isolate and not is_rerun
        options = RunOptions(
            watch=Watch.STOP if is_watched else Watch.OFF,
            may_fork=self.policy.workers > 1 or self.policy.isolate or is_rerun,
            stop_at_failure=self.policy.fail_fast and not is_rerun,
        )
        found: set[str] = set()
        while tests:
            attempt = yield from self.attempt(self.fitting(tests), reason, options)
            if self.shrink_after(attempt):
                continue
            if is_watched:
                self._check_state(attempt)
            found |= yield from self._process_attempt(attempt)
            tests = _remainder(tests, attempt)
        return found

    def replay(self, tests: Sequence[Test], reason: str) -> Step[Attempt]:
        attempt = yield from self.attempt(self.fitting(tests), reason, RunOptions(may_fork=not self._is_watched))
        traced = {finding.id for finding in attempt.findings if not self.accounts.is_open(attempt, finding.id)}
        if not self.shrink_after(attempt):
            must_trace_all = attempt.is_cut_short or self.suite.whole
            yield from self._process_attempt(attempt, set() if must_trace_all else traced)
        return attempt

    def searched(self, attempt: Attempt) -> None:
        self.order.enter(attempt)

    def _process_attempt(self, attempt: Attempt, traced: Set[str] = frozenset()) -> Step[set[str]]:
        self._learn_overhead(attempt)
        standing = self.order.enter(attempt)
        is_final_exit = standing.is_whole or bool(self.size_limit)
        if attempt.has_bad_exit and not is_final_exit:
            self._whole_reason = self._whole_reason or f"a shard {attempt.exit} outside its tests"
        if not attempt.findings:
            self.commit([test for test, outcome in attempt.verdicts.items() if outcome.status.is_failure])
        found = {finding.id for finding in attempt.findings}
        yield from self._trace(attempt, found if standing.is_doubtful else traced)
        if attempt.has_bad_exit and is_final_exit:
            yield from replay.blame_exit(self, attempt)
        suspects = [test for test in (*attempt.suspects, *attempt.to_repeat) if test not in self._confirmed]
        self._confirmed.update(suspects)
        waiting = set(suspects)
        self.commit([test for test in attempt.verdicts if test not in waiting])
        yield from leak_confirmation.confirm(self, attempt, suspects)
        self.commit(suspects)
        return found

    def _learn_overhead(self, attempt: Attempt) -> None:
        """Record a process's time outside its tests. A leak check takes longer the more pytest has imported."""
        if not attempt.job.is_rerun and len(attempt.outcomes) == len(attempt.tests):
            in_tests = sum(outcome.seconds for outcome in attempt.outcomes.values())
            self._overhead = min(self._overhead, max(attempt.seconds - in_tests, 0.0))
            self.state.history.overheads[self.suite.name] = round(self._overhead, 3)

    def _trace(self, attempt: Attempt, traced: Set[str]) -> Step[None]:
        """Find the tests of the findings, and give those that were cut short their checks at exit."""
        own = yield from attribution.own_findings(self, attempt)
        is_wanted = any(finding.id not in traced for finding in own)
        reached = list(attempt.verdicts) or list(attempt.tests)
        if len(reached) == 1:
            if is_wanted:
                counted, _ = yield from attribution.blame_one(self, attempt)
                if counted is not attempt:
                    self.order.judge(reached[0], counted.alone())
            return
        if attempt.is_cut_short:
            parts = [reached[:-1], reached[-1:] if is_wanted else []]
            reason = "a later test ended their process"
        elif is_wanted or (attempt.framework_was_silent and attempt.has_bad_exit):
            parts = list(map(list, split(reached)))
            reason = "to find the test that a report or an exit belongs to"
        else:
            return
        found = yield from self.settle_each(parts, reason)
        yield from attribution.blame_several(self, attempt, found | set(traced))

    def commit(self, tests: Sequence[Test]) -> None:
        for test in tests:
            outcome = self.order.outcomes[test]
            is_final = self.order.is_judged(test) and not self.policy.retries
            if is_final if outcome.status.is_failure else test in self._own:
                self.results.record(test, outcome)

    def _check_total_time(self) -> None:
        """Fail the suite if its cases together exceed CTest's TIMEOUT, which is for the whole program."""
        limit, seconds = self.suite.rules.timeout, self.results.seconds(self.suite.tests)
        has_timed_out = any(self.results.status(test) is Status.TIMEOUT for test in self.suite.tests)
        if limit and seconds > limit * self.policy.timeout_factor and not has_timed_out:
            note = f"its cases took {seconds:.1f} s in all, and its TIMEOUT is {limit:g} s"
            self.results.record(Test(self.suite.name), Outcome(Status.TIMEOUT, seconds, note))


def _remainder(tests: Sequence[Test], attempt: Attempt) -> Sequence[Test]:
    """Return the tests that the process did not reach. If its framework reported nothing, it ran them all."""
    reached = attempt.verdicts or set(attempt.tests)
    return [test for test in tests if test not in reached]
