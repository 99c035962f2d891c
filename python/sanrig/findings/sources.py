"""Decides which frames lie in the project's own code, and reads the source around them."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path, PurePath

from sanrig.core.model import Excerpt, Frame, Location
from sanrig.findings.names import cython_function, short_function

SOURCE_LIMIT = 64 << 20
CONTEXT_LINES = 2
# Never the project's code, even where a copy is kept inside the project.
_LIBRARY = re.compile(
    r"(^|/)(site-packages|dist-packages|_deps|include/c\+\+|lib/(clang|gcc)|include/python3[^/]*)/"
    r"|/(include/(pybind11|nanobind|gtest|gmock)|nanobind/src|goog(letest|lemock)/src|src/catch2)/"
    r"|(^|/)(doctest\.h|catch\.hpp|catch_amalgamated\.[ch]pp|gmock-gtest-all\.cc)$"
)
_RUNTIME = re.compile(r"lib(clang_rt\.)?[alt]san|clang_rt\.asan|_sanrig_|vgpreload_")
_RUNTIME_SOURCE = re.compile(r"/(libsanitizer|compiler-rt)/")
_SYSTEM = re.compile(r"/usr/(local/)?(include|lib)|/Library/|/Applications/")
_CYTHON_MARK = re.compile(r'\s*/\* "(.+\.(?:pyx|pxd|pxi|py))":(\d+)')


def is_runtime(frame: Frame) -> bool:
    """Return whether the frame is in a checker's runtime or in sanrig's own code."""
    if not frame.module:  # a report that the runtime symbolized itself
        return _RUNTIME_SOURCE.search(frame.file) is not None
    return _RUNTIME.match(PurePath(frame.module).name) is not None


class Sources:
    def __init__(self, directory: Path, build_dir: Path, copies: Mapping[Path, Path] | None = None) -> None:
        """`copies` maps each folder that holds copied sources to the folder that they came from."""
        self._directory, self._build_dir = directory, build_dir
        self._copies = dict(copies or {})
        self._built: dict[str, bool] = {}

    def place(self, frame: Frame) -> Frame:
        """Return the frame with a short function name, the user's path, and whether it is in the project."""
        frame = replace(frame, function=short_function(frame.function))
        if not frame.file or not frame.line:
            return frame
        path = self._original(Path(frame.file))
        if frame.function.lower().startswith("__pyx") and path.suffix in (".c", ".cc", ".cpp", ".cxx"):
            return self._in_cython(frame, path)
        return replace(frame, file=self._shown(path), in_project=self._is_own(path, frame.module))

    def is_built(self, module: str) -> bool:
        """Return whether the binary came out of this project's build."""
        if module not in self._built:
            path = Path(os.path.realpath(module))
            is_inside = path.is_relative_to(self._build_dir) or path.is_relative_to(self._directory)
            self._built[module] = os.path.isabs(module) and is_inside
        return self._built[module]

    def is_own_file(self, path: Path) -> bool:
        """Return whether a file that a compiler read is the project's, or a copy of one that is."""
        return not _SYSTEM.match(str(path)) and self._is_own(self._original(path), "")

    def source_of(self, file: str) -> str:
        """Return the project's file that a build copied to `file`, such as a header, or else `file` itself."""
        copy = self.path(file)
        if not copy.is_relative_to(self._build_dir) or not copy.is_file():
            return file
        source = _search(self._directory, copy.name)
        is_same = source and not source.is_relative_to(self._build_dir) and _read_lines(source) == _read_lines(copy)
        return self._shown(source) if source and is_same else file

    def is_portable(self, file: str) -> bool:
        """Return whether another checkout has the file under the same name."""
        return not PurePath(file).is_absolute() and not self.path(file).is_relative_to(self._build_dir)

    def path(self, file: str) -> Path:
        return self._directory / file

    def lines(self, file: str) -> tuple[str, ...]:
        return _read_lines(self.path(file))

    def excerpt(self, location: Location) -> Excerpt | None:
        lines = self.lines(location.file)
        if not 1 <= location.line <= len(lines):
            return None
        first = max(1, location.line - CONTEXT_LINES)
        return Excerpt(first, tuple(line[:400] for line in lines[first - 1 : location.line + CONTEXT_LINES]))

    def _original(self, path: Path) -> Path:
        if not path.is_absolute():  # after -ffile-prefix-map, or from a library built elsewhere
            tail = Path(*(part for part in path.parts if part != ".."))
            path = self._directory / tail if (self._directory / tail).is_file() else path
        real = Path(os.path.realpath(path)) if path.is_absolute() else path
        for copy, origin in self._copies.items():
            for spelling in (real, Path(os.path.normpath(path))):
                if not spelling.is_relative_to(copy):
                    continue
                original = origin / spelling.relative_to(copy)
                if original.is_file():
                    return original
        return real

    def _shown(self, path: Path) -> str:
        if not path.is_relative_to(self._directory):
            return str(path)
        return path.relative_to(self._directory).as_posix()

    def _is_own(self, path: Path, module: str) -> bool:
        if _LIBRARY.search(self._shown(path)) or not path.is_absolute() or not path.is_file():
            return False
        if path.is_relative_to(self._directory) or path.is_relative_to(self._build_dir):
            return True
        return self.is_built(module) and not _SYSTEM.match(str(path)) and not str(path).startswith("/usr/src/")

    def _in_cython(self, frame: Frame, generated: Path) -> Frame:
        """Map a frame in generated C to its Cython source, by the comment that Cython puts before each statement."""
        function = cython_function(frame.function)
        if not function:
            return replace(frame, file=self._shown(generated))
        for text in reversed(_read_lines(generated)[: frame.line]):
            if mark := _CYTHON_MARK.match(text):
                source = self._find(mark[1], generated)
                own = source is not None and self._is_own(source, frame.module)
                return Frame(
                    frame.module, frame.offset, function, self._shown(source or Path(mark[1])), int(mark[2]), own
                )
        return replace(frame, file=self._shown(generated))

    def _find(self, name: str, generated: Path) -> Path | None:
        nearby = (self._original(generated.with_name(Path(name).name)), self._directory / name)
        return next((path for path in nearby if path.is_file()), None) or _search(self._directory, name)


@lru_cache(maxsize=256)
def _search(directory: Path, name: str) -> Path | None:
    for folder, subfolders, _ in os.walk(directory):
        subfolders[:] = sorted(sub for sub in subfolders if not sub.startswith(".") and sub != "site-packages")
        path = Path(folder, name)
        if path.is_file():
            return path
    return None


def _read_lines(path: Path) -> tuple[str, ...]:
    try:
        status = path.stat()
        return _lines_of(path, status.st_mtime_ns) if status.st_size < SOURCE_LIMIT else ()
    except OSError:
        return ()


@lru_cache(maxsize=32)
def _lines_of(path: Path, _modified: int) -> tuple[str, ...]:
    return tuple(path.read_text(encoding="utf-8-sig", errors="replace").removesuffix("\n").split("\n"))
