"""Projects whose tests no runner knows, and those for which sanrig has to say how to go on."""

import shutil
import subprocess
from pathlib import Path

import pytest

from sanrig.build.missing import what_is_missing
from sanrig.build.project import Project
from sanrig.build.systems.package.requirements import needs_of_tests
from support import needs, needs_header
from support.builds import OVERFLOW, STACK

BARE = "cmake_minimum_required(VERSION 3.20)\nproject(mini C)\nadd_executable(use use.c stack.c)\n"


def test_add_test_needs_no_enable_testing(project):
    project.write(STACK | {"CMakeLists.txt": f"{BARE}add_test(over use 5)"})
    assert project.test().expect(3).blamed == {(*OVERFLOW, "over")}


def test_a_script_runs_unless_it_does_more_than_test(project):
    project.write(STACK | {"CMakeLists.txt": BARE, "scripts/run-tests.sh": "git pull\n./use 5"})
    assert project.test().expect(4).output.endswith("sanrig test . --test-command 'sh scripts/run-tests.sh'\n")
    assert project.write({"scripts/run-tests.sh": "./use 5"}).test().expect(3).blamed == {(*OVERFLOW, "use 5")}


def test_a_script_that_compiles_its_tests_needs_no_build_system(project):
    project.write(
        STACK
        | {"tests/run.sh": "echo no need to install\ncd tests\n${CC:-cc} ../use.c ../stack.c -o t\n./t 5\nrm -r t"}
    )
    assert project.test().expect(3).blamed == {(*OVERFLOW, "tests/t 5")}


def test_programs_that_are_named_as_tests_run(project):
    makefile = "ALL = test_a b-test speed_test latest\nall: $(ALL)\n$(ALL): main.c ; $(CC) -DNAME='\"$@\"' $< -o $@"
    run = project.write({"Makefile": makefile, "main.c": "int main(void) { return NAME[0] == 'b'; }"}).test().expect(1)
    assert run.statuses == {"b-test": "failed", "test_a": "passed"}
    assert "guess" in run.unchecked


def test_another_build_system_may_need_its_own_switch(project):
    files = {
        "CMakeLists.txt": BARE,
        "meson.build": "project('mini', 'c')\nsubdir('checks')",
        "meson_options.txt": "option('extra', type: 'boolean', value: false, description: 'Build the tests')",
        "checks/meson.build": "if get_option('extra')\n  test('t', executable('t', '../use.c', '../stack.c'))\nendif",
    }
    assert project.write(STACK | files).test().expect(0).statuses == {"t": "passed"}


@needs("/usr/bin/cmake")
def test_a_project_that_only_cmake_3_reads_runs_its_own_test_target(project):
    if b"version 3." not in subprocess.check_output(["/usr/bin/cmake", "--version"]):
        pytest.skip("needs CMake 3")
    lists = "get_target_property(use use LOCATION)\nadd_custom_target(check ${use} 5)"
    project.write(STACK | {"CMakeLists.txt": BARE.replace("3.20", "2.6") + lists})
    assert project.test().expect(3).blamed == {(*OVERFLOW, "use 5")}


def test_the_last_line_fetches_a_submodule_that_a_test_goal_lacks(project):
    files = {".gitmodules": "path = dep\n", "Makefile": "all: ;\ncheck: dep/t.c ; cc $<", "a.c": ""}
    last = project.write(files).test().expect(4).output.splitlines()[-1]
    assert last.endswith("submodule update --init --recursive && sanrig test .")


def test_the_last_line_leaves_out_a_test_whose_tool_is_absent(project):
    lists = "add_executable(use use.c stack.c)\nadd_test(use use)\nadd_test(NAME lint COMMAND absent-linter)"
    output = project.cmake(lists, STACK).test().expect(4).output
    assert "lint needs absent-linter" in output
    assert project.shell(output.splitlines()[-1].strip()) == 0


def test_test_programs_need_no_build_file(project):
    files = {
        "stack.h": STACK["stack.h"],
        "stack.c": STACK["stack.c"] + "#ifdef STACK_TEST\nint main(void) {}\n#endif",
        "tests/use.c": STACK["use.c"].replace("4", "5"),
        "example.c": "int main(void) { return 1; }",
    }
    run = project.write(files).test().expect(3)
    assert (run.blamed, run.statuses["built-tests/stack"]) == ({(*OVERFLOW, "built-tests/use")}, "passed")
    assert "--build-command replaces it" in project.write({"windows.c": "#error"}).test().expect(4).output


def test_a_test_program_that_the_build_leaves_out_is_compiled(project):
    files = STACK | {"test.c": STACK["use.c"].replace("4", "5"), "Makefile": "stack.o:"}
    for _ in range(2):
        assert project.write(files).test().expect(3).blamed == {(*OVERFLOW, "./built-tests/test")}
    assert (
        "no 'check' or 'test' goal"
        in project.write({"test.c": "int main(void) { broken }"}).test("-D", "A=1").expect(4).output
    )


