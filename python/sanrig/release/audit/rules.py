"""The rules. Their names appear in users' settings, so a name never changes."""

import re
from collections.abc import Callable, Mapping

from sanrig.core.binary import DELAY_LOAD_REASON, Image, Protection, is_cuda_dll
from sanrig.core.frozen import frozen


@frozen
class AuditRule:
    name: str
    title: str
    reason: str
    remedies: Mapping[str, str]  # by format; the rule covers only these formats
    check: Callable[[Image], str | None]  # None if the image is fine; otherwise what was seen, or "" if the title says


def _lacking(protection: Protection) -> Callable[[Image], str | None]:
    return lambda image: "" if protection in image.lacks else None


def _sanitizers(image: Image) -> str | None:
    return ", ".join(dict.fromkeys(image.binary.runtimes + image.binary.instrumented)) or None


def _delay_loaded_cuda(image: Image) -> str | None:
    return ", ".join(filter(is_cuda_dll, image.delay_loaded)) or None


_RELOCATABLE = re.compile(r"(\$ORIGIN|\$\{ORIGIN\}|@loader_path|@executable_path)(/|$)")
_INSTALLED = re.compile(r"/(usr|lib|lib32|lib64|opt|nix/store|gnu/store|System|Library)(/|$)")
_BUILD_FOLDER = re.compile(r"/(src|tmp|_?build([-_.][^/]*)?|cmake-build[^/]*|_skbuild|\.sanrig|conda-bld)(/|$)")


def is_build_path(entry: str) -> bool:
    """Whether a search path is only valid where it was built: it is neither beside the file nor a system folder."""
    if _RELOCATABLE.match(entry):
        return False
    return not _INSTALLED.match(entry) or bool(_BUILD_FOLDER.search(entry))


def _build_paths(image: Image) -> str | None:
    entries = dict.fromkeys(filter(is_build_path, image.binary.search_path))
    return ", ".join(entry or "an empty entry, which means the current folder" for entry in entries) or None


_RULES = (
    AuditRule(
        "no-relro",
        "relocated data stays writable",
        "Without RELRO, a stray write can replace the pointers that the loader filled in.",
        {"elf": "Link with -Wl,-z,relro."},
        _lacking(Protection.RELRO),
    ),
    AuditRule(
        "lazy-binding",
        "imported functions are bound at their first call",
        "The table of imported functions must then stay writable for as long as the process runs.",
        {"elf": "Link with -Wl,-z,now."},
        _lacking(Protection.BIND_NOW),
    ),
    AuditRule(
        "executable-stack",
        "the stack is executable",
        "Bytes that overflow a buffer can be run as code.",
        {
            "elf": "Link with -Wl,-z,noexecstack. The usual cause is an assembly file with no .note.GNU-stack section.",
            "pe": "Link with /NXCOMPAT (MinGW: -Wl,--nxcompat).",
            "macho": "Link without -allow_stack_execute.",
        },
        _lacking(Protection.NX_STACK),
    ),
    AuditRule(
        "no-pie",
        "the program is not position-independent",
        "Its code lies at the same address in every run, which makes memory bugs easier to exploit.",
        {"elf": "Compile with -fPIE and link with -pie (-static-pie if static).", "macho": "Link without -no_pie."},
        _lacking(Protection.PIE),
    ),
    AuditRule(
        "no-aslr",
        "Windows cannot load the file at a random address",
        "Its code lies at the same address in every run, which makes memory bugs easier to exploit.",
        {"pe": "Link with /DYNAMICBASE and without /FIXED (MinGW: -Wl,--dynamicbase,--enable-reloc-section)."},
        _lacking(Protection.ASLR),
    ),
    AuditRule(
        "no-cfg",
        "Control Flow Guard is off",
        "A corrupted function pointer can send a call to any address.",
        {"pe": "Compile and link with /guard:cf. MinGW's gcc cannot do this: waive the rule there."},
        _lacking(Protection.CFG),
    ),
    AuditRule(
        "sanitizer-runtime",
        "the file holds or needs a sanitizer runtime",
        "Sanitizers are test tools: they slow the code, obey the environment, and are missing on users' machines.",
        dict.fromkeys(("elf", "pe", "macho"), "Ship a build of the release profile, with no copy of the runtime."),
        _sanitizers,
    ),
    AuditRule(
        "build-rpath",
        "libraries are searched for in a folder of the build machine",
        "Elsewhere the library is not found, or is loaded from a folder that someone else can create.",
        {
            "elf": "Ship the installed file (cmake --install), with an INSTALL_RPATH that starts with $ORIGIN.",
            "macho": "Ship the installed file (cmake --install), with an INSTALL_RPATH that starts with @loader_path.",
        },
        _build_paths,
    ),
    AuditRule(
        "cuda-delay-load",
        "a CUDA DLL is delay-loaded",
        DELAY_LOAD_REASON,
        {"pe": "Remove its /DELAYLOAD. To keep CUDA optional, put the CUDA code in a DLL that you load on demand."},
        _delay_loaded_cuda,
    ),
)
RULES = {rule.name: rule for rule in _RULES}
