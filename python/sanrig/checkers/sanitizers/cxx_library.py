"""The C++ library's own checks, which see what no sanitizer can: an index past `size()` but within the capacity.

`inside/native/linked/assertions.c` turns a failed one into a report. Sources: "Macros" in libstdc++'s manual, and
"Hardening Modes" in libc++'s.
"""

from sanrig.toolchain.table import Row, Stage

LIBRARY_CHECKS = (
    Row("gnu", Stage.COMPILE, "-D_GLIBCXX_ASSERTIONS", "libstdc++ checks its preconditions; the ABI stays the same"),
    Row(
        "clang",
        Stage.COMPILE,
        "-U_LIBCPP_HARDENING_MODE -D_LIBCPP_HARDENING_MODE=_LIBCPP_HARDENING_MODE_DEBUG",
        "the same for libc++, whose other modes trap without saying why",
    ),
)
