"""The totals of a process tree over time, as the tracer and the kernel count them, and where the two disagree."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sanrig.core.events import Curve
from sanrig.growth.processes import KernelCounts, ProcessTree
from sanrig.inside.growth.table import PAGE, Field, Resource, amount_of, blocks_of
from sanrig.inside.growth.trend import Trend, late_rise, measured_span, trend

BLOCK_OVERHEAD = 32  # bytes that an allocator and the tracer may add to each block
THREAD_STACK = 64 << 10  # bytes of its stack that a thread may have touched
SLACK = 3  # times what is explained: blocks that stay also pin the free space between them
NOUNS = KernelCounts._fields


class Totals(NamedTuple):
    traced: dict[Resource, int]
    blocks: int
    kernel: KernelCounts

    @staticmethod
    def of(tree: ProcessTree) -> "Totals":
        traced, blocks = dict.fromkeys(Resource, 0), 0
        for table in tree.tables.values():
            columns = table.counters(), table.column(Field.FAMILY), table.column(Field.RESOURCE)
            for counter, family, resource in zip(*columns, strict=False):
                if counter and not family:
                    traced[Resource(resource)] += amount_of(counter)
                    blocks += blocks_of(counter)
        traced[Resource.MAPPED] *= PAGE
        return Totals(traced, blocks, tree.kernel_counts())

    @property
    def explained(self) -> KernelCounts:
        """How much of the kernel's counts the tracer can account for."""
        memory = self.traced[Resource.HEAP] + self.traced[Resource.MAPPED] + BLOCK_OVERHEAD * self.blocks
        memory += THREAD_STACK * self.kernel.threads
        return KernelCounts(memory, self.traced[Resource.DESCRIPTORS], self.traced[Resource.THREADS], 0)

    def __str__(self) -> str:
        memory, descriptors, threads, processes = self.kernel
        heap = f"heap {size_text(self.traced[Resource.HEAP])}, " if self.blocks else ""
        return f"{heap}resident {size_text(memory)}, open files {descriptors}, threads {threads}, processes {processes}"


class Unplaced(NamedTuple):
    """A rise in one of the kernel's counts that the tracer has not seen."""

    noun: str  # one of NOUNS
    rate: float  # in each round or slice
    is_certain: bool

    def amount_text(self, rounds: int = 1) -> str:
        amount = self.rate * rounds
        if self.noun == "memory":
            return f"{size_text(amount)} of resident memory"
        return f"{amount:,.3g} {self.noun}"


def unplaced(totals: Sequence[Totals], least_steady: KernelCounts, least_other: KernelCounts) -> Iterator[Unplaced]:
    """Yield the rises in the kernel's counts that the tracer does not explain.

    Small ones are left out, because an allocator's own reserves come and go.
    """
    for at, noun in enumerate(NOUNS):
        counts = [each.kernel[at] for each in totals]
        is_steady = trend(counts) is Trend.GROWING
        rest = late_rise(counts) - SLACK * max(late_rise([each.explained[at] for each in totals]), 0)
        if rest >= (least_steady if is_steady else least_other)[at]:
            first, last = measured_span(counts)
            yield Unplaced(noun, (counts[last] - counts[first]) / max(last - first, 1), is_steady)


def curves(totals: Sequence[Totals]) -> tuple[Curve, ...]:
    """Return the curves for the chart, without those that are always zero."""
    all_curves = (
        Curve("heap", "bytes", tuple(each.traced[Resource.HEAP] for each in totals)),
        Curve("mapped", "bytes", tuple(each.traced[Resource.MAPPED] for each in totals)),
        Curve("resident", "bytes", tuple(each.kernel.memory for each in totals)),
        Curve("descriptors", "count", tuple(each.kernel.descriptors for each in totals)),
        Curve("threads", "count", tuple(each.kernel.threads for each in totals)),
    )
    return tuple(curve for curve in all_curves if any(curve.values))


def size_text(size: float) -> str:
    return f"{size / 2**20:,.1f} MiB" if abs(size) >= 2**20 else f"{size / 2**10:,.1f} KiB"
