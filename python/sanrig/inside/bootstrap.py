"""Makes a stock interpreter fit to load instrumented code. Runs as the interpreter starts.

The sanitizer's runtime has to be loaded first, so the interpreter starts itself again with LD_PRELOAD. It then takes
the variable out of its environment: a child such as `sort` runs as usual, and a child Python does the same again.
macOS has DYLD_INSERT_LIBRARIES instead. Windows needs no restart, only the folders of the DLLs.
"""

from __future__ import annotations

import _thread
import atexit
import json
import os
import sys
from collections.abc import Mapping, Sequence
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder

from . import config
from .protocol import Host

RESTORE = "SANRIG_RESTORE"
UNCLAIMED_LOGS = "/SANRIG UNCLAIMED"  # stands for that folder in the host's `logged_fallback`
_started = False
_extensions: dict[str, str] = {}  # the project's native modules that an import has asked for


def start() -> None:
    global _started
    if _started:  # both the .pth file and sitecustomize may call
        return
    _started = True
    host = config.host()
    is_first = not _is_subinterpreter()
    is_preloaded = RESTORE in os.environ
    if sys.platform == "win32":  # since 3.8, the DLLs that a module needs are not looked for on PATH
        for folder in filter(os.path.isdir, host.dll_folders):
            os.add_dll_directory(os.path.abspath(folder))
    elif is_preloaded:
        _restore(json.loads(os.environ.pop(RESTORE)))
    elif is_first and host.preload and host.is_64_bit == (sys.maxsize > 2**32):
        _restart(host)
    if host.prefix and not host.as_installed and os.path.realpath(sys.prefix) == os.path.realpath(host.prefix):
        sys.meta_path.insert(0, InstalledFirst(host.site, host.packages))
        atexit.register(log_loaded)
        if host.has_own_python:  # multiprocessing would go around it, to the real interpreter
            sys._base_executable = sys.executable  # type: ignore[attr-defined]
    if is_first and host.traces_growth and config.log_folder():
        _trace_growth(has_sanitizer=is_preloaded)
    if is_first and host.checks_leaks and is_preloaded and config.log_folder() and not _is_worker():
        _watch_for_leaks()


def _trace_growth(has_sanitizer: bool) -> None:
    from .leaks import tracing

    tracing.start(has_sanitizer, _is_worker())


def _watch_for_leaks() -> None:
    """Import and start the leak check, with cached bytecode.

    Compiling modules is slow under a sanitizer, and would count against the test's time limit.
    """
    settings = sys.pycache_prefix, sys.dont_write_bytecode
    try:
        sys.pycache_prefix, sys.dont_write_bytecode = None, True  # the standard library has its own bytecode
        for name in ("bisect", "dataclasses", "signal", "struct", "threading", "tracemalloc"):
            __import__(name)
        sys.dont_write_bytecode = False  # and this package lies in sanrig's folder
        from .leaks.whole_process import watch

        sys.dont_write_bytecode = True
        watch()
    finally:
        sys.pycache_prefix, sys.dont_write_bytecode = settings


def _is_worker() -> bool:
    """Return whether this is sanrig's worker, which checks each test separately."""
    return getattr(sys, "orig_argv", [])[1:3] == ["-m", __package__]


def _is_subinterpreter() -> bool:
    """Return whether this is a subinterpreter. Each runs the .pth files again, and a restart would end the process."""
    try:
        with open("/proc/self/environ", "rb") as file:  # still holds what the first interpreter took out
            return RESTORE not in os.environ and f"\0{RESTORE}=".encode() in file.read()
    except OSError:
        return not getattr(_thread, "_is_main_interpreter", lambda: True)()


def _restart(host: Host) -> None:
    """Replace this process with one that has the sanitizer's runtime preloaded."""
    env = {**host.fallback, **os.environ}
    if "SANRIG_LOGS" not in env:
        env.update(_unclaimed_logs(host.logged_fallback))
    program, changes = plan_restart(sys.platform, host.preload, env)
    if host.checks_leaks and "t" not in getattr(sys, "abiflags", ""):
        changes["PYTHONMALLOC"] = "malloc"
    original = {name: env.get(name) for name in changes}
    os.execve(program, [program, *_arguments()], {**env, **changes, RESTORE: json.dumps(original)})


