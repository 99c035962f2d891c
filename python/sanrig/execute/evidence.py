"""Reads all that a process left in its logs, and checks that its leak checks were made."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from sanrig.checkers.log_folder import Logs, read_logs
from sanrig.checkers.logs.processes import PROCESS_LOG, LeakCheckStatus, Process
from sanrig.checkers.logs.runtime_errors import RuntimeFault, problems
from sanrig.core.kinds import SetAsideKind
from sanrig.core.model import WORKER_ARGUMENTS, Finding, Invocation, Problem, SetAside
from sanrig.engine.attempt import Evidence
from sanrig.execute.context import RunContext
from sanrig.execute.sweep import Receipt, Successor, Trail
from sanrig.execute.transcript import Transcript
from sanrig.findings.from_reports import Analysis, FindingBuilder, added_up
from sanrig.findings.reports import EvidenceLevel, Report
from sanrig.findings.sources import Sources
from sanrig.frameworks.suite import Message, Test, Topic

WITHOUT_LEAKS = "Pass --leaks off to run without that check."
_DEATH_MACRO = re.compile(r"\b(EXPECT|ASSERT)_\w*(DEATH|EXIT)")
_MACRO_LINES = 6  # how far a statement may stand below its macro's name


def read_reports(
    context: RunContext, paths: Sequence[Path], transcript: Transcript | None, processes: Mapping[int, Process]
) -> Logs:
    sanitizers = context.build.profile.sanitizers
    output = transcript.text() if sanitizers and transcript and transcript.mentions_sanitizer else ""
    output = re.sub(r"(?m)\x1e.*", "", output)  # pytest's results, which may quote anything
    if "undefined" not in sanitizers:
        output = output.replace(": runtime error: ", ": ")  # then the words are the test's own
    logs = read_logs(paths, output, processes) if paths or output else Logs()
    return replace(logs, transcript=transcript.log) if transcript and output else logs


def evidence_in(context: RunContext, logs: Logs, invocation: Invocation | None = None) -> Evidence:
    """Turn reports into findings, and leave a receipt for each log. `invocation` is for a process with no record."""
    builder, env = context.finding_builder, context.env
    analyses = _analyze_each_log(builder, logs.reports)
    _leave_receipts(context.trail, logs, analyses)
    analysis = _joined(list(analyses.values()))
    findings = [_started_by(finding, finding.invocation or invocation) for finding in analysis.findings]
    unplaced = tuple(finding for finding in findings if not finding.tests)
    was_scanning = any(entry.kind is SetAsideKind.STACK_SCAN for entry in analysis.set_aside)
    return Evidence(
        findings=unplaced,
        placed=tuple(finding for finding in findings if finding.tests),
        suspected=analysis.suspected,
        faults=logs.faults,
        set_aside=(*logs.set_aside, *analysis.set_aside),
        unchecked=(*logs.unchecked, *analysis.unchecked),
        problems=(*logs.problems, *analysis.problems, *problems(logs.faults)),
        unclear=frozenset(finding.id for finding in unplaced if builder.is_unclear(finding)),
        set_exit_code=any(env.sets_exit_code(finding.kind) for finding in unplaced),
        ended_process=was_scanning or any(env.ends_process(finding.kind) for finding in unplaced),
    )


def _analyze_each_log(builder: FindingBuilder, reports: Sequence[Report]) -> dict[Path | None, Analysis]:
    """Analyze each log separately, because one process's leak cannot hold another's blocks."""
    by_log = defaultdict(list)
    for report in reports:
        by_log[report.log].append(report)
    if len(by_log) > 1:  # one call of the symbolizer then serves them all
        builder.symbolized(list({frame for report in reports for stack in report.stacks for frame in stack.frames}))
    return {log: builder.analyze(own) for log, own in by_log.items()}


def _joined(analyses: Sequence[Analysis]) -> Analysis:
    return Analysis(
        added_up(finding for analysis in analyses for finding in analysis.findings),
        added_up(finding for analysis in analyses for finding in analysis.suspected),
        tuple(entry for analysis in analyses for entry in analysis.set_aside),
        tuple(text for analysis in analyses for text in analysis.unchecked),
        tuple(problem for analysis in analyses for problem in analysis.problems),
    )


def _leave_receipts(trail: Trail, logs: Logs, analyses: Mapping[Path | None, Analysis]) -> None:
    printed = analyses.get(None, Analysis())
    for part in logs.parts:
        own, faults = part.logs, part.logs.faults
        successors = {*_successors(analyses.get(part.path, Analysis())), *own.set_aside, *own.problems}
        if any(report.evidence is EvidenceLevel.SUMMARY for report in own.reports):  # the rest of it is elsewhere
            successors.update(*map(_successors, analyses.values()))
        is_out_of_memory = RuntimeFault.OUT_OF_MEMORY in faults
        trail.receipts[part.path] = Receipt(part.size, frozenset({*successors, *problems(faults)}), is_out_of_memory)
    if logs.transcript:
        trail.receipts[logs.transcript] = Receipt(successors=frozenset(_successors(printed)))


def _successors(analysis: Analysis) -> list[Successor]:
    return [*(finding.id for finding in (*analysis.findings, *analysis.suspected)), *analysis.set_aside]


def acknowledge_processes(context: RunContext, folder: Path) -> None:
    """Leave a receipt for the folder's process records."""
    names = (name for name in os.listdir(folder) if name.startswith(PROCESS_LOG))
    context.trail.receipts.update({folder / name: Receipt() for name in names})


