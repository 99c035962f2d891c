import multiprocessing
import subprocess
import sys
import time

import pytest
from planted import counts

SETTINGS = {"key": [1]}
ITEM = object()
OWNERS = [ITEM, counts.Hasty] * 100


class Thing:
    def method(self):
        pass


def test_type_is_kept():
    counts.Careless()


def test_type_is_kept_by_garbage():
    cycle = [counts.Careless()]
    cycle.append(cycle)


def test_type_is_released_twice():
    counts.Hasty()


def test_item_of_a_global():
    counts.look_up(SETTINGS)


def test_between_innocent_calls():
    item = counts.identity(Thing())
    wrapped = counts.wrap(item)
    assert counts.pair(item)[0] is wrapped[0]


def test_result_of_a_getter():
    counts.has_key(SETTINGS)


def test_result_of_two_getters():
    counts.has_first([Thing()])


def test_constant():
    counts.keep_constant(2.5)


@pytest.mark.parametrize("value", [["a parameter"]])
def test_parameter(value):
    counts.keep_parameter(value)


def test_one_line_with_a_constant():
    counts.keep_either(3.5)


def test_one_line_with_a_new_object():
    counts.keep_either([])


def test_object_of_the_project():
    counts.keep_made_here(counts.make(None))


def test_true():
    counts.keep_true(None)


def test_exception_type():
    with pytest.raises(counts.Error):
        counts.raise_error(None)


def test_bound_method():
    counts.lose_method(Thing())


def test_member_outlives_its_owner():
    counts.Forgetful().put(Thing())


def test_member_is_overwritten():
    box = counts.Box()
    box.overwrite(Thing())
    box.overwrite(Thing())


def test_borrowed_survivor():
    assert counts.first(OWNERS) is ITEM


def test_borrowed_newcomer():
    items = [Thing()]
    counts.last(items)


def test_borrowed_by_a_getter():
    box = counts.Box()
    box.put(ITEM)
    assert box.borrowed is ITEM


def test_borrowed_none():
    counts.bare_none(0)


def test_argument_is_released():
    counts.release(ITEM)


def test_argument_is_stolen():
    item = [1.5]
    counts.steal(item)


def test_subprocess():
    subprocess.run([sys.executable, "-c", "from planted import counts; counts.lose_in_subprocess(0)"], check=True)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_worker(method):
    worker = multiprocessing.get_context(method).Process(target=getattr(counts, f"lose_after_{method}"), args=[0])
    worker.start()
    worker.join()


def test_pool():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        pool.map(counts.lose_in_pool, [0])
        time.sleep(0.2)  # a worker is checked only if it is idle when the pool ends
