"""Builds with GNU Make, and asks it for a variable's value or whether it has a rule."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from sanrig.build.sources.leftovers import is_binary
from sanrig.build.tree import StepFailed, Tree, first_error
from sanrig.core import files
from sanrig.core.errors import CannotVouch
from sanrig.core.frozen import frozen
from sanrig.core.process import Command, capture
from sanrig.runners.make import NAME_TARGETS, program, with_rules

NAMES = ("GNUmakefile", "makefile", "Makefile")  # in the order in which Make looks for them
GOALS = ("check", "test", "tests", "run-tests", "run_tests", "runtests", "unittest")
_NO_SUCH_GOAL = "sanrig-no-such-goal"
_ANSWER = re.compile(r"(?m)^sanrig-answer (.*)$")
_NO_RULE = re.compile(r"(?m)No rule to make target .(\S+).\.(?: +Stop\.)?$")


@frozen
class Make:
    tree: Tree
    env: Mapping[str, str]
    variables: Sequence[str] = ()  # NAME=VALUE, which beat the Makefile's own

    def build(self, what: str, folder: Path, jobs: int, *goals: str) -> None:
        """Make the goals in parallel, and serially if that fails: a Makefile may have missing dependencies."""
        env = with_rules(self.env, NAME_TARGETS, self.tree.path / "build.mk")
        try:
            self.tree.run(what, self._argv(f"-j{jobs}", *goals), env, folder)
        except StepFailed:
            if jobs == 1:
                raise
            self.tree.run(what, self._argv(*goals), env, folder)

    def values(self, folder: Path, *texts: str) -> list[str]:
        """Expand each text, such as `$(CC)`, as if it stood at the end of the folder's Makefile."""
        query = self.tree.path / "query.mk"
        # The error stops Make before it makes anything, even a file that the Makefile includes.
        files.update_text(query, "".join(f"$(info sanrig-answer {text})\n" for text in texts) + "$(error done)\n")
        _, output = self._ask(folder, self.env, "-f", str(makefile_in(folder)), "-f", str(query))
        answers = [answer.strip() for answer in _ANSWER.findall(output)]
        if len(answers) != len(texts):
            message = f"Make cannot read the Makefile in {folder.resolve()}:\n{first_error(output)}"
            raise CannotVouch(message, "sanrig needs GNU Make. For another, give --build-command and --test-command.")
        return answers

    def test_goals(self, folder: Path) -> list[str]:
        """Return the usual names of test goals that this folder's Makefile has a rule for."""
        absent = _NO_RULE.findall(self._question(folder, [_NO_SUCH_GOAL, *GOALS])[1])
        names = [name for name in GOALS if name not in absent]
        if _NO_SUCH_GOAL in absent:
            return [name for name in names if not self._is_only_a_file(folder, name)]
        # A rule takes any goal, perhaps to pass it on to another Make.
        own = [name for name in names if self.has_recipe(folder, name)]
        return own or [name for name in GOALS[:2] if name not in _NO_RULE.findall(self._pass_on(folder, name))]

    def has_recipe(self, folder: Path, target: str) -> bool:
        """Return whether an explicit rule would do anything for the target if it did not exist."""
        return bool(self._question(folder, [target], f".PHONY: {target}")[0])

    def _is_only_a_file(self, folder: Path, name: str) -> bool:
        """Return whether the name is no goal but a file or folder, such as `test`, which Make takes for up to date."""
        path = folder / name
        return path.exists() and not (path.is_file() and is_binary(path)) and not self.has_recipe(folder, name)

    def _question(self, folder: Path, goals: Sequence[str], *rules: str) -> tuple[int, str]:
        """Run `make --question`. That still runs a line with $(MAKE) in it, so the shell is one that does nothing.

        Built-in rules are off: they would make `check` out of a check.c.
        """
        lines = [f"{' '.join(goals)}: override SHELL = true", *rules]
        return self._ask(folder, with_rules(self.env, lines, self.tree.path / "question.mk"), "-qkr", *goals)

    def _pass_on(self, folder: Path, goal: str) -> str:
        return self._ask(folder, self.env, "-qr", goal)[1]

    def _ask(self, folder: Path, env: Mapping[str, str], *arguments: str) -> tuple[int, str]:
        done = capture(Command(self._argv(*arguments), folder, {**env, "LC_ALL": "C"}), timeout=600)
        return done.returncode, f"{done.stdout}\n{done.stderr}"

    def _argv(self, *arguments: str) -> tuple[str, ...]:
        return (program(), *self.variables, *arguments)


def makefile_in(folder: Path) -> str | None:
    present = os.listdir(folder) if folder.is_dir() else []  # the file system may ignore case
    return next((name for name in NAMES if name in present), None)
