"""Tests that are written down at the end of a build, so that running them needs no build system."""

import json
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from sanrig import files
from sanrig.errors import CannotVouch
from sanrig.events import Unchecked
from sanrig.frameworks.judges import SKIP_CODE, GnuJudge
from sanrig.frameworks.suite import Rules, Suite, Test
from sanrig.frozen import frozen
from sanrig.model import Problem
from sanrig.project.build import Build
from sanrig.project.tree import Tree
from sanrig.settings import Settings

VERSION = 1


class Change(NamedTuple):
    """To a variable, in the environment of the machine that tests."""

    operation: Literal["set", "append", "prepend"]
    name: str
    value: str
    separator: str = os.pathsep


@frozen
class ListedTest:
    id: str
    argv: Sequence[str]
    cwd: str
    judge: GnuJudge = field(default_factory=GnuJudge)
    environment: Sequence[Change] = ()
    labels: Sequence[str] = ()
    after: Sequence[str] = ()  # ids
    is_serial: bool = False
    timeout: float | None = None


@frozen
class Listing:
    """A `TestSource`."""

    absence: Problem

    def suites(self, build: Build, settings: Settings, env: Mapping[str, str]) -> list[Suite]:
        try:
            document = json.loads(os.fsdecode(listing_file(build.tree).read_bytes()))
            if document["version"] != VERSION:
                raise ValueError(f"its version is not {VERSION}")
            suites = [_suite(entry) for entry in document["tests"]]
            unchecked = list(document["unchecked"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise CannotVouch(f"The build's list of tests cannot be read: {error}.", "Build it again.") from error
        for text in unchecked:
            build.tree.emit(Unchecked(build.profile.name, text))
        return suites

    def no_tests(self, build: Build) -> Problem:
        return self.absence


def listing_file(tree: Tree) -> Path:
    """In the build system's folder, where an archive takes it along and rewrites its paths."""
    return tree.native / "sanrig-tests.json"


def write_listing(tree: Tree, tests: Sequence[ListedTest], unchecked: Sequence[str] = ()) -> None:
    document = {"version": VERSION, "tests": [asdict(test) for test in tests], "unchecked": unchecked}
    files.update_text(listing_file(tree), json.dumps(document, ensure_ascii=False))


def numbered(ids: Sequence[str]) -> list[str]:
    """The second of two equal ids gets a number."""
    seen = Counter[str]()
    result = []
    for name in ids:
        seen[name] += 1
        result.append(name if seen[name] == 1 else f"{name}#{seen[name]}")
    return result


def _suite(entry: Mapping[str, Any]) -> Suite:
    judge = GnuJudge(**entry["judge"])
    rules = Rules(
        environment=_environment([Change(*change) for change in entry["environment"]]),
        after=frozenset(entry["after"]),
        labels=frozenset(entry["labels"]),
        serial=entry["is_serial"],
        timeout=entry["timeout"],
        skip_code=None if judge.protocol == "plain" else SKIP_CODE,
        will_fail=judge.should_fail or bool(judge.expected_code),  # so it is judged whole, and not case by case
    )
    return Suite(entry["id"], (Test(entry["id"]),), tuple(entry["argv"]), Path(entry["cwd"]), rules, judge=judge)


def _environment(changes: Sequence[Change]) -> tuple[tuple[str, str], ...]:
    variables: dict[str, str] = {}
    for operation, name, value, separator in changes:
        current = variables.get(name, os.environ.get(name))
        if operation == "set" or current is None:
            variables[name] = value
        elif operation == "append":
            variables[name] = current + separator + value
        else:
            variables[name] = value + separator + current
    return tuple(variables.items())
