"""What every build starts from: a toolchain, a tree, and an environment that injects the flags."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from sanrig.build.compiling_tests import note_compilers
from sanrig.build.injection import inside_install, launchers
from sanrig.build.injection.linked import linked_arguments, linked_key
from sanrig.build.interpreter import Interpreter, find_interpreter
from sanrig.build.inventory import candidates, take_inventory
from sanrig.build.project import Project
from sanrig.build.result import Build
from sanrig.build.shared_cache import shared_folder
from sanrig.build.sources.copy import SourceCopy
from sanrig.build.sources.places import origins, redirected
from sanrig.build.tree import Tree
from sanrig.checkers import default_compiler, flag_set
from sanrig.core import files, owned
from sanrig.core.errors import CannotVouch, UsageError
from sanrig.core.events import Emit
from sanrig.core.frozen import frozen
from sanrig.core.platforms import HOST
from sanrig.core.process.resources import usable_cores
from sanrig.core.profile import Profile
from sanrig.inside.protocol import Host
from sanrig.settings import Request
from sanrig.toolchain import Toolchain, detect
from sanrig.toolchain.runtimes import NATIVE_C_LIBRARY

TREE_VERSION = 2
_CONFIGURE_VARIABLES = ("CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "LIBS", "CMAKE_PREFIX_PATH", "PKG_CONFIG_PATH")


def cache_dir(request: Request) -> Path:
    """Return the cache folder that all the trees of a build folder share."""
    return owned.claim(request.build_dir / "sanrig-cache")


def choose_toolchain(request: Request, cache: Path, profile: Profile | None = None) -> Toolchain:
    settings = request.settings
    if settings.toolchain:
        from sanrig.build.cross import toolchain_from_file

        return toolchain_from_file(settings.toolchain, settings.arch, cache)
    if forced := files.recall(cache / "forced-compilers.json", _forced_key(request)):
        return detect(forced.get("C"), forced.get("CXX"), settings.arch, shared_folder(cache))
    cc, cxx = (
        settings.defines.get(f"CMAKE_{language}_COMPILER") or os.environ.get(variable)
        for language, variable in (("C", "CC"), ("CXX", "CXX"))
    )
    if profile and not (cc or cxx):
        cc = default_compiler(profile)
    return detect(cc, cxx, settings.arch, shared_folder(cache))


def _forced_key(request: Request) -> str:
    root = request.settings.root or request.directory
    names = ("CMakeLists.txt", "CMakePresets.json", "Makefile", "makefile", "GNUmakefile")
    return files.digest(request.settings.preset, os.environ.get("CC"), [files.signature(root / name) for name in names])


class OtherCompiler(Exception):
    """The project chose compilers of its own. `choose_toolchain` now knows them."""


@frozen
class Workspace:
    """What a build system is given to build one profile."""

    request: Request
    project: Project
    profile: Profile
    toolchain: Toolchain
    interpreter: Interpreter | None
    tree: Tree
    env: Mapping[str, str]  # of every step of the build
    is_for_tests: bool = False  # they run right after the build

    @property
    def emit(self) -> Emit:
        return self.tree.emit

    @property
    def jobs(self) -> int:
        return self.request.settings.jobs or usable_cores()

    @property
    def defines(self) -> dict[str, str]:
        """Return the options that the user and the profile give."""
        settings = self.request.settings
        for_cuda = settings.cuda_defines if settings.cuda or self.profile.cuda else {}
        return for_cuda | self.profile.defines | settings.defines

    @property
    def variables(self) -> list[str | None]:
        """Return the values of the environment variables that a configure step reads."""
        return [self.env.get(name) for name in _CONFIGURE_VARIABLES]

    def require_plain_compilers(self, system: str) -> None:
        """Refuse what cannot work with a build system that gets sanrig's flags only through CC, CXX and PATH."""
        settings = self.request.settings
        if settings.toolchain or settings.preset:
            message = f"--toolchain and --preset are for CMake, and this project is built with {system}."
            raise UsageError(message, "Name the compilers with CC and CXX.")
        if not HOST.has_shell_scripts:
            raise CannotVouch(
                f"On Windows, sanrig cannot add its flags to a build with {system}.", "Use CMake, or WSL."
            )

    def inventory(self, outside: Iterable[Path] = ()) -> Build:
        """List the binaries in the build system's folder, and those that it wrote `outside`."""
        outputs = (path for path in (*candidates(self.tree.native), *outside) if not self._is_compiler_dll(path))
        artifacts = take_inventory(outputs, self.tree.state("inventory"))
        return Build(self.project, self.profile, self.toolchain, self.tree, artifacts)

    def source_copy(self) -> SourceCopy:
        return SourceCopy(self.tree, self.project, self.request.settings.build_command)

    def restart_with_compilers(self, compilers: dict[str, str]) -> None:
        """Start again with the project's own compilers, given by language, unless that has been tried."""
        cache, key = cache_dir(self.request) / "forced-compilers.json", _forced_key(self.request)
        if compilers and not self.toolchain.file and files.recall(cache, key) != compilers:
            files.remember(cache, key, compilers)
            raise OtherCompiler

    def _is_compiler_dll(self, path: Path) -> bool:
        """Return whether the file is a copy of one of the compiler's DLLs, which Windows programs keep beside them."""
        if not self.toolchain.platform.uses_dlls:
            return False
        return path.name in (*NATIVE_C_LIBRARY, *map(os.path.basename, self.toolchain.libraries.values()))


