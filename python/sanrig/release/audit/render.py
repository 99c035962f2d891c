"""Renders an audit as text or JSON."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import groupby
from operator import attrgetter

from sanrig.release.audit.check import Audit, Violation
from sanrig.release.audit.rules import RULES

_FORMATS = {"elf": "ELF", "pe": "PE", "macho": "Mach-O"}
_MOST_FILES = 5


def render(audit: Audit, *, verbose: bool = False) -> str:
    """Render the rules that fired, then a summary. `verbose` adds every file, what was waived and what passed."""
    by_rule = groupby(audit.violations, attrgetter("rule"))
    paragraphs = [list(_fired(list(violations), verbose)) for _, violations in by_rule]
    paragraphs.append(list(_quiet_results(audit)) if verbose else [])
    paragraphs.append(
        [
            *(f"error: {problem}" for problem in audit.unreadable),
            *(f"note: found no program or library in {path}" for path in audit.without_binaries),
            *_summary(audit),
        ]
    )
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)


def render_json(audit: Audit) -> str:
    return json.dumps({"schema": 1, **asdict(audit)}, indent=2)


def render_rules() -> str:
    return "\n\n".join(
        "\n".join(
            [f"{rule.name}: {rule.title}", f"  why: {rule.reason}"]
            + [f"  fix ({_FORMATS[format]}): {remedy}" for format, remedy in rule.remedies.items()]
        )
        for rule in RULES.values()
    )


def _fired(violations: Sequence[Violation], verbose: bool) -> Iterator[str]:
    rule = RULES[violations[0].rule]
    yield f"{rule.name}: {rule.title}"
    for wheel, inside in groupby(violations, attrgetter("wheel")):
        lines = _shortened([_where(violation) for violation in inside], verbose)
        if wheel:
            lines = [f"in {wheel}:", *(f"  {line.removeprefix(wheel + '/')}" for line in lines)]
        yield from (f"    {line}" for line in lines)
    yield f"  why: {rule.reason}"
    yield from (f"  fix: {remedy}" for remedy in dict.fromkeys(violation.remedy for violation in violations))


def _shortened(lines: list[str], verbose: bool) -> list[str]:
    if verbose or len(lines) <= _MOST_FILES + 1:
        return lines
    return [*lines[:_MOST_FILES], f"and {len(lines) - _MOST_FILES} more (sanrig audit --verbose lists them)"]


def _where(violation: Violation) -> str:
    return f"{violation.file}: {violation.detail}" if violation.detail else violation.file


def _quiet_results(audit: Audit) -> Iterator[str]:
    fired = {violation.rule for violation in audit.violations + audit.waived}
    yield from (f"read    {file}" for file in audit.files)
    yield from (f"waived  {violation.rule}: {_where(violation)}" for violation in audit.waived)
    yield from (f"passed  {rule}" for rule in audit.rules if rule not in fired)


def _summary(audit: Audit) -> Iterator[str]:
    if not audit.files:
        yield "Audit: no program or library was read, so nothing was checked."
        return
    counts = [_count(len(audit.violations), "violation", "violations")]
    if audit.waived:
        counts.append(f"{len(audit.waived)} waived")
    if audit.unreadable:
        counts.append(_count(len(audit.unreadable), "unreadable file", "unreadable files"))
    yield f"Audit of {_count(len(audit.files), 'binary', 'binaries')}: {', '.join(counts)}."
    if audit.violations:
        yield 'To accept one, add "RULE" or "RULE:FILE-GLOB" to audit.waive in the settings.'


def _count(number: int, one: str, many: str) -> str:
    return f"{number or 'no'} {one if number == 1 else many}"
