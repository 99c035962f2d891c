"""Writes index.html: a fixed page, with the report in it as JSON. Its script only ever shows that as text."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from sanrig.core.events import Chart
from sanrig.core.model import Finding, Status, TestResult
from sanrig.report import coverage
from sanrig.report.summary import Summary
from sanrig.report.text import frame_text, known_text, outcome, printable, program_text, tally, why_new

ASSETS = Path(__file__).with_name("assets")
OUTPUT_BUDGET = 8 << 20  # for all tests together; report.json has the rest
_LEFT_OUT = "Too many tests went wrong for this page to hold all their output. It is in report.json."


def render(summary: Summary) -> str:
    page, style, script = ((ASSETS / f"page.{kind}").read_text(encoding="utf-8") for kind in ("html", "css", "js"))
    script += "".join((ASSETS / name).read_text(encoding="utf-8") for name in ("coverage.js", "growth.js"))
    # With no "<" in it, the data can neither end its element nor open a comment.
    data = json.dumps(_data(summary), separators=(",", ":")).replace("<", "\\u003c")
    return page.replace("/*style*/", style).replace("/*script*/", script).replace("/*data*/", data)


def _data(summary: Summary) -> dict[str, Any]:
    return {
        "exitCode": summary.exit_code,
        "outcome": outcome(summary),
        "tally": tally(summary),
        "seconds": summary.seconds,
        "hasBaseline": summary.baseline is not None,
        "problems": [[printable(problem.message), problem.hint] for problem in summary.problems],
        "unchecked": summary.unchecked,
        "findings": [_finding(finding) for finding in summary.findings],
        "fixed": [known_text(entry) for entry in summary.fixed],
        "notSeen": [known_text(entry) for entry in summary.not_seen],
        "setAside": [[e.kind, printable(e.reason), e.profile, e.tests] for e in summary.set_aside],
        "coverage": coverage.page_data(summary),
        "charts": [asdict(statement) for statement in summary.statements if isinstance(statement, Chart)],
        "tests": _tests(summary),
        "shards": [
            [s.machine, s.worker, s.profile, s.suite, s.tests, round(s.start, 3), round(s.end, 3), s.log]
            for s in summary.spans
        ],
    }


def _finding(finding: Finding) -> dict[str, Any]:
    place, excerpt = finding.location, finding.excerpt
    copied = ("id", "kind", "summary", "note", "known", "tests", "profiles", "reproduce")
    return {name: getattr(finding, name) for name in copied} | {
        "whyNew": printable(why_new(finding)),
        "program": printable(program_text(finding)),
        "place": place and [place.file, place.line, place.function],
        "excerpt": excerpt and list(enumerate(excerpt.lines, excerpt.first_line)),
        "stacks": [[s.title, [[frame_text(f), f.in_project] for f in s.frames]] for s in finding.stacks],
    }


def _tests(summary: Summary) -> list[list[Any]]:
    rows, budget = [], OUTPUT_BUDGET
    numbers = {finding.id: number for number, finding in enumerate(summary.findings)}
    for test in summary.tests:
        row = [test.id, test.profile, _status(test), round(test.seconds, 3)]
        found = [numbers[finding.id] for finding in summary.findings_of(test)]
        if test.note or test.output or found:
            budget -= len(test.output)
            output = printable(test.output) if budget >= 0 or not test.output else _LEFT_OUT
            row += [test.note, output, found]
        rows.append(row)
    return rows


def _status(test: TestResult) -> str:
    if test.known:
        return (test.own_status or Status.FAILED) if test.has_failed else "known"
    return "flaky" if test.flaky else test.status
