"""Checks each object that was linked into the project's binaries, since some may lack instrumentation."""

import os
from collections.abc import Callable, Iterator
from dataclasses import asdict, field
from functools import partial
from itertools import islice
from pathlib import Path

from sanrig.build import freshness
from sanrig.build.inventory import OPERATOR_NEW, OWN_NEW
from sanrig.build.result import Build
from sanrig.build.sources.mirror import Mirror
from sanrig.build.steps import Steps, failed_parts
from sanrig.build.tree import first_error
from sanrig.core import binary, files
from sanrig.core.binary.objects import ObjectFile, objects_in
from sanrig.core.frozen import frozen
from sanrig.inside.launcher.rewriting import SOURCE

LINK_INPUTS_VERSION = "1"
_ALLOCATORS = ("malloc", "calloc", "aligned_alloc", "posix_memalign", "memalign")
_MEMBERS_NAMED = 3


@frozen
class LinkInputs:
    steps: str = ""  # the signature of the record that this was worked out from
    plain: list[str] = field(default_factory=list)  # objects and libraries without instrumentation, described
    failed: dict[str, str] = field(default_factory=dict)  # the error of each part that the build went on without
    own_heap: list[str] = field(default_factory=list)  # binaries whose operator new does not come from malloc
    remedied: list[str] = field(default_factory=list)  # what the launcher's remedies leave unchecked


def link_inputs(build: Build) -> LinkInputs:
    """Return what is known of the build's link inputs. An archive has only the cached result, and no objects."""
    freshness.catch_up(build.tree)
    state, record = build.tree.state("objects"), build.tree.state("steps")
    stored = files.recall(state, LINK_INPUTS_VERSION) or {}
    if archives := stored.pop("replaced", None):  # as version 0.1.0 wrote it
        stored["remedied"] = [f"Linking with this system's {name}. Its shared library was used." for name in archives]
    known = LinkInputs(**stored)
    if record.exists() and known.steps != files.signature(record):
        known = _examine(build, files.signature(record))
        files.remember(state, LINK_INPUTS_VERSION, asdict(known))
    return known


def _examine(build: Build, signature: str) -> LinkInputs:
    steps = Steps.load(build.tree)
    artifacts = {artifact.path.name: artifact for artifact in build.all_artifacts}
    links = {Path(out): paths for out, paths in steps.linked.items() if Path(out).name in artifacts}
    copy = Mirror(build.project.root, build.tree.path / "source")
    real = partial(_existing, copy=copy, real=files.real_paths())
    tree, tops = os.path.join(build.tree.path.resolve(), ""), _project_folders(build)
    inputs = (
        path for path in {real(path) for paths in links.values() for path in paths} if path.startswith((tree, *tops))
    )
    plain = {_describe_if_plain(Path(path), build, was_built_here=path.startswith(tree)) for path in inputs} - {""}
    failed = {os.path.basename(name): first_error(error, 3) for name, error in failed_parts(steps, build.tree).items()}
    own_heap = [
        output.name
        for output, paths in links.items()
        if OWN_NEW in artifacts[output.name].markers and any(_has_own_heap(Path(real(path))) for path in paths)
    ]
    return LinkInputs(signature, sorted(plain), failed, own_heap, list(_describe_remedies(steps)))


def _describe_remedies(steps: Steps) -> Iterator[str]:
    if not steps.remedied:
        return
    from sanrig.inside.launcher.remedies import BUILD_REMEDIES

    for remedy in BUILD_REMEDIES:
        outputs = [output for output, names in steps.remedied.items() if remedy.name in names]
        paths = (output if output in steps.linked else [*steps.compiled[output], output][0] for output in outputs)
        if names := sorted(set(map(os.path.basename, paths))):
            more = f" and {len(names) - _MEMBERS_NAMED} more" if names[_MEMBERS_NAMED:] else ""
            yield remedy.unchecked.format(", ".join(names[:_MEMBERS_NAMED]) + more)


def _existing(path: str, copy: Mirror, real: Callable[[str], str]) -> str:
    """Return the real path of a link input. The links around a package's copy are gone by now."""
    return real(path if os.path.exists(path) else next(copy.originals([path])))


def _project_folders(build: Build) -> list[str]:
    """Return the folders that hold the project's own files, each with a separator at its end."""
    project = build.project
    repository = next((folder for folder in project.root.parents if (folder / ".git").exists()), project.root)
    return [os.path.join(folder, "") for folder in (project.directory, project.root, repository)]


def _describe_if_plain(path: Path, build: Build, was_built_here: bool) -> str:
    is_artifact = path.suffix != ".o" and build.artifact(path)
    if not build.profile.instruments or not path.is_file() or SOURCE.fullmatch(path.name) or is_artifact:
        return ""
    if ".so" in path.suffixes or path.suffix == ".dylib":
        return path.name if _is_plain_library(path, build) else ""
    plain = list(islice(_plain_objects(path, build, was_built_here), _MEMBERS_NAMED + 1))
    if not plain:
        return ""
    language = next(filter(None, (each.language for each in plain)), "")
    members = [each.name for each in plain if each.name != path.name and language != "Rust"]
    details = [*filter(None, [language]), *members[:_MEMBERS_NAMED], *(["..."] * len(members[_MEMBERS_NAMED:]))]
    return f"{path.name} ({', '.join(details)})" if details else path.name


def _is_plain_library(path: Path, build: Build) -> bool:
    try:
        facts = binary.read(path)
    except binary.DamagedBinary:
        return True
    return facts is not None and set(facts.instrumented).isdisjoint(build.profile.instruments)


def _plain_objects(path: Path, build: Build, was_built_here: bool) -> Iterator[ObjectFile]:
    for each in objects_in(path):
        # Only ELF objects record their flags, and simple code needs no checks.
        is_trusted = was_built_here and not each.is_elf and not each.language
        if not is_trusted and not any(map(each.is_instrumented, build.profile.instruments)) and each.has_code():
            yield each


def _has_own_heap(path: Path) -> bool:
    return any(each.defines(*OPERATOR_NEW) and not each.calls(*_ALLOCATORS) for each in objects_in(path))
