"""Planted leaks are found and explained, and innocent tests are never blamed."""

import ctypes
import os
import platform
import re
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import pytest

from support import CLANG, PROJECTS, Project, needs_clang

KNOWN_MISSES = {"test_arena_slot"}
ONLY_GROWTH = {"test_growing_vector", "test_growing_list"}
ALL_FILES = ("--", "tests/test_leaks.py", "tests/test_counts.py", "tests/test_innocent.py")
INNOCENT = 35
# Each test of test_counts.py, with its finding's kind and function, and where it matters, a part of the guilty line.
COUNTS = {
    "type_is_kept": ("reference-leak", "careless_dealloc"),
    "type_is_released_twice": ("reference-over-release", "hasty_dealloc"),
    "item_of_a_global": ("reference-leak", "look_up", "// lost"),
    "between_innocent_calls": ("leak", "wrap", "// lost"),
    "result_of_a_getter": ("reference-leak", "has_key", "get_item"),
    "result_of_two_getters": ("leak", "has_first"),
    "constant": ("reference-leak", "keep_constant"),
    "parameter": ("reference-leak", "keep_parameter"),
    "object_of_the_project": ("leak", "keep_made_here"),
    "exception_type": ("reference-leak", "raise_error", "Py_NewRef(error)"),
    "bound_method": ("leak", "lose_method"),
    "member_outlives_its_owner": ("leak", "forgetful_put", "Py_INCREF"),
    "member_is_overwritten": ("leak", "box_overwrite", "Py_INCREF"),
    "borrowed_survivor": ("reference-over-release", "first"),
    "borrowed_newcomer": ("reference-over-release", "last"),
    "borrowed_by_a_getter": ("reference-over-release", "borrowed_item"),
    "argument_is_released": ("reference-over-release", "release", "// only borrowed"),
    "argument_is_stolen": ("reference-over-release", "steal"),
    "subprocess": ("leak", "lose_in_subprocess"),
    "worker[fork]": ("leak", "lose_after_fork"),
    "worker[spawn]": ("leak", "lose_after_spawn"),
    "pool": ("leak", "lose_in_pool"),
}
# These objects are immortal from 3.12 on, so there the mistakes do no harm.
MORTAL_SINGLETONS = {"true": ("reference-leak", "keep_true"), "borrowed_none": ("reference-over-release", "bare_none")}


def other_python(version):
    paths = [shutil.which(f"python{version}"), *Path.home().glob(f".pyenv/versions/{version}.*/bin/python")]
    working = (str(p) for p in paths if p and subprocess.run([p, "-V"], capture_output=True).returncode == 0)
    path = next(working, None)
    marks = [pytest.mark.slow, pytest.mark.skipif(not path, reason=f"needs python{version}")]
    return pytest.param(["--python", path], {}, marks=marks, id=version)


def can_watch():
    """Whether hardware watchpoints are allowed: asks for one on this process, as the helper does."""
    if platform.machine() != "x86_64":
        return False
    word = ctypes.c_int()
    disabled_outside_the_kernel = 0b1100001
    fields = (5, 128, 0, 1, 0, 0, disabled_outside_the_kernel, 0, 2, ctypes.addressof(word), 4)
    descriptor = ctypes.CDLL(None).syscall(298, struct.pack("IIQQQQQIIQQ", *fields).ljust(128, b"\0"), 0, -1, -1, 0)
    if descriptor >= 0:
        os.close(descriptor)
    return descriptor >= 0


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("planted") / "it's a földer").copy("planted")


def passing(run, file):
    return {name.partition("::")[2] for name, status in run.statuses.items() if file in name and status == "passed"}


def finding_of(run, test, file="test_leaks"):
    wanted = re.compile(re.escape(f"tests/{file}.py::{test}") + r"(\[.*)?")
    (finding,) = (f for f in run.findings if any(wanted.fullmatch(name) for name in f["tests"]))
    return finding


def check_counts(run, expected, has_lines):
    for name, (kind, function, *words) in expected.items():
        finding = finding_of(run, f"test_{name}", "test_counts")
        assert (finding["kind"], finding["location"]["function"]) == (kind, function), name
        line = (PROJECTS / "planted/counts.c").read_text().splitlines()[finding["location"]["line"] - 1]
        assert not has_lines or all(word in line for word in words), name


