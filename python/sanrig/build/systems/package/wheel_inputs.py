"""Records a wheel's inputs, to decide whether the package's backend has to run again."""

import hashlib
import os
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sanrig.build.missing import SYSTEM_PATHS
from sanrig.core import files
from sanrig.inside.launcher.journal import stamp

INPUTS_VERSION = "1"
# A shell or a CI service changes these from one command to the next. Any other variable may be read by some step.
_VOLATILE = re.compile(
    r"_|(OLD)?PWD|SHLVL|COLUMNS|LINES|(COLOR)?TERM(_.*)?|TMUX.*|WINDOWID|DISPLAY|.*SAN_OPTIONS"
    r"|(SSH|XDG_SESSION|DBUS|VSCODE|SANRIG|PYTEST)_.*|GITHUB_(ACTION.*|ENV|OUTPUT|PATH|STATE|STEP_SUMMARY)"
)
_SANRIG_FILES = ("sanrig.toml", "sanrig-baseline.toml", "sanrig-timings.json")
_LARGEST_DIGESTED = 8 << 20


@dataclass
class WheelInputs:
    options: str = ""
    variables: dict[str, str] = field(default_factory=dict)  # digests, because values may be secrets
    listing: str = ""  # of the names of the project's files: the build may look for them by pattern
    read: dict[str, list[str]] = field(default_factory=dict)  # each path's stamp, and the digest of its content
    doubt: str = ""  # why the rest cannot tell that the wheel is current
    started: int = 0
    wheel: str = ""  # its file name, once the build has succeeded

    @classmethod
    def at_start(cls, options: str, paths: Iterable[Path]) -> "WheelInputs":
        variables = {name: files.digest(value) for name, value in os.environ.items() if not _VOLATILE.fullmatch(name)}
        names = [(str(path), os.readlink(path) if path.is_symlink() else "") for path in paths]
        return cls(options, variables, files.digest(names), started=time.time_ns())

    def has_other_settings(self, now: "WheelInputs") -> bool:
        return (self.options, self.variables) != (now.options, now.variables)

    def reason_to_build(self, now: "WheelInputs") -> str:
        """Return why the wheel must be built, or an empty string if it is current."""
        if not self.wheel:
            return "there is no finished build"
        if self.options != now.options:
            return "the options changed"
        if changed := set(self.variables.items()) ^ set(now.variables.items()):
            return f"the variable {min(changed)[0]} changed"
        if self.listing != now.listing:
            return "a file was added or removed"
        for path, (then, digest) in self.read.items():
            if stamp(path) != then and (not digest or content_digest(path) != digest):
                return f"{path} changed"
        return self.doubt

    def record(self, paths: Iterable[str], earlier: Mapping[str, Sequence[str]]) -> None:
        """Record the state of these paths after a build.

        The paths in `earlier`, from before the build, are kept: an incremental build does not read everything again.
        """
        for path in {*paths, *SYSTEM_PATHS, *filter(os.path.exists, earlier)}:
            now, (then, digest) = stamp(path), earlier.get(path, ("", ""))
            digest_now = digest if now == then else content_digest(path)
            was_edited_meanwhile = now != then and _changed_since(path, self.started) and digest_now != digest
            self.read[path] = ["", ""] if was_edited_meanwhile else [now, digest_now]

    def read_now(self) -> dict[str, list[str]]:
        """Return the present stamps and digests of the recorded paths."""
        stamps = {path: stamp(path) for path in self.read}
        changed = {path: [now, content_digest(path)] for path, now in stamps.items() if now != self.read[path][0]}
        return self.read | changed


def may_be_found_by_pattern(path: Path, tops: Sequence[Path]) -> bool:
    """Return whether a new file of this name could change the wheel. One that the build reads counts in any case."""
    if path.name.startswith(".") or path.name in _SANRIG_FILES or path.suffix in (".md", ".rst"):
        return False
    in_tests = any(path.is_relative_to(top / name) for top in tops for name in ("test", "tests", "Tests"))
    return not (in_tests and path.suffix == ".py")


def content_digest(path: str) -> str:
    """Return a digest of a file's content or a folder's names. It is empty where only the stamp can be compared."""
    try:
        if os.path.isdir(path):
            return files.digest(sorted(os.listdir(path)))
        if os.path.isfile(path) and os.path.getsize(path) <= _LARGEST_DIGESTED:
            return hashlib.blake2b(Path(path).read_bytes(), digest_size=16).hexdigest()
    except OSError:
        pass
    return ""


def _changed_since(path: str, time_ns: int) -> bool:
    return os.path.exists(path) and os.stat(path).st_ctime_ns >= time_ns
