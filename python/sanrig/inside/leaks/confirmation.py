"""Runs suspects again, and reports what they lose each time.

Each test runs twice, and longer only for a reason. The first run shows which blocks outlive it, so that the second
takes the stacks of those alone.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from os.path import basename

from .blame import ambiguity_note, culprits, history_stacks
from .counts import Counts, every_object
from .evidence import log_leak, log_leaks
from .growth import GrowthCheck
from .heap import Block, BlockOrigin, leak_of
from .history import WatchedObject, record
from .leak_check import ActiveLeakCheck
from .loading import IS_FREE_THREADED
from .ownership import Native, own_frames, tests_installed_packages
from .references import OBJECT_LIMIT, References, Run
from .sightings import BlockGroup, origin, sightings

MANY_SUSPECTS = 10
ALWAYS_REPEATED = 2
# Given a test and the next one, gives a function that runs the first again and again, and at last tidies up after it.
Visit = Callable[[str, "str | None"], AbstractContextManager[Run]]


class Confirmation:
    def __init__(self, check: ActiveLeakCheck, visit: Visit) -> None:
        self._check, self._heap, self._helper, self._visit = check, check.heap, check.heap.helper, visit
        self._references = References(check)
        self._growth = GrowthCheck(check) if check.finds_growth else None
        self._everything: Counts | None = None
        self._lost_at_birth: set[tuple[str, tuple[Native, ...]]] = set()

    def run(self, tests: list[str]) -> None:
        if self._check.finds_growth and not IS_FREE_THREADED:
            with self._check.unfrozen():
                self._everything = Counts(self._heap, every_object(self._heap))
        may_hurry = len(tests) >= MANY_SUSPECTS and not self._check.finds_growth
        hurried = set()
        for number, (test, run) in enumerate(self._visits(tests)):
            if not self._repeat(test, run, may_hurry and number >= ALWAYS_REPEATED):
                hurried.add(test)
        leaked = self._check.leaked()
        if leaked is not None and self._rerun_unconfirmed(self._lost(leaked), hurried):
            leaked = self._check.leaked()
        if leaked is not None and self._growth:
            self._growth.report(leaked)
        if leaked is not None:
            self.report(leaked, with_histories=True)

    def _rerun_unconfirmed(self, lost: list[BlockGroup], hurried: set[str]) -> bool:
        """Rerun the tests whose leaks are unconfirmed or lack a stack, and return whether any ran."""
        doubtful = [each for each in lost if not (each.is_repeated and each.has_stack)]
        tests = (hurried - {each.test for each in lost}) | {each.test for each in doubtful}
        for test, run in self._visits(list(tests)):
            own = [each for each in doubtful if each.test == test]
            if own:
                self._want_stacks(own)
                run()
            else:
                self._repeat(test, run, may_hurry=False)
        return bool(tests)

    def _visits(self, tests: list[str]) -> Iterator[tuple[str, Run]]:
        wanted = set(tests)
        ordered = [test for test in dict.fromkeys([*self._check.tests, *tests]) if test in wanted]
        for test, following in zip(ordered, [*ordered[1:], None]):  # noqa: B905
            with self._visit(test, following) as run:
                yield test, run

    def _repeat(self, test: str, run_once: Run, may_hurry: bool) -> bool:
        """Run a test repeatedly, and return False if it ran only once.

        Many suspects mostly share one leak, which the first few will prove.
        """

        def want_survivors(serial: int) -> None:
            self._check.collect()
            self._helper.want_survivors(serial)

        def run() -> None:
            serial = self._helper.serial()
            run_once()
            want_survivors(serial)

        self._helper.want_none()
        serial = self._helper.serial()
        self._check.nearby_counts, self._check.is_first_repeat = None, True
        run_once()
        self._check.is_first_repeat = False
        if may_hurry and test not in self._check.drifting and test not in self._check.over_releasing:
            return False
        want_survivors(serial)
        if self._growth:
            self._growth.repeat(test, run)
        counts = Counts(self._heap, [])
        for part in filter(None, [self._everything, self._check.project_counts, self._check.nearby_counts]):
            counts.join(part)
        self._helper.over_released()
        counts.restart()
        run()
        counts.drift()
        over_released = self._helper.over_released()
        self._references.examine_drift(test, counts, serial, run)
        self._references.examine_freed(test, over_released, run)
        return True

    def _want_stacks(self, seen: list[BlockGroup]) -> None:
        self._helper.want_none()
        for sighting in seen:
            for block in sighting.latest[:64]:
                self._helper.want_stack(*block.birth)

    def _lost(self, leaked: list[Block]) -> list[BlockGroup]:
        for block in leaked:
            block.held = []
        lost = sightings(self._check, [block for block in self._heap.roots(leaked) if block.tag in self._check.traced])
        proved = {origin(each.site) for each in lost if len(each.runs) > 1}
        for each in lost:
            is_proved = bool(own_frames(each.site.native)) and origin(each.site) in proved
            each.is_repeated = len(each.runs) > 1 or is_proved
        return lost

    def report(self, leaked: list[Block], with_histories: bool = False) -> None:
        lost, say = self._lost(leaked), self._check.say
        if with_histories:
            self._add_histories([each for each in lost if each.is_leak and each.site.type])
        log_leaks(leak_of(each.test, each.site, each.latest, "certain") for each in lost if each.is_leak)
        for each in (each for each in lost if not each.is_leak):
            if each.is_repeated:
                text = f"A leak outside the project's code, in {_library(each.site)}, was left out."
                say("unchecked", "", text)
                say("library-allocation", each.test, text)
            elif tests_installed_packages():
                say("library-allocation", each.test, f"{_library(each.site)} lost a block once, as set-up does.")
            elif own_frames(each.site.native):  # one-time set-up leaks only if the project's own code lost the block
                log_leak(leak_of(each.test, each.site, each.latest, "seen once"))
            else:
                say("library-allocation", each.test, "A block was lost once, outside the project's code.")
        # What another test's lost block holds is part of that leak.
        held = {self._check.tests[block.tag] for block in leaked if block.tag}
        for test in held - {each.test for each in lost}:
            say("library-allocation", test, "A block was lost only with another test's block that holds it.")

    def _add_histories(self, objects: list[BlockGroup]) -> None:
        """Record the reference history of leaked objects.

        The line that made an object may be correct, and another may have taken the reference that was lost.
        """
        by_test = defaultdict(list)
        for each in objects:
            by_test[each.test].append(each)
        self._helper.want_none()
        for test, seen in by_test.items():
            unknown = [each for each in seen if origin(each.site) not in self._lost_at_birth][:OBJECT_LIMIT]
            if unknown:
                with self._visit(test, None) as run:
                    self._add_history(unknown, run)

    def _add_history(self, seen: list[BlockGroup], run: Run) -> None:
        blocks = [min(each.latest, key=lambda block: block.serial) for each in seen]
        targets = [WatchedObject(0, block.birth, self._heap.offset_of_object(block)) for block in blocks]
        histories = record(self._heap, self._check.project.extensions, targets, run)
        for each, history in zip(seen, histories):  # noqa: B905
            made_by = own_frames(each.site.native)
            own_note = "" if made_by else history.note
            site = replace(each.site, history=history_stacks(history.calls), note=own_note)
            for culprit in culprits(history.calls, 1)[:1]:
                is_maker = history.calls[0].surplus > 0 and (
                    own_frames(culprit.stack)[:1] == made_by[:1] or culprit.kind != "TAKEN_AT"
                )
                if made_by and is_maker:
                    self._lost_at_birth.add(origin(site))
                elif not made_by or history.calls[0].stored <= 0:
                    note = f"{ambiguity_note(history.calls, 1)} {history.note}".strip()
                    site = replace(site, taken_at=culprit.stack, python=culprit.python, note=note)
            each.site = site


def _library(site: BlockOrigin) -> str:
    names = (basename(module) for module, _ in site.native)
    plumbing = ("_sanrig", "libasan", "liblsan", "libclang_rt", "libc.", "libstdc++")
    return next((name for name in names if not name.startswith(plumbing)), "the C library")
