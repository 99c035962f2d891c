"""Every machine comes to the same deal, and together they run every test."""

import json
import random
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sanrig.core import model
from sanrig.core.errors import UsageError
from sanrig.core.events import Share
from sanrig.engine.planning.partition import SMALL_FIXTURE, partition_tests
from sanrig.engine.planning.selection import narrow
from sanrig.frameworks import suite
from sanrig.report import timings
from sanrig.report.summary import Summary
from sanrig.settings import Partition


def plain(name, **rules):
    sets = {key: frozenset([value]) for key, value in rules.items()}
    return suite.Suite(name, (suite.Test(name),), ("program",), Path(), suite.Rules(**sets))


def cases(name, groups):
    tests = tuple(suite.Test(f"{name}::{g}.{n}", "", str(g)) for g, size in enumerate(groups) for n in range(size))
    return suite.Suite(name, tests, ("program",), Path())


def ids(suites):
    return [test.id for one in suites for test in one.tests]


@given(st.lists(st.lists(st.integers(1, 30), min_size=1, max_size=5), max_size=5), st.integers(1, 12), st.integers())
def test_each_test_is_dealt_once_whatever_the_order_of_discovery(shapes, machines, seed):
    suites, chance = [cases(f"s{number}", groups) for number, groups in enumerate(shapes)], random.Random(seed)
    seconds = {name: chance.expovariate(1) for name in ids(suites) if chance.random() < 0.9}
    hands = partition_tests(suites, machines, seconds)
    assert sorted(name for hand in hands for name in hand) == sorted(ids(suites))
    assert sum(map(bool, hands)) == min(machines, len(ids(suites)))
    assert partition_tests(chance.sample(suites, len(suites)), machines, seconds) == hands


def test_timings_balance_what_counting_would_not():
    suites = [plain(f"t{number}") for number in range(10)]
    hands = partition_tests(suites, 2, dict.fromkeys(ids(suites), 1.0) | {"t3": 9.0})
    assert sorted(hands, key=len) == [{"t3"}, set(ids(suites)) - {"t3"}]


def test_a_small_fixture_and_depends_stay_on_one_machine():
    fixture = [
        plain("up", fixtures_setup="f"),
        plain("down", fixtures_cleanup="f"),
        plain("use", fixtures_required="f"),
    ]
    hands = partition_tests([*fixture, plain("first"), plain("second", after="first"), plain("free")], 3, {})
    assert sorted(map(sorted, hands)) == [["down", "up", "use"], ["first", "second"], ["free"]]


def test_a_large_fixture_is_set_up_on_each_machine():
    users = [plain(f"use{number}", fixtures_required="f") for number in range(SMALL_FIXTURE + 4)]
    suites = [plain("up", fixtures_setup="f"), *users, plain("down", fixtures_cleanup="f")]
    for hand in partition_tests(suites, 3, {}):
        taken = ids(narrow(suites, lambda _, test, hand=hand: test.id in hand))
        assert (taken[0], taken[-1], len(taken)) == ("up", "down", len(users) // 3 + 2)


def slurm(**values):
    return {f"SLURM_ARRAY_TASK_{name}": str(value) for name, value in values.items()}


GITLAB = {"CI_NODE_INDEX": "2", "CI_NODE_TOTAL": "3"}
AZURE = {"SYSTEM_JOBPOSITIONINPHASE": "1", "SYSTEM_TOTALJOBSINPHASE": "4"}


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ({}, None),
        (GITLAB | {"CI_JOB_NAME": "test 2/3"}, (2, 3)),
        (GITLAB | {"CI_JOB_NAME": "test: [gcc, asan]"}, None),
        ({"CI_NODE_TOTAL": "1"}, None),
        (AZURE | {"SYSTEM_PARALLELEXECUTIONTYPE": "MultiMachine"}, (1, 4)),
        (AZURE | {"SYSTEM_PARALLELEXECUTIONTYPE": "MultiConfiguration"}, None),
        (slurm(ID=0, MIN=0, MAX=7, COUNT=8), (1, 8)),
        (slurm(ID=9, MIN=1, MAX=13, COUNT=4, STEP=4), (3, 4)),
    ],
)
def test_the_partition_comes_from_the_environment(env, expected):
    assert Partition.from_environment(env) == expected


@pytest.mark.parametrize("env", [slurm(ID=3, MIN=1, MAX=9, COUNT=3), slurm(ID=1), GITLAB | {"CI_NODE_INDEX": "0"}])
def test_an_environment_that_makes_no_sense_is_refused(env):
    with pytest.raises(UsageError):
        Partition.from_environment(env)


@pytest.mark.parametrize("text", ["0/3", "4/3", "3", "1/99999"])
def test_a_wrong_partition_is_a_usage_error(project, text):
    assert "such as 2/4" in project.copy("ring").test("--partition", text).expect(2).output


def test_recorded_timings_change_the_deal(ring):
    names = set(ring.test().expect(3).statuses)
    ring.sanrig("record", "timings").expect(0)
    path = ring.path / "sanrig-timings.json"
    stored = json.loads(path.read_text())
    assert (stored["version"], set(stored["seconds"]["asan"])) == (1, names)
    stored["seconds"]["asan"]["wraps"] = 600
    path.write_text(json.dumps(stored), encoding="utf-16")
    job = {"CI_NODE_INDEX": "1", "CI_NODE_TOTAL": "2"}
    assert set(ring.test(env=job | slurm(ID=1, MIN=1, MAX=2, COUNT=2)).expect(3).statuses) == names
    alone = ring.test("--partition", "auto", env=job).expect(0)
    assert alone.statuses == {"wraps": "passed"}
    assert "outside partition 1/2" in alone.unchecked
    assert set(ring.test("--partition", "2/2").expect(3).statuses) == names - {"wraps"}


@pytest.mark.parametrize("text", ["[]", '{"version": 2}', '{"version": 1, "seconds": {"asan": {"wraps": "slow"}}}'])
def test_a_damaged_timings_file_is_named(ring, text):
    run = ring.write({"sanrig-timings.json": text}).test("--partition", "1/2").expect(2)
    assert "sanrig-timings.json is not a timings file" in run.output


def test_one_partition_of_two_profiles_keeps_the_other_partitions_timings():
    shares = tuple(Share(profile, "gcc", 1, 2) for profile in ("asan", "tsan"))
    summary = Summary(tests=(model.TestResult("here", "asan", model.Status.PASSED, 2),), statements=shares)
    assert timings.updated(summary, {"asan": {"there": 1}})["asan"] == {"here": 2, "there": 1}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_any_editors_timings_read_the_same(tmp_path, encoding):
    seconds = {"asan": {"größe": 0.5}}
    text = timings.render(seconds).replace("\\u00f6", "ö").replace("\n", " \n\n")
    (tmp_path / "saved").write_text(text, encoding=encoding, newline="\r\n")
    assert timings.read_timings(tmp_path / "saved") == seconds


def test_a_timings_file_that_was_named_has_to_exist(ring):
    assert "lost.json" in ring.test("--partition", "1/2", "--timings", "lost.json").expect(2).output
