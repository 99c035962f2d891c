"""Tells a project's tests from the code that they test, by the names of files and functions.

There are two rules. `is_test_code` goes into finding ids, so it is fixed and ignores the settings: a change to it would
break stored baselines. `Roles` serves coverage and --fail-allocations. It also counts examples, benchmarks and fuzzers
as tests, and follows the 'test-sources' setting.
"""

import re
from collections.abc import Iterable
from fnmatch import fnmatch
from pathlib import PurePath

from sanrig.core.model import Frame

# For `is_test_code`
_TEST_FUNCTION = re.compile(r"(?i:(^|_|::)tests?(_|\d|$))|^w?main$|^test[A-Z]|TestBody|DOCTEST_ANON|C_?A_?T_?C_?H.*\d$")
_TEST_FILE = re.compile(r"(?i:(^|[/_.-])(unit_?)?test(s|ing|suite)?[/_.\d-])|Tests?\.")

# For `Roles`
_FOLDER = re.compile(
    r"(?i)(\w+[-_])?(unit)?test(s|ing|suite)?([-_]\w+)?|t|spec|regress|examples?|bench(es|marks?)?|fuzz(ers?|ing)?"
)
# Not "latest", "shortest", "contest" and the like.
_FILE = re.compile(r"(?i:test.*|.*[-_.](unit)?tests?[-_.\d].*|.*(?<!la)(?<!con)(?<!at)(?<!or)(?<!as)tests?)")
_FUNCTION = re.compile(r"main|.*::TestBody|DOCTEST_ANON_.*|C_?A_?T_?C_?H.*|.*::test_method")


def is_test_code(frame: Frame) -> bool:
    return is_named_as_test_file(frame.file) or is_test_function(frame)


def is_named_as_test_file(file: str) -> bool:
    return _TEST_FILE.search(file) is not None


def is_test_function(frame: Frame) -> bool:
    return _TEST_FUNCTION.search(frame.function) is not None


class Roles:
    def __init__(self, patterns: Iterable[str] = ()) -> None:
        """`patterns` are the user's. One that starts with ! names files that are not tests."""
        self._patterns = tuple(patterns)
        self._drivers: set[str] = set()
        self._known: dict[str, bool | None] = {}

    @property
    def drivers(self) -> list[str]:
        """The files that count as tests only because they hold a `main` or a test case."""
        return sorted(file for file in self._drivers if self._by_name(file) is None)

    def notice(self, frames: Iterable[Frame]) -> None:
        self._drivers |= {frame.file for frame in frames if frame.in_project and _FUNCTION.fullmatch(frame.function)}

    def forget_drivers(self) -> None:
        self._drivers.clear()

    def is_test(self, frame: Frame) -> bool:
        return self.is_test_file(frame.file)

    def is_test_file(self, file: str) -> bool:
        by_name = self._by_name(file)
        return file in self._drivers if by_name is None else by_name

    def _by_name(self, file: str) -> bool | None:
        if file not in self._known:
            self._known[file] = self._look_at(file)
        return self._known[file]

    def _look_at(self, file: str) -> bool | None:
        for pattern in reversed(self._patterns):
            if fnmatch(file, pattern.removeprefix("!")):
                return not pattern.startswith("!")
        path = PurePath(file)
        # The folders above the project say nothing about it.
        folders = path.parent.parts[-1:] if path.is_absolute() else path.parent.parts
        if _FILE.fullmatch(path.stem) or any(map(_FOLDER.fullmatch, folders)):
            return True
        return None
