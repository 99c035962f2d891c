"""The engine, driven by made-up processes."""

from dataclasses import replace

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from sanrig.checkers.logs.runtime_errors import RuntimeFault
from sanrig.core.errors import ExitCode
from sanrig.core.exits import Exit
from sanrig.core.model import Status
from sanrig.engine.attempt import Attempt, Evidence
from sanrig.engine.job import Job
from sanrig.engine.planning.history import History
from sanrig.engine.planning.selection import share
from sanrig.engine.planning.shards import Policy
from sanrig.frameworks.suite import Rules
from sanrig.report.summary import Summary
from support.world import ERRATIC, STEADY, World, make_suite

KINDS = ("plain", "separate", "whole", "pytest")
policies = st.builds(
    Policy,
    workers=st.integers(1, 4),
    isolate=st.booleans(),
    watches_state=st.booleans(),
    retries=st.integers(0, 1),
    fail_fast=st.booleans(),
)


def programs(habits):
    """Mostly passing tests, and enough of them to be split."""
    runs = st.tuples(st.integers(0, 25), st.sampled_from(habits))
    return st.lists(runs, min_size=1, max_size=5).map(
        lambda runs: [h for n, h in runs for h in ["passes"] * n + [h]] + ["passes"]
    )


def world_of(shapes, seed=0):
    made = [make_suite(f"s{number}", kind, habits) for number, (kind, habits) in enumerate(shapes)]
    return [suite for suite, _ in made], World({t: h for _, habits in made for t, h in habits.items()}, seed)


anything = st.lists(st.tuples(st.sampled_from(KINDS), programs(STEADY + ERRATIC)), min_size=1, max_size=3)


@given(anything, policies, st.integers(), st.none() | st.integers(1, 12))
@example([("whole", [*["passes"] * 28, "hogs", "passes", "may-fail", "passes"])], Policy(watches_state=False), 1, None)
@example([("whole", ["spoils-exit", "overflows", "passes"])], Policy(watches_state=False), 0, None)
def test_no_evidence_is_ever_lost_and_every_run_ends(shapes, policy, seed, stop_after):
    suites, world = world_of(shapes, seed)
    summary = world.verdict(suites, policy, stop_after=stop_after)
    assert world.lost() == set()
    assert world.lost_failures() == set()
    assert world.swept() == []
    if stop_after is None and not policy.fail_fast:
        ran = {test.id for test in summary.tests if test.status is not Status.NOT_RUN}
        assert ran >= {test.id for suite in suites for test in suite.tests}


def own_runner(suite, world):
    """The exit code that follows from the project's own processes."""
    groups = [suite.tests] if suite.together else [(test,) for test in suite.tests]
    attempts = [World(world.habits).run(Job(suite, tests)) for tests in groups]
    if any(attempt.findings for attempt in attempts):
        return {ExitCode.FINDING}
    if any(attempt.interrupted for attempt in attempts) and suite.together:  # sanrig goes on, and may find more
        return {ExitCode.TEST_FAILED, ExitCode.FINDING}
    return {ExitCode.TEST_FAILED if any(attempt.exit.code for attempt in attempts) else ExitCode.CLEAN}


@given(st.sampled_from(["separate", "whole"]), programs(STEADY), st.integers(1, 4), st.booleans(), st.integers())
def test_the_verdict_is_the_runners_whatever_the_workers_and_the_history(kind, habits, workers, watches, seed):
    (suite,), world = world_of([(kind, habits)], seed)
    history = History()
    for _ in range(2):
        summary = world.verdict([suite], Policy(workers, watches_state=watches), history)
        assert summary.exit_code in own_runner(suite, world)
        assert not world.problems()


@given(programs(STEADY), st.integers(2, 4), st.integers(1, 2), st.randoms(use_true_random=False))
def test_partitions_of_a_whole_program_add_up_to_its_verdict(habits, machines, workers, chance):
    (suite,), world = world_of([("whole", habits)])
    hands = [set() for _ in range(machines)]
    for test in suite.tests:
        chance.choice(hands).add(test.id)
    parts = [world.verdict(share([suite], hand), Policy(workers)) for hand in hands if hand]
    merged = Summary(sum((part.tests for part in parts), ()), sum((part.findings for part in parts), ()))
    assert merged.exit_code in own_runner(suite, world)


