"""Says why a search found no tests, and how to go on."""

import shlex
from collections.abc import Sequence

from sanrig.build.missing import absent_for_tests, empty_submodules
from sanrig.build.project import Project
from sanrig.build.search import unregistered
from sanrig.build.steps import Steps
from sanrig.build.tree import Tree, first_error
from sanrig.core.errors import CannotVouch
from sanrig.core.model import Problem

MOST_CAUSES = 2
MOST_PROGRAMS = 8


def quiet_causes(tree: Tree) -> list[CannotVouch]:
    """Return what may have left the tests out of a build that did not fail: an absent package, or an ignored error."""
    absent, errors = absent_for_tests(tree), list(Steps.load(tree).failed.values())
    causes = [CannotVouch(absent.hint, run_first=absent.command)] if absent else []
    return causes + [CannotVouch(f"The build went on after this error:\n{first_error(error)}") for error in errors[:1]]


def no_tests_error(
    project: Project, tree: Tree, problem: Problem, switches: Sequence[tuple[str, str]], causes: Sequence[CannotVouch]
) -> CannotVouch:
    if empty := empty_submodules(project):
        causes = [*causes, CannotVouch(empty.hint, run_first=empty.command)]
    options = ", ".join(f"-D {name}={value}" for name, value in switches)
    hints = [f"These options look like test switches: {options}"] if switches else []
    if programs := unregistered.linked_programs(tree):
        hints.append(f"The build made these programs: {', '.join(programs[:MOST_PROGRAMS])}")
    hints += [*dict.fromkeys(cause.message for cause in causes[:MOST_CAUSES]), problem.hint]
    error = CannotVouch(problem.message, "\n".join(filter(None, hints)))
    error.run_first = next((cause.run_first for cause in causes if cause.run_first), "")
    script = None if error.run_first else next(unregistered.runner_scripts(project), None)
    if script:
        name = shlex.quote(str(script.relative_to(project.directory)))
        error.add_options = f"--test-command {shlex.quote(f'{unregistered.interpreter_of(script)} {name}')}"
    return error
