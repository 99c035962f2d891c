"""The questions that sanrig asks of an operating system. The defaults are those of POSIX."""

import shlex
from collections.abc import Callable, Sequence
from typing import NamedTuple

from sanrig.core.frozen import frozen


class Loader(NamedTuple):
    """The variables that tell the dynamic loader where libraries are, and which come first."""

    preload: str  # empty where there is none
    search: str
    search_reason: str = "a sanitizer's dlopen ignores the RPATH and RUNPATH of the library that calls it"
    separator: str = ":"
    user_wins: bool = True  # the user's own folders come before sanrig's


@frozen
class Platform:
    name: str  # as in archives and in the flag tables
    title: str
    python_name: str  # `sys.platform`
    loader: Loader

    # For the project's programs
    has_leak_sanitizer: bool = False
    runs_own_code: bool = False  # sanrig's C code: the records of processes, fork servers, leak helpers and trials
    uses_dlls: bool = False  # so there is no RPATH and no preloading, and ASan patches the C library as it loads
    uses_dsyms: bool = False  # debug information is gathered into a bundle after the link
    signs_binaries: bool = False  # so they cannot be patched
    has_exception_codes: bool = False  # a crash ends a process with a code, and not with a signal
    refuses_detect_leaks: bool = False  # ASan stops if that option is on
    program_suffix: str = ""
    module_link_flags: str = "-shared"  # for a Python extension
    probe_seconds: int = 20  # for a program with a deliberate bug

    # For sanrig itself
    has_shell_scripts: bool = True  # a script can stand in for a program
    has_symlinks: bool = True  # without a privilege
    has_unix_permissions: bool = True
    has_sessions: bool = True  # setsid(2)
    has_proc: bool = False  # Linux's /proc, and inotify
    uses_backslashes: bool = False
    variables_ignore_case: bool = False
    shell: tuple[str, ...] = ("/bin/sh", "-c")
    join_command: Callable[[Sequence[str]], str] = shlex.join
    c_compilers: tuple[str, ...] = ("cc", "gcc", "clang")  # in order of preference
    cxx_compilers: tuple[str, ...] = ("c++", "g++", "clang++")
    venv_python: str = "bin/python"
    venv_site: str = "lib/*/site-packages"
