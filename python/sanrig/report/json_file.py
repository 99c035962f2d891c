"""Writes report.json. docs/reports.md describes it."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from sanrig.core.events import STATEMENT_TYPES
from sanrig.core.model import Finding, Span, TestResult
from sanrig.report import coverage
from sanrig.report.summary import Summary

SCHEMA = 1
_TYPE_NAMES = {kind: name for name, kind in STATEMENT_TYPES.items()}


def render(summary: Summary) -> str:
    head = {
        "schema": SCHEMA,
        "exit_code": summary.exit_code,
        "interrupted": summary.interrupted,
        "seconds": round(summary.seconds, 3),
        "folder": summary.folder,
        "merged_from": summary.merged_from,
    }
    lists: dict[str, Iterable[object]] = {
        "problems": map(asdict, summary.problems),
        "unchecked": [*summary.unchecked, *(problem.message for problem in summary.problems)],
        "findings": map(_finding, summary.findings),
        "set_aside": map(asdict, summary.set_aside),
        "fixed": map(asdict, summary.fixed),
        "not_seen": map(asdict, summary.not_seen),
        "coverage": coverage.overview(summary),
        "tests": map(_test, summary.tests),
        "shards": map(_shard, summary.spans),
        "statements": ({"type": _TYPE_NAMES[type(item)], **asdict(item)} for item in summary.statements),
    }
    if summary.baseline is not None:
        lists["baseline"] = map(asdict, summary.baseline.entries)
        lists["baseline_tests"] = summary.baseline.tests
    # One item a line reads well, and is many times quicker to write than indented JSON.
    parts = [f'"{key}": {json.dumps(value)}' for key, value in head.items()]
    parts += [
        f'"{key}": [{",".join(chr(10) + "  " + json.dumps(item) for item in items)}]' for key, items in lists.items()
    ]
    return "{" + ",\n ".join(parts) + "}\n"


def _finding(finding: Finding) -> dict[str, Any]:
    values = asdict(finding)
    for stack in values["stacks"]:
        del stack["kind"]
    return values


def _test(test: TestResult) -> dict[str, Any]:
    optional = {name: getattr(test, name) for name in ("note", "output", "flaky", "own_status", "known")}
    required = {"id": test.id, "profile": test.profile, "status": test.status, "seconds": round(test.seconds, 4)}
    return required | {key: value for key, value in optional.items() if value}


def _shard(span: Span) -> dict[str, Any]:
    values = {name: getattr(span, name) for name in Span.__slots__}
    return values | {"start": round(span.start, 4), "end": round(span.end, 4)}
