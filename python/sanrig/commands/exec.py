"""`sanrig exec`: runs one command of the user's, on the terminal, in the run environment."""

import os
import shlex
import shutil
import sys
import tempfile
import threading
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from sanrig.build.built_programs import built_program
from sanrig.build.result import Build
from sanrig.build.search.identify import identify
from sanrig.build.workspace import cache_dir
from sanrig.checkers.sanitizers import occasions
from sanrig.commands import options
from sanrig.commands.env import launch_in, only_profile
from sanrig.commands.help import FOLDERS
from sanrig.core.errors import ExitCode, UsageError
from sanrig.core.events import Event, Reached, Remark, Unchecked
from sanrig.core.masking import Secrets
from sanrig.core.model import Finding, Problem
from sanrig.engine.accounting import Accounts
from sanrig.engine.job import Job, RunOptions
from sanrig.engine.results import Results
from sanrig.environment import RunEnv
from sanrig.execute import unclaimed
from sanrig.execute.context import RunContext
from sanrig.execute.executor import Executor
from sanrig.execute.session import final_sweep, publish, report_late
from sanrig.frameworks.suite import Suite, Test
from sanrig.proof.instrumentation import names_of
from sanrig.report import folder
from sanrig.report.summary import Collector
from sanrig.report.terminal import details
from sanrig.report.text import printable
from sanrig.settings import Request
from sanrig.settings.profiles import refuse_unchecked_by_accident
from sanrig.stages import preparation, run_checks, testing
from sanrig.stages.runs import aside, interrupts_ignored, run_in_foreground, session

TRACERS = ("gdb", "lldb", "strace", "ltrace", "rr", "cgdb")
EXAMPLES = """\b
Examples:
  sanrig exec -- python repro.py
  sanrig exec -- gdb --args .sanrig/build/asan-gcc12/native/ring_test
"""


@click.command("exec", cls=options.WithRest, epilog=EXAMPLES)
@options.building
@options.checking
@FOLDERS.option("--report-dir", type=options.FOLDER, help="Also write the reports and keep the logs, here.")
def command(directory: str, rest: tuple[str, ...], **given: Any) -> int:
    """Run the command after -- in the run environment, and print its findings.

    Exits 3 for a finding, 4 if a check could not work, and otherwise with the command's own code.
    """
    if not rest:
        raise click.UsageError("Give the command after --, as in: sanrig exec -- python repro.py")
    return execute(Request.create(directory, **given), rest)


def execute(request: Request, argv: Sequence[str]) -> int:
    profile, collector = only_profile(request), Collector()
    if request.options.get("leaks") == "growth":
        hint = "Use 'sanrig leaks --leaks growth -- COMMAND', or 'sanrig test --leaks growth'."
        raise UsageError("'sanrig exec' runs its command once, so it cannot look for growth.", hint)
    refuse_unchecked_by_accident(profile, request.settings.profile)
    is_traced = Path(argv[0]).name in TRACERS
    secrets = Secrets.around(request.directory)
    emit = secrets.guarding(aside if is_traced else partial(_collect, collector))
    with session(request, emit):
        prepared = preparation.prepare(request, identify(request.directory, request.settings), profile, emit)
    # The command is the user's own, in their own folder, so their variables are not led to a copy of the sources.
    prepared = replace(prepared, env=replace(prepared.env, base=dict(os.environ)))
    if is_traced:
        return _trace(prepared.build, prepared.env, argv)
    with ExitStack() as stack:
        if keeps_reports := "report_dir" in request.options:
            folder.open_folder(request.report_dir)
            folder.clear(request.report_dir)
            logs = request.report_dir / "logs"
        else:
            logs = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=cache_dir(request))))
        code = _check(testing.open_executor(prepared, logs, threading.Event()), argv)
    summary = collector.summary()
    if keeps_reports:
        folder.write_reports(summary, request.report_dir, secrets)
    for line in details(summary):
        print(printable(line.text), file=sys.stderr)
    return summary.exit_code if summary.exit_code in (ExitCode.FINDING, ExitCode.CANNOT_VOUCH) else code


