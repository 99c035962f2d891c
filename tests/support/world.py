"""A stand-in for the executor: made-up programs whose tests have habits, run without any process."""

import random
from dataclasses import dataclass, field, replace
from pathlib import Path

from sanrig.checkers.logs.runtime_errors import RuntimeFault
from sanrig.core.exits import Exit, Stop
from sanrig.core.kinds import FindingKind
from sanrig.core.model import Finding, Frame, Location, Problem, SetAside, Stack, Status
from sanrig.engine.attempt import Attempt, Evidence, Outcome, StateRecord
from sanrig.engine.job import Watch
from sanrig.engine.planning.history import History
from sanrig.engine.planning.shards import Policy
from sanrig.engine.results import Results
from sanrig.engine.state_machine import Engine
from sanrig.execute.sweep import Ending, Receipt, Sweep, Trail
from sanrig.frameworks import suite as model
from sanrig.frameworks.gtest import GoogleTest
from sanrig.pytests.framework import Pytest
from sanrig.report.summary import Collector

STEADY = (
    *("passes", "fails", "skips", "aborts", "overflows", "leaks", "spoils-exit"),
    *("sets", "needs-set", "needs-unset", "follows-null", "overflows-if-set", "overflows-unless-set"),
)
ERRATIC = ("may-fail", "may-segfault", "may-leak", "may-be-killed", "may-hang", "may-spoil-exit", "hogs", "may-blur")
MOST_JOBS = 20_000


def make_suite(name, kind, habits):
    """`kind` is plain, separate, whole or pytest."""
    tests = tuple(model.Test(f"{name}.{n}", f"{name}.{n}", f"g{n // 5}") for n in range(len(habits)))
    framework = {"plain": None, "pytest": Pytest()}.get(kind, GoogleTest())
    tests = tests if framework else tests[:1]
    suite = model.Suite(name, tests, ("program",), Path(), framework=framework, together=kind in ("whole", "pytest"))
    return suite, dict(zip(tests, habits, strict=False))


def finding(kind, test, placed=False, is_blurred=False):
    """A blurred one has a stack that another run can improve, and then another id."""
    where = Location(f"<{kind} {test.id}>", 1, f"in {test.id}")
    stacks = (Stack("", (Frame(function=where.function),)),)
    return Finding(
        f"{kind} {test.id}{'?' * is_blurred}",
        FindingKind(kind),
        "",
        where,
        stacks,
        tests=(test.name,) if placed else (),
    )


@dataclass
class Process:
    is_set: bool = False
    code: int = 0
    leaks: list = field(default_factory=list)


