"""Writes an archive of the parts of a build that its tests need."""

import filecmp
import os
import re
import sysconfig
from collections.abc import Collection, Iterator
from pathlib import Path

from sanrig.archive import container, private_files
from sanrig.archive.manifest import LeftOut, Manifest, PackedWheel, helpers_version
from sanrig.archive.places import places, spellings
from sanrig.build import freshness
from sanrig.build.injection import inside_install
from sanrig.build.result import Build
from sanrig.build.sources import code_files
from sanrig.build.sources.code_files import checksum
from sanrig.build.sources.copier import walk
from sanrig.build.sources.repository import listed_files, top_of
from sanrig.build.systems.package.wheel_inputs import INPUTS_VERSION, WheelInputs
from sanrig.checkers import CHECKERS
from sanrig.core import files
from sanrig.core.errors import CannotVouch
from sanrig.core.masking import is_dotenv
from sanrig.core.platforms import Platform
from sanrig.proof.probe_program import build_probe
from sanrig.settings import Request

RUNTIME = "runtime"
PROBE = "probe/program"  # with deliberate bugs, to show that the sanitizer works on the machine that tests
_FOLDERS = ("native", "env", "inside", "bin", "pycache")
_INTERMEDIATE = re.compile(r"(^|/)(CMakeFiles/|build/temp\.|[^/]+\.p/).*\.(o|obj|d|gch|pch)$|/\.ninja_deps$")
_NOT_SOURCES = {".git", ".sanrig", "site-packages", "sanrig-cache"}


def pack(request: Request, build: Build, path: Path) -> None:
    tree = build.tree.path
    _prepare(build)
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
    members |= _links_to_outside_binaries(strays) | {
        entry.relative_to(tree).as_posix(): entry for entry in _own_files(build)
    }
    wanted = request.settings.archive_include
    private = private_files.left_out(build, members, wanted)
    left_out = {name: LeftOut(original, members.pop(name).stat().st_mtime_ns) for name, original in private.items()}
    manifest = _manifest(request, build, strays, runtimes, links, left_out)
    container.write(path, manifest, private_files.without_secrets(build, members, wanted))


def _prepare(build: Build) -> None:
    """Compile and generate now whatever a test run would."""
    inside_install.preload_library(build.tree, build.toolchain)
    if build.profile.pools:
        inside_install.pools_library(build.tree, build.toolchain)
    if build.installed and build.interpreter and build.profile.finds_leaks:
        inside_install.leak_module_obstacle(build.tree, build.toolchain, build.interpreter)
    if (build.profile.checkers and not build.profile.cuda) or build.toolchain.arch:
        program = probe_in(build.tree.path, build.toolchain.platform)
        program.parent.mkdir(exist_ok=True)
        if problem := build_probe(build.profile, build.toolchain, program):
            raise CannotVouch(problem.message, problem.hint)


def probe_in(tree: Path, platform: Platform) -> Path:
    return (tree / PROBE).with_suffix(platform.program_suffix)


def _own_files(build: Build) -> list[Path]:
    tree = build.tree
    states = (tree.state(library.stem) for library in tree.inside.glob("*.so"))
    wanted = (
        tree.path / "policy.json",
        tree.state("objects"),
        tree.state("uses-make"),
        probe_in(tree.path, build.toolchain.platform),
        *states,
    )
    return [path for path in wanted if path.is_file()]


def _walk(top: Path, archive: Path) -> Iterator[Path]:
    for parent, subfolders, names in os.walk(top, followlinks=top.name == "pycache"):  # which links to shared bytecode
        subfolders[:] = sorted(name for name in subfolders if name != ".git")
        entries = (Path(parent, name) for name in (*subfolders, *sorted(names)))
        yield from (entry for entry in entries if entry != archive and entry.name != ".git")


def _is_needed(name: str, entry: Path) -> bool:
    if _INTERMEDIATE.search(name) or (name.startswith("pycache/") and "/build-env/" in name):
        return False
    if entry.is_symlink():  # uv may link a package's files to its cache
        return name.startswith("env/") and "/site-packages/" in name and entry.is_file()
    return entry.is_file() or entry.is_dir()


def _links_to_outside_binaries(strays: dict[str, str]) -> dict[str, Path]:
    """Return the links to binaries outside the tree, because a library is loaded by the name of such a link."""
    return {
        f"{name.rpartition('/')[0]}/{link.name}": link
        for file, name in strays.items()
        for link in Path(file).parent.iterdir()
        if link.is_symlink() and link.resolve() == Path(file)
    }


