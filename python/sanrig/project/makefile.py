"""Asks GNU Make what a Makefile holds."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from sanrig import files
from sanrig.errors import CannotVouch
from sanrig.frozen import frozen
from sanrig.process import Command, capture
from sanrig.project.tree import StepFailed, Tree, first_error

NAMES = ("GNUmakefile", "makefile", "Makefile")  # in the order in which Make looks for them
_RULE = re.compile(r"([^#\t:=][^:=]*)::?(?!=)([^=]*)")
_VARIABLE = re.compile(r"^# (\S+).*\n(CC|CXX|\.DEFAULT_GOAL) :{0,2}= (.*)$", re.MULTILINE)


@frozen
class Rule:
    prerequisites: tuple[str, ...] = ()
    recipe: str = ""
    is_phony: bool = False


@frozen
class Database:
    rules: Mapping[str, Rule]
    variables: Mapping[str, str]  # the compilers and the default goal, not expanded
    assigned: frozenset[str]  # those of them that come from a Makefile

    def reached_from(self, goal: str) -> list[str]:
        """The goal and all its prerequisites."""
        found = [goal]
        seen = {goal}
        for name in found:
            new = [other for other in self.rules.get(name, Rule()).prerequisites if other not in seen]
            found += new
            seen.update(new)
        return found


@frozen
class Make:
    tree: Tree
    env: Mapping[str, str]
    variables: Sequence[str] = ()  # NAME=VALUE, which beat the Makefile's own

    def argv(self, *arguments: str) -> list[str]:
        return [program(), *self.variables, *arguments]

    def run(self, what: str, folder: Path, *arguments: str, env: Mapping[str, str] | None = None) -> None:
        self.tree.run(what, self.argv(*arguments), {**self.env, **(env or {}), "PWD": str(folder)}, cwd=folder)

    def run_in_parallel(
        self, what: str, folder: Path, jobs: int, *goals: str, env: Mapping[str, str] | None = None
    ) -> None:
        """A Makefile with missing dependencies only works in order, so that is tried next."""
        try:
            self.run(what, folder, f"-j{jobs}", *goals, env=env)
        except StepFailed:
            if jobs == 1:
                raise
            self.run(what, folder, *goals, env=env)

    def ask(self, folder: Path, recipe: str, *options: str) -> str:
        """The output of a rule of sanrig's that is read after the folder's Makefile."""
        query = self.tree.path / "query.mk"
        files.update_text(query, f".PHONY: sanrig-query\nsanrig-query:\n\t@{recipe}\n")
        argv = self.argv(*options, "-f", str(makefile_in(folder)), "-f", str(query), "sanrig-query")
        done = capture(Command(tuple(argv), folder, {**self.env, "LC_ALL": "C", "PWD": str(folder)}), timeout=600)
        if done.returncode:
            message = f"Make cannot read the Makefile in {folder.resolve()}:\n{first_error(done.stderr)}"
            raise CannotVouch(message, "sanrig needs GNU Make. For another, give --build-command and --test-command.")
        return done.stdout

    def database(self, folder: Path) -> Database:
        return parse_database(self.ask(folder, ":", "-p"))

    def knows(self, folder: Path, goal: str) -> bool:
        return not capture(Command(tuple(self.argv("-n", goal)), folder, self.env)).returncode


def program() -> str:
    for name in ("make", "gmake"):
        if shutil.which(name):
            return name
    raise CannotVouch("make was not found.", "Install GNU Make.")


def makefile_in(folder: Path) -> str | None:
    present = os.listdir(folder) if folder.is_dir() else []  # the file system may ignore case
    return next((name for name in NAMES if name in present), None)


def parse_database(text: str) -> Database:
    """`text` is the output of `make -p`."""
    rules: dict[str, Rule] = {}
    for name, rule in _rules(text.partition("\n# Implicit Rules\n")[2]):
        earlier = rules.get(name, Rule())  # with two colons, a target has several
        rules[name] = Rule((*earlier.prerequisites, *rule.prerequisites), earlier.recipe + rule.recipe, rule.is_phony)
    variables = _VARIABLE.findall(text.partition("\n# Implicit Rules\n")[0])
    assigned = frozenset(name for origin, name, _ in variables if origin == "makefile")
    return Database(rules, {name: value for _, name, value in variables}, assigned)


def _rules(text: str) -> Iterator[tuple[str, Rule]]:
    for block in text.split("\n\n"):
        lines = block.splitlines()
        heads = [match for line in lines if (match := _RULE.fullmatch(line))]
        if heads and "# Not a target:" not in lines and "(built-in)" not in block:
            recipe = "".join(f"{line[1:]}\n" for line in lines if line.startswith("\t"))
            prerequisites = tuple(word for word in heads[0][2].split() if word != "|")
            yield heads[0][1], Rule(prerequisites, recipe, "#  Phony target" in block)
