"""Checks after the tests: what the run left unchecked, and whether that rules out exit 0."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from sanrig.build import systems
from sanrig.build.missing import absent_for_tests
from sanrig.build.result import Build
from sanrig.core.events import Event, Reached
from sanrig.core.kinds import SetAsideKind
from sanrig.core.model import Problem
from sanrig.engine.planning.selection import select
from sanrig.engine.results import Results
from sanrig.environment import Launch
from sanrig.execute.context import RunContext
from sanrig.execute.executor import Executor
from sanrig.frameworks.suite import Suite
from sanrig.proof import instrumentation, reached
from sanrig.proof.little_reached import little_reached
from sanrig.stages.discovery import Found
from sanrig.stages.pool_hints import state_hidden_pools
from sanrig.stages.reproduce import next_command


def needs_loader_log(suites: Sequence[Suite], build: Build) -> bool:
    """True if no test is known to start instrumented code, so that only the loader can tell which programs ran."""
    if not build.profile.sanitizers:
        return False
    if all(suite.runner and suite.listed for suite in suites) and reached.all_programs_keep_records(build):
        return False  # their programs are built before they start, and the log costs a file for each process
    return not any(s.is_python or instrumentation.runs_checked_code(s, build) for s in suites)


def state_limits(context: RunContext, suites: Sequence[Suite]) -> None:
    env, settings = context.env, context.request.settings
    if not env.profile.checkers:
        context.unchecked("Memory errors, leaks, races and undefined behaviour: this profile has no sanitizer.")
    for text in env.unchecked():
        context.unchecked(text)
    state_hidden_pools(context)
    if settings.leaks == "growth" and not env.traces_growth:
        context.unchecked("Growth: it is looked for only where leaks are checked.")
    elif env.traces_growth and not all(suite.is_python for suite in suites):
        context.unchecked("Growth of less than 1 MiB in a native test that runs for less than a second.")
    if env.traces_growth and any(kind is SetAsideKind.FAILED_WHEN_REPEATED for kind, _ in context.trail.set_aside):
        hint = "They are listed under 'Not checked'. Make them safe to repeat, or leave them out."
        context.emit(Problem("Some tests fail when they are repeated, so their growth is unknown.", hint))
    from_shell = env.weakened(Launch())
    for given in dict.fromkeys(suite.rules.environment for suite in suites):
        for text in (text for text in env.weakened(Launch(given=given)) if text not in from_shell):
            name = next(suite.name for suite in suites if suite.rules.environment == given)
            context.unchecked(f"What the ENVIRONMENT of {name} turns off: {text}.")
    if env.has_leak_sanitizer and env.checks_leaks and any(map(_is_python_script, suites)):
        context.unchecked("Reference counts in Python processes that are not pytest tests of a package.")


def _is_python_script(suite: Suite) -> bool:
    return not suite.framework and any(re.search(r"(^|/)py(thon|test)[\d.]*( |$)|\.py$", word) for word in suite.argv)


def check_reached(executor: Executor, found: Found, suites: Sequence[Suite], results: Results) -> None:
    """Each check emits a `Reached`, not a problem, because another partition may reach what this one did not."""
    context, build = executor.context, executor.context.build
    started = {job.suite for job in executor.jobs.values() if any(results.status(test).ran for test in job.tests)}
    ran = [suite for suite in suites if suite in started or any(results.status(test).ran for test in suite.tests)]
    context.emit(Reached(build.profile.name, "tests", None if ran else _why_nothing_ran(context, found.suites, suites)))
    if not ran:
        return
    events = list(verify_instrumented(executor, ran))
    events += (event for resident in found.residents for event in resident.proof(executor, results))
    if any(suite.runner and not suite.listed for suite in ran) and _are_whole(found.suites, suites):
        events += reached.unstarted_programs(list(executor.jobs), build)
    if not results.fails_run:
        events += _absent_programs(
            context, [suite for suite in suites if not suite.argv and not suite.tests[0].disabled]
        )
    for event in events:
        context.emit(event)
    if _are_whole(found.suites, suites) and not results.fails_run:
        _check_enough_reached(context, little_reached(build, executor.jobs, [suite.name for suite in suites]))


def _check_enough_reached(context: RunContext, left_out: str) -> None:
    """State what the tests leave out. If that is most of the code for lack of a package, the real tests never ran."""
    absent = absent_for_tests(context.build.tree)
    if left_out:
        context.unchecked(left_out)
    if absent and left_out:
        message = "The project was configured without a package for its tests, and the rest reach little of the code."
        context.emit(Problem(message, absent.hint, next_command(context.request, absent.command)))
    elif absent:
        context.unchecked(f"Tests that need a package which the configure step did not find. {absent.hint}")


def _absent_programs(context: RunContext, suites: Sequence[Suite]) -> Iterator[Problem]:
    """Name what these CTest tests lack, which is often a linter."""
    if suites:
        from sanrig.build.systems.cmake.ctest_discovery import absent_program

        message = f"{suites[0].name} needs {absent_program(context.build.tree, suites[0].name)}, which was not found."
        pattern = "|".join(filter(None, [context.request.exclude, *(f"^{re.escape(suite.name)}$" for suite in suites)]))
        command = next_command(context.request, add_options=f"-E {shlex.quote(pattern)}")
        yield Problem(message, "Install it, or leave the test out.", command)


def _are_whole(found: Sequence[Suite], suites: Sequence[Suite]) -> bool:
    is_filtered = any(suite.programs.is_wanted for suite in suites)
    return not is_filtered and [suite.tests for suite in found] == [suite.tests for suite in suites]


def verify_instrumented(executor: Executor, ran: Sequence[Suite]) -> Iterator[Event]:
    context = executor.context
    yield from instrumentation.verify_programs(ran, context.build)
    folders: dict[Suite, list[Path]] = {suite: [] for suite in ran}
    by_test: dict[tuple[Suite, str], list[Path]] = defaultdict(list)
    for folder, job in executor.jobs.items():
        if job.suite in folders:
            is_runners_test = job.suite.runner and not job.tests[0].is_goal
            (by_test[job.suite, job.tests[0].id] if is_runners_test else folders[job.suite]).append(folder)
    for (suite, name), own in by_test.items():  # the first takes the runner's own logs along
        folders[replace(suite, name=name)] = [*own, *folders.pop(suite, ())]
    if context.build.profile.checkers:
        yield from reached.verify_tests(folders, context.build, context.began)


def _why_nothing_ran(context: RunContext, found: Sequence[Suite], suites: Sequence[Suite]) -> Problem:
    build, request = context.build, context.request
    if any(suite.programs.is_wanted for suite in suites):
        return Problem(f"{suites[0].name} started no program that matches the selection.", "Run it without one.")
    if suites:
        return Problem(f"No test ran in profile {build.profile.name}.", "report.json has the reason for each.")
    if request.partition and select(found, request, frozenset()):
        hint = "There are too few tests for so many machines. 'sanrig merge' accepts this report with the others."
        return Problem(f"Partition {request.partition} has no tests.", hint)
    if found:
        total = sum(len(suite.tests) for suite in found)
        return Problem(f"None of the {total} tests matches the selection.", "--list shows their ids.")
    return systems.no_tests(request, build)


def check_parallel_threads(context: RunContext, suites: Sequence[Suite]) -> None:
    """Refuse to vouch if --parallel-threads has no test to apply to."""
    if context.request.settings.parallel_threads and not any(suite.is_python for suite in suites):
        hint = "It needs a Python package whose tests sanrig runs with pytest. Leave it out here."
        context.emit(Problem("--parallel-threads found no pytest test to run in several threads.", hint))
