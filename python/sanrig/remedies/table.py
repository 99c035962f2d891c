"""The remedies for a test that a checker breaks. `inside/launcher/remedies.py` has those for compiles and links.

A row is only a guess. `engine/remedying.py` tries it, and keeps it if the symptom goes away.
"""

from collections.abc import Callable, Mapping, Sequence

from sanrig.checkers.logs.runtime_errors import RuntimeFault
from sanrig.checkers.options import VARIABLES
from sanrig.core.frozen import frozen
from sanrig.core.kinds import FindingKind
from sanrig.core.model import Finding
from sanrig.core.profile import Sanitizer

STACK_FACTOR = 16
_WALKS_ITS_STACK = (
    r"__builtin_frame_address|pthread_getattr_np|__libc_stack_end|\bGC_(INIT|init)\b"
    r"|(?i:stack_?(top|base|bottom|start|end|limit)|(top|base|bottom)_?of_?stack)"
)
_ON_LIVE_STACK = r"is on thread \d+'s stack</auxwhat>(?!\s*<auxwhat>\d+ bytes below)"
_HANDLES_FAULTS = r"\bSIGSEGV\b|include <(cmocka|criterion/criterion)\.h>"


@frozen
class Symptoms:
    """What went wrong in one process. The functions search for a regular expression, and read files to do so."""

    findings: Sequence[Finding]
    faults: frozenset[RuntimeFault]
    has_failed: bool  # a test failed or crashed in it, with no finding but leaks
    logs_have: Callable[[str], bool]
    sources_have: Callable[[str], bool]


@frozen
class Remedy:
    cause: str  # why the test went wrong, as a sentence without its subject
    change: str  # what sanrig changes, for the user
    applies: Callable[[Symptoms], bool]
    sanitizer: Sanitizer | None = None  # the only one that has this trouble
    options: str = ""  # for the sanitizers
    variables: tuple[tuple[str, str], ...] = ()  # each is added to the test's own value
    enlarges_stacks: bool = False
    explains: Callable[[Finding], bool] = lambda finding: False  # the findings that may be false for this cause
    unchecked: str = ""  # what the change turns off
    is_for_one_test: bool = False  # it turns so much off that tests which only share a shard do not get it
    must_recur: bool = False  # the symptom may come and go by chance, so it has to return without the change
    must_pass_plainly: bool = False  # the change would also cure a bug that the project has without a sanitizer
    reveals: Callable[[Finding], bool] | None = None  # it cures nothing, and counts only if it brings such a finding


def _is_stack_overflow(finding: Finding) -> bool:
    return finding.kind is FindingKind.STACK_OVERFLOW


def _may_be_collected_early(finding: Finding) -> bool:
    return finding.kind in ("heap-use-after-free", FindingKind.SEGV)


def _may_need_real_stack(seen: Symptoms) -> bool:
    has_symptom = seen.has_failed or any(map(_may_be_collected_early, seen.findings))
    has_met_a_guard = has_symptom and seen.logs_have("AddressSanitizer: stack-buffer-")  # so it scans the real stack
    return has_symptom and not has_met_a_guard and seen.sources_have(_WALKS_ITS_STACK)


def _is_null_access(finding: Finding) -> bool:
    """Return whether this is a null pointer access. A handler may well repair any other fault, as on a guard page."""
    return finding.kind is FindingKind.SEGV and "zero page" in finding.summary  # the sanitizer's own words


def _is_segv(finding: Finding) -> bool:
    return finding.kind is FindingKind.SEGV


def _is_null_call(finding: Finding) -> bool:
    return _is_null_access(finding) and any(not frame.offset for stack in finding.stacks for frame in stack.frames[:1])


def _intercepted(functions: str, library: str) -> Remedy:
    """Return the remedy that preloads a library whose functions the sanitizer intercepts.

    The runtime defines these functions too, and looks for the real ones only as it starts.
    """
    return Remedy(
        f"calls a function of {library} that the sanitizer intercepts and cannot find",
        f"{library} preloaded",
        lambda seen: any(map(_is_null_call, seen.findings)) and seen.sources_have(rf"\b({functions}) *\("),
        options="verify_asan_link_order=0",
        variables=(("LD_PRELOAD", library), ("SANRIG_CHECK_MALLOC", "1")),
        explains=_is_null_call,
        unchecked=f"The arguments of calls to {library}",
    )


REMEDIES = (
    Remedy(
        "preloads a library of its own, before the sanitizer's runtime",
        "verify_asan_link_order=0",
        lambda seen: RuntimeFault.NOT_PRELOADED in seen.faults,
        sanitizer="address",
        options="verify_asan_link_order=0",
        variables=(("SANRIG_CHECK_MALLOC", "1"),),  # see `inside/native/linked/remedies.c`
        unchecked="The arguments of the functions that a preloaded library replaces",
    ),
    _intercepted("crypt(_r)?", "libcrypt.so.1"),
    _intercepted(r"xdr\w+", "libtirpc.so.3"),
    Remedy(
        "gives a thread its own signal stack, which the sanitizer tries to unmap",
        "use_sigaltstack=0",
        lambda seen: bool(seen.faults) and seen.logs_have(r"failed to deallocate|unable to unmap"),
        options="use_sigaltstack=0",
    ),
    Remedy(
        "overflows its stack with the sanitizer's larger frames",
        f"stacks {STACK_FACTOR} times as large",
        lambda seen: any(map(_is_stack_overflow, seen.findings)),
        sanitizer="address",
        variables=(("SANRIG_STACK_FACTOR", str(STACK_FACTOR)),),
        enlarges_stacks=True,
        explains=_is_stack_overflow,
        must_pass_plainly=True,
    ),
    Remedy(
        "scans or measures its stack, from which ASan moves local variables",
        "detect_stack_use_after_return=0",
        _may_need_real_stack,
        sanitizer="address",
        options="detect_stack_use_after_return=0",
        explains=lambda finding: _may_be_collected_early(finding) or bool(finding.leak),  # a test that gives up leaks
        unchecked="Uses of local variables after their function has returned",
        is_for_one_test=True,
        must_recur=True,
    ),
    Remedy(
        "has its own handler for SIGSEGV, which hides where it crashed",
        "handle_segv=2",
        lambda seen: seen.has_failed and seen.sources_have(_HANDLES_FAULTS),
        sanitizer="address",
        options="handle_segv=2",
        explains=_is_segv,
        reveals=_is_null_access,
    ),
    Remedy(
        "has a frame so large that Valgrind takes it for a switch of stacks",
        "--max-stackframe=64M",
        lambda seen: bool(seen.findings) and seen.logs_have(_ON_LIVE_STACK),
        variables=(("VALGRIND_OPTS", f"--max-stackframe={64 << 20}"),),
        explains=lambda finding: not finding.leak,
    ),
)


def remedied_variables(variables: Mapping[str, str], remedies: Sequence[Remedy]) -> dict[str, str]:
    """Add the remedies' changes to a process's variables."""
    changed = dict(variables)
    for remedy in remedies:
        for name in (name for name in VARIABLES.values() if name in changed and remedy.options):
            changed[name] += f":{remedy.options}"
        for name, value in remedy.variables:
            changed[name] = f"{changed.get(name, '')} {value}".strip()
    return changed
