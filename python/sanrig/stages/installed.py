"""`sanrig leaks`: the stages of `sanrig test`, on a build that builds nothing."""

import os
import re
import shlex
import shutil
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from sanrig.build.given_command import GivenCommand, PythonCommand
from sanrig.build.injection import inside_install
from sanrig.build.interpreter import find_interpreter
from sanrig.build.project import Project
from sanrig.build.result import Build, Installed
from sanrig.build.tree import Tree
from sanrig.build.workspace import cache_dir, choose_toolchain
from sanrig.checkers.logs.processes import LeakCheckStatus, read_processes
from sanrig.core import files
from sanrig.core.errors import CannotVouch, UsageError
from sanrig.core.events import Emit, Event, Reached, broadcast
from sanrig.core.exits import Exit
from sanrig.core.model import Baseline, Finding, Location, Problem
from sanrig.engine.accounting import Accounts
from sanrig.engine.attempt import Attempt
from sanrig.engine.job import Job, RunOptions
from sanrig.engine.results import Results
from sanrig.environment import RunEnv, as_installed, environment_for
from sanrig.environment.setup import bare_environment, suppression_rules
from sanrig.execute import session
from sanrig.execute.executor import Executor
from sanrig.findings.from_reports import FindingBuilder
from sanrig.findings.installed_sources import InstalledSources
from sanrig.findings.symbols.symbolizer import Symbolizer
from sanrig.frameworks.suite import Suite, Test
from sanrig.growth.ending import StopControl
from sanrig.growth.processes import ProcessTree
from sanrig.pytests.collection import collect_python
from sanrig.pytests.session import PytestSession
from sanrig.report import baseline
from sanrig.settings import Request
from sanrig.settings.profiles import resolve_profile
from sanrig.stages import preparation, testing
from sanrig.stages.history_file import load_history
from sanrig.stages.preparation import Prepared

PROFILE = "leaks"
ENOUGH_RUNS = 30  # for every check of a script
CHECK_SECONDS = 60  # that a stopped process gets for its leak check
# Slow, but it sees through code that keeps no frame pointers.
_WHOLE_STACKS = (("LSAN_OPTIONS", "fast_unwind_on_malloc=0"),)
_MEMORY_ERRORS = "Memory errors: nothing was rebuilt with a sanitizer. 'sanrig test' does that, from the sources."


