"""`@frozen`: a dataclass that is compared and hashed by value, and is quick to define.

`@dataclass(frozen=True)` compiles six methods for each class, which slows every start. This compiles only
`__init__`, and leaves it to mypy to refuse assignments. Classes that `sanrig.api` hands out use the standard form.
"""

from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any, TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(cls: type[T]) -> type[T]:
    made: Any = dataclass(cls, eq=False, repr=False)
    values = attrgetter("__class__", *(each.name for each in fields(made) if each.compare))

    def equals(self: T, other: object) -> Any:
        return values(self) == values(other) if type(other) is type(self) else NotImplemented

    made.__eq__ = equals
    made.__hash__ = lambda self: hash(values(self))
    made.__repr__ = _describe
    return cls


def _describe(self: Any) -> str:
    """Return the same repr as a dataclass, because cache keys are made from it."""
    shown = ", ".join(f"{each.name}={getattr(self, each.name)!r}" for each in fields(self))
    return f"{type(self).__qualname__}({shown})"
