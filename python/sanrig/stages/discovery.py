"""Finds all of a build's tests."""

from sanrig.build.compiling_tests import with_compilers
from sanrig.build.result import Build
from sanrig.build.systems import tests_of
from sanrig.core.events import Remark
from sanrig.core.frozen import frozen
from sanrig.core.platforms import HOST
from sanrig.execute.context import RunContext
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
    suites += [resident.suite for resident in residents if resident.suite.tests]
    return Found(suites or with_cases(_unregistered_suites(context), context, executor.launcher), residents)


def _unregistered_suites(context: RunContext) -> list[Suite]:
    """Guess how the tests run, where no runner knows of any."""
    from sanrig.build.search import unregistered
    from sanrig.build.sources.copy import copy_of_root
    from sanrig.build.systems.command import OwnCommand

    build, settings = context.build, context.request.settings
    if not build.installed:
        command = unregistered.guess_command(build.project, build.tree, copy_of_root(build))
    else:
        command = None if settings.tests or settings.pytest_args else unregistered.guess_python_command(build.project)
    if not command or not HOST.has_shell_scripts:
        return []
    context.emit(Remark(f"[{build.profile.name}] No tests are registered, so sanrig runs: {command}"))
    context.unchecked("Tests that sanrig's guess at a test command leaves out. --test-command replaces the guess.")
    return with_compilers(OwnCommand(command).suites(build, settings, build.tool_env), build.tree)


def start_residents(executor: Executor) -> tuple[Resident, ...]:
    return tuple(filter(None, (start(executor) for start in RESIDENTS)))


def registered_suites(build: Build, settings: Settings) -> list[Suite]:
    """List the tests that the build system knows."""
    return with_compilers(tests_of(build, settings).suites(build, settings, build.tool_env), build.tree)
