"""Finds a build's tests: CTest's, the cases inside them, and pytest's."""

import shlex
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from sanrig.checkers.logs import log_files
from sanrig.errors import CannotVouch
from sanrig.events import Remark
from sanrig.frameworks.ctest import without_valgrind
from sanrig.frameworks.native import FRAMEWORKS, expand
from sanrig.frameworks.pytest import Pytest
from sanrig.frameworks.reported import MARKED_FORMATS
from sanrig.frameworks.suite import Message, NativeFramework, Signal, Suite, Test, Topic
from sanrig.model import Problem, Status
from sanrig.process import Command, Stop, spawn, supervise
from sanrig.project import inside_install
from sanrig.project.build import Build, Installed
from sanrig.project.interpreter import Interpreter
from sanrig.project.verification import program_of
from sanrig.run.attempt import Evidence, Outcome
from sanrig.run.context import RunContext
from sanrig.run.evidence import WITHOUT_LEAKS, evidence_in, read_reports, with_messages
from sanrig.run.launching import Launcher
from sanrig.run.servers import Server
from sanrig.run.transcript import Transcript

LISTING_SECONDS = 60
LISTING_LIMIT = 256 << 20
PYTEST_NO_TESTS = 5


def with_cases(suites: Sequence[Suite], context: RunContext, launcher: Launcher) -> list[Suite]:
    """Looks inside the tests that the build has registered."""
    known: dict[tuple[Path, tuple[str, ...]], NativeFramework | None] = {}

    def framework_of(suite: Suite) -> NativeFramework | None:
        """Thousands of tests may start one program."""
        start = suite.cwd, suite.argv[: len(context.build.toolchain.emulator or ()) + 1]
        if start not in known:
            known[start] = _framework_in(suite, context.build)
        return known[start]

    if context.build.toolchain.runtime(context.build.profile.sanitizers) or context.build.profile.tool:
        suites = [without_valgrind(suite) for suite in suites]
    opened = expand(suites, framework_of, partial(_listing, context, launcher))
    return [suite if suite.framework else _with_case_format(suite, context.build) for suite in opened]


def _framework_in(suite: Suite, build: Build) -> NativeFramework | None:
    if not (program := program_of(suite, build)):
        return None
    markers = {marker for artifact in (program, *build.libraries_of(program)) for marker in artifact.markers}
    needed = " ".join(program.binary.needed)
    return next((f for name, f in FRAMEWORKS.items() if name in markers or f.library in needed), None)


def _with_case_format(suite: Suite, build: Build) -> Suite:
    program = program_of(suite, build)
    known = next((known for name, known in MARKED_FORMATS.items() if program and name in program.markers), None)
    if not known:
        return suite
    # Where the output is judged, it has to stay as it is. The test's own variables come last, and win.
    environment = (*(() if suite.reads_output else known.variables), *suite.rules.environment)
    return replace(suite, rules=replace(suite.rules, environment=environment), case_format=known)


def _listing(context: RunContext, launcher: Launcher, suite: Suite, argv: tuple[str, ...]) -> tuple[str, int]:
    """Never cached: cases made from data files change while the program does not. The run finds its reports again."""
    variables = context.env.variables(launcher.launch(suite, context.new_log_folder()))
    variables["LSAN_OPTIONS"] = "detect_leaks=0"
    variables["TSAN_OPTIONS"] = variables.get("TSAN_OPTIONS", "") + ":exitcode=0"
    output, deadline = bytearray(), time.monotonic() + LISTING_SECONDS

    def should_stop() -> Stop | None:
        return Stop.TIMEOUT if time.monotonic() > deadline or len(output) > LISTING_LIMIT else None

    try:
        ending = supervise(spawn(Command(argv, suite.cwd, variables)), output.extend, should_stop)
    except OSError:
        return "", 1
    return output.decode("utf-8", "replace"), ending.code


@dataclass
class Collection:
    """What pytest collected, and the process that did it, which goes on as the fork server."""

    suite: Suite
    server: Server
    uncollected: dict[Test, Outcome] = field(default_factory=dict)  # files that failed or were skipped as a whole

    def evidence(self, context: RunContext) -> Evidence:
        """From imports and from the server's exit. Call it once the server is closed."""
        folder = self.server.folder
        return evidence_in(context, read_reports(context, log_files(folder), self.server.transcript, {}))


def collect_python(
    context: RunContext, launcher: Launcher, installed: Installed, interpreter: Interpreter
) -> Collection:
    """Tests that lie inside the package may be collectable only from its installed copy, as numpy's are."""
    settings = context.request.settings
    collection = _collect(context, launcher, installed, interpreter, ())
    has_broken_file = any(test.id and outcome.status.is_failure for test, outcome in collection.uncollected.items())
    if collection.suite.tests or has_broken_file or settings.tests or settings.pytest_args:
        return collection
    with_tests = [name for name in installed.packages if _has_tests(installed.site / name)]
    if not with_tests:
        return collection
    collection.server.close()
    launcher.server_folders.append(collection.server.folder)  # its reports still count
    context.emit(Remark(f"No test was collected from the sources, so those installed with {with_tests[0]} run."))
    errors = (outcome.output.strip() for outcome in collection.uncollected.values() if outcome.status.is_failure)
    cause = "".join(f" {_last_error(error)}" for error in errors if error)
    context.unchecked(f"Tests in the sources that the wheel leaves out: pytest could not collect them.{cause}")
    paths = [str(installed.site / name) for name in with_tests]  # a name could also mean a folder in the sources
    return _collect(context, launcher, installed, interpreter, paths)


