"""What the terminal shows of findings and crashes."""

from hypothesis import given
from hypothesis import strategies as st

from sanrig.checkers.logs.crash_log import parse_python_stack
from sanrig.core.model import Frame
from sanrig.report.text import frame_lines


def test_each_finding_is_announced_once_and_indexed(first_run):
    _, run = first_run
    assert (run.output.count("  FOUND  "), run.output.count("FINDING")) == (len(run.findings), 0)
    index = run.output.partition("\nIndex:\n")[2].partition("\n\n")[0].splitlines()
    assert [row.split()[0] for row in index] == [finding["id"] for finding in run.findings]


def test_a_long_stack_keeps_the_bug_and_the_test():
    names = ["bug", *["again"] * 50, *(f"step{number}" for number in range(40)), "test"]
    lines = [line.text for line in frame_lines([Frame("", 0, name, "a.c", 1, True) for name in names])]
    assert (lines[:2], lines[8], lines[-1]) == (
        ["bug  a.c:1", "again  a.c:1  (50 times)"],
        "... 27 more",
        "test  a.c:1",
    )


def test_an_error_under_python_has_the_python_stack(slices):
    _, run = slices
    assert "called from Python:\n    read_last  test_slices.py:5\n    test_last  test_slices.py:9\n" in run.output
    assert "sanrig_inside" not in run.output
    assert ("leak", "width", "test_slices.py::test_width") in run.blamed


def test_a_crash_under_python_has_a_stack(slices):
    assert "give_up  slices.c:" in slices[1].test("test_slices.py::test_give_up")["output"]


def test_a_crash_has_its_last_output_and_a_stack(project):
    source = """
        #include <assert.h>
        void check(int count) {
          assert(count == 2);
        }
        int main(int count, char** words) { check(count); }
    """
    run = project.cmake("add_executable(t t.c)\nadd_test(t t)", {"t.c": source}).test().expect(1)
    assert run.test("t")["status"] == "crashed"
    assert all(text in run.output for text in ("SIGABRT", "count == 2", "check  t.c:3\n    main  t.c:5"))


@given(st.text(st.characters(exclude_categories=["Cs", "Cc"], exclude_characters='\\"', max_codepoint=0xFFFFF)))
def test_any_name_survives_faulthandlers_escapes(name):
    escaped = name.encode("ascii", "backslashreplace").decode()
    text = f'Stack (most recent call first):\n  File "{escaped}", line 3 in {escaped}\n'
    assert parse_python_stack(text) == (Frame(function=name, file=name, line=3),)
