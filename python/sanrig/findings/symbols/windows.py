"""Converts the frames that a Windows process logged for the symbolizer, which may run outside Wine."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from sanrig.core import binary
from sanrig.core.files import signature
from sanrig.core.model import Frame
from sanrig.core.platforms import HOST
from sanrig.findings.reports import Report

_WINE_ROOT = re.compile(r"(?i)(\\\\\?\\)?(z:|unix)(?=\\)")  # Wine's names for the host's root folder


def host_path(path: str) -> str:
    root = _WINE_ROOT.match(path)
    return path[root.end() :].replace("\\", "/") if root and not HOST.uses_backslashes else path


def with_relative_addresses(reports: Iterable[Report]) -> list[Report]:
    """Subtract each module's preferred base, which a sanitizer adds to its offsets and the rest of sanrig does not."""

    def relative(frame: Frame) -> Frame:
        module = host_path(frame.module)
        base = image_base(module) if module.lower().endswith((".exe", ".dll", ".pyd")) else 0
        offset = frame.offset - base if frame.offset >= base else frame.offset
        return replace(frame, module=module, offset=offset, file=host_path(frame.file))

    return [
        replace(report, stacks=tuple(s.with_frames(tuple(map(relative, s.frames))) for s in report.stacks))
        for report in reports
    ]


def image_base(module: str) -> int:
    return _image_base(module, signature(module)) if os.path.isfile(module) else 0


@lru_cache(maxsize=256)
def _image_base(module: str, _signature: str) -> int:
    with suppress(binary.DamagedBinary, IndexError):
        return binary.read_images(Path(module))[0].base
    return 0
