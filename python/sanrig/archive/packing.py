"""Chooses what of a build its tests need."""

import os
import re
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from sanrig import files
from sanrig.archive import container
from sanrig.archive.manifest import Manifest, Package, checksum, helpers_version
from sanrig.archive.places import places, spellings
from sanrig.errors import CannotVouch
from sanrig.host.building import build_probe
from sanrig.project import inside_install
from sanrig.project.build import Build
from sanrig.project.interpreter import Interpreter
from sanrig.settings import Request

RUNTIME = "runtime"
PROBE = "probe/program"  # with deliberate bugs, to show that the sanitizer works on the machine that tests
_FOLDERS = ("native", "env", "inside", "bin", "pycache")
_INTERMEDIATE = re.compile(r"(^|/)(CMakeFiles/|build/temp\.|[^/]+\.p/).*\.(o|obj|d|gch|pch)$|/\.ninja_deps$")
_CODE = re.compile(
    r".*\.(c|cc|cpp|cxx|c\+\+|C|cppm|ixx|m|mm|h|hh|hpp|hxx|inl|inc|ipp|tcc|tpp|cu|cuh|pyx|pxd|pxi|rs|[sS]|asm|[fF](90)?)"
    r"|CMakeLists\.txt|meson\.build|Makefile\.am|configure\.ac"
)


def pack(request: Request, interpreter: Interpreter | None, build: Build, path: Path) -> None:
    tree = build.tree.path
    _prepare(interpreter, build)
    # A build in a copy of the sources generates some there, and reports show their lines.
    copies = (tree / copy.relative_to(tree.resolve()) for copy in build.copies if copy.is_relative_to(tree.resolve()))
    folders = (*(tree / name for name in _FOLDERS), *copies)
    found = {entry.relative_to(tree).as_posix(): entry for folder in folders for entry in _walk(folder, path)}
    members = {name: entry for name, entry in found.items() if _is_needed(name, entry)}
    links = {
        name: os.readlink(entry) for name, entry in found.items() if name.startswith("native/") and entry.is_symlink()
    }
    outside = (artifact.path for artifact in build.artifacts if not artifact.path.is_relative_to(tree.resolve()))
    strays = {str(file): f"outside/{files.digest(file.parent)}/{file.name}" for file in outside}
    runtimes = _runtimes(build)
    members |= {name: Path(file) for file, name in strays.items()}
    members |= {name: Path(build.toolchain.libraries[key]) for key, name in runtimes.items()}
    members |= _beside_strays(strays) | {entry.relative_to(tree).as_posix(): entry for entry in _own_files(build)}
    container.write(path, _manifest(request, interpreter, build, strays, runtimes, links), members)


def _prepare(interpreter: Interpreter | None, build: Build) -> None:
    """Whatever a test run would compile or generate."""
    inside_install.preload_library(build.tree, build.toolchain)
    if build.installed and interpreter and build.profile.finds_leaks:
        inside_install.leak_module_obstacle(build.tree, build.toolchain, interpreter)
    if (build.profile.checkers and not build.profile.cuda) or build.toolchain.arch:
        program = probe_in(build.tree.path, build.toolchain.system)
        program.parent.mkdir(exist_ok=True)
        if problem := build_probe(build.profile, build.toolchain, program):
            raise CannotVouch(problem.message, problem.hint)


def probe_in(tree: Path, system: str) -> Path:
    return (tree / PROBE).with_suffix(".exe" if system == "windows" else "")


def _own_files(build: Build) -> list[Path]:
    tree = build.tree
    states = (tree.state(library.stem) for library in tree.inside.glob("*.so"))
    wanted = (
        tree.path / "policy.json",
        tree.state("objects"),
        tree.state("uses-make"),
        probe_in(tree.path, build.toolchain.system),
        *states,
    )
    return [path for path in wanted if path.is_file()]


def _walk(top: Path, archive: Path) -> Iterator[Path]:
    for parent, subfolders, names in os.walk(top):
        subfolders[:] = sorted(name for name in subfolders if name != ".git")
        entries = (Path(parent, name) for name in (*subfolders, *sorted(names)))
        yield from (entry for entry in entries if entry != archive)


