"""Starts the pytest that collects a package's tests, and reads what it has found."""

import os
import shlex
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from sanrig.build.injection import inside_install
from sanrig.build.interpreter import Interpreter
from sanrig.build.result import Installed
from sanrig.checkers.log_folder import log_files
from sanrig.core import owned
from sanrig.core.errors import CannotVouch
from sanrig.core.events import Remark
from sanrig.core.model import WORKER_ARGUMENTS, Problem, Status
from sanrig.core.process import Command
from sanrig.engine.attempt import Evidence, Outcome
from sanrig.execute.context import RunContext
from sanrig.execute.evidence import WITHOUT_LEAKS, evidence_in, read_reports, with_messages
from sanrig.execute.launching import Launcher
from sanrig.execute.servers import Server
from sanrig.execute.transcript import Transcript
from sanrig.frameworks.suite import Message, Rules, Signal, Suite, Test, Topic
from sanrig.inside.protocol import WorkerSettings
from sanrig.pytests.framework import Pytest
from sanrig.settings import Request

READY_SECONDS = 60
PYTEST_NO_TESTS = 5


@dataclass
class Collection:
    """What pytest collected, and the process that did it, which goes on to run the tests or to fork their shards."""

    suite: Suite
    server: Server
    uncollected: dict[Test, Outcome] = field(default_factory=dict)  # files that failed or were skipped as a whole
    said: Evidence = Evidence()  # with the problem of a pytest that gave up
    vendored: tuple[Path, ...] = ()  # folders of other people's code that hold tests

    @property
    def has_errors(self) -> bool:
        return bool(self.said.problems) or any(outcome.status.is_failure for outcome in self.uncollected.values())

    def evidence(self, context: RunContext) -> Evidence:
        """Read the evidence from imports and from the server's exit. Call it once the server is closed."""
        folder = self.server.folder
        return evidence_in(context, read_reports(context, log_files(folder), self.server.transcript, {}))


def collect_python(
    context: RunContext, launcher: Launcher, installed: Installed, interpreter: Interpreter
) -> Collection:
    collect = partial(_collect, context, launcher, installed, interpreter)
    collection = collect()
    if collection.vendored and collection.has_errors:  # they need their own build, so the project must leave them out
        collection.server.close()
        for folder in collection.vendored:
            name = os.path.relpath(folder, context.build.project.directory)
            context.unchecked(f"Tests under {name}/, a vendored folder that was left out after a collection error.")
        collection = collect(ignored=collection.vendored)
    if paths := _installed_tests(collection, context, installed):
        collection.server.close()
        collection = collect(paths)
    for text in collection.said.unchecked:
        context.unchecked(text)
    for problem in collection.said.problems:
        context.emit(problem)
    return collection


def _installed_tests(collection: Collection, context: RunContext, installed: Installed) -> list[str]:
    """Return the installed packages to collect from, if the sources gave no test. numpy's tests need that."""
    settings = context.request.settings
    has_broken_file = any(test.id and outcome.status.is_failure for test, outcome in collection.uncollected.items())
    if collection.suite.tests or has_broken_file or settings.tests or settings.pytest_args:
        return []
    with_tests = [name for name in installed.packages if _has_tests(installed.site / name)]
    if not with_tests:
        return []
    context.emit(Remark(f"No test was collected from the sources, so those installed with {with_tests[0]} run."))
    errors = (outcome.output.strip() for outcome in collection.uncollected.values() if outcome.status.is_failure)
    cause = "".join(f" {_last_error(error)}" for error in errors if error)
    context.unchecked(f"Tests in the sources that the wheel leaves out: pytest could not collect them.{cause}")
    return [str(installed.site / name) for name in with_tests]  # a name could also mean a folder in the sources


