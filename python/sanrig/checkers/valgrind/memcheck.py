"""Valgrind's Memcheck. See "Core Command-line Options" and "Memcheck Command-Line Options" in its manual."""

import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from sanrig.checkers.checker import GNU, LEAKS_OFF, Built, Checker, Needs, Setup
from sanrig.checkers.logs.log_files import Logs, read_capped
from sanrig.checkers.options import Option
from sanrig.checkers.sanitizers.cxx_library import LIBRARY_CHECKS
from sanrig.checkers.sanitizers.runtimes import LEAK_PROBE, UNINITIALIZED_PROBE
from sanrig.checkers.valgrind import interpreter_noise
from sanrig.checkers.valgrind.xml_log import is_finished, parse_valgrind, program_in, suppressions_in
from sanrig.core.kinds import FindingKind, SetAsideKind
from sanrig.core.model import Problem, SetAside
from sanrig.core.profile import Profile
from sanrig.findings.reports import Report
from sanrig.toolchain.table import Row, Stage

TOOL = "valgrind"
# Each process writes valgrind-xml.PID and valgrind-text.PID. `inside/native/linked/valgrind_logs.c` knows these names.
_REPORTS, _MESSAGES = "valgrind-xml", "valgrind-text"
# These never start the project's code, and a runner starts them by the hundred. `launch` is sanrig's, for compilers.
_TOOLS = "as ld ld.* clang* ar ranlib cat cp cmp diff expr grep head mkdir mv rm sed touch tr wc"
_NOT_FOLLOWED = ",".join(
    ["/usr/lib*/gcc/*", "/usr/lib*/llvm*/bin/*", "*/bin/launch", *(f"/usr/bin/{name}" for name in _TOOLS.split())]
)
_OPTIONS = (
    "--tool=memcheck",
    "--undef-value-errors=yes",
    "--track-origins=yes",
    "--trace-children=yes",  # the test may be a script
    f"--trace-children-skip={_NOT_FOLLOWED}",
    "--child-silent-after-fork=no",
    "--error-exitcode=0",  # the exit code stays the test's own
    "--error-limit=no",
    "--num-callers=40",
    "--keep-debuginfo=yes",  # names the frames of a library that was unloaded
    "--show-below-main=no",
    "--soname-synonyms=somalloc=nouserintercepts",  # a project's own operator new stays in use
    "--fair-sched=try",  # else a thread that spins can starve the one that it waits for
    f"--main-stacksize={64 << 20}",  # frames are larger at -O0
    "--max-threads=2000",
    "--vgdb=no",  # it would leave pipes in /tmp
    "--xml=yes",
    "--verbose",  # lists each binary that is loaded
)
_FLAGS = (
    Row("", Stage.COMPILE, "-gdwarf-4", "Valgrind 3.19 cannot read clang's DWARF 5"),
    Row("", Stage.COMPILE, "-Wno-error", "these flags bring warnings that the project has never seen"),
    Row("", Stage.DROP, "-static(-pie)?", "Valgrind replaces malloc through the loader"),
    Row("", Stage.DROP, "-f(no-)?sanitize(=|-).*", "Valgrind cannot run code that is built with a sanitizer"),
    Row("", Stage.DROP, "-flto(=.*)? -fwhole-program-vtables", "LTO would optimize at the link"),
    Row("", Stage.DROP, "-ftrivial-auto-var-init=.*", "it would hide uninitialized variables"),
    Row("x86_64", Stage.DROP, "-march=native", "Valgrind does not know AVX-512"),
    *LIBRARY_CHECKS,
)
# What Valgrind says when it cannot go on, and the remedy.
_FAILURES = {
    r"unhandled instruction bytes.*": "Build without the flags for that instruction set, or install a newer Valgrind.",
    r"Fatal error at startup.*": "Install the C library's debug symbols: libc6-dbg, or libc6-dbg:i386 for --arch x86.",
    r"Valgrind's memory management: out of memory": "Run fewer tests at once, with -j.",
    r"new/new\[\] failed and should throw.*": "Valgrind cannot throw bad_alloc there. Leave that test out, with -E.",
    r"the 'impossible' happened.*|Assertion .* failed\.|I can't recover.*": "Try a newer Valgrind.",
}
_NESTED = Problem(
    "A test starts Valgrind itself, which cannot run under Valgrind.",
    "Turn that off with the project's own switch (often a variable such as USE_VALGRIND=0).",
)


