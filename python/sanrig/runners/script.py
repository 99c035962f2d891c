"""Runs a shell command of the user's. Its tests are the programs that it starts."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from sanrig.core.frozen import frozen
from sanrig.core.process import Command
from sanrig.frameworks.runner import RunnerCall, RunnerResult
from sanrig.runners.programs import with_console


@frozen
class Script:
    text: str
    folder: Path
    root: Path
    reset: Callable[[], object]  # removes what the last tests made
    keeps_time: bool = False

    def command(self, call: RunnerCall) -> Command:
        self.reset()
        return Command(with_console([*call.prefix, "/bin/sh", "-c", self.text]), self.folder, call.env)

    def results(self, call: RunnerCall, consoles: Mapping[str, Callable[[], str]]) -> Iterable[RunnerResult]:
        return ()

    def failed_goal(self, call: RunnerCall, output: str) -> str | None:
        return None

    def keep_binaries(self, targets: Iterable[str], output: str) -> None:
        pass
