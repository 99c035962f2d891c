"""Makefiles and commands of the user's own, however little they say and however much they hide."""

import os
import shutil

import pytest

from support import Project, needs
from support.builds import OVERFLOW, STACK, contents, elsewhere, put_back

pytestmark = needs("make")

# No header is named, the result is a stamp, and both the output and the exit code are hidden.
MAKEFILE = f"""CC = {shutil.which("gcc")} -DOWN_FLAG
COUNT = 4
libstack.a: stack.o
\t$(AR) rcs $@ $^
use: use.o libstack.a
\t$(CC) -s $^ -o $@
use.ok: use
\t./use $(COUNT) >/dev/null 2>&1; touch $@
check: use.ok
"""
FILES = STACK | {"Makefile": MAKEFILE, "stack.h": "#ifdef OWN_FLAG\n#define ROOM 4\n#endif\nint fill(int count);\n"}
BLAMED = {(*OVERFLOW, "use 5")}


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("make") / "a stack").write(FILES)
    assert project.shell("make check") == 0  # leaves plain objects, a program and the stamp
    return project


def test_a_hidden_bug_is_found_each_time_with_its_command_line(stack):
    before = contents(stack)
    run = stack.test("-D", "COUNT=5").expect(3)
    assert run.blamed == BLAMED
    assert run.findings[0]["location"]["file"] == "stack.c"
    assert "use 5" in run.output
    assert stack.shell(run.findings[0]["reproduce"]) == 3
    assert "--no-build" in stack.test("--no-build").expect(3).unchecked
    assert contents(stack) == before


def test_only_what_read_a_changed_file_is_compiled_again(stack):
    def compiled():
        return {path.name: path.stat().st_mtime_ns for path in stack.path.glob(".sanrig/build/*/native/project/*.o")}

    stack.test().expect(0)
    before = compiled()
    put_back(stack, "use.c", "argc > 1", "1 < argc")
    stack.test().expect(0)
    assert [name for name, time in compiled().items() if time != before[name]] == ["use.o"]
    put_back(stack, "stack.h", "ROOM 4", "ROOM 3")
    assert stack.test().expect(3).blamed == {(*OVERFLOW, "use 4")}
    put_back(stack, "stack.h", "ROOM 3", "ROOM 4")


@pytest.mark.slow
def test_an_archive(stack, tmp_path):
    assert elsewhere(stack, tmp_path, "-D", "COUNT=5").expect(3).blamed == BLAMED


def test_programs_that_only_the_goal_compiles_and_sources_beside_the_folder(tmp_path):
    beside = Project(tmp_path / "lib").write(STACK)
    makefile = "all: test\ntest:\n\t$(CC) -o ../lib/use ../lib/use.c ../lib/stack.c && ../lib/use 4\n"
    project, before = Project(tmp_path / "tests").write({"Makefile": makefile, "unused.c": ""}), contents(beside)
    assert project.test().expect(0).statuses == {"../lib/use 4": "passed"}
    assert contents(beside) == before
    put_back(beside, "stack.h", "ROOM 4", "ROOM 3")
    assert project.test().expect(3).findings[0]["location"]["file"].endswith("/lib/stack.c")


def test_a_goal_that_only_makes_a_program(project):
    project.write(STACK | {"Makefile": "test: use.c stack.c\n\t$(CC) -o $@ $^\ncheck:\n\t./no-linter\n"})
    assert project.test().expect(1).statuses == {"test": "passed", "make check": "failed"}
    assert project.test("-E", "^make check$").expect(0).statuses == {"test": "passed"}


def test_a_goal_that_runs_nothing_is_not_green(project):
    project.write(STACK | {"Makefile": "use: use.o stack.o\ncheck: use\n\t@echo passed\n"})
    assert "No test ran any of the instrumented code" in project.test().expect(4).output