def _prefix(setup: Setup, logs: Path) -> tuple[str, ...]:
    folder = str(logs).replace("%", "%%")
    return (
        shutil.which(TOOL, path=setup.variables.get("PATH")) or TOOL,
        *_OPTIONS,
        "--leak-check=full",
        # A definite leak includes the blocks that only it points to.
        f"--show-leak-kinds={'definite' if setup.checks_leaks else 'none'}",
        f"--xml-file={folder}/{_REPORTS}.%p",
        f"--log-file={folder}/{_MESSAGES}.%p",
    )


def _needs(_setup: Setup, built: Built) -> Needs:
    """Set PYTHONMALLOC, except for a package, whose environment sets it unless its Python refuses it."""
    allocator = Option("PYTHONMALLOC", "malloc", "Python's own allocator reads memory that it does not own")
    return Needs(variables=() if built.is_package else (allocator,))


def _read_log(text: str, path: Path) -> Logs:
    if path.name.startswith(_MESSAGES):
        return Logs(problems=tuple(_failures(text, path)))
    if not text:
        return Logs(problems=(Problem("Valgrind could not write its log.", "Check that the disk has room."),))
    if os.path.basename(program_in(text)) in (TOOL, f"{TOOL}.bin"):
        return Logs(problems=(_NESTED,))
    reports = parse_valgrind(text)
    kept = [report for report in reports if not _is_loaders_read(report)]
    set_aside = [SetAside(SetAsideKind.SUPPRESSED, f"Valgrind suppressed: {name}") for name in suppressions_in(text)]
    if len(kept) < len(reports):
        set_aside.append(
            SetAside(SetAsideKind.OUTSIDE_PROJECT, "The loader reads its strings by whole words, past their ends.")
        )
    logs = Logs(tuple(kept), set_aside=tuple(set_aside))
    if interpreter_noise.is_python(program_in(text), logs.reports):
        return interpreter_noise.without_noise(logs)
    if not is_finished(text) and not _was_replaced(path):
        return replace(logs, unchecked=("Leaks in a process that was killed, or that outlived its test.",))
    return logs


def _is_loaders_read(report: Report) -> bool:
    """Whether the loader read past a string.

    Valgrind 3.19 does not replace all the string functions of a recent ld.so.
    """
    frames = report.stacks[0].frames if report.stacks else ()
    in_loader = bool(frames) and "/ld-linux" in frames[0].module
    return in_loader and report.kind is FindingKind.HEAP_BUFFER_OVERFLOW and frames[0].function.startswith("str")


def _failures(text: str, path: Path) -> Iterator[Problem]:
    for pattern, hint in _FAILURES.items():
        if match := re.search(pattern, text):
            yield Problem(f"Valgrind gave up: {match[0].strip()[:200]}", f"{hint} Its log is {path.resolve()}")


def _was_replaced(path: Path) -> bool:
    """Whether the process called exec, and so has a later log."""
    return any(other.name > path.name for other in path.parent.glob(f"{_REPORTS}*{path.suffix}"))


def _diagnose(setup: Setup, _program: Path) -> Problem | None:
    if shutil.which(TOOL, path=setup.variables.get("PATH")):
        return None
    return Problem("valgrind was not found.", "Install the package valgrind.")


def _unchecked(setup: Setup) -> Iterator[str]:
    yield "Overflows of stack and global arrays: Valgrind guards only the heap. '-p asan' checks them."
    if setup.checks_leaks:
        yield "Blocks that Valgrind calls possibly lost: a pointer into their middle is left, so they may be in use."
        yield "Leaks in a child that a process with threads forks, until the child starts another program."
    else:
        yield LEAKS_OFF


def _loaded_in(log: Path) -> list[str]:
    if not log.name.startswith(_MESSAGES):
        return []
    return re.findall(r"Reading syms from (.*)", read_capped(log))


VALGRIND = Checker(
    name=TOOL,
    title="Valgrind",
    platforms={"linux": GNU},
    elsewhere="Check uninitialized reads on Linux.",
    packages=("valgrind",),
    profiles=(Profile("valgrind", tool=TOOL, optimize="0"),),
    needs_own_malloc=True,
    ends_process=False,
    probes=(replace(UNINITIALIZED_PROBE, diagnose=_diagnose), replace(LEAK_PROBE, diagnose=_diagnose)),
    tracks_heap=True,
    log="valgrind-",
    read_log=_read_log,
    flags=_FLAGS,
    linked=("oversized_new.c", "assertions.c", "programs.c", "valgrind_logs.c"),
    inputs=("VALGRIND_OPTS", "VALGRIND_LIB", "PATH"),
    prefix=_prefix,
    needs=_needs,
    slowdown=20,
    unchecked=_unchecked,
    loaded_in=_loaded_in,
)
