"""`sanrig debug`: runs a finding's test once more on an unoptimized build, and then in a debugger."""

import io
import re
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from sanrig.build.search.identify import identify
from sanrig.checkers.pools.facts import last_stand_ins
from sanrig.commands import lookup, options
from sanrig.commands.env import only_profile
from sanrig.commands.help import FOLDERS
from sanrig.commands.replay import request_for
from sanrig.core.errors import CannotVouch, ExitCode, UsageError
from sanrig.core.frozen import frozen
from sanrig.core.masking import Secrets
from sanrig.core.model import Finding, Invocation, Stack
from sanrig.core.process.sealing import sealed
from sanrig.engine.planning.selection import matches_name, select
from sanrig.findings.pool_frames import pool_of
from sanrig.findings.symbols.symbolizer import Symbolizer
from sanrig.fixing import debuggers, started
from sanrig.fixing.debuggers import Breakpoint, DebugSession, Place
from sanrig.frameworks.suite import Suite
from sanrig.report.summary import Summary
from sanrig.report.text import headline, printable
from sanrig.settings import Request
from sanrig.settings.schema import ProfileSettings
from sanrig.stages import preparation, runs, testing
from sanrig.stages.discovery import discover
from sanrig.stages.runs import aside, run_in_foreground, session

_NOT_SHOWN = "This build does not show the finding. It may be fixed, be intermittent, or need --optimized."
_REFUSED = "The bug needs the allocation at the breakpoint to fail: step into it, and make it return NULL."
_DELAYED = "The bug needs the thread at the breakpoint to be late: hold it there, and let the others run."
EXAMPLES = """\b
Examples:
  sanrig debug 3fa9c1                         a finding of the last run, by the start of its id
  sanrig debug Ring.Wraps --debugger lldb     a test
  sanrig debug 3fa9c1 --report-dir ~/Downloads/report -- -batch -ex 'info locals'
"""


@click.command("debug", cls=options.WithRest, epilog=EXAMPLES)
@click.argument("name", metavar="FINDING_OR_TEST")
@options.building
@FOLDERS.option("--report-dir", type=options.FOLDER, help="The report with the finding. Default: DIR/.sanrig/report.")
@click.option("--debugger", metavar="EXE", help="gdb or lldb. Default: the first that is installed.")
@click.option("--optimized", is_flag=True, help="Keep the profile's optimization, for a bug that needs it.")
@options.trust
def command(
    name: str,
    directory: str,
    rest: tuple[str, ...],
    debugger: str | None,
    optimized: bool,
    trust_report: bool,
    **given: Any,
) -> int:
    """Build without optimization, and run a finding's test in gdb or lldb up to the bug.

    For a leak, it stops where the block is allocated. Arguments after -- go to the debugger.
    """
    request = Request.create(directory, pattern=f"^{re.escape(name)}$", no_baseline=True, **given)
    if finding := lookup.find(request, name):
        request = request_for(finding, directory, given, trust_report)
    return debug(request, finding or name, debugger, rest, optimized)


@frozen
class _TestProcess:
    invocation: Invocation
    env: Mapping[str, str]

    def run(self) -> None:
        program, arguments, folder = self.invocation.program, self.invocation.arguments, self.invocation.folder
        subprocess.run([program, *arguments], cwd=folder, env=self.env, stdin=subprocess.DEVNULL, check=False)


@frozen
class _DebugPlan:
    test: _TestProcess
    set_up: Sequence[_TestProcess]  # the CTest fixtures that it requires
    clean_up: Sequence[_TestProcess]


def debug(request: Request, wanted: Finding | str, program: str | None, options: Sequence[str], optimized: bool) -> int:
    """Debug a finding, or the test with this id. Return the debugger's exit code."""
    debugger = debuggers.find_debugger(program)
    with tempfile.TemporaryDirectory(prefix="sanrig-") as recorded:
        return _debug(request, wanted, debugger, options, optimized, Path(recorded))


def _debug(
    request: Request, wanted: Finding | str, debugger: str, options: Sequence[str], optimized: bool, recorded: Path
) -> int:
    trial = _trial_request(request, optimized)
    with session(trial, aside):
        prepared = preparation.prepare(trial, identify(trial.directory, trial.settings), trial.profiles[0], aside)
    print("Running the test once, to find the bug in this build", file=sys.stderr)
    with redirect_stdout(io.StringIO()) as output, started.recording(recorded):
        summary = runs.test(trial, compile=False)
    if summary.interrupted:
        return ExitCode.INTERRUPTED
    if not summary.tests and isinstance(wanted, str) and summary.shares:
        raise UsageError(f"'{wanted}' is neither a finding of the last report nor a test.", lookup.hint(request))
    if not any(test.status.ran for test in summary.tests):
        print(output.getvalue(), end="")
        return summary.exit_code
    finding = _shown_again(wanted, summary)
    if finding:
        advice = ""
        if finding.is_from_trial:
            advice = " " + (_DELAYED if finding.delay else _REFUSED)
        print(printable(f"Going to the {headline(finding)}.{advice}"), flush=True)
    elif isinstance(wanted, Finding):
        print(_NOT_SHOWN, flush=True)
    with tempfile.TemporaryDirectory(dir=trial.report_dir) as scratch:
        plan, stop = _plan(prepared, finding, Path(scratch), recorded), _stop(trial, finding)
        debugged = DebugSession(plan.test.invocation, plan.test.env, stop, Path(scratch), tuple(options))
        for process in plan.set_up:
            process.run()
        with last_stand_ins(prepared.build.tree.inside) if finding and pool_of(finding.stacks) else nullcontext():
            code = run_in_foreground(debuggers.command_line(debugger, debugged), cwd=plan.test.invocation.folder)
        for process in plan.clean_up:
            process.run()
    return code


