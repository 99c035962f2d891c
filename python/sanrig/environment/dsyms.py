"""Links dSYMs beside an installed package's binaries, where a symbolizer looks. A wheel leaves them in the build."""

from collections.abc import Iterable
from pathlib import Path

from sanrig.build.inventory import Artifact


def link_dsyms(installed: Iterable[Artifact], built: Iterable[Artifact]) -> None:
    """Link each installed binary to its dSYM. They are matched by UUID, which survives renaming and stripping."""
    originals = {artifact.binary.build_id: _dwarf(artifact) for artifact in built if _dwarf(artifact).is_file()}
    for artifact in installed:
        link, original = _dwarf(artifact), originals.get(artifact.binary.build_id)
        if original and (link.is_symlink() or not link.exists()):
            link.parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(original)


def _dwarf(artifact: Artifact) -> Path:
    return Path(f"{artifact.path}.dSYM", "Contents", "Resources", "DWARF", artifact.path.name)
