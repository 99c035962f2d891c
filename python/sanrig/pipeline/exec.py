"""`sanrig exec`: one command of the user's, on the terminal, in the run environment."""

import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from sanrig import files
from sanrig.checkers.logs import log_files, read_logs
from sanrig.errors import ExitCode, UsageError
from sanrig.events import Emit, Event, Unchecked
from sanrig.host.probes import needs_preload
from sanrig.model import Problem, Status, TestResult
from sanrig.pipeline import preparation
from sanrig.pipeline.commands import aside, run_in_foreground, session
from sanrig.pipeline.env import launch_in, only_profile
from sanrig.project.builder import cache_dir
from sanrig.project.kinds import identify
from sanrig.report import folder
from sanrig.report.summary import Collector
from sanrig.report.terminal import details
from sanrig.report.text import printable
from sanrig.run.evidence import missed_leak_checks
from sanrig.sanitizer.processes import read_processes
from sanrig.sanitizer.runtime_errors import RuntimeFault, problems
from sanrig.settings import Request

TRACERS = ("gdb", "lldb", "strace", "ltrace", "rr", "cgdb")


def execute(request: Request, argv: Sequence[str]) -> int:
    profile, collector = only_profile(request), Collector()
    is_traced = Path(argv[0]).name in TRACERS
    emit = aside if is_traced else partial(_collect, collector)
    with session(request, emit):
        prepared = preparation.prepare(request, identify(request.directory, request.settings), profile, emit)
    if is_traced:
        return _trace(prepared, argv)
    with ExitStack() as stack:
        if keeps_reports := "report_dir" in request.options:
            folder.open_folder(request.report_dir)
            folder.clear(request.report_dir)
            logs = request.report_dir / "logs"
        else:
            logs = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=cache_dir(request))))
        code = _check(prepared, argv, files.plain_path(logs), collector)
    summary = collector.summary()
    if keeps_reports:
        folder.write_reports(summary, request.report_dir)
    for line in details(summary):
        print(printable(line.text), file=sys.stderr)
    return summary.exit_code if summary.exit_code in (ExitCode.FINDING, ExitCode.CANNOT_VOUCH) else code


def _collect(collector: Collector, event: Event) -> None:
    """Problems with the host or the build count in the exit code, and are printed at the end with the findings."""
    collector(event)
    if not isinstance(event, Problem):
        aside(event)


def _trace(prepared: preparation.Prepared, argv: Sequence[str]) -> int:
    """Reports go to the terminal, and an error aborts, so that a debugger stops on it."""
    print("Leaks are not checked: LeakSanitizer cannot work under a tracer.", file=sys.stderr)
    stop = tuple((name, "abort_on_error=1") for name in ("ASAN_OPTIONS", "TSAN_OPTIONS"))
    return _call(
        argv, replace(prepared.env, checks_leaks=False).variables(replace(launch_in(prepared.build), given=stop))
    )


def _check(prepared: preparation.Prepared, argv: Sequence[str], logs: Path, emit: Emit) -> int:
    name = prepared.build.profile.name
    launch = replace(launch_in(prepared.build), logs=logs)
    variables = prepared.env.variables(replace(launch, preload_everywhere=needs_preload(prepared.env)))
    code = _call([*prepared.env.command_prefix(logs), *argv], variables)
    if RuntimeFault.NOT_PRELOADED in read_logs(log_files(logs)).faults:
        print("The command is not instrumented, so it starts again with LD_PRELOAD.", file=sys.stderr)
        for path in log_files(logs):
            if RuntimeFault.NOT_PRELOADED in read_logs([path]).faults:  # what other processes reported still counts
                path.unlink()
        code = _call(argv, prepared.env.variables(replace(launch, preload_everywhere=True)))
    processes = read_processes(logs)
    found = read_logs(log_files(logs), processes=processes)
    analysis = prepared.finding_builder.analyze(found.reports)
    findings = analysis.findings
    for entry in (*found.set_aside, *analysis.set_aside):
        emit(replace(entry, profile=name))
    for finding in findings:
        emit(replace(finding, tests=(), profiles=(name,), reproduce=shlex.join(["sanrig", *sys.argv[1:]])))
    for problem in (*problems(found.faults), *found.problems, *analysis.problems):
        emit(problem)
    if prepared.env.has_leak_sanitizer and prepared.env.checks_leaks:
        for problem in missed_leak_checks(Path(argv[0]).name, found, processes, main=None):
            emit(problem)
    for text in (*found.unchecked, *analysis.unchecked):
        emit(Unchecked(name, text))
    emit(TestResult(shlex.join(argv), name, Status.FINDING if findings else Status.FAILED if code else Status.PASSED))
    return code


def _call(argv: Sequence[str], env: dict[str, str]) -> int:
    if not shutil.which(argv[0], path=env.get("PATH", os.defpath)):
        raise UsageError(f"The command '{argv[0]}' was not found.", "Give its path.")
    code = run_in_foreground(argv, env=env)
    return 128 - code if code < 0 else code
