"""Reports what the project's programs hit while the build ran them."""

from dataclasses import replace
from pathlib import Path

from sanrig.build import build_logs
from sanrig.build.tree import Tree
from sanrig.checkers.log_folder import log_files, read_logs
from sanrig.checkers.logs.processes import read_processes
from sanrig.checkers.logs.runtime_errors import problems
from sanrig.core.events import Unchecked
from sanrig.core.kinds import SetAsideKind
from sanrig.core.model import Problem, SetAside
from sanrig.core.profile import Profile
from sanrig.findings.from_reports import FindingBuilder
from sanrig.proof.instrumentation import some
from sanrig.runners.programs import Program
from sanrig.settings import Request
from sanrig.stages.reproduce import reproducer


def report(request: Request, profile: Profile, tree: Tree, builder: FindingBuilder) -> None:
    programs, generators = build_logs.programs(tree), build_logs.generators(tree)
    if programs and not profile.sanitizers:
        names = sorted({Path(program.invocation.program).name for program in programs})
        tree.emit(Unchecked(profile.name, f"What the build itself ran, outside the tests: {some(names)}."))
    for program in programs:
        if log_files(program.logs) or program.has_died:
            _report(program, generators.get(build_logs.generator_key(program)), request, profile, tree, builder)


def _report(
    program: Program, generated: str | None, request: Request, profile: Profile, tree: Tree, builder: FindingBuilder
) -> None:
    name = Path(program.invocation.program).name
    logs = read_logs(log_files(program.logs), processes=read_processes(program.logs))
    analysis = builder.analyze(logs.reports)
    for problem in (*logs.problems, *analysis.problems, *problems(logs.faults)):
        tree.emit(problem)
    if program.has_died and not (logs.reports or logs.problems or problems(logs.faults)):
        message = f"The sanitizer ended {name} as the build ran it, with no report. It may have run out of memory."
        tree.emit(Problem(message, f"Read the logs in {program.logs.resolve()}"))
    for text in (*logs.unchecked, *analysis.unchecked):
        tree.emit(Unchecked(profile.name, text))
    set_aside = [*logs.set_aside, *analysis.set_aside]
    for finding in analysis.findings:
        if finding.leak and generated:
            set_aside.append(
                SetAside(SetAsideKind.GENERATOR_LEAK, f"{name} leaks as it generates {generated} for the build.")
            )
            continue
        note = f"It happened as the build ran {name}. {finding.note}".strip()
        command = reproducer(request, profile)((), ())
        tree.emit(replace(finding, profiles=(profile.name,), reproduce=command, note=note))
    for entry in set_aside:
        tree.emit(replace(entry, profile=profile.name))
