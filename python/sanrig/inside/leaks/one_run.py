"""What one run of a script can show about reference counts."""

from __future__ import annotations

import gc

from .counts import SINGLETONS, Counts, ProjectObjects, fill_attribute_cache
from .describing import DEALLOCATOR_NOTE, deallocator_of, describe
from .evidence import EvidenceName, LoggedLeak, LoggedStack, log_leak
from .heap import Heap

# Set-up takes a few references for good, and so do containers that are older than the script.
SUSPICIOUS = 10
SUSPICIOUS_FOR_SINGLETON = 1000


class CountsOfOneRun:
    def __init__(self, heap: Heap) -> None:
        self._heap, self._project = heap, ProjectObjects(heap)
        self._freed_before: dict[int, int] = {}  # by the address of each type
        fill_attribute_cache()
        self._counts = Counts(heap, list(SINGLETONS))
        self._counts.restart()

    def on_import(self, has_ended: bool) -> None:
        """Leave out what an import does to the counts, which is no part of the script's work."""
        if not has_ended:
            self._counts.drift()
            return
        if self._project.has_grown():
            objects = self._project.gather()
            for address in {id(thing) for thing in objects if deallocator_of(self._heap, thing)}:
                self._freed_before.setdefault(address, self._heap.helper.freed_instances(address))
            objects += SINGLETONS
            self._counts.watch(objects)
        self._counts.skip()

    def report(self) -> None:
        if not self._project.extensions:
            return
        gc.collect()
        for address, change, held in self._counts.changes_and_holders():
            self._judge(address, change - held, change)

    def _judge(self, address: int, surplus: int, change: int) -> None:
        """Report one object's change of count. A type that gained one for each freed instance needs no second run."""
        thing, helper = self._heap.helper.object_at(address), self._heap.helper
        freed, deallocator = 0, None
        if address in self._freed_before:
            freed = helper.freed_instances(address) - self._freed_before[address]
        if freed and 0 <= surplus - freed < SUSPICIOUS:
            deallocator = deallocator_of(self._heap, thing)
        is_busy = any(thing is singleton for singleton in SINGLETONS)
        least = SUSPICIOUS_FOR_SINGLETON if is_busy else SUSPICIOUS
        amount = f"{abs(surplus):,} reference{'s' * (abs(surplus) != 1)}"
        gain = f"{describe(thing)} gains {amount}, which nothing holds"
        if deallocator:
            stacks = [LoggedStack("DEALLOCATOR", (deallocator,))]
            is_certain = (freed > 1 and surplus == freed) or freed >= SUSPICIOUS
            evidence: EvidenceName = "certain" if is_certain else "undecided"
            log_leak(LoggedLeak("reference-leak", None, evidence, stacks, (), DEALLOCATOR_NOTE, gain))
        elif surplus >= least:
            log_leak(LoggedLeak("reference-leak", None, "undecided", [], (), "", gain))
        elif change <= -least:
            loss = f"{describe(thing)} loses {-change:,} references"
            log_leak(LoggedLeak("reference-over-release", None, "undecided", [], (), "", loss))
