"""Kinds are enums, and still hold the names that only a checker or another version knows."""

import json

import pytest

from sanrig.checkers.logs.sanitizer_reports import parse
from sanrig.core.kinds import FindingKind, SetAsideKind, StackKind
from sanrig.core.model import Finding, SetAside
from sanrig.core.validation import Malformed
from sanrig.report import json_file
from sanrig.report.reading import parse_report
from sanrig.report.summary import Summary

REPORT = """==1==ERROR: AddressSanitizer: heap-novel-misuse on address 0x602000000010
READ of size 4 at 0x602000000010 thread T0
    #0 0x1 in use /src/a.c:3
0x602000000010 is located 20 bytes after 4-byte region [0x602000000000,0x602000000004)
freed by thread T0 here:
    #0 0x2 in drop /src/a.c:2
previously allocated by thread T0 here:
    #0 0x3 in make /src/a.c:1
"""


def test_a_new_kind_of_report_is_classified_by_its_name():
    [report] = parse(REPORT)
    assert (report.kind, report.kind.is_fatal, report.kind.is_race) == ("heap-novel-misuse", True, False)
    assert [stack.kind for stack in report.stacks] == [StackKind.OTHER, StackKind.FREED, StackKind.ALLOCATED]
    assert report.distance == 20


def test_unlisted_kinds_survive_a_stored_report():
    [report] = parse(REPORT)
    findings = (Finding("a", report.kind, "", None, report.stacks), Finding("b", FindingKind.LEAK, "", None))
    summary = Summary(findings=findings, set_aside=(SetAside(SetAsideKind("from-a-later-version"), "why"),))
    text = json_file.render(summary)
    assert list(json.loads(text)["findings"][0]["stacks"][0]) == ["title", "frames"]

    stored = parse_report(text)
    assert (stored.findings, stored.set_aside) == (summary.findings, summary.set_aside)
    assert stored.findings[0].kind.is_fatal
    assert stored.findings[1].kind is FindingKind.LEAK
    with pytest.raises(Malformed):
        parse_report(text.replace('"kind": "leak"', '"kind": 7'))
