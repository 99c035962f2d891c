"""What one build tree leaves for the next: compiled helpers, facts about compilers, symbols and bytecode."""

import os
from collections import defaultdict
from pathlib import Path

from sanrig.build.tree import Tree
from sanrig.core import files, owned
from sanrig.core.platforms import HOST

VARIABLE = "SANRIG_HELPER_CACHE"  # a folder to share between projects


def shared_folder(cache: Path) -> Path:
    """Return the folder that the user shares between projects, or else the build folder's own `cache`."""
    shared = os.environ.get(VARIABLE)
    return owned.claim(Path(shared).absolute() / "sanrig-helpers" if shared else cache)


def shared_folder_of(tree: Tree) -> Path:
    return shared_folder(tree.path.parent / "sanrig-cache")


def share_package_bytecode(tree: Tree, package: Path, key: str) -> None:
    """Keep a package's bytecode with that of its copies in other trees. `key` is a digest of its files."""
    if not HOST.has_symlinks:
        return
    shared = shared_folder_of(tree) / "bytecode" / f"{package.name}-{key}"
    shared.mkdir(parents=True, exist_ok=True)
    link = tree.bytecode.joinpath(*package.parts[1:])
    link.parent.mkdir(parents=True, exist_ok=True)
    owned.discard(link)
    link.symlink_to(shared)


def share_installed_bytecode(tree: Tree, site: Path) -> None:
    """Share the bytecode of each package that came from an index, and so does not change with each build."""
    hashes = defaultdict(list)
    for record in sorted(site.glob("*.dist-info/RECORD")):
        if record.with_name("direct_url.json").exists():
            continue
        for row in record.read_text(encoding="utf-8", errors="replace").splitlines():
            package, is_inside, _ = row.partition("/")
            if is_inside and package.isidentifier():
                hashes[package].append(row)
    for package, rows in hashes.items():
        share_package_bytecode(tree, site / package, files.digest(rows))
