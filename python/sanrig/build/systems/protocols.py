"""The interfaces of a build system and of a source of tests."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Protocol

from sanrig.build.result import Build
from sanrig.build.workspace import Workspace
from sanrig.core.frozen import frozen
from sanrig.core.model import Problem
from sanrig.frameworks.suite import Suite
from sanrig.settings import Settings


class BuildSystem(Protocol):
    def configure(self) -> None:
        """Do all the preparation that needs no compiling."""

    def has_tests(self) -> bool:
        """Return whether the configured project has tests. True also where only the build can tell."""

    def test_switches(self) -> list[tuple[str, str]]:
        """Return the options of the configured project that may turn tests on, each with the value that would."""

    def build(self) -> None:
        """Configure and compile whatever is stale, with all that the tests need."""

    def result(self) -> Build | None:
        """Return what the last build made, or None if there was no build."""


class TestSource(Protocol):
    def suites(self, build: Build, settings: Settings, env: Mapping[str, str]) -> list[Suite]:
        """List the native tests. `env` is for the tools that list them."""

    def no_tests(self, build: Build) -> Problem:
        """Return the message for a project that turns out to have no tests."""


@frozen
class Kind:
    """A kind of project: how it is recognized, built and tested."""

    files: str  # what marks it, for messages
    has_files: Callable[[Path], bool]
    system: Callable[[Workspace], BuildSystem]
    tests: TestSource
    is_likely: Callable[[Path], bool] = lambda root: True  # asked only when the user names no kind
    needs_python: bool = False
    builds_in_a_copy: bool = False  # of the sources, because it writes among them
    # The options that leave out documents, examples and benchmarks. It is asked after the configure step has failed.
    optional_parts: Callable[[Workspace], dict[str, str]] = lambda workspace: {}
    is_searched: bool = True  # configuring is a step of its own, after which it can tell whether it has tests
