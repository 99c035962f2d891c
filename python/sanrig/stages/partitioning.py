"""Selects this machine's share of the tests, and records what `sanrig merge` needs to know about it."""

from collections.abc import Sequence
from pathlib import Path

from sanrig.build.result import Build
from sanrig.build.sources.code_files import sources_digest
from sanrig.build.sources.repository import top_of
from sanrig.core import files
from sanrig.core.events import Share
from sanrig.core.process import Command, capture
from sanrig.engine.planning.partition import partition_tests
from sanrig.engine.planning.selection import share
from sanrig.environment import RunEnv
from sanrig.frameworks.suite import Suite
from sanrig.report.timings import for_profile, read_timings
from sanrig.settings import Partition, Request
from sanrig.stages.reproduce import local_options


def take_share(selected: Sequence[Suite], request: Request, build: Build, env: RunEnv) -> tuple[list[Suite], Share]:
    profile, (number, total) = build.profile, request.partition or Partition(1, 1)
    variant = request.variant or build.tree.path.name.removeprefix(f"{profile.name}-")
    suites, plan, positions = list(selected), "", tuple[int, ...]()
    if total > 1:
        has_timings = request.settings.timings or request.timings_file.exists()
        timings = read_timings(request.timings_file) if has_timings else {}
        partitions = partition_tests(selected, total, for_profile(timings, profile.name, variant))
        suites = share(selected, partitions[number - 1])
        plan = files.digest([sorted(ids) for ids in partitions], profile.sanitizers, request.settings.leaks)
        taken = {test.id for suite in suites for test in suite.tests}
        every_test = (test for suite in selected for test in suite.listed)
        positions = tuple(position for position, test in enumerate(every_test) if test.id in taken)
    filters = (request.pattern, request.exclude, request.label, request.exclude_label, request.rerun_failed)
    may_be_merged = request.partition or request.settings.report_dir
    return suites, Share(
        profile=profile.name,
        variant=variant,
        number=number,
        total=total,
        plan=plan,
        commit=_commit(request.directory) if may_be_merged else "",
        sources=sources_digest(request.directory) if may_be_merged else "",
        is_filtered=any(filters) or "pytest_args" in request.options,
        has_checker=bool(profile.checkers),
        checks_leaks=env.checks_leaks,
        checks_growth=env.checks_leaks and request.settings.leaks == "growth",
        checks_pools=profile.pools,
        fails_allocations=request.settings.fail_allocations
        and not (request.settings.allocation_budget or request.allocation),
        delays_threads=request.settings.delay_threads and not request.delay,
        local_options=local_options(request),
        positions=positions,
    )


def _commit(directory: Path) -> str:
    done = capture(Command(("git", "rev-parse", "--verify", "--quiet", "HEAD"), directory))
    return "" if done.returncode else done.stdout.strip()


def folder_in_repository(directory: Path) -> str:
    """Return the folder's path in its repository, since code scanning and annotations name files from the root."""
    return "/".join(directory.relative_to(top_of(directory) or directory).parts)
