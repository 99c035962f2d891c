"""Variables keep their alignment under ASan, and the check for use after return stays on wherever it can."""

import platform
import subprocess

import pytest

from support import each_compiler

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")

VECTORS = """
    #include <immintrin.h>
    __attribute__((noinline, target("avx512f"))) long long sum(int first) {
      long long numbers[36], few[8];
      for (int i = 0; i < 32; i++) numbers[i] = first + i;
      _mm512_storeu_si512(few, _mm512_add_epi64(_mm512_loadu_si512(numbers), _mm512_loadu_si512(numbers + 8)));
      return few[first];
    }
    int main(int argc, char** argv) { return __builtin_cpu_supports("avx512f") && sum(argc) != 12; }
"""
ALIGNED = """
    #include <stdint.h>
    char* volatile kept;
    __attribute__((noinline)) static int misalignment(void) {
      _Alignas(64) char line[64] = {0};
      kept = line;
      return (uintptr_t)kept % 64;
    }
    int main(int argc, char** argv) { return misalignment() + (argc > 1 && *kept); }
"""


def is_old_gcc(compiler):
    return not compiler and int(subprocess.check_output(["gcc", "-dumpversion"], text=True).split(".")[0]) < 14


@each_compiler
def test_correct_avx512_code_is_clean_and_the_run_says_what_that_cost(project, compiler):
    project.cmake("add_executable(t t.c)\nadd_test(t t)", {"t.c": VECTORS})
    unchecked = project.test(env=compiler).expect(0).unchecked
    assert ("after their function has returned" in unchecked) == is_old_gcc(compiler)


def test_a_stack_protector_misaligns_nothing_and_a_use_after_return_is_found(project):
    tests = "add_executable(t t.c)\nadd_test(aligned t)\nadd_test(late t late)"
    run = project.cmake(f"add_compile_options(-fstack-protector-strong)\n{tests}", {"t.c": ALIGNED}).test().expect(3)
    assert run.statuses["aligned"] == "passed"
    assert run.blamed == {("stack-use-after-return", "main", "late")}
