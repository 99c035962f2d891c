"""dlsym frees dlerror()'s message, so sanrig's code in a test's process must not call it behind the program's back."""

import platform

import pytest

PROGRAM = """
    #include <dlfcn.h>
    #include <cstdio>
    #include <cstdlib>
    #include <cstring>
    #include <string>
    static const char* load_error() {
      dlopen("./absent.so", RTLD_NOW);
      return dlerror();
    }
    int main() {
      if (dlerror()) return 1;
      const std::string copy = load_error();
      const char* message = load_error();
      std::fflush(stdout);
      std::free(strdup(message));
      return copy != message;
    }
"""
X86_64 = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")


@pytest.mark.parametrize("options", [[], pytest.param(["--fail-allocations"], marks=X86_64)])
def test_the_message_survives_the_first_new_fflush_and_strdup(project, options):
    text = "add_executable(t t.cc)\ntarget_link_libraries(t ${CMAKE_DL_LIBS})\nadd_test(t t)"
    run = project.cmake(text, {"t.cc": PROGRAM}, "CXX").test(*options).expect(0)
    assert run.statuses == {"t": "passed"}
