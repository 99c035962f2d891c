"""Checks a Python process that cannot be repeated: a test's child, one that CTest starts, or `sanrig exec`'s."""

from __future__ import annotations

import atexit
import gc
import json
import os
import signal
import sys
import threading
from collections import defaultdict
from typing import Any, NoReturn

from .. import config
from .evidence import EvidenceName, log_leak, owe_check, record_process, report_unchecked
from .heap import Block, BlockOrigin, Heap, leak_of
from .loading import IS_FREE_THREADED, CheckFailed
from .one_run import CountsOfOneRun
from .ownership import has_loaded_own_code, is_foreign_call, is_own_line, own_frames, tests_installed_packages

TEST_VARIABLE = "SANRIG_TEST"  # JSON: the test that started this process, or null if it is not to be checked
STACKS = (64, 20_000)  # for each line and size, and in all
MANY_BLOCKS = 20  # more than set-up loses in one place


def name_test(test: str | None) -> None:
    os.environ[TEST_VARIABLE] = json.dumps(test)


def watch() -> None:
    """Start checking this process. It is called as the interpreter starts."""
    if os.environ.get(TEST_VARIABLE) == "null":
        return
    try:
        heap = Heap()
    except CheckFailed as error:
        atexit.register(_report_failure, error)
        if config.host().runs_once:
            record_process("started")
        return
    watch_forks(heap)
    gc.collect()
    ProcessCheck(heap, 1)


def _report_failure(error: CheckFailed) -> None:
    if has_loaded_own_code() or config.host().runs_once:
        report_unchecked(f"Leaks in a Python process were not checked: {error}.")


def watch_forks(heap: Heap) -> None:
    def in_child() -> None:
        if heap.tag and os.environ.get(TEST_VARIABLE) != "null":
            ProcessCheck(heap, heap.tag + (1 << 20))

    os.register_at_fork(after_in_child=in_child)


class ProcessCheck:
    """Judges the blocks that this process allocates from now on, as it ends."""

    def __init__(self, heap: Heap, tag: int) -> None:
        self._heap, self._tag, self._pid = heap, tag, os.getpid()
        self._test: str | None = json.loads(os.environ.get(TEST_VARIABLE, "null"))
        self._is_owed = self._has_concluded = self._watches_pool = False
        self._exit = os._exit
        os._exit = self._conclude_and_exit  # how multiprocessing's children end
        atexit.register(self._conclude)  # the first to register runs last
        self._is_users_command = config.host().runs_once
        self._counts = CountsOfOneRun(heap) if self._is_users_command and tag == 1 and not IS_FREE_THREADED else None
        if self._is_users_command and tag == 1:
            record_process("started")
            if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
                signal.signal(signal.SIGTERM, self._conclude_and_die)
                os.register_at_fork(after_in_child=self._restore_sigterm)
        heap.on_import = self._on_import
        self._on_import(True)
        heap.helper.want_none()
        heap.helper.begin_run()
        heap.helper.allow_stacks(*STACKS)
        heap.set_tag(tag, traced=True)

    def _restore_sigterm(self) -> None:
        if signal.getsignal(signal.SIGTERM) == self._conclude_and_die:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def _on_import(self, has_ended: bool) -> None:
        if self._counts:
            self._counts.on_import(has_ended)
        if has_ended and not self._is_owed and has_loaded_own_code():
            self._is_owed = True
            owe_check(True)
        if has_ended and not self._watches_pool and "multiprocessing.pool" in sys.modules:
            self._watches_pool = True
            self._watch_pool()

    def _watch_pool(self) -> None:
        """Check a pool's idle worker when SIGTERM ends it. A busy one must still die at once."""
        import multiprocessing.queues

        queue: Any = multiprocessing.queues.SimpleQueue
        get = queue.get

        def get_while_idle(tasks: object) -> object:
            is_worker = "PoolWorker" in multiprocessing.current_process().name and self._pid == os.getpid()
            is_main_thread = threading.current_thread() is threading.main_thread()
            if not is_worker or not is_main_thread or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
                return get(tasks)
            signal.signal(signal.SIGTERM, self._conclude_and_die)
            task = get(tasks)
            if task is not None:  # which would tell it to leave
                signal.signal(signal.SIGTERM, signal.SIG_DFL)
            return task

        queue.get = get_while_idle

    def _conclude_and_die(self, number: int, frame: object) -> None:
        if not self._has_concluded:  # or else it is on its way out already
            self._conclude()
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

    def _conclude_and_exit(self, status: int) -> NoReturn:
        try:
            self._conclude()
        finally:
            self._exit(status)

    def _conclude(self) -> None:
        if self._pid != os.getpid() or self._has_concluded:
            return
        self._has_concluded = True
        if self._is_users_command and self._tag == 1 and threading.active_count() == 1:
            vars(sys.modules["__main__"]).clear()  # as the interpreter is about to, so that what they hid is lost
        self._heap.set_tag(0)
        try:
            if self._counts:
                self._counts.report()
            if has_loaded_own_code() or (tests_installed_packages() and "_ctypes" in sys.modules):
                self._report(self._heap.leaked())
                owe_check(False)
        except CheckFailed as error:
            _report_failure(error)
            return
        if self._is_users_command:
            record_process("checked")

    def _report(self, leaked: list[Block]) -> None:
        if self._tag == 1:  # a forked child's are its parent's
            report_start_up(self._heap, leaked, self._test)
        by_site = defaultdict(list)
        for site, block in self._heap.sites(block for block in self._heap.roots(leaked) if block.tag == self._tag):
            by_site[site].append(block)
        for site, blocks in by_site.items():
            evidence = _evidence(site, len(blocks))
            if evidence:
                log_leak(leak_of(self._test, site, blocks, evidence))


def _evidence(site: BlockOrigin, count: int) -> EvidenceName | None:
    """Rate a leak that was seen in one run. A single block from another library counts as one-time set-up."""
    is_own = bool(own_frames(site.native))
    is_called = is_own or is_foreign_call(site.native)
    if config.host().runs_once and (is_called or (site.type and has_loaded_own_code())):
        least = 2 if is_called else MANY_BLOCKS
        return "certain" if count >= least else "undecided"
    if tests_installed_packages():
        return "certain" if count >= MANY_BLOCKS and (is_called or site.type) else None
    if site.type and (is_own or is_own_line(site.python) or count >= MANY_BLOCKS):
        return "certain"
    return "certain" if is_own and count > 1 else "seen once"


def report_start_up(heap: Heap, leaked: list[Block], test: str | None = "") -> None:
    """Report the leaks from before any test, if the project's code allocated them. The rest are other libraries'."""
    by_stack = defaultdict(list)
    for block in () if tests_installed_packages() else leaked:
        if not block.tag and block.is_direct and own_frames(block.quick_stack[:4]):
            by_stack[block.quick_stack].append(block)
    for blocks in by_stack.values():
        log_leak(leak_of(test and "", heap.site(blocks[0]), blocks, "seen once"))
