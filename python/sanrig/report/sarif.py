"""Writes findings.sarif: SARIF 2.1.0, within the subset and the limits of GitHub's code scanning."""

import json
import posixpath
from pathlib import PureWindowsPath
from typing import Any
from urllib.parse import quote

from sanrig.core.errors import ExitCode
from sanrig.core.model import Finding, Frame, Stack
from sanrig.report.summary import Summary
from sanrig.report.text import frame_text, headline, printable, tests_text

MOST_RESULTS = 25_000  # GitHub refuses a file with more
_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
_HELP = "A sanitizer saw this while the tests ran. The alert names the tests, and a command that shows it again."

Json = dict[str, Any]


def render(summary: Summary) -> str:
    findings = summary.findings[:MOST_RESULTS]
    rules = {kind: number for number, kind in enumerate(sorted({finding.kind for finding in findings}))}
    run = {
        "tool": {"driver": {"name": "sanrig", "rules": [_rule(kind) for kind in rules]}},
        "invocations": [_invocation(summary)],
        "results": [_result(finding, rules[finding.kind], summary) for finding in findings],
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}) + "\n"


def repository_path(file: str, folder: str) -> str | None:
    """Return a file's path from the repository's root, or None if it lies outside."""
    path = posixpath.normpath(posixpath.join(folder, file))
    return None if PureWindowsPath(file).anchor or path.startswith("../") else path


def _rule(kind: str) -> Json:
    return {
        "id": kind,
        "shortDescription": {"text": kind},
        "fullDescription": {"text": f"A sanitizer's report of the kind {kind}."},
        "help": {"text": _HELP},
        "defaultConfiguration": {"level": "error"},
        "properties": {"tags": ["sanitizer"], "precision": "very-high"},
    }


def _invocation(summary: Summary) -> Json:
    notes = [*(("error", p.message) for p in summary.problems), *(("note", text) for text in summary.unchecked)]
    return {
        # GitHub refuses the results of an unsuccessful run. That keeps its alerts open, but must not hide new ones.
        "executionSuccessful": summary.exit_code not in (ExitCode.CANNOT_VOUCH, ExitCode.INTERRUPTED),
        "exitCode": summary.exit_code,
        "toolExecutionNotifications": [{"level": level, "message": _message(text)} for level, text in notes],
    }


def _result(finding: Finding, rule: int, summary: Summary) -> Json:
    tests = f"Tests: {tests_text(finding)}" if finding.tests else ""
    command = f"Reproduce: {finding.reproduce}" if finding.reproduce else ""
    result = {
        "ruleId": finding.kind,
        "ruleIndex": rule,
        "level": "warning" if finding.known else "error",
        "message": _message(
            "\n".join(filter(None, [headline(finding), finding.summary, finding.note, tests, command]))
        ),
        "locations": [_place(finding, summary.folder)],
        "partialFingerprints": {
            "primaryLocationLineHash": f"{finding.id}:1",  # the only one that GitHub reads
            "sanrigFinding/v1": next(iter(finding.v1_ids), finding.id),
            "sanrigFinding/v2": finding.id,
        },
        "stacks": [_stack(stack, summary.folder) for stack in dict.fromkeys(finding.stacks)],
        "properties": {"profiles": finding.profiles},
    }
    # GitHub shows no stacks, but it lets the reader step through flows.
    own_stacks = [stack for stack in finding.stacks if any(frame.in_project for frame in stack.frames)]
    if own_stacks:
        result["codeFlows"] = [_flow(stack, summary.folder) for stack in own_stacks]
    if summary.baseline is not None:
        result["baselineState"] = "unchanged" if finding.known else "new"
    return result


def _place(finding: Finding, folder: str) -> Json:
    """Return a finding's location. GitHub refuses a result with no file, so the project's folder stands in for none."""
    if place := finding.location:
        return {"physicalLocation": _physical(place.file, place.line, folder)}
    return {"physicalLocation": _physical(".", 1, folder)}


def _stack(stack: Stack, folder: str) -> Json:
    frames = [{"location": _location(frame, folder)} for frame in stack.frames]
    return {"message": _message(stack.title or "stack"), "frames": frames}


def _flow(stack: Stack, folder: str) -> Json:
    steps = [{"location": _location(frame, folder)} for frame in reversed(stack.frames) if frame.in_project]
    return {"message": _message(stack.title or "stack"), "threadFlows": [{"locations": steps}]}


def _location(frame: Frame, folder: str) -> Json:
    physical = {"physicalLocation": _physical(frame.file, frame.line, folder)} if frame.in_project else {}
    return {"message": _message(frame_text(frame) or "?"), **physical}


def _physical(file: str, line: int, folder: str) -> Json:
    path = repository_path(file, folder)
    absolute = printable(file).replace("\\", "/").lstrip("/")
    uri = quote(printable(path)) if path else "file:///" + quote(absolute, "/:")
    return {"artifactLocation": {"uri": uri}, "region": {"startLine": max(line, 1)}}


def _message(text: str) -> Json:
    """Escape a message. In SARIF's plain text, brackets make links and braces make placeholders."""
    return {"text": printable(text).replace("](", "] (").replace("{", "{{").replace("}", "}}")}
