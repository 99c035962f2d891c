"""unittest's `load_tests` protocol, which pytest does not follow, as pytest collectors and items."""

from __future__ import annotations

import inspect
import os
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatch
from types import ModuleType
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    import unittest

MethodKey = tuple[str, str, str]


def method_key(cls: type, name: str) -> MethodKey:
    """Identify a test method by its file, because unittest and pytest may import one module under two names."""
    file = getattr(sys.modules.get(cls.__module__), "__file__", None) or ""
    return os.path.realpath(file), cls.__qualname__, name


class PackageLoader(pytest.Module):
    """An `__init__.py`, of which only `load_tests` counts."""

    def collect(self) -> Iterable[pytest.Collector]:
        if LoadTests.accepts(getattr(self.obj, "load_tests", None)):
            yield LoadTests.from_parent(self, name="load_tests")


class LoadTests(pytest.Collector):
    @staticmethod
    def accepts(function: Any) -> bool:
        """Whether a `load_tests` function is unittest's hook. The name also suits a helper that reads test data."""
        if not inspect.isfunction(function):
            return False
        names = list(inspect.signature(function).parameters)
        return function.__code__.co_argcount == 3 and ("loader" in names[0] or "unittest" in function.__globals__)

    def collect(self) -> Iterable[pytest.Item]:
        module = self.parent.obj  # type: ignore[union-attr]
        seen = Counter[str]()
        for case in _cases_in(_load(module, self.config.getini("python_files"))):
            name = case.id().removeprefix(f"{module.__name__}.")
            seen[name] += 1
            unique = f"{name}[{seen[name]}]" if seen[name] > 1 else name
            yield AddedCase.from_parent(self, name=unique, case=case)


class AddedCase(pytest.Item):
    def __init__(self, *, case: unittest.TestCase, **keywords: Any) -> None:
        super().__init__(**keywords)
        self._case = case
        self.obj = getattr(case, "_testFunc", None) or getattr(case, getattr(case, "_testMethodName", ""), None)

    @property
    def twin(self) -> MethodKey | None:
        """The test that pytest would make of its method, unless `load_tests` has given this instance data."""
        with suppress(Exception):
            kind, name = type(self._case), self._case._testMethodName
            if vars(kind(name)) == vars(self._case):
                return method_key(kind, name)
        return None

    def runtest(self) -> None:
        import unittest

        result = unittest.TestResult()
        unittest.TestSuite([self._case]).run(result)  # a suite runs the set-up of its class and its module
        if not result.wasSuccessful():
            tracebacks = "\n".join(text for _, text in (*result.errors, *result.failures))
            pytest.fail(tracebacks or "It passed, and is marked as an expected failure.", pytrace=False)
        if result.skipped:
            pytest.skip(result.skipped[0][1])

    def reportinfo(self) -> tuple[os.PathLike[str], int, str]:
        return self.path, 0, self.name


def _load(module: ModuleType, test_files: list[str]) -> unittest.TestSuite:
    """Call the module's `load_tests`. If that looks for more modules, it gets none that pytest collects."""
    import unittest

    class ModuleLoader(unittest.TestLoader):
        def loadTestsFromModule(self, module: ModuleType, *_: Any, pattern: str | None = None) -> unittest.TestSuite:
            name = os.path.basename(module.__file__ or "")
            has_own_loader = name == "__init__.py" and hasattr(module, "load_tests")
            if pattern and (has_own_loader or any(fnmatch(name, glob) for glob in test_files)):
                return unittest.TestSuite()
            return super().loadTestsFromModule(module, pattern=pattern)

    return unittest.TestLoader.loadTestsFromModule(ModuleLoader(), module, pattern="test*.py")


def _cases_in(test: Any) -> Iterator[unittest.TestCase]:
    if isinstance(test, Iterable):
        for part in test:
            yield from _cases_in(part)
    elif test is not None:
        yield test
