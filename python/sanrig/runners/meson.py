"""Runs `meson test`, through `meson_main.py`, and reads its testlog.json."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from sanrig.core.exits import Exit
from sanrig.core.frozen import frozen
from sanrig.core.model import Status
from sanrig.core.process import Command
from sanrig.core.process.sealing import sealed
from sanrig.frameworks.runner import OnError, RunnerCall, RunnerResult
from sanrig.runners.meson_plan import MesonPlan

MAIN = (sys.executable, "-P", "-m", "sanrig.runners.meson_main")
_STATUSES = {
    "OK": Status.PASSED,
    "EXPECTEDFAIL": Status.PASSED,
    "SKIP": Status.SKIPPED,
    "IGNORED": Status.SKIPPED,
    "TIMEOUT": Status.TIMEOUT,
    "INTERRUPT": Status.NOT_RUN,
}


@frozen
class MesonTest:
    root: Path  # the build folder
    ids: Sequence[str]  # of all its tests
    keeps_time: bool = True

    def command(self, call: RunnerCall) -> Command:
        plan = MesonPlan(
            tests=sorted(call.tests),
            logs=str(call.logs),
            env=sealed(call.env, self.root),
            prefix=call.prefix,
            timeout=call.timeout,
            most_seconds=call.most_seconds,
            timeout_factor=call.timeout_factor,
        )
        (call.scratch / "plan.json").write_text(json.dumps(plan._asdict()))
        # Its logs list the whole environment, so they stay out of the build tree and the reports.
        options = ["-C", str(self.root), "--no-rebuild", "--logbase", str(call.scratch / "testlog")]
        options += ["--num-processes", str(call.jobs)] if call.jobs else []
        options += ["--maxfail", "1"] if call.on_error is OnError.STOP else []
        return Command((*MAIN, str(call.scratch / "plan.json"), *options), self.root)

    def results(self, call: RunnerCall, consoles: Mapping[str, Callable[[], str]]) -> Iterator[RunnerResult]:
        entries = {}
        for log in call.scratch.glob("testlog*.json"):
            for line in log.read_bytes().split(b"\n")[:-1]:  # a last line without its end was cut short
                entry = json.loads(line)
                entries[entry["env"].get("SANRIG_LOGS")] = entry
        for number, name in enumerate(self.ids):
            folder = call.logs.with_name(f"{call.logs.name}.t{number}")
            if str(folder) in entries:
                yield _result(name, folder, entries[str(folder)])
            elif name in call.tests and folder.exists():
                yield RunnerResult(name, folder.name, Status.NOT_RUN, "Meson gave no result for it")

    def failed_goal(self, call: RunnerCall, output: str) -> str | None:
        return None

    def keep_binaries(self, targets: Iterable[str], output: str) -> None:
        pass


def _result(name: str, folder: Path, entry: Mapping[str, Any]) -> RunnerResult:
    word, code = entry["result"], entry["returncode"] or 0
    status, note = _STATUSES.get(word, Status.FAILED), ""
    if status is Status.FAILED:
        status = Status.CRASHED if code < 0 else status
        note = f"Meson reports {word}: it {Exit(code)}"
    output = os.fsencode(entry["stdout"] + entry.get("stderr", ""))
    return RunnerResult(name, folder.name, status, note, entry["duration"], output, code)
