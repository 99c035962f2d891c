"""Says whose fault a failure is, by trying it in a build with no checker and with only the project's own flags.

That build comes last, because a project may write its programs into its source folder, over the instrumented ones.
"""

import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace

from sanrig.build import freshness
from sanrig.build.missing import what_is_missing
from sanrig.build.search.identify import identify
from sanrig.build.steps import Steps
from sanrig.build.tree import StepFailed
from sanrig.core.errors import CannotVouch
from sanrig.core.events import Emit, Event, Progress, Remark, StageStarted
from sanrig.core.model import Problem, Status, TestResult
from sanrig.core.profile import Profile
from sanrig.engine.attempt import Outcome
from sanrig.engine.planning.history import History
from sanrig.engine.planning.selection import narrow, select
from sanrig.engine.results import Doubt, Results
from sanrig.execute import session
from sanrig.execute.context import RunContext
from sanrig.execute.executor import Executor
from sanrig.execute.symptoms import sources_have
from sanrig.frameworks.suite import Suite, Test
from sanrig.remedies.causes import likely_cause
from sanrig.settings import Request
from sanrig.stages import preparation
from sanrig.stages.discovery import discover
from sanrig.stages.reproduce import next_command

LONGEST_TIMEOUT = 120  # seconds; a test that hangs for longer is not waited for twice
FAILS_ANYWAY = "It fails without sanrig too."
FAILS_ONLY_CHECKED = "It fails only under the checker, and passes in a plain build."
_OVERFLOWS_ANYWAY = "This recursion ends, but it also overflows the stack in a plain build."
_NOT_TRIED = "It passes with a larger stack. A plain build would tell whether the usual stack is enough without ASan."
_CRASH_MESSAGE = re.compile(r"Segmentation fault|signal 11|\b139\b")
_IFUNC = r"\bifunc *\(|gnu_indirect_function"
_IFUNC_HINT = (
    "The loader calls an ifunc resolver before the sanitizer has started. Mark each resolver, and what it calls, with "
    '__attribute__((no_sanitize("address", "thread"))), or build without ifunc.'
)


def judge_tests(context: RunContext, results: Results, seen: History) -> None:
    """Add to each failure whether a plain build has it too, and settle the findings that a remedy left in doubt."""
    request, profile = context.request, context.build.profile
    failed = [result for result in results.by_id.values() if _is_worth_trying(result) and not request.fail_fast]
    failed = [result for result in failed if not _lacks_something(result, context, results)]
    names = {result.id for result in failed} | {test.id for doubt in results.doubts for test in doubt.tests}
    plain: Mapping[str, TestResult] = {}
    try:
        if names and _may_build(request, profile) and not context.cancelled.is_set():
            context.emit(StageStarted(profile.name, "Trying what went wrong in a plain build"))
            plain = _run_plainly(context, names, seen)
    except CannotVouch as error:
        context.emit(Remark(f"The plain build did not work, so it tells nothing. {error.message}"))
    finally:
        for doubt in results.doubts:
            _judge_overflow(doubt, plain, results)
        for result in failed:
            _judge_failure(result, plain.get(result.id), context, results)
        session.publish(results, context)


def judge_build(request: Request, failure: StepFailed) -> str:
    """Say whether a build that has failed does so without sanrig too. Empty if that cannot be told."""
    tree, project = failure.tree, identify(request.directory, request.settings)
    profile = next((each for each in request.profiles if each.name == tree.profile), None)
    if not profile or not profile.checkers or what_is_missing(project, failure.output):
        return ""
    freshness.catch_up(tree)
    tried = Steps.load(tree).compiles_plainly
    # The launcher has tried each failed compile, which spares an edit with a typing error a whole build.
    passes = [passed for source, passed in tried.items() if source.rpartition("/")[2] in failure.message]
    if not passes and _may_build(request, profile):
        tree.announce("Trying that in a plain build")
        try:
            _prepare(request, profile, tree.emit)
        except StepFailed as other:
            if other.what != failure.what:
                return ""
            passes = [False]
        except CannotVouch:  # it was built, and has no tests
            passes = [True]
        else:
            passes = [True]
    if not passes:
        return ""
    if all(passes):
        return "This fails only with sanrig's flags. Try another compiler, or a profile with other flags."
    return "This fails without sanrig too."


def _lacks_something(result: TestResult, context: RunContext, results: Results) -> bool:
    """Report a package or submodule that a failed test lacks, and return whether there is one.

    A goal that builds its tests fails as a test does, and what is missing is no fault of theirs.
    """
    missing = what_is_missing(context.build.project, result.output, is_build=False)
    if missing:
        command = next_command(context.request, missing.command)
        results.events.append(Problem(f"{result.id} lacks something that it needs.", missing.hint, command))
    return missing is not None