def _collect(collector: Collector, event: Event) -> None:
    """Collect an event. Problems with the host or the build count in the exit code, and are printed at the end."""
    if isinstance(event, Finding):
        event = replace(event, tests=())  # no test would show it again
    collector(event)
    if not isinstance(event, Problem):
        aside(event)


def _trace(build: Build, run_env: RunEnv, argv: Sequence[str]) -> int:
    """Run a debugger or a tracer. Reports go to the terminal, and an error aborts, so that a debugger stops on it."""
    print("Leaks are not checked: LeakSanitizer cannot work under a tracer.", file=sys.stderr)
    stop = tuple(occasions.IN_A_DEBUGGER.items())
    env = replace(run_env, checks_leaks=False).variables(replace(launch_in(build), given=stop))
    _locate(argv[0], env)
    return _shell_code(run_in_foreground(argv, env=env))


def _check(executor: Executor, argv: Sequence[str]) -> int:
    """Run the command as a test of its own, except that it is never repeated. Return its exit code."""
    context, test = executor.context, Test(shlex.join(argv))
    suite = Suite(test.id, (test,), _command(context, argv), Path.cwd())
    executor.launcher.watches_loader = not context.build.toolchain.platform.runs_own_code
    results = Results(context.build.profile.name, _reproduce, lambda _: False)
    accounts = Accounts(results)
    with unclaimed.collecting(context), interrupts_ignored():
        attempt = executor.run(Job(suite, (test,), RunOptions(on_terminal=True)))
        if attempt.lacked_runtime:
            accounts.enter(attempt)
            print("The command is not instrumented, so it starts again with LD_PRELOAD.", file=sys.stderr)
            attempt = executor.run(Job(suite, (test,), RunOptions(on_terminal=True, preload_runtime=True)))
    if attempt.start_error:
        raise UsageError(f"The command {attempt.start_error}.", "Check that it is a program, or a script with #!.")
    accounts.enter(attempt)
    results.record(test, attempt.alone())
    accounts.close([test], was_stopped=False)
    report_late(executor, results)
    publish(results, context)
    final_sweep(context, results)
    run_checks.state_limits(context, [suite])
    for event in run_checks.verify_instrumented(executor, [suite]):
        if not isinstance(event, Unchecked):  # with one command, that is a problem too
            context.emit(_about_the_command(event, context.build))
    return _shell_code(attempt.exit.code)


def _about_the_command(event: Event, build: Build) -> Event:
    if not (isinstance(event, Reached) and event.problem) or build.profile.cuda:
        return event
    programs = names_of(artifact for artifact in build.artifacts if artifact.binary.kind == "program")
    hint = f"The built programs are in {build.tree.native.resolve()}: {programs}." if programs else ""
    problem = Problem(
        "The command was not seen to run any of the code that sanrig built, so nothing was checked.",
        hint or "Check that it loads what this build makes.",
    )
    return replace(event, problem=problem)


def _command(context: RunContext, argv: Sequence[str]) -> tuple[str, ...]:
    build = context.build
    if program := built_program(argv[0], build):
        context.emit(Remark(f"[{build.profile.name}] Running {program}"))
        return (*build.toolchain.emulator, str(program), *argv[1:])
    return (_locate(argv[0], context.env.variables(launch_in(build))), *argv[1:])


def _locate(word: str, env: Mapping[str, str]) -> str:
    path = shutil.which(word, path=env.get("PATH", os.defpath))
    if not path:
        raise UsageError(f"The command '{word}' was not found.", "Give its path, or the name of a built program.")
    return path


def _reproduce(_tests: Sequence[str], _trial: Sequence[str]) -> str:
    return shlex.join(["sanrig", *sys.argv[1:]])


def _shell_code(code: int) -> int:
    return 128 - code if code < 0 else code