def _is_needed(name: str, entry: Path) -> bool:
    if _INTERMEDIATE.search(name) or (name.startswith("pycache/") and "/build-env/" in name):
        return False
    if entry.is_symlink():  # uv may link a package's files to its cache
        return name.startswith("env/") and "/site-packages/" in name and entry.is_file()
    return entry.is_file() or entry.is_dir()


def _beside_strays(strays: dict[str, str]) -> dict[str, Path]:
    """A library is loaded by the name of a link to it."""
    return {
        f"{name.rpartition('/')[0]}/{link.name}": link
        for file, name in strays.items()
        for link in Path(file).parent.iterdir()
        if link.is_symlink() and link.resolve() == Path(file)
    }


def _runtimes(build: Build) -> dict[str, str]:
    """Each under the name that the loader asks for: libasan.so.8, and not libasan.so.8.0.0."""
    toolchain, sanitizers = build.toolchain, build.profile.sanitizers
    others = {"address", "thread", "leak", "undefined"} - set(sanitizers)
    return {
        key: f"{RUNTIME}/" + re.sub(r"(\.so\.\d+)[\d.]*$", r"\1", os.path.basename(path))
        for key, path in toolchain.libraries.items()
        if key not in others or path == toolchain.runtime(sanitizers)
    }


def _manifest(
    request: Request,
    interpreter: Interpreter | None,
    build: Build,
    strays: dict[str, str],
    runtimes: dict[str, str],
    links: dict[str, str],
) -> Manifest:
    installed, settings = build.installed, request.settings
    binaries = tuple(str(artifact.path) for artifact in installed.artifacts) if installed else ()
    return Manifest(
        helpers=helpers_version(),
        host=host_name(),
        kind=build.project.kind,
        profile=build.profile.name,
        tree=build.tree.path.name,
        toolchain=build.toolchain,
        cuda=settings.cuda,
        python=interpreter.label if interpreter else "",
        places=spellings(places(build.project, request.build_dir, interpreter)),
        strays=strays,
        runtimes=runtimes,
        links=links,
        copies={str(copy): str(origin) for copy, origin in build.copies.items()},
        sources=dict(_checksums(build)),
        package=Package(str(installed.wheel), installed.packages, binaries) if installed else None,
        has_accounting=True,
        preset=settings.preset,
        build_command=settings.build_command,
        test_command=settings.test_command,
    )


def host_name() -> str:
    """Without macOS's version."""
    return re.sub(r"-[\d.]+-", "-", sysconfig.get_platform())


def _checksums(build: Build) -> Iterator[tuple[str, int]]:
    """Of the files that were compiled or installed. Tests and their data are read from the other checkout."""
    directory = build.project.directory
    packages = [origin for copy, origin in build.copies.items() if "site-packages" in copy.parts]
    for parent, subfolders, names in os.walk(directory):
        subfolders[:] = sorted(name for name in subfolders if not _is_generated(Path(parent, name)))
        is_installed = any(Path(parent).is_relative_to(package) for package in packages)
        for path in (Path(parent, name) for name in sorted(names)):
            is_packed = _CODE.fullmatch(path.name) or (is_installed and path.suffix == ".py") or _has_copy(path, build)
            if is_packed and path.is_file():
                yield path.relative_to(directory).as_posix(), checksum(path)


def _has_copy(path: Path, build: Build) -> bool:
    """Then the tests read that copy, and not the other checkout."""
    native = build.tree.native.resolve()
    pairs = ((copy, origin) for copy, origin in build.copies.items() if copy.is_relative_to(native))
    copies = (copy / path.relative_to(origin) for copy, origin in pairs if path.is_relative_to(origin))
    return not path.name.startswith(("sanrig", ".")) and any(copy.is_file() for copy in copies)


def _is_generated(folder: Path) -> bool:
    marks = ("pyvenv.cfg", "CMakeCache.txt", "CACHEDIR.TAG", files.MARKER)
    return folder.name.startswith(".") or any((folder / name).exists() for name in marks)
