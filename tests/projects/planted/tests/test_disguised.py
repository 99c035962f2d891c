import weakref

import pytest
from planted import counts


class Thing:
    pass


ITEM, WATCHED = Thing(), weakref.WeakSet()
SPARE = [ITEM] * 200
STORE = [0] * 2000
del STORE[1500:]  # it has room, so no new block holds what is appended


@pytest.mark.parametrize("times", range(1, 5))
def test_several(times):
    for _ in range(times):
        counts.keep_constant(ITEM)


def test_in_a_lambda():
    (lambda: counts.keep_constant(ITEM))()


def test_before_a_skip():
    counts.keep_constant(ITEM)
    pytest.skip("later")


def test_among_stores():
    counts.release(ITEM)
    STORE.append((ITEM, ITEM))


def test_weakly_held():
    thing = Thing()
    WATCHED.add(thing)
    counts.keep_made_here(thing)


class TestAttributes:
    SHARED = Thing()

    def setup_method(self):
        self.own = Thing()

    def test_of_the_class(self):
        counts.keep_constant(self.SHARED)

    def test_of_the_instance(self):
        counts.keep_made_here(self.own)


@pytest.mark.parametrize("number", range(6))
def test_innocent_and_alike(number):
    STORE.append(None)


def test_innocent_store_of_a_type():
    STORE.append(type(counts.Box()))


@pytest.mark.xfail
def test_in_the_last_traceback():
    counts.keep_made_here(thing := Thing())
    assert not thing
