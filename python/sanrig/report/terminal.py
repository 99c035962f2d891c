"""Prints for a person: live progress on a terminal, plain lines in a pipe, and the findings at the end."""

import os
import re
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from sanrig.core.errors import ExitCode
from sanrig.core.events import CaseFinished, Detail, Event, Progress, Remark, StageStarted, TestsPlanned
from sanrig.core.model import Baseline, Finding, Problem, Status, TestResult
from sanrig.report import coverage
from sanrig.report.known import BaselineMatcher
from sanrig.report.summary import Summary
from sanrig.report.text import (
    Line,
    count,
    finding_lines,
    headline,
    known_text,
    place_text,
    printable,
    tests_text,
    verdict,
)

if TYPE_CHECKING:
    from sanrig.report.live import LiveDisplay

MOST_FAILURES = 10
MOST_NOTES = 10
INDEX_FROM = 6  # findings
MOST_INDEXED = 50
OUTPUT_LINES = 25
PLAIN_PROGRESS_SECONDS = 15
PROGRESS_WIDTH = 110
_NOT_SEEN = "Not seen in this run, with their code unchanged ('sanrig record baseline --prune' removes them):"
_RUNNER_COMMAND = re.compile(r"(?m)(^[^\S\n]*:(?=:)|#(?=#(?:vso)?\[))")  # as GitHub and Azure read them in a job's log


class Terminal:
    def __init__(self, verbose: bool = False, baseline: Baseline | None = None) -> None:
        self._is_verbose = verbose
        self._known = BaselineMatcher(baseline or Baseline())
        self._live: LiveDisplay | None = None
        self._stage = ""
        self._planned = self._repeats = 0
        self._done: dict[str, Status] = {}
        self._found: set[str] = set()  # ids
        self._last_line = time.monotonic()
        if sys.stdout and sys.stdout.isatty():
            from sanrig.report import live

            self._live = live.LiveDisplay()

    def __call__(self, event: Event) -> None:
        match event:
            case StageStarted():
                stage = f"[{event.profile}] {event.text}"
                if stage != self._stage:
                    self._start_stage(stage)
            case TestsPlanned():
                self._planned, self._repeats, self._done = len(event.ids), 0, {}
                tests = count(len(event.ids), "test")
                workers = count(min(event.workers, len(event.ids)), "worker")
                how = f"with {event.runner}" if event.runner else f"on {workers}"
                self._start_stage(f"[{event.profile}] Running {tests} {how}")
            case Remark():
                self.show([Line(event.text)])
            case Detail() if self._is_verbose:
                self.show([Line(event.text, "dim")])
            case CaseFinished():
                self._repeats += event.id in self._done
                self._done.setdefault(event.id, Status.NOT_RUN)
                self._show_progress(event.id)
            case Progress() if self._live:
                self._live.update(printable(event.text))
            case Progress() if event.text and time.monotonic() - self._last_line > PLAIN_PROGRESS_SECONDS:
                self.show([Line(f"  {event.text[:PROGRESS_WIDTH]}")])
            case Finding() if event.id not in self._found and not self._known.has(event):
                self._found.add(event.id)
                test = f", by {event.tests[0]}" if event.tests else ""
                self.show([Line(f"  FOUND    {headline(event)}{test}", "red")])
            case TestResult():
                self._count(event)

    def show(self, lines: Iterable[Line]) -> None:
        safe = [line._replace(text=_escape_ci_commands(printable(line.text))) for line in lines]
        self._last_line = time.monotonic()
        if self._live:
            self._live.print(safe)
        elif safe:
            _print("\n".join(line.text for line in safe))

    def close(self) -> None:
        if self._live:
            self._live.close()

    def conclude(self, summary: Summary, report_dir: Path) -> None:
        self.close()
        style = "bold green" if summary.exit_code is ExitCode.CLEAN else "bold red"
        closing = [
            Line(""),
            Line(f"{verdict(summary)} ({summary.seconds:.1f} s)", style),
            Line(f"Report: {report_dir}", "dim"),
        ]
        if command := next((problem.command for problem in summary.problems if problem.command), None):
            closing += [Line("To go on, run:"), Line(f"  {command}", "bold")]
        self.show([*_failures(summary), *_notes(summary), *details(summary), *_index(summary), *closing])

    def _start_stage(self, stage: str) -> None:
        self._stage = stage
        self.show([Line(stage, "dim")])

    def _count(self, result: TestResult) -> None:
        status = result.own_status or result.status  # a finding has its own line, once for all its tests
        if status.is_failure and self._done.get(result.id) is not status:
            self.show([Line(f"  {status.upper():<8} {result.id}", "red")])
        self._done[result.id] = status
        self._show_progress(result.id)

    def _show_progress(self, latest: str) -> None:
        total = max(self._planned, len(self._done))  # a runner's programs and some cases are not planned
        if self._live:
            self._live.update(printable(latest), len(self._done), total)
        elif time.monotonic() - self._last_line > PLAIN_PROGRESS_SECONDS:
            again = f", {self._repeats:,} run again" if self._repeats else ""
            self.show([Line(f"  {len(self._done):,} of {total:,} done{again}")])


