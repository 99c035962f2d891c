"""What a finished build hands to the tests."""

from collections.abc import Mapping
from dataclasses import field
from functools import cached_property
from pathlib import Path

from sanrig.build.interpreter import Interpreter
from sanrig.build.inventory import Artifact
from sanrig.build.project import Project
from sanrig.build.tree import Tree
from sanrig.core.frozen import frozen
from sanrig.core.profile import Profile
from sanrig.toolchain import Toolchain


@frozen
class Installed:
    """A package in the environment that sanrig manages."""

    python: Path
    site: Path
    wheel: Path
    packages: tuple[str, ...]  # top-level import names
    artifacts: tuple[Artifact, ...]


@frozen
class Build:
    project: Project
    profile: Profile
    toolchain: Toolchain
    tree: Tree
    artifacts: tuple[Artifact, ...] = ()  # in the build system's folder
    installed: Installed | None = None
    copies: dict[Path, Path] = field(default_factory=dict)  # folders of copied sources, and where they came from
    interpreter: Interpreter | None = None
    tool_env: Mapping[str, str] = field(default_factory=dict)  # for the build system's tools

    @cached_property
    def _by_path(self) -> dict[Path, Artifact]:
        return {artifact.path: artifact for artifact in self.all_artifacts}

    @property
    def packaged(self) -> tuple[Artifact, ...]:
        """The binaries of the installed package, if there is one."""
        return self.installed.artifacts if self.installed else ()

    @property
    def products(self) -> tuple[Artifact, ...]:
        """What the project delivers: its package's binaries, or else all that it built."""
        return self.packaged if self.installed else self.artifacts

    @property
    def all_artifacts(self) -> tuple[Artifact, ...]:
        return (*self.artifacts, *self.packaged)

    def artifact(self, path: str | Path) -> Artifact | None:
        return self._by_path.get(Path(path)) or self._by_path.get(Path(path).resolve())

    def libraries_of(self, artifact: Artifact) -> list[Artifact]:
        """Return the project's libraries that load with a binary, directly or not."""
        found = [artifact]
        for current in found:
            stems = {name.partition(".")[0].lower() for name in current.binary.needed}
            libraries = (a for a in self.artifacts if a.binary.kind == "library" and a not in found)
            found += [a for a in libraries if a.path.name.partition(".")[0].lower() in stems]
        return found[1:]
