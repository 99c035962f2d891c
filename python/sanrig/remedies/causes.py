"""Guesses why a test fails only under a checker, where no remedy cures it."""

import re

from sanrig.core.model import Status, TestResult

_SLOWER = "A checker makes it several times slower. Raise --timeout, or the 'timeout-factor' setting."
_UNKNOWN = "It may read uninitialized memory, which '-p valgrind' finds, or depend on chance, timing or the optimizer."
# The first whose pattern is in the test's output
_CAUSES = (
    (
        r"__odr_asan|__[almt]san_|__ubsan_|__sanitizer_|lib(clang_rt\.)?[alt]san|sanrig_",
        "It inspects a binary's symbols or libraries, to which the sanitizer adds its own. Leave it out with -E.",
    ),
    (
        r"(?i)bebebe|-1094795586|3200171710|\\xbe\\xbe",
        "It reads uninitialized memory, which ASan fills with 0xbe. '-p valgrind' finds the line.",
    ),
    (
        r"(?i)rss\b|mallinfo|malloc_usable_size|tracemalloc|mem(ory)?[_ -]?(us|size|info|limit)|[ru]limit|/statm",
        "It measures or limits memory, of which a checker needs far more. Leave it out with -E.",
    ),
    (
        r"(?i)elapsed|too slow|timed? ?out|deadline ?(of|exceeded)|took \d",
        "It measures time, and a checker makes it slower.",
    ),
)


def likely_cause(result: TestResult) -> str:
    if result.status is Status.TIMEOUT:
        return _SLOWER
    return next((cause for pattern, cause in _CAUSES if re.search(pattern, result.output)), _UNKNOWN)
