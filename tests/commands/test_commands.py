"""flags, env, exec, suppressions, and mistakes on the command line."""

import pytest

from support import Project, needs
from support.zoo import zoo


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = zoo(Project(tmp_path_factory.mktemp("commands")), "leak", "overflow", "race", "signed_overflow")
    project.sanrig("build").expect(0)
    project.program = next(project.path.glob(".sanrig/build/asan-*/native/zoo"))
    return project


def test_flags_come_with_reasons_and_need_no_project(project):
    output = project.sanrig("flags", "-p", "asan-ubsan").expect(0).output
    assert "-fsanitize=address,undefined" in output
    assert "the fast unwinder follows frame pointers" in output
    assert not any(project.path.iterdir())


@pytest.mark.parametrize("profile", ["asan", "lsan"])
def test_flags_for_a_shell_make_a_build_of_ones_own_find_bugs(project, profile):
    build = "$CC $CFLAGS -c zoo.c && $CC $LDFLAGS zoo.o -pthread -o zoo"
    script = f'eval "$(sanrig flags --shell -p {profile})" && {build} && ./zoo leak 2>&1 | grep -q "leak .*zoo.c"'
    assert project.copy("zoo").shell(script) == 0


def test_env_works_in_a_shell(built):
    assert built.shell(f'eval "$(sanrig env)" && {built.program} overflow 2>&1 | grep -q "overflow .*zoo.c"') == 0
    assert "redzone: yours" in built.sanrig("env", env={"ASAN_OPTIONS": "redzone=64"}).expect(0).output


def test_exec_prints_findings_and_passes_on_other_exit_codes(built):
    assert "leak at zoo.c" in built.sanrig("exec", "--", built.program, "leak").expect(3).output
    built.sanrig("exec", "--", built.program, "fail").expect(77)


def test_exec_is_not_clean_if_a_program_turns_its_leak_check_off(built):
    command = ("sh", "-c", f"LSAN_OPTIONS=detect_leaks=0 {built.program} leak")
    assert "leak check off" in built.sanrig("exec", "--", *command).expect(4).output
    built.sanrig("exec", "--leaks", "off", "--", *command).expect(0)


def test_exec_is_not_clean_if_the_build_hides_its_heap(project):
    source = """
        static char arena[1 << 20]; static unsigned long used;
        void* operator new(unsigned long size) { return arena + (used += 64); }
        void operator delete(void*) noexcept {}
        void operator delete(void*, unsigned long) noexcept {}
        int main() { new int; }
    """
    project.cmake("add_executable(a a.cc)\nadd_test(a a)", {"a.cc": source}, "CXX")
    run = project.sanrig("exec", "--", "sh", "-c", ".sanrig/build/asan-*/native/a").expect(4)
    assert run.output.count("The heap of a:") == 1


@needs("gdb")
def test_exec_lets_a_debugger_stop_on_the_bug(built):
    output = built.sanrig(
        "exec", "--", "gdb", "-batch", "-ex", "run", "-ex", "bt", "--args", built.program, "overflow"
    ).output
    assert "SIGABRT" in output
    assert "Leaks are not checked" in output


@pytest.mark.parametrize(
    ("profile", "test", "rule"),
    [
        ("asan", "leak", "leak:^leak$"),
        ("tsan", "race", "race:cou*t"),
        ("ubsan", "signed_overflow", "signed-integer-overflow:zoo.c"),
    ],
)
def test_a_suppression_silences_its_finding_and_is_listed(built, tmp_path, profile, test, rule):
    (tmp_path / "rules").write_text(f"# known\r\n\r\n {rule} \r\n", encoding="utf-16")
    run = built.test("-p", profile, "-k", test, "--suppressions", tmp_path / "rules").expect(0)
    assert "suppress" in run.unchecked


def test_a_suppression_spares_other_findings_also_from_the_environment(built, tmp_path):
    (tmp_path / "rules").write_text("\ufeffLeak:something_else\nleak:probe\n")
    built.test("-k", "leak", env={"LSAN_OPTIONS": f"suppressions={tmp_path}/rules"}).expect(3)


def test_suppressions_built_into_the_program_apply(project):
    zoo(project, "leak", after="target_sources(zoo PRIVATE own.c)\ntarget_link_options(zoo PRIVATE -rdynamic)")
    project.write({"own.c": 'const char* __lsan_default_suppressions(void) { return "leak:^leak$"; }'})
    assert "suppression" in project.test().expect(0).unchecked


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["-p", "asna"], "Did you mean 'asan'?"),
        (["-k", "("], "not a regular expression"),
        (["-D", "NAME"], "KEY=VALUE"),
        (["-j", "0"], "-j"),
        (["--suppressions", "absent"], "Cannot read"),
        (["--toolchain", "absent"], "does not exist"),
        (["--python", "no-such-python"], "--python"),
        (["absent"], "not a folder"),
        ([".sanrig"], "no CMakeLists.txt"),
    ],
)
def test_a_mistake_exits_2_and_says_what_to_do(built, arguments, words):
    assert words in built.test(*arguments).expect(2).output


def test_completion_knows_the_profiles(project):
    env = {"_SANRIG_COMPLETE": "bash_complete", "COMP_WORDS": "sanrig test -p as", "COMP_CWORD": "3"}
    assert project.sanrig(env=env).expect(0).output.split() == ["plain,asan", "plain,asan-ubsan"]
