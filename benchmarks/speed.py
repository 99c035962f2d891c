"""Warm `sanrig test -j 2` against its peers. docs/benchmarks.md gives the method and the figures.

.venv/bin/python benchmarks/speed.py [--work FOLDER] [NAME...]
"""

import json
import random
import shlex
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from harness import SANRIG, Job, compare, main, run, write

from sanrig.build.tools import tool

GTEST_PROJECT = """cmake_minimum_required(VERSION 3.20)
project(bench CXX)
find_package(GTest REQUIRED)
enable_testing()
add_executable(cases cases.cc)
target_link_libraries(cases GTest::gtest_main)
"""
DISCOVERED = GTEST_PROJECT + "include(GoogleTest)\ngtest_discover_tests(cases)\n"
WHOLE = GTEST_PROJECT + "add_test(NAME cases COMMAND cases)\n"
CASES = """#include <gtest/gtest.h>
#include <unistd.h>
#include <vector>
void* volatile sink;
void Work(int n) {{
  std::vector<int> values(8, n);
  {body}
  EXPECT_EQ(values[7], n);
}}
{cases}
"""
# For counts that would take minutes to compile one by one.
PARAMETERIZED = """class Case : public testing::TestWithParam<int> {{}};
TEST_P(Case, Runs) {{ Work(GetParam()); }}
INSTANTIATE_TEST_SUITE_P(All, Case, testing::Range(0, {}));"""
TWO_BUGS = """if (n == 250) values.data()[n - 242] = 1;
  if (n == 375) { for (int i = 0; i < 8; i++) sink = new int; sink = nullptr; }"""
PACKAGE = {
    "pyproject.toml": """[build-system]
requires = ["scikit-build-core"]
build-backend = "scikit_build_core.build"
[project]
name = "bench"
version = "1"
dependencies = ["numpy", "onnx"]
""",
    "CMakeLists.txt": """cmake_minimum_required(VERSION 3.20)
project(bench C)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
python_add_library(native MODULE WITH_SOABI native.c)
install(TARGETS native DESTINATION .)
""",
    "native.c": """#include <Python.h>
static PyObject* text(PyObject* self, PyObject* value) { return PyObject_Str(value); }
static PyMethodDef methods[] = {{"text", text, METH_O}, {0}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "native", 0, -1, methods};
PyMODINIT_FUNC PyInit_native(void) { return PyModule_Create(&module); }
""",
}
PYTHON_TESTS = """import {imports}, native, pytest
@pytest.mark.parametrize("n", range({count}))
def test_sum(n):
    assert native.text(int(numpy.ones(n).sum())) == str(n)
"""
FRESH_SAMPLE = 20  # of the fresh Python processes, which all cost the same


def sanrig(project: Path, *options: str, code: int = 0) -> Job:
    return Job([SANRIG, "test", "-j", "2", *options], project, (code,))


def gtest_project(work: Path, name: str, count: int, body: str = "") -> Path:
    if count > 500:
        cmake, cases = WHOLE, PARAMETERIZED.format(count)
    else:
        cmake, cases = DISCOVERED, "\n".join(f"TEST(Case, N{n}) {{ Work({n}); }}" for n in range(count))
    return write(work / name, {"CMakeLists.txt": cmake, "cases.cc": CASES.format(body=body, cases=cases)})


def against_ctest(job: Job) -> str:
    """The peers run the very binary that sanrig built."""
    run(job)
    tree = next(job.cwd.glob(".sanrig/build/asan-*/native"))
    peers = {"ctest": Job([tool("ctest"), "-j2", "--test-dir", tree], job.cwd, (0, 8))}
    if program := shutil.which("gtest-parallel"):
        peers["gtest-parallel"] = Job([program, "-w2", "-d", job.cwd, tree / "cases"], job.cwd, (0, 1))
    ours, *theirs = compare(job, *peers.values())
    ratios = (
        f"{cost.seconds / ours.seconds:.1f} times {name} ({cost.seconds:.2f} s)"
        for name, cost in zip(peers, theirs, strict=True)
    )
    return f"{ours.seconds:.2f} s: {', '.join(ratios)}"


def short(work: Path) -> Iterator[str]:
    yield against_ctest(sanrig(gtest_project(work, "short", 500)))


def bugs(work: Path) -> Iterator[str]:
    project = gtest_project(work, "bugs", 500, TWO_BUGS)
    yield against_ctest(sanrig(project, code=3))
    findings = json.loads((project / ".sanrig/report/report.json").read_text())["findings"]
    yield "blamed " + "; ".join(f"{finding['kind']} on {', '.join(finding['tests'])}" for finding in findings)


def stateful(work: Path) -> Iterator[str]:
    project = gtest_project(work, "stateful", 500, "static volatile int calls;\n  calls = calls + 1;")
    yield against_ctest(sanrig(project))
    forget = "rm -f .sanrig/build/sanrig-cache/history-*"
    afresh = Job(["sh", "-c", f'{forget} && exec "$@"', "sh", *sanrig(project).argv], project)
    yield "with no history " + against_ctest(afresh)


