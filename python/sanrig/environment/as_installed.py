"""The environment of `sanrig leaks`, which brings LeakSanitizer to code that was built without it."""

import os
from dataclasses import replace

from sanrig.build.given_command import PythonCommand
from sanrig.build.injection import inside_install
from sanrig.build.result import Build
from sanrig.build.workspace import host_settings
from sanrig.environment.run_env import EnvVariable, RunEnv


def for_python(env: RunEnv, build: Build, command: PythonCommand, test: str) -> RunEnv:
    """Return the environment for the user's own Python.

    It finds sanrig's hook on PYTHONPATH, so nothing is installed.
    """
    tree, host = build.tree, host_settings(build.profile, build.toolchain)
    inside_install.copy_python_code(tree)
    host = host._replace(
        as_installed=True,
        checks_leaks=True,
        compiler=build.toolchain.c_command,
        preload=[*inside_install.python_preloads(tree, build.toolchain, ["leak"]), *host.preload],
        site=str(command.site),
        first_folder=command.first_folder,
        script=command.words if command.pytest_args is None else None,
        test=test,
    )
    inside_install.write_host(tree, host)
    variables = {
        "PYTHONPATH": str(tree.inside),
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED", "0"),
        "HYPOTHESIS_STORAGE_DIRECTORY": str(tree.path / "hypothesis"),
        **command.variables,
    }
    return replace(env, python=tuple(EnvVariable(name, value, ()) for name, value in variables.items()))


def for_program(env: RunEnv, build: Build) -> RunEnv:
    accounting = inside_install.accounting_library(build.tree, build.toolchain)
    preload = f"{accounting}:{build.toolchain.runtime(build.profile.sanitizers)}"
    return replace(env, native=(EnvVariable("LD_PRELOAD", preload, ()),))
