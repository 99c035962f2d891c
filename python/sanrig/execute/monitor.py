"""Follows one test process: collects its framework's signals, and knows when it must be stopped."""

import time
from collections import defaultdict, deque
from pathlib import Path

from sanrig.core.events import CaseFinished, Detail
from sanrig.core.exits import Exit, Stop
from sanrig.core.hangs.deadlocks import DeadlockWatch
from sanrig.core.hangs.stacks import log_timeout
from sanrig.core.model import Status
from sanrig.core.process import Child, supervise
from sanrig.core.process.resources import largest_rss_mib
from sanrig.engine.attempt import Attempt, Outcome
from sanrig.engine.job import Job
from sanrig.execute.context import RunContext
from sanrig.execute.transcript import Transcript
from sanrig.frameworks.ctest import judge
from sanrig.frameworks.reported import reported_cases
from sanrig.frameworks.suite import Finished, Message, ReportedCase, Signal, Started, Test, Topic

START_TIMEOUT_FACTOR = 500  # times a framework's usual start, before the first test and after the last
PROGRESS_SECONDS = 0.2  # a process that ends sooner is counted by its results


class Monitor:
    def __init__(self, context: RunContext, job: Job, log: Path) -> None:
        self.transcript = Transcript(log, job.framework, self._on_signal)
        self.messages: list[Message] = []
        self._context, self._job = context, job
        self._by_name: dict[str, deque[Test]] = defaultdict(deque)  # cases that share a name come in their order
        for test in job.tests if job.framework else ():
            self._by_name[test.name].append(test)
        self._running: Test | None = None
        self._outcomes: dict[Test, Outcome] = {}
        self._has_stopped = False
        self._limit = context.time_limit(job.suite) * job.options.timeout_factor
        self._began, self._next_memory_check = time.monotonic(), 0.0
        self._unshown: list[Test] = []
        self._partial_line = b""

    def follow(self, child: Child) -> Attempt:
        feed = self._feed_and_show if self._context.request.verbose else self.transcript.feed
        try:
            if self._job.options.on_terminal:
                ending = Exit(child.wait())
            elif attend := self._job.options.attend:
                ending = attend(child.pid, self.transcript.log.parent, lambda: supervise(child, feed, lambda: None))
            else:
                deadlocks = DeadlockWatch(child, self.transcript.log.parent)
                ending = supervise(child, feed, lambda: self._should_stop(child.pid, deadlocks))
        finally:
            self.transcript.close()
        return self._attempt(Exit(ending.code, Stop.CANCELLED) if self._has_stopped else ending)

    def said(self, topic: Topic) -> list[Message]:
        return [message for message in self.messages if message.topic == topic]

    def _feed_and_show(self, chunk: bytes) -> None:
        self.transcript.feed(chunk)
        *lines, partial = (self._partial_line + chunk).split(b"\n")
        self._partial_line = partial[-4096:]
        shown = (line.partition(b"\x1e")[0] for line in lines)
        text = "\n".join(
            f"  {self.transcript.log.parent.name}| {line.decode(errors='replace')}" for line in shown if line
        )
        if text:
            self._context.emit(Detail(text))

    def _on_signal(self, signal: Signal) -> None:
        if self._has_stopped:
            return
        if isinstance(signal, Started):
            waiting = self._by_name.get(signal.name)
            self._running = None
            if waiting:
                self._running = waiting.popleft() if len(waiting) > 1 else waiting[0]
        elif isinstance(signal, Message):
            self.messages.append(signal)
        elif self._running:
            self._finish(self._running, self._outcome(signal))

    def _finish(self, test: Test, outcome: Outcome) -> None:
        """Record a test's outcome.

        A name may stand for several cases, and a test may be repeated, so the worst counts.
        """
        self._running = None
        earlier = self._outcomes.get(test)
        if not earlier or outcome.status.rank > earlier.status.rank:
            self._outcomes[test] = outcome
        self._unshown.append(test)
        self._has_stopped = self._job.options.stop_at_failure and outcome.status.is_failure

    def _outcome(self, signal: Finished) -> Outcome:
        rules, status = self._job.suite.rules, signal.status
        if status is Status.PASSED and rules.skip_patterns:
            status, _ = judge(rules, 0, self.transcript.recent())
        if status.is_failure:
            return Outcome(status, signal.seconds or 0.0, "", signal.text or self.transcript.recent())
        return Outcome(status, signal.seconds or 0.0, signal.text)

    def _should_stop(self, pid: int, deadlocks: DeadlockWatch) -> Stop | None:
        now = time.monotonic()
        framework = self._job.framework
        max_rss = self._context.request.settings.max_rss
        if self._context.cancelled.is_set() or self._has_stopped:
            return Stop.CANCELLED
        if self._unshown and now - self._began > PROGRESS_SECONDS:
            for test in self._unshown:
                self._context.emit(CaseFinished(test.id))
            self._unshown.clear()
        limit = self._limit
        if framework and not self.transcript.running:
            limit = max(limit, START_TIMEOUT_FACTOR * framework.start_seconds * self._context.env.slowdown)
        if now - self.transcript.since > limit:
            log_timeout(pid, self.transcript.log.parent)
            return Stop.TIMEOUT
        deadlocks.look([pid])
        if max_rss and now > self._next_memory_check:
            self._next_memory_check = now + 0.04
            return Stop.MEMORY if largest_rss_mib(pid) > max_rss else None
        return None

    def _attempt(self, ending: Exit) -> Attempt:
        job, transcript = self._job, self.transcript
        framework_was_silent = not transcript.has_signals and not job.suite.is_python
        needs_all = job.suite.reads_output and (framework_was_silent or len(job.tests) == 1)
        self._judge_global_set_up(ending)
        return Attempt(
            job,
            ending,
            time.monotonic() - self._began,
            self._outcomes,
            interrupted=self._running,
            framework_was_silent=framework_was_silent,
            output=transcript.text() if needs_all else transcript.recent(),
            cases=self._reported_cases(),
            suspects=self._named(Topic.SUSPECT),
            to_repeat=self._named(Topic.MAY_GROW),
            drifts={message.name: message.text for message in self.said(Topic.MAY_GROW) if message.text},
            folder=transcript.log.parent,
        )

    def _reported_cases(self) -> tuple[ReportedCase, ...]:
        suite = self._job.suite
        if suite.framework or suite.rules.will_fail or suite.rules.pass_patterns:  # then cases fail on purpose
            return ()
        return tuple(reported_cases(self.transcript.text(), suite.case_format))

    def _judge_global_set_up(self, ending: Exit) -> None:
        """Give outcomes to the tests of a program that ran none, because its global set-up skipped or failed."""
        counts = [message.text for message in self.said(Topic.SELECTED)]
        if self._outcomes or counts != [str(len(self._job.tests))] or not self.said(Topic.DONE) or ending.is_abnormal:
            return
        if ending.code:
            outcome = Outcome(Status.FAILED, 0.0, "its program's global set-up failed", self.transcript.recent())
        else:
            outcome = Outcome(Status.SKIPPED, 0.0, "its program's global set-up skipped it")
        self._outcomes = dict.fromkeys(self._job.tests, outcome)

    def _named(self, topic: Topic) -> tuple[Test, ...]:
        names = dict.fromkeys(message.name for message in self.said(topic))
        return tuple(self._by_name[name][0] for name in names if name in self._by_name)
