"""`--pools` finds the bugs inside a project's own pools, and blames no correct use of one."""

import pytest

from support import each_compiler, needs, needs_header

pytestmark = needs("cc", "c++")

OVERFLOW, STALE = "heap-buffer-overflow", "heap-use-after-free"
BUGS = {
    "writes_past_end": OVERFLOW,
    "writes_before_start": OVERFLOW,
    "counts_one_too_many": OVERFLOW,
    "overruns_large_cell": OVERFLOW,
    "overruns_mapped_page": OVERFLOW,
    "reads_after_clear": STALE,
    "reads_after_pop_to": STALE,
    "reads_returned_cell": STALE,
    "deletes_while_iterating": STALE,
    "writes_cached_pair": STALE,
    "returns_cell_twice": "double-free",
    "loses_cells": "leak",
}
ARENA = """
#include <stdlib.h>
#include <string.h>
static char *memory, *cursor;
static char* slice(size_t bytes) { return (cursor += bytes) - bytes; }
static int overrun(void) {
  cursor = memory = malloc(4096);
  for (int i = 0; i < 4096; i++) memory[i] = 'a' + i % 7;
  char* first = slice(8);
  slice(8);
  first[8] = 0;
  free(memory);
  return 0;
}
"""


def innermost(finding):
    return [stack["frames"][0]["function"] for stack in finding["stacks"]]


@each_compiler
def test_each_bug_has_the_kind_that_it_would_have_with_malloc(project, compiler):
    run = project.copy("pools/bugs").test("--pools", env=compiler).expect(3)
    expected = {(kind, name, name) for name, kind in BUGS.items()}
    expected.add(("leak", "ObjectPool::make", "abandons_at_destruction", "loses_one_in_a_hundred"))
    assert run.blamed == expected
    assert {name for name, status in run.statuses.items() if status == "passed"} == {"fine", "many_threads", "throws"}
    by_test = {finding["tests"][0]: finding for finding in run.findings}
    assert innermost(by_test["reads_after_clear"]) == ["reads_after_clear", "region_clear", "region_carve"]
    assert innermost(by_test["returns_cell_twice"]) == ["cell_in", "cell_in", "cell_out"]
    assert "pool of ObjectPool::take" in by_test["deletes_while_iterating"]["note"]
    assert "cell_out (release: cell_in)" in run.output
    assert project.shell(by_test["reads_returned_cell"]["reproduce"]) == 3


@each_compiler
def test_correct_code_is_not_blamed(project, compiler):
    run = project.copy("pools/correct").test("--pools", env=compiler).expect(0)
    assert set(run.statuses.values()) == {"passed"}
    for name in ("append_bytes", "push_value", "one_more", "instance_of", "spawn", "take_checked"):
        assert f"The pool of {name}, which was dropped" in run.unchecked
    assert "Leaks in the pool of take_abandoned" in run.unchecked
    assert "Uses of a slot after back_to" in run.unchecked
    assert [(each["kind"], each["tests"]) for each in run.report["set_aside"]] == [
        ("stand-ins", ["addresses_are_compared"])
    ]
    pools = next(line for line in run.output.splitlines() if "Pools:" in line)
    assert all(name in pools for name in ("room_for_text", "sized_alloc", "small_alloc"))
    assert not any(name in pools for name in ("element", "next_word", "log_value", "intern"))


