"""Builds that work by themselves, and that sanrig's flags would break. Each has a bug that must still be found."""

import platform
import sys

import pytest

from support import needs

pytestmark = pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="needs x86-64 Linux")

OVERFLOW = "#include <stdlib.h>\nint {0}(int n) {{ char* p = calloc(1, 1); int c = p[n]; free(p); return c; }}\n"
MAIN = "int main(int argc, char** argv) {{ return {0}(argc - 1); }}\n"


def program(name, more=""):
    """It overflows a block if it is given an argument."""
    return OVERFLOW.format(name) + more + MAIN.format(name)


def test_each_remedy_builds_its_file_and_hides_no_bug(project):
    makefile = """
        PROGRAMS = registers constant frames by_path trailing
        all: $(PROGRAMS)
        CFLAGS = -O2
        registers: registers.o
        registers.o: CFLAGS += -fomit-frame-pointer
        frames: CFLAGS += -Werror=frame-larger-than=100
        by_path: LDLIBS = $(shell cc -print-file-name=libm.a) -static
        trailing: LDLIBS = -static -Wl,-Bstatic -lm
        check: all
        \tfor each in $(PROGRAMS); do ./$$each && ./$$each bug || exit 1; done
    """
    powers = "#include <math.h>\ndouble power(double x) { return pow(x, 0.3) + sin(x) + exp(x); }\n"
    frames = '#include <stdio.h>\nvoid f(void) { char a[2], b[2], c[2], d[2]; scanf("%c%c%c%c", a, b, c, d); }\n'
    constant = """
        static int twice(int n) { int sum = 0; for (int i = 0; i < 2; i++) sum += n; return sum; }
        static inline void shift(long* x, int by) { __asm__("shlq %1, %0" : "+r"(*x) : "i"(by)); }
        void g(long* x) { shift(x, twice(1)); shift(x, twice(2)); }
    """
    sources = {
        "registers": 'void h(void) { __asm__ volatile("" ::: "rbp"); }\n',
        "constant": constant,
        "frames": frames,
        "by_path": powers,
        "trailing": powers,
    }
    project.write({f"{name}.c": program(name, more) for name, more in sources.items()})
    run = project.write({"Makefile": makefile.replace("\\t", "\t")}).test().expect(3)
    assert run.blamed == {("heap-buffer-overflow", name, f"{name} bug") for name in sources}
    assert all(run.statuses[name] == "passed" for name in sources)
    assert "through registers.c" in run.unchecked
    assert "Warnings in frames" in run.unchecked
    assert "The static link of by_path, trailing" in run.unchecked


def test_an_old_test_framework_does_without_its_signal_handlers(project):
    header = (
        "#include <signal.h>\n#ifndef CATCH_CONFIG_NO_POSIX_SIGNALS\nstatic char altStackMem[MINSIGSTKSZ];\n#endif\n"
    )
    files = {"catch.hpp": header, "t.cc": '#include "catch.hpp"\nint main() {}', "Makefile": "t: t.cc\ncheck: t ; ./t"}
    if project.write(files).shell("c++ -fsyntax-only t.cc") == 0:
        pytest.skip("needs glibc 2.34 or later")
    assert "signal handlers" in project.test().expect(0).unchecked


def test_an_error_that_the_project_counts_on_stays_one(project):
    makefile = """
        HAS_IT := $(shell $(CC) -Werror=implicit-function-declaration -c probe.c -o probe.o 2>/dev/null && echo 1)
        CFLAGS = -DHAS_IT=0$(HAS_IT)
        all: t
        check: t ; ./t
    """
    files = {"probe.c": "int f(void) { return absent(); }", "t.c": "int main(void) { return HAS_IT; }"}
    assert project.write({"Makefile": makefile, **files}).test().expect(0).statuses == {"t": "passed"}


@needs("gfortran")
def test_fortran_is_checked_and_links_instrumented_c(project):
    files = {
        "main.f90": """
            program squares
              integer, allocatable :: values(:)
              allocate(values(3))
              call fill(values, 3 + command_argument_count())
              call touch()
              deallocate(values)
            end program
            subroutine fill(values, n)
              integer :: values(*)
              values(n) = n
            end subroutine
        """,
        "touch.c": "int touched;\nint* volatile place = &touched;\nvoid touch_(void) { *place = 1; }",
    }
    text = "add_executable(t main.f90 touch.c)\nset_target_properties(t PROPERTIES LINKER_LANGUAGE Fortran)\n"
    run = project.cmake(f"{text}add_test(fits t)\nadd_test(over t x)", files, "C Fortran").test().expect(3)
    (finding,) = run.findings
    assert (finding["location"]["file"], finding["location"]["line"], finding["tests"]) == ("main.f90", 10, ["over"])
    assert run.statuses["fits"] == "passed"
