"""Pairing the references that calls take with their releases."""

import json

from hypothesis import given
from hypothesis import strategies as st

from sanrig.checkers.logs.leak_log import parse_python_leaks, unchecked_in_python
from sanrig.inside.leaks.blame import Change, ExtensionCall, culprits, history_stacks


def call(function, *changes, returned=0, stored=0):
    """Each change is a line's number, negative for a release."""
    made = [Change(1 if line > 0 else -1, ("ext", abs(line)), (("ext", abs(line)),)) for line in changes]
    return ExtensionCall(("ext", function), (), made, sum(change.amount for change in made), returned, stored)


def blamed(calls, drift, **options):
    return [(each.kind, each.stack[0][1]) for each in culprits(calls, drift, **options)]


INNOCENT = [call(10, 11, returned=1), call(20, 21, -21), call(30, 31, stored=1), call(40, -41, stored=-1)]


@given(st.lists(st.sampled_from(INNOCENT)), st.lists(st.sampled_from(INNOCENT)))
def test_balanced_calls_never_take_the_blame(before, after):
    assert blamed([*before, call(50, 51, 52, -53), *after], 1) == [("TAKEN_AT", 51)]
    assert blamed([*before, call(50, returned=1), *after], -1) == [("RETURNED_BY", 50)]
    assert blamed([*before, *after], 1) == []


def test_a_line_releases_what_it_took_itself():
    assert blamed([call(10, 11, 12, -11)], 1) == [("TAKEN_AT", 12)]


def test_the_last_release_is_the_one_too_many():
    assert blamed([call(10, 11, -12, -13)], -1) == [("RELEASED_AT", 13)]


def test_a_dropped_pointer_leads_back_to_the_line_that_stored_it():
    calls = [call(10, 11, stored=1), call(20, stored=-1)]
    assert blamed(calls, 1) == [("TAKEN_AT", 11)]
    assert [stack.title for stack in history_stacks(calls)] == [
        "history: taken at",
        "history: dropped without a release by",
    ]


def test_two_bugs_with_one_object_are_both_named():
    assert blamed([call(10, 11), call(20, 21)], 2) == [("TAKEN_AT", 11), ("TAKEN_AT", 21)]


def test_a_busy_object_needs_an_exact_account():
    assert blamed([call(10, 11)], 5, must_match=True) == []


@given(st.integers(0, 400))
def test_a_log_that_breaks_off_keeps_its_whole_lines(length):
    record = {"kind": "reference-leak", "test": "t", "evidence": "certain", "stacks": [], "python": [], "note": ""}
    lines = [json.dumps(each) for each in ({"owes_check": True}, record, {"owes_check": False})]
    text = "\n".join(lines)[:length]
    assert len(list(parse_python_leaks(text))) == (lines[1] in text)
    assert bool(unchecked_in_python(text)) == (lines[0] in text and lines[2] not in text)
