"""The last sweep catches what a fault in sanrig has dropped."""

import pytest

from sanrig.core.kinds import FindingKind, SetAsideKind
from sanrig.core.model import Finding, Leak, SetAside, Status
from sanrig.core.model import TestResult as Result
from sanrig.execute.sweep import Ending, Receipt, Trail, sweep

LEAKS = "==7==ERROR: LeakSanitizer: detected memory leaks\nSUMMARY: AddressSanitizer: 8 byte(s) leaked\n"
OVERFLOW = "==7==ERROR: AddressSanitizer: heap-buffer-overflow on address 0x1\n"
LEAK, ERROR = (
    Finding("l", FindingKind.LEAK, "", None, leak=Leak(8, 1)),
    Finding("e", FindingKind.HEAP_BUFFER_OVERFLOW, "", None),
)
EXCUSE, WARNING = SetAside(SetAsideKind.SUPPRESSED, "why"), SetAside(SetAsideKind.RUNTIME_WARNING, "why")


def complaints(logs, events, receipts=None, endings=None, successors=None):
    trail = Trail()
    trail.receipts, trail.endings = receipts or {}, endings or {}
    for event in events:
        trail(event)
    return [problem.message for problem in sweep(logs, trail, successors or {})]


@pytest.mark.parametrize(
    ("text", "made", "successors", "published", "is_lost"),
    [
        (LEAKS, {"l"}, {}, [LEAK], False),
        (LEAKS, {"old"}, {"old": {"l"}}, [LEAK], False),
        (LEAKS, {"l"}, {"l": {EXCUSE}}, [EXCUSE], False),
        ("==7==WARNING: nothing much\n", set(), {}, [], False),
        (LEAKS, set(), {}, [LEAK], True),
        (LEAKS, {"l"}, {}, [], True),
        (LEAKS, {"l"}, {"l": {EXCUSE}}, [], True),
        (LEAKS, {"a"}, {"a": {"b"}, "b": {"a"}}, [LEAK], True),
        (LEAKS, {"l", "other"}, {}, [LEAK], True),
        (LEAKS + OVERFLOW, {"l"}, {}, [LEAK, ERROR], True),
        (OVERFLOW, {WARNING}, {}, [WARNING], True),
        ("<error>\n  <kind>InvalidRead</kind>", set(), {}, [], True),
    ],
)
def test_a_report_needs_a_published_successor(tmp_path, text, made, successors, published, is_lost):
    (tmp_path / "sanitizer.7").write_text(text)
    receipts = {tmp_path / "sanitizer.7": Receipt(len(text), frozenset(made))}
    assert bool(complaints(tmp_path, published, receipts, successors=successors)) == is_lost


def test_a_log_that_was_not_read_to_its_end(tmp_path):
    (tmp_path / "sanitizer.7").write_text(LEAKS * 2)
    for receipts in ({}, {tmp_path / "sanitizer.7": Receipt(len(LEAKS), frozenset({"l"}))}):
        (message,) = complaints(tmp_path, [LEAK], receipts)
        assert "never read" in message


def test_a_process_that_nobody_looked_at_or_whose_leaks_are_nowhere(tmp_path):
    (tmp_path / "processes").write_bytes(b"started 7\0/\0/a\0\x1eleaked 7\0\x1e")
    assert "never looked at" in complaints(tmp_path, [])[0]
    assert "found leaks" in complaints(tmp_path, [], {tmp_path / "processes": Receipt()})[0]


def test_a_bad_exit_needs_a_failure_or_a_reason(tmp_path):
    endings = {tmp_path: Ending("s", ("t",), "exited with code 7")}
    passed = Result("t", "p", Status.PASSED)
    assert "exited with code 7" in complaints(tmp_path, [passed, EXCUSE], endings=endings)[0]
    assert not complaints(tmp_path, [Result("t", "p", Status.FAILED)], endings=endings)
    assert not complaints(tmp_path, [passed, EXCUSE], endings=endings, successors={tmp_path: {EXCUSE}})
