"""Runs the test goals of a Makefile. Its tests are the programs that it starts, and those that Automake names."""

import os
import re
import shlex
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from sanrig.core import files
from sanrig.core.errors import CannotVouch
from sanrig.core.frozen import frozen
from sanrig.core.process import Command
from sanrig.frameworks.runner import OnError, RunnerCall, RunnerResult
from sanrig.runners import automake
from sanrig.runners.programs import with_console

_ON_ERROR = {OnError.STOP: (), OnError.GO_ON: ("-k",), OnError.IGNORE: ("-k", "-i")}
# Tells each program which recipes it runs in.
NAME_TARGETS = ("sanrig_above := $(SANRIG_TARGETS)", "export SANRIG_TARGETS = $(sanrig_above)|$@")
# A goal such as `test` may only link a program of that name, which the user is meant to start.
_RUN_IF_ONLY_LINKED = """
if [ -f {goal} ] && [ -x {goal} ] && [ "$(head -c 2 {goal})" != '#!' ] &&
  ! cat "$SANRIG_LOGS".p*/program 2>/dev/null | tr '\\0' '\\n' | grep -qFx "$(pwd -P)/{goal}"; then
  ./{goal} || status=$?
fi"""


@frozen
class MakeGoals:
    root: Path
    folder: Path
    goals: Sequence[str]
    variables: Sequence[str]  # NAME=VALUE, which beat the Makefile's own
    harnesses: Sequence[automake.Harness]
    reset: Callable[[], object]  # removes or ages the files that would let Make skip a test
    keep: Callable[[set[str]], object]  # the binaries that tests made, apart from those with these names
    keeps_time: bool = False

    def id_of(self, goal: str) -> str:
        place = [] if self.folder == self.root else ["-C", os.path.relpath(self.folder, self.root)]
        return " ".join(["make", *place, goal])

    def command(self, call: RunnerCall) -> Command:
        self.reset()
        goals = [goal for goal in self.goals if self.id_of(goal) in call.tests]
        # A folder or a script of a goal's name must not pass for that goal's result.
        rules = [f".PHONY: {goal}" for goal in goals if (self.folder / goal).exists()]
        lines = ["ifeq ($(MAKELEVEL),0)", *rules, "endif", *NAME_TARGETS]
        if self.harnesses:
            lines += automake.hooks(self.harnesses, self.root, call, runs_local="check" in goals)
            if "check" not in goals and (not goals or any(h.selected(self.root, call) for h in self.harnesses)):
                goals.insert(0, "check")
        jobs = [f"-j{call.jobs}"] if call.jobs else []
        make = shlex.join([program(), *self.variables, *_ON_ERROR[call.on_error], *jobs, *goals])
        linked = (goal for goal in goals if not (self.folder / goal).exists())
        script = "".join([f"{make}\nstatus=$?", *(_RUN_IF_ONLY_LINKED.format(goal=goal) for goal in linked)])
        argv = with_console([*call.prefix, "/bin/sh", "-c", f"{script}\nexit $status"])
        return Command(argv, self.folder, with_rules(call.env, lines, call.scratch / "rules.mk"))

    def results(self, call: RunnerCall, consoles: Mapping[str, Callable[[], str]]) -> Iterable[RunnerResult]:
        return automake.results(self.harnesses, self.root, call, consoles)

    def failed_goal(self, call: RunnerCall, output: str) -> str | None:
        named = re.findall(r"(?m)^g?make: (?:\*\*\* \[(?:.*: )?(\S+)\]|Target .(\S+). not remade)", output)
        goals = (failed or not_remade for failed, not_remade in named)
        return next((self.id_of(goal) for goal in goals if goal in self.goals), None)

    def keep_binaries(self, targets: Iterable[str], output: str) -> None:
        self.keep({*map(os.path.basename, [*self.goals, *targets, *failed_targets(output)])})


def failed_targets(output: str) -> list[str]:
    return re.findall(r"make(?:\[\d+\])?: \*\*\* \[(?:.*: )?(.+)\]", output)


def program() -> str:
    for name in ("make", "gmake"):
        if shutil.which(name):
            return name
    raise CannotVouch("make was not found.", "Install GNU Make.")


def with_rules(env: Mapping[str, str], lines: Iterable[str], path: Path) -> dict[str, str]:
    """Return the variables under which every Make reads these lines before its Makefile."""
    # A Makefile may take the first word of MAKEFILE_LIST for its own name.
    files.update_text(path, "\n".join([*lines, "MAKEFILE_LIST :=", ""]))
    return {**env, "MAKEFILES": f"{path} {env.get('MAKEFILES', '')}".strip()}
