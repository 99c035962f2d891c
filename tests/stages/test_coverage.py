"""--coverage says what ran, however each process ended."""

import json
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sanrig.core.events import FileCoverage
from sanrig.report import coverage, coverage_files
from sanrig.report.summary import Summary
from support import CLANG, Project, needs, needs_clang

ENDINGS = ("returns", "overflows", "aborts", "exits_at_once", "forks")
FILES = {
    "steps.c": "".join(f"int {name}(int x) {{\n  return x + 1;\n}}\n" for name in (*ENDINGS, "in_child", "never")),
    "steps.map": f"{{ global: {'; '.join(ENDINGS)}; in_child; local: *; }};",
    "unused.c": "int unused(void) { return 1; }\n",
    "tests/run.c": """
        #include <stdlib.h>
        #include <string.h>
        #include <sys/wait.h>
        #include <unistd.h>
        int returns(int), overflows(int), aborts(int), exits_at_once(int), forks(int), in_child(int);
        int main(int argc, char** argv) {
          if (!strcmp(argv[1], "returns")) returns(0);
          if (!strcmp(argv[1], "overflows")) return ((char*)malloc(1))[overflows(0)];
          if (!strcmp(argv[1], "aborts") && aborts(0)) abort();
          if (!strcmp(argv[1], "exits_at_once")) _exit(exits_at_once(-1));
          if (!strcmp(argv[1], "forks") && forks(0) && !fork()) _exit(in_child(-1));
          wait(NULL);
        }
    """,
}
CMAKE = f"""
    add_library(steps SHARED steps.c)
    target_link_options(steps PRIVATE -Wl,--version-script=${{CMAKE_SOURCE_DIR}}/steps.map)
    add_library(unused STATIC unused.c)
    add_executable(run tests/run.c)
    target_link_libraries(run steps)
    foreach(name {" ".join(ENDINGS)})
      add_test(NAME ${{name}} COMMAND run ${{name}})
    endforeach()
"""


@pytest.fixture(scope="module")
def steps(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("steps")).cmake(CMAKE, FILES)


def never_ran(report):
    [overview] = report["coverage"]
    return overview["files_never_run"], {entry["function"] for entry in overview["functions_never_run"]}


def test_counts_survive_crashes_forks_and_exits(steps):
    run = steps.test("--coverage").expect(3)
    assert never_ran(run.report) == (["unused.c"], {"never", "unused"})
    assert "Coverage: 80% of 15 lines ran under asan." in run.output
    assert "never (steps.c:19)" in run.output
    assert run.statuses["aborts"] == "crashed"

    folder = steps.path / ".sanrig/report"
    assert {"SF:steps.c", "FNDA:0,never", "DA:2,1", "DA:20,0"} <= set(
        (folder / "sanrig-coverage.lcov").read_text().split()
    )
    assert ElementTree.parse(folder / "sanrig-coverage.xml").getroot().get("line-rate") == "0.8000"
    assert "80% of 15 lines ran under asan" in (folder / "index.html").read_text()


def test_partitions_start_from_nothing_and_add_up(steps):
    for number in (1, 2):
        steps.test("--coverage", "--partition", f"{number}/2", "--report-dir", f"parts/{number}")
        assert never_ran(json.loads((steps.path / f"parts/{number}/report.json").read_text()))[1] > {"never", "unused"}
    steps.sanrig("merge", "parts", "--report-dir", "whole").expect(3)
    assert never_ran(json.loads((steps.path / "whole/report.json").read_text()))[1] == {"never", "unused"}
    assert (steps.path / "whole/sanrig-coverage.lcov").exists()


@pytest.mark.slow
@needs_clang
@needs("llvm-cov-19")
def test_clang(project):
    run = project.cmake(CMAKE, FILES).test("--coverage", env=CLANG).expect(3)
    assert never_ran(run.report) == (["unused.c"], {"never", "unused"})


@pytest.mark.slow
def test_an_extension_in_a_python_that_ends_at_once(project):
    tests = """
        import os, pairs
        def test_in_child():
            if not os.fork():
                pairs.unchecked("a")
                os._exit(0)
            os.wait()
            pairs.careful("a")
    """
    run = project.copy("error_paths_python").write({"tests/test_pairs.py": tests}).test("--coverage").expect(0)
    assert never_ran(run.report) == ([], {"loses_object", "loses_buffer", "loses_early", "maybe_twice"})


LINES = st.sets(st.integers(1, 30), min_size=1)


@given(st.lists(st.tuples(LINES, LINES), min_size=1), st.text(min_size=1))
def test_a_line_that_ran_anywhere_ran_and_any_name_stays_text(parts, name):
    files = tuple(FileCoverage("asan", name, tuple(ran), tuple(missed - ran)) for ran, missed in parts)
    summary = Summary(statements=files)
    lines = ElementTree.fromstring(coverage_files.render_cobertura(summary)).iter("line")
    ran = {line for part in files for line in part.ran}
    assert {int(line.get("number")) for line in lines if line.get("hits") == "1"} == ran
    assert coverage_files.render_lcov(summary).count("\nSF:") == 1
    assert coverage.overview(summary)[0]["lines_run"] == len(ran)


def test_gaps_span_the_lines_that_hold_no_code():
    assert coverage.gaps(FileCoverage("asan", "a.c", (1, 9), (3, 7, 12))) == ["3-7", "12"]
