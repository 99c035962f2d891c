"""What is known about the compilers of one build."""

import os
from dataclasses import field
from pathlib import Path

from sanrig.core.frozen import frozen
from sanrig.core.platforms import HOST, PLATFORMS, Loader, Platform
from sanrig.core.profile import Profile


@frozen
class Toolchain:
    family: str  # names the flag table: gcc, clang, clang-cl or msvc
    version: str
    system: str  # where the programs run: linux, darwin or windows
    machine: str  # x86_64, x86, aarch64, or other
    cc: tuple[str, ...] = ("cc",)
    cxx: tuple[str, ...] = ("c++",)
    libraries: dict[str, str] = field(default_factory=dict)  # shared runtimes by sanitizer, "c++", and MinGW's
    arch: str | None = None  # set when the compiler has to be told
    file: str | None = None  # a CMake toolchain file
    identity: str = ""  # changes whenever a compiler does
    link_flags: tuple[str, ...] = ()  # those of the toolchain file
    emulator: tuple[str, ...] = ()  # the command that runs a program of another system
    emulator_env: dict[str, str] = field(default_factory=dict)

    @property
    def platform(self) -> Platform:
        return PLATFORMS[self.system]

    @property
    def is_cross(self) -> bool:
        return self.platform is not HOST

    @property
    def loader(self) -> Loader:
        if not self.uses_wine:
            return self.platform.loader
        return self.platform.loader._replace(search="WINEPATH")

    @property
    def is_msvc_like(self) -> bool:
        return self.family in ("msvc", "clang-cl")

    @property
    def uses_wine(self) -> bool:
        return self.platform.uses_dlls and any("wine" in Path(word).name for word in self.emulator)

    @property
    def dll_folders(self) -> list[str]:
        """Where the compiler keeps the DLLs that its programs need. Windows has no RPATH to say so."""
        if not self.platform.uses_dlls:
            return []
        return list(dict.fromkeys(map(os.path.dirname, self.libraries.values())))

    @property
    def label(self) -> str:
        """A short name that tells this toolchain's build trees from the others."""
        parts = (f"{self.family}{self.version.split('.')[0]}", self.arch, self.file and Path(self.file).stem)
        return "-".join(filter(None, parts))

    @property
    def c_command(self) -> tuple[str, ...]:
        """The command that compiles C for the target."""
        return (*self.cc, "-m32") if self.arch == "x86" and self.family != "msvc" else self.cc

    def patches_c_library(self, profile: Profile) -> bool:
        """Whether ASan runs under Wine. It then needs Microsoft's C library, and gigabytes for each process."""
        return self.uses_wine and "address" in profile.sanitizers

    def runtime(self, sanitizers: tuple[str, ...]) -> str | None:
        """Return the library that must come first in a process that uses these sanitizers."""
        if "leak" in sanitizers and "leak" not in self.libraries:
            return self.libraries.get("address")  # clang's LSan is only static, but ASan contains it
        return next((self.libraries.get(name) for name in ("address", "thread", "leak") if name in sanitizers), None)
