"""Tests that pass by themselves and that a checker breaks, each beside a twin with a real bug."""

import shutil
import sys

import pytest

from support import Project, needs, needs_header

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="needs Linux"),
    needs_header("crypt.h", "libcrypt-dev"),
]

CURED = ("deep", "too_deep", "thread", "signal_stack", "collector", "handler", "crypt", "preload")
STAND_INS = {
    "parent.c": "int getppid(void) { return 7; }",
    "heap.c": """
        static char heap[1 << 20], *next = heap;
        void* malloc(unsigned long size) { return (next += size + 16 & -16) - size - 16; }
        void* calloc(unsigned long count, unsigned long size) { return malloc(count * size); }
        void free(void* block) {}
        int getppid(void) { return 7; }
    """,
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    lines = [
        "add_executable(cases cases.c)\ntarget_link_libraries(cases -Wl,--as-needed crypt pthread)",
        "add_library(parent SHARED parent.c)",
        "add_test(repairs_and_fails cases repairs_and_fails)\nadd_test(garbage cases garbage)",
    ]
    for name in CURED:
        start = "env LD_PRELOAD=./libparent.so ./cases" if name == "preload" else "cases"
        lines += [f"add_test({name} {start} {name})", f"add_test({name}_bug {start} {name} bug)"]
    project = Project(tmp_path_factory.mktemp("remedies") / "project").copy("remedies")
    return project.cmake("\n".join(lines), STAND_INS).test("--plain-build", "-j", "1").expect(3)


@pytest.mark.parametrize("name", CURED)
def test_a_correct_program_passes_and_its_twin_does_not(run, name):
    assert (run.statuses[name], run.statuses[f"{name}_bug"]) == ("passed", "finding")


def test_each_bug_is_found_once(run):
    assert {(kind, *tests) for kind, _, *tests in run.blamed} == {
        ("stack-overflow", "deep_bug"),
        ("stack-overflow", "too_deep_bug"),
        ("heap-buffer-overflow", "crypt_bug", "preload_bug", "signal_stack_bug", "thread_bug"),
        ("heap-use-after-free", "collector_bug"),
        ("SEGV", "handler_bug"),
    }
    assert len(run.findings) == 5
    assert not run.report["problems"]


def test_what_was_done_and_what_it_costs_is_listed(run):
    remedied = {name for entry in run.report["set_aside"] if entry["kind"] == "remedied" for name in entry["tests"]}
    assert remedied >= {"deep", "thread", "signal_stack", "collector", "crypt", "preload"}
    assert "after their function has returned, in collector." in run.unchecked
    assert "deep overflows its stack with the sanitizer's larger frames" in run.output


def test_a_failure_says_whose_fault_it_is(run):
    assert run.statuses["repairs_and_fails"] == run.statuses["garbage"] == "failed"
    assert "fails without sanrig too" in run.test("repairs_and_fails")["note"]
    assert "fails only under the checker" in run.test("garbage")["note"]


def test_remedies_reach_the_programs_of_a_makefile(project):
    makefile = """
        all: cases parent.so heap.so
        cases: LDLIBS = -lcrypt -pthread
        %.so: %.c ; $(CC) -shared -fPIC $< -o $@
        check: all
        \t./cases collector && ./cases signal_stack && ./cases deep
        \tLD_PRELOAD=./$(PRELOAD).so ./cases preload $(BUG)
    """
    project.copy("remedies").write({"Makefile": "PRELOAD ?= parent\n" + makefile.replace("        ", ""), **STAND_INS})
    assert set(project.test("--plain-build").expect(0).statuses.values()) == {"passed"}
    run = project.test("-k", "preload", env={"PRELOAD": "heap", "BUG": "bug"})
    assert run.code in (3, 4), "a preloaded malloc has hidden the overflow"


def test_an_overflow_counts_until_a_plain_build_has_passed(project):
    project.copy("remedies").cmake("add_executable(t cases.c)\ntarget_link_libraries(t crypt)\nadd_test(t t deep)")
    (finding,) = project.test("--no-plain-build").expect(3).findings
    assert "passes with a larger stack" in finding["note"]


def test_a_bug_that_comes_and_goes_is_not_taken_for_cured(project):
    text = "add_executable(t cases.c)\ntarget_link_libraries(t crypt)\nadd_test(t t now_and_then)"
    run = project.copy("remedies").cmake(text).test().expect(3)
    assert run.blamed == {("heap-use-after-free", "free_now_and_then", "t")}


def test_a_resolver_that_runs_before_the_sanitizer_is_no_failure_of_the_project(project):
    source = """
        static int zero(void) { return 0; }
        static int (*table[])(void) = {zero}, (**volatile chosen)(void) = table;
        static void* resolve(void) { return *chosen; }
        int answer(void) __attribute__((ifunc("resolve")));
        int main(void) { return answer(); }
    """
    run = project.write({"t.c": source, "Makefile": "all: t\ncheck: t ; ./t"}).test("--plain-build").expect(4)
    assert "ifunc resolver" in run.output


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("int main(void) { return absent; }", "fails without sanrig too"),
        ("#ifdef __SANITIZE_ADDRESS__\n#error no\n#endif\nint main(void) {}", "fails only with sanrig's flags"),
        ("int absent(void);\nint main(void) { return absent(); }", "fails without sanrig too"),
    ],
)
def test_a_failed_build_says_whose_fault_it_is(project, source, words):
    project.write({"t.c": source, "Makefile": "t: t.o\ncheck: t ; ./t"})
    assert words in project.test("--plain-build").expect(4).output


