"""The stages before the tests: check the host, build, and verify what was built."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from sanrig.build import build_logs
from sanrig.build.inventory import Artifact
from sanrig.build.missing import what_is_missing
from sanrig.build.project import Project
from sanrig.build.result import Build
from sanrig.build.search.choice import Chooser
from sanrig.build.shared_cache import shared_folder
from sanrig.build.sources.places import origins
from sanrig.build.systems.protocols import BuildSystem
from sanrig.build.tree import StepFailed
from sanrig.build.workspace import OtherCompiler, Workspace, cache_dir, choose_toolchain
from sanrig.core import files
from sanrig.core.errors import CannotVouch
from sanrig.core.events import Emit, Remark, Unchecked
from sanrig.core.frozen import frozen
from sanrig.core.profile import Profile
from sanrig.environment import RunEnv, bare_environment, environment_for
from sanrig.environment.setup import suppression_rules
from sanrig.findings.from_reports import FindingBuilder
from sanrig.findings.sources import Sources
from sanrig.findings.symbols.symbolizer import Symbolizer
from sanrig.proof.host import problems_with
from sanrig.proof.instrumentation import verify_build
from sanrig.settings import Request, Settings
from sanrig.stages import build_findings


@frozen
class Prepared:
    """A verified build, and what it takes to run its code and read its reports. A command passes the parts on."""

    request: Request
    build: Build
    env: RunEnv
    finding_builder: FindingBuilder


def check_host(request: Request, profile: Profile, emit: Emit) -> RunEnv:
    toolchain = choose_toolchain(request, cache_dir(request), profile)
    return probed(bare_environment(profile, toolchain, request.settings), request, emit)


def probed(bare: RunEnv, request: Request, emit: Emit, prebuilt: Path | None = None) -> RunEnv:
    """Try the checkers on this host. Returns the environment with leak checks off if they do not work."""
    suppression_rules(bare, request.settings)  # report a mistake in them before the build
    for check in problems_with(bare, cache_dir(request), prebuilt):
        if check.problem and check.sanitizer != "leak":
            raise CannotVouch(check.problem.message, check.problem.hint)
        if check.problem:  # the other checks are still worth running
            emit(check.problem)
            bare = replace(bare, checks_leaks=False)
    return bare


def configure(request: Request, project: Project, profile: Profile, emit: Emit) -> None:
    toolchain = check_host(request, profile, emit).toolchain
    try:
        with _explained(project):
            Chooser(request, project, profile, toolchain, emit).remembered().system.configure()
    except OtherCompiler:
        configure(request, project, profile, emit)


def prepare(
    request: Request, project: Project, profile: Profile, emit: Emit, compile: bool = True, needs_tests: bool = False
) -> Prepared:
    """Check the host, build and verify.

    With `needs_tests`, a project that has none is refused before it is compiled.
    """
    bare = check_host(request, profile, emit)
    checks_leaks = bare.has_leak_sanitizer and bare.checks_leaks
    chooser = Chooser(request, project, profile, bare.toolchain, emit, checks_leaks, needs_tests)
    try:
        with _explained(project):
            workspace, system = chooser.with_tests(needs_tests) if compile else chooser.remembered()
            if compile:
                _build(workspace, system, bare)
    except OtherCompiler:
        emit(Remark("The project sets its own compiler, so sanrig starts again with that one."))
        return prepare(request, project, profile, emit, compile, needs_tests)
    build = system.result()
    if not build:
        raise CannotVouch(f"Profile {profile.name} has not been built in {request.build_dir}.", "Build it first.")
    if not compile:
        emit(Unchecked(profile.name, "Changes since the last build: --no-build tests what was built before."))
    return verified(request, replace(build, interpreter=workspace.interpreter, tool_env=workspace.env), bare)


def _build(workspace: Workspace, system: BuildSystem, bare: RunEnv) -> None:
    """Build the project. If that fails, report what the build's programs hit, which may be the cause."""
    request, tree = workspace.request, workspace.tree
    try:
        with build_logs.watching(tree):
            system.build()
    except StepFailed:
        copies = origins(workspace.project, request.settings.build_command)
        builder = _finding_builder(request, {tree.native.resolve() / name: path for name, path in copies.items()}, bare)
        build_findings.report(request, workspace.profile, tree, builder)
        raise


def _finding_builder(
    request: Request, copies: Mapping[Path, Path], bare: RunEnv, artifacts: Iterable[Artifact] = ()
) -> FindingBuilder:
    by_build_id = {each.binary.build_id: each.path for each in artifacts if each.binary.has_debug_info}
    symbolizer = Symbolizer(shared_folder(cache_dir(request)) / "symbols", by_build_id)
    sources = Sources(request.directory, request.build_dir, copies)
    return FindingBuilder(symbolizer, sources, suppression_rules(bare, request.settings))


@contextmanager
def _explained(project: Project) -> Iterator[None]:
    try:
        yield
    except StepFailed as failure:
        if missing := what_is_missing(project, failure.output):
            failure.hint, failure.run_first = f"{missing.hint} {failure.hint}", missing.command
        raise


def verified(request: Request, build: Build, bare: RunEnv) -> Prepared:
    emit = build.tree.emit
    for event in verify_build(build):
        emit(event)
    _audit_release(build, request.settings, emit)
    finding_builder = _finding_builder(request, build.copies, bare, build.all_artifacts)
    env = environment_for(build, bare, suppression_rules(bare, request.settings))
    return Prepared(request, build, env, finding_builder)


def _audit_release(build: Build, settings: Settings, emit: Emit) -> None:
    """Print an audit of a release build. Only `sanrig audit` on the shipped files fails a release."""
    if build.profile.harden and not build.profile.sanitizers and build.all_artifacts:
        paths = [artifact.path for artifact in (build.products)]

        def run() -> str:
            from sanrig.release.audit import audit, render

            return render(audit(paths, settings.audit.waive, build_tree=not build.installed))

        key = files.digest([(str(path), files.signature(path)) for path in paths], settings.audit)
        emit(Remark(files.cached(build.tree.state("audit"), key, run)))
