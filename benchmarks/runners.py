"""Warm `sanrig test` against a project's own runner under plain ASan. docs/benchmarks.md gives the figures.

.venv/bin/python benchmarks/runners.py [--work FOLDER] [NAME...]
"""

import sys
from collections.abc import Iterator
from pathlib import Path

from harness import SANRIG, Job, compare, main, run, write

from sanrig.build.tools import tool

NAMES = [f"t{number}" for number in range(200)]
PROGRAM = "#include <stdlib.h>\nvoid* volatile sink;\nint main(void) { free(sink = malloc(8)); }\n"
ASAN = "-g -O1 -fsanitize=address"


def against(project: Path, peer: Job, name: str) -> str:
    run(peer)
    ours, theirs = compare(Job([SANRIG, "test"], project), peer, rounds=7)
    return f"{ours.seconds:.2f} s: {ours.seconds / theirs.seconds:.2f} of {name}'s time ({theirs.seconds:.2f} s)"


def automake(work: Path) -> Iterator[str]:
    configure = "AC_INIT([b], [1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n"
    makefile = f"check_PROGRAMS = {' '.join(NAMES)}\nTESTS = $(check_PROGRAMS)\n"
    sources = {"configure.ac": configure, "Makefile.am": makefile} | {f"{name}.c": PROGRAM for name in NAMES}
    project, plain = write(work / "automake", sources), write(work / "automake-plain", sources)
    if not (plain / "Makefile").exists():
        run(Job(["sh", "-c", f"autoreconf -i && ./configure CFLAGS='{ASAN}'"], plain))
    yield against(project, Job(["make", "check"], plain), "make check")


def meson(work: Path) -> Iterator[str]:
    text = f"project('b', 'c')\nforeach name : {NAMES}\n  test(name, executable(name, 't.c'))\nendforeach\n"
    project, plain = write(work / "meson", {"meson.build": text, "t.c": PROGRAM}), work / "meson-plain"
    command, env = [sys.executable, "-m", "mesonbuild.mesonmain"], {"NINJA": tool("ninja")}
    run(Job([*command, "setup", "-Db_sanitize=address", "-Doptimization=1", plain], project, env=env))
    yield against(project, Job([*command, "test"], plain, env=env), "meson test")


if __name__ == "__main__":
    main(__doc__, automake, meson)
