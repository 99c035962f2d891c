"""`--pools`: the usual run of the tests is the survey, and they then run again with stand-ins for the pools' slots.

A run with stand-ins is an ordinary run of the engine, whose events are held back. Only a bug in a stand-in is taken
from it, and only if the test passes with lenient stand-ins. docs/pools.md gives the reasons.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from sanrig.build.injection.inside_install import pools_library
from sanrig.checkers.pools.facts import PoolMode, SharedFacts, Trouble, described_functions, shared_facts
from sanrig.checkers.pools.plan import FunctionChoice, PoolPlan
from sanrig.core.events import Detail, Emit, Event, Progress, Remark
from sanrig.core.kinds import SetAsideKind
from sanrig.core.model import Finding, Problem, SetAside, Status, TestResult
from sanrig.engine.attempt import Outcome
from sanrig.engine.results import Results
from sanrig.execute import session
from sanrig.execute.context import RunContext
from sanrig.findings.pool_frames import POOL_CALL, pool_of
from sanrig.frameworks.suite import Test
from sanrig.stages.pool_hints import likely_pools, listed
from sanrig.stages.reproduce import reproducer

MOST_ROUNDS = 40  # each but the last proves a fact wrong
MOST_APART = 16  # pools that are tried one at a time
_BROKE_TESTS = "The test went wrong with stand-ins for its pools' slots, so it depends on where they lie."

# Runs these tests, or for None all that were selected. It takes a name for the logs, and a listener.
Rerun = Callable[[Set[str] | None, str, Emit], None]


@contextmanager
def surveying(context: RunContext) -> Iterator["PoolCheck"]:
    """Watch the processes that start meanwhile."""
    build, choice = context.build, FunctionChoice(context.request.settings.pool_functions)
    pools_library(build.tree, build.toolchain)
    with shared_facts(build.tree.inside, choice.identifiers) as shared:
        yield PoolCheck(context, shared, choice)


@dataclass
class _Round:
    """What one run with stand-ins has shown."""

    results: dict[str, TestResult] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)  # in stand-ins
    statements: list[Problem | SetAside] = field(default_factory=list)

    def take(self, event: Event) -> None:
        if isinstance(event, TestResult):
            self.results[event.id] = event
        elif isinstance(event, Finding) and pool_of(event.stacks):
            self.findings.append(event)
        elif isinstance(event, Problem) or (isinstance(event, SetAside) and event.kind is SetAsideKind.SUPPRESSED):
            self.statements.append(event)

    @property
    def passed(self) -> set[str]:
        return {test for test in self.results if self.has_passed(test)}

    def has_run(self, test: str) -> bool:
        return test in self.results and self.results[test].status.ran

    def has_passed(self, test: str) -> bool:
        """Return whether the test passed its own checks, whatever it leaked."""
        result = self.results.get(test)
        return result is not None and (result.own_status or result.status) is Status.PASSED


class PoolCheck:
    def __init__(self, context: RunContext, shared: SharedFacts, choice: FunctionChoice) -> None:
        self._context, self._shared, self._choice = context, shared, choice

    def run(self, results: Results, rerun: Rerun) -> None:
        """Run the tests again with stand-ins. Call it once the survey has ended, with its results."""
        context, builder = self._context, self._context.finding_builder
        if not self._shared.attached:
            context.emit(Problem("--pools saw no code that was built for it.", "Give --pools to the build too."))
            return
        described = described_functions(context.build.tree.inside)
        builder.symbolized(list(described.values()))  # one call of the symbolizer for each binary
        functions = {number: builder.symbolized([frame])[-1] for number, frame in described.items()}
        plan = PoolPlan(self._shared, functions, self._choice)
        plan.settle(builder.sources)
        if plan.has_pools:
            _StandInRuns(context, plan, results, rerun).run()
        self._state_outcome(plan)

    def _state_outcome(self, plan: PoolPlan) -> None:
        context, request = self._context, self._context.request
        if checked := plan.checked():
            context.emit(Remark(f"[{context.build.profile.name}] Pools: {'; '.join(checked)}"))
        for text in plan.unchecked():
            context.unchecked(text)
        likely = likely_pools(context.build.tree, context.finding_builder.sources)
        unseen = [name for name in likely if not plan.knows(name) and not self._choice.excludes(name)]
        if unseen:
            context.unchecked(f"Any other pool behind {listed(unseen)}: the tests showed none.")
        elif not plan.has_pools:
            context.unchecked("Pools: the tests showed none. The 'pool-functions' setting can name an allocator.")
        is_whole = not (request.pattern or request.label or request.partition or request.rerun_failed)
        for name in (name for name in self._choice.named if not plan.knows(name)):
            message = f"'pool-functions' names {name}, and no test showed it to allocate, release or reset slots."
            if is_whole:
                context.emit(Problem(message, "Check its spelling, and that a test calls it."))
            else:
                context.unchecked(message)
        if self._shared.failures:
            hint = "They need fork, seccomp filters and /proc. Run it outside a sandbox that forbids those."
            context.emit(Problem("--pools could not make all its experiments.", hint))


class _StandInRuns:
    """Runs the tests with stand-ins until a run proves no fact wrong, and publishes what that run found."""

    def __init__(self, context: RunContext, plan: PoolPlan, results: Results, rerun: Rerun) -> None:
        self._context, self._plan, self._results, self._rerun = context, plan, results, rerun
        self._shared = plan.shared
        self._survey = _Round(dict(results.by_id))
        self._numbers = itertools.count(1)

    def run(self) -> None:
        self._context.build.tree.announce("Running the tests with stand-ins for the slots of their pools")
        broken, allocators = self._check(None), self._plan.allocators()
        if broken and 1 < len(allocators) <= MOST_APART:  # one pool that cannot be replaced must not hide the others
            for allocator in allocators:
                with self._plan.only(allocator):
                    self._excuse([allocator], self._check(broken))
        else:
            self._excuse(allocators, broken)
        session.publish(self._results, self._context)

    def _check(self, wanted: set[str] | None) -> set[str]:
        """Report the bugs of these tests, or of all. Returns the tests that went wrong for another reason."""
        for _ in range(MOST_ROUNDS):
            changes = self._shared.changes
            strict, lenient = self._run(PoolMode.STRICT, wanted), _Round()
            suspects = [finding for finding in strict.findings if not self._was_fatal_before(finding)]
            if suspects and self._shared.changes == changes:
                lenient = self._run(PoolMode.LENIENT, _tests_of(suspects))
            if suspects and self._shared.changes == changes:
                self._drop_relied_on(suspects, lenient)
            if self._context.cancelled.is_set():
                return set()
            spoiled = self._survey.passed.intersection(wanted or self._survey.results) - strict.passed
            if self._shared.changes == changes:
                return self._conclude(strict, lenient, suspects, spoiled)
            suspected = _tests_of(suspects)
            if suspected is not None:
                wanted = spoiled | suspected or wanted
        hint = "Exclude the functions that were dropped with the 'pool-functions' setting."
        self._context.emit(Problem(f"--pools was still dropping pools after {MOST_ROUNDS} runs.", hint))
        return set()

    def _run(self, mode: PoolMode, tests: Set[str] | None) -> _Round:
        done = _Round()

        def take(event: Event) -> None:
            done.take(event)
            if isinstance(event, Detail | Progress):
                self._context.emit(event)

        self._shared.mode = mode
        self._rerun(tests, f"pools-{next(self._numbers)}", take)
        return done

    def _drop_relied_on(self, suspects: Sequence[Finding], lenient: _Round) -> None:
        """Stop checking the pools whose tests fail even with lenient stand-ins.

        A test that needs what the access finds in the real pool makes that access on purpose.
        """
        failed = self._survey.passed - lenient.passed
        doubted: dict[str, set[str]] = defaultdict(set)
        for finding in suspects:
            allocator = pool_of(finding.stacks) or ""
            if finding.leak:
                self._plan.drop_unless_released(allocator)
            elif failed.intersection(finding.tests):
                doubted[allocator] |= failed.intersection(finding.tests)
        for allocator, tests in doubted.items():
            with self._plan.only(allocator):  # or another pool may be why they failed
                is_relied_on = not tests <= self._run(PoolMode.LENIENT, tests).passed
            if is_relied_on:
                self._plan.drop(allocator, Trouble.NEEDS_REAL_SLOTS)

    def _was_fatal_before(self, finding: Finding) -> bool:
        """Return whether ASan ended one of the finding's tests in the survey, perhaps at this very bug."""
        before = (self._survey.results.get(test) for test in finding.tests)
        return any(result and result.status is Status.FINDING and not result.own_status for result in before)

    def _conclude(self, strict: _Round, lenient: _Round, suspects: Sequence[Finding], spoiled: set[str]) -> set[str]:
        """Report the findings that the lenient run confirms. Returns the tests that they do not explain."""
        blamed: set[str] = set()
        for finding in suspects:
            tests = finding.tests or [test for test in lenient.results if self._survey.has_passed(test)]
            if all(map(lenient.has_passed, tests)):
                self._report(finding, strict)
                blamed.update(finding.tests)
            else:
                spoiled = spoiled.union(finding.tests)
        # A program that names its own cases ends at a finding, and so do the cases after it.
        programs = {_program_of(test) for test in blamed}
        ended = {test for test in spoiled if _program_of(test) in programs and not strict.has_run(test)}
        broken = spoiled - blamed - programs - ended
        self._results.events += [each for each in strict.statements if not (broken and isinstance(each, Problem))]
        return broken

    def _excuse(self, allocators: list[str], broken: set[str]) -> None:
        if not broken:
            return
        self._results.set_aside(SetAside(SetAsideKind.STAND_INS, _BROKE_TESTS, tuple(sorted(broken))))
        if len(allocators) == 1 and broken >= self._survey.passed:
            self._plan.drop(allocators[0], Trouble.FAILS_TESTS)
        else:
            pools = f"The pool of {listed(allocators)}" if allocators else "The pools"
            self._results.unchecked(f"{pools} in {listed(sorted(broken))}, which did not pass with stand-ins.")

    def _report(self, finding: Finding, strict: _Round) -> None:
        context = self._context
        note = f"The block is a slot of the pool of {pool_of(finding.stacks)}. {finding.note}".strip()
        finding = replace(finding, note=note, calls=(*(finding.calls or ()), POOL_CALL))
        if finding.leak:  # it may take other tests to show that the pool has a release function
            finding = replace(finding, reproduce=reproducer(context.request, context.build.profile)((), ()))
        self._results.events.append(finding)
        for name in finding.tests:
            result = strict.results[name]
            self._results.record(Test(name), Outcome(Status.FINDING, result.seconds, result.note, result.output))


def _program_of(test: str) -> str:
    return test.partition("::")[0]


def _tests_of(findings: Sequence[Finding]) -> set[str] | None:
    """Return the tests of these findings, or None if one of them came from outside any test."""
    if not all(finding.tests for finding in findings):
        return None
    return {test for finding in findings for test in finding.tests}
