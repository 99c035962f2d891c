"""The registry of build systems. It lies here because their names are the choices of the `kind` setting."""

from typing import TYPE_CHECKING, Literal

# Each module has a `KIND`, and is imported when it is first needed. Where a folder has the files of several, the first
# wins.
BUILD_SYSTEMS = {
    "package": "sanrig.build.systems.package.system",
    "cmake": "sanrig.build.systems.cmake.system",
    "meson": "sanrig.build.systems.meson",
    "autotools": "sanrig.build.systems.autotools",
    "make": "sanrig.build.systems.make.system",
    "command": "sanrig.build.systems.command",
}

if TYPE_CHECKING:
    KindName = str
else:
    KindName = Literal[tuple(BUILD_SYSTEMS)]
