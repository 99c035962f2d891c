"""`@frozen` has to behave as the standard dataclass that it stands for."""

from dataclasses import dataclass, field, replace

from sanrig.core.frozen import frozen


def define(decorator):
    @decorator
    class Point:
        x: int
        name: str = "a"
        notes: list = field(default_factory=list, compare=False)

    return Point


def test_values_are_equal_and_hash_alike_by_their_compared_fields():
    point, other = define(frozen), define(frozen)
    assert len({point(1), point(1, notes=["ignored"]), point(2), replace(point(1), name="b"), other(1)}) == 4
    assert point(1) != (1, "a")


def test_the_text_is_that_of_a_dataclass():
    assert repr(define(frozen)(1, notes=[2])) == repr(define(dataclass(frozen=True))(1, notes=[2]))
