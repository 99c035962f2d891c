"""`sanrig test --archive`: the stages before the tests, for a build that another machine made."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from sanrig.archive import packing
from sanrig.archive.container import read_manifest
from sanrig.archive.manifest import Manifest
from sanrig.archive.packing import RUNTIME, host_name, probe_in
from sanrig.archive.unpacking import Unpacker, carried_toolchain
from sanrig.build.result import Build
from sanrig.build.search.identify import identify
from sanrig.build.sources.code_files import checksum, is_code, own_files
from sanrig.core.errors import CannotVouch, UsageError
from sanrig.core.events import Emit, Unchecked
from sanrig.environment import RunEnv, bare_environment
from sanrig.environment.run_env import EnvVariable
from sanrig.environment.setup import suppression_rules
from sanrig.findings.from_reports import FindingBuilder
from sanrig.findings.sources import Sources
from sanrig.findings.symbols.symbolizer import Symbolizer
from sanrig.settings import Request
from sanrig.stages import preparation
from sanrig.stages.discovery import registered_suites

_NAMED = 8
_FROM_OLDER_SANRIG = (
    "Leaks in programs that end with _exit, and reports of programs that lose their environment:"
    " an older sanrig made the archive."
)


def prepare(request: Request, archive: Path, emit: Emit) -> preparation.Prepared:
    """Unpack and verify an archive's build. The archive decides the profile and the kind of project."""
    manifest = read_manifest(archive)
    request = _adopted(request, manifest, archive)
    _check_sources(manifest, request.directory, archive)
    project, (profile,) = identify(request.directory, request.settings), request.profiles
    toolchain = carried_toolchain(manifest, request.build_dir)
    unpacker = Unpacker(request, project, profile, toolchain, emit, manifest, archive)
    unpacker.build()
    if not manifest.has_accounting and profile.sanitizers and toolchain.platform.runs_own_code:
        emit(Unchecked(profile.name, _FROM_OLDER_SANRIG))
    if absent := _absent_private_files(manifest, request.directory):
        emit(Unchecked(profile.name, absent))
    bare = _with_libraries(bare_environment(profile, toolchain, request.settings), unpacker)
    bare = preparation.probed(bare, request, emit, probe_in(unpacker.tree.path, toolchain.platform))
    build = replace(unpacker.result(), interpreter=unpacker.interpreter, tool_env=unpacker.env)
    prepared = preparation.verified(request, build, bare)
    tree = unpacker.tree.path.resolve()
    sources = _UnpackedSources(project.directory, request.build_dir, build.copies, tree / RUNTIME)
    # Patched binaries keep their build ids, so their symbols cannot share the usual cache.
    finding_builder = FindingBuilder(Symbolizer(tree / "symbols"), sources, suppression_rules(bare, request.settings))
    return replace(prepared, env=_with_libraries(prepared.env, unpacker), finding_builder=finding_builder)


def pack(request: Request, build: Build, archive: Path) -> None:
    registered_suites(build, request.settings)  # CTest lists some tests by running their programs, and keeps the list
    packing.pack(request, build, archive)


def _adopted(request: Request, manifest: Manifest, archive: Path) -> Request:
    if manifest.host != host_name():
        raise CannotVouch(
            f"{archive} was built on {manifest.host}, and this is {host_name()}.", f"Test it on {manifest.host}."
        )
    if "profiles" in request.options and [profile.name for profile in request.profiles] != [manifest.profile]:
        raise UsageError(f"{archive} holds only profile {manifest.profile}.", "Leave out -p.")
    settings = replace(
        request.settings,
        profiles=(manifest.profile,),
        kind=manifest.kind,
        cuda=manifest.cuda,
        build_command=manifest.build_command,
        preset=manifest.preset or request.settings.preset,
        test_command=request.settings.test_command or manifest.test_command,
    )
    return replace(request, settings=settings)


def _check_sources(manifest: Manifest, directory: Path, archive: Path) -> None:
    if why := next(_differences(manifest, directory), None):
        message = f"{archive} was built from other sources than those in {directory}: {why}."
        raise CannotVouch(message, "Check out the commit that it was built from, or build it again.")


def _differences(manifest: Manifest, directory: Path) -> Iterator[str]:
    present = {name for name in manifest.sources if (directory / name).is_file()}
    if manifest.sources and not present:
        yield "none of its source files is there"
    yield from (f"{name} differs" for name in sorted(present) if checksum(directory / name) != manifest.sources[name])
    if manifest.required is not None:
        yield from (f"{name} is missing" for name in manifest.required if name not in present)
        added = own_files(directory) - manifest.sources.keys()  # a build may find its sources by a pattern
        yield from (f"{name} is new" for name in sorted(added) if is_code(name))


def _absent_private_files(manifest: Manifest, directory: Path) -> str:
    absent = sorted(file.path for file in manifest.left_out.values() if not (directory / file.path).is_file())
    if not absent:
        return ""
    names = ", ".join(absent[:_NAMED]) + (" and more" if absent[_NAMED:] else "")
    return f"Whatever needs {names}: the archive leaves out private files, unless 'archive-include' names them."


def _with_libraries(env: RunEnv, unpacker: Unpacker) -> RunEnv:
    folders = env.loader.separator.join(unpacker.library_folders)
    entry = EnvVariable(env.loader.search, folders, ("the libraries that came in the archive",))
    return replace(env, native=(*env.native, entry), python=(*env.python, entry))


class _UnpackedSources(Sources):
    """The sources of an unpacked build, whose tree also holds the compiler's libraries. Those are not the project's."""

    def __init__(self, directory: Path, build_dir: Path, copies: Mapping[Path, Path], runtime: Path) -> None:
        super().__init__(directory, build_dir, copies)
        self._runtime = runtime

    def is_built(self, module: str) -> bool:
        return super().is_built(module) and not Path(module).resolve().is_relative_to(self._runtime)