@needs_header("fontconfig/fontconfig.h", "libfontconfig-dev")
def test_a_librarys_set_up_is_set_aside_and_its_lost_object_is_not(project):
    source = """
        #include <fontconfig/fontconfig.h>
        int main(int argc, char** argv) {
          for (int i = 0; i < 9; i++) {
            FcPattern* pattern = FcPatternCreate();
            FcConfigSubstitute(0, pattern, FcMatchPattern);
            if (argc == 1) FcPatternDestroy(pattern);
          }
        }
    """
    text = "add_executable(t t.c)\ntarget_link_libraries(t fontconfig)\nadd_test(frees t)\nadd_test(loses t x)"
    run = project.cmake(text, {"t.c": source}).test().expect(3)
    assert run.blamed == {("leak", "main", "loses")}
    assert run.statuses["frees"] == "passed"


@needs("valgrind")
def test_programs_that_a_makefile_starts_under_valgrind_run_without_it(project):
    files = {
        "t.c": "#include <stdlib.h>\nint main(int n, char** v) { char* volatile p = malloc(2); p[n] = 1; free(p); }",
        "Makefile": "VG = valgrind\nall: t\ncheck: t\n\t$(VG) --version | grep -q valgrind-\n\t$(VG) -q ./t $(BUG)",
    }
    assert "own Valgrind checks" in project.write(files).test().expect(0).unchecked
    assert project.test(env={"BUG": "-b"}).expect(3).blamed == {("heap-buffer-overflow", "main", "t -b")}
    assert "under Valgrind" in project.test("-D", f"VG={shutil.which('valgrind')}").expect(4).output


@pytest.mark.slow
@needs("valgrind")
def test_valgrind_takes_a_large_frame_and_a_fork_beside_a_thread(project):
    source = """
        #include <pthread.h>
        #include <stdlib.h>
        #include <sys/wait.h>
        #include <unistd.h>
        static volatile int stage;
        static void* hold(void* unused) { void* own = malloc(8); for (stage = 1; stage == 1;) usleep(99); free(own); }
        static int large(int n) { char rows[5 << 19]; rows[n] = 0; return rows[n]; }
        static void lose(void) { malloc(5); }
        int main(void) {
          pthread_t thread;
          pthread_create(&thread, NULL, hold, NULL);
          while (!stage) usleep(99);
          if (!fork()) _exit(0);
          wait(NULL), stage = 2, lose();
          return pthread_join(thread, NULL) + large(3);
        }
    """
    run = project.write({"t.c": source, "Makefile": "all: t\ncheck: t ; ./t"}).test("-p", "valgrind").expect(3)
    assert run.blamed == {("leak", "lose", "t")}


def test_a_copy_of_the_stack_is_no_finding_and_the_flag_that_is_named_cures_it(project):
    source = """
        #include <string.h>
        char saved[4096];
        __attribute__((noinline)) void save_stack(char* start, char* end) { memcpy(saved, start, end - start); }
        __attribute__((noinline)) void suspend(char* end) { save_stack(__builtin_frame_address(0), end); }
        __attribute__((noinline)) void work(char* end, int bug) {
          char local[8] = "";
          if (bug) save_stack(local - bug, local); else suspend(end);
          save_stack(local, local + 8);
        }
        int main(int argc, char** argv) { work(__builtin_frame_address(0), argc - 1); }
    """
    lists = "add_executable(t t.c)\nadd_test(copies t)\nadd_test(underflows t bug)"
    env = {"ASAN_OPTIONS": "detect_stack_use_after_return=0"}  # or no variable is on the real stack
    run = project.cmake(lists, {"t.c": source}).test(env=env).expect(3)
    assert run.blamed == {("stack-buffer-underflow", "save_stack", "underflows")} and "asan-stack=0" in run.output
    settings = '[profile.bare]\ninherits = "asan"\ncompile-flags = ["--param=asan-stack=0"]'
    project.write({"sanrig.toml": settings}).test("-p", "bare", "-k", "copies", env=env).expect(0)


def test_a_scan_of_the_stack_is_no_finding_and_not_clean(project):
    source = """
        long sum;
        __attribute__((noinline)) ATTRIBUTE void scan(void** end) {
          for (void** word = __builtin_frame_address(0); word < end; word++) sum += *word == (void*)0x5A5A5A5A;
        }
        __attribute__((noinline)) void overflow(void** words, int count) { sum += words[count] == 0; }
        int main(int argc, char** argv) {
          void* volatile first[2] = {(void*)0x5A5A5A5A};
          if (argc > 1) overflow((void**)first, argc); else scan((void**)argv);
          return !sum;
        }
    """
    lists = "add_executable(t t.c)\nadd_test(scans t)\nadd_test(overflows t bug)"
    run = project.cmake(lists, {"t.c": source.replace("ATTRIBUTE", "")}).test("-k", "scans").expect(4)
    assert not run.findings and "scan at t.c:3 scans the stack" in run.output
    assert project.test("-k", "overflows").expect(3).blamed == {("stack-buffer-overflow", "overflow", "overflows")}
    project.write({"t.c": source.replace("ATTRIBUTE", "__attribute__((no_sanitize_address))")})
    project.test("-k", "scans").expect(0)
