"""Proves that the tests really ran the instrumented code.

That no test did something holds only until another partition's test does it, so each check ends with one `Reached`.
Whatever else it yields stands on its own.
"""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from sanrig.events import Event, Reached
from sanrig.model import Problem
from sanrig.project.build import Build
from sanrig.project.verification import LOADED_LOG, LOADER_LOG, is_checked, names_of
from sanrig.sanitizer.logs import SANITIZER_LOG

IMPORTS = "imports"
INSTRUMENTED_CODE = "instrumented code"
_STARTED = re.compile(rb"AddressSanitizer Init done|Running under ThreadSanitizer")
_CHECK_THE_TESTS = "Check that the tests use what this build makes."


def verify_scripts(logs: Path, build: Build) -> Iterator[Event]:
    """When every test is a script, the loader's own log shows whether one of them started the project's code."""
    if build.toolchain.system != "linux":
        yield Reached(build.profile.name, INSTRUMENTED_CODE, _unless_announced(logs))
        return
    logged = [path.read_bytes() for path in logs.glob(f"*/{LOADER_LOG}.*")]
    problem = None
    if any(b"vgpreload_" in text for text in logged):
        yield Problem(
            "The tests start their programs under Valgrind, which cannot run code that is built with a sanitizer.",
            "Use the project's own switch for it (often a variable such as USE_VALGRIND=0), or take valgrind off PATH.",
        )
    elif not _started_checked_code(logged, build):
        problem = Problem("No test ran any of the instrumented code.", _CHECK_THE_TESTS)
    yield Reached(build.profile.name, INSTRUMENTED_CODE, problem)


def _started_checked_code(logged: list[bytes], build: Build) -> bool:
    started = {
        _stem(os.fsdecode(line.rpartition(b": ")[2]))
        for text in logged
        for line in text.splitlines()
        if b"calling init: " in line or b"initialize program: " in line
    }
    if any(_stem(artifact.path) in started for artifact in build.artifacts if is_checked(artifact, build)):
        return True
    # A script may rename a program, or build one. Unless the runtime was preloaded, its presence shows that too.
    runtime = build.toolchain.runtime(build.profile.sanitizers) or "?"
    may_be_preloaded = any(artifact.binary.kind == "library" for artifact in build.artifacts)
    return not may_be_preloaded and _stem(runtime) in started


def _stem(path: str | Path) -> str:
    return os.path.basename(path).partition(".so")[0]


def _unless_announced(logs: Path) -> Problem | None:
    """Other loaders keep no log. There ASan and TSan, which only instrumented code loads, say when they start."""
    if any(_STARTED.search(path.read_bytes()) for path in logs.glob(f"*/{SANITIZER_LOG}.*")):
        return None
    hint = f"{_CHECK_THE_TESTS} With UBSan alone, let one test start a program itself."
    return Problem("Nothing shows that a test ran any of the instrumented code.", hint)


def verify_imports(logs: Path, build: Build) -> Iterator[Event]:
    """Each Python process has logged which native files it loaded under the names of the project's."""
    own = build.installed.artifacts if build.installed else ()
    lines = (line for path in logs.glob(f"*/{LOADED_LOG}.*") for line in path.read_text().splitlines())
    loaded = {Path(json.loads(line)).resolve() for line in lines if line.endswith('"')}
    libraries = [artifact for artifact in own if artifact.binary.kind == "library"]
    unused = [artifact for artifact in libraries if artifact.path not in loaded]
    build_dir = build.tree.path.resolve().parent
    stale = sorted(p for p in loaded if p.is_relative_to(build.project.directory) and not p.is_relative_to(build_dir))
    problem, unchecked = None, ""
    if stale:
        yield Problem(f"The tests loaded {stale[0]}, not the copy that sanrig built.", "Delete that stale file.")
    elif libraries and not any(is_checked(artifact, build) for artifact in libraries if artifact not in unused):
        hint = "They may use a pure-Python fallback, or the module may fail to import: try it with 'sanrig exec'."
        problem = Problem(f"The tests never loaded the native code that was built: {names_of(libraries)}.", hint)
    elif unused:
        unchecked = f"No Python test loaded {names_of(unused)}."
    yield Reached(build.profile.name, IMPORTS, problem, unchecked)
