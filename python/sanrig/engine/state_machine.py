"""The state machine: it takes the results of processes, and says what to run next. docs/engine.md describes it.

It starts no process and no thread, and calls nothing back. Each suite is a generator that yields jobs.
"""

import heapq
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from sanrig.core.errors import CannotVouch
from sanrig.core.model import Status
from sanrig.engine.accounting import Accounts
from sanrig.engine.attempt import Attempt, Outcome
from sanrig.engine.job import Job, Parallel, Step
from sanrig.engine.planning.history import History
from sanrig.engine.planning.scheduling import Capacity, prerequisites
from sanrig.engine.planning.shards import Policy, Shard, plan
from sanrig.engine.results import Results
from sanrig.engine.separate_cases import SeparateCases
from sanrig.engine.shared_process import SharedProcess
from sanrig.engine.suite_run import RunState, SuiteRun
from sanrig.engine.watched_runner import WatchedRunner
from sanrig.frameworks.suite import Suite

MOST_NEIGHBOURS = 4


@dataclass(eq=False)
class _Task:
    """A running procedure. It waits to be started, for its job, or for its children."""

    step: Step[Any]
    suite: Suite
    place: tuple[float, ...]  # a child's place extends its parent's, so a procedure ends before later ones start
    parent: "_Task | None" = None
    number: int = 0  # among its parent's children
    job: Job | None = None
    neighbours: list[Job] = field(default_factory=list)
    answers: dict[int, Any] = field(default_factory=dict)
    children: int = 0

    @property
    def claim(self) -> tuple[Suite, bool]:
        if not self.job:
            return self.suite, False
        return self.job.suite, self.job.options.is_exclusive


def _run_for(suite: Suite, state: RunState) -> SuiteRun:
    if suite.runner:
        return WatchedRunner(suite, state)
    return SharedProcess(suite, state) if suite.together else SeparateCases(suite, state)


class Engine:
    def __init__(
        self,
        suites: Sequence[Suite],
        results: Results,
        history: History,
        policy: Policy,
        exists: Callable[[Path], bool],
    ) -> None:
        self.results = results
        self.is_stopped = False
        self.finished_suites: list[Suite] = []  # for the caller to empty
        self._state = RunState(results, Accounts(results), history, policy, suites, exists)
        self._capacity = Capacity(policy.workers)
        self._ready: list[tuple[tuple[float, ...], int, _Task]] = []
        self._running: dict[Job, _Task] = {}
        self._numbers = itertools.count()
        self._blocked: dict[Suite, tuple[_Task, set[Suite]]] = {}
        self._dependents: dict[Suite, list[Suite]] = defaultdict(list)
        self._plan(suites)

    @property
    def is_done(self) -> bool:
        return not self._running and (self.is_stopped or not (self._ready or self._blocked))

    def next_job(self) -> Job | None:
        """Return the next job to start, or None if nothing may start until a running job has ended."""
        while not self.is_stopped:
            task = self._first_admitted()
            if not task:
                break
            if task.job:
                self._start(task, task.job)
                return task.job
            self._resume(task, None)
        if self._blocked and not self._running and not self.is_stopped:
            names = ", ".join(sorted(suite.name for suite in self._blocked)[:5])
            raise CannotVouch(f"These tests wait for each other: {names}.", "Check their DEPENDS and fixtures.")
        return None

    def take(self, attempt: Attempt) -> None:
        task = self._running.pop(attempt.job)
        self._capacity.release(*task.claim)
        attempt = replace(attempt, neighbours=tuple(task.neighbours))
        for each in attempt.parts or [attempt]:
            self._state.accounts.enter(each)
        if not self.is_stopped:
            self._resume(task, attempt)

    def stop(self) -> None:
        """Start nothing more. Running jobs should still be taken, for what their logs hold."""
        self.is_stopped = True

    def close(self) -> None:
        """Count whatever is still unexplained."""
        planned = [test for suite in self._state.suites for test in suite.listed]
        self._state.accounts.close(planned, self.is_stopped)

    def _plan(self, suites: Sequence[Suite]) -> None:
        for test in (test for suite in suites for test in suite.tests if test.disabled):
            self.results.record(test, Outcome(Status.SKIPPED, note="disabled"))
        shards: dict[Suite, list[Shard]] = defaultdict(list)
        for shard in plan(suites, self._state.history, self._state.policy):
            shards[shard.suite].append(shard)
        for suite, after in prerequisites(list(shards)).items():
            task = _Task(_run_for(suite, self._state).run(shards[suite]), suite, (shards[suite][0].rank,))
            for earlier in after:
                self._dependents[earlier].append(suite)
            if after:
                self._blocked[suite] = task, after
            else:
                self._queue(task)

    def _queue(self, task: _Task) -> None:
        place = (math.inf, *task.place) if task.job and task.job.options.is_exclusive else task.place
        heapq.heappush(self._ready, (place, next(self._numbers), task))

    def _first_admitted(self) -> _Task | None:
        passed_over, found = [], None
        while self._ready and self._capacity.free and not found:
            entry = heapq.heappop(self._ready)
            if self._capacity.admits(*entry[2].claim):
                found = entry[2]
            else:
                passed_over.append(entry)
        for entry in passed_over:
            heapq.heappush(self._ready, entry)
        return found

    def _start(self, task: _Task, job: Job) -> None:
        self._capacity.take(*task.claim)
        task.neighbours = list(self._running)[:MOST_NEIGHBOURS]
        for other in self._running.values():
            if len(other.neighbours) < MOST_NEIGHBOURS:
                other.neighbours.append(job)
        self._running[job] = task

    def _resume(self, task: _Task, answer: object) -> None:
        task.job = None
        try:
            request = task.step.send(answer)
        except StopIteration as end:
            self._finish(task, end.value)
        else:
            if isinstance(request, Parallel):
                self._spawn(task, request)
            else:
                task.job = request
                self._queue(task)
        self.is_stopped |= self._state.policy.fail_fast and self.results.fails_run

    def _spawn(self, task: _Task, request: Parallel) -> None:
        task.children, task.answers = len(request.steps), {}
        for number, step in enumerate(request.steps):
            place = (request.ranks[number],) if request.ranks else (*task.place, number)
            self._queue(_Task(step, task.suite, place, task, number))
        if not request.steps:
            self._resume(task, [])

    def _finish(self, task: _Task, answer: object) -> None:
        parent = task.parent
        if parent is None:
            self._finish_suite(task.suite)
            return
        parent.answers[task.number] = answer
        if len(parent.answers) == parent.children:
            self._resume(parent, [parent.answers[number] for number in range(parent.children)])

    def _finish_suite(self, suite: Suite) -> None:
        self.finished_suites.append(suite)
        for dependent in self._dependents[suite]:
            task, after = self._blocked[dependent]
            after.discard(suite)
            if not after:
                del self._blocked[dependent]
                self._queue(task)
