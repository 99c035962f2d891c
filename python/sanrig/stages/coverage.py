"""`--coverage`: which of the project's lines ran. The compiler counts, and gcovr reads the counts."""

import json
import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from sanrig.build.result import Build
from sanrig.build.tree import first_error
from sanrig.core import files, owned
from sanrig.core.errors import CannotVouch
from sanrig.core.events import FileCoverage, FunctionCoverage
from sanrig.core.model import Frame, Problem
from sanrig.core.process import Command, capture
from sanrig.execute.context import RunContext
from sanrig.findings.names import short_function
from sanrig.findings.roles import Roles
from sanrig.findings.sources import Sources
from sanrig.report.coverage import merged
from sanrig.toolchain import Toolchain

GCOVR_SECONDS = 3600
_NO_OBJECTS = {"env", "build-env", "pycache", "inside", ".git"}
_COMPILERS_FUNCTION = re.compile(r"_GLOBAL__|__static_initialization|__cxx_global|__clang_call|__tls_init")
_UNREAD = re.compile(r"GCOV produced the following errors processing (.*):")
_GCOVR_OPTIONS = (
    "--root=/",  # sources may lie anywhere
    "--filter=.*",
    "--include-internal-functions",  # Cython's start with two underscores
    "--merge-mode-functions=merge-use-line-min",  # one file may be compiled with several sets of macros
    "--gcov-ignore-parse-errors=all",  # a crash leaves counts that do not add up
    "--gcov-ignore-errors=no_working_dir_found",  # a generated source may be gone
)


def reset(context: RunContext) -> None:
    """Delete the counters before the tests. They include earlier runs, and programs that the build ran."""
    if context.request.archive:
        raise CannotVouch("--coverage cannot use an archive.", "Let each partition build for itself.")
    _gcov_command(context.build.toolchain)  # report a missing tool before the tests run
    for path in _files_in(context.build, ".gcda"):
        path.unlink()


def measure(context: RunContext) -> None:
    """Read the counters after the tests, and emit the coverage of the project's own files."""
    build, roles = context.build, Roles(context.request.settings.test_sources)
    build.tree.announce("Reading the coverage")
    found = merged(
        part for entry in _read_counters(context) for part in _file_parts(entry, build, context.finding_builder.sources)
    )
    own = [part for part in found if not roles.is_test_file(part.file) and not _is_generated(part.file, context)]
    for part in own:
        context.emit(part)
    if not own:
        hint = "The build must keep its .gcno files. If the project's files look like tests, see 'test-sources'."
        context.emit(Problem("--coverage found none of the project's own lines.", hint))


def _is_generated(file: str, context: RunContext) -> bool:
    return (context.request.directory / file).is_relative_to(context.request.build_dir)


def _file_parts(entry: dict[str, Any], build: Build, sources: Sources) -> Iterator[FileCoverage]:
    """Convert one file of gcovr's report."""
    lines = [line for line in entry["lines"] if not line.get("gcovr/excluded")]
    functions = [function for function in entry["functions"] if not function.get("gcovr/excluded")]
    frame = Frame(str(build.tree.path), file=entry["file"], line=1)
    if any(_name(function).startswith("__pyx") for function in functions):
        yield from _cython_parts(lines, frame, build, sources)
        return
    frame = sources.place(frame)
    if frame.in_project:
        yield FileCoverage(
            build.profile.name,
            frame.file,
            ran=tuple(line["line_number"] for line in lines if line["count"]),
            missed=tuple(line["line_number"] for line in lines if not line["count"]),
            functions=tuple(
                FunctionCoverage(short_function(_name(each)), each["lineno"], bool(each.get("execution_count")))
                for each in functions
                if not _COMPILERS_FUNCTION.match(_name(each))
            ),
        )


