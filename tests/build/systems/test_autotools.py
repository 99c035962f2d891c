"""Automake's tests get the verdicts of `make check`."""

import re
import shutil
import subprocess

import pytest

from support import Project, environment, needs
from support.builds import OVERFLOW, STACK, contents, elsewhere, put_back

pytestmark = needs("autoreconf", "automake", "libtoolize", "make")

FILES = STACK | {
    "configure.ac": """
        AC_INIT([stack], [1])
        AC_CONFIG_AUX_DIR([aux])
        AM_INIT_AUTOMAKE([foreign subdir-objects])
        AC_PROG_CC
        LT_INIT([disable-static])
        AC_REQUIRE_AUX_FILE([tap-driver.sh])
        AC_CONFIG_FILES([Makefile t/Makefile t/serial/Makefile])
        AC_OUTPUT
    """,
    "Makefile.am": """
        SUBDIRS = . t
        lib_LTLIBRARIES = libstack.la
        libstack_la_SOURCES = stack.c
        check_PROGRAMS = use
        use_LDADD = libstack.la
        TESTS = use
    """,
    "t/Makefile.am": """
SUBDIRS = serial
TEST_EXTENSIONS = .sh .tap
SH_LOG_COMPILER = $(SHELL)
TAP_LOG_DRIVER = env AM_TAP_AWK=awk $(SHELL) $(top_srcdir)/aux/tap-driver.sh
TAP_LOG_COMPILER = $(SHELL)
AM_TESTS_ENVIRONMENT = GREETING='a b'; export GREETING;
TESTS = second.sh first.sh env.sh skip.sh hard.sh xfail.sh xpass.sh spills.sh good.tap bad.tap
XFAIL_TESTS = hard.sh xfail.sh xpass.sh
second.log: first.log
check-local:
\t../use 2
""",
    "t/first.sh": "sleep 0.5; touch made",
    "t/second.sh": "rm made && ../use 3",
    "t/env.sh": 'test "$GREETING" = "a b" && test -f "$srcdir/env.sh"',
    "t/skip.sh": "exit 77",
    "t/hard.sh": "exit 99",
    "t/xfail.sh": "exit 1",
    "t/xpass.sh": "exit 0",
    "t/spills.sh": "../use 5 >/dev/null 2>&1; exit 0",
    "t/good.tap": "echo 1..2; echo ok; echo 'not ok # TODO'",
    "t/bad.tap": "echo 1..2; echo ok",
    "t/serial/Makefile.am": """
        AUTOMAKE_OPTIONS = serial-tests
        TESTS_ENVIRONMENT = $(SHELL)
        TESTS = old.sh
        XFAIL_TESTS = old.sh
    """,
    "t/serial/old.sh": "exit 99",
}
VERDICTS = {
    **dict.fromkeys(["use", "t/second.sh", "t/first.sh", "t/env.sh", "t/xfail.sh", "t/good.tap"], "passed"),
    **dict.fromkeys(["t/hard.sh", "t/xpass.sh", "t/bad.tap"], "failed"),
    "t/good.tap::1": "passed",
    "t/good.tap::2": "skipped",
    "t/bad.tap::1": "passed",
    "t/serial/old.sh": "passed",
    "t/skip.sh": "skipped",
    "t/spills.sh": "finding",
    "use 2": "passed",
}


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("autotools") / "stack").write(FILES)


def test_a_checkout_without_configure(stack):
    before = contents(stack)
    run = stack.test().expect(3)
    assert run.statuses == VERDICTS
    assert run.blamed == {(*OVERFLOW, "t/spills.sh")}
    assert run.findings[0]["location"]["file"] == "stack.c"
    assert stack.shell(run.findings[0]["reproduce"]) == 3
    assert contents(stack) == before


def test_a_selection_has_what_it_depends_on_and_each_test_a_time_limit(stack):
    assert stack.test("-k", "second").expect(0).statuses == {"t/first.sh": "passed", "t/second.sh": "passed"}
    assert stack.test("-k", "old|^use 2").expect(0).statuses == {"t/serial/old.sh": "passed", "use 2": "passed"}
    assert stack.test("-k", "^t/first", "--timeout", "0.05").statuses == {"t/first.sh": "timeout"}


def test_an_older_header_is_built_without_configuring_again(stack):
    stack.test("-k", "^use$").expect(0)
    put_back(stack, "stack.h", "ROOM 4", "ROOM 3")
    run = stack.test("-k", "^use$").expect(3)
    put_back(stack, "stack.h", "ROOM 3", "ROOM 4")
    assert "Configuring" not in run.output


@pytest.mark.slow
def test_an_archive(stack, tmp_path):
    assert elsewhere(stack, tmp_path).expect(3).statuses == VERDICTS


@pytest.mark.slow
def test_a_tree_that_make_check_has_run_in_gives_the_same_verdicts(stack, tmp_path):
    used = Project(shutil.copytree(stack.path, tmp_path / "used", ignore=shutil.ignore_patterns(".sanrig")))
    command = "autoreconf -i && ./configure && make -k check"
    output = subprocess.run(
        command, shell=True, cwd=used.path, env=environment(), capture_output=True, text=True
    ).stdout
    failed = {f"t/{name}" for name in re.findall(r"(?m)^(?:FAIL|XPASS|ERROR): (\S+)", output)}
    assert failed == {name for name, status in VERDICTS.items() if status == "failed"}
    run = used.test().expect(3)
    assert run.statuses == VERDICTS
    assert "instrumented" not in run.unchecked


@pytest.mark.slow
def test_a_retry_runs_the_tests_that_a_failure_kept_from_running(project, tmp_path):
    configure = "AC_INIT([r], [1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT"
    makefile = "check_PROGRAMS = use\nuse_SOURCES = use.c stack.c\nTESTS = use\ncheck_DATA = input\ninput:\n"
    makefile += f"\ttest -e {tmp_path}/flag || ! touch {tmp_path}/flag\n"
    project.write(STACK | {"configure.ac": configure, "Makefile.am": makefile})
    assert project.test("--retries", "1").expect(0).statuses == {"use": "passed"}


def test_a_handwritten_configure_gets_the_options(project):
    script = 'test "$1" = --enable-big && size=5\nsed "s/@SIZE@/${size:-4}/" Makefile.in > Makefile'
    makefile = "use: use.o stack.o\ncheck: use\n\t./use @SIZE@\n"
    project.write(STACK | {"configure": script, "Makefile.in": makefile})
    assert project.test().expect(0).statuses == {"use 4": "passed"}
    assert project.test("-D", "enable-big=yes").expect(3).blamed == {(*OVERFLOW, "use 5")}
