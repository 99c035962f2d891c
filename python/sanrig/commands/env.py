"""`sanrig env`: the run environment, each variable with its reason."""

import os
import shlex
from collections.abc import Iterator
from typing import Any

import click

from sanrig.build.result import Build
from sanrig.build.search.identify import identify
from sanrig.build.workspace import host_settings
from sanrig.commands import options
from sanrig.commands.flags import toolchain_without_build
from sanrig.commands.help import SectionedCommand
from sanrig.core.errors import UsageError
from sanrig.core.profile import Profile
from sanrig.environment import Launch, bare_environment
from sanrig.environment.libraries import library_path
from sanrig.settings import Request
from sanrig.stages import preparation
from sanrig.stages.runs import aside, session

EXAMPLES = """\b
Examples:
  sanrig env
  eval "$(sanrig env -p asan-ubsan)"    then run a built program yourself
"""


@click.command("env", cls=SectionedCommand, epilog=EXAMPLES)
@options.building
@options.checking
def command(directory: str, **given: Any) -> None:
    """Print the run environment for a shell, each entry with its reason."""
    click.echo("\n".join(explain_environment(Request.create(directory, **given))))


def only_profile(request: Request) -> Profile:
    if len(request.profiles) > 1 and "profiles" in request.options:
        raise UsageError("This command takes only one profile.", "Give -p once.")
    return request.profiles[0]


def launch_in(build: Build) -> Launch:
    is_python = build.installed is not None
    return Launch(library_path=library_path(build, None, is_python), is_python=is_python)


def explain_environment(request: Request) -> Iterator[str]:
    """Yield the environment as lines for a shell. It builds first, since the library path comes from the binaries."""
    profile = only_profile(request)
    try:
        project = identify(request.directory, request.settings)
    except UsageError:
        yield "# There is no project here, so nothing below comes from a build."
        env = bare_environment(profile, toolchain_without_build(request), request.settings)
        launch = Launch()
    else:
        with session(request, aside):
            prepared = preparation.prepare(request, project, profile, aside)
        env, launch = prepared.env, launch_in(prepared.build)
    for entry in env.entries(launch):
        yield from (f"# {reason}" for reason in entry.reasons)
        yield f"export {entry.name}={shlex.quote(entry.value)}\n"
    if preload := host_settings(profile, env.toolchain).preload:
        yield "# A program that is not instrumented needs the runtime first, and libstdc++ for C++ exceptions."
        yield "# Python sets this for itself. It is not exported, because it breaks programs such as sort and bash."
        yield f"# {env.loader.preload}={shlex.quote(os.pathsep.join(preload))}"
