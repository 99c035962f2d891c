"""--fail-allocations on miniature projects whose bugs need a refused allocation."""

import shlex

import pytest

from support import CLANG, Project, needs, needs_clang

BUGS = {
    ("SEGV", "pair_unchecked", "unchecked"),
    ("leak", "pair_leaky", "leaky"),
    ("double-free", "pair_free", "dangling"),
    ("SEGV", "pair_initial", "half_made"),
    ("leak", "list_add_carelessly", "growing"),
    ("leak", "pair_behind_wrapper", "wrapped"),
    ("leak", "pair_logged", "logged"),
    ("leak", "pair_for_threads", "threaded"),
    ("leak", "RawMembers::RawMembers", "raw_members"),
    ("double-free", "Buffer::~Buffer", "assigned"),
    ("SEGV", "make_counter", "inlined"),
}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("store")).copy("error_paths")


@pytest.fixture(scope="module")
def whole(store):
    return store.test("--fail-allocations").expect(3)


def finding_of(run, test):
    return next(finding for finding in run.findings if finding["tests"] == [test])


def test_only_the_projects_own_bugs_are_findings(whole):
    assert whole.blamed == BUGS
    assert whole.statuses["careful"] == whole.statuses["owned"] == whole.statuses["safe"] == "passed"


def test_a_finding_shows_the_refused_allocation(whole):
    finding = finding_of(whole, "leaky")
    assert finding["allocation"].startswith("store.c:33@")
    assert "when strdup fails at store.c:33" in finding["summary"]
    assert [frame["function"] for frame in finding["stacks"][-1]["frames"][:2]] == ["pair_leaky", "main"]


def test_what_is_not_the_projects_fault_is_set_aside(whole):
    tests = {(entry["kind"], test) for entry in whole.report["set_aside"] for test in entry["tests"]}
    assert tests >= {
        ("refusal-tripped-test", "careful"),
        ("refusal-tripped-test", "owned"),
        ("refusal-failed-test", "half_made"),
        ("refusal-abort", "gives_up"),
    }


def test_every_site_is_tried_and_the_tests_own_are_not_sites(whole):
    assert "Tried 31 of 31 allocation sites" in whole.output
    assert "stopped early" not in whole.unchecked
    assert "hung" not in whole.unchecked


def test_a_fork_leaves_the_tests_files_and_memory_alone(store, whole):
    assert list(store.path.rglob("no-memory")), "the site whose error path writes was run without a fork"
    assert not list(store.path.rglob("disturbed"))


@pytest.mark.parametrize("test", ["leaky", "threaded"])
def test_the_reproduce_command_fails_one_allocation(store, whole, test):
    finding = finding_of(whole, test)
    again = store.sanrig(*shlex.split(finding["reproduce"])[1:]).expect(3)
    assert "Tried 1 of 1 allocation sites" in again.output
    assert [found["id"] for found in again.findings] == [finding["id"]]


def test_a_line_names_all_its_sites(store, whole):
    assert "Tried 2 of 2" in store.test("-k", "leaky", "--allocation", "store.c:33").expect(3).output


def test_a_site_that_no_test_reaches_is_not_clean(store, whole):
    assert (
        "No passing test allocates at store.c:1."
        in store.test("-k", "safe", "--allocation", "store.c:1").expect(4).output
    )


def test_what_the_budget_does_not_reach_is_not_clean(store, whole):
    run = store.test("-k", "leaky", "--fail-allocations", "--allocation-budget", "0.000001").expect(4)
    assert "the time budget did not reach: leaky" in run.unchecked


def test_a_profile_without_asan_is_refused(project):
    project.cmake("add_executable(t t.c)\nadd_test(t t)", {"t.c": "int main() {}"})
    assert "address sanitizer" in project.test("-p", "ubsan", "--fail-allocations").expect(4).output


def test_a_program_that_is_its_own_test_has_its_sites_tried(project):
    source = "#include <stdlib.h>\nint main() { int* p = malloc(4); *p = 1; free(p); }"
    project.cmake(
        'add_executable(tool tool.c)\nadd_test(NAME t COMMAND sh -c "$<TARGET_FILE:tool> | cat")', {"tool.c": source}
    )
    assert project.test("--fail-allocations").expect(3).blamed == {("SEGV", "main", "t")}


def test_a_test_that_leaks_anyway_still_has_its_crashes_found(project):
    source = "#include <stdlib.h>\nint main() {\n  for (int i = 0; i < 9; i++) *(char*)malloc(4) = 1;\n}"
    run = project.cmake("add_executable(t t.c)\nadd_test(t t)", {"t.c": source}).test("--fail-allocations").expect(3)
    assert run.blamed == {("leak", "main", "t"), ("SEGV", "main", "t")}
    assert "tests that leak anyway: t." in run.unchecked


@needs("make")
def test_a_program_that_the_test_command_builds(project):
    source = "#include <stdlib.h>\nint main() { int* p = malloc(4); *p = 1; free(p); }"
    project.write({"Makefile": "all:\n.PHONY: test\ntest:\n\t$(CC) tool.c -o tool\n\t./tool\n", "tool.c": source})
    assert project.test("--fail-allocations").expect(3).blamed == {("SEGV", "main", "make test")}


@pytest.mark.parametrize("env", [{}, pytest.param(CLANG, marks=needs_clang)], ids=["gcc", "clang"])
def test_the_frames_that_an_exception_ended_do_not_hide_a_leak(project, env):
    source = """
        __attribute__((no_sanitize("address"))) void fill() {
          int* volatile copies[64];
          copies[0] = new int;
          for (auto& copy : copies) copy = copies[0];
          int* volatile second = new int;
          delete second;
          delete copies[0];
        }
    """
    files = {
        "fill.cc": source,
        "tests/main.cc": "void fill();\nint main() { try { fill(); } catch (...) { return 1; } }\n",
    }
    project.cmake("add_executable(t fill.cc tests/main.cc)\nadd_test(t t)", files, languages="C CXX")
    assert project.test("--fail-allocations", env=env).expect(3).blamed == {("leak", "fill", "t")}


def test_a_handler_that_takes_no_breakpoint_leaves_its_site_unchecked(project):
    source = """
        #include <sys/resource.h>
        #include <exception>
        struct Limit {  // with no data allowed, code cannot be made writable
          ~Limit() {
            rlimit little = {4096, 4096};
            if (std::uncaught_exceptions()) setrlimit(RLIMIT_DATA, &little);
          }
        };
        void fill() {
          Limit limit;
          int* volatile block = new int;
          delete block;
        }
    """
    files = {"fill.cc": source, "tests/main.cc": "void fill();\nint main() { fill(); }\n"}
    project.cmake("add_executable(t fill.cc tests/main.cc)\nadd_test(t t)", files, languages="C CXX")
    assert "hung or broke off: fill.cc:11@" in project.test("--fail-allocations").expect(0).unchecked


@pytest.mark.slow
@needs_clang
def test_clang_finds_the_same(project):
    assert project.copy("error_paths").test("--fail-allocations", env=CLANG).expect(3).blamed == BUGS


@pytest.mark.slow
def test_a_python_extension(project):
    run = project.copy("error_paths_python").test("--fail-allocations").expect(3)
    bugs = [("SEGV", "unchecked"), ("leak", "loses_object"), ("leak", "loses_buffer"), ("leak", "loses_early")]
    assert run.blamed == {(kind, name, f"tests/test_pairs.py::test_{name}") for kind, name in bugs}
    assert project.shell(run.findings[0]["reproduce"]) == 3