def test_the_setting_the_baseline_and_the_plain_run(project):
    source = f"{ARENA}int main(void) {{ return overrun(); }}"
    project.cmake("add_executable(t t.c)\nadd_test(NAME t COMMAND t)", {"t.c": source})
    # Memory that already holds data looks like an iterator's.
    assert "the tests showed none" in project.test("--pools").expect(0).unchecked

    project.write({"sanrig.toml": 'pool-functions = ["slice"]'})
    assert project.test("--pools").expect(3).blamed == {(OVERFLOW, "overrun", "t")}
    project.sanrig("record", "baseline").expect(0)
    project.test("--pools").expect(0)
    plain = project.test().expect(0)
    assert plain.report["fixed"] == plain.report["not_seen"] == []

    project.write({"sanrig.toml": 'pool-functions = ["slice", "!sli*"]'})
    assert "setting excludes" in project.test("--pools", "--no-baseline").expect(0).unchecked
    project.write({"sanrig.toml": 'pool-functions = ["slise"]'})
    assert "names slise" in project.test("--pools").expect(4).output
    project.write({"sanrig.toml": 'pool-functions = ["sl ice"]'})
    assert "no function's name" in project.test("--pools").expect(2).output


@needs("gdb")
def test_the_debugger_stops_at_the_bug(project):
    source = f"{ARENA}int main(void) {{ return overrun(); }}"
    project.cmake("add_executable(t t.c)\nadd_test(NAME t COMMAND t)", {"t.c": source})
    (finding,) = project.write({"sanrig.toml": 'pool-functions = ["slice"]'}).test("--pools").expect(3).findings
    output = project.sanrig("debug", finding["id"], "--", "-batch", "-nx", "-ex", "print *first@2").expect(0).output
    assert '$1 = "ab"' in output


def test_it_needs_the_address_sanitizer(project):
    assert "-p asan" in project.copy("pools/bugs").test("--pools", "-p", "tsan").expect(2).output


def test_a_plain_run_names_the_pools(project):
    run = project.copy("pools/bugs").test().expect(0)
    (hint,) = (line for line in run.report["unchecked"] if "--pools" in line)
    assert all(name in hint for name in ("region_carve", "region_array", "cell_out", "take"))


@pytest.mark.slow
def test_a_python_extension(project):
    module = """
        #include <Python.h>
        static char *memory, *cursor;
        static void* arena_alloc(size_t bytes) { return (cursor += (bytes + 7) / 8 * 8) - (bytes + 7) / 8 * 8; }
        static PyObject* fill(PyObject* self, PyObject* count) {
          if (!memory) cursor = memory = malloc(1 << 16);
          char* text = arena_alloc(5);
          for (long i = 0; i < PyLong_AsLong(count); i++) text[i] = 'x';
          return PyLong_FromLong(text[0]);
        }
        static PyMethodDef methods[] = {{"fill", fill, METH_O}, {0}};
        static PyModuleDef module = {PyModuleDef_HEAD_INIT, "native", 0, -1, methods};
        PyMODINIT_FUNC PyInit_native(void) { return PyModule_Create(&module); }
    """
    setup = """
        from setuptools import Extension, setup
        setup(name="native", version="1", py_modules=[], ext_modules=[Extension("native", ["native.c"])])
    """
    tests = "import native\ndef test_fits(): native.fill(5)\ndef test_spills(): native.fill(6)\n"
    run = project.write({"native.c": module, "setup.py": setup, "test_it.py": tests}).test("--pools").expect(3)
    assert run.blamed == {(OVERFLOW, "fill", "test_it.py::test_spills")}
    assert run.statuses["test_it.py::test_fits"] == "passed"


@needs_header("ext/pool_allocator.h", "libstdc++")
def test_a_librarys_pool_is_turned_off(project):
    source = """
        #include <ext/pool_allocator.h>
        int main() {
          __gnu_cxx::__pool_alloc<long> pool;
          volatile long* pair = pool.allocate(2);
          pair[2] = 0;
          pool.deallocate(const_cast<long*>(pair), 2);
        }
    """
    project.cmake("add_executable(t t.cc)\nadd_test(NAME t COMMAND t)", {"t.cc": source}, "CXX")
    assert project.test().expect(3).blamed == {(OVERFLOW, "main", "t")}
    assert "G_SLICE=always-malloc" in project.sanrig("env").output
    assert "always-malloc" not in project.sanrig("env", env={"G_SLICE": "debug-blocks"}).output
