"""Applies a policy to the arguments of one compiler or linker call. Pure."""

from __future__ import annotations

import os
import re

TYPE_CHECKING = False  # without importing typing
if TYPE_CHECKING:
    from .policy import FlagPolicy

SOURCE = re.compile(r"[^-].*\.(c|cc|cp|cpp|cxx|c\+\+|C|m|mm|cppm|ixx|cu)")
_FORTRAN = re.compile(r"(?i)[^-].*\.f(or|\d\d)?")
STOPS_EARLY = {"-c", "-S", "-E", "-M", "-MM", "-fsyntax-only", "-r"}
_NVCC_STOPS_EARLY = {"-c", "-dc", "-dw", "-dlink", "-ptx", "-cubin", "-fatbin", "-optix-ir", "-lib", "-E", "-M", "-MM"}
_NO_PROGRAM = {"-shared", "-dynamiclib", "-bundle", "-static", "-static-pie", "-no-pie"}
_SHARED = {"-shared", "--shared"}
_NO_OBJECTS = {"-nostdlib", "-nostartfiles", "-nodefaultlibs", "c-header", "c++-header"}
_HOST_OPTIONS = ("-Xcompiler", "--compiler-options")


def rewrite(arguments: list[str], policy: FlagPolicy) -> list[str]:
    """Rewrite a call of gcc or clang: remove what the policy drops, and add its flags."""
    arguments = _without(arguments, policy["drop"])
    before, after = _additions(arguments, policy, links=STOPS_EARLY.isdisjoint(arguments))
    return _surround(before, arguments, after)


def rewrite_cl(arguments: list[str], policy: FlagPolicy) -> list[str]:
    """Rewrite a call of MSVC or clang-cl, which hand what follows /link to the linker."""
    end = next((i for i, word in enumerate(arguments) if word in ("/link", "-link")), len(arguments))
    compiling = _surround(policy["default"], _without(arguments[:end], policy["drop"]), policy["compile"])
    stops_early = any(re.fullmatch(r"[/-](c|E|EP|P|Zs)", word) for word in arguments[:end])
    return compiling if stops_early else [*compiling, "/link", *rewrite_link(arguments[end + 1 :], policy)]


def rewrite_link(arguments: list[str], policy: FlagPolicy) -> list[str]:
    """Rewrite a call of link.exe or lld-link."""
    return [*_without(arguments, policy["drop"]), *policy["link"]]


def rewrite_nvcc(arguments: list[str], policy: FlagPolicy) -> list[str]:
    """Rewrite a call of nvcc. It refuses flags that it does not know, so the host compiler's go through -Xcompiler."""
    arguments = _without(_one_host_flag_each(arguments), [f"(?:-Xcompiler=)?(?:{drop})" for drop in policy["drop"]])
    before, after = _additions(arguments, policy, links=_NVCC_STOPS_EARLY.isdisjoint(arguments))
    own = [flag for flag in policy["cuda"] if flag != "-lineinfo" or "-G" not in arguments]  # -G includes it
    return [*_for_host(before), *arguments, *own, *_for_host(after)]


def _additions(arguments: list[str], policy: FlagPolicy, links: bool) -> tuple[list[str], list[str]]:
    """Return what goes before the project's arguments, and what after."""
    compiles = not links or any(SOURCE.fullmatch(word) or _FORTRAN.fullmatch(word) for word in arguments)
    return policy["default"] if compiles else [], [
        *policy["target"],
        *(policy["compile"] if compiles else []),
        *(policy["link"] if links else []),
        *(policy["program"] if links and _NO_PROGRAM.isdisjoint(arguments) else []),
        *(_own_objects(arguments, policy) if links else []),
    ]


def _own_objects(arguments: list[str], policy: FlagPolicy) -> list[str]:
    """Return sanrig's objects to link. They suit only an ordinary program or library for the profile's own target."""
    is_other_target = "-m32" in arguments and "-m32" not in policy["target"]
    if is_other_target or not _NO_OBJECTS.isdisjoint(arguments):
        return []
    return policy["objects"] if _SHARED.isdisjoint(arguments) else policy["library-objects"]


def _surround(before: list[str], arguments: list[str], after: list[str]) -> list[str]:
    end = arguments.index("--") if "--" in arguments else len(arguments)
    return [*before, *arguments[:end], *after, *arguments[end:]]


def _without(arguments: list[str], patterns: list[str]) -> list[str]:
    unwanted = re.compile("|".join(f"(?:{pattern})" for pattern in patterns)).fullmatch
    kept: list[str] = []
    for argument in arguments:
        if kept[-1:] == ["-Xlinker"]:
            kept[-1:] = [] if unwanted(f"-Wl,{argument}") else ["-Xlinker", argument]
        elif argument.startswith("-Wl,"):
            if parts := [part for part in argument.split(",")[1:] if not unwanted(f"-Wl,{part}")]:
                kept.append(",".join(["-Wl", *parts]))
        elif not unwanted(argument):
            kept.append(argument)
    return kept


def _one_host_flag_each(arguments: list[str]) -> list[str]:
    """Split `-Xcompiler -a,-b` into `-Xcompiler=-a -Xcompiler=-b`, so that each can be dropped."""
    result, words = [], iter(arguments)
    for word in words:
        option, equals, flags = word.partition("=")
        if option in _HOST_OPTIONS:
            flags = flags if equals else next(words, "")
            parts = [flags] if '"' in flags else re.split(r"(?<!\\)[, ]+(?=[/-])", flags.strip())
            result += [f"-Xcompiler={part}" for part in parts if part]
        else:
            result.append(word)
    return result


def _for_host(flags: list[str]) -> list[str]:
    """Wrap the host compiler's flags for nvcc. It splits at commas, so `-fsanitize=address,undefined` becomes two."""
    result = []
    for flag in flags:
        if flag.startswith("-Wl,"):
            result.append(f"-Xlinker={flag[4:]}")
        elif flag.startswith("-fsanitize="):
            result += [f"-Xcompiler=-fsanitize={name}" for name in flag.partition("=")[2].split(",")]
        else:
            result.append("-Xcompiler=" + flag.replace(",", "\\,"))
    return result


def rewritten_for(tool: str, arguments: list[str], policy: FlagPolicy) -> list[str]:
    name = os.path.basename(tool).lower()
    if name.startswith("nvcc"):
        return rewrite_nvcc(arguments, policy)
    if policy["dialect"] == ["gnu"]:
        return rewrite(arguments, policy)
    return rewrite_link(arguments, policy) if "link" in name else rewrite_cl(arguments, policy)
