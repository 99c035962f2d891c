"""The pytest plugin of trials. It tells their library, from `inside/trials/`, when each test begins and ends."""

from __future__ import annotations

import ctypes
import gc
import json
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any

import pytest

from ..leaks.loading import CheckFailed, load_helper


class TrialBoundaries:
    def __init__(self, tests: Sequence[str]) -> None:
        self._only_file = ""
        if len(tests) == 1:
            self._only_file = "/" + tests[0].partition("::")[0].rpartition("/")[2]
        self._library = ctypes.PyDLL(None)
        self._watches_allocations = hasattr(self._library, "sanrig_hook_python")
        self._is_hooked = False

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        """Skip the other test files if only one test runs.

        A test with threads gets a process for each site, and collecting the other files would take longest.
        """
        is_module = collection_path.suffix == ".py" and collection_path.name != "__init__.py"
        if is_module and not collection_path.as_posix().endswith(self._only_file):
            return True
        return None

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, Any, None]:
        if self._watches_allocations:
            self._expose_allocations()
        self._library.sanrig_begin_test(json.dumps(item.nodeid).encode())
        outcome = yield
        if outcome.excinfo:
            self._library.sanrig_end_test(1)

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, Any, None]:
        outcome = yield
        has_failed = outcome.excinfo or getattr(item, "_excinfo", None)  # where pytest keeps a unittest case's failures
        self._library.sanrig_end_test(int(bool(has_failed)))

    def _expose_allocations(self) -> None:
        if not self._is_hooked:
            self._is_hooked = True
            self._library.sanrig_hook_python(ctypes.c_void_p(_frame_visitor()))
            gc.freeze()  # keeps the collections below short
        gc.collect()  # empties the free lists: an object from one of them never reaches the allocator


def _frame_visitor() -> int:
    try:
        return int(load_helper().frame_visitor())
    except CheckFailed:  # the first run of the tests has reported that
        return 0
