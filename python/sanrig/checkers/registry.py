"""The list of all checkers, and lookups over the checkers of a profile."""

import shutil

from sanrig.checkers.checker import Checker
from sanrig.checkers.cuda.compute_sanitizer import COMPUTE_SANITIZER
from sanrig.checkers.pools.checker import POOLS
from sanrig.checkers.sanitizers.memory import MEMORY
from sanrig.checkers.sanitizers.runtimes import ADDRESS, LEAK, THREAD, UNDEFINED
from sanrig.checkers.valgrind.memcheck import VALGRIND
from sanrig.core.model import Problem
from sanrig.core.platforms import HOST, PLATFORMS
from sanrig.core.profile import Profile
from sanrig.toolchain import FlagSet, Toolchain
from sanrig.toolchain.flags import select_flags

_ALL = (
    ADDRESS,
    UNDEFINED,
    THREAD,
    LEAK,
    MEMORY,
    VALGRIND,
    COMPUTE_SANITIZER,
    POOLS,
)
CHECKERS = {checker.name: checker for checker in _ALL}


def checkers_of(profile: Profile) -> tuple[Checker, ...]:
    return tuple(CHECKERS[name] for name in profile.checkers)


def flag_set(profile: Profile, toolchain: Toolchain) -> FlagSet:
    rows = dict.fromkeys(row for checker in checkers_of(profile) for row in checker.flags)
    return select_flags(profile, toolchain, tuple(rows))


def lacking_checker(profile: Profile, system: str, family: str) -> Problem | None:
    """Return why compilers of this family cannot serve the profile on this system, or None if they can."""
    for checker in checkers_of(profile):
        if not checker.exists_for(system, family):
            who = family if checker.name in profile.sanitizers and system != "darwin" else "sanrig"
            return Problem(f"{who} has no {checker.title} for {PLATFORMS[system].title}.", checker.elsewhere)
    return None


def default_compiler(profile: Profile) -> str | None:
    """Return a clang if only that has one of the profile's checkers. It applies if the user names no compiler."""
    if not lacking_checker(profile, HOST.name, "gcc") or not HOST.runs_own_code:
        return None
    names = ("clang", *(f"clang-{version}" for version in range(30, 10, -1)))
    return next(filter(shutil.which, names), None)
