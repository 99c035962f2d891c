"""Watches the tests, and names those that may leak. docs/leaks.md explains the method.

A shard tags each block with its test, watches some reference counts, and asks LSan once, at the end; that names
suspects. `confirmation.py` then runs them again in a fresh process.
"""

from __future__ import annotations

import gc
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ..protocol import ModeName, Say
from . import whole_process
from .counts import SINGLETONS, Counts, ProjectObjects, fill_attribute_cache
from .evidence import log_leak
from .heap import Block, Heap, leak_of
from .loading import IS_FREE_THREADED, CheckFailed
from .ownership import own_frames, tests_installed_packages

SLOW_COLLECTION = 0.002  # seconds
STACKS_IN_FIRST_RUN = (8, 300)  # for each line and size, and in all
STACKS_WHEN_TRACING = (256, 20_000)
_SINGLETON_IDS = set(map(id, SINGLETONS))


class LeakCheck:
    """The interface of the leak check, which does nothing. It is used when the check is off."""

    @staticmethod
    def start(mode: str, say: Say, output: int) -> LeakCheck:
        whole_process.name_test("" if mode != "off" else None)
        try:
            if mode == "off":
                return LeakCheck()
            return ActiveLeakCheck(Heap(output), mode == "growth", say)
        except CheckFailed as error:
            say("problem", "", f"Leaks in Python tests could not be checked: {error}.")
            return LeakCheck()

    def settle(self) -> None:
        """Freeze what collection has imported, so that a forked child's garbage collector spends no time on it."""
        gc.collect()
        gc.freeze()

    @contextmanager
    def watching(self, test: str, mode: ModeName, traced: bool) -> Iterator[None]:
        """Watch a test together with its fixtures."""
        yield

    def call(
        self, body: Callable[[], object], find_nearby: Callable[[], list[Any]], code: tuple[int, ...] = ()
    ) -> None:
        """Call the test's own code. `code` is from `counts.code_of`."""
        __tracebackhide__ = True
        body()

    def note_failure(self) -> None:
        """Note that the latest test failed. Its traceback moves counts, and that alone is no reason to repeat it."""

    def lend_tag(self) -> tuple[Callable[[], None], Callable[[], None]]:
        """Return two functions to call later.

        What is allocated between them belongs to the test that is running now.
        """
        return lambda: None, lambda: None


