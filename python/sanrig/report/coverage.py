"""Adds up the coverage of partitions and profiles, and says what never ran. Pure.

A line has run or has not: sanrig runs a test again whenever it needs to, so counts would mean nothing.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

from sanrig.core.events import FileCoverage, FunctionCoverage
from sanrig.report.summary import Summary
from sanrig.report.text import Line, count

MOST_NAMED = 8


def merged(parts: Iterable[FileCoverage]) -> list[FileCoverage]:
    """Merge the parts into one for each file, in which whatever ran in any part has run."""
    by_file = defaultdict(list)
    for part in parts:
        by_file[part.file].append(part)
    return [_union(by_file[file]) for file in sorted(by_file)]


def _union(parts: Sequence[FileCoverage]) -> FileCoverage:
    ran = {line for part in parts for line in part.ran}
    missed = {line for part in parts for line in part.missed} - ran
    functions: dict[int, FunctionCoverage] = {}  # by line, so that a template's instances are one
    for function in sorted((each for part in parts for each in part.functions), key=lambda f: (f.ran, f.name)):
        functions[function.line] = function
    in_order = tuple(functions[line] for line in sorted(functions))
    return FileCoverage(parts[0].profile, parts[0].file, tuple(sorted(ran)), tuple(sorted(missed)), in_order)


def files_of(summary: Summary, profile: str | None = None) -> list[FileCoverage]:
    parts = (statement for statement in summary.statements if isinstance(statement, FileCoverage))
    return merged(part for part in parts if profile in (None, part.profile) and (part.ran or part.missed))


def _profiles(summary: Summary) -> list[str]:
    return sorted({statement.profile for statement in summary.statements if isinstance(statement, FileCoverage)})


def totals(files: Sequence[FileCoverage]) -> tuple[int, int]:
    """Count the lines that ran, and all lines."""
    ran = sum(len(file.ran) for file in files)
    return ran, ran + sum(len(file.missed) for file in files)


def percent(ran: int, total: int) -> str:
    """Format a percentage. It is rounded down, so that 100% means every line."""
    return f"{ran * 1000 // max(total, 1) / 10:g}%"


def overview(summary: Summary) -> list[dict[str, Any]]:
    """Return the entries for report.json, one for each profile."""
    return [_overview(profile, files_of(summary, profile)) for profile in _profiles(summary)]


def _overview(profile: str, files: Sequence[FileCoverage]) -> dict[str, Any]:
    ran, total = totals(files)
    return {
        "profile": profile,
        "lines": total,
        "lines_run": ran,
        "files_never_run": [file.file for file in files if not file.ran],
        "functions_never_run": [
            {"file": file.file, "line": function.line, "function": function.name}
            for file in files
            for function in file.functions
            if not function.ran
        ],
    }


def terminal_lines(summary: Summary) -> Iterator[Line]:
    for entry in overview(summary):
        ran, total, files = entry["lines_run"], entry["lines"], entry["files_never_run"]
        yield Line("")
        yield Line(f"Coverage: {percent(ran, total)} of {count(total, 'line')} ran under {entry['profile']}.", "yellow")
        functions = [each for each in entry["functions_never_run"] if each["file"] not in files]
        yield from _named("Files that never ran", files)
        yield from _named("Functions that never ran", ["{function} ({file}:{line})".format(**f) for f in functions])


def _named(title: str, names: Sequence[str]) -> Iterator[Line]:
    more = f", and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
    if names:
        yield Line(f"  {title}: {', '.join(names[:MOST_NAMED])}{more}")


def page_data(summary: Summary) -> list[dict[str, Any]]:
    """Return the data for `assets/coverage.js`. The files with the most missed lines come first."""
    views = []
    for profile in _profiles(summary):
        files = sorted(files_of(summary, profile), key=lambda file: -len(file.missed))
        ran, total = totals(files)
        heading = f"{percent(ran, total)} of {count(total, 'line')} ran under {profile}"
        views.append({"heading": heading, "files": list(map(_page_file, files))})
    return views


def _page_file(file: FileCoverage) -> dict[str, Any]:
    ran, total = totals([file])
    return {
        "file": file.file,
        "ran": ran,
        "lines": total,
        "percent": percent(ran, total),
        "gaps": gaps(file),
        "functions": [[function.name, function.line] for function in file.functions if not function.ran],
    }


def gaps(file: FileCoverage) -> list[str]:
    """Return the ranges of lines in which nothing ran, such as "12-19"."""
    missed, stretches = set(file.missed), []
    for is_missed, group in groupby(sorted([*file.ran, *missed]), key=missed.__contains__):
        first, *rest = group
        if is_missed:
            stretches.append(f"{first}-{rest[-1]}" if rest else str(first))
    return stretches
