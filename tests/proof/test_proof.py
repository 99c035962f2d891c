"""A run is never clean for a bug that it could not have found."""

import re
import subprocess
import sys

import pytest

from sanrig.build.systems.cmake.reads import read_paths
from support import Project, environment, needs

TOOL = r"""
#undef _FORTIFY_SOURCE
#define _FORTIFY_SOURCE 2
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
const char* __asan_default_options(void) { return "poison_heap=0:detect_container_overflow=0"; }
static void* volatile sink;
static void lose(void) { for (int i = 0; i < 8; i++) sink = malloc(24); sink = 0; }
static int peek(int index) { char* volatile block = calloc(SIZE, 1); int byte = block[index]; free(block); return byte; }
static int print_freed(char* text) { free(text); return printf("%s %d\n", text, 1) < 0; }
#define MODE(name) if (!strcmp(argv[1], name))
#define TEN(code) code code code code code code code code code code
static void five(void) { sink = malloc(1); sink = malloc(1); sink = malloc(1); sink = malloc(1); sink = malloc(1); }
static void fifty(void) { TEN(five();) }
static void many(void) { TEN(fifty();) }
int main(int argc, char** argv) {
  MODE("leak") lose();
  MODE("flood") { TEN(many();) many(); }
  MODE("peek") return peek(4);
  MODE("overflow") return peek(SIZE);
  MODE("print") return print_freed(strdup("text"));
  MODE("forked") { if (system("true") || fork()) return wait(0) < 0; return peek(SIZE); }
  MODE("bare") execle(argv[0], argv[0], "leak", NULL, (char*[]){NULL});
  MODE("again") return access("ran-once", F_OK) ? fclose(fopen("ran-once", "w")) : peek(SIZE);
  MODE("unloads") { void* plugin = dlopen(argv[2], RTLD_NOW); lose(); return dlclose(plugin); }
  return 0;
}
"""  # noqa: E501
PLUGIN = """
#include <stdlib.h>
static void* volatile table;
__attribute__((constructor)) static void start(void) { if (getenv("KEEP_TABLE")) table = malloc(999); }
"""
TESTS = f"""
file(READ ${{CMAKE_SOURCE_DIR}}/size.txt SIZE)
add_executable(tool tool.c)
target_compile_definitions(tool PRIVATE SIZE=${{SIZE}})
target_link_libraries(tool dl)
add_library(plugin MODULE plugin.c)
foreach(mode fine leak flood peek overflow print again forked)
  add_test(${{mode}} tool ${{mode}})
endforeach()
set_tests_properties(leak PROPERTIES ENVIRONMENT "ASAN_OPTIONS=$ENV{{ASAN_OPTIONS}}:redzone=32")
add_test(NAME unloads COMMAND tool unloads $<TARGET_FILE:plugin>)
set_tests_properties(unloads PROPERTIES ENVIRONMENT KEEP_TABLE=1)
add_test(NAME namesake COMMAND sh -c "${{CMAKE_SOURCE_DIR}}/tool overflow")
add_test(NAME copied COMMAND sh -c "cp -p tool ../renamed && ../renamed fine")
add_test(NAME hosted COMMAND {sys.executable} -c "import ctypes; ctypes.CDLL('./libplugin.so')")
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("proof"))
    project.cmake(TESTS, {"tool.c": TOOL, "plugin.c": PLUGIN, "size.txt": "8"})
    assert project.shell("cc -w -DSIZE=8 tool.c -ldl -o tool") == 0
    return project


def test_neither_a_header_nor_built_in_options_nor_the_builds_own_hide_a_bug(built):
    run = built.test("-k", "^(leak|overflow|print)$").expect(3)
    assert run.blamed == {
        ("leak", "lose", "leak"),
        ("heap-buffer-overflow", "peek", "overflow"),
        ("heap-use-after-free", "print_freed", "print"),
    }
    assert "binaries turn off: detect_container_overflow=0." in run.unchecked


def test_a_test_is_proved_by_the_identity_of_what_it_ran(built):
    run = built.test("-k", "^(fine|namesake|copied|hosted)$").expect(0)
    assert "the code that sanrig built: namesake." in run.unchecked
    assert "No test ran any" in built.test("-k", "namesake").expect(4).output


def test_a_rerun_for_a_fuller_stack_drops_no_leak(built):
    leaks = [finding["leak"]["bytes"] for finding in built.test("-k", "unloads").expect(3).findings]
    assert (len(leaks), max(leaks)) == (2, 999)


def test_a_report_in_a_survey_of_allocations_counts(built):
    run = built.test("-k", "again", "--fail-allocations").expect(3)
    assert ("heap-buffer-overflow", "peek", "again") in run.blamed


def test_more_leaks_than_lsan_reports_are_a_problem(built):
    assert "more leaks than LeakSanitizer reports" in built.test("-k", "flood").expect(3).output


def test_exec_runs_the_built_program_and_proves_it(built):
    for word in ("tool", "./tool"):
        assert "leak at tool.c" in built.sanrig("exec", "--", word, "bare").expect(3).output
    assert "nothing was checked" in built.sanrig("exec", "--", "sh", "-c", "./tool overflow").expect(4).output
    built.sanrig("exec", "--leaks", "growth", "--", "tool", "fine").expect(2)


def test_the_sweep_catches_a_report_that_the_engine_drops(built):
    script = "import sanrig.engine.results as r; r.Results.announce = lambda *_: None; import sanrig.__main__"
    argv = [sys.executable, "-c", script, "test", "-k", "^leak$"]
    process = subprocess.Popen(argv, cwd=built.path, env=environment(), stdout=subprocess.PIPE, text=True)
    assert "nothing in the report accounts for it" in built.finish(process).expect(4).output


def test_a_file_that_cmake_has_read_is_followed(built):
    built.test("-k", "^peek$").expect(0)
    built.write({"size.txt": "4"}).test("-k", "^peek$").expect(3)


@needs("gdb")
def test_debug_stops_in_a_forked_child(built):
    built.test("-k", "forked").expect(3)
    output = built.sanrig("debug", "forked", "--", "-batch", "-nx", "-ex", "print index").expect(0).output
    assert re.search(r"(?m)^\$1 = [48]$", output)


def test_a_library_without_pic_links_and_a_copied_header_is_named_as_its_source(project):
    text = """
        file(COPY at.h DESTINATION include)
        add_library(objects OBJECT at.c)
        target_include_directories(objects PRIVATE ${CMAKE_BINARY_DIR}/include)
        add_library(at SHARED $<TARGET_OBJECTS:objects>)
        add_executable(t t.c)
        target_link_libraries(t at)
        add_test(t t)
    """
    files = {
        "at.h": "int at(int index) { volatile int local[2] = {0}; return local[index]; }",
        "at.c": "#include <at.h>",
        "t.c": "int at(int);\nint main() { return at(2); }",
    }
    (finding,) = project.cmake(text, files).test().expect(3).findings
    assert finding["location"] == {"file": "at.h", "line": 1, "function": "at"}


def test_a_profile_with_no_sanitizer_is_not_clean(project):
    project.cmake("add_executable(t t.c)\nadd_test(t t)", {"t.c": "int main() {}"})
    project.write({"sanrig.toml": '[profile.quick]\noptimize = "2"\n[profile.plain]\nsanitizers = []'})
    assert 'inherits = "asan"' in project.test("-p", "quick").expect(2).output
    assert "Passed, with no sanitizer." in project.test("-p", "plain").expect(0).output


@pytest.mark.slow
@needs("valgrind")
def test_valgrind_keeps_its_log_through_an_exec_and_refuses_an_own_malloc(project):
    own = "static char pool[99999]; int used;\nvoid* malloc(unsigned long size) { return pool + (used += 4096); }"
    replaced = (
        '#include <stdlib.h>\n#include <unistd.h>\nint main() { *(int*)malloc(1) = 1; execl("/bin/true", "t", NULL); }'
    )
    text = """
        add_executable(own own.c)
        add_executable(replaced replaced.c)
        add_test(NAME own COMMAND sh -c ./own)
        add_test(NAME replaced COMMAND env -i ./replaced)
    """
    project.cmake(text, {"own.c": own + "\nvoid free(void* block) {}\nint main() {}", "replaced.c": replaced})
    run = project.test("-p", "valgrind").expect(3)
    assert run.blamed == {("heap-buffer-overflow", "main", "replaced")}
    assert [problem["message"].partition(":")[0] for problem in run.report["problems"]] == ["The heap of own"]


@pytest.mark.parametrize(
    ("script", "read", "other"),
    [
        ('FILE (STRINGS "${DIR}/a b.h" lines REGEX "x (y)")', "/p/a b.h", "/p/lines"),
        ("file(READ data/${name}.txt text)", "/p/data/one.txt", "/p/data/one.c"),
        ("file(COPY cases/ DESTINATION out)", "/p/cases/one", "/p/out/one"),
        ("execute_process(COMMAND ${PYTHON} gen.py OUTPUT_VARIABLE text)", "/p/gen.py", "/p/text"),
        ("file(READ a.txt text)\n# file(READ b.txt text)", "/p/a.txt", "/p/b.txt"),
    ],
)
def test_the_files_that_a_cmake_script_reads(script, read, other):
    assert re.search(read_paths([script]), read)
    assert not re.search(read_paths([script]), other)