def _print(text: str) -> None:
    """Print a line. A closed pipe, as after `head`, must not end the run: the reports and the exit code still count."""
    try:
        print(text, flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _escape_ci_commands(text: str) -> str:
    """Break up text in a test's output that a CI runner would take for a command."""
    is_watched = "GITHUB_ACTIONS" in os.environ or "TF_BUILD" in os.environ
    return _RUNNER_COMMAND.sub(r"\1 ", text) if is_watched else text


def details(summary: Summary) -> Iterator[Line]:
    for finding in summary.new_findings:
        yield Line("")
        yield from finding_lines(finding)
    yield from _listed("Known, from the baseline:", [f"{headline(f)}  [{f.id}]" for f in summary.findings if f.known])
    yield from _listed("Fixed ('sanrig record baseline' removes them):", list(map(known_text, summary.fixed)))
    yield from _listed(_NOT_SEEN, list(map(known_text, summary.not_seen)))
    yield from coverage.terminal_lines(summary)
    yield from _listed("Not checked:", summary.unchecked)
    if summary.set_aside:
        kinds = Counter(entry.kind for entry in summary.set_aside)
        counts = ", ".join(f"{number:,} {kind}" for kind, number in kinds.items())
        yield from (Line(""), Line(f"Set aside: {counts}. report.json has the reasons.", "yellow"))
    for problem in summary.problems:
        yield Line("")
        yield from problem_lines(problem)


def _index(summary: Summary) -> Iterator[Line]:
    """Yield one line for each finding, because the first findings have scrolled out of sight."""
    if len(summary.findings) < INDEX_FROM or not summary.new_findings:
        return
    rows = [_index_row(finding, summary) for finding in summary.findings[:MOST_INDEXED]]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield from (Line(""), Line("Index:", "bold"))
    for row, finding in zip(rows, summary.findings, strict=False):
        cells = (cell.ljust(width) for cell, width in zip(row, widths, strict=True) if width)
        yield Line(f"  {'  '.join(cells)}".rstrip(), "dim" if finding.known else "")
    yield from _more(len(summary.findings) - MOST_INDEXED)


def _index_row(finding: Finding, summary: Summary) -> tuple[str, ...]:
    state = "known" if finding.known else "new"
    place = finding.location
    return (
        finding.id,
        "" if summary.baseline is None else state,
        finding.kind,
        f"{place_text(place)} {place.function}" if place else "outside the project's code",
        tests_text(finding, 1),
    )


def _listed(title: str, texts: Sequence[str]) -> Iterator[Line]:
    if texts:
        yield from (Line(""), Line(title, "yellow"))
        yield from (Line(f"  - {text}") for text in texts[: 2 * MOST_NOTES])
        yield from _more(len(texts) - 2 * MOST_NOTES)


def problem_lines(problem: Problem) -> Iterator[Line]:
    first, _, rest = problem.message.partition("\n")
    yield Line(f"error: {first}", "bold red")
    yield from (Line(text) for text in (rest, problem.hint) if text)


def _failures(summary: Summary) -> Iterator[Line]:
    failures = [test for test in summary.tests if test.has_failed]
    for test in failures[:MOST_FAILURES]:
        yield Line("")
        title = f"{(test.own_status or test.status).upper()} {test.id} [{test.profile}]"
        yield Line(f"{title}: {test.note}" if test.note else title, "bold red")
        yield from (Line(f"  {text[:400]}") for text in test.output.strip().splitlines()[-OUTPUT_LINES:])
    yield from _more(len(failures) - MOST_FAILURES)


def _notes(summary: Summary) -> Iterator[Line]:
    noted = [test for test in summary.tests if test.note and test.status in (Status.PASSED, Status.NOT_RUN)]
    if noted:
        yield Line("")
    yield from (Line(f"{test.status.upper()} {test.id}: {test.note}", "yellow") for test in noted[:MOST_NOTES])
    yield from _more(len(noted) - MOST_NOTES)


def _more(number: int) -> list[Line]:
    return [Line(f"  and {number:,} more, in the report", "dim")] if number > 0 else []
