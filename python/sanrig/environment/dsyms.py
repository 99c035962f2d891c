"""A symbolizer looks for a Mach-O file's dSYM beside it, and a wheel leaves the dSYM in the build folder."""

from collections.abc import Iterable
from pathlib import Path

from sanrig.build.inventory import Artifact


def link_dsyms(installed: Iterable[Artifact], built: Iterable[Artifact]) -> None:
    """Files are matched by UUID, which survives renaming and stripping."""
    originals = {artifact.binary.build_id: _dwarf(artifact) for artifact in built if _dwarf(artifact).is_file()}
    for artifact in installed:
        link, original = _dwarf(artifact), originals.get(artifact.binary.build_id)
        if original and (link.is_symlink() or not link.exists()):
            link.parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(original)


def _dwarf(artifact: Artifact) -> Path:
    return Path(f"{artifact.path}.dSYM", "Contents", "Resources", "DWARF", artifact.path.name)
