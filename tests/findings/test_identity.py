"""One id for one bug, and a baseline that excuses nothing else."""

import tomllib

from support import CLANG, needs_clang, needs_gtest

FILE = "sanrig-baseline.toml"
BUGS = {
    ("leak", "parse", "import", "parse", "parse_again"),
    ("leak", "render", "render"),
    ("leak", "describe", "describe"),
    ("leak", "open_node", "open_bad"),
    ("leak", "node_of", "drop_node", "drop_other"),  # in doubt, since only tests lie beyond the helpers
    ("heap-buffer-overflow", "put", "pad"),
    ("heap-buffer-overflow", "put", "encode"),
    ("heap-use-after-free", "value_of", "close"),
    ("heap-use-after-free", "value_of", "reset"),
    ("double-free", "discard", "discard"),
}


def identities(run):
    return {finding["id"]: finding["calls"] for finding in run.findings}


def test_bugs_behind_one_helper_are_apart_and_lie_in_the_code_at_fault(first_run):
    _, run = first_run
    assert run.blamed == BUGS
    assert ">   51 |   for (int i = 0; i < 3; i++) node_of(i);" in run.output


@needs_clang
def test_another_compiler_without_optimization_agrees(first_run, project):
    project.copy("helpers").write({"sanrig.toml": '[profile.asan]\noptimize = "0"'})
    assert identities(project.test(env=CLANG).expect(3)) == identities(first_run[1])


def test_a_known_bug_is_new_by_a_new_path_but_not_from_a_new_test(helpers):
    helpers.test("-k", "^(parse|drop_node|pad|close)$").expect(3)
    helpers.sanrig("record", "baseline").expect(0)
    run = helpers.test("-k", "parse|import|drop|pad|encode|close|reset").expect(3)
    assert {f["tests"][0]: f["new_calls"] for f in run.findings if not f["known"]} == {
        "import": ["store.c:import > parse"],
        "drop_other": ["store_test.c:drops_another > for (int i = 0; i < 4; i++) node_of(i);"],
        "encode": [],
        "reset": [],
    }
    assert "but not the calls store.c:import > parse" in run.output
    helpers.test("-k", "parse").expect(0)


@needs_gtest
def test_a_shared_process_hides_no_new_path_and_a_known_leak_no_cycle(project):
    source = """
        #include <gtest/gtest.h>
        struct Link { Link* next; };
        volatile int most = 2147483647;
        int add(int n) { return most + n; }
        void lose() { Link* volatile link = new Link; link = nullptr; }
        void cycle() { Link* volatile link = new Link; link->next = new Link{link}; link = nullptr; }
        int first() { lose(); return add(1); }
        int second() { return add(2); }
        TEST(Paths, Old) { EXPECT_NE(first(), 0); if (getenv("LATER")) cycle(); }
        TEST(Paths, New) { if (getenv("LATER")) EXPECT_NE(second(), 0); }
    """
    lists = "add_executable(t t.cc)\ntarget_link_libraries(t gtest gtest_main)\nadd_test(t t)"
    project.cmake(lists, {"t.cc": source}, "CXX")
    project.test("-p", "asan-ubsan", "-j", "1").expect(3)
    project.sanrig("record", "baseline").expect(0)
    run = project.test("-p", "asan-ubsan", "-j", "1", env={"LATER": "1"}).expect(3)
    assert sorted(f["new_calls"] for f in run.findings) == [["t.cc:cycle > (indirect leak)"], ["t.cc:second > add"]]


def test_only_a_change_in_its_code_fixes_a_finding(project):
    source = """
        #include <stdlib.h>
        int other(void) { return 0; }
        void sometimes(void) {
          void* volatile block = malloc(8);
          if (!getenv("LEAK")) free(block);
          block = 0;
        }
        int main(void) { sometimes(); return other(); }
    """
    project.cmake("add_executable(t t.c)\nadd_test(t t)", {"t.c": source}).test(env={"LEAK": "1"}).expect(3)
    project.sanrig("record", "baseline").expect(0)
    recorded = (project.path / FILE).read_text()

    run = project.write({"t.c": source.replace("return 0;", "return 1 - 1;\n").replace("(8);", "(8); // why")}).test()
    assert run.expect(0).report["fixed"] == []
    assert "Not seen in this run" in run.output
    assert "1 not seen in this run and kept" in project.sanrig("record", "baseline").expect(0).output
    assert (project.path / FILE).read_text() == recorded
    project.sanrig("record", "baseline", "--prune").expect(0)
    assert "finding" not in tomllib.loads((project.path / FILE).read_text())

    run = project.write({FILE: recorded, "t.c": source.replace('if (!getenv("LEAK"))', "")}).test().expect(0)
    assert [entry["function"] for entry in run.report["fixed"]] == ["sometimes"]


def test_a_busy_unref_an_initializer_and_a_short_constructor_split_no_bug(project):
    source = """
        #include <stdlib.h>
        typedef struct { int references, kind; } Value;
        typedef struct { char* data; } Text;
        int freed;
        int unref(Value* value) {
          if (--value->references) return 0;
          freed++;
          if (value->kind) { free(value); return 1; }
          free(value);
          return 2;
        }
        void replace(int kind) {
          Value* value = malloc(sizeof *value);
          *value = (Value){1, kind};
          unref(value);
          unref(value);
        }
        void text_start(Text* text) { text->data = malloc(15); }
        void text_end(Text* text) { text->data[15] = 0; }
        void greet(void) { Text text; text_start(&text); text_end(&text); }
        void part(void) { Text text; text_start(&text); text_end(&text); }
        Value* value_new(void) { return malloc(sizeof(Value) - 4); }
        void set_kind(Value* value) { value->kind = 1; }
        void number(void) { set_kind(value_new()); }
        void word(void) { set_kind(value_new()); }
    """
    main = """
        void replace(int), greet(), part(), number(), word();
        void (*others[])() = {greet, part, number, word};
        int main(int n, char** words) { n < 3 ? replace(n - 1) : others[n - 3](); }
    """
    tests = "".join(f"add_test(t{n} t {'x ' * n})\n" for n in range(6))
    project.cmake(f"add_executable(t values.c main.c)\n{tests}", {"values.c": source, "main.c": main})
    project.write({"sanrig.toml": '[profile.asan]\noptimize = "0"'})
    expected = {("heap-use-after-free", "replace", "t0", "t1"), ("heap-buffer-overflow", "text_end", "t2", "t3")}
    assert project.test().expect(3).blamed == expected | {("heap-buffer-overflow", "set_kind", "t4", "t5")}