def _last_error(output: str) -> str:
    """pytest marks an exception's lines with E, and may print local variables after them."""
    lines = output.splitlines()
    marked = [line.removeprefix("E ") for line in lines if line.startswith("E ")]
    return (marked or lines)[-1].strip()[:200]


def _has_tests(package: Path) -> bool:
    return any(package.rglob("test_*.py")) or any(package.rglob("*_test.py"))


def _collect(
    context: RunContext,
    launcher: Launcher,
    installed: Installed,
    interpreter: Interpreter,
    more_arguments: Sequence[str],
) -> Collection:
    _write_worker_settings(context, interpreter, more_arguments)
    argv = (str(installed.python), "-m", "sanrig_inside")
    suite = Suite("pytest", (), argv, context.build.project.directory, framework=Pytest(), together=True)
    folder, messages = context.new_log_folder(), list[Message]()
    is_ready = threading.Event()

    def hear(signal: Signal) -> None:
        if isinstance(signal, Message):
            messages.append(signal)
            if signal.topic == Topic.READY:
                is_ready.set()

    command = Command(argv, suite.cwd, context.env.variables(launcher.launch(suite, folder)))
    server = Server(command, Transcript(folder / "output.txt", suite.framework, hear))
    deadline = time.monotonic() + max(context.time_limit(suite), 120)
    while not is_ready.wait(0.02) and server.is_running() and time.monotonic() < deadline:
        pass
    if is_ready.is_set():
        server.await_ready(LISTING_SECONDS, context.cancelled)
    if not server.forks:
        server.close(60 if is_ready.is_set() else 0)
    if not is_ready.is_set() and server.exit and server.exit.code != PYTEST_NO_TESTS:
        tail = "\n".join(f"  {line}" for line in server.transcript.recent().strip().splitlines()[-15:])
        hint = f"The whole output is in {folder.resolve() / 'output.txt'}"
        context.emit(Problem(f"pytest {server.exit} before it had collected the tests.\n{tail}".strip(), hint))
    said = with_messages(Evidence(), messages)
    for text in said.unchecked:
        context.unchecked(text)
    for problem in said.problems:
        context.emit(problem)
    return _collection(suite, server, messages)


def _collection(suite: Suite, server: Server, messages: Sequence[Message]) -> Collection:
    tests, uncollected = [], {}
    for topic, name, text in messages:
        if topic == Topic.COLLECTED:
            tests.append(Test(name, name, name.partition("::")[0]))
        elif topic == Topic.COLLECTION_FAILED:
            uncollected[Test(name)] = Outcome(Status.FAILED, 0, "pytest could not collect it", text)
        elif topic == Topic.COLLECTION_SKIPPED:
            uncollected[Test(name)] = Outcome(Status.SKIPPED, 0, text)
    may_split = all(message.topic != Topic.JUDGES_SESSION for message in messages)
    return Collection(replace(suite, tests=tuple(tests), may_split=may_split), server, uncollected)


def _write_worker_settings(context: RunContext, interpreter: Interpreter, more_arguments: Sequence[str]) -> None:
    request, build = context.request, context.build
    leaks = request.settings.leaks if context.env.has_leak_sanitizer and context.env.checks_leaks else "off"
    if leaks != "off" and (obstacle := inside_install.leak_module_obstacle(build.tree, build.toolchain, interpreter)):
        if interpreter.implementation == "cpython" and interpreter.minor >= 10:  # so the check should have worked
            context.emit(Problem(f"Leaks in Python tests could not be checked: {obstacle}", WITHOUT_LEAKS))
        else:
            context.unchecked(f"Leaks in Python tests: {obstacle}")
        leaks = "off"
    if missing := [path for path in request.settings.tests if not path.exists()]:
        raise CannotVouch(f"The 'tests' setting names {missing[0]}, which does not exist.", "Correct the setting.")
    paths = ["-o", f"testpaths={shlex.join(map(str, request.settings.tests))}"] if request.settings.tests else []
    cache = ["-o", f"cache_dir={build.tree.path / 'pytest-cache'}"]
    values = {
        "arguments": [
            f"--rootdir={build.project.directory}",
            *cache,
            *paths,
            *request.settings.pytest_args,
            *more_arguments,
        ],
        "ignore": [str(request.build_dir), str(request.report_dir), str(build.project.directory / ".sanrig")],
        "leaks": leaks,
    }
    inside_install.write_settings(build.tree, "worker", values)