def without_preload_problem(evidence: Evidence) -> Evidence:
    """Drop the problem that the runtime was not preloaded, for a process that runs again with it."""
    cured = problems(frozenset({RuntimeFault.NOT_PRELOADED}))
    return replace(evidence, problems=tuple(problem for problem in evidence.problems if problem not in cured))


def with_messages(evidence: Evidence, messages: Sequence[Message]) -> Evidence:
    """Add the pytest worker's messages to the evidence."""
    discounted = [
        SetAside(SetAsideKind.LIBRARY_ALLOCATION, message.text, (message.name,) if message.name else ())
        for message in messages
        if message.topic == Topic.LIBRARY_ALLOCATION
    ]
    return replace(
        evidence,
        set_aside=(*evidence.set_aside, *discounted),
        unchecked=(*evidence.unchecked, *(m.text for m in messages if m.topic == Topic.UNCHECKED)),
        problems=(*evidence.problems, *(Problem(m.text, WITHOUT_LEAKS) for m in messages if m.topic == Topic.PROBLEM)),
    )


def missed_leak_checks(name: str, logs: Logs, processes: Mapping[int, Process], main: int | None) -> Iterator[Problem]:
    """Yield a problem for each leak check that did not happen. `main` is the pid of a process that owed one."""
    checks = {process.leak_check for process in processes.values()}
    if LeakCheckStatus.OFF in checks:
        hint = "Take detect_leaks=0 out of the script or the program that sets it, or pass --leaks off."
        yield Problem(f"A process of {name} has turned its own leak check off.", hint)
    if LeakCheckStatus.LEAKED in checks and not logs.faults and not any(report.leak for report in logs.reports):
        yield Problem(f"A process of {name} found leaks, and its report is in no log.", "Check that the disk has room.")
    if main is not None and processes.get(main, Process()).leak_check is LeakCheckStatus.MISSING:
        message = (
            f"{name} ended without its leak check: it left by a system call of its own, or became another program."
        )
        yield Problem(message, WITHOUT_LEAKS)


def is_death_test(test: Test, findings: Sequence[Finding], sources: Sources) -> bool:
    """Whether this is a death test, given findings that came only from children of its process."""
    return test.group.partition("/")[0].endswith("DeathTest") or is_in_death_macro(findings, sources)


def is_in_death_macro(findings: Sequence[Finding], sources: Sources) -> bool:
    """Whether each finding was reached from the statement of a GoogleTest death test."""

    def is_in_macro(file: str, line: int) -> bool:
        return bool(_DEATH_MACRO.search("\n".join(sources.lines(file)[max(0, line - _MACRO_LINES) : line])))

    frames = ([f for stack in finding.stacks[:1] for f in stack.frames if f.in_project] for finding in findings)
    return all(any(is_in_macro(frame.file, frame.line) for frame in own) for own in frames)


def _started_by(finding: Finding, invocation: Invocation | None) -> Finding:
    """Attach the process's command to a finding, unless it is sanrig's worker, which is no command of the user's."""
    is_worker = invocation is not None and invocation.arguments[:2] == WORKER_ARGUMENTS
    return replace(finding, invocation=None if is_worker else invocation)