def _runtimes(build: Build) -> dict[str, str]:
    """Return each runtime's name in the archive. It is the one the loader asks for: libasan.so.8, not .so.8.0.0."""
    toolchain, sanitizers = build.toolchain, build.profile.sanitizers
    others = CHECKERS.keys() - set(sanitizers)
    return {
        key: f"{RUNTIME}/" + re.sub(r"(\.so\.\d+)[\d.]*$", r"\1", os.path.basename(path))
        for key, path in toolchain.libraries.items()
        if key not in others or path == toolchain.runtime(sanitizers)
    }


def _manifest(
    request: Request,
    build: Build,
    strays: dict[str, str],
    runtimes: dict[str, str],
    links: dict[str, str],
    left_out: dict[str, LeftOut],
) -> Manifest:
    installed, settings = build.installed, request.settings
    binaries = tuple(str(artifact.path) for artifact in installed.artifacts) if installed else ()
    sources = dict(_checksums(build, {file.path for file in left_out.values()}))
    return Manifest(
        helpers=helpers_version(),
        host=host_name(),
        kind=build.project.kind,
        profile=build.profile.name,
        tree=build.tree.path.name,
        toolchain=build.toolchain,
        cuda=settings.cuda,
        python=build.interpreter.label if build.interpreter else "",
        places=spellings(places(build.project, request.build_dir, build.interpreter)),
        strays=strays,
        runtimes=runtimes,
        links=links,
        copies={str(copy): str(origin) for copy, origin in build.copies.items()},
        sources=sources,
        required=_required(build, sources),
        left_out=left_out,
        package=PackedWheel(str(installed.wheel), installed.packages, binaries) if installed else None,
        has_accounting=True,
        preset=settings.preset,
        build_command=settings.build_command,
        test_command=settings.test_command,
    )


def host_name() -> str:
    """Return the platform's name, without macOS's version."""
    return re.sub(r"-[\d.]+-", "-", sysconfig.get_platform())


def _checksums(build: Build, private: Collection[str] = ()) -> Iterator[tuple[str, int]]:
    """Yield checksums of the files that were compiled, installed or packed.

    Other tests and data are read from the other checkout.
    """
    directory = build.project.directory
    packages = [origin for copy, origin in build.copies.items() if "site-packages" in copy.parts]
    paths = _inputs(build)
    for path in walk(directory):
        is_installed = path.suffix == ".py" and any(map(path.is_relative_to, packages))
        is_packed = _has_copy(path, build) and path.relative_to(directory).as_posix() not in private
        if code_files.is_code(path.name) or is_installed or is_packed:
            paths.add(path)
    for path in sorted(filter(Path.is_file, paths)):
        yield Path(os.path.relpath(path, directory)).as_posix(), checksum(path)


def _inputs(build: Build) -> set[Path]:
    """Return the files of the checkout that the build is known to have read, whatever their names."""
    directory = build.project.directory
    wheel = WheelInputs(**files.recall(build.tree.state("wheel"), INPUTS_VERSION) or {})
    tops = [top_of(directory) or directory, build.project.root, *build.copies.values()]
    found = set()
    for path in {Path(os.path.realpath(name)) for name in (*freshness.inputs(build.tree), *wheel.read)}:
        copy = next((copy for copy in build.copies if path.is_relative_to(copy)), None)
        if not copy and path.is_relative_to(build.tree.path.resolve()):
            continue
        if copy:
            original = build.copies[copy] / path.relative_to(copy)
            if not (original.is_file() and path.is_file() and filecmp.cmp(original, path)):
                continue  # the build made it
            path = original
        if any(map(path.is_relative_to, tops)) and not _NOT_SOURCES.intersection(path.parts):
            found.add(path)
    return {path for path in found if not is_dotenv(path) and path.suffix not in (".o", ".a", ".so")}


def _required(build: Build, sources: Collection[str]) -> tuple[str, ...]:
    """Return the code files that every checkout has. Others may be absent, because a build has generated them."""
    directory, sources = build.project.directory, list(filter(code_files.is_code, sources))
    if tracked := listed_files(directory):
        return tuple(name for name in sources if name in tracked)
    first_build = build.tree.state("tree").stat().st_mtime_ns
    own = code_files.own_files(directory)
    return tuple(name for name in sources if name in own and (directory / name).stat().st_mtime_ns < first_build)


def _has_copy(path: Path, build: Build) -> bool:
    """Return whether the build folder has a copy of the file. The tests then read that, not the other checkout's."""
    native = build.tree.native.resolve()
    pairs = ((copy, origin) for copy, origin in build.copies.items() if copy.is_relative_to(native))
    copies = (copy / path.relative_to(origin) for copy, origin in pairs if path.is_relative_to(origin))
    return not path.name.startswith(("sanrig", ".")) and any(copy.is_file() for copy in copies)