def _cython_parts(lines: list[dict[str, Any]], file: Frame, build: Build, sources: Sources) -> Iterator[FileCoverage]:
    """Map the lines of generated C to Cython. A line of Cython ran if any of the C that was made from it did."""
    for line in lines:
        frame = sources.place(replace(file, function=line.get("function_name", ""), line=line["line_number"]))
        if frame.in_project and frame.file.endswith((".pyx", ".pxd", ".pxi", ".py")):
            ran, missed = ((frame.line,), ()) if line["count"] else ((), (frame.line,))
            yield FileCoverage(build.profile.name, frame.file, ran, missed)


def _name(function: dict[str, Any]) -> str:
    return str(function.get("demangled_name") or function["name"])


def _read_counters(context: RunContext) -> list[dict[str, Any]]:
    """Run gcovr, and return the files of its JSON report."""
    build, folder = context.build, context.build.tree.path / "gcovr"
    names = {path.relative_to(build.tree.path).parts[0] for path in _files_in(build, ".gcno")}
    if not names:
        return []
    owned.discard(folder)
    files.write_text(folder / "gcovr.cfg", "")  # in place of one that it might find
    output = folder / "coverage.json"
    tops = [str(build.tree.path / name) for name in sorted(names)]
    options = ("--config=gcovr.cfg", f"--json={output}", f"--gcov-executable={_confined_gcov(build, folder)}")
    done = capture(
        Command((sys.executable, "-P", "-m", "gcovr", *_GCOVR_OPTIONS, *options, *tops), folder), GCOVR_SECONDS
    )
    if done.returncode:
        hint = f"Check that {_gcov_command(build.toolchain)} belongs to the compiler that made the build."
        raise CannotVouch(f"gcovr cannot read the coverage:\n{first_error(done.stderr)}", hint)
    for path in _UNREAD.findall(done.stderr):
        context.unchecked(f"The coverage of {Path(path).stem}, which gcov cannot read.")
    entries = json.loads(output.read_text(encoding="utf-8"))["files"]
    return [entry | {"file": os.path.join("/", entry["file"])} for entry in entries]


def _confined_gcov(build: Build, folder: Path) -> str:
    """Write a gcov wrapper that runs only inside the build tree.

    gcovr tries each folder above an object for the one that it was compiled in, and gcov writes where it runs.
    """
    tree, script = shlex.quote(str(build.tree.path.resolve())), folder / "gcov"
    run = f'exec {_gcov_command(build.toolchain)} "$@"'
    files.write_executable(script, f'#!/bin/sh\ncase "$(pwd -P)/" in {tree}/*) {run};; esac\nexit 1\n')
    return str(script)


def _files_in(build: Build, suffix: str) -> Iterator[Path]:
    for parent, folders, names in os.walk(build.tree.path):
        if Path(parent) == build.tree.path:
            folders[:] = [name for name in folders if name not in _NO_OBJECTS]
        yield from (Path(parent, name) for name in names if name.endswith(suffix))


def _gcov_command(toolchain: Toolchain) -> str:
    """Find the gcov command. The format changes with the compiler's version, so its own tool comes first."""
    if toolchain.platform.uses_dlls or toolchain.emulator:
        raise CannotVouch("--coverage cannot measure a build for Windows or another machine.", "Leave it out.")
    compiler = Path(shutil.which(toolchain.cc[-1]) or toolchain.cc[0]).resolve()
    major = toolchain.version.split(".")[0]
    if toolchain.family == "clang":
        names = [compiler.with_name("llvm-cov"), f"llvm-cov-{major}", "llvm-cov"]
        argument = " gcov"
        package = "llvm"
    else:
        beside = compiler.with_name(re.sub(r"g?cc(?=[-.\d]*$)", "gcov", compiler.name))
        names, argument, package = [beside, f"gcov-{major}", "gcov"], "", "gcc"
    for path in (shutil.which(str(name)) for name in names):
        if path and Path(path) != compiler:
            return shlex.quote(str(path)) + argument
    raise CannotVouch(f"--coverage needs {names[-1]}, which was not found.", f"Install {package} {major}.")