def test_a_guessed_test_program_starts_beside_the_files_that_were_copied_for_it(project):
    files = {
        "CMakeLists.txt": "cmake_minimum_required(VERSION 3.20)\nproject(p C)\nadd_subdirectory(test)",
        "test/CMakeLists.txt": "add_executable(reads reads.c)\nconfigure_file(input.txt . COPYONLY)",
        "test/reads.c": '#include <unistd.h>\nint main(void) { return access("input.txt", R_OK); }',
        "test/input.txt": "",
    }
    assert project.write(files).test().expect(0).statuses == {"test/reads": "passed"}


def test_programs_that_are_no_tests_are_named_and_not_run(project):
    source = "#ifdef GREATEST_OPTION\n#endif\nint main(void) { return 1; }"
    output = project.write({"Makefile": "all: tool", "tool.c": source}).test().expect(4).output
    assert "The build made these programs: tool" in output


def test_an_error_that_a_makefile_ignores_is_shown_if_there_are_no_tests(project):
    files = {"Makefile": "all: ; -$(CC) -c check.c", "check.c": "#error the tests are broken"}
    assert "the tests are broken" in project.write(files).test().expect(4).output


def test_a_cmake_file_that_is_part_of_another_build_gives_way(project):
    files = {"CMakeLists.txt": "register_component()", "Makefile": "use: use.o stack.o\ncheck: use ; ./use 5"}
    assert project.write(STACK | files).test().expect(3).blamed == {(*OVERFLOW, "use 5")}


def test_of_several_projects_the_one_with_tests_is_built(project):
    files = {f"c/{name}": text for name, text in STACK.items()} | {"cpp/a.cc": "", "cpp/Makefile": "a.o:"}
    project.write(files | {"c/Makefile": "use: use.o stack.o\ncheck: use ; ./use"})
    assert "other projects in this folder: cpp" in project.test().expect(0).unchecked
    assert "hold a project: c, cpp" in project.write({"cpp/test.cc": ""}).test().expect(2).output


def test_every_switch_that_adds_tests_is_turned_on(project):
    tests = (f'option({name}_TESTS "" OFF)\nif({name}_TESTS)\nadd_test({name} use)\nendif()\n' for name in ("A", "B"))
    project.cmake("add_executable(use use.c stack.c)\n" + "".join(tests), STACK)
    assert project.test().expect(0).statuses == {"A": "passed", "B": "passed"}


@needs("git")
def test_meson_leaves_the_users_submodules_alone(project):
    script = "project('mini', 'c')\ndependency('absent-unit', fallback: ['unit', 'dep'], required: false)"
    modules = '[submodule "unit"]\n\tpath = subprojects/unit\n\turl = ./absent\n'
    project.write({"meson.build": script, ".gitmodules": modules}).commit()
    project.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},subprojects/unit")
    (project.path / "subprojects" / "unit").mkdir(parents=True)
    output = project.may_change("subprojects/.wraplock").test().expect(4).output
    assert "submodule update --init --recursive && sanrig test ." in output
    assert "submodule" not in (project.path / ".git" / "config").read_text()


def test_a_tool_that_only_the_default_goal_needs_may_be_missing(project):
    makefile = "all: manual use\nmanual: ; absent-tool\nuse: use.o stack.o\ncheck: use ; ./use $(N)"
    assert "bin/absent-tool" in project.write(STACK | {"Makefile": makefile}).test().expect(0).unchecked
    assert project.test("-D", "N=5").expect(3).blamed == {(*OVERFLOW, "use 5")}
    project.write({"Makefile": makefile.replace("absent-tool", "false")}).test().expect(4)


def test_a_default_goal_that_prints_help_gives_way_to_all(project):
    makefile = "help: ; @echo try all\nall: use\nuse: use.o stack.o\ntest: ; ./use 5"
    assert project.write(STACK | {"Makefile": makefile}).test().expect(3).blamed == {(*OVERFLOW, "use 5")}


def test_documents_that_lack_a_tool_are_left_out(project):
    lists = """
        option(MINI_BUILD_DOCS "" ON)
        if(MINI_BUILD_DOCS)
          find_package(AbsentSphinx REQUIRED)
        endif()
        add_executable(use use.c stack.c)
        add_test(use use)
    """
    for _ in range(2):
        assert "MINI_BUILD_DOCS=OFF" in project.cmake(lists, STACK).test().expect(0).unchecked
    assert "AbsentSphinxConfig.cmake" in project.test("-D", "MINI_BUILD_DOCS=ON").expect(4).output


def test_meson_documents_that_lack_a_tool_are_left_out(project):
    script = """
        project('mini', 'c')
        if get_option('docs')
          find_program('absent-tool')
        endif
        test('t', executable('t', 'use.c', 'stack.c'))
    """
    project.write(STACK | {"meson.build": script, "meson_options.txt": "option('docs', type: 'boolean')"})
    assert "docs=false" in project.test().expect(0).unchecked


def test_a_stripped_copy_of_a_program_still_has_its_lines(project):
    makefile = "use: use.o stack.o\ncheck: use ; strip -o small use && objcopy --strip-all small && ./small 5"
    assert project.write(STACK | {"Makefile": makefile}).test().expect(3).blamed == {(*OVERFLOW, "small 5")}


