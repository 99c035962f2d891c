"""sanrig's flags survive whatever a project does to them, and it notices when they have not."""

import pytest

from support import Project, each_compiler, needs, needs_clang
from support.zoo import zoo

OVERFLOW = {("heap-buffer-overflow", "overflow", "overflow")}


@pytest.mark.parametrize(
    "sabotage",
    [
        'set(CMAKE_C_FLAGS "-O3")\nset(CMAKE_C_FLAGS_DEBUG "")\nset(CMAKE_EXE_LINKER_FLAGS "-static")',
        "add_compile_options(-fno-sanitize=all -g0 -fomit-frame-pointer)\nadd_link_options(-s -Wl,-O1,--strip-all)",
        "add_compile_options(-fsanitize=thread)\nadd_link_options(-fsanitize=thread)",
        "set(CMAKE_INTERPROCEDURAL_OPTIMIZATION ON)",
        "set(CMAKE_C_COMPILER_LAUNCHER env)\nset(CMAKE_C_LINKER_LAUNCHER env)",
        "set_property(GLOBAL PROPERTY RULE_LAUNCH_COMPILE env)",
        "set(CMAKE_BUILD_TYPE MinSizeRel)\nadd_compile_options(-Werror -Wall)",
    ],
)
def test_the_project_cannot_undo_the_flags(project, sabotage):
    assert zoo(project, "overflow", before=sabotage).test().expect(3).blamed == OVERFLOW


def test_fortify_and_the_optimizer_hide_nothing(project):
    zoo(project, "long_copy", "dead_store", before="add_compile_options(-O2 -Wp,-D_FORTIFY_SOURCE=2)")
    assert {function for _, function, _ in project.test().expect(3).blamed} == {"long_copy", "dead_store"}


def test_fwrapv_is_the_projects_choice(project):
    zoo(project, "signed_overflow", before="add_compile_options(-fwrapv)").test("-p", "ubsan").expect(0)


@needs("ccache")
def test_the_projects_own_ccache_does_not_mix_up_profiles(project, tmp_path):
    zoo(project, "overflow", before="set(CMAKE_C_COMPILER_LAUNCHER ccache)")
    env = {"CCACHE_DIR": str(tmp_path / "ccache"), "CCACHE_NOHASHDIR": "1"}
    project.test("-p", "debug", env=env).expect(0)
    assert project.test(env=env).expect(3).blamed == OVERFLOW


def test_the_flags_reach_an_external_project(project):
    zoo(Project(project.path / "sub"))
    project.cmake("""
        include(ExternalProject)
        ExternalProject_Add(sub SOURCE_DIR ${CMAKE_SOURCE_DIR}/sub BINARY_DIR sub INSTALL_COMMAND "")
        add_test(NAME overflow COMMAND ${CMAKE_BINARY_DIR}/sub/zoo overflow)
    """)
    assert project.test().expect(3).blamed == OVERFLOW


def test_a_feature_check_does_not_see_the_runtimes_functions(project):
    check = """
        include(CheckFunctionExists)
        check_function_exists(__interceptor_malloc FOUND)
        if(FOUND)
        message(FATAL_ERROR x)
        endif()
    """
    zoo(project, "fine", before=check).test().expect(0)


@needs_clang
def test_a_project_that_sets_its_own_compiler_gets_that_ones_flags(project):
    path = zoo(project, "overflow").path / "CMakeLists.txt"
    path.write_text(path.read_text().replace("project(", "set(CMAKE_C_COMPILER clang-19)\nproject("))
    assert project.test().expect(3).blamed == OVERFLOW
    assert "Configuring" not in project.test().expect(3).output


def test_a_program_built_past_the_launcher_is_not_green(project):
    project.copy("zoo").cmake("""
        find_program(REAL cc PATHS /usr/bin NO_DEFAULT_PATH)
        add_custom_command(OUTPUT raw COMMAND ${REAL} -c ${CMAKE_SOURCE_DIR}/zoo.c
                           COMMAND ${REAL} zoo.o -fsanitize=address -o raw)
        add_custom_target(make_raw ALL DEPENDS raw)
        add_executable(zoo zoo.c)
        add_test(NAME raw COMMAND ${CMAKE_BINARY_DIR}/raw overflow)
    """)
    assert "not instrumented: raw" in project.test().expect(4).output