@pytest.mark.parametrize(
    ("options", "env"),
    [
        pytest.param([], {}, id="gcc"),
        pytest.param(["-p", "lsan"], {}, marks=pytest.mark.slow, id="lsan"),
        pytest.param([], CLANG, marks=[needs_clang, pytest.mark.slow], id="clang"),
        other_python("3.12"),
        other_python("3.13"),
        other_python("3.14"),
        other_python("3.15"),
    ],
)
def test_exactly_the_leaking_tests_are_blamed(planted, options, env):
    run = planted.test(*options, *ALL_FILES, env=env).expect(3)
    assert passing(run, "test_leaks") == KNOWN_MISSES | ONLY_GROWTH
    assert {status for name, status in run.statuses.items() if "test_innocent.py" in name} == {"passed"}
    expected = COUNTS | ({} if "--python" in options or sys.version_info >= (3, 12) else MORTAL_SINGLETONS)
    check_counts(run, expected, can_watch() and "lsan" not in options)  # optimized code blurs the lines
    assert len({finding["location"]["function"] for finding in run.findings}) == len(expected) + 25
    assert finding_of(run, "test_type_is_kept_by_garbage", "test_counts")["location"]["function"] == "careless_dealloc"
    if can_watch() and "lsan" not in options:  # one line is one finding, whether its objects die or live on
        assert len(run.findings) == len(expected) + 25
        assert len(finding_of(run, "test_one_line_with_a_constant", "test_counts")["tests"]) == 2
        assert len(finding_of(run, "test_instance")["tests"]) == 5

    block = finding_of(run, "test_lost[malloc]")
    assert (block["location"]["function"], block["leak"]["bytes"], block["leak"]["blocks"]) == ("lose_malloc", 101, 1)
    assert block["stacks"][1]["frames"][0]["file"] == "tests/test_leaks.py"
    for kind in ("bytes", "str", "int", "float", "list", "dict", "tuple", "set", "bytearray"):
        finding = finding_of(run, f"test_lost[{kind}]")
        assert (finding["leak"]["python_type"], finding["location"]["function"]) == (kind, f"lose_{kind}")


