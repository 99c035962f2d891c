"""Lists a project's source code, so that two machines can tell whether they have the same."""

import re
import zlib
from pathlib import Path

from sanrig.build.sources.copier import walk
from sanrig.build.sources.repository import listed_files
from sanrig.core import files

_CODE = re.compile(
    r".*\.(c|cc|cpp|cxx|c\+\+|C|cppm|ixx|m|mm|h|hh|hpp|hxx|inl|inc|ipp|tcc|tpp|cu|cuh|pyx|pxd|pxi|rs|[sS]|asm|[fF](90)?)"
    r"|.*\.(def|y|l|proto|cmake|mk)|CMakeLists\.txt|meson\.build|meson[._]options(\.txt)?|Makefile\.am|configure\.ac"
    r"|setup\.py|Cargo\.toml"
)


def checksum(path: Path) -> int:
    """Return a file's checksum without regard to line ends, in which two checkouts may differ."""
    return zlib.crc32(path.read_bytes().replace(b"\r\n", b"\n"))


def own_files(directory: Path) -> set[str]:
    """Return the names that `walk` finds and git does not ignore. A submodule's files are not among them."""
    names = {path.relative_to(directory).as_posix() for path in walk(directory) if path.is_file()}
    listed = listed_files(directory, "--cached", "--others", "--exclude-standard")
    return names & listed if listed else names


def sources_digest(directory: Path) -> str:
    """Return a digest of the project's code and its Python tests."""
    names = sorted(name for name in own_files(directory) if is_code(name) or name.endswith(".py"))
    return files.digest([(name, checksum(directory / name)) for name in names])


def is_code(name: str) -> bool:
    return _CODE.fullmatch(name.rpartition("/")[2]) is not None
