"""Separates code from DWARF, with the platform's tools."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sanrig.core.binary import DamagedBinary, Image, read_images
from sanrig.core.errors import CannotVouch
from sanrig.core.files import replacing
from sanrig.release.symbols import tools


def keep_only_dwarf(source: Path, destination: Path) -> None:
    with replacing(destination) as draft:
        _objcopy(source, "--only-keep-debug", "--compress-debug-sections=zlib", draft)


def strip(source: Path, images: Sequence[Image], destination: Path) -> None:
    """Write a copy without debug information or local symbols, but only if it would load just as the original."""
    with replacing(destination) as draft:
        if images[0].binary.format != "macho":
            _objcopy(source, "--strip-unneeded", draft)
        elif problem := tools.run(tools.find("llvm-strip", "strip")[0], "-S", "-x", "-o", draft, source):
            raise CannotVouch(f"Cannot strip {source}: {problem}", "Install LLVM, whose llvm-strip reads Mach-O.")
        if not _loads_alike(images, draft):
            raise CannotVouch(f"Stripping would damage {source}.", "Split it before auditwheel or patchelf edits it.")
        shutil.copymode(source, draft)


def _objcopy(source: Path, *arguments: str | Path) -> None:
    """Run objcopy. GNU's knows only the processors that it was built for, so LLVM's is tried next."""
    problems = []
    for tool in tools.find("objcopy", "llvm-objcopy"):
        problem = tools.run(tool, source, *arguments)
        if not problem:
            return
        problems.append(problem)
    raise CannotVouch("\n".join([f"Cannot split {source}.", *problems]), "llvm-objcopy reads files of any processor.")


def _loads_alike(images: Sequence[Image], stripped: Path) -> bool:
    try:
        return list(map(_loader_view, images)) == list(map(_loader_view, read_images(stripped)))
    except DamagedBinary:
        return False


def _loader_view(image: Image) -> Image:
    binary = replace(image.binary, path="", has_debug_info=False, instrumented=())
    return replace(image, binary=binary, has_dwarf=False)
