"""Proves that the code under test is instrumented. `reached.py` proves that the tests ran it."""

import os
from collections.abc import Iterable, Iterator, Sequence

from sanrig.build.inventory import EXPORTED_MALLOC, OWN_MALLOC, OWN_NEW, RUST, Artifact
from sanrig.build.result import Build
from sanrig.core.errors import CannotVouch
from sanrig.core.events import Event, Unchecked
from sanrig.core.model import Problem
from sanrig.frameworks.suite import Suite
from sanrig.proof.link_inputs import link_inputs
from sanrig.proof.own_allocator import allocator_problem, describe, own_allocators

LOADED_LOG = "loaded"  # from `inside/bootstrap.py`
LOADER_LOG = "ld"  # from glibc's LD_DEBUG
_FLAGS_LOST = "The project may call a compiler by its full path in a custom command, or copy in a prebuilt file."
_RUST_HINT = "Rust is checked only by the profiles with ASan or LeakSanitizer."


def is_checked(artifact: Artifact, build: Build) -> bool:
    """Return whether the profile's checkers see this binary's bugs.

    Rust counts even without instrumentation, because its leaks and its calls of the C library are still seen.
    """
    has_visible_heap = RUST in artifact.markers and artifact.binary.kind == "library" and build.profile.finds_leaks
    return has_visible_heap or _is_instrumented(artifact, build)


def _is_instrumented(artifact: Artifact, build: Build) -> bool:
    facts, profile = artifact.binary, build.profile
    if "leak" in profile.sanitizers and facts.kind == "program" and "leak" not in facts.runtimes:
        return False
    return set(profile.instruments) <= set(facts.instrumented)


def verify_build(build: Build) -> Iterator[Event]:
    failed = link_inputs(build).failed
    failures = [f"{name}, which failed to build:\n{error}" for name, error in failed.items()]
    artifacts = build.products
    if build.installed and build.profile.sanitizers and not artifacts:
        logs = (build.tree.path / "logs").resolve()
        hint = f"Its build may have fallen back to pure Python, or need an option (-D). The logs are in {logs}"
        raise CannotVouch("\nIt lacks ".join(["The wheel holds no native code.", *failures[:3]]), hint)
    yield from (Unchecked(build.profile.name, text) for text in failures)
    yield from (Unchecked(build.profile.name, text) for text in link_inputs(build).remedied)
    if build.profile.sanitizers:
        yield from (Unchecked(build.profile.name, text) for text in _plain_parts(artifacts, build))
    yield from _verify_heaps(artifacts, build)


def _plain_parts(artifacts: Sequence[Artifact], build: Build) -> Iterator[str]:
    plain = [artifact for artifact in artifacts if not is_checked(artifact, build)]
    if plain and len(plain) == len(artifacts):
        hint = _RUST_HINT if all(RUST in artifact.markers for artifact in plain) else _FLAGS_LOST
        raise CannotVouch(f"Nothing that was built is instrumented: {names_of(plain)}.", hint)
    if plain:
        yield f"Not instrumented: {names_of(plain)}."
    rust = [artifact for artifact in artifacts if artifact not in plain and not _is_instrumented(artifact, build)]
    if rust:
        lacking = " and ".join(name for name in build.profile.instruments if name not in rust[0].binary.instrumented)
        yield f"The Rust code in {names_of(rust)}, which has no '{lacking}' instrumentation. Its leaks are checked."
    if objects := link_inputs(build).plain:
        yield f"Linked in, but not instrumented: {some(objects)}."


def _verify_heaps(artifacts: Sequence[Artifact], build: Build) -> Iterator[Event]:
    if replaced := own_allocators(artifacts, build):
        programs = [artifact for artifact in artifacts if artifact.binary.kind == "program"]
        if build.installed or all(program.path.name in replaced for program in programs):
            yield allocator_problem(replaced, build)
        else:  # it may be a tool or a benchmark; `verify_programs` sees whether it is a test
            yield Unchecked(build.profile.name, describe(replaced))
    blind = [artifact for artifact in artifacts if _has_hidden_heap(artifact)]
    if blind and "address" in build.profile.sanitizers:
        hint = "Link them with the UCRT, and link MinGW's C++ library statically (-static-libstdc++)."
        yield Problem(f"ASan cannot see the heap of {names_of(blind)}, which comes from the old msvcrt.dll.", hint)


def _has_hidden_heap(artifact: Artifact) -> bool:
    """Return whether the binary's heap comes from msvcrt.dll.

    gcc's C++ library for Windows calls malloc in whichever C library it was built for, usually that one.
    """
    return any(name.lower() in ("msvcrt.dll", "libstdc++-6.dll") for name in artifact.binary.needed)


def program_of(suite: Suite, build: Build) -> Artifact | None:
    """Return the project's program that a test starts, directly or through the emulator."""
    if suite.runner:
        return None
    emulator = build.toolchain.emulator
    is_emulated = emulator and suite.argv and os.path.basename(suite.argv[0]) == os.path.basename(emulator[0])
    argv = suite.argv[len(emulator) :] if is_emulated else suite.argv
    return build.artifact(suite.cwd / argv[0]) if argv else None


def runs_checked_code(suite: Suite, build: Build) -> bool:
    program = program_of(suite, build)
    return program is not None and any(is_checked(a, build) for a in (program, *build.libraries_of(program)))


def verify_programs(suites: Sequence[Suite], build: Build) -> Iterator[Event]:
    programs = {program_of(suite, build) for suite in suites if not runs_checked_code(suite, build)}
    plain = [program for program in programs if program]
    if plain and build.profile.sanitizers:
        yield not_instrumented(plain)
    started = set(filter(None, (program_of(suite, build) for suite in suites)))
    suspects = [
        artifact for artifact in build.artifacts if {OWN_MALLOC, EXPORTED_MALLOC, OWN_NEW} & set(artifact.markers)
    ]
    if not suspects:
        return
    loaded = {each for program in started for each in (program, *build.libraries_of(program))}
    if replaced := own_allocators(loaded, build):
        yield allocator_problem(replaced, build)


def not_instrumented(programs: Iterable[Artifact]) -> Problem:
    return Problem(f"These test programs are not instrumented: {names_of(programs)}.", _FLAGS_LOST)


def names_of(artifacts: Iterable[Artifact]) -> str:
    return some(sorted({artifact.path.name for artifact in artifacts}))


def some(names: Sequence[str], limit: int = 8) -> str:
    return ", ".join(names[:limit]) + (f" and {len(names) - limit} more" if len(names) > limit else "")
