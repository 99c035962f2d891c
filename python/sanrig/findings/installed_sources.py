"""Decides which frames are the project's for `sanrig leaks`: any code that is not the system's."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sanrig.core.model import Frame
from sanrig.findings.names import cython_function
from sanrig.findings.sources import Sources, is_runtime

_PACKAGES = re.compile(r".*/(?:site|dist)-packages/")
_PYTHON = re.compile(r"/(lib)?python[\d.]*t?(\.so[\d.]*)?$|/lib-dynload/")
_SYSTEM = ("/usr/lib", "/usr/bin/", "/lib/", "/lib64/")
# What is inlined from these has the package's module, but is not its code.
_HEADER = re.compile(r"/include/(python3|c\+\+|pybind11|nanobind)|^/usr/include/|/rustc/|^/rust/deps/|/nanobind/src/")
_RUST_LIBRARY = re.compile(r"<?(alloc|core|std|hashbrown)::|(__rustc::)?__(rust|rdl)_")  # it comes without lines


class InstalledSources(Sources):
    def __init__(self, directory: Path, build_dir: Path, others: Sequence[Path]) -> None:
        """`others` hold the interpreter and sanrig's helpers. Any other program is under test wherever it lies."""
        super().__init__(directory, build_dir)
        self._others = tuple(f"{os.path.realpath(folder)}/" for folder in (build_dir, *others))

    def is_built(self, module: str) -> bool:
        if module not in self._built:
            path = os.path.realpath(module)
            is_foreign = path.startswith((*_SYSTEM, *self._others)) and not _PACKAGES.match(path)
            is_program = ".so" not in os.path.basename(path)
            self._built[module] = os.path.isabs(module) and not _PYTHON.search(path) and (is_program or not is_foreign)
        return self._built[module]

    def place(self, frame: Frame) -> Frame:
        placed = super().place(frame)
        if is_runtime(frame) or not self.is_built(frame.module) or placed.in_project or _HEADER.search(frame.file):
            return placed
        if _RUST_LIBRARY.match(frame.function):
            return placed
        function = cython_function(placed.function) or placed.function
        if frame.file and frame.line:  # the debug information is there, though the source is not
            return replace(placed, function=function, in_project=True)
        module = os.path.realpath(frame.module)
        return replace(placed, function=function, file=self._shown(Path(_PACKAGES.sub("", module))), in_project=True)
