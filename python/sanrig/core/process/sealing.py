"""Removes the variables that would lead a child back to the user's checkout, such as PWD and GIT_DIR."""

import os
from collections.abc import Mapping
from pathlib import Path

# git sets these for a hook or `rebase --exec`, and they outrank a command's own folder.
_GIT = (
    *("GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_IMPLICIT_WORK_TREE"),
    *("GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_QUARANTINE_PATH"),
    *("GIT_CONFIG", "GIT_GRAFT_FILE", "GIT_SHALLOW_FILE"),
)
# A Make that runs sanrig passes on its own options and variables, such as -i or OUT=/the/checkout/out.
_MAKE = ("MAKELEVEL", "MAKEFLAGS", "MFLAGS", "MAKEOVERRIDES")


def sealed(env: Mapping[str, str], cwd: Path | str | None) -> dict[str, str]:
    """Return the variables for a child that starts in `cwd`. Those that the project's own tests set are kept."""
    unwanted = ["OLDPWD", *_GIT]
    if "MAKELEVEL" in os.environ:
        unwanted += _MAKE
    variables = dict(env)
    for name in unwanted:
        if variables.get(name) == os.environ.get(name):
            variables.pop(name, None)
    if cwd and variables.get("PWD") in (None, os.environ.get("PWD")):
        variables["PWD"] = os.path.abspath(cwd)
    variables.setdefault("GIT_OPTIONAL_LOCKS", "0")  # or `git status` would rewrite the index
    return variables
