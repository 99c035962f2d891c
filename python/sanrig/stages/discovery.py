"""Finds all of a build's tests."""

from sanrig.build.compiling_tests import with_compilers
from sanrig.build.result import Build
from sanrig.build.systems import tests_of
from sanrig.core.frozen import frozen
from sanrig.execute.discovery import with_cases
from sanrig.execute.executor import Executor
from sanrig.execute.resident import Resident
from sanrig.frameworks.suite import Suite
from sanrig.pytests.session import open_session
from sanrig.settings import Settings

RESIDENTS = (open_session,)


@frozen
class Found:
    suites: list[Suite]
    residents: tuple[Resident, ...] = ()  # processes that are still running

    def close(self) -> None:
        """End those processes, where no test is going to run."""
        for resident in self.residents:
            resident.close()


def discover(executor: Executor) -> Found:
    context = executor.context
    suites = with_cases(registered_suites(context.build, context.request.settings), context, executor.launcher)
    residents = start_residents(executor)
    return Found([*suites, *(resident.suite for resident in residents if resident.suite.tests)], residents)


def start_residents(executor: Executor) -> tuple[Resident, ...]:
    return tuple(filter(None, (start(executor) for start in RESIDENTS)))


def registered_suites(build: Build, settings: Settings) -> list[Suite]:
    """List the tests that the build system knows."""
    return with_compilers(tests_of(build, settings).suites(build, settings, build.tool_env), build.tree)
