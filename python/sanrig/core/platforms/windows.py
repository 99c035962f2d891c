"""Windows, or Wine."""

from subprocess import list2cmdline

from sanrig.core.platforms.facts import Loader, Platform

_NO_RPATH = "Windows has no RPATH, so it must be told of the build's DLLs and the compiler's"

WINDOWS = Platform(
    name="windows",
    title="Windows",
    python_name="win32",
    # Another compiler's ASan DLL on the user's PATH has the same name as the right one.
    loader=Loader("", "PATH", _NO_RPATH, ";", user_wins=False),
    uses_dlls=True,
    has_exception_codes=True,
    refuses_detect_leaks=True,
    program_suffix=".exe",
    probe_seconds=180,  # Wine takes seconds to reserve ASan's shadow memory
    has_shell_scripts=False,
    has_symlinks=False,
    has_unix_permissions=False,
    has_sessions=False,
    uses_backslashes=True,
    variables_ignore_case=True,
    shell=("cmd", "/c"),
    join_command=list2cmdline,
    c_compilers=("cl", "clang-cl", "gcc", "clang"),
    cxx_compilers=("cl", "clang-cl", "g++", "clang++"),
    venv_python="Scripts/python.exe",
    venv_site="Lib/site-packages",
)