class Once(World):
    """The first run of one test has another habit."""

    def __init__(self, habits, test, habit):
        super().__init__(habits)
        self.test, self.usual = test, habits[test]
        self.habits = habits | {test: habit}

    def _act(self, test, process):
        result = super()._act(test, process)
        if test == self.test:
            self.habits[test] = self.usual
        return result


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize(("habit", "code"), [("follows-null", 3), ("aborts", 1), ("overflows", 3), ("leaks", 3)])
def test_what_goes_wrong_once_still_counts(kind, workers, habit, code):
    suite, habits = make_suite("s", kind, ["passes"] * 200)
    assert Once(habits, suite.tests[-1], habit).verdict([suite], Policy(workers)).exit_code == code


def test_an_excused_exit_excuses_no_other():
    class Spoiled(World):
        """Every run without the first test exits with 7, and one of them is killed instead."""

        def _attempt(self, job):
            attempt = super()._attempt(job)
            if not job.tests or job.tests[0] == job.suite.tests[0]:
                return attempt
            is_second = sum(bool(earlier.exit.code) for earlier in self.attempts) == 1
            return replace(attempt, exit=Exit(-9 if is_second and self.kills else 7))

    suite, habits = make_suite("s", "whole", ["passes"] * 400)
    for kills, code in ((False, ExitCode.CLEAN), (True, ExitCode.CANNOT_VOUCH)):
        world = Spoiled(habits)
        world.kills = kills
        summary = world.verdict([suite], Policy(4))
        assert summary.exit_code == code
        assert {entry.kind for entry in summary.set_aside} <= {"order-dependent"}


def test_a_shard_that_runs_out_of_memory_is_set_aside():
    (suite,), world = world_of([("separate", ["passes", "hogs", "passes"])])
    summary = world.verdict([suite])
    assert (summary.exit_code, {entry.kind for entry in summary.set_aside}) == (ExitCode.CLEAN, {"out-of-memory"})


def test_a_kill_is_not_taken_for_a_lack_of_memory():
    suite, habits = make_suite("s", "whole", ["sets", *["passes"] * 5, "needs-unset"])
    world, history = Once(habits, suite.tests[3], "aborts"), History()
    world._act = lambda test, process, act=world._act: Exit(-9) if (r := act(test, process)) == Exit(-6) else r
    world.verdict([suite], history=history)
    assert history.size_limits == {}
    assert World(habits).verdict([suite], history=history).exit_code == 1


def test_every_shard_that_lacks_the_runtime_runs_again():
    class Unloaded(World):
        def _attempt(self, job):
            if job.options.preload_runtime:
                return super()._attempt(job)
            return Attempt(
                job,
                Exit(1),
                framework_was_silent=True,
                evidence=Evidence(faults=frozenset({RuntimeFault.NOT_PRELOADED})),
            )

    suite, habits = make_suite("s", "separate", ["passes"] * 8)
    assert Unloaded(habits).verdict([suite], Policy(4)).exit_code == 0


def test_a_suspect_is_not_passed_when_the_run_is_stopped():
    (suite,), world = world_of([("pytest", ["passes", "leaks"])])
    world._leaks = lambda job, tests: {"suspects": tuple(tests)}
    statuses = [test.status for test in world.verdict([suite], stop_after=2).tests]
    assert statuses == [Status.PASSED, Status.NOT_RUN]


def test_cases_that_change_nothing_share_one_process_and_the_others_do_not():
    (suite,), world = world_of([("separate", ["passes"] * 300)])
    world.verdict([suite])
    assert len(world.jobs) == 1
    (suite,), world = world_of([("separate", ["sets"] * 300)])
    world.verdict([suite], Policy(2))
    assert 300 <= len(world.jobs) < 310


def test_every_rerun_has_its_reason():
    (suite,), world = world_of([("separate", ["passes", "leaks", "fails", "sets", "overflows", "passes"])])
    world.verdict([suite])
    firsts = [test for job in world.jobs if not job.reason for test in job.tests if world.habits[test] != "passes"]
    assert len(world.jobs) > 6
    assert firsts.count(suite.tests[1]) == 1


def test_a_whole_programs_timeout_is_for_all_its_cases():
    (suite,), world = world_of([("whole", ["passes"] * 30)])
    summary = world.verdict([replace(suite, rules=Rules(timeout=1.0))])
    assert [(test.id, test.status) for test in summary.tests if test.has_failed] == [("s0", Status.TIMEOUT)]
