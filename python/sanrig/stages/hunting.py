"""Searches for growth in a command or in a running process, and reports the findings."""

import os
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from sanrig.build.injection import inside_install
from sanrig.build.interpreter import find_interpreter
from sanrig.build.workspace import cache_dir
from sanrig.checkers.logs.growth_log import report_of
from sanrig.core import files
from sanrig.core.events import StageStarted, Unchecked
from sanrig.core.exits import Exit
from sanrig.core.kinds import FindingKind
from sanrig.core.model import Finding, Problem, Status
from sanrig.core.platforms import HOST
from sanrig.core.process import Command
from sanrig.core.profile import Profile
from sanrig.engine.attempt import Outcome
from sanrig.engine.job import RunOptions
from sanrig.environment import RunEnv, as_installed
from sanrig.execute import session
from sanrig.growth.ending import StopControl
from sanrig.growth.hunt import Hunt, LoadHunt, RunHunt
from sanrig.growth.processes import ProcessTree
from sanrig.growth.tables import remove_tables
from sanrig.growth.totals import Unplaced
from sanrig.inside.growth.ledger import Growth
from sanrig.stages.installed import PROFILE, InstalledRun
from sanrig.stages.partitioning import take_share

STOP_SECONDS = 5  # that a server gets to end, after each signal
# A command that ends sooner than this runs again, under LSan. Only a Python script is then repeated in rounds.
SHORT_SCRIPT_SECONDS, SHORT_PROGRAM_SECONDS = 20, 1
_KINDS = {"descriptors": FindingKind.DESCRIPTOR_LEAK, "threads": FindingKind.THREAD_LEAK}
_ONLY_GROWTH = "Blocks that are lost too seldom to pile up, and reference counts. Plain 'sanrig leaks' checks those."
_FROM_OUTSIDE = (
    "The heap, and the lines and holders of what grows: a process that is already running shows only the kernel's "
    "counts. Growth of less than {} is lost among those."
)


def hunt_in_command(run: InstalledRun, ending: StopControl) -> None:
    command, context = run.command, run.context
    hunts: list[Hunt] = []

    def attend(pid: int, folder: Path, follow: Callable[[], Exit]) -> Exit:
        tree = ProcessTree(pid, folder)
        hunts.append(_new_hunt(run, tree, ending))
        return ending.attend(tree, follow, hunts[0].watch, STOP_SECONDS)

    env = _tracing_environment(run)
    context.emit(StageStarted(PROFILE, f"Watching {command.name}. Ctrl-C gives a verdict."))
    try:
        with ending.listening():
            executor, attempt = run.run_command(env, RunOptions(attend=attend))
        growths = hunts[0].conclude()
    finally:
        for folder in context.logs.iterdir():
            remove_tables(folder)
    run.account(executor, attempt)
    limit = SHORT_SCRIPT_SECONDS if command.python else SHORT_PROGRAM_SECONDS
    has_ended_soon = attempt.seconds < limit and not attempt.exit.code and not ending.has_stopped_command
    checks_leaks = has_ended_soon and not command.load and command.most_runs != 1 and not hunts[0].problems
    try:
        if checks_leaks:
            run.check_leaks(may_repeat=True, ending=ending)
    finally:
        _report(run, hunts[0], growths, checks_leaks)
    for name in sorted(hunts[0].untraced):
        context.unchecked(f"The heap of {name}, which is static, has a malloc of its own or ignores LD_PRELOAD.")
    for rise in hunts[0].unplaced():
        hint = "It may be an allocator that sanrig does not see, a buffer that is being filled, or fragmentation."
        message = f"{_describe(rise, hunts[0])}, and sanrig cannot tell where."
        problem = Problem(message, hint if rise.noun == "memory" else "Look at the processes in /proc.")
        context.emit(Unchecked(PROFILE, message) if run.places else problem)  # it may follow from a finding


def hunt_in_process(run: InstalledRun, pid: int, ending: StopControl) -> None:
    """Watch a running process. This only reads /proc: the process gets no signal, and nothing is put into it."""
    context, began = run.context, time.monotonic()
    hunt = _new_hunt(run, ProcessTree(pid, context.new_log_folder()), ending)
    context.emit(StageStarted(PROFILE, f"Watching {run.command.name}. Ctrl-C gives a verdict."))
    with ending.listening():
        hunt.watch()
    run.results.record(run.test, Outcome(Status.PASSED, time.monotonic() - began))
    note = "To get the line, start it under sanrig: sanrig leaks --leaks growth -- COMMAND"
    for rise in hunt.unplaced():
        kind, text = _KINDS.get(rise.noun, FindingKind.GROWTH), _describe(rise, hunt)
        if rise.is_certain:
            finding = Finding(files.digest(kind.value, rise.noun), kind, text, None, note=note)
            run.results.blame(finding, [run.test])
        else:
            context.emit(Problem(f"{text}, but not steadily.", "Watch it for longer."))
    context.unchecked(_FROM_OUTSIDE.format(hunt.resolution))
    _report(run, hunt, hunt.conclude(), checks_leaks=False)


def _new_hunt(run: InstalledRun, tree: ProcessTree, ending: StopControl) -> Hunt:
    command = run.command
    if not command.load:
        return RunHunt(tree, ending, run.context.emit)
    load = Command((*HOST.shell, command.load), run.request.directory)
    return LoadHunt(tree, ending, run.context.emit, load, command.most_runs)


def _tracing_environment(run: InstalledRun) -> RunEnv:
    build = run.context.build
    if python := run.command.python:  # or else it compiles the helper as it starts
        interpreter = find_interpreter(str(python.python), cache_dir(run.request))
        inside_install.leak_module_obstacle(build.tree, build.toolchain, interpreter)
    plain = RunEnv(Profile(PROFILE), build.toolchain, dict(os.environ), checks_leaks=False)
    return as_installed.for_hunt(plain, build)


def _report(run: InstalledRun, hunt: Hunt, growths: list[Growth], checks_leaks: bool) -> None:
    context, results = run.context, run.results
    analysis = context.finding_builder.analyze([report_of(growth) for growth in growths])
    for finding in analysis.findings:
        if not finding.location or finding.location not in run.places:  # a leak there says more
            results.blame(finding, [run.test])
    for entry in analysis.set_aside:
        results.set_aside(entry)
    for text in analysis.unchecked:
        context.unchecked(text)
    for problem in hunt.problems:
        context.emit(problem)
    for doubt in analysis.problems:
        context.emit(Unchecked(PROFILE, doubt.message) if run.places or analysis.findings else doubt)
    if not checks_leaks:
        _, share = take_share([run.suite], run.request, context.build, context.env)
        context.emit(replace(share, checks_leaks=False, checks_growth=True))
        context.unchecked(_ONLY_GROWTH)
    if hunt.totals():
        context.emit(hunt.chart(PROFILE))
    session.publish(results, context)


def _describe(rise: Unplaced, hunt: Hunt) -> str:
    return f"The kernel counts {rise.amount_text(hunt.rounds_in_period)} more {hunt.period}"