class ActiveLeakCheck(LeakCheck):
    def __init__(self, heap: Heap, finds_growth: bool, say: Say) -> None:
        self.heap, self.finds_growth, self.say = heap, finds_growth, say
        self.tests = [""]  # by tag; each run of a test has its own
        self.traced: set[int] = set()
        self.project = ProjectObjects(heap)
        self.project_counts = Counts(heap, [])
        self.nearby_counts: Counts | None = None  # those of the latest test
        self.is_first_repeat = False
        self._mode: ModeName = "run"
        self._is_calling = self._has_refrozen = self._has_raised = False
        self.drifting: dict[str, str] = {}  # by test: how, if only singletons drift
        self.over_releasing: set[str] = set()
        self._with_margin: list[Any] = []
        heap.on_import = self._on_import
        whole_process.watch_forks(heap)
        for singleton in () if IS_FREE_THREADED else SINGLETONS:
            self.add_count_margin(singleton)

    def settle(self) -> None:
        self._watch_project()
        fill_attribute_cache()
        gc.collect()
        if not IS_FREE_THREADED:  # whose objects have to be found again, for LSan
            gc.freeze()

    def add_count_margin(self, thing: object) -> None:
        """Raise an object's count by a wide margin. Releasing it too often would end the process without a report."""
        self._with_margin.append(thing)
        self.heap.helper.add_count_margin(thing)

    @contextmanager
    def watching(self, test: str, mode: ModeName, traced: bool) -> Iterator[None]:
        self._mode, self._has_raised = mode, False
        whole_process.name_test(test if mode == "run" else None)
        if mode == "trace" or not (self.heap.controls_free_lists or IS_FREE_THREADED):
            self.collect()
        self.tests.append(test)
        if traced:
            self.traced.add(len(self.tests) - 1)
            self.heap.helper.begin_run()
        if mode == "trace":
            self.heap.helper.allow_stacks(*STACKS_WHEN_TRACING)
        if mode == "run" or self.is_first_repeat:
            self._watch_project()
            self.project_counts.restart()
        self._set_tag(len(self.tests) - 1)
        try:
            yield
        finally:
            self._set_tag(0)
        if mode == "run" or self.is_first_repeat:
            self._judge_counts(test)

    def call(
        self, body: Callable[[], object], find_nearby: Callable[[], list[Any]], code: tuple[int, ...] = ()
    ) -> None:
        __tracebackhide__ = True
        if IS_FREE_THREADED or not (self._mode == "run" or self.is_first_repeat):
            self._call_sampling(body)
            return
        counts = self.nearby_counts = Counts(self.heap, self._prepared(find_nearby()))
        self._is_calling = True
        counts.restart()
        try:
            self._call_sampling(body)
        finally:  # also after a skip, or a failure that is expected
            self._judge_nearby(counts, code)  # first, because setting a flag moves the counts of True and False
            self._is_calling, self._has_raised = False, sys.exc_info()[0] is not None

    def _judge_nearby(self, counts: Counts, code: tuple[int, ...]) -> None:
        """Note a test whose nearby objects' counts have drifted.

        New pointers excuse nothing here: the test's arguments leave stale ones, as in a recycled dict.
        """
        if counts.drift():
            gc.collect(1)  # the test's garbage still holds what it used
        drifted = counts.drift().keys()
        if drifted or counts.has_deaths:
            is_comparable = code and not counts.has_deaths and drifted <= _SINGLETON_IDS
            self.drifting[self.tests[-1]] = f"{code} {counts.changes_and_holders()}" if is_comparable else ""

    def note_failure(self) -> None:
        if self._has_raised and self._mode == "run":
            self.drifting.pop(self.tests[-1], None)

    def _call_sampling(self, body: Callable[[], object]) -> None:
        __tracebackhide__ = True
        if self.is_first_repeat:
            self.heap.helper.allow_stacks(*STACKS_IN_FIRST_RUN)
        try:
            body()
        finally:
            if self.is_first_repeat:
                self.heap.helper.allow_stacks(0, 0)

    def _prepared(self, objects: list[Any]) -> list[Any]:
        if self._mode == "confirm":
            self.project_counts.drift()
            self._add_margins(objects)
            self.project_counts.skip()  # the margins are no drift of the test's
        elif sys.version_info < (3, 12):
            gc.collect(1)  # or old garbage, freed during the test, would release None
        return objects

    def _add_margins(self, objects: list[Any]) -> None:
        for thing in objects:
            if not self.heap.helper.tag_of_object(thing):
                self.add_count_margin(thing)

    def _judge_counts(self, test: str) -> None:
        if self.project_counts.drift():
            gc.collect(1)  # a deallocator's mistake shows only once it has run
            if not self.project_counts.is_explained():
                self.drifting[test] = ""
        if self.heap.helper.over_released():
            self.over_releasing.add(test)

    def _watch_project(self) -> None:
        if self.project.has_grown() and not IS_FREE_THREADED:
            self.project_counts.watch(self.project.gather())

    def _on_import(self, has_ended: bool) -> None:
        """Leave out what an import does to counts, which is no part of the test."""
        if has_ended:
            self._watch_project()
        for counts in [self.project_counts, *([self.nearby_counts] if self._is_calling else [])]:
            if counts and has_ended:
                counts.skip()
            elif counts:
                counts.drift()

    def lend_tag(self) -> tuple[Callable[[], None], Callable[[], None]]:
        owner = self.heap.tag
        resumed = []

        def begin() -> None:
            resumed.append(self.heap.tag)
            self._set_tag(owner)

        return begin, lambda: self._set_tag(resumed.pop() if resumed else self.heap.tag)

    def _set_tag(self, tag: int) -> None:
        self.heap.set_tag(tag, tag in self.traced)

    def collect(self) -> None:
        """Free the garbage of the run before, and empty every free list."""
        started = time.process_time()
        gc.collect()
        is_slow = time.process_time() - started > SLOW_COLLECTION  # a big fixture or import must not slow every test
        if is_slow and not IS_FREE_THREADED:
            gc.freeze()
            self._has_refrozen = True

    @contextmanager
    def unfrozen(self) -> Iterator[None]:
        gc.unfreeze()
        try:
            yield
        finally:
            gc.freeze()
            self._has_refrozen = True

    def leaked(self) -> list[Block] | None:
        """Return the leaked blocks, or None if LSan could not tell."""
        if self._has_refrozen:
            gc.unfreeze()
        try:
            return self.heap.leaked()
        except CheckFailed as error:
            self.say("problem", "", f"Leaks in Python tests could not be checked: {error}.")
            return None
        finally:
            fill_attribute_cache()  # the check has emptied it

    def name_suspects(self) -> None:
        leaked = self.leaked()
        if leaked is None:
            return
        whole_process.report_start_up(self.heap, leaked)
        own = defaultdict(list)
        for block in leaked:
            if block.tag and block.is_direct and own_frames(block.quick_stack[:4]):
                own[self.tests[block.tag], block.quick_stack].append(block)
        for (test, _), blocks in own.items():  # all that there will be to show, if they do not leak again
            if len(blocks) >= whole_process.MANY_BLOCKS or not tests_installed_packages():
                log_leak(leak_of(test, self.heap.site(blocks[0]), blocks, "suspect"))
        suspects = {self.tests[block.tag] for block in leaked if block.tag} | self.over_releasing
        for test in self.tests[1:]:
            if test in suspects:
                self.say("suspect", test)
            elif self.finds_growth or test in self.drifting:
                self.say("may-grow", test, "" if self.finds_growth else self.drifting[test])
