"""Runs a Python command that is not pytest as the one test of a job: a script, `-m MODULE` or `-c CODE`."""

from __future__ import annotations

import os
import runpy
import sys
import time
import traceback
from contextlib import suppress
from typing import Any

from .. import config
from ..leaks.counts import NEARBY_LIMIT, SINGLETONS, constants_of
from ..protocol import ModeName, RunResult
from .jobs import TEXT_LIMIT, BaseWorker, read_job


class ScriptWorker(BaseWorker):
    def __init__(self) -> None:
        super().__init__()
        self._words = list(config.host().script or ())
        self.runs_module = self._words[0] == "-m"
        self._folder = os.getcwd()
        self._code: Any = None
        self._error = ""

    def run_test(self, name: str, following: str | None, mode: ModeName, traced: bool) -> RunResult:
        if not self._may_run():
            return RunResult("passed", 0.0, "")
        os.chdir(self._folder)
        self._error, started = "", time.perf_counter()
        with self.leak_check.watching(name, mode, traced):
            self.leak_check.call(self._run_script, self._nearby)
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError, ValueError):
                stream.flush()
        seconds = time.perf_counter() - started
        return RunResult("failed" if self._error else "passed", seconds, self._error[-TEXT_LIMIT:])

    def leave_test(self, name: str, following: str | None) -> str:
        return ""

    def _may_run(self) -> bool:
        """Count the run, in a file that all of this script's processes share."""
        most = config.host().most_runs
        if most is None:
            return True
        with open(os.path.join(os.path.dirname(config.log_folder() or ""), "runs"), "ab") as file:
            file.write(b".")
            runs = file.tell() + config.host().traces_growth  # a hunt has run it once already
        if runs > most:
            self.say("problem", "", f"The check needs more than {most} runs of the script. Raise --repeat.")
        return runs <= most

    def _nearby(self) -> list[Any]:
        with suppress(OSError, SyntaxError, ValueError):  # the run then fails, and says why
            self._compile()
        return [*SINGLETONS, *(constants_of(self._code) if self._code else ())][:NEARBY_LIMIT]

    def _compile(self) -> None:
        """Compile the script once, so that each run has the same constants."""
        first = self._words[0]
        if self._code is None and first == "-c":
            self._code = compile(self._words[1], "<string>", "exec")
        elif self._code is None and first != "-m" and os.path.isfile(first) and not first.endswith((".pyc", ".pyz")):
            with open(first, "rb") as file:
                self._code = compile(file.read(), os.path.abspath(first), "exec")

    def _run_script(self) -> None:
        try:
            self._execute()
        except SystemExit as ending:
            if ending.code not in (None, 0):
                self._error = f"It exited with {ending.code}."
        except Exception:
            self._error = traceback.format_exc()
            return
        _join_threads()
        sys.modules["__main__"] = type(sys)("__main__")  # its objects die now, as part of the test

    def _execute(self) -> None:
        """Run the script in a fresh __main__."""
        first, *rest = self._words
        self._compile()
        main = sys.modules["__main__"] = type(sys)("__main__")
        if first == "-m":
            sys.argv[:] = ["-m", *rest[1:]]
            runpy._run_module_as_main(rest[0])  # type: ignore[attr-defined]  # what `python -m` calls
        elif self._code is None:
            sys.argv[:] = self._words
            runpy.run_path(first, run_name="__main__")
        else:
            sys.argv[:] = [first, *rest[1:]] if first == "-c" else self._words
            vars(main).update({} if first == "-c" else {"__file__": os.path.abspath(first)})
            exec(self._code, vars(main))


def _join_threads() -> None:
    """Wait for threads as the interpreter does, except a pool's idle workers, which only its exit would stop."""
    threading = sys.modules.get("threading")
    for thread in threading.enumerate() if threading else ():
        is_pools = getattr(getattr(thread, "_target", None), "__module__", "").startswith("concurrent.")
        is_pools = is_pools or type(thread).__module__.startswith("concurrent.")
        if threading and thread is not threading.main_thread() and not thread.daemon and not is_pools:
            thread.join()


def main() -> int:
    job = read_job(sys.argv[1]) if len(sys.argv) > 1 else None
    worker = ScriptWorker()
    name = config.host().test
    if job is None:
        worker.say("collected", name)
        worker.say("ready")
        return 0
    if worker.runs_module:
        worker.say("unchecked", "", "The reference counts of the module's globals and constants.")
    worker.leak_check.settle()
    worker.say("running")
    worker.run_job([name], job)
    return 0