@pytest.mark.parametrize(
    ("output", "package"),
    [
        ("t.c:1:10: fatal error: openssl/sha.h: No such file or directory", "libssl-dev"),
        ("t.c:1:10: fatal error: 'zlib.h' file not found", "zlib1g-dev"),
        ("/usr/bin/ld: cannot find -lcmocka: No such file", "libcmocka-dev"),
        ("-- Could NOT find Doxygen\nCMake Error at x:\n  Could NOT find GTest (missing: A)", "libgtest-dev"),
        ('meson.build:2:6: ERROR: Dependency "glib-2.0" not found', "libglib2.0-dev"),
        ('Can\'t exec "autopoint": No such file or directory', "autopoint"),
        ("CMake Error at x:\n  The following required packages were not found:\n\n   - fftw3", "libfftw3-dev"),
        ("/bin/sh: 1: bison: not found", "bison"),
        ("FileNotFoundError: [Errno 2] No such file or directory: 'tidy'", "tidy"),
        ("configure: error: Please check that zlib is installed", "zlib1g-dev"),
        ("configure: error: zlib is too new", None),
        ("t.c:1:10: fatal error: own.h: No such file or directory", None),
    ],
)
def test_a_missing_package_is_named(tmp_path, output, package):
    missing = what_is_missing(Project("make", tmp_path, tmp_path, {}), output)
    assert (missing and missing.command) == (package and f"sudo apt-get install {package}")


@pytest.mark.parametrize(
    ("files", "tools"),
    [
        ({"tox.ini": "[a]\ndeps = six\n[testenv]\ndeps =\n  {[a]deps}\n  py27: mock\nextras = fast"}, {}),
        ({"tox.toml": '[env_run_base]\ndeps = ["six"]\nextras = ["fast"]'}, {}),
        ({"noxfile.py": 'def tests(s): s.install("six", "-e", ".[fast]")\ndef lint(s): s.install("ruff")'}, {}),
        ({}, {"tox": {"legacy_tox_ini": "[testenv]\ndeps = six\nextras = fast"}}),
        ({"tox.ini": "[testenv]\nextras = fast"}, {"poetry": {"group": {"test": {"dependencies": {"six": "^1"}}}}}),
    ],
)
def test_dependencies_are_read_from_task_runners(project, files, tools):
    path = project.write(files).path
    needs = needs_of_tests(Project("package", path, path, {"tool": tools}), ["fast", "docs"])
    assert (needs.requirements, needs.extras) == (("six",), ("fast",))


def test_uvs_development_list_counts_if_there_is_no_other(project):
    path = project.write({"tox.ini": "broken"}).path
    pyproject = {"tool": {"uv": {"dev-dependencies": ["six>=1"]}}}
    assert needs_of_tests(Project("package", path, path, pyproject), []).requirements == ("six>=1",)


@needs("dpkg-query")
@needs_header("zlib.h", "zlib1g-dev")
def test_a_pipeline_installs_what_the_build_used(project):
    project.write({"Makefile": "t: t.o\ncheck: t ; ./t", "t.c": "#include <zlib.h>\nint main(void) {}"})
    project.may_change(".github*").sanrig("build").expect(0)
    project.sanrig("ci", "github", "--requirement", "https://example.invalid/sanrig.whl").expect(0)
    lines = Path(project.path, ".github/workflows/sanrig.yml").read_text().splitlines()
    assert any("install" in line and "zlib1g-dev" in line and "libc6" not in line for line in lines)
    shutil.rmtree(project.path / ".sanrig")
    project.sanrig("ci", "github", "--check").expect(0)


def test_it_is_said_when_the_tests_reach_little_of_the_code(project):
    files = {f"f{n}.c": f"int f{n + 1}(void);\nint f{n}(void) {{ return f{n + 1}(); }}" for n in range(5)}
    files |= {"f5.c": "int f5(void) { return 0; }", "t.c": "int F(void);\nint main(void) { return F(); }"}
    text = "file(GLOB f f*.c)\nadd_library(f ${f})\nadd_executable(t t.c)\ntarget_link_libraries(t f)\nadd_test(t t)"
    project.cmake(f"{text}\ntarget_compile_definitions(t PRIVATE F=${{F}})", files)
    assert "only 1 of its 6 source files" in project.test("-D", "F=f5").expect(0).unchecked
    assert "Most of the code" not in project.test("-D", "F=f2").expect(0).unchecked

    project.write({"tests/CMakeLists.txt": "find_package(AbsentUnit)"})
    project.cmake(f"{text}\ntarget_compile_definitions(t PRIVATE F=${{F}})\nadd_subdirectory(tests)")
    assert "AbsentUnit is missing" in project.test("-D", "F=f2").expect(0).unchecked
    assert "AbsentUnit is missing" in project.test("-D", "F=f5").expect(4).output


def test_tests_that_are_off_for_lack_of_a_package_name_it(project):
    lists = 'message(STATUS "Could NOT find Criterion (missing: CRITERION_LIBRARY)")'
    assert "install libcriterion-dev && sanrig test ." in project.cmake(lists).test().expect(4).output