def _unclaimed_logs(variables: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that send logs to the folder for processes without an environment.

    While sanrig runs tests, a link in the build tree leads to that folder.
    """
    folder = os.path.join(config.FOLDER, "unclaimed", str(os.getsid(0)))
    try:
        if not os.path.isdir(folder):
            os.mkdir(folder)
    except OSError:
        return {}
    logging = {name: value for name, value in variables.items() if UNCLAIMED_LOGS in value}
    return {name: value.replace(UNCLAIMED_LOGS, folder) for name, value in logging.items()}


def plan_restart(platform: str, preload: Sequence[str], env: dict[str, str]) -> tuple[str, dict[str, str]]:
    """Return the program to start, and the variables to change for it."""
    variable = "DYLD_INSERT_LIBRARIES" if platform == "darwin" else "LD_PRELOAD"
    changes = {
        variable: ":".join(filter(None, [env.get("SANRIG_PRELOAD_FIRST"), *preload, env.get(variable)])),
        # The interpreter never frees everything. Leaks are checked while it is still alive.
        "LSAN_OPTIONS": env.get("LSAN_OPTIONS", "") + ":leak_check_at_exit=0:report_objects=1",
    }
    if platform != "darwin":
        return sys.executable, changes
    # A framework's `python` is a stub that starts the real one, and ASan takes the variable away before that.
    # The stub's own variable tells the real one which virtual environment it belongs to.
    return _running_program(), {**changes, "__PYVENV_LAUNCHER__": sys.executable}


def _running_program() -> str:
    """Return the path of the running program on macOS. See dyld(3)."""
    import ctypes

    path = ctypes.create_string_buffer(4096)
    ctypes.CDLL(None)._NSGetExecutablePath(path, ctypes.byref(ctypes.c_uint32(len(path))))
    return os.fsdecode(path.value)


def _arguments() -> list[str]:
    if hasattr(sys, "orig_argv"):
        return sys.orig_argv[1:]
    with open("/proc/self/cmdline", "rb") as file:
        return os.fsdecode(file.read()).split("\0")[1:-1]


def _restore(original: dict[str, str | None]) -> None:
    for name, value in original.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


class InstalledFirst:
    """Imports the project's packages from the instrumented install, even when the source folder would hide it."""

    def __init__(self, site: str, packages: Mapping[str, str | None]) -> None:
        """`packages` maps each top-level name to the folder that holds its source, if that is known."""
        self._site, self._packages = site, packages

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        parents = name.split(".")[:-1]
        top = name.partition(".")[0]
        if top not in self._packages:
            return None
        spec = PathFinder.find_spec(name, [os.path.join(self._site, *parents)])
        source = self._packages[top]
        if spec is None and source:  # such as tests, which the wheel leaves out
            spec = PathFinder.find_spec(name, [os.path.join(source, *parents)])
        if spec and spec.origin and isinstance(spec.loader, ExtensionFileLoader):
            _extensions[name] = spec.origin
        return spec


def log_loaded() -> None:
    """Record each native file with the name of one of the project's, so that sanrig can see which copy ran."""
    names = {_stem(path) for path in config.host().binaries}
    imported = {os.path.realpath(path) for name, path in _extensions.items() if name in sys.modules}
    failed = {os.path.realpath(path) for path in _extensions.values()} - imported  # these stay mapped
    files = (imported | _mapped_files()) - failed
    config.log("loaded", [json.dumps(path) for path in files if _stem(path) in names])


def _stem(path: str) -> str:
    return os.path.basename(path).partition(".")[0]


def _mapped_files() -> set[str]:
    try:
        with open("/proc/self/maps", "rb") as file:
            return {os.fsdecode(line.rstrip(b"\n").split(None, 5)[-1]) for line in file if b" r-xp " in line}
    except OSError:
        return set()
