"""Exit codes, and the errors that reach the user as a message instead of a traceback."""

from collections.abc import Iterable
from enum import IntEnum


class ExitCode(IntEnum):
    CLEAN = 0
    TEST_FAILED = 1
    USAGE = 2
    FINDING = 3
    CANNOT_VOUCH = 4
    INTERRUPTED = 130


class SanrigError(Exception):
    """An error for the user. The message says what happened and where, and the hint what to do about it."""

    exit_code = ExitCode.CANNOT_VOUCH

    def __init__(self, message: str, hint: str = "", *, run_first: str = "", add_options: str = "") -> None:
        """Create the error. The keywords say how to go on: a shell command to run before sanrig, or options to add."""
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.run_first, self.add_options = run_first, add_options


class UsageError(SanrigError):
    """The command line, the settings or a file that they name is wrong."""

    exit_code = ExitCode.USAGE


class CannotVouch(SanrigError):
    """The code could not be checked, so a green result would be a lie."""


class FoundBugs(SanrigError):
    """A command that runs no tests has a finding all the same."""

    exit_code = ExitCode.FINDING


def suggest(word: str, known: Iterable[str]) -> str:
    """Return a hint for an unknown name: the closest known one, or else the list of them."""
    from difflib import get_close_matches

    names = sorted(known)
    if close := get_close_matches(word.lower(), names, n=1):
        return f"Did you mean '{close[0]}'?"
    return f"Choose from: {', '.join(names)}."