class InstalledRun:
    """One call of `sanrig leaks`. Each way of running the command writes to the same results and folder of logs."""

    def __init__(
        self, request: Request, command: GivenCommand, emit: Emit, cancelled: threading.Event, known: Baseline
    ) -> None:
        self.request, self.command, self.test = request, command, Test(command.name)
        self.suite = Suite(command.name, (self.test,), command.argv, request.directory)
        self.results = Results(PROFILE, self._reproduce, baseline.BaselineMatcher(known).has)
        self.places: set[Location | None] = set()  # of the findings so far
        emit = broadcast([emit, self._note_place])
        profile = replace(resolve_profile("lsan", {}), name=PROFILE)
        toolchain, directory = choose_toolchain(request, cache_dir(request), profile), request.directory
        tree = Tree.open(request.build_dir / PROFILE, files.digest(toolchain.identity), PROFILE, emit)
        tree.inside.mkdir(exist_ok=True)
        build = Build(Project("command", directory, directory, {}), profile, toolchain, tree)
        bare = bare_environment(profile, toolchain, request.settings)
        self._rules = suppression_rules(bare, request.settings)
        prefix = [Path(command.python.python).resolve().parents[1]] if command.python else []
        sources = InstalledSources(directory, request.build_dir, [folder / "lib" for folder in prefix])
        builder = FindingBuilder(Symbolizer(cache_dir(request) / "symbols"), sources, self._rules)
        builder.repeat_hint = self._repeat_hint()
        logs = request.report_dir / "logs"
        self.context = testing.open_executor(Prepared(request, build, bare, builder), logs, cancelled).context
        self.context.unchecked(_MEMORY_ERRORS)

    def check_leaks(self, may_repeat: bool, ending: StopControl) -> None:
        """Run the command under LeakSanitizer. pytest's tests may always be repeated."""
        python = self.command.python
        self.results.by_id.clear()  # a hunt may have passed it already
        if python and (may_repeat or python.pytest_args is not None):
            self._check_in_worker(python)
        else:
            self._check_once(may_repeat, ending)

    def run_command(self, env: RunEnv, options: RunOptions) -> tuple[Executor, Attempt]:
        executor = self._executor(self.context.build, env)
        attempt = executor.run(Job(self.suite, (self.test,), options))
        if attempt.start_error:
            raise UsageError(f"The command {attempt.start_error}.", "Check that it is a program, or a script with #!.")
        return executor, attempt

    def account(self, executor: Executor, attempt: Attempt, unclear: Attempt | None = None) -> None:
        """Publish all that the command's run has shown. `unclear` is an earlier run, whose stacks were cut short."""
        accounts = Accounts(self.results)
        accounts.enter(attempt)
        if unclear:
            accounts.enter(unclear)
            for finding in unclear.findings if attempt.findings else ():
                if finding.id in unclear.evidence.unclear and finding.id not in {each.id for each in attempt.findings}:
                    accounts.supersede(unclear, finding.id, by=attempt.findings[0])
        for finding in attempt.findings:
            accounts.report(self.suite, finding, [self.test], attempt.alone())
        self.results.record(self.test, attempt.alone())
        accounts.close([self.test], was_stopped=False)
        session.report_late(executor, self.results)
        session.publish(self.results, executor.context)
        session.final_sweep(executor.context, self.results)

    def _check_once(self, may_repeat: bool, ending: StopControl) -> None:
        build, emit = self.context.build, self.context.emit
        if python := self.command.python:
            self._compile_helper(python)
            self.context.unchecked(f"Most reference counts, and a block that is lost once. {self._repeat_hint()}")
        programs = filter(None, map(shutil.which, self.command.argv))
        named = [Path(os.path.realpath(path)) for path in programs]
        env = as_installed.for_one_run(self._with_sanitizer(traces_growth=False), build, named)

        def attend(pid: int, folder: Path, follow: Callable[[], Exit]) -> Exit:
            return ending.attend(ProcessTree(pid, folder), follow, ending.wait, CHECK_SECONDS)

        testing.choose([self.suite], replace(self.context, env=env), load_history(self.request, build.tree))
        with ending.listening():
            executor, attempt = self.run_command(env, RunOptions(attend=attend))
            unclear = attempt if may_repeat and attempt.evidence.unclear and not ending.is_due else None
            if unclear:
                executor, attempt = self.run_command(env, RunOptions(attend=attend, variables=_WHOLE_STACKS))
        self.account(executor, attempt, unclear)
        for text in env.unchecked():
            self.context.unchecked(text)
        checks = {process.leak_check for process in read_processes(attempt.folder).values()}
        emit(Reached(PROFILE, "tests", _why_unchecked(checks, attempt)))

    def _check_in_worker(self, python: PythonCommand) -> None:
        request, build = self.request, self._compile_helper(python)
        most_runs = self.command.most_runs if python.pytest_args is None else None
        env = self._with_sanitizer(traces_growth=request.settings.leaks == "growth")
        executor = self._executor(build, as_installed.for_worker(env, build, python, self.test.id, most_runs))
        context, history = executor.context, load_history(request, build.tree)
        assert build.installed and build.interpreter
        resident = PytestSession(collect_python(context, executor.launcher, build.installed, build.interpreter))
        suites = testing.choose([resident.suite] if resident.suite.tests else [], context, history)
        testing.run(suites, (resident,), executor, self.results, history)
        has_run = any(self.results.status(test).ran for suite in suites for test in suite.tests)
        hint = "Check the command and -k. report.json has the reason for each skipped test."
        if not context.cancelled.is_set():
            context.emit(Reached(PROFILE, "tests", None if has_run else Problem("No test ran.", hint)))

    def _with_sanitizer(self, traces_growth: bool) -> RunEnv:
        bare = preparation.probed(self.context.env, self.request, self.context.emit)
        if not bare.checks_leaks:
            raise CannotVouch("Leaks cannot be checked here.", "Check that LSAN_OPTIONS leaves detect_leaks on.")
        return environment_for(self.context.build, replace(bare, traces_growth=traces_growth), self._rules)

    def _compile_helper(self, python: PythonCommand) -> Build:
        build, interpreter = self.context.build, find_interpreter(str(python.python), cache_dir(self.request))
        if obstacle := inside_install.leak_module_obstacle(build.tree, build.toolchain, interpreter):
            raise CannotVouch(f"Leaks cannot be checked: {obstacle}", "Fix that, or use another Python.")
        return replace(build, interpreter=interpreter, installed=Installed(python.python, python.site, Path(), (), ()))

    def _executor(self, build: Build, env: RunEnv) -> Executor:
        return Executor(replace(self.context, build=build, env=env))

    def _note_place(self, event: Event) -> None:
        if isinstance(event, Finding):
            self.places.add(event.location)

    def _repeat_hint(self) -> str:
        if not self.command.python:
            return f"A repeat can tell, with no launcher: sanrig leaks --repeat {ENOUGH_RUNS} -- PYTHON SCRIPT"
        words = ["sanrig", "leaks", "--repeat", str(ENOUGH_RUNS), "--", *self.command.words]
        return f"If it is safe to run again, this can tell: {shlex.join(words)}"

    def _reproduce(self, tests: Sequence[str], _trial: Sequence[str]) -> str:
        request, words = self.request, ["sanrig", "leaks", *self.command.options]
        if "timeout" in request.options:
            words += ["--timeout", f"{request.settings.timeout:g}"]
        if "report_dir" in request.options:  # so that this run's report survives
            words += ["--report-dir", str(request.report_dir / "reproduce")]
        if "build_dir" in request.options:
            words += ["--build-dir", str(request.build_dir)]
        for path in request.options.get("suppressions", ()):
            words += ["--suppressions", str(path)]
        if request.has_baseline:
            words.append("--no-baseline")
        if tests and list(tests) != [self.test.id]:
            words += ["-j", "1", "-k", f"^({'|'.join(map(re.escape, tests))})$"]
        return shlex.join([*words, "--", *self.command.words] if self.command.words else words)


def _why_unchecked(checks: set[LeakCheckStatus], attempt: Attempt) -> Problem | None:
    if not checks:
        hint = "Shells and the system's tools are left alone. A static or setuid program ignores LD_PRELOAD."
        return Problem("The command started no program that could be checked for leaks.", hint)
    if LeakCheckStatus.MISSING in checks and not attempt.alone().status.is_failure:
        hint = "Let it end by itself, or on Ctrl-C or SIGTERM. --leaks growth can watch a process that never ends."
        return Problem("A process was killed, or was still running, before its check for leaks.", hint)
    return None
