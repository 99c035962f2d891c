from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sanrig.core.process.resources import default_workers, usable_cores
from sanrig.engine.narrowing import smallest_sequence
from sanrig.engine.planning.history import History
from sanrig.engine.planning.shards import WORTH_A_PROCESS, Policy, plan
from sanrig.frameworks import suite as model
from sanrig.frameworks.gtest import GoogleTest


def suite_of(count):
    tests = tuple(model.Test(f"t{n}", f"S{n // 7}.t{n}", f"S{n // 7}") for n in range(count))
    return model.Suite("suite", tests, ("program",), Path(), framework=GoogleTest(), together=True)


@given(st.lists(st.floats(0, 3), min_size=1, max_size=200), st.integers(1, 16))
def test_shards_hold_each_test_once_and_in_order(seconds, workers):
    suite = suite_of(len(seconds))
    shards = plan([suite], History({f"t{n}": s for n, s in enumerate(seconds)}), Policy(workers))
    numbers = [[suite.tests.index(test) for test in shard.tests] for shard in shards]
    assert sorted(n for shard in numbers for n in shard) == list(range(len(seconds)))
    assert all(shard == sorted(shard) for shard in numbers)


def test_short_tests_share_one_process():
    suite = suite_of(500)
    assert len(plan([suite], History({test.id: 0.0001 for test in suite.tests}), Policy(8))) == 1


@pytest.mark.parametrize("shards_worth", [2.1, 2.5, 3, 3.9])
def test_no_worker_is_left_with_a_shard_of_its_own_at_the_end(shards_worth):
    suite = suite_of(500)
    each = shards_worth * WORTH_A_PROCESS * suite.framework.start_seconds / 500
    first, second = plan([suite], History({test.id: each for test in suite.tests}), Policy(2))
    assert len(first.tests) - len(second.tests) <= 2


def test_dear_processes_are_fewer_and_still_share_the_work():
    suite = suite_of(500)
    seconds = {test.id: 0.1 for test in suite.tests}
    assert len(plan([suite], History(seconds), Policy(2))) > 4
    shards = plan([suite], History(seconds, overheads={"suite": 9}), Policy(2))
    assert [round(shard.seconds) for shard in shards] == [25, 25]


def test_the_last_failed_starts_first_and_then_the_longest():
    suite = suite_of(40)
    history = History({test.id: 0.5 for test in suite.tests} | {"t39": 60}, failed={"t20"})
    first, second, *_ = plan([suite], history, Policy(2))
    assert "t20" in [test.id for test in first.tests]
    assert [test.id for test in second.tests] == ["t39"]


def fewest(tests, shows):
    search, shown = smallest_sequence(tests), None
    with suppress(StopIteration):
        trial = next(search)
        while True:
            shown = trial if shows(trial) else shown
            trial = search.send(shows(trial))
    return shown


@given(st.sets(st.integers(0, 99), min_size=1, max_size=5))
def test_the_smallest_sequence_is_exactly_what_is_needed(needed):
    assert list(fewest(range(100), lambda tests: needed <= set(tests))) == sorted(needed)


def test_what_does_not_come_back_has_no_sequence():
    assert fewest(range(9), lambda tests: False) is None


def test_a_containers_limits_bound_the_workers(tmp_path):
    (tmp_path / "cpu.max").write_text("50000 100000\n")
    assert usable_cores(tmp_path) == 1
    (tmp_path / "cpu.max").write_text("max 100000\n")
    (tmp_path / "memory.max").write_text(f"{1 << 30}\n")
    assert default_workers(1000, tmp_path) == 1


def test_a_damaged_history_is_an_empty_one():
    assert History.from_json({"seconds": {"a": "x"}}) == History.from_json(None) == History()
