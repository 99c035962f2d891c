"""Decides from the survey which pools get stand-ins, and says what became of each."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase

from sanrig.checkers.pools.facts import Fact, PoolLeakCheck, PoolRole, SharedFacts, Trouble
from sanrig.core.frozen import frozen
from sanrig.core.model import Frame
from sanrig.findings.sources import Sources

MOSTLY = 0.9
HEAD_LINES = 8  # how far a function's name may stand above its first line of code
_NO_POINTER = r"(\b(void|bool|_Bool|char|int|unsigned|long|size_t|u?int\d+_t)|&)\s+(\w+(<[^(){};]*>)?::)*"
_NAME_IT = "If each must be released, name its release function in 'pool-functions'."
_TROUBLES = {
    Trouble.TOUCHED: "other code reaches its memory too, so it may be no allocator",
    Trouble.READS_HEADER: "its slots are found by their addresses, or by what lies before them",
    Trouble.WRONG_SIZE: "the size of its slots could not be told",
    Trouble.KEEPS_STAND_INS: "it takes slots back in a way that was not seen",
    Trouble.NEEDS_REAL_SLOTS: "a test relies on what lies beside a slot, or in one that was released",
    Trouble.FAILS_TESTS: "no test passes with stand-ins for its slots",
}


@frozen
class FunctionChoice:
    """The 'pool-functions' setting. A pattern matches a function's name with or without its scopes."""

    patterns: tuple[str, ...]

    @property
    def named(self) -> list[str]:
        return [pattern for pattern in self.patterns if not pattern.startswith("!")]

    @property
    def identifiers(self) -> list[str]:
        return [name.rpartition("::")[2] for name in self.named]

    def excludes(self, function: str) -> bool:
        return any(_matches(function, pattern[1:]) for pattern in self.patterns if pattern.startswith("!"))


def _matches(function: str, pattern: str) -> bool:
    return fnmatchcase(function, pattern) or fnmatchcase(function, f"*::{pattern}")


