"""The logs of the library that refuses allocations, and telling tests from the code that they test."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sanrig.core.model import Frame
from sanrig.findings.roles import Roles
from sanrig.trials.allocations.trial_log import CallEnd, parse_trial
from sanrig.trials.protocol import frames_at, parse_log

WORDS = ("site", "module", "test", "refused", "block", "signal", "returned", "checked", "0", "ff", "-1", "zz", '"', "é")
RECORDS = st.lists(st.lists(st.sampled_from(WORDS), max_size=5).map(lambda words: f"\x1e{' '.join(words)}\n"))


def test_a_survey_names_each_sighting_by_its_test():
    log = parse_log('\x1estarted\n\x1emodule a /my lib.so\n\x1etest "t[a b]"\n\x1esite 1f malloc a00000011\n\x1esite 2')
    [sighting] = log.sightings
    assert (log.has_started, sighting.key, sighting.test) == (True, 0x1F, "t[a b]")
    assert frames_at(sighting.places, log.modules) == (Frame("/my lib.so", 0x10),)


def test_reports_are_told_apart_by_when_they_came():
    trial = parse_trial("\x1erefused new 8 a\none\n\x1ethrew\ntwo\n\x1echecked\nthree\n\x1eneeds-process\n")
    assert (trial.in_call, trial.leaks, trial.after_call) == ("one\n", "two\n", "three\n")
    assert trial.call_end is CallEnd.THREW
    assert not trial.needs_process


def test_a_fork_that_was_stopped_inside_the_call_needs_a_process():
    assert parse_trial("\x1erefused new 8 a\n\x1ewatching\n\x1eneeds-process\n").needs_process


@given(RECORDS, st.text(), st.integers(0, 200))
def test_a_damaged_log_never_claims_a_leak_check(records, noise, cut):
    text = "".join(records)[:cut] + noise
    assert len(parse_log(text).sightings) <= text.count("site")
    assert parse_trial(text).has_checked_leaks <= ("\x1echecked\n" in text)


@pytest.mark.parametrize(
    "file", ["tests/a.c", "src/unit_tests/a.c", "test1.c", "a_test.cc", "FooTest.cpp", "xmltest.cpp", "runtest.c"]
)
def test_tests_are_known_by_their_names(file):
    assert Roles().is_test_file(file)


@pytest.mark.parametrize("file", ["src/a.c", "latest.c", "contest/a.c", "src/spec.c", "/tests/project/src/a.c"])
def test_other_files_are_the_projects(file):
    assert not Roles().is_test_file(file)


def test_the_setting_overrules_names():
    roles = Roles(["harness/*", "!src/test_vectors.c"])
    assert roles.is_test_file("harness/run.c")
    assert not roles.is_test_file("src/test_vectors.c")
