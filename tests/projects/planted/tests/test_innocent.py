import asyncio
import functools
import gc
import logging
import multiprocessing
import subprocess
import sys
import threading
import tracemalloc
import unittest
import warnings
import weakref
from unittest import mock

import numpy as np
import planted
import pytest
from hypothesis import given
from hypothesis import strategies as st
from planted import counts

ITEM = object()
STOCK = [ITEM] * 1000
SHELF = counts.Box()
KEPT = []


@pytest.fixture(scope="session")
def table():
    return {n: str(n) for n in range(1000)}


@pytest.fixture(scope="module")
def matrix():
    yield np.ones((50, 50))


@functools.cache
def squares(count):
    return [n * n for n in range(count)]


def test_session_fixture(table):
    assert len(table) == 1000


def test_module_fixture(matrix):
    assert matrix.sum() == 2500


def test_tidy():
    planted.tidy()


def test_native_cache():
    planted.cache_once()


def test_python_cache():
    assert squares(500)[2] == 4


def test_last_value_is_kept():
    planted.keep_last([1.5, 2.5])


def test_thread_local():
    planted.per_thread()


def test_exception():
    planted.throws()


def test_late_import():
    import decimal
    import sqlite3

    import numpy.fft

    assert numpy.fft.fft(np.ones(4))[0] == decimal.Decimal(4) + sqlite3.SQLITE_OK


def test_numpy():
    assert np.linalg.inv(np.random.default_rng(1).random((20, 20)) + np.eye(20)).shape == (20, 20)


def test_garbage_cycle():
    cycle = []
    cycle.append(cycle)


def test_thread_that_lives_on():
    def wait():
        held = [bytearray(100)]
        threading.Event().wait()
        return held

    if not any(thread.name == "waiter" for thread in threading.enumerate()):
        threading.Thread(target=wait, name="waiter", daemon=True).start()


def test_output_logs_and_warnings(caplog):
    print("text " * 10, file=sys.stderr)
    logging.getLogger("planted").warning("%s", [1, 2])
    warnings.warn("old", DeprecationWarning, stacklevel=1)
    assert caplog.records


def test_temporary_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert (tmp_path / "file").write_text("text") == 4


def test_mock():
    with mock.patch("os.getcwd") as getcwd:
        assert getcwd()


def test_coroutine():
    assert asyncio.run(asyncio.sleep(0, [1]))


@pytest.mark.xfail(strict=True)
def test_expected_failure():
    assert squares(3) == [0]


@given(st.integers(0, 3))
def test_property(number):
    planted.keep_last(number)


class TestOldStyle(unittest.TestCase):
    def setUp(self):
        self.data = [1.5] * 10

    def test_method(self):
        assert self.data


def test_tracemalloc():
    tracemalloc.start()
    planted.make_and_drop()
    tracemalloc.stop()


def test_subinterpreter():
    interpreters = __import__("_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters")
    interpreters.destroy(interpreters.create())


def test_careful_type():
    counts.Box().put(ITEM)


def test_subclass():
    class Crate(counts.Box):
        pass

    Crate().put(Crate)


def test_one_instance_is_kept():
    KEPT[:] = [counts.Box()]


def test_results_are_handed_over():
    assert counts.identity(ITEM) is counts.pair(ITEM)[1]


def test_older_object_holds_it():
    SHELF.put(ITEM)


def test_older_list_holds_ever_more():
    counts.record(ITEM)


def test_older_list_holds_ever_fewer():
    assert counts.pop(STOCK) is ITEM


def test_python_list_holds_ever_fewer():
    assert STOCK.pop() is ITEM


@pytest.fixture
def counted():
    holder = [{1.5}]
    return holder, sys.getrefcount(holder[0])


def test_watching_changes_no_count(counted):
    holder, before = counted
    after = sys.getrefcount(holder[0])
    alive = weakref.ref(holder.pop())
    assert (after, alive()) == (before, None)


def test_slices():
    assert [STOCK[n : n + 2] for n in range(5)]


def test_a_name_that_is_looked_up_in_a_new_class():
    class Fresh:
        rarely_used_name = 1

    assert getattr(Fresh, counts.pair("rarely_used_name")[0]) == 1


def test_clean_subprocess():
    subprocess.run([sys.executable, "-c", "from planted import counts; counts.Box().put([])"], check=True)


def test_clean_fork():
    worker = multiprocessing.get_context("fork").Process(target=counts.pair, args=[ITEM])
    worker.start()
    worker.join()
    assert worker.exitcode == 0


def test_watching_leaves_none_alone():
    class Fresh:
        one, two, three = 1, 2, 3

    gc.collect()
    before = sys.getrefcount(None)
    total = Fresh.one + Fresh.two + Fresh.three
    after = sys.getrefcount(None)
    assert (total, after) == (6, before)