def test_tests_that_never_start_the_code_are_not_green(project):
    zoo(project, after='add_test(idle true)\nadd_test(NAME busy COMMAND sh -c "$<TARGET_FILE:zoo> fine")')
    assert "No test ran any of the instrumented code" in project.test("-k", "idle").expect(4).output
    project.test().expect(0)


def test_no_tests_names_the_switches(project):
    project.cmake('option(MINI_TESTS "" OFF)\noption(MINI_NO_TESTING "" ON)\noption(MINI_LATEST "" OFF)')
    output = project.test().expect(4).output
    assert "-D MINI_NO_TESTING=OFF, -D MINI_TESTS=ON" in output
    assert "MINI_LATEST" not in output


def test_a_failed_build_shows_the_first_error_and_the_log(project):
    project.cmake("add_executable(a a.c)\nadd_test(a a)", {"a.c": "int main(void) { return missing; }"})
    run = project.test().expect(4)
    assert "a.c:1:" in run.output
    assert "build.log" in run.output
    assert "missing" in run.unchecked


def test_an_ancient_project_with_excluded_tests_in_a_subfolder_runs(project):
    project.copy("zoo").write(
        {
            "CMakeLists.txt": "cmake_minimum_required(VERSION 2.8)\nproject(old C)\nadd_subdirectory(t)",
            "t/CMakeLists.txt": """
                enable_testing()
                add_executable(zoo EXCLUDE_FROM_ALL ../zoo.c)
                add_test(overflow zoo overflow)
            """,
        }
    )
    assert project.test().expect(3).blamed == OVERFLOW


def test_a_leak_in_a_tool_that_the_build_runs_is_a_finding_and_the_tests_still_run(project):
    run = zoo(project, "fine", after="add_custom_target(tool ALL COMMAND zoo leak)").test().expect(3)
    assert (run.blamed, set(run.statuses.values())) == ({("leak", "leak")}, {"passed"})


def test_only_what_changed_is_done_again(project):
    zoo(project, "fine", after="if(MORE)\nadd_test(more zoo fine)\nendif()")
    assert len(project.test("-D", "MORE=ON").expect(0).statuses) == 2
    assert "Configuring" not in project.test("-D", "MORE=ON").output
    assert len(project.test().expect(0).statuses) == 1  # the option has not lived on in the cache


def test_a_changed_profile_rebuilds(project):
    zoo(project, "overflow").write({"sanrig.toml": '[profile.mine]\ninherits = "debug"'})
    project.test("-p", "mine").expect(0)
    project.write({"sanrig.toml": '[profile.mine]\ninherits = "debug"\nsanitizers = ["address"]'})
    assert project.test("-p", "mine").expect(3).blamed == OVERFLOW


def test_profiles_take_turns_with_outputs_in_the_source_folder(project):
    zoo(project, "overflow", before="set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_SOURCE_DIR}/bin)").may_change("bin/*")
    assert [project.test("-p", name).code for name in ("asan", "debug", "asan")] == [3, 0, 3]


def test_a_preset_applies_and_is_suggested(project):
    zoo(project, after="if(WANTED)\nadd_test(fine zoo fine)\nendif()")
    presets = '{"version": 3, "configurePresets": [{"name": "dev", "cacheVariables": {"WANTED": "ON"}}]}'
    project.write({"CMakePresets.json": presets})
    assert "--preset applies: dev" in project.test().expect(4).output
    project.test("--preset", "dev").expect(0)


@pytest.mark.parametrize("name", ['it\'s a "föl:der" $HOME #1', "semi;colon\\back"])
def test_any_folder_name_works(tmp_path, name):
    project = zoo(Project(tmp_path / name), "overflow", "leak")
    run = project.test().expect(3)
    assert {f["location"]["file"] for f in run.findings} == {"zoo.c"}
    assert project.shell(run.findings[0]["reproduce"]) == 3


