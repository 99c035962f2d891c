"""Reads a report.json back."""

from pathlib import Path
from typing import Any

from sanrig.core import files
from sanrig.core.errors import CannotVouch, UsageError
from sanrig.core.events import STATEMENT_TYPES, Share, Statement
from sanrig.core.frozen import frozen
from sanrig.core.model import Baseline, Finding, KnownFinding, SetAside, Span, TestResult
from sanrig.core.validation import Malformed, load_versioned, restore
from sanrig.report.json_file import SCHEMA
from sanrig.report.summary import Summary
from sanrig.settings.request import MOST_PARTITIONS

REPORT_LIMIT = 1 << 30
_HINT = "Fetch that report again, or run its job again."


@frozen
class _Stored:
    tests: tuple[TestResult, ...]
    findings: tuple[Finding, ...]
    statements: tuple[dict[str, Any], ...]
    shards: tuple[Span, ...]
    seconds: float
    interrupted: bool
    folder: str = ""
    baseline: tuple[KnownFinding, ...] | None = None
    baseline_tests: tuple[str, ...] = ()
    set_aside: tuple[SetAside, ...] = ()
    merged_from: tuple[str, ...] = ()


def read_report(folder: Path) -> Summary:
    """Read the report in a folder. What follows from the baseline is left for `baseline.apply` to work out again."""
    path = folder / "report.json"
    if not path.is_file():
        raise CannotVouch(f"There is no report.json in {folder}.", "Check the path, and that its run has finished.")
    if path.stat().st_size > REPORT_LIMIT:
        raise CannotVouch(f"{path} is larger than the limit of {REPORT_LIMIT >> 30} GiB.", "Use more partitions.")
    try:
        return parse_report(files.read_user_text(path, path.stat().st_size))
    except UsageError as error:
        raise CannotVouch(error.message, _HINT) from error
    except Malformed as error:
        raise CannotVouch(f"{path} is not a report that this sanrig can read: {error}.", _HINT) from error


def parse_report(text: str) -> Summary:
    data = load_versioned(text, "schema", SCHEMA)
    stored = restore(data, _Stored)
    return Summary(
        tests=stored.tests,
        findings=stored.findings,
        statements=tuple(map(_statement, stored.statements)),
        spans=stored.shards,
        seconds=stored.seconds,
        interrupted=stored.interrupted,
        baseline=None if stored.baseline is None else Baseline(stored.baseline, stored.baseline_tests),
        folder=stored.folder,
        set_aside=stored.set_aside,
        merged_from=stored.merged_from,
    )


def _statement(data: dict[str, Any]) -> Statement:
    kind = STATEMENT_TYPES.get(str(data.get("type")))
    if not kind:
        raise Malformed(f"{data.get('type')!r:.40} is not a type of statement")
    statement: Statement = restore(data, kind)
    if isinstance(statement, Share) and not 1 <= statement.number <= statement.total <= MOST_PARTITIONS:
        raise Malformed(f"{statement.number}/{statement.total} is not a partition")
    return statement
