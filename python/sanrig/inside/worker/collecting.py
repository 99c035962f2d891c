"""Plugins that adjust which tests pytest collects."""

from __future__ import annotations

import os
import re
import sys
import unittest
from collections.abc import Callable, Generator, Sequence
from pathlib import Path
from types import FunctionType
from typing import Any

import pytest

from .load_tests import AddedCase, LoadTests, PackageLoader, method_key

UNITTEST_FILES = ("test.py", "tests.py", "unittests.py", "unit_tests.py")
VENDORED = {
    *("3rdparty", "3rd_party", "3rd-party", "third_party", "third-party", "thirdparty", "deps", "extern", "external"),
    *("externals", "submodules", "subprojects", "vendor", "vendors", "vendored", "_vendor", "_vendored"),
    *("pybind11", "nanobind"),
}


class UnittestTests:
    """Adds the tests that only `python -m unittest` would find, and leaves out its mixins and entry points."""

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> pytest.Module | None:
        has_usual_names = parent.config.getini("python_files") == ["test_*.py", "*_test.py"]
        if not has_usual_names or parent.session.isinitpath(file_path):
            return None
        if _may_hold_cases(file_path, parent.config.rootpath) and _contains(
            file_path, b"TestCase)", b"def load_tests("
        ):
            return pytest.Module.from_parent(parent, path=file_path)
        if file_path.name == "__init__.py" and _contains(file_path, b"def load_tests("):
            return PackageLoader.from_parent(parent, path=file_path)
        return None

    def pytest_pycollect_makeitem(self, collector: pytest.Collector, name: str, obj: object) -> list[LoadTests] | None:
        if name == "load_tests" and isinstance(collector, pytest.Module) and LoadTests.accepts(obj):
            return [LoadTests.from_parent(collector, name=name)]
        is_mixin = name.startswith("Test") and _is_unittest_mixin(obj)
        return [] if is_mixin or (name == "test_main" and _starts_unittest(obj)) else None

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        """Import a file as `unittest discover` would, and without a top-level `unittest.main()`, which ends pytest."""
        if isinstance(collector, pytest.Module) and _needs_its_folder(collector.path):
            sys.path.append(str(collector.path.parent))
        main = unittest.main
        if isinstance(collector, pytest.Module) and _contains(collector.path, b"\nunittest.main("):
            vars(unittest)["main"] = lambda *arguments, **options: None
        yield
        vars(unittest)["main"] = main

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        """Drop the ordinary cases that a `load_tests` function returns too, since pytest has collected them itself."""
        if any(isinstance(item, AddedCase) for item in items):
            methods = (item for item in items if isinstance(item, pytest.Function))
            collected = {method_key(item.cls, item.name) for item in methods if item.cls}
            items[:] = [item for item in items if not (isinstance(item, AddedCase) and item.twin in collected)]


class ProjectFiles:
    """Keeps pytest out of sanrig's folders, names the vendored ones that it enters, and checks what it imports."""

    def __init__(self, ignored: Sequence[str], on_vendored: Callable[[str], None]) -> None:
        self._ignored = set(ignored)
        self._on_vendored = on_vendored

    def pytest_ignore_collect(self, collection_path: Path, config: pytest.Config) -> bool | None:
        if str(collection_path) in self._ignored:
            return True
        if collection_path.is_symlink() and collection_path.parent.resolve().is_relative_to(collection_path.resolve()):
            return True  # a link to a folder above it, which pytest would enter forty times
        is_guess = config.args_source.name in ("INVOCATION_DIR", "INCOVATION_DIR")  # as pytest 7 spells it
        if is_guess and collection_path.name in VENDORED and "test" not in collection_path.parent.name:
            patterns = ["conftest.py", *config.getini("python_files")]
            if any(any(collection_path.rglob(pattern)) for pattern in patterns):
                self._on_vendored(str(collection_path))
        return None

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        """Fail a test module whose name clashes with another's.

        pytest's own check is off, because a test inside the package is imported from its installed copy.
        """
        outcome = yield
        imported = getattr(vars(collector).get("_obj"), "__file__", None)
        if not isinstance(collector, pytest.Module) or not imported or "site-packages" in Path(imported).parts:
            return
        if os.path.exists(imported) and not os.path.samefile(imported, collector.path):
            error = f"import file mismatch: {imported} has the same module name. Rename one, or add __init__.py files."
            outcome.force_result(pytest.CollectReport(collector.nodeid, "failed", error, []))


def _is_unittest_mixin(thing: object) -> bool:
    """Return whether a class holds tests that work only in its subclasses, since they call TestCase's assertions."""
    if not isinstance(thing, type) or issubclass(thing, unittest.TestCase):
        return False
    methods = (method for method in vars(thing).values() if isinstance(method, FunctionType))
    lacking = {name for method in methods for name in method.__code__.co_names if not hasattr(thing, name)}
    calls_assertions = any(name.startswith("assert") and hasattr(unittest.TestCase, name) for name in lacking)
    return calls_assertions and any(issubclass(kind, unittest.TestCase) for kind in type.__subclasses__(thing))


def _starts_unittest(thing: object) -> bool:
    """Return whether a function only calls `unittest.main()`, whose cases pytest collects anyway."""
    if not isinstance(thing, FunctionType) or thing.__code__.co_names != ("unittest", "main"):
        return False
    return not any(isinstance(each, str) for each in thing.__code__.co_consts)  # which may name another module


def _may_hold_cases(path: Path, root: Path) -> bool:
    """Return whether a file may hold unittest cases. Where no file has a name that pytest knows, more may."""
    if path.name in UNITTEST_FILES:
        return True
    if path.suffix != ".py" or path.name.startswith("_"):
        return False
    if path.parent.name in ("test", "tests"):
        return not any(any(path.parent.rglob(name)) for name in ("test_*.py", "*_test.py"))
    usual = (f"{folder}{name}" for folder in ("", "*/", "*/*/") for name in ("test_*.py", "*_test.py"))
    return path.parent == root and "test" in path.name.lower() and not any(any(root.glob(name)) for name in usual)


def _needs_its_folder(path: Path) -> bool:
    """Return whether a file that was not written for pytest imports a module beside it by its bare name."""
    if str(path.parent) in sys.path:
        return False
    text = path.read_text(errors="replace")
    is_beside = (path.with_name(f"{name}.py").is_file() for name in re.findall(r"(?m)^(?:from|import) +(\w+)", text))
    return "pytest" not in text and any(is_beside)


def _contains(path: Path, *words: bytes) -> bool:
    text = path.read_bytes()
    return any(word in text for word in words)
