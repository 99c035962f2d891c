"""The worker's side of the protocol with sanrig, whatever the tests are. `sanrig.pytests.framework` has the other."""

from __future__ import annotations

import json
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from .. import config
from ..leaks.leak_check import ActiveLeakCheck, LeakCheck

TEXT_LIMIT = 60_000
TRACE_ROUNDS = 2


class Outcome(NamedTuple):
    status: str
    seconds: float
    text: str


def read_job(path: str) -> dict[str, Any]:
    with open(path, encoding="utf-8") as file:
        return dict(json.load(file))


class Runner(ABC):
    def __init__(self) -> None:
        self.settings = config.read("worker")
        self._channel = os.dup(1)  # pytest is about to capture descriptor 1
        self.leak_check = LeakCheck.start(self.settings["leaks"], self.say, self._channel)

    @abstractmethod
    def run_test(self, name: str, following: str | None, mode: str, traced: bool) -> Outcome:
        """Afterwards, tears down the fixtures that `following` does not need. That may be the test itself."""

    @abstractmethod
    def leave_test(self, name: str, following: str | None) -> str:
        """Only tears down. Returns the error, if there is one."""

    def say(self, *words: object) -> None:
        data = f"\x1esanrig {json.dumps(words)}\n".encode()
        while data:
            data = data[os.write(self._channel, data) :]

    def run_job(self, names: list[str], job: dict[str, Any]) -> None:
        """`sanrig.pytests.framework.Mode` describes the modes."""
        mode, traced, check = job["mode"], set(job["traced"]), self.leak_check
        if mode != "confirm" or not isinstance(check, ActiveLeakCheck):
            for _ in range(TRACE_ROUNDS if mode == "trace" else 1):
                for name, following in zip(names, [*names[1:], None]):  # noqa: B905
                    self.say("started", name)
                    self.say("finished", name, *self.run_test(name, following, mode, name in traced))
        self.conclude(names, mode)

    def conclude(self, names: list[str], mode: str) -> None:
        if isinstance(self.leak_check, ActiveLeakCheck):
            self._check_leaks(self.leak_check, names, mode)
        self.say("done", "")

    def _check_leaks(self, check: ActiveLeakCheck, names: list[str], mode: str) -> None:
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
        """Between repeats, only the test's own fixtures are torn down. Nothing is kept that would change a count."""
        seconds, texts = 0.0, {"failed": "", "skipped": ""}

        def run() -> None:
            nonlocal seconds
            self.say("started", name)
            status, seconds, text = self.run_test(name, name, "confirm", True)
            if status in texts and not texts[status]:
                texts[status] = text or status

        yield run
        error = self.leave_test(name, following)
        texts["failed"] = texts["failed"] or error
        status = next((status for status, text in texts.items() if text), "passed")
        self.say("finished", name, status, seconds, texts.get(status, ""))