def _last_error(output: str) -> str:
    """Return the last line of an exception. pytest marks those with E, and may print local variables after them."""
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
    more_arguments: Sequence[str] = (),
    ignored: Sequence[Path] = (),
) -> Collection:
    argv = (str(installed.python), *WORKER_ARGUMENTS)
    suite = Suite("pytest", (), argv, context.build.project.directory, framework=Pytest(), together=True)
    folder, messages = context.new_log_folder(), list[Message]()
    _write_worker_settings(context, interpreter, more_arguments, ignored, folder / "tests.json")
    is_ready = threading.Event()

    def hear(signal: Signal) -> None:
        if isinstance(signal, Message):
            messages.append(signal)
            if signal.topic == Topic.READY:
                is_ready.set()

    command = Command(argv, suite.cwd, context.env.variables(launcher.launch(suite, folder)))
    server = Server(command, Transcript(folder / "output.txt", suite.framework, hear), runs_jobs=True)
    deadline = time.monotonic() + max(context.time_limit(suite), 120)
    while not is_ready.wait(0.02) and server.is_running() and time.monotonic() < deadline:
        pass
    if is_ready.is_set():
        server.await_ready(READY_SECONDS, context.cancelled)
    if not server.waiting or context.env.command_prefix(context.logs):
        server.close(60 if is_ready.is_set() else 0)
    said = with_messages(Evidence(), messages)
    if not is_ready.is_set() and server.exit and server.exit.code != PYTEST_NO_TESTS:
        tail = "\n".join(f"  {line}" for line in server.transcript.recent().strip().splitlines()[-15:])
        hint = f"The whole output is in {folder.resolve() / 'output.txt'}"
        problem = Problem(f"pytest {server.exit} before it had collected the tests.\n{tail}".strip(), hint)
        said = replace(said, problems=(problem, *said.problems))
    return replace(_collection(suite, server, messages, _is_split_wanted(context.request)), said=said)


def _collection(suite: Suite, server: Server, messages: Sequence[Message], is_split_wanted: bool) -> Collection:
    tests, uncollected = [], {}
    for topic, name, text in messages:
        if topic == Topic.COLLECTED:
            tests.append(Test(name, name, name.partition("::")[0]))
        elif topic == Topic.COLLECTION_FAILED:
            uncollected[Test(name)] = Outcome(Status.FAILED, 0, "pytest could not collect it", text)
        elif topic == Topic.COLLECTION_SKIPPED:
            uncollected[Test(name)] = Outcome(Status.SKIPPED, 0, text)
    may_split = any(message.topic == Topic.MAY_SPLIT for message in messages)
    # Tests that the project never runs side by side may share files, so their reruns take turns too.
    rules = Rules() if may_split or is_split_wanted else Rules(locks=frozenset({suite.name}))
    suite = replace(suite, tests=tuple(tests), rules=rules, may_split=may_split)
    vendored = dict.fromkeys(Path(message.name) for message in messages if message.topic == Topic.VENDORED)
    return Collection(suite, server, uncollected, vendored=tuple(vendored))


def _is_split_wanted(request: Request) -> bool:
    return request.settings.isolate is not None or (request.partition is not None and request.partition.total > 1)


def _write_worker_settings(
    context: RunContext, interpreter: Interpreter, more_arguments: Sequence[str], ignored: Sequence[Path], listing: Path
) -> None:
    request, build = context.request, context.build
    leaks = request.settings.leaks if context.env.has_leak_sanitizer and context.env.checks_leaks else "off"
    obstacle = "" if leaks == "off" else inside_install.leak_module_obstacle(build.tree, build.toolchain, interpreter)
    if obstacle:
        if interpreter.implementation == "cpython" and interpreter.minor >= 10:  # so the check should have worked
            context.emit(Problem(f"Leaks in Python tests could not be checked: {obstacle}", WITHOUT_LEAKS))
        else:
            context.unchecked(f"Leaks in Python tests: {obstacle}")
        leaks = "off"
    if missing := [path for path in request.settings.tests if not path.exists()]:
        raise CannotVouch(f"The 'tests' setting names {missing[0]}, which does not exist.", "Correct the setting.")
    paths = ["-o", f"testpaths={shlex.join(map(str, request.settings.tests))}"] if request.settings.tests else []
    cache = ["-o", f"cache_dir={build.tree.path / 'pytest-cache'}"]
    arguments = [f"--rootdir={build.project.directory}", *cache, *paths, *request.settings.pytest_args, *more_arguments]
    if threads := request.settings.parallel_threads:
        arguments.append(f"--parallel-threads={threads}")
    elif interpreter.is_free_threaded and "thread" in build.profile.sanitizers:
        context.unchecked(
            "Races in code that no test runs in several threads: '--parallel-threads 4' runs each test so."
        )
    ignore = [str(folder) for folder in (*_own_folders(request), *ignored)]
    settings = WorkerSettings(arguments, ignore, leaks, _is_split_wanted(request), str(listing))
    inside_install.write_worker_settings(build.tree, settings)


def _own_folders(request: Request) -> list[Path]:
    """Return sanrig's own folders, which pytest must skip.

    The build or report folder may also hold the user's tests.
    """
    named = (request.build_dir, request.report_dir, request.directory / owned.DEFAULT_FOLDER)
    own = []
    for folder in named:
        own += [folder] if owned.is_ours(folder) else owned.folders_in(folder)
    return own