def isolated(work: Path) -> Iterator[str]:
    yield against_ctest(sanrig(gtest_project(work, "short", 500), "--isolate", "test"))


def uneven(work: Path) -> Iterator[str]:
    chance = random.Random(1)
    weights = [chance.lognormvariate(0, 1.3) for _ in range(200)]
    micros = [round(weight / sum(weights) * 20e6) for weight in weights]
    body = f"static const int micros[] = {{{', '.join(map(str, micros))}}};\n  usleep(micros[n]);"
    (cost,) = compare(sanrig(gtest_project(work, "uneven", 200, body)))
    yield f"{cost.seconds:.2f} s: {cost.seconds / 10 - 1:.1%} over the ideal 10 s"


def trivial(work: Path) -> Iterator[str]:
    text = (
        "cmake_minimum_required(VERSION 3.20)\nproject(t C)\nenable_testing()\nadd_executable(t t.c)\nadd_test(t t)\n"
    )
    project = write(work / "trivial", {"CMakeLists.txt": text, "t.c": "int main(void) { return 0; }\n"})
    ours, bare = compare(sanrig(project), Job([sys.executable, "-c", "pass"], project), rounds=21)
    yield f"{ours.seconds:.3f} s: {ours.seconds / bare.seconds:.1f} times a bare Python ({bare.seconds:.4f} s)"


def scale(work: Path) -> Iterator[str]:
    jobs = [sanrig(gtest_project(work, f"scale-{count}", count)) for count in (50_000, 5_000)]
    run(jobs[1])
    large, small = compare(*jobs)
    yield f"{large.seconds:.2f} s against {small.seconds:.2f} s: {large.seconds / small.seconds:.1f} times"
    # The cases' own process is larger than sanrig's, so sanrig reports on itself.
    script = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read())); import sanrig.__main__"
    run(Job([sys.executable, "-c", script, *jobs[0].argv[1:]], jobs[0].cwd))
    peak = (jobs[0].cwd / ".benchmark.log").read_text().partition("VmHWM:")[2].split()[0]
    yield f"sanrig itself peaks at {int(peak) / 1024:.0f} MiB"


def plain_pytest(project: Path, *arguments: str) -> Job:
    """pytest under ASan as people set it up by hand, with leak checks off, on the same build."""
    tree = next(project.glob(".sanrig/build/asan-*"))
    env = {
        "LD_PRELOAD": ":".join(json.loads((tree / "inside/host.json").read_text())["preload"]),
        "ASAN_OPTIONS": "detect_leaks=0",
        "PYTHONMALLOC": "malloc",
        "PYTHONPYCACHEPREFIX": str(tree / "pycache"),
        "SANRIG_RESTORE": "{}",  # the runtime is loaded already, so the interpreter need not start again
    }
    return Job([tree / "env/bin/python", "-m", "pytest", "-q", "-p", "no:cacheprovider", *arguments], project, env=env)


def python_project(work: Path) -> Path:
    tests = {
        "tests/test_onnx.py": PYTHON_TESTS.format(imports="numpy, onnx", count=300),
        **{f"tests/many/test_{n}.py": PYTHON_TESTS.format(imports="numpy", count=100) for n in range(20)},
    }
    project = write(work / "python", PACKAGE | tests)
    run(Job([SANRIG, "build"], project))
    return project


def forked(work: Path) -> Iterator[str]:
    project = python_project(work)
    run(sanrig(project, "--", "tests/test_onnx.py"))
    one = plain_pytest(project, "tests/test_onnx.py::test_sum[%]")
    command = shlex.join(["env", *(f"{name}={value}" for name, value in one.env.items()), *map(str, one.argv)])
    fresh = Job(["sh", "-c", f"seq {FRESH_SAMPLE} | xargs -P2 -I% {command}"], project)
    each = ("--isolate", "test", "--", "tests/test_onnx.py")
    checked, unchecked, peer = compare(
        sanrig(project, *each), sanrig(project, "--leaks", "off", *each), fresh, rounds=1
    )
    whole = peer.seconds * 300 / FRESH_SAMPLE
    yield f"with leak checks {checked.seconds:.1f} s: {whole / checked.seconds:.1f} times fresh ones ({whole:.0f} s)"
    yield f"without, like the peer, {unchecked.seconds:.1f} s: {whole / unchecked.seconds:.1f} times"


def leaks(work: Path) -> Iterator[str]:
    """One process against one: neither splits the session."""
    project = python_project(work)
    ours, plain = compare(sanrig(project, "--", "tests/many"), plain_pytest(project, "tests/many"), rounds=5)
    yield f"{ours.seconds:.2f} s: {ours.seconds / plain.seconds:.2f} of plain pytest's time ({plain.seconds:.2f} s)"
    yield f"largest process {ours.peak_mib:.0f} MiB: {ours.peak_mib / plain.peak_mib:.2f} of plain pytest's"


if __name__ == "__main__":
    main(__doc__, short, bugs, stateful, isolated, uneven, trivial, scale, forked, leaks)