def _may_build(request: Request, profile: Profile) -> bool:
    return bool(profile.checkers) and request.settings.plain_build and not request.archive


def _is_worth_trying(result: TestResult) -> bool:
    return result.status.is_failure and (result.status is not Status.TIMEOUT or result.seconds <= LONGEST_TIMEOUT)


def _prepare(request: Request, profile: Profile, emit: Emit) -> preparation.Prepared:
    """Build quietly: nothing that happens there belongs in the report."""

    def show_progress(event: Event) -> None:
        if isinstance(event, Progress):
            emit(event)

    plain = Profile(
        f"{profile.name}.plain",
        is_plain=True,
        cuda=profile.cuda,
        build_type=profile.build_type,
        compile_flags=profile.compile_flags,
        link_flags=profile.link_flags,
        defines=profile.defines,
        env=profile.env,
    )
    request = replace(request, settings=replace(request.settings, retries=0), repeat=1, fail_fast=False)
    project = identify(request.directory, request.settings)
    return preparation.prepare(request, project, plain, show_progress, needs_tests=True)


def _run_plainly(context: RunContext, names: set[str], seen: History) -> dict[str, TestResult]:
    prepared = _prepare(context.request, context.build.profile, context.emit)
    build, logs = prepared.build, context.logs.with_name(prepared.build.profile.name)
    logs.mkdir()
    if context.build.tree.hypothesis.is_dir():  # so that a test with random inputs gets those that failed
        shutil.copytree(context.build.tree.hypothesis, build.tree.hypothesis, dirs_exist_ok=True)
    plain = RunContext(
        prepared.request, build, prepared.env, prepared.finding_builder, logs, build.tree.emit, context.cancelled
    )
    executor = Executor(plain)
    results = Results(build.profile.name, lambda tests, allocation: "", lambda finding: False)
    found = discover(executor)
    suites = _needed(select(found.suites, replace(context.request, rerun_failed=False), set(), seen.seconds), names)
    for resident in found.residents:
        resident.begin(executor, results)
    try:
        session.run_suites(suites, executor, results, History())
    finally:
        for resident in found.residents:
            resident.end(executor, results)
        executor.launcher.close()
    if results.by_id and not results.fails_run:  # a goal that starts programs has a result only if it fails
        for goal in (test for suite in suites for test in suite.tests if test.is_goal):
            results.record(Test(goal.id), Outcome(Status.PASSED))
    return results.by_id


def _needed(suites: Sequence[Suite], names: set[str]) -> list[Suite]:
    """Narrow the suites to the named tests and those that they may depend on.

    A test that shares a process, or that a recipe starts, may depend on those before it.
    """
    programs = {name.partition("::")[0] for name in names}
    listed = {test.id for suite in suites for test in suite.listed}
    whole = {suite for suite in suites if suite.together and any(test.id in names for test in suite.tests)}

    def is_needed(suite: Suite, test: Test) -> bool:
        if test.is_goal:
            return not programs <= listed
        return suite in whole or test.id in names or test.id in programs

    return narrow(suites, is_needed)


def _judge_failure(result: TestResult, plain: TestResult | None, context: RunContext, results: Results) -> None:
    if plain and plain.status.is_failure:
        results.annotate(Test(result.id), FAILS_ANYWAY)
    elif plain and plain.status is Status.PASSED:
        results.annotate(Test(result.id), f"{FAILS_ONLY_CHECKED} {likely_cause(result)}")
        if _has_crashed_silently(result) and sources_have(context.build.project.directory, _IFUNC):
            results.events.append(Problem(f"{result.id} crashed with no report from the sanitizer.", _IFUNC_HINT))


def _has_crashed_silently(result: TestResult) -> bool:
    """Return whether the test crashed. Under a runner, only a shell or Make may have seen the crash."""
    return result.status is Status.CRASHED or _CRASH_MESSAGE.search(result.output) is not None


def _judge_overflow(doubt: Doubt, plain: Mapping[str, TestResult], results: Results) -> None:
    """Report a stack overflow that a remedy cured, unless the plain build shows that the checker caused it.

    A test that fails its own checks in both builds has not overflowed in either.
    """
    outcomes = {test: plain[test.id].status for test in doubt.tests if test.id in plain}
    finding = replace(doubt.finding, note="")
    if not outcomes:
        results.blame(finding, doubt.tests, note=_NOT_TRIED)
    elif any(status.is_failure and status is not results.status(test) for test, status in outcomes.items()):
        results.blame(finding, doubt.tests, note=_OVERFLOWS_ANYWAY)