def open_workspace(
    request: Request, project: Project, profile: Profile, toolchain: Toolchain, needs_python: bool, emit: Emit
) -> Workspace:
    interpreter = None
    if needs_python or request.settings.python:
        interpreter = find_interpreter(request.settings.python, cache_dir(request))
    flags = flag_set(profile, toolchain)
    parts = (
        profile.name,
        toolchain.label,
        interpreter.label if interpreter else "",
        "coverage" if profile.coverage else "",
        "pools" if profile.pools else "",
    )
    injected = launchers.policy(flags), linked_key(profile, toolchain, interpreter)
    key = files.digest(TREE_VERSION, project.kind, project.root, toolchain.identity, injected, interpreter)
    tree = Tree.open(request.build_dir / "-".join(filter(None, parts)), key, profile.name, emit)
    inside_install.copy_python_code(tree)
    if not (tree.inside / "host.json").exists():
        inside_install.write_host(tree, host_settings(profile, toolchain))
    objects = linked_arguments(tree, profile, toolchain, interpreter)
    library_objects = linked_arguments(tree, profile, toolchain, interpreter, in_library=True)
    env = launchers.inject(tree, toolchain, flags, request.settings.ccache, objects, library_objects)
    if project.is_built_in_a_copy:
        copies = {tree.native / name: path for name, path in origins(project, request.settings.build_command).items()}
        env = redirected(env, copies, tree.path)
    note_compilers(tree, env)
    return Workspace(request, project, profile, toolchain, interpreter, tree, env)


def host_settings(profile: Profile, toolchain: Toolchain) -> Host:
    """Return what `inside/bootstrap.py` needs to start a Python that can load this build's code."""
    runtime = toolchain.runtime(profile.sanitizers)
    if toolchain.platform.uses_dlls:  # see `environment.windows_python`
        return Host(dll_folders=toolchain.dll_folders, has_own_python=bool(runtime))
    runtimes = [runtime] if runtime else []
    undefined = toolchain.libraries.get("undefined") if "undefined" in profile.sanitizers else None
    if undefined and (toolchain.family == "gcc" or not runtime):  # clang's ASan and TSan contain it
        runtimes.append(undefined)
    # Without libstdc++, the runtime finds no __cxa_throw to pass the first C++ exception on to.
    preload = [runtime, *filter(None, [toolchain.libraries.get("c++")])] if runtime else []
    return Host(preload=preload, runtimes=runtimes, is_64_bit=toolchain.machine != "x86")
