"""Keeps the user's private files and secrets out of an archive, which a CI service shows to others."""

import filecmp
import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cache
from os.path import relpath
from pathlib import Path

from sanrig.build.result import Build
from sanrig.build.sources.copy import untouched_copies
from sanrig.build.sources.repository import listed_files, top_of
from sanrig.core.errors import CannotVouch
from sanrig.core.masking import Secrets, is_dotenv

# The logs of a build tool or of an earlier run. Meson's lists the whole environment.
_TOOL_LOG = re.compile(r"native/(.*/)?(meson-logs/.+|Testing/Temporary/.+|config\.log|CMakeConfigureLog\.yaml)")
# What autoreconf makes from files that git tracks. Without one of them, `make check` would configure again.
_FROM_AUTORECONF = re.compile(
    r"configure|Makefile\.in|.*\.h\.in|.*\.m4|config\.(guess|sub|rpath)|ltmain\.sh|tap-driver\.sh"
    r"|ar-lib|compile|depcomp|install-sh|missing|test-driver|ylwrap"
)


def left_out(build: Build, members: Mapping[str, Path], wanted: Sequence[str]) -> dict[str, str]:
    """Return the members that are copies of private files, each with its original's path from the project's folder."""
    tree, directory = build.tree.path.resolve(), build.project.directory
    untouched, listing = untouched_copies(build.tree), cache(_shared_files)
    found = {}
    for copy, origin in build.copies.items():
        if not copy.is_relative_to(tree) or "site-packages" in copy.relative_to(tree).parts:
            continue  # the build has put those files into the wheel
        top = copy.relative_to(tree).as_posix()
        for name, member in members.items():
            if not Path(name).is_relative_to(top) or not member.is_file():
                continue
            if build.project.kind == "autotools" and _FROM_AUTORECONF.fullmatch(member.name):
                continue
            original = origin / Path(name).relative_to(top)
            if name.startswith("native/"):
                is_copy = name.removeprefix("native/") in untouched
            else:
                is_copy = original.is_file() and filecmp.cmp(original, member)
            repository = top_of(original.parent) if is_copy else None
            is_ignored = repository is not None and original not in listing(repository)
            is_from_elsewhere = not original.resolve().is_relative_to(origin)
            path = Path(relpath(original, directory)).as_posix()
            if is_copy and (is_ignored or is_from_elsewhere or is_dotenv(original)) and not _is_named(path, wanted):
                found[name] = path
    return found


def without_secrets(build: Build, members: Mapping[str, Path], wanted: Sequence[str]) -> dict[str, Path]:
    """Drop the tools' logs. Raises `CannotVouch` if the build has put a secret into a file that the tests may need."""
    secrets = Secrets.around(build.project.directory)
    untouched = untouched_copies(build.tree)
    kept = {name: path for name, path in members.items() if not _TOOL_LOG.fullmatch(name)}
    for name, path in kept.items():
        if not secrets.can_be_found or name.removeprefix("native/") in untouched or not path.is_file():
            continue
        variable = secrets.found_in(path.read_bytes())
        if variable and not _is_named(name, wanted):
            message = f"The archive would give away the value of {variable}: it is in {path.resolve()}."
            hint = f"Build without that variable. If the value is no secret, add '{name}' to 'archive-include'."
            raise CannotVouch(message, hint)
    return kept


def _shared_files(top: Path) -> set[Path]:
    """Return the files that git does not ignore. There are none if it cannot read the repository."""
    return {top / name for name in listed_files(top, "--cached", "--others", "--exclude-standard") or ()}


def _is_named(path: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(path, pattern) or fnmatchcase(path, f"{pattern.rstrip('/')}/*") for pattern in patterns)
