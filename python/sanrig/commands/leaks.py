"""`sanrig leaks`: the stages of `sanrig test`, on a build that builds nothing."""

import re
import shlex
import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from sanrig.build.given_command import PythonCommand, locate, python_command
from sanrig.build.injection import inside_install
from sanrig.build.interpreter import find_interpreter
from sanrig.build.project import Project
from sanrig.build.result import Build, Installed
from sanrig.build.tree import Tree
from sanrig.build.workspace import cache_dir
from sanrig.checkers.logs.processes import read_processes
from sanrig.commands import options
from sanrig.commands.help import CI, FOLDERS
from sanrig.core import binary, files
from sanrig.core.errors import CannotVouch, UsageError
from sanrig.core.events import Emit, Reached, Unchecked
from sanrig.core.frozen import frozen
from sanrig.core.model import Baseline, Problem
from sanrig.core.platforms import HOST
from sanrig.engine.results import Results
from sanrig.environment import as_installed, environment_for
from sanrig.environment.setup import suppression_rules
from sanrig.execute.executor import Executor
from sanrig.findings.from_reports import FindingBuilder
from sanrig.findings.installed_sources import InstalledSources
from sanrig.findings.symbols.symbolizer import Symbolizer
from sanrig.frameworks.suite import Suite, Test
from sanrig.pytests.collection import collect_python
from sanrig.pytests.session import PytestSession
from sanrig.report import baseline
from sanrig.report.growth import ranking
from sanrig.report.summary import Summary
from sanrig.settings import Request
from sanrig.settings.profiles import resolve_profile
from sanrig.stages import preparation, runs, testing
from sanrig.stages.discovery import Found
from sanrig.stages.history_file import load_history
from sanrig.stages.preparation import Prepared

PROFILE = "leaks"
_MEMORY_ERRORS = "Memory errors: nothing was rebuilt with a sanitizer. 'sanrig test' does that, from the sources."
EXAMPLES = """\b
Examples:
  sanrig leaks -- .venv/bin/python repro.py
  sanrig leaks -- python -m pytest tests
  sanrig leaks --leaks growth -- python serve_one_request.py
  sanrig leaks -- ./converter input.png
"""


@click.command("leaks", cls=options.WithRest, epilog=EXAMPLES)
@click.option(
    "--leaks",
    type=click.Choice(["check", "growth"]),
    default="check",
    help="growth repeats a script or each test, and also finds memory that is still held.",
)
@click.option("--suppressions", type=options.FILE, multiple=True, help="A file of type:pattern rules. Repeatable.")
@CI.option("--baseline", type=options.FILE, help="Findings that do not fail. Default: ./sanrig-baseline.toml.")
@CI.option("--no-baseline", is_flag=True, help="Count every finding as new.")
@FOLDERS.option("--report-dir", type=options.FOLDER, help="Default: ./.sanrig/report.")
@FOLDERS.option("--build-dir", type=options.FOLDER, help="For sanrig's helpers. Default: ./.sanrig/build.")
@click.option("-k", "pattern", metavar="PATTERN", help="Only tests whose id contains this regular expression.")
@click.option("-j", "--jobs", type=click.IntRange(1), metavar="N", help="Parallel workers. Default: the usable cores.")
@click.option("--timeout", type=click.FloatRange(0, min_open=True), metavar="S", help="For each test, in seconds.")
def command(rest: tuple[str, ...], **given: Any) -> int:
    """Find leaks in the command after --: a Python script, pytest, unittest or a native program.

    Nothing is rebuilt, and the environment is left as it is. A command that seems to leak is run again.
    """
    if not rest:
        raise click.UsageError("Give the command after --, as in: sanrig leaks -- python repro.py")
    return find_leaks(Request.create(".", **given), rest).exit_code


def find_leaks(request: Request, argv: Sequence[str]) -> Summary:
    if not HOST.has_leak_sanitizer:
        raise CannotVouch("'sanrig leaks' needs LeakSanitizer, and so Linux.", "On Windows, use WSL.")
    python = python_command(argv)
    if not python:
        _refuse_unsuitable(Path(locate(argv[0])), request)
    # A project's settings in this folder describe its own tests, and not this command.
    pytest_args = (python and python.pytest_args) or ()
    settings = replace(request.settings, tests=(), toolchain=None, pytest_args=pytest_args, parallel_threads=None)
    job = _LeaksCommand(replace(request, settings=settings), tuple(argv), python)
    summary = runs.reported(job.request, lambda emit: [partial(job.run, emit)])
    if settings.leaks == "growth":
        print(*ranking(summary), sep="\n")
    return summary


def _refuse_unsuitable(program: Path, request: Request) -> None:
    if request.settings.leaks == "growth":
        raise UsageError("--leaks growth repeats Python code, and this is a native program.", "Leave that option out.")
    facts = binary.read(program)
    if not facts:
        raise UsageError(f"{program} is neither a program nor a Python script.", "Check the command.")
    if not facts.needed:
        raise UsageError(f"{program} is linked statically, so its malloc cannot be watched.", "Use 'sanrig test'.")
    if facts.runtimes:
        raise UsageError(f"{program} has a sanitizer already.", "Run it with 'sanrig exec', or by itself.")


