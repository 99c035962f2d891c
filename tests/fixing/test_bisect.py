"""`sanrig bisect` on a generated history."""

import difflib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sanrig.core.model import Location
from sanrig.fixing.following import origin_of
from support import HEADER, Project, needs

pytestmark = needs("git")

LISTS = HEADER.format("C") + "file(GLOB all *.c)\nadd_executable(t ${all} tests/main.c)\nadd_test(t t)\n"
LIBRARY = """\
#include <stdlib.h>
void old_leak(void) { void* volatile lost = malloc(1); lost = 0; }
int total(int size) {
  char* volatile block = calloc(size, 1);
  int sum = block[0];
  free(block);
  return sum;
}
"""
TEST = "void old_leak(void); int total(int);\nint main(void) { old_leak(); return total(%d); }\n"


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """Another leak is there from the start. The test only reaches the new one from 'reach' on."""
    project = Project(tmp_path_factory.mktemp("history"))
    project.git("init", "--quiet")

    def commit(name, files):
        project.write(files)
        project.git("add", "--all")
        project.git("commit", "--quiet", "--message", name)
        project.git("tag", name)

    leaky = LIBRARY.replace("  free(block);", "  if (size < 9) free(block);\n  block = 0;")
    commit("start", {"CMakeLists.txt": LISTS, "sum.c": LIBRARY, "tests/main.c": TEST % 1})
    commit("harmless", {"README": "1"})
    commit("bug", {"sum.c": leaky})
    commit("reach", {"tests/main.c": TEST % 9})
    commit("documented", {"README": "2"})
    commit("broken", {"sum.c": leaky + "no C"})
    commit("mended", {"sum.c": leaky})
    commit("moved", {"sum.c": "// A heading.\n\n" + leaky})
    (project.path / "sum.c").unlink()
    renamed = "// A heading.\n\n" + leaky.replace("total", "add_up") + "int total(int n) { return add_up(n); }\n"
    commit("rename", {"adding.c": renamed})
    project.write({"README": "not committed"})
    run = project.test().expect(3)
    return project, next(finding["id"] for finding in run.findings if finding["location"]["function"] == "add_up")


def test_it_follows_a_rename_skips_a_broken_commit_and_touches_nothing(history):
    project, name = history
    output = project.sanrig("bisect", name, "--good", "bug").expect(0).output
    assert f"The first commit with the finding is {project.git('rev-parse', 'reach')}" in output
    assert "broken  (it does not build)" in output
    assert "leak at sum.c:4 in total" in output
    assert "--carry tests/main.c" in output
    assert project.git("status", "--short") == "M README"
    assert project.git("rev-parse", "HEAD") == project.git("rev-parse", "rename")
    assert len(project.git("worktree", "list").splitlines()) == 1


def test_todays_test_goes_back_in_time(history):
    project, name = history
    output = project.sanrig("bisect", name, "--good", "start", "--bad", "reach", "--carry", "tests").expect(0).output
    assert f"The first commit with the finding is {project.git('rev-parse', 'bug')}" in output


def test_the_ends_are_checked(history):
    project, name = history
    assert "mended has the finding too" in project.sanrig("bisect", name, "--good", "mended").expect(4).output
    assert "knows no commit" in project.sanrig("bisect", name, "--good", "v9").expect(2).output
    assert "is not older" in project.sanrig("bisect", name, "--good", "HEAD").expect(2).output
    assert name in project.sanrig("bisect", "ffffff", "--good", "start").expect(2).output


def test_no_commit_is_blamed_unless_its_parent_was_seen_to_be_good(history, tmp_path):
    project, name = history
    output = project.sanrig("bisect", name, "--good", "broken", "--bad", "mended").expect(4).output
    assert "2 candidates" in output

    project.git("worktree", "add", "--quiet", "-b", "fixed", tmp_path / "side", "reach")
    Project(tmp_path / "side").write({"sum.c": LIBRARY}).commit()
    project.git("worktree", "remove", "--force", tmp_path / "side")
    output = project.sanrig("bisect", name, "--good", "fixed", "--bad", "documented").expect(4).output
    assert "fixed is on another branch" in output


def with_submodule(project, other):
    project.git("init", "--quiet")
    project.git("submodule", "--quiet", "add", other.path)
    project.git("submodule", "--quiet", "update", "--init", "--recursive")
    return project.commit()


def test_nested_submodules_come_from_the_users_copies(project, tmp_path):
    inner = Project(tmp_path / "inner").write({"sum.c": LIBRARY}).commit()
    outer = with_submodule(Project(tmp_path / "outer"), inner)
    lists = LISTS.replace("*.c", "outer/inner/*.c")
    with_submodule(project.write({"CMakeLists.txt": lists, "tests/main.c": TEST % 1}), outer)
    Project(project.path / "outer/inner").write({"sum.c": LIBRARY.replace("block[0]", "block[size]")}).commit()
    Project(project.path / "outer").commit()
    bug = project.commit().git("rev-parse", "HEAD")
    name = project.write({"README": ""}).commit().test().expect(3).findings[0]["id"]
    assert f"the finding is {bug}" in project.sanrig("bisect", name, "--good", "HEAD~2").expect(0).output


@given(st.sets(st.integers(0, 30)), st.sets(st.integers(0, 30), min_size=1), st.data())
def test_a_line_is_traced_through_any_diff(before, after, data):
    old, new = ([f"{number}\n" for number in sorted(numbers)] for numbers in (before, after))
    diff = "".join(difflib.unified_diff(old, new, "a/old.c", "b/new.c", n=0))
    line = data.draw(st.integers(1, len(new)))
    origin = origin_of(Location("new.c", line, "f"), diff)
    assert origin.is_unchanged == (new[line - 1] in old)
    if origin.is_unchanged:
        assert old[origin.lines[0] - 1] == new[line - 1]
