"""The type of policy.json. The launcher imports this only for type checking, because `typing` is slow to import."""

from typing import TypedDict

# How to change the arguments of one call. Most keys are values of `toolchain.Stage`.
FlagPolicy = TypedDict(
    "FlagPolicy",
    {
        "dialect": list[str],  # ["gnu"] or ["msvc"]
        "target": list[str],  # added to every call, the build system's own probes too
        "default": list[str],  # put before the project's flags, which can override them
        "compile": list[str],
        "link": list[str],
        "program": list[str],  # added to the link of a program
        "objects": list[str],  # sanrig's own code, for a program
        "library-objects": list[str],  # the same, for a shared library
        "cuda": list[str],  # for nvcc itself
        "drop": list[str],  # regular expressions for the flags to remove
    },
)

# What to do around the call.
CallPolicy = TypedDict(
    "CallPolicy",
    {
        "journal": list[str],  # its one folder
        "cache": list[str],  # the command before a compile, such as ccache
        "wrappers": list[str],  # sanrig's own compiler scripts
        "compilers": list[str],  # for each wrapper, the command that it stands for, as JSON
        "guard": list[str],  # the command that checks a link with delay-loaded DLLs
        "after-link": list[str],  # the command to run on each binary
    },
)


class LauncherPolicy(FlagPolicy, CallPolicy):
    """The whole file."""
