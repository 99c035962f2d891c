"""Watches a process tree, in rounds of load or over its run, until it can say what grows."""

import time
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Iterator
from pathlib import Path

from sanrig.core.events import Chart, Emit, Progress
from sanrig.core.model import Problem
from sanrig.core.process import Command
from sanrig.growth.ending import StopControl
from sanrig.growth.load import Failure, run_load
from sanrig.growth.processes import KernelCounts, ProcessTree
from sanrig.growth.tables import judge_tables
from sanrig.growth.totals import Totals, Unplaced, curves, size_text, unplaced
from sanrig.inside.growth import timeline
from sanrig.inside.growth.ledger import Growth, Ledger
from sanrig.inside.growth.rounds import PATIENCE, Rounds
from sanrig.inside.growth.table import Header, Table, traced_pids
from sanrig.inside.growth.trend import FEWEST_ROUNDS

ENOUGH_ROUNDS = 64
START_SECONDS = 60  # for a server to answer


class Hunt(ABC):
    period: str  # in which the rates are given
    rounds_in_period = 1
    x_axis: str
    # The least rises in the kernel's counts that matter: a steady one, and any other.
    _least_steady: KernelCounts
    _least_other: KernelCounts

    def __init__(self, tree: ProcessTree, ending: StopControl, emit: Emit) -> None:
        self.problems: list[Problem] = []
        self.untraced: set[str] = set()  # programs that kept running without the tracer
        self._tree, self._ending, self._emit = tree, ending, emit
        self._untraced_before: set[str] = set()

    @abstractmethod
    def watch(self) -> None:
        """Observe the processes, and return once there is nothing more to learn."""

    @abstractmethod
    def conclude(self) -> list[Growth]:
        """Return what the tracer has seen grow. Call it after the processes have been stopped."""

    @abstractmethod
    def totals(self) -> list[Totals]:
        """Return the totals of each round, or of each slice of the run."""

    @property
    def resolution(self) -> str:
        """The least growth that shows in the kernel's counts."""
        return size_text(self._least_steady.memory)

    def unplaced(self) -> Iterator[Unplaced]:
        totals = self.totals()
        if len(totals) >= FEWEST_ROUNDS:
            yield from unplaced(totals, self._least_steady, self._least_other)

    def chart(self, profile: str) -> Chart:
        return Chart(profile, self.x_axis, curves(self.totals()))

    def _measure(self, label: str) -> Totals:
        totals, untraced = Totals.of(self._tree), self._tree.untraced_programs()
        self.untraced |= untraced & self._untraced_before  # seen once, it may only have been starting
        self._untraced_before = untraced
        self._emit(Progress(f"{label}: {totals}"))
        return totals

    def _is_anyone_left(self) -> bool:
        if not self._tree.pids:
            time.sleep(0.3)  # a daemon may have lost its parent, and not yet made its table
            self._tree.refresh()
        return bool(self._tree.pids)

    def _ask_all(self, request: Header) -> None:
        for table in self._tree.tables.values():
            table.ask(request)

    def _await_idleness(self, most_seconds: float) -> None:
        deadline, before = time.monotonic() + most_seconds, None
        while time.monotonic() < deadline and (before is None or sum(self._tree.clocks.values()) - before > 500_000):
            before = sum(self._tree.clocks.values())
            time.sleep(0.005 if most_seconds < 1 else 0.1)
            self._tree.read_clocks()


