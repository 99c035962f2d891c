"""The worker's side of the protocol with sanrig, whatever the tests are. `sanrig.pytests.framework` has the other."""

from __future__ import annotations

import json
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from .. import config
from ..leaks.leak_check import ActiveLeakCheck, LeakCheck
from ..protocol import ModeName, RunResult, StatusName, TopicName, WorkerJob

TEXT_LIMIT = 60_000
TRACE_ROUNDS = 2


def read_job(path: str) -> WorkerJob:
    return WorkerJob(**config.read_json(path))


class BaseWorker(ABC):
    def __init__(self) -> None:
        self.settings = config.worker_settings()
        self._channel = os.dup(1)  # pytest is about to capture descriptor 1
        self.leak_check = LeakCheck.start(self.settings.leaks, self.say, self._channel)

    @abstractmethod
    def run_test(self, name: str, following: str | None, mode: ModeName, traced: bool) -> RunResult:
        """Run a test, then tear down the fixtures that `following` does not need. That may be the test itself."""

    @abstractmethod
    def leave_test(self, name: str, following: str | None) -> str:
        """Tear down the fixtures that `following` does not need. Return the error, if there is one."""

    def say(self, topic: TopicName, name: str = "", text: str = "") -> None:
        self._send(topic, name, text)

    def say_started(self, name: str) -> None:
        self._send("started", name)

    def say_finished(self, name: str, result: RunResult) -> None:
        self._send("finished", name, *result)

    def _send(self, *words: object) -> None:
        data = f"\x1esanrig {json.dumps(words)}\n".encode()
        while data:
            data = data[os.write(self._channel, data) :]

    def run_job(self, names: list[str], job: WorkerJob) -> None:
        """Run a job's tests, and check for leaks. `sanrig.frameworks.suite.Repeat` describes the modes."""
        mode, traced, check = job.mode, set(job.traced), self.leak_check
        if mode != "confirm" or not isinstance(check, ActiveLeakCheck):
            for _ in range(TRACE_ROUNDS if mode == "trace" else 1):
                for name, following in zip(names, [*names[1:], None]):  # noqa: B905
                    self.say_started(name)
                    self.say_finished(name, self.run_test(name, following, mode, name in traced))
        self.conclude(names, mode)

    def conclude(self, names: list[str], mode: ModeName) -> None:
        if isinstance(self.leak_check, ActiveLeakCheck):
            self._check_leaks(self.leak_check, names, mode)
        self.say("done")

    def _check_leaks(self, check: ActiveLeakCheck, names: list[str], mode: ModeName) -> None:
        if mode == "run":
            check.name_suspects()
            return
        from ..leaks.confirmation import Confirmation

        confirmation = Confirmation(check, self._visit)
        if mode == "confirm":
            confirmation.run(names)
        else:
            confirmation.report(check.leaked() or [])

    @contextmanager
    def _visit(self, name: str, following: str | None) -> Iterator[Callable[[], None]]:
        """Yield a function that runs one test again and again, and report its result at the end.

        Between repeats, only the test's own fixtures are torn down. Nothing is kept that would change a count.
        """
        seconds = 0.0
        texts: dict[StatusName, str] = {"failed": "", "skipped": ""}

        def run() -> None:
            nonlocal seconds
            self.say_started(name)
            status, seconds, text = self.run_test(name, name, "confirm", True)
            if status in texts and not texts[status]:
                texts[status] = text or status

        yield run
        error = self.leave_test(name, following)
        texts["failed"] = texts["failed"] or error
        status: StatusName = next((status for status, text in texts.items() if text), "passed")
        self.say_finished(name, RunResult(status, seconds, texts.get(status, "")))