class PoolPlan:
    def __init__(self, shared: SharedFacts, functions: Mapping[int, Frame], choice: FunctionChoice) -> None:
        """`functions` are symbolized, and keyed by the numbers of their facts."""
        self.shared, self._functions, self._choice = shared, functions, choice
        self._excluded: set[str] = set()

    @property
    def has_pools(self) -> bool:
        return bool(self._with_role(PoolRole.ALLOCATOR))

    def settle(self, sources: Sources) -> None:
        """Take the roles from the functions that are to have none, and choose the pools that can leak."""
        for number, frame in self._functions.items():
            fact = self._fact(number)
            is_allocator = fact.role == PoolRole.ALLOCATOR
            if self._choice.excludes(frame.function):
                self._excluded.update([frame.function] if is_allocator else [])
                fact.role = PoolRole.NONE
            elif is_allocator and (fact.wrapped_slots > fact.own_slots or _returns_no_pointer(frame, sources)):
                fact.role = PoolRole.NONE
        for number in self._with_role(PoolRole.ALLOCATOR):
            fact = self._fact(number)
            if fact.is_cache:  # ASan itself sees its blocks' ends and their leaks, and misses only their release
                fact.role = fact.role if self._has_release(number) else PoolRole.NONE
                continue
            has_unreturned = fact.own_slots > fact.released_slots + fact.reset_slots
            if has_unreturned and self._has_release(number):
                fact.leak_check = self._leak_check(number)

    def allocators(self) -> list[str]:
        """Name the functions whose slots get stand-ins."""
        kept = (number for number in self._with_role(PoolRole.ALLOCATOR) if not self._fact(number).trouble)
        return sorted({self._functions[number].function for number in kept})

    @contextmanager
    def only(self, allocator: str) -> Iterator[None]:
        """Give stand-ins only for the slots of this function, for a while."""
        facts = (self._fact(number) for number, frame in self._functions.items() if frame.function != allocator)
        others = [fact for fact in facts if not fact.is_paused]
        for fact in others:
            fact.is_paused = True
        yield
        for fact in others:
            fact.is_paused = False

    def drop(self, allocator: str, trouble: Trouble) -> None:
        """Give no more stand-ins for the slots of this function, or of any instance of its template."""
        for number in self._with_role(PoolRole.ALLOCATOR):
            if self._functions[number].function == allocator and not self._fact(number).trouble:
                self._fact(number).trouble = trouble
                self.shared.changes += 1

    def drop_unless_released(self, allocator: str) -> None:
        """Drop a pool whose release never got a stand-in, as when its caller first checks where a slot lies."""
        facts = [self._fact(number) for number, frame in self._functions.items() if frame.function == allocator]
        if any(fact.leak_check and fact.released_slots and not fact.has_released_stand_in for fact in facts):
            self.drop(allocator, Trouble.READS_HEADER)

    def checked(self) -> list[str]:
        """Describe each pool that has kept its stand-ins."""
        kept = (number for number in self._with_role(PoolRole.ALLOCATOR) if not self._fact(number).trouble)
        return sorted(set(map(self._describe, kept)))

    def unchecked(self) -> Iterator[str]:
        for name in sorted(self._excluded):
            yield f"The pool of {name}, which the 'pool-functions' setting excludes."
        for number in self._with_role(PoolRole.ALLOCATOR):
            fact, name = self._fact(number), self._functions[number].function
            if fact.trouble:
                yield f"The pool of {name}, which was dropped: {_TROUBLES[Trouble(fact.trouble)]}."
            elif not fact.is_cache and self._has_release(number) and not self._leak_check(number):
                yield f"Leaks in the pool of {name}, whose slots also end all at once. {_NAME_IT}"
        for number in self._with_role(PoolRole.REWIND):
            yield f"Uses of a slot after {self._functions[number].function}, until its pool hands it out again."

    def knows(self, pattern: str) -> bool:
        """Return whether the survey found a pool's function of this name."""
        return any(_matches(frame.function, pattern) for frame in self._functions.values())

    def _fact(self, number: int) -> Fact:
        fact: Fact = self.shared.facts[number]
        return fact

    def _with_role(self, role: PoolRole) -> list[int]:
        return [number for number in self._functions if self._fact(number).role == role]

    def _serving(self, allocator: int, role: PoolRole) -> list[str]:
        numbers = (number for number in self._with_role(role) if self._fact(number).allocator == allocator)
        return sorted({self._functions[number].function for number in numbers})

    def _has_release(self, allocator: int) -> bool:
        """Return whether some function releases this allocator's slots.

        A release is recorded for one allocator, and may take the slots of the pool's other ones too.
        """
        fact = self._fact(allocator)
        is_usual = 0 < fact.own_slots <= 4 * fact.released_slots and self._with_role(PoolRole.RELEASE)
        return bool(is_usual or self._serving(allocator, PoolRole.RELEASE))

    def _leak_check(self, allocator: int) -> PoolLeakCheck:
        """Tell from the survey how a pool that has a release function is meant to be used."""
        names = self._serving(allocator, PoolRole.RELEASE)
        if any(_matches(name, pattern) for name in names for pattern in self._choice.named):
            return PoolLeakCheck.NEVER_RETURNED
        fact = self._fact(allocator)
        releases = (self._fact(number) for number in self._with_role(PoolRole.RELEASE))
        if fact.ends_in_bulk or any(each.ends_in_bulk for each in releases if each.allocator == allocator):
            return PoolLeakCheck.NONE
        if fact.tidy_ends >= fact.untidy_ends:
            return PoolLeakCheck.NEVER_RETURNED
        if fact.released_slots >= MOSTLY * fact.own_slots:
            return PoolLeakCheck.LOST_BEFORE_END
        return PoolLeakCheck.NONE

    def _describe(self, allocator: int) -> str:
        partners = (("release", PoolRole.RELEASE), ("reset", PoolRole.RESET))
        parts = [f"{title}: {name}" for title, role in partners for name in self._serving(allocator, role)]
        return self._functions[allocator].function + (f" ({', '.join(parts)})" if parts else "")


def _returns_no_pointer(frame: Frame, sources: Sources) -> bool:
    """Return whether the function's definition has a return type that is no pointer.

    The survey sees only a register, in which such a function may have left an address by chance.
    """
    lines: Sequence[str] = sources.lines(frame.file) if frame.file else ()
    head = "\n".join(lines[max(frame.line - HEAD_LINES, 0) : frame.line]).replace("&", "& ")
    name = re.escape(frame.function.rpartition("::")[2])
    definitions = list(re.finditer(rf"({_NO_POINTER})?\b{name}\s*\(", head))
    return bool(definitions and definitions[-1][1])