@frozen
class _LeaksCommand:
    request: Request
    argv: tuple[str, ...]
    python: PythonCommand | None

    @property
    def name(self) -> str:
        """The test's id, for a command that is not pytest."""
        return " ".join(shlex.join([Path(self.argv[0]).name, *self.argv[1:]]).split())

    def run(self, emit: Emit, cancelled: threading.Event, known: Baseline) -> None:
        prepared = self._prepare(emit)
        emit(Unchecked(PROFILE, _MEMORY_ERRORS))
        executor = testing.open_executor(prepared, self.request.report_dir / "logs", cancelled)
        results = Results(PROFILE, self._reproduce, baseline.BaselineMatcher(known).has)
        found, history = self._discover(executor), load_history(self.request, prepared.build.tree)
        suites = testing.choose(found.suites, executor.context, history)
        testing.run(suites, found.residents, executor, results, history)
        if not cancelled.is_set():
            has_run = any(results.status(test).ran for suite in suites for test in suite.tests)
            emit(Reached(PROFILE, "tests", self._why_unchecked(has_run, executor.context.logs)))

    def _prepare(self, emit: Emit) -> Prepared:
        request, python, cache = self.request, self.python, cache_dir(self.request)
        probed = preparation.check_host(request, resolve_profile("lsan", {}), emit)
        bare = replace(probed, profile=replace(probed.profile, name=PROFILE))
        if not bare.checks_leaks:
            raise CannotVouch("Leaks cannot be checked here.", "Check that LSAN_OPTIONS leaves detect_leaks on.")
        toolchain, directory = bare.toolchain, request.directory
        tree = Tree.open(request.build_dir / PROFILE, files.digest(toolchain.identity), PROFILE, emit)
        tree.inside.mkdir(exist_ok=True)
        build = Build(Project("command", directory, directory, {}), bare.profile, toolchain, tree)
        rules = suppression_rules(bare, request.settings)
        env = environment_for(build, bare, rules)
        if python:
            interpreter = find_interpreter(str(python.python), cache)
            if obstacle := inside_install.leak_module_obstacle(tree, toolchain, interpreter):
                raise CannotVouch(f"Leaks cannot be checked: {obstacle}", "Fix that, or use another Python.")
            env = as_installed.for_python(env, build, python, self.name)
            build = replace(
                build, interpreter=interpreter, installed=Installed(python.python, python.site, Path(), (), ())
            )
            prefix = Path(interpreter.executable).resolve().parents[1]
            sources = InstalledSources(directory, request.build_dir, [prefix / "lib", prefix / "bin"])
        else:
            env = as_installed.for_program(env, build)
            sources = InstalledSources(directory, request.build_dir, [], Path(locate(self.argv[0])))
        finding_builder = FindingBuilder(Symbolizer(cache / "symbols"), sources, rules)
        return Prepared(request, build, env, finding_builder)

    def _discover(self, executor: Executor) -> Found:
        context, build = executor.context, executor.context.build
        if build.installed and build.interpreter:
            session = PytestSession(collect_python(context, executor.launcher, build.installed, build.interpreter))
            return Found([session.suite] if session.suite.tests else [], (session,))
        context.emit(Unchecked(PROFILE, "Leaks in other programs that this one starts."))
        argv = (locate(self.argv[0]), *self.argv[1:])
        return Found([Suite(self.name, (Test(self.name),), argv, self.request.directory)])

    def _why_unchecked(self, has_run: bool, logs: Path) -> Problem | None:
        if not has_run:
            return Problem(
                "No test ran.", "Check the command and -k. report.json has the reason for each skipped test."
            )
        if not self.python and not any(read_processes(folder) for folder in logs.glob("*/")):
            hint = "A setuid program, and one for another processor, ignore LD_PRELOAD."
            return Problem(f"LeakSanitizer was never loaded into {self.argv[0]}.", hint)
        return None

    def _reproduce(self, tests: Sequence[str], _trial: Sequence[str]) -> str:
        request, words = self.request, ["sanrig", "leaks"]
        if request.settings.leaks == "growth":
            words += ["--leaks", "growth"]
        if "report_dir" in request.options:  # so that this run's report survives
            words += ["--report-dir", str(request.report_dir / "reproduce")]
        if "build_dir" in request.options:
            words += ["--build-dir", str(request.build_dir)]
        for path in request.options.get("suppressions", ()):
            words += ["--suppressions", str(path)]
        if request.has_baseline:
            words.append("--no-baseline")
        if tests and list(tests) != [self.name]:
            words += ["-j", "1", "-k", f"^({'|'.join(map(re.escape, tests))})$"]
        return shlex.join([*words, "--", *self.argv])
