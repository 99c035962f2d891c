"""Decides whether a test unbalances reference counts, and reports the code that does."""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from .blame import Culprit, ambiguity_note, culprits, history_stacks
from .counts import SINGLETONS, Counts, fill_attribute_cache, holders, measuring_code
from .describing import DEALLOCATOR_NOTE, an_object, deallocator_of, describe
from .evidence import LeakKind, LoggedStack, report_references
from .heap import Birth
from .history import CountHistory, WatchedObject, record
from .ownership import Native, mappings

if TYPE_CHECKING:
    from .leak_check import ActiveLeakCheck

OBJECT_LIMIT = 12  # that are traced for one test
PROOF_RUNS = 4  # so that a stale pointer or two cannot decide
SHADOW_SIZE = 1 << 33  # no mapping of data is as large
Run = Callable[[], None]  # runs the test once more


class References:
    def __init__(self, check: ActiveLeakCheck) -> None:
        self._check, self._heap, self._helper = check, check.heap, check.heap.helper
        self._ignored = measuring_code(check.heap)
        self._proved: set[tuple[int, tuple[Native, ...]]] = set()

    def examine_drift(self, test: str, counts: Counts, serial: int, run: Run) -> None:
        """Report the counts that drift in each run of a test.

        `counts` has seen the test's latest run, which was not its first. `serial` is from before the first.
        """
        self._ignored.add(id(self._check.tests[-1]))  # sanrig keeps the name once for each run
        drift = self._steady_drift(counts, serial, run)
        untraced = []
        for address, (change, surplus, freed) in drift.items():
            thing = self._helper.object_at(address)
            deallocator = deallocator_of(self._heap, thing) if freed == abs(surplus) else None
            suspects = [Culprit("DEALLOCATOR", (deallocator,), (), surplus)] if deallocator else []
            if suspects and self._is_unheld(thing, surplus, suspects, counts, run):
                self._report(test, thing, suspects[0])
            else:
                untraced.append((thing, change, surplus))
        if len(untraced) > OBJECT_LIMIT:
            self._check.say("unchecked", "", f"Drifting counts in {test}, beyond those of {OBJECT_LIMIT} objects.")
        self._trace(test, untraced[:OBJECT_LIMIT], counts, run)

    def _steady_drift(self, counts: Counts, serial: int, run: Run) -> dict[int, tuple[int, int, int]]:
        """Return for each object that drifts again its change, the part that nothing holds, and its freed instances."""
        before = {address: change for address, change in counts.drift().items() if address not in self._ignored}
        if sys.version_info < (3, 12) and (before or self._check.tests[-1] in self._check.drifting):
            before.setdefault(id(None), 0)  # in one run, a stray gain may hide a loss
        if not before:
            return {}
        for address in [address for address, change in before.items() if change < 0]:
            self._check.add_count_margin(self._helper.object_at(address))
        held = holders(self._helper, before, serial)
        freed = {address: self._helper.freed_instances(address) for address in before}
        after = _measure(counts, run)
        # Whatever a run leaves behind holds a singleton too, so its count may rise while it loses references.
        busy = {id(singleton) for singleton in SINGLETONS} & before.keys()
        steady = {address: change for address, change in after.items() if change * before.get(address, 0) > 0}
        steady.update({address: after.get(address, 0) for address in busy})
        found = {}
        for address, count in holders(self._helper, steady, serial).items():
            change = steady[address]
            surplus = change - (count - held[address])
            if surplus:
                found[address] = change, surplus, self._helper.freed_instances(address) - freed[address]
        return found

    def _trace(self, test: str, drifting: Sequence[tuple[Any, int, int]], counts: Counts, run: Run) -> None:
        targets = [WatchedObject(id(thing)) for thing, _, _ in drifting]
        histories = record(self._heap, self._check.project.extensions, targets, run)
        for (thing, _, surplus), history in zip(drifting, histories):  # noqa: B905
            is_busy = any(thing is singleton for singleton in SINGLETONS)
            found = culprits(history.calls, surplus, must_match=is_busy and history.is_whole)
            is_others = not found and history.is_whole  # mostly pytest, adding to a list of its own
            if is_others or not self._is_unheld(thing, surplus, found, counts, run):
                if found:
                    reason = f"The count of {describe(thing)} drifts, and so does the number of pointers to it."
                    self._check.say("library-allocation", test, reason)
                continue
            if not found:
                self._set_aside(test, f"The count of {describe(thing)} drifts", history)
            note = f"{ambiguity_note(history.calls, surplus)} {history.note}".strip()
            for culprit in self._leaking_deallocator(thing, history, surplus) or found:
                self._report(test, thing, culprit, history_stacks(history.calls), note)

    def _leaking_deallocator(self, thing: Any, history: CountHistory, surplus: int) -> list[Culprit]:
        """Blame the deallocator if freed instances kept their type's reference, and not the lines that made them."""
        deallocator = deallocator_of(self._heap, thing)
        has_dropped = any(call.stored < 0 < call.surplus for call in history.calls)
        if deallocator and has_dropped and surplus > 0:
            return [Culprit("DEALLOCATOR", (deallocator,), (), surplus)]
        return []

    def _is_unheld(self, thing: Any, surplus: int, found: list[Culprit], counts: Counts, run: Run) -> bool:
        """Whether nothing in memory holds the surplus references. It is slow, and so comes last.

        A holder may be a spare slot of a container that is older than the test.
        """
        keys = {(id(thing), culprit.stack) for culprit in found}
        if keys and keys <= self._proved:
            return True
        if type(thing) is str and surplus > 0 and not _rises_without_the_attribute_cache(thing, counts, run):
            return False
        sign = 1 if surplus > 0 else -1
        after = self._all_holders(thing, sign)
        for _ in range(2 if found else 1):  # the first runs also wipe the stale pointers that tracing left
            change = sum(_measure(counts, run).get(id(thing), 0) for _ in range(PROOF_RUNS))
            before, after = after, self._all_holders(thing, sign)
            unheld = min((change - (new - old)) * sign for old, new in zip(before, after))  # noqa: B905
            if unheld > PROOF_RUNS // 2:
                self._proved |= keys
                return True
        return False

    def _all_holders(self, thing: Any, sign: int) -> tuple[int, int]:
        """Count the pointers to an object in all memory, and those that containers report to the collector.

        The two differ because a container that shrinks leaves stale pointers.
        """
        reported = 0
        if sign < 0:
            with self._check.unfrozen():
                reported = sum(each is thing for each in gc.get_referents(*gc.get_referrers(thing)))
        writable = (m for m in mappings() if m.rights == "rw-p" and m.path != "[stack]")
        spans = [(m.start, m.end) for m in writable if m.end - m.start < SHADOW_SIZE]
        return holders(self._helper, [id(thing)], spans)[id(thing)], reported

    def examine_freed(self, test: str, over_released: Sequence[tuple[Birth, int, bytes]], run: Run) -> None:
        """Report the objects that were freed while something still held them."""
        targets = [WatchedObject(0, birth, offset, expects_free=True) for birth, offset, _ in over_released[:4]]
        histories = record(self._heap, self._check.project.extensions, targets, run)
        for (_, _, name), history in zip(over_released, histories):  # noqa: B905
            what = f"{an_object(name.decode(errors='replace'))} was freed while it was still held"
            found = culprits(history.calls, -1)
            if not found and history.is_whole:
                self._set_aside(test, what.capitalize(), history)
            for culprit in found or ([] if history.is_whole else [Culprit("RELEASED_AT", (), (), -1)]):
                stacks = [LoggedStack(culprit.kind, culprit.stack), *history_stacks(history.calls)]
                report_references("reference-over-release", test, what, stacks, culprit.python, history.note)

    def _set_aside(self, test: str, what: str, history: CountHistory) -> None:
        if not history.is_whole:
            self._check.say("unchecked", "", f"{what} in {test}, and could not be traced. {history.note}".strip())
        self._check.say("library-allocation", test, f"{what}, but not through the project's code.")

    def _report(
        self, test: str, thing: Any, culprit: Culprit, history: Sequence[LoggedStack] = (), note: str = ""
    ) -> None:
        amount = f"{abs(culprit.amount):,} reference{'s' * (abs(culprit.amount) != 1)}"
        kind: LeakKind
        if culprit.amount > 0:
            kind, summary = "reference-leak", f"{describe(thing)} gains {amount} in each run, which nothing holds"
        else:
            kind, summary = "reference-over-release", f"{describe(thing)} loses {amount} in each run, still held"
        if culprit.kind == "DEALLOCATOR" and issubclass(type(thing), type):
            note = DEALLOCATOR_NOTE
        report_references(
            kind, test, summary, [LoggedStack(culprit.kind, culprit.stack), *history], culprit.python, note
        )


def _measure(counts: Counts, run: Run) -> dict[int, int]:
    counts.restart()
    run()
    return counts.drift()


def _rises_without_the_attribute_cache(name: str, counts: Counts, run: Run) -> bool:
    """Whether a name's count still rises when CPython's attribute cache is cleared.

    That cache holds a name once for each class that it was looked up in, and a test may define a new class.
    """
    clear = getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache

    def run_and_clear() -> None:
        run()
        clear()

    clear()
    change = _measure(counts, run_and_clear).get(id(name), 0)
    fill_attribute_cache()
    return change > 0