PLUGIN = {
    "plugin.c": """
        #include <stdlib.h>
        static void* volatile p;
        void run(void) { for (int i = 0; i < 8; i++) p = malloc(9); p = 0; }
    """,
    "loader.c": """
        #include <dlfcn.h>
        int load(void) {
          void* plugin = dlopen("libplugin.so", RTLD_NOW);
          if (!plugin) return 1;
          ((void (*)(void))dlsym(plugin, "run"))();
          return dlclose(plugin);
        }
    """,
    "host.c": "int load(void);\nint main(void) { return load(); }",
}


@each_compiler
def test_a_plugin_is_found_by_runpath_and_named_after_unloading(tmp_path, compiler):
    text = """
        add_link_options(-Wl,--no-undefined)
        add_library(plugin MODULE plugin.c)
        set_target_properties(plugin PROPERTIES LIBRARY_OUTPUT_DIRECTORY deep)
        add_library(loader SHARED loader.c)
        set_target_properties(loader PROPERTIES BUILD_RPATH $ORIGIN/deep)
        add_executable(host host.c)
        target_link_libraries(host loader)
        add_test(host host)
    """
    project = Project(tmp_path / "a b:c").cmake(text, PLUGIN)
    assert project.test(env=compiler).expect(3).blamed == {("leak", "run", "host")}


@each_compiler
def test_hosts_without_the_sanitizer_get_it_preloaded(project, compiler):
    files = {
        "bug.c": "#include <stdlib.h>\nint bug(void) { volatile char* volatile p = malloc(4); return p[4]; }",
        "host.c": """
            #include <dlfcn.h>
            int main(int n, char** a) { return ((int (*)(void))dlsym(dlopen(a[1], 2), "bug"))(); }
        """,
        "use.py": """
            import ctypes, subprocess, sys
            subprocess.run(['sort'], check=True)
            ctypes.CDLL(sys.argv[1]).bug()
        """,
    }
    text = """
        add_library(bug SHARED bug.c)
        add_test(NAME python COMMAND python3 ${CMAKE_SOURCE_DIR}/use.py $<TARGET_FILE:bug>)
        add_test(NAME foreign COMMAND ${CMAKE_SOURCE_DIR}/../host $<TARGET_FILE:bug>)
    """
    assert project.cmake(text, files).shell("cc host.c -ldl -o ../host") == 0
    run = project.test(env=compiler).expect(3)
    assert run.blamed == {("heap-buffer-overflow", "bug", "foreign", "python")}
    assert "Reference counts in Python processes" in run.unchecked


def test_release_is_hardened_and_audited(project):
    run = zoo(project, "fine", before="add_link_options(-Wl,-z,lazy)").test("-p", "release").expect(0)
    assert "Audit" in run.output
    program = next(project.path.glob(".sanrig/build/release-*/native/zoo"))
    project.sanrig("audit", program).expect(0)


def test_a_missing_package_names_the_parts_that_can_be_left_out(project):
    options = "".join(f'option({name} "" ON)\n' for name in ("MINI_BUILD_DOCS", "MINI_WITH_ABSENT", "MINI_FAST"))
    run = project.cmake(options + "find_package(Absent REQUIRED)").test().expect(4)
    assert "-D MINI_BUILD_DOCS=OFF, -D MINI_WITH_ABSENT=OFF." in run.output


@pytest.mark.parametrize("option", ["-Wl,--wrap={}", "-Xlinker --wrap -Xlinker {}"])
def test_sanrigs_own_code_calls_none_of_the_projects_mocks(project, option):
    source = """
        #include <stdlib.h>
        #include <unistd.h>
        int calls;
        int __wrap_open(void) { return calls++, -1; }
        ssize_t __wrap_write(void) { return calls++, -1; }
        char* __wrap_getenv(void) { return calls++, NULL; }
        int main(int argc, char** argv) {
          char* volatile block = malloc(2);
          block[argc] = 0;
          free(block);
          return write(1, "x", 1) != -1 || calls != 1;
        }
    """
    flags = " ".join(map(option.format, ("open", "write", "getenv", "sprintf", "snprintf")))
    project.write({"t.c": source, "Makefile": f"LDFLAGS = {flags}\nall: t\ncheck: t ; ./t $(BUG)"})
    assert project.test().expect(0).statuses == {"t": "passed"}
    assert project.test(env={"BUG": "x"}).expect(3).blamed == {("heap-buffer-overflow", "main", "t x")}