class World:
    def __init__(self, habits, seed=0):
        self.habits, self.chance = habits, random.Random(seed)
        self.jobs, self.attempts, self.shown = [], [], set()

    def run(self, job):
        attempt = replace(self._attempt(job), folder=Path(str(len(self.jobs))))
        self.jobs.append(job)
        self.attempts.append(attempt)
        evidence = attempt.evidence
        self.shown.update(f.id for f in (*evidence.findings, *evidence.placed, *evidence.suspected))
        return attempt

    def _act(self, test, process):
        """A status, or how the process dies."""
        habit = self.habits[test]
        if habit.startswith("may-") and self.chance.random() < 0.6:
            return Status.PASSED
        if habit in ("leaks", "may-leak", "may-blur"):
            process.leaks.append(test)
        if habit in ("spoils-exit", "may-spoil-exit"):
            process.code = 7
        was_set, process.is_set = process.is_set, process.is_set or habit == "sets"
        return {
            "fails": Status.FAILED,
            "may-fail": Status.FAILED,
            "skips": Status.SKIPPED,
            "needs-set": Status.PASSED if was_set else Status.FAILED,
            "needs-unset": Status.FAILED if was_set else Status.PASSED,
            "follows-null": Status.PASSED if was_set else "SEGV",
            "may-segfault": "SEGV",
            "overflows": "heap-buffer-overflow",
            "overflows-if-set": "heap-buffer-overflow" if was_set else Status.PASSED,
            "overflows-unless-set": Status.PASSED if was_set else "heap-buffer-overflow",
            "aborts": Exit(-6),
            "may-be-killed": Exit(-9),
            "may-hang": Exit(-9, Stop.TIMEOUT),
        }.get(habit, Status.PASSED)

    def _attempt(self, job):
        process, outcomes, options = Process(), {}, job.options
        is_watched = options.watch is not Watch.OFF
        state = StateRecord(0) if is_watched else None
        told = {
            "framework_was_silent": not job.framework,
            "was_forked": options.may_fork and self.chance.random() < 0.5,
        }
        for test in job.tests:
            was_set, result = process.is_set, self._act(test, process)
            died = {"interrupted": test if job.framework else None, "state": state, **told}
            if self.habits[test] == "hogs" and outcomes:
                evidence = Evidence(faults=frozenset({RuntimeFault.OUT_OF_MEMORY}))
                return Attempt(job, Exit(1), 0, outcomes, evidence=evidence, **died)
            if isinstance(result, Exit):
                return Attempt(job, result, 0, outcomes, **died)
            if not isinstance(result, Status):
                evidence = Evidence((finding(result, test),), set_exit_code=True, ended_process=True)
                return Attempt(job, Exit(1), 0, outcomes, evidence=evidence, **died)
            outcomes[test] = Outcome(result, 0.05)
            if state and not state.change:
                stops = options.watch is Watch.STOP and len(outcomes) < len(job.tests)
                has_changed = was_set != process.is_set
                state = StateRecord(len(outcomes) - 1, "x", stops) if has_changed else StateRecord(len(outcomes))
                if state.has_stopped:
                    return Attempt(job, Exit(0), 0, outcomes, state=state, **told)
            if options.stop_at_failure and result is Status.FAILED:
                return Attempt(job, Exit(-9, Stop.CANCELLED), 0, outcomes, state=state, **told)
        code = process.code or int(any(outcome.status is Status.FAILED for outcome in outcomes.values()))
        left = self._leaks(job, process.leaks)
        return Attempt(job, Exit(code), 0, outcomes if job.framework else {}, state=state, **left, **told)

    def _leaks(self, job, tests):
        if not isinstance(job.framework, Pytest):
            blurred = [test for test in tests if self.habits[test] == "may-blur" and not job.options.explain]
            leaks = tuple(finding("leak", test, is_blurred=test in blurred) for test in tests)
            return {"evidence": Evidence(leaks, unclear=frozenset(f.id for f in leaks if f.id.endswith("?")))}
        named = tuple(finding("leak", test, placed=True) for test in tests)
        if job.framework.mode is model.Repeat.RUN:
            return {"evidence": Evidence(suspected=named), "suspects": tuple(tests)}
        return {"evidence": Evidence(placed=named)}

    def verdict(self, suites, policy=None, history=None, stop_after=None):
        """Drives the engine to its end, finishing running jobs in a random order."""
        results, collector = Results("p", lambda tests, _: " ".join(tests), lambda _: False), Collector()
        engine, running = Engine(suites, results, history or History(), policy or Policy(), Path.exists), []
        while not engine.is_done:
            running += iter(engine.next_job, None)
            assert len(running) <= (policy or Policy()).workers
            if running:
                engine.take(self.run(running.pop(self.chance.randrange(len(running)))))
            assert len(self.jobs) < MOST_JOBS, "the run never ends"
            if len(self.jobs) == stop_after:
                engine.stop()
        engine.close()
        self.events, self.results = results.take_events(), results
        for event in self.events:
            collector(event)
        if history:
            history.learn(results.by_id.values())
        return collector.summary()

    def lost(self):
        """The findings that some process showed, and that were neither reported nor set aside."""
        reported = {event.id for event in self.events if isinstance(event, Finding)}
        reasons = " ".join(event.reason for event in self.events if isinstance(event, SetAside))
        missing = {name for name in self.shown - reported if f"<{name}>" not in reasons}
        # A leak that is first seen in the run for a fuller stack cannot be told from the blurred one.
        later = {f.id for attempt in self.attempts if attempt.job.options.explain for f in attempt.findings}
        return {name for name in missing if not (name.endswith("?") and later & reported)}

    def lost_failures(self):
        """The tests that failed in some process, and that have neither a bad result nor a reason."""
        named = {name for event in self.events if isinstance(event, SetAside) for name in event.tests}
        attempts = (attempt for attempt in self.attempts if not attempt.ran_out_of_memory)
        failed = {test for a in attempts for test, outcome in a.verdicts.items() if outcome.status.is_failure}
        return {test for test in failed if not self.results.status(test).is_bad and test.id not in named}

    def swept(self):
        """What the last sweep would complain of, had these processes left logs."""
        trail = Trail()
        for event in self.events:
            trail(event)
        for attempt in self.attempts:
            evidence = attempt.evidence
            ids = frozenset(f.id for f in (*evidence.findings, *evidence.placed, *evidence.suspected))
            trail.receipts[attempt.folder / "log"] = Receipt(1, ids)
            bad_exit = str(attempt.exit) if attempt.exit.code and not attempt.was_stopped else ""
            trail.endings[attempt.folder] = Ending("s", tuple(test.id for test in attempt.tests), bad_exit)
        sweep = Sweep(trail, self.results.successors)
        reports = [path for path in trail.receipts if sweep.unaccounted_report(path, {})]
        return [*reports, *(problem for folder in trail.endings for problem in sweep.exit_of(folder))]

    def problems(self):
        return [event for event in self.events if isinstance(event, Problem)]
