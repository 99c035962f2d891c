"""The sanitizers of gcc, clang and MSVC. The flags that they all share are in each compiler's table."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from sanrig.checkers.checker import GNU, LEAKS_OFF, MSVC_LIKE, Built, Checker, Needs, Probe, Setup
from sanrig.checkers.logs import remainder
from sanrig.checkers.logs.log_files import SANITIZER_LOG, Logs, parse_reports
from sanrig.checkers.logs.runtime_errors import RuntimeFault, faults_in
from sanrig.checkers.logs.sanitizer_reports import MSAN_HEADER
from sanrig.checkers.options import Option
from sanrig.checkers.sanitizers.cuda_driver import driver_leaks
from sanrig.checkers.sanitizers.cxx_library import LIBRARY_CHECKS
from sanrig.checkers.sanitizers.fake_stack import needs_for_avx512
from sanrig.checkers.sanitizers.openmp import needs_for_openmp
from sanrig.core.kinds import FindingKind
from sanrig.core.profile import Profile
from sanrig.findings.reports import Report
from sanrig.toolchain.table import Row, Stage

LEAK_PROBE = Probe("leak", FindingKind.LEAK)
UNINITIALIZED_PROBE = Probe("memory", FindingKind.UNINITIALIZED)
LINKED = ("accounting.c", "assertions.c", "crash_log.c", "loaded.c", "programs.c", "thread_stacks.c")
_DEEP_STACKS = Option("malloc_context_size", "64", "the default of 30 frames can end before the test")
# LSan still scans that data, as blocks of the dynamic linker. See github.com/google/sanitizers/issues/1322.
_NO_TLS_GUESS = Option("intercept_tls_get_addr", "0", "older LSans misread a library's thread-local data, and crash")
_ON_WINDOWS = "On Windows, MSVC has ASan, and clang has ASan and UBSan. Any compiler builds -p debug and -p release."


def read_log(text: str, path: Path) -> Logs:
    if not text:  # a runtime opens its log only to write to it, so the disk is full
        return Logs(faults=frozenset({RuntimeFault.NO_LOG}))
    reports, faults = tuple(parse_reports(text)), faults_in(text)
    return Logs(
        reports,
        faults,
        unchecked=tuple(driver_leaks(text)),
        set_aside=tuple(remainder.discounted(text.replace(MSAN_HEADER, ""))),
        problems=() if faults else tuple(remainder.unexplained(_unread_part(text, reports), path)),
    )


def _unread_part(text: str, reports: Sequence[Report]) -> str:
    """Return what follows the last report. A suppressed or known report must not hide an unreadable error after it."""
    if not reports:
        return text
    if any(report.kind.is_fatal for report in reports):  # a dying runtime may print anything
        return ""
    after_last_report = text.rpartition("SUMMARY: ")[2]
    return "" if parse_reports(after_last_report) else after_last_report


def unchecked(setup: Setup) -> Iterator[str]:
    system = setup.toolchain.system
    if setup.profile.finds_leaks and not setup.toolchain.platform.has_leak_sanitizer:
        yield f"Leaks, except through a leak log: there is no LeakSanitizer on {system}."
    elif setup.profile.finds_leaks and not setup.checks_leaks:
        yield LEAKS_OFF
    if "memory" not in setup.profile.sanitizers:
        yield "Reads of uninitialized memory: '-p valgrind' checks them."
    if "address" in setup.profile.sanitizers and _lacks_annotations(setup):
        yield "Overflows within the capacity of a vector or a string: Microsoft's annotations are off."
    if "address" in setup.profile.sanitizers and setup.replaces_new:
        yield "Mismatches between new, malloc, delete and free: the project replaces operator new."
    if setup.has_cuda:
        yield "Device code: the sanitizer sees only the host. '-p cuda-memcheck' checks the GPU."


def _needs_for_threads(setup: Setup, built: Built) -> Needs:
    """Return what a process needs under TSan.

    For free-threaded Python, also see `inside/native/linked/free_threading.c`.
    """
    needs = needs_for_openmp(setup, built)
    if not built.is_free_threaded:
        return needs
    option = Option("ignore_noninstrumented_modules", "1", "the interpreter's own accesses are not races")
    gap = "Races inside Python and other libraries, and in C library calls other than memcpy, memmove, memset and free."
    return replace(needs, options=(*needs.options, option), unchecked=(*needs.unchecked, gap))


def _needs_for_wrapv(setup: Setup, built: Built) -> Needs:
    if not built.is_package or "-fno-wrapv" in setup.profile.compile_flags or setup.toolchain.is_msvc_like:
        return Needs()
    text = "Signed overflow in code that is compiled with CPython's -fwrapv or -fno-strict-overflow, as by setuptools."
    return Needs(unchecked=(f'{text} A profile with compile-flags = ["-fno-wrapv"] checks it.',))


def _lacks_annotations(setup: Setup) -> bool:
    is_undone = any(flag.endswith("U_DISABLE_VECTOR_ANNOTATION") for flag in setup.profile.compile_flags)
    return setup.toolchain.is_msvc_like and not is_undone


def _address_options(setup: Setup) -> Iterator[Option]:
    yield Option("detect_stack_use_after_return", "1", "off by default in older runtimes")
    yield Option("check_initialization_order", "1", "finds globals that are read before their constructor")
    yield from _leak_options(setup)
    if setup.replaces_new:
        yield Option("alloc_dealloc_mismatch", "0", "ASan's forms of delete do not forward to the project's own")
    if setup.has_cuda:
        yield Option("protect_shadow_gap", "0", "CUDA maps memory there, and would say that it is out of memory")


def _leak_options(setup: Setup) -> Iterator[Option]:
    yield _DEEP_STACKS
    yield _NO_TLS_GUESS
    if setup.toolchain.platform.has_leak_sanitizer:
        yield Option("detect_leaks", "1", "also where a program's built-in options say otherwise")
    yield from allocator_options(setup)


def allocator_options(setup: Setup) -> Iterator[Option]:
    # A 32-bit process must say that it ran out of address space, so that its shard can be split.
    if setup.toolchain.machine != "x86":
        yield Option("allocator_may_return_null", "1", "an impossible allocation fails as it does without checks")


ADDRESS = Checker(
    name="address",
    title="address sanitizer",
    platforms={"linux": GNU, "darwin": GNU, "windows": ("clang", *MSVC_LIKE)},
    elsewhere=_ON_WINDOWS,
    profiles=(
        Profile("asan", ("address",)),
        Profile("asan-ubsan", ("address", "undefined")),
    ),
    needs_own_malloc=True,
    probes=(Probe("address", FindingKind.HEAP_BUFFER_OVERFLOW), LEAK_PROBE),
    tracks_heap=True,
    log=SANITIZER_LOG,
    read_log=read_log,
    flags=(
        Row("gnu", Stage.COMPILE, "-fno-common", "ASan cannot guard common symbols"),
        Row("gcc", Stage.COMPILE, "-fno-tree-dse -fno-tree-dce", "keeps a bad store or load whose result is unused"),
        Row("gcc", Stage.COMPILE, "-fno-stack-protector", "with it, gcc before 14 misaligns local variables"),
        Row("msvc", Stage.COMPILE, "/fsanitize-address-use-after-return", "MSVC leaves that check out by default"),
        Row(
            "!gnu",
            Stage.DEFAULT,
            "/D_DISABLE_VECTOR_ANNOTATION /D_DISABLE_STRING_ANNOTATION",
            "else a prebuilt static C++ library fails the link with LNK2038",
        ),
        *LIBRARY_CHECKS,
    ),
    linked=(*LINKED, "oversized_new.c", "remedies.c"),
    needs=needs_for_avx512,
    options=_address_options,
    unchecked=unchecked,
)

LEAK = Checker(
    name="leak",
    title="leak sanitizer",
    platforms={"linux": GNU},
    elsewhere="Use -p asan here, and check leaks on Linux.",
    profiles=(Profile("lsan", ("leak",), optimize="2"),),
    needs_own_malloc=True,
    probes=(LEAK_PROBE,),
    tracks_heap=True,
    log=SANITIZER_LOG,
    read_log=read_log,
    flags=(
        Row("gnu", Stage.PROGRAM, "-fsanitize=leak", "checks for leaks at exit, with no instrumentation"),
        *LIBRARY_CHECKS,
    ),
    linked=(*LINKED, "oversized_new.c"),
    options=_leak_options,
    unchecked=unchecked,
)

UNDEFINED = Checker(
    name="undefined",
    title="undefined sanitizer",
    platforms={"linux": GNU, "darwin": GNU, "windows": ("clang", "clang-cl")},
    elsewhere=_ON_WINDOWS,
    profiles=(Profile("ubsan", ("undefined",)),),
    probes=(Probe("undefined", FindingKind.SIGNED_INTEGER_OVERFLOW),),
    log=SANITIZER_LOG,
    read_log=read_log,
    flags=(
        Row("gnu", Stage.COMPILE, "-fsanitize=float-cast-overflow", "undefined too, but gcc's group omits it"),
        *LIBRARY_CHECKS,
    ),
    linked=LINKED,
    needs=_needs_for_wrapv,
    options=lambda setup: (
        Option("print_stacktrace", "1", "a stack leads from a header to the project's code"),
        Option("report_error_type", "1", "names the kind of each report"),
    ),
    unchecked=unchecked,
)

THREAD = Checker(
    name="thread",
    title="thread sanitizer",
    platforms={"linux": GNU, "darwin": GNU},
    elsewhere=_ON_WINDOWS,
    profiles=(Profile("tsan", ("thread",)),),
    needs_own_malloc=True,
    probes=(Probe("thread", FindingKind.DATA_RACE),),
    log=SANITIZER_LOG,
    read_log=read_log,
    flags=LIBRARY_CHECKS,
    linked=(*LINKED, "oversized_new.c", "overlap.c", "free_threading.c"),
    needs=_needs_for_threads,
    options=lambda setup: (
        Option("second_deadlock_stack", "1", "shows where both locks were taken"),
        Option("atexit_sleep_ms", "100", "the default waits a second in each process that leaves a thread running"),
        *allocator_options(setup),
    ),
    unchecked=unchecked,
)