class LoadHunt(Hunt):
    """Runs a shell command again and again, and compares what the server holds after each round."""

    period, x_axis = "in each round", "round"
    _least_steady = KernelCounts(128 << 10, 3, 3, 3)
    _least_other = KernelCounts(2 << 20, 8, 8, 8)

    def __init__(self, tree: ProcessTree, ending: StopControl, emit: Emit, load: Command, rounds: int | None) -> None:
        """Prepare the rounds. `rounds` fixes their number."""
        super().__init__(tree, ending, emit)
        self._load, self._most = load, rounds or PATIENCE * ENOUGH_ROUNDS
        self._rounds = Rounds(Ledger(), rounds or ENOUGH_ROUNDS // 4, rounds or ENOUGH_ROUNDS)
        self._totals: list[Totals] = []
        self._idle_rounds = 0

    def totals(self) -> list[Totals]:
        return self._totals

    def watch(self) -> None:
        if not self._await_server():
            return
        while len(self._rounds) < self._most and not self._is_settled():
            if len(self._rounds) % (len(self._rounds) // 8 + 1) == 0:
                self._ask_all(Header.COLLECTIONS_ASKED)
            work = self._tree.work
            if not self._run_round():
                return
            self._idle_rounds += self._tree.work == work
            self._rounds.add(list(self._tree.tables.values()))
            self._totals.append(self._measure(f"Round {len(self._rounds)}"))
        if self._rounds.rises():
            self._ask_all(Header.SEARCHES_ASKED)  # a process answers only while it works
            self._run_round()
            self._await_idleness(10)

    def conclude(self) -> list[Growth]:
        count = len(self._rounds)
        if count < FEWEST_ROUNDS and not self.problems:
            message = f"The hunt ended after {count} of the {FEWEST_ROUNDS} rounds that a verdict needs."
            self.problems.append(Problem(message, "Give it more time, or make --load do less in a round."))
        if self._idle_rounds * 2 > count:
            message = "The server did no work during most rounds, so they show nothing."
            self.problems.append(Problem(message, "Check that the --load command talks to this server."))
        rises = self._rounds.rises() if count >= FEWEST_ROUNDS else []
        return list(self._rounds.ledger.describe(rises, self.period).values())

    def _is_settled(self) -> bool:
        if not self._rounds.is_settled():
            return False
        rises = list(unplaced(self._totals, self._least_steady, self._least_steady))
        return not rises or (len(self._rounds) >= ENOUGH_ROUNDS and all(rise.is_certain for rise in self.unplaced()))

    def _await_server(self) -> bool:
        """Run the load until it succeeds, and return whether it did. That first round only warms the server up."""
        deadline, pause = time.monotonic() + START_SECONDS, 0.05
        while (failure := self._run_load()) and not self._ending.is_due:
            self._tree.refresh()
            self._emit(Progress("Waiting for the server to answer"))
            if self._has_server_ended():
                return False
            if time.monotonic() > deadline or failure.is_hopeless:
                break
            time.sleep(pause)
            pause = min(2 * pause, 1)
        if failure:
            self.problems.append(Problem(f"The --load command never succeeded. It {failure}", "Try it by hand."))
        self._tree.refresh()
        return not failure

    def _run_round(self) -> bool:
        failure = self._run_load()
        self._await_idleness(0.1)  # the server may still be closing connections
        self._tree.refresh()
        if self._ending.is_due or self._has_server_ended():
            return False
        if failure:
            message = f"Round {len(self._rounds) + 1} of the --load command {failure}"
            self.problems.append(Problem(message, "Each round has to succeed. Check that it can be repeated."))
        return not failure

    def _has_server_ended(self) -> bool:
        if not self._is_anyone_left():
            hint = f"It has to keep running. Its output is in {self._tree.folder.resolve()}"
            self.problems.append(Problem(f"The server ended after {len(self._rounds)} rounds.", hint))
        return not self._tree.pids

    def _run_load(self) -> Failure | None:
        return run_load(self._load, lambda: self._ending.is_due)


class RunHunt(Hunt):
    """Lets a program run, and compares what it holds over its processor time."""

    period, rounds_in_period, x_axis = timeline.PERIOD, timeline.SLICES // 2, "slice of processor time"
    _least_steady = KernelCounts(2 << 20, 8, 8, 8)
    _least_other = KernelCounts(32 << 20, 32, 32, 32)

    def __init__(self, tree: ProcessTree, ending: StopControl, emit: Emit) -> None:
        super().__init__(tree, ending, emit)
        self._samples: list[tuple[int, Totals]] = []  # with the work done by then
        self._next_collection = 200_000_000
        self._next_refresh = 0.0

    def totals(self) -> list[Totals]:
        if len(self._samples) < FEWEST_ROUNDS:
            return []
        return timeline.slices(self._samples)

    def watch(self) -> None:
        began = time.monotonic()
        self._tree.refresh()
        while self._is_anyone_left() and not self._ending.is_due and not self._has_left_daemons():
            started = time.thread_time()
            self._sample(f"{time.monotonic() - began:,.0f} s")
            pause = max(0.02, 20 * (time.thread_time() - started), min((time.monotonic() - began) / 100, 1))
            if self._ending.command_ended.is_set():
                time.sleep(pause)
            self._ending.command_ended.wait(pause)
            self._update_tree(began)
        if self._tree.tables:
            self._ask_all(Header.SEARCHES_ASKED)
            time.sleep(0.5)
            self._tree.read_clocks()

    def conclude(self) -> list[Growth]:
        if not self.totals() and not _sees_a_heap(self._tree.folder):
            message = "The program's heap could not be traced, and it did too little for the kernel's counts to tell."
            self.problems.append(Problem(message, "Watch it for longer, or give it work with --load."))
        return list(judge_tables(self._tree.folder, self._tree.clocks, self._tree.root))

    def _update_tree(self, began: float) -> None:
        """Look for new processes only now and then, as that reads every process of the machine."""
        now, started = time.monotonic(), time.thread_time()
        if now < self._next_refresh and not (self._ending.command_ended.is_set() or self._ending.is_due):
            self._tree.read_clocks()
            return
        self._tree.refresh()
        self._next_refresh = now + min(100 * (time.thread_time() - started), (now - began) / 16)

    def _sample(self, label: str) -> None:
        work, totals = self._tree.work, self._measure(label)
        # The clock is set back when an import ends.
        del self._samples[bisect_right(self._samples, work - 1, key=lambda sample: sample[0]) :]
        if len(self._samples) < 2 or work - self._samples[-1][0] >= work // 256:
            self._samples.append((work, totals))
        if work >= self._next_collection:
            self._next_collection = work + max(work // 10, 100_000_000)
            self._ask_all(Header.COLLECTIONS_ASKED)

    def _has_left_daemons(self) -> bool:
        """Return whether the command has ended with no time limit set, and report any daemons that it left.

        Waiting for those would never end.
        """
        if not self._ending.command_ended.is_set() or self._ending.has_limit:
            return False
        time.sleep(1)  # a helper that is about to follow its parent
        self._tree.refresh()
        if self._tree.pids:
            hint = "Keep the server in the foreground, or give --timeout or --load."
            self.problems.append(Problem("The command ended, and left processes running in the background.", hint))
        return True


def _sees_a_heap(folder: Path) -> bool:
    return any(Table(str(folder), pid)[Header.SEES_HEAP] for pid in traced_pids(str(folder)))
