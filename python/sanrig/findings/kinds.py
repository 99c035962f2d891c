"""What a finding of each kind does to the process that has it."""

import re

UNINITIALIZED = "use-of-uninitialized-value"
LIBRARY_ASSERTION = "library-assertion"

# ASan, MSan and the C++ library end the process at these. The other sanitizers report and go on.
_FATAL = (
    r"(heap|stack|global|dynamic|container|intra-object|use-after|double-free|bad-|alloc|new-delete|calloc|"
    r"realloc|pvalloc|odr|initialization|negative-size|unknown-crash|out-of-memory|invalid-(pointer|alloc|aligned|"
    r"posix)|unreachable|missing-return).*|.*param-overlap|[A-Z]+|access-violation"
    f"|{UNINITIALIZED}|{LIBRARY_ASSERTION}"
)
_AT_EXIT = r"leak|(data-race|lock-order|thread-leak|signal-).*|.*mutex.*"  # LSan's and TSan's


def is_fatal(kind: str) -> bool:
    return re.fullmatch(_FATAL, kind) is not None


def sets_exit_code(kind: str) -> bool:
    """Then the exit code says nothing about the test. UBSan leaves it alone."""
    return is_fatal(kind) or re.fullmatch(_AT_EXIT, kind) is not None
