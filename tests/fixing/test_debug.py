"""`sanrig debug` with a real gdb and lldb."""

import re

import pytest

from support import needs
from support.builds import STACK

pytestmark = needs("gdb")


def debug(project, name, *commands):
    words = [word for command in commands for word in ("-ex", command)]
    return project.sanrig("debug", name, "--", "-batch", "-nx", *words).expect(0).output


def id_of(run, test):
    return next(finding["id"] for finding in run.findings if test in finding["tests"])


def test_an_overflow_with_its_arguments_folder_and_environment(first_run, helpers):
    commands = ("print index", "up", "print index", "up", "print argv[1]", 'print (char*)getenv("GREETING")')
    output = debug(helpers, id_of(first_run[1], "pad")[:6], *commands, "info proc cwd")
    assert re.search(r"#\d+ .*put \(buffer=.*index=4\) at .*store\.c", output)
    assert re.findall(r"(?m)^\$\d = (?:0x\w+ )?(.*)", output) == ["4", "4", '"pad"', '"two words"']
    assert re.search(r"cwd = .*asan-unoptimized-\w+/native'", output)
    assert (helpers.path / ".sanrig/report/report.json").read_text() == (helpers.path / "first.json").read_text()


def test_a_leak_stops_where_the_lost_block_is_allocated(helpers):
    output = debug(helpers, "import", "backtrace")
    assert re.search(r"#0 +parse \(value=3\).*\n#1 .* import ", output)


def test_a_leak_passes_the_calls_that_lose_nothing(project):
    source = """
        #include <stdlib.h>
        char* kept;
        void keep(int size) {
          kept = malloc(size);
        }
        int main(void) {
          keep(1), free(kept);
          keep(2), free(kept);
          for (int i = 0; i < 3; i++) keep(3);
        }
    """
    project.cmake('add_executable(t "t t.c")\nadd_test(t t)', {"t t.c": source})
    assert "$1 = 3" in debug(project, "t", "print size")


@pytest.mark.slow
def test_a_python_extension(slices):
    project, run = slices
    output = debug(project, id_of(run, "test_slices.py::test_last"), "print count")
    assert "long item = items[count];\n$1 = 7" in output
    assert " width (" in debug(project, id_of(run, "test_slices.py::test_width"), "frame")  # a leak


@pytest.mark.slow
@needs("lldb-19")
def test_lldb(helpers):
    commands = ("--batch", "-o", 'expression (char*)getenv("GREETING")')
    output = helpers.sanrig("debug", "pad", "--debugger", "lldb-19", "--", *commands).expect(0).output
    assert re.search(r'put\(buffer=.*index=4\) at store.c:37(?s:.*)\$0 = 0x\w+ "two words"', output)


def test_a_wrong_name_lists_the_findings(first_run, helpers):
    assert id_of(first_run[1], "pad") in helpers.sanrig("debug", "nothing").expect(2).output
    assert "cannot drive" in helpers.sanrig("debug", "pad", "--debugger", "cat").expect(2).output


def test_a_case_that_its_program_names_only_as_it_runs(project):
    source = '#include <stdio.h>\nint main(void) { return puts("a.c:1:adds:PASS") < 0; }'
    project.cmake("add_executable(a a.c)\nadd_test(t a)", {"a.c": source})
    assert "adds:PASS" in debug(project, "t::adds")


@needs("make")
def test_a_program_that_make_starts_is_debugged_without_make(project):
    makefile = "all:\ncheck:\n\t$(CC) use.c stack.c -o use\n\t./use 1\n\tGREETING=hi ./use 5\n"
    run = project.write(STACK | {"Makefile": makefile}).test().expect(3)
    output = debug(project, run.findings[0]["id"], "print count", 'print (char*)getenv("GREETING")')
    assert re.findall(r"(?m)^\$\d = (?:0x\w+ )?(.*)", output) == ["5", '"hi"']
