"""Lists the cases inside a build's native tests."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from sanrig.build.result import Build
from sanrig.checkers.options import with_options
from sanrig.checkers.sanitizers import occasions
from sanrig.core.exits import Stop
from sanrig.core.process import Command, spawn, supervise
from sanrig.execute.context import RunContext
from sanrig.execute.launching import Launcher
from sanrig.frameworks.ctest import without_valgrind
from sanrig.frameworks.native import FRAMEWORKS, expand
from sanrig.frameworks.reported import GTEST_FORMAT, MARKED_FORMATS
from sanrig.frameworks.suite import NativeFramework, Suite
from sanrig.proof.instrumentation import program_of

LISTING_SECONDS = 60
LISTING_LIMIT = 256 << 20


def with_cases(suites: Sequence[Suite], context: RunContext, launcher: Launcher) -> list[Suite]:
    """Expand each registered test into its framework's cases."""
    known: dict[tuple[Path, tuple[str, ...]], NativeFramework | None] = {}

    def framework_of(suite: Suite) -> NativeFramework | None:
        """Detect the suite's framework, once for each program: thousands of tests may start the same one."""
        start = suite.cwd, suite.argv[: len(context.build.toolchain.emulator or ()) + 1]
        if start not in known:
            known[start] = _framework_in(suite, context.build)
        return known[start]

    if context.build.toolchain.runtime(context.build.profile.sanitizers) or context.build.profile.tool:
        suites = [without_valgrind(suite) for suite in suites]
    opened = expand(suites, framework_of, partial(_listing, context, launcher))
    return [suite if suite.framework else _with_case_format(suite, context.build) for suite in opened]


def _framework_in(suite: Suite, build: Build) -> NativeFramework | None:
    program = program_of(suite, build)
    if not program:
        return None
    markers = {marker for artifact in (program, *build.libraries_of(program)) for marker in artifact.markers}
    needed = " ".join(program.binary.needed)
    return next((f for name, f in FRAMEWORKS.items() if name in markers or f.library in needed), None)


def _with_case_format(suite: Suite, build: Build) -> Suite:
    program = program_of(suite, build)
    if suite.runner:
        return replace(suite, case_format=GTEST_FORMAT)
    known = next((known for name, known in MARKED_FORMATS.items() if program and name in program.markers), None)
    if not known:
        return suite
    # Where the output is judged, it has to stay as it is. The test's own variables come last, and win.
    environment = (*(() if suite.reads_output else known.variables), *suite.rules.environment)
    return replace(suite, rules=replace(suite.rules, environment=environment), case_format=known)


def _listing(context: RunContext, launcher: Launcher, suite: Suite, argv: tuple[str, ...]) -> tuple[str, int]:
    """Run a program to list its cases.

    It is never cached: cases made from data files change while the program does not.
    """
    folder = context.new_log_folder()
    launcher.listings[folder] = suite
    variables = with_options(context.env.variables(launcher.launch(suite, folder)), occasions.LISTING)
    output, deadline = bytearray(), time.monotonic() + LISTING_SECONDS

    def should_stop() -> Stop | None:
        if time.monotonic() > deadline or len(output) > LISTING_LIMIT:
            return Stop.TIMEOUT
        return None

    try:
        ending = supervise(spawn(Command(argv, suite.cwd, variables)), output.extend, should_stop)
    except OSError:
        return "", 1
    return output.decode("utf-8", "replace"), ending.code