def _trial_request(request: Request, optimized: bool) -> Request:
    """Return the request for the run before debugging.

    An unoptimized build gets its own profile and tree. The user's report is not overwritten.
    """
    profile, settings = only_profile(request), request.settings
    name = profile.name
    if not optimized and profile.optimize != "0":
        name = f"{profile.name}-unoptimized"
        settings = replace(settings, profile=settings.profile | {name: ProfileSettings(profile.name, optimize="0")})
    return replace(request, settings=replace(settings, profiles=(name,), report_dir=request.report_dir / "debug"))


def _shown_again(wanted: Finding | str, summary: Summary) -> Finding | None:
    """Return the same finding in this build, which has other addresses, and perhaps other lines."""
    if isinstance(wanted, str):
        return next(iter(summary.findings), None)
    function = wanted.location and wanted.location.function
    alike = [finding for finding in summary.findings if finding.kind == wanted.kind]
    same_id = [finding for finding in alike if wanted.id in (finding.id, *finding.v1_ids)]
    same_function = [finding for finding in alike if finding.location and finding.location.function == function]
    return next(iter(same_id or same_function), None)


def _plan(prepared: preparation.Prepared, finding: Finding | None, scratch: Path, recorded: Path) -> _DebugPlan:
    """Work out which processes to start. LSan cannot work under a debugger, so leak checks are off."""
    request, prepared = prepared.request, replace(prepared, env=replace(prepared.env, checks_leaks=False))
    with session(request, aside):
        executor = testing.open_executor(prepared, scratch, threading.Event())
        found = discover(executor)
        found.close()

    def process(suite: Suite) -> _TestProcess:
        selection = suite.framework.select(suite.tests, scratch) if suite.framework else []
        invocation = Invocation(suite.argv[0], (*suite.argv[1:], *selection), str(suite.cwd))
        variables = prepared.env.variables(replace(executor.launcher.launch(suite, scratch), logs=None))
        return _TestProcess(invocation, sealed(variables, suite.cwd))

    suites = [suite for suite in select(found.suites, request, set()) if suite.argv]
    named = [suite for suite in suites if any(matches_name(test, request) for test in suite.tests)]
    # A case that its program names only as it runs is not among the listed tests.
    main = (named or [suite for suite in suites if not suite.rules.fixtures_served] or suites)[0]
    test = process(main)
    # The test may be a script, or a program that starts the one with the bug.
    hit = finding.invocation if finding else None
    if main.runner:
        seen = started.as_started(request.report_dir / "logs", recorded, hit, test.env)
        if not seen:
            hint = "Use a profile with a sanitizer, or start the debugger yourself with 'sanrig exec'."
            raise CannotVouch(f"sanrig did not see {main.name} start a program for this test.", hint)
        test = _TestProcess(*seen)
    elif hit and prepared.build.artifact(Path(hit.program)):
        test = replace(test, invocation=hit)
    arguments = tuple(map(Secrets.around(request.directory).unmask, test.invocation.arguments))
    test = replace(test, invocation=replace(test.invocation, arguments=arguments))
    others = [suite for suite in suites if suite is not main]
    set_up = [process(suite) for suite in others if suite.rules.fixtures_setup]
    return _DebugPlan(test, set_up, [process(suite) for suite in others if suite.rules.fixtures_cleanup])


def _stop(request: Request, finding: Finding | None) -> Breakpoint:
    if not finding or not finding.stacks:
        return Breakpoint(request.directory)
    places = _places(finding, finding.stacks[-1] if finding.is_from_trial else finding.stacks[0])
    if not places:
        return Breakpoint(request.directory)
    if finding.is_from_trial or finding.kind.is_from_leak_check or not request.profiles[0].sanitizers:
        return Breakpoint(request.directory, line=places[0], stack=places, frame=places[0])
    # Other reports may come before one that is not fatal. Either side of a race may be the one that is seen.
    has_one_stack = len(finding.stacks) == 1 and not finding.kind.is_fatal
    return Breakpoint(request.directory, stack=places[:1] if has_one_stack else (), frame=places[0])


def _places(finding: Finding, stack: Stack) -> tuple[Place, ...]:
    """Return the project's frames from the finding's own outward, as the debugger knows them: for Cython, in C."""
    own = [frame for frame in stack.frames if frame.in_project and frame.module]
    here = finding.location and (finding.location.function, finding.location.line)
    start = next((number for number, frame in enumerate(own) if (frame.function, frame.line) == here), 0)
    addresses = [replace(frame, file="", line=0) for frame in own[start:]]
    symbols, _ = Symbolizer().try_symbolize(set(addresses))
    places = []
    for frame, address in zip(own[start:], addresses, strict=True):
        inlined = symbols[address]
        source = next((call for call in inlined if call.line == frame.line), inlined[-1])
        if source.line:
            places.append((source.file, source.line))
    return tuple(places)
