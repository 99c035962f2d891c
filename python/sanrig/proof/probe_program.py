"""Builds the program with deliberate bugs, with the flags that the project will get."""

from dataclasses import replace
from pathlib import Path

from sanrig.build.injection.launchers import policy
from sanrig.build.tree import first_error
from sanrig.checkers import flag_set
from sanrig.core.model import Problem
from sanrig.core.process import Command, capture
from sanrig.core.profile import Profile
from sanrig.inside.launcher.main import rewritten_for
from sanrig.toolchain import Toolchain

SOURCE = Path(__file__).with_name("probe.c")


def lacking_runtime(profile: Profile, toolchain: Toolchain) -> Problem | None:
    if toolchain.platform.uses_dlls and "address" in profile.sanitizers and "address" not in toolchain.libraries:
        hint = "Install Visual Studio's AddressSanitizer component, or give clang the folder of compiler-rt with -B."
        return Problem(f"{toolchain.cc[0]} has no clang_rt.asan_dynamic DLL.", hint)
    return None


def build_probe(profile: Profile, toolchain: Toolchain, program: Path) -> Problem | None:
    rules = policy(flag_set(replace(profile, coverage=False, pools=False), toolchain), toolchain)
    for arguments in _steps(toolchain, program):
        argv = (*toolchain.cc, *rewritten_for(toolchain.cc[0], arguments, rules))
        done = capture(Command(argv, program.parent))
        if done.returncode:
            error = first_error(done.stderr + done.stdout, 4)
            message = f"{toolchain.cc[0]} cannot build a program for profile {profile.name}:\n{error}"
            return Problem(message, _install_hint(profile, toolchain))
    return None


def build_with(argv: tuple[str, ...], folder: Path) -> Problem | None:
    """Build a probe that has its own command."""
    done = capture(Command(argv, folder))
    if not done.returncode:
        return None
    message = f"{argv[0]} cannot build a program:\n{first_error(done.stderr + done.stdout, 4)}"
    return Problem(message, "Set CXX to a compiler that it supports.")


def _steps(toolchain: Toolchain, program: Path) -> list[list[str]]:
    if toolchain.is_msvc_like:
        return [["/nologo", "/MD", f"/Tc{SOURCE}", f"/Fe{program}", "/link", *toolchain.link_flags]]
    if toolchain.platform.uses_dlls:  # a runtime that was built for MSVC is linked without -fsanitize
        return [["-c", str(SOURCE), "-o", "probe.o"], ["probe.o", "-o", str(program), *toolchain.link_flags]]
    return [[str(SOURCE), "-pthread", "-o", str(program), *toolchain.link_flags]]


def _install_hint(profile: Profile, toolchain: Toolchain) -> str:
    if not toolchain.platform.runs_own_code or toolchain.file:
        return (
            f"Check that the compiler has its libraries for {toolchain.system} {toolchain.machine}, and this profile's."
        )
    if toolchain.arch and "thread" in profile.sanitizers:
        return "ThreadSanitizer needs a 64-bit build."
    major = toolchain.version.partition(".")[0]
    packages = [f"libclang-rt-{major}-dev" if toolchain.family == "clang" else f"libgcc-{major}-dev"]
    if not profile.sanitizers:
        packages.clear()
    if toolchain.arch:
        packages.append("g++-multilib")
    return f"Install {' and '.join(packages)} (Debian's names; Fedora has libasan, libubsan, libtsan and compiler-rt)."