def test_no_goal_is_said_and_a_command_stands_in(project):
    project.write(STACK | {"Makefile": "use: use.o stack.o\n"})
    run = project.test().expect(4)
    assert "--test-command" in run.output
    assert project.test("--test-command", "./use 5").expect(3).blamed == {(*OVERFLOW, "./use 5")}


def test_commands_of_the_users_own_can_be_saved(project):
    project.write(STACK | {"build.sh": "mkdir out && cc -o out/use use.c stack.c", "sanrig.toml": "# Mine\n[ci]\n"})
    options = ("--build-command", "sh build.sh", "--test-command", "use 4 || true")
    assert "--save" in project.test(*options).expect(0).output
    project.test(*options, "--save").expect(0)
    assert "# Mine" in (project.path / "sanrig.toml").read_text()
    put_back(project, "stack.h", "ROOM 4", "ROOM 3")
    assert project.test().expect(3).blamed == {(*OVERFLOW, "out/use 4")}


def test_a_default_goal_that_runs_what_it_links_is_a_test_goal(project):
    project.write(STACK | {"Makefile": "COUNT = 4\nuse: use.c stack.c\n\t$(CC) -o $@ $^\n\t./$@ $(COUNT)\n"})
    assert project.test().expect(0).statuses == {"use 4": "passed"}
    again = project.test().expect(0)
    assert (again.statuses, "Building" in again.output) == ({"use 4": "passed"}, False)
    assert project.test("-D", "COUNT=5").expect(3).blamed == BLAMED
    assert project.test("-D", "COUNT=4; false").expect(1).statuses == {"use 4": "passed", "make use": "failed"}


def test_a_program_is_linked_again_only_if_its_recipe_also_runs_one(project):
    makefile = "all:\ncheck: kept both\n\t./kept\nkept: t.c\n\t$(CC) $< -o $@\nboth: t.c\n\t$(CC) $< -o $@\n\t./$@\n"
    project.write({"Makefile": makefile, "t.c": "int main() {}"})
    dates = set()
    for _ in range(2):
        assert project.test().expect(0).statuses == {"kept": "passed", "both": "passed"}
        dates.add(next(project.path.glob(".sanrig/build/*/native/project/kept")).stat().st_mtime_ns)
    assert len(dates) == 1


def test_every_goal_counts_whatever_has_its_name(project):
    makefile = "t spare: t.c\n\t$(CC) $< -o $@\ncheck: t spare\n\t./t\nunittest:\n\t./t unit && false\n"
    project.write({"Makefile": makefile, "t.c": "int main() {}", "unittest/data": "", "tests.c": "", "test/data": ""})
    run = project.test().expect(1)
    assert run.statuses == {"t": "passed", "t unit": "passed", "make unittest": "failed"}
    assert "built and never ran: spare." in run.unchecked
    assert project.test("--list").output.splitlines()[-2:] == ["make check", "make unittest"]


def test_no_stamp_of_the_users_own_skips_a_test(project):
    makefile = """use: use.o stack.o
check: empty.ok full.out
empty.ok: | use
\t./use 1; touch $@
full.out: cli.sh | use
\tsh cli.sh > $@
"""
    project.write(STACK | {"Makefile": makefile, "cli.sh": "./use 2; test -f input.txt && echo done", "input.txt": ""})
    assert project.shell("make check") == 0
    for _ in range(2):
        assert project.test().expect(0).statuses == {"use 1": "passed", "use 2": "passed"}


@needs("setpriv")
def test_a_source_that_cannot_be_read_is_named(project):
    makefile = "check:\n\t$(CC) $(wildcard *.c) -o t && ./t\n"
    project.write({"Makefile": makefile, "t.c": "int main(void) {}", "secret.c": "int x;"})
    (project.path / "secret.c").chmod(0)
    like_a_user = ("setpriv", "--bounding-set=-dac_override,-dac_read_search") if os.getuid() == 0 else ()
    assert "so was not built: secret.c" in project.test(prefix=like_a_user).expect(0).unchecked