def test_a_lost_array_counts_its_data(planted):
    array = finding_of(planted.test("-k", "test_array").expect(3), "test_array")["leak"]
    assert (array["python_type"], array["bytes"] // 1000) == ("numpy.ndarray", 40)


@pytest.mark.slow
def test_growth_finds_what_stays_reachable(planted):
    run = planted.test("--leaks", "growth", *ALL_FILES).expect(3)
    assert passing(run, "test_leaks") == KNOWN_MISSES
    assert len(passing(run, "test_innocent.py")) == INNOCENT
    assert {finding_of(run, name)["kind"] for name in ONLY_GROWTH} == {"growth"}
    assert "held, by native code (list)" in finding_of(run, "test_growing_list")["note"]


def test_without_watchpoints_the_function_is_still_named(planted):
    expected = {name: COUNTS[name] for name in ("item_of_a_global", "between_innocent_calls", "argument_is_released")}
    run = planted.test("-k", "|".join(expected), env={"SANRIG_NO_WATCHPOINTS": "1"}).expect(3)
    check_counts(run, expected, has_lines=False)
    assert all("exact line is unknown" in finding["note"] for finding in run.findings)


def test_deaths_and_stray_children(planted):
    run = planted.test("--", "tests/test_deaths.py").expect(3)
    name = "tests/test_deaths.py::test_{}".format
    assert run.blamed >= {
        ("heap-use-after-free", "release_twice", name("behind_a_free_list")),
        ("leak", "lose_set", name("child_without_environment")),
    }
    assert "the table is corrupt" in run.output
    assert "Python process that was killed" in run.unchecked


@pytest.mark.parametrize(("options", "env"), [other_python("3.14t")])
def test_a_free_threaded_python_gets_errors_and_native_leaks(planted, options, env):
    run = planted.test(*options, "-k", r"test_overflow|lost\[(malloc|new)\]|tidy|numpy|native_cache|careful").expect(3)
    assert {function for _, function, *_ in run.blamed} == {"overflow", "lose_malloc", "lose_new"}
    assert "free-threaded" in run.unchecked


@pytest.mark.slow
def test_one_leak_from_200_tests_is_one_finding(planted):
    (finding,) = planted.test("--", "tests/test_many.py").expect(3).findings
    assert len(finding["tests"]) == 200
    assert planted.shell(finding["reproduce"]) == 3


@pytest.mark.slow
def test_counts_are_judged_however_a_test_is_written(planted):
    run = planted.test("-j", "1", "--", "tests/test_disguised.py").expect(3)
    guilty = {name for name in run.statuses if "innocent" not in name}
    assert {name for finding in run.findings for name in finding["tests"]} == guilty
    assert {function for _, function, *_ in run.blamed} == {"keep_constant", "keep_made_here", "release"}
    spared = [test for entry in run.report["set_aside"] if entry["kind"] == "same-drift" for test in entry["tests"]]
    assert len(spared) == (3 if sys.version_info < (3, 12) else 0)


def test_a_leak_at_import_blames_no_test(planted):
    run = planted.test("-k", "tidy", env={"LEAK_AT_IMPORT": "1"}).expect(3)
    assert run.blamed == {("leak", "PyInit__native")}
    assert set(run.statuses.values()) == {"passed"}


def test_leaks_can_be_turned_off_or_suppressed(planted, tmp_path):
    assert "Leaks" in planted.test("--leaks", "off", "-k", r"lost\[list\]").expect(0).unchecked
    (tmp_path / "rules").write_text("leak:lose_list")
    planted.test("--suppressions", tmp_path / "rules", "-k", r"lost\[list\]").expect(0)


@pytest.mark.parametrize("isolate", ["shard", pytest.param("test", marks=pytest.mark.slow)])
def test_errors_children_and_exits(planted, isolate):
    run = planted.test("--isolate", isolate, "--", "tests/test_errors.py").expect(3)
    name = "tests/test_errors.py::test_{}".format
    assert run.blamed == {
        ("heap-buffer-overflow", "overflow", name("bug_in_a_child"), name("overflow")),
        ("leak", "lose_malloc", name("leak_before_the_crash")),
    }
    rest = ("exception", "other_programs", "child_python", "exit", "failure", "skipped")
    assert [run.statuses[name(test)] for test in rest] == ["passed"] * 3 + ["crashed", "failed", "skipped"]
    assert "lack these modules or fixtures: benchmark." in run.output


@pytest.mark.slow
def test_capture_does_not_hide_undefined_behaviour(planted):
    run = planted.test("-p", "asan-ubsan", "-k", "test_errors.py.*(undefined|exception)").expect(3)
    assert run.blamed == {("signed-integer-overflow", "wraps", "tests/test_errors.py::test_undefined")}


@pytest.mark.slow
def test_children_work_under_tsan(planted):
    planted.test("-p", "tsan", "-k", "other_programs|child_python").expect(0)


@pytest.mark.slow
def test_xdist_and_coverage_are_welcome(planted):
    run = planted.test("-k", r"tidy|lost\[dict", "--", "-n", "2", "--cov=tests").expect(3)
    assert sorted(run.statuses.values()) == ["finding", "passed"]
    assert "TOTAL" in run.output


def test_a_script_shows_its_leaks_and_errors(planted):
    clean = "import numpy, planted; planted.cache_once(); numpy.linalg.inv(numpy.eye(3)); print(numpy.ones(3))"
    planted.sanrig("exec", "--", "python", "-c", clean).expect(0)
    planted.write({"repro.py": "import planted\nplanted.lose_dict()\nplanted.keep_reference([1.5])"})
    output = planted.sanrig("exec", "--", "python", "repro.py").expect(3).output
    assert "in lose_dict" in output
    assert "leak at repro.py:3" in output
    assert "in overflow" in planted.sanrig("exec", "--", "python", "-c", "import planted; planted.overflow()").output


def test_nothing_is_written_among_the_sources(planted):
    planted.test("-k", "property").expect(0)
    made = {path.name for path in planted.path.rglob("*") if path.is_dir() and ".sanrig" not in path.parts}
    assert made == {"planted", "tests"}


@pytest.mark.slow
def test_binding_libraries(project):
    run = project.copy("bindings").test("--leaks", "growth").expect(3)
    assert {name for name, status in run.statuses.items() if status == "passed"} == {
        f"tests/test_bindings.py::test_right_policy[{library}]" for library in ("pybind11", "nanobind")
    }
    places = {(f["location"]["file"], f["location"]["line"], f["location"]["function"]) for f in run.findings}
    assert places >= {
        ("with_pybind.cc", 6, "make_box"),
        ("with_nanobind.cc", 6, "make_crate"),
        ("with_cython.pyx", 8, "with_cython.Table.fill"),
    }
    # Without repetitions, nothing overwrites the entries of nanobind's table of instances.
    assert list(project.test("-k", "nanobind").statuses.values()) == ["finding", "passed", "finding"]
