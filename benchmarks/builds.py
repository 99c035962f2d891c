"""What sanrig adds to a build, and what it saves on the next. docs/benchmarks.md gives the figures.

.venv/bin/python benchmarks/builds.py [--work FOLDER] [NAME...]
"""

import resource
import shlex
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

from harness import SANRIG, Job, main, run, write
from speed import CASES, DISCOVERED, PARAMETERIZED

from sanrig.build.tools import tool

ROUNDS = 3
SMALL_FILES = 300
PACKAGE_FILES = 30
FUNCTIONS = 25  # in each file of the package, which makes about 300 lines
SMALL = """#include <stdlib.h>
#include <string.h>
int f{0}(const char* text) {{ char* copy = strdup(text); int n = atoi(copy) + {0}; free(copy); return n; }}
"""
CMAKE = """cmake_minimum_required(VERSION 3.20)
project(bench C)
file(GLOB sources *.c)
add_executable(bench ${sources})
enable_testing()
add_test(bench bench)
"""
FUNCTION = """PyObject* sum_{0}_{1}(PyObject* self, PyObject* items) {{
  double total = {1};
  for (Py_ssize_t i = 0; i < PyList_Size(items); i++) {{
    PyObject* number = PyNumber_Float(PyList_GET_ITEM(items, i));
    if (!number) return NULL;
    total += PyFloat_AS_DOUBLE(number) * (i % ({1} + 2));
    Py_DECREF(number);
  }}
  return Py_BuildValue("(dn)", total, PyList_GET_SIZE(items));
}}
"""
MODULE = """#include <Python.h>
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "bench"};
PyMODINIT_FUNC PyInit_bench(void) { return PyModule_Create(&module); }
"""
SETUP = """import glob
from setuptools import Extension, setup
setup(name="bench", version="1", packages=[], ext_modules=[Extension("bench", sorted(glob.glob("*.c")))])
"""


@dataclass(frozen=True)
class Time:
    wall: float
    cpu: float  # of all processes, which a busy machine disturbs less

    def against(self, other: "Time") -> str:
        wall = f"{self.wall / other.wall:.2f} ({self.wall:.1f} s against {other.wall:.1f} s)"
        return f"{wall}; in CPU time {self.cpu / other.cpu:.2f} ({self.cpu:.1f} s against {other.cpu:.1f} s)"


def in_turns(*cases: tuple[Callable[[], object], Job]) -> list[Time]:
    """The median of each job, with its preparation before each run."""
    times: list[list[Time]] = [[] for _ in cases]
    for _ in range(ROUNDS):
        for (prepare, job), taken in zip(cases, times, strict=True):
            prepare()
            before = _cpu_seconds()
            taken.append(Time(run(job).seconds, _cpu_seconds() - before))
    return [Time(median(t.wall for t in taken), median(t.cpu for t in taken)) for taken in times]


def _cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def launcher(work: Path) -> Iterator[str]:
    """Both configure and build from nothing, with the same flags."""
    project = write(work / "small", {"main.c": "int main(void) {}", "CMakeLists.txt": CMAKE})
    build = (SANRIG, "build", "--no-ccache", "-j", "2")
    run(Job(build, project))  # tries the sanitizer on this host, which is done once
    write(project, {f"f{n}.c": SMALL.format(n) for n in range(SMALL_FILES)})
    run(Job(["sh", "-c", f"{shlex.quote(SANRIG)} flags --shell >flags.sh"], project))
    cmake, ninja = shlex.quote(tool("cmake")), shlex.quote(tool("ninja"))
    script = f". ./flags.sh && {cmake} -B plain -G Ninja -DCMAKE_MAKE_PROGRAM={ninja} && {ninja} -C plain -j2"

    def clean() -> None:
        for folder in (project / "plain", *project.glob(".sanrig/build/asan-*")):
            shutil.rmtree(folder, ignore_errors=True)

    ours, plain = in_turns((clean, Job(build, project)), (clean, Job(["sh", "-c", script], project)))
    yield f"{SMALL_FILES} small C files, against cmake and ninja: {ours.against(plain)}"


def package(work: Path) -> Iterator[str]:
    parts = {
        f"part{n}.c": "#include <Python.h>\n" + "".join(FUNCTION.format(n, each) for each in range(FUNCTIONS))
        for n in range(1, PACKAGE_FILES)
    }
    others = {"setup.py": SETUP, "NOTES.md": "", "tests/test_it.py": "", "scripts/release.py": ""}
    project = write(work / "package", parts | others | {"module.c": MODULE})
    build = Job([SANRIG, "build", "--no-ccache"], project)
    run(build)

    def edit(*names: str) -> Callable[[], None]:
        def append() -> None:
            for path in (project / name for name in names):
                line = f"int {path.stem}_{path.stat().st_size};" if path.suffix == ".c" else "# more"
                path.write_text(f"{path.read_text()}{line}\n")

        return append

    edits = (edit("module.c", *parts), edit("part1.c"), edit("NOTES.md", "tests/test_it.py", "scripts/release.py"))
    every, one, none = in_turns(*((each, build) for each in edits))
    yield f"one of {PACKAGE_FILES} files edited, against all: {one.against(every)}"
    yield f"a test, a script and a document edited: {none.against(every)}"


def discovered(work: Path) -> Iterator[str]:
    """Each run configures, builds, lists and tests from nothing."""
    counts = (20_000, 2_000)
    cases = []
    for count in counts:
        source = CASES.format(body="", cases=PARAMETERIZED.format(count))
        project = write(work / f"discovered-{count}", {"CMakeLists.txt": DISCOVERED, "cases.cc": source})
        clean = partial(shutil.rmtree, project / ".sanrig", ignore_errors=True)
        cases.append((clean, Job([SANRIG, "test", "--no-ccache", "-j", "2"], project)))
    many, few = in_turns(*cases)
    yield f"{counts[0]:,} cases from gtest_discover_tests, against {counts[1]:,}: {many.against(few)}"


if __name__ == "__main__":
    main(__doc__, launcher, package, discovered)
