"""The environments of `sanrig leaks`, which bring LeakSanitizer or the tracer to code that was built without them."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from sanrig.build.given_command import PythonCommand
from sanrig.build.injection import inside_install
from sanrig.build.result import Build
from sanrig.build.workspace import host_settings
from sanrig.checkers import Needs
from sanrig.checkers.options import Option
from sanrig.environment.run_env import EnvVariable, RunEnv
from sanrig.inside.protocol import Host


def for_worker(env: RunEnv, build: Build, command: PythonCommand, test: str, most_runs: int | None) -> RunEnv:
    """Return the environment for pytest, or for a script that may be repeated."""
    host = _checking_host(build)._replace(
        traces_growth=env.traces_growth,
        site=str(command.site),
        first_folder=command.first_folder,
        script=command.words if command.pytest_args is None else None,
        test=test,
        most_runs=most_runs,
    )
    variables = {
        "PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED", "0"),
        "HYPOTHESIS_STORAGE_DIRECTORY": str(build.tree.hypothesis),
        **command.variables,
    }
    return replace(env, python=_entries(_reach_python(build, host) | variables))


def for_one_run(env: RunEnv, build: Build, named: Iterable[Path]) -> RunEnv:
    """Return an environment in which each Python and each program under test checks itself as it ends."""
    tree, toolchain = build.tree, build.toolchain
    runtime = toolchain.runtime(build.profile.sanitizers)
    variables = {
        "LD_PRELOAD": str(inside_install.restart_library(tree, toolchain)),
        "SANRIG_RESTART": f"{inside_install.accounting_library(tree, toolchain)}:{runtime}",
        "SANRIG_PROGRAMS": "".join(f":{path}:" for path in named),
    }
    host = _checking_host(build)._replace(runs_once=True)
    needs = Needs(options=(Option("verify_asan_link_order", "0", "for a child that was built with ASan"),))
    return replace(env, native=_entries(_reach_python(build, host) | variables), needs=(*env.needs, needs))


def for_hunt(env: RunEnv, build: Build) -> RunEnv:
    """Return the environment with the tracer, and no sanitizer."""
    host = Host(as_installed=True, traces_growth=True, compiler=build.toolchain.c_command)
    variables = {
        "LD_PRELOAD": str(inside_install.tracer_library(build.tree, build.toolchain, has_sanitizer=False)),
        "ASAN_OPTIONS": f"{os.environ.get('ASAN_OPTIONS', '')}:verify_asan_link_order=0",  # for a child that has it
    }
    return replace(env, native=_entries(_reach_python(build, host) | variables))


def _checking_host(build: Build) -> Host:
    host = host_settings(build.profile, build.toolchain)
    preload = [*inside_install.python_preloads(build.tree, build.toolchain, ["leak"]), *host.preload]
    return host._replace(as_installed=True, checks_leaks=True, compiler=build.toolchain.c_command, preload=preload)


def _reach_python(build: Build, host: Host) -> dict[str, str]:
    """Return the variables with which any Python finds sanrig's hook. Nothing is written into its environment."""
    inside_install.copy_python_code(build.tree)
    inside_install.write_host(build.tree, host)
    return {"PYTHONPATH": str(build.tree.inside), "PYTHONDONTWRITEBYTECODE": "1"}


def _entries(variables: Mapping[str, str]) -> tuple[EnvVariable, ...]:
    return tuple(EnvVariable(name, value, ()) for name, value in variables.items())
