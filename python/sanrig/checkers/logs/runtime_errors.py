"""Messages in which a runtime says that it cannot do its work, and what the user can do about each."""

import re
from enum import Enum

from sanrig.core.model import Problem


class RuntimeFault(Enum):
    """A reason why a runtime cannot work. The value is a pattern for what it prints."""

    NOT_PRELOADED = (
        r"runtime does not come first|undefined symbol: __[at]san_|tsan[^\n]*cannot allocate memory in static TLS"
    )
    MIXED_RUNTIMES = r"linked against incompatible ASan runtimes"
    NO_PTRACE = r"LeakSanitizer has encountered a fatal error|LeakSanitizer does not work under ptrace"
    LEAK_CHECK_CRASHED = r"Tracer caught signal \d+"
    NO_SHADOW = r"ReserveShadowMemoryRange failed|Perhaps you're using ulimit -v|setrlimit\(\) failed"
    BAD_LAYOUT = (
        r"unexpected memory mapping|Shadow memory range interleaves|incompatible memory layout"
        r"|(Sanitizer:DEADLYSIGNAL\n\w*){8}"
    )
    OUT_OF_MEMORY = (
        r"Sanitizer: (allocator is )?[Oo]ut of memory|ERROR: \w+Sanitizer failed to allocate"
        r"|ERROR: Failed to mmap|rss limit exhausted|specified RSS limit exceeded"
    )
    DEEPBIND = r"with RTLD_DEEPBIND flag"
    BAD_OPTIONS = (
        r"Sanitizer: (ERROR: expected '='|failed to (read|parse) suppressions)|ERROR: Invalid value for \w+ option"
    )
    NO_LOG = r"ERROR: Can't (open file|create directory): "
    THREAD_AFTER_FORK = r"starting new threads after multi-threaded fork is not supported"
    TOO_MANY_LEAKS = r"Too many leaks! Only the first"
    INTERNAL_CHECK = r"Sanitizer:? CHECK failed"


_PROBLEMS = {
    RuntimeFault.NOT_PRELOADED: Problem(
        "A program without the sanitizer loaded instrumented code, and preloading the runtime did not reach it.",
        "Let the test's scripts pass LD_PRELOAD on.",
    ),
    RuntimeFault.MIXED_RUNTIMES: Problem(
        "One process loaded two sanitizer runtimes.",
        "Build every instrumented library with one compiler, and take other runtimes out of LD_PRELOAD.",
    ),
    RuntimeFault.NO_PTRACE: Problem(
        "Leaks could not be checked: LeakSanitizer needs ptrace, which strace, gdb and some containers take away.",
        "Run without the tracer, give the container --cap-add SYS_PTRACE, or pass --leaks off.",
    ),
    RuntimeFault.LEAK_CHECK_CRASHED: Problem(
        "Leaks could not be checked: LeakSanitizer crashed while it searched the process's memory.",
        "Let the test pass ASAN_OPTIONS and LSAN_OPTIONS on unchanged, try another compiler, or pass --leaks off.",
    ),
    RuntimeFault.NO_SHADOW: Problem(
        "The sanitizer could not reserve its shadow memory, which takes terabytes of address space.",
        "Lift 'ulimit -v' and vm.overcommit_memory=2. To limit real memory, use --max-rss.",
    ),
    RuntimeFault.BAD_LAYOUT: Problem(
        "The sanitizer's runtime cannot live with this kernel's address randomization.",
        "Run 'sysctl vm.mmap_rnd_bits=28', or use a newer compiler.",
    ),
    RuntimeFault.DEEPBIND: Problem(
        "A library was opened with RTLD_DEEPBIND, which bypasses the sanitizer's allocator, so the runtime stopped.",
        "Leave that flag out when __SANITIZE_ADDRESS__ is defined, or use -p ubsan.",
    ),
    RuntimeFault.BAD_OPTIONS: Problem(
        "The sanitizer refused its options or suppressions.",
        "Check ASAN_OPTIONS, LSAN_OPTIONS, UBSAN_OPTIONS and TSAN_OPTIONS, in your shell and in the test.",
    ),
    RuntimeFault.NO_LOG: Problem(
        "The sanitizer had something to report and could not write its log.",
        "Check that the disk has room, and that the test's user may write to the report folder.",
    ),
    RuntimeFault.THREAD_AFTER_FORK: Problem(
        "ThreadSanitizer cannot follow a child that starts threads after a fork from a threaded process.",
        "Set TSAN_OPTIONS=die_after_fork=0 to let such children run unchecked.",
    ),
    RuntimeFault.TOO_MANY_LEAKS: Problem(
        "A process has more leaks than LeakSanitizer reports: it stops at 5,000 different stacks.",
        "Fix or suppress the most common leak, or run fewer tests in one process with --isolate test.",
    ),
    RuntimeFault.INTERNAL_CHECK: Problem(
        "The sanitizer's runtime stopped on an internal check.",
        "Read the log. Another compiler (CC and CXX) brings another runtime.",
    ),
}


def faults_in(text: str) -> frozenset[RuntimeFault]:
    found = {fault for fault in RuntimeFault if re.search(fault.value, text)}
    if RuntimeFault.NO_SHADOW in found:
        found.discard(RuntimeFault.OUT_OF_MEMORY)
    if RuntimeFault.LEAK_CHECK_CRASHED in found:  # the runtime blames ptrace for every failure of the check
        found.discard(RuntimeFault.NO_PTRACE)
    # A runtime that has given up for a reason often ends on a failed check as well.
    return frozenset(found - {RuntimeFault.INTERNAL_CHECK} or found)


def problems(faults: frozenset[RuntimeFault]) -> list[Problem]:
    return [problem for fault, problem in _PROBLEMS.items() if fault in faults]
