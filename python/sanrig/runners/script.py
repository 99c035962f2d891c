"""Runs a shell command of the user's. Its tests are the programs that it starts."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from sanrig.core.frozen import frozen
from sanrig.core.process import Command
from sanrig.frameworks.runner import Call, Result
from sanrig.runners.programs import with_console


@frozen
class Script:
    text: str
    folder: Path
    root: Path
    reset: Callable[[], object]  # removes what the last tests made
    keeps_time: bool = False

    def command(self, call: Call) -> Command:
        self.reset()
        return Command(with_console([*call.prefix, "/bin/sh", "-c", self.text]), self.folder, call.env)

    def results(self, call: Call, consoles: Mapping[str, Callable[[], str]]) -> Iterable[Result]:
        return ()

    def failed_goal(self, call: Call, output: str) -> str | None:
        return None

    def keep_binaries(self, targets: Iterable[str], output: str) -> None:
        pass
