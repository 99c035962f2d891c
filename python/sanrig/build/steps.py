"""What the launcher has seen in one tree: each compile and link, with the files that it read."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import NamedTuple

from sanrig.build.tree import Tree
from sanrig.core import files
from sanrig.inside.launcher import journal

STEPS_VERSION = "1"
# Names the folder in which Ninja runs with `-d keepdepfile`. Copying each depfile would double the launcher's cost.
KEPT_DEPFILES = "SANRIG_KEPT_DEPFILES"
_LINKABLE = (".o", ".obj", ".a", ".lib", ".rlib", ".so", ".dylib", ".s", ".f", ".f90", ".c", ".cc", ".cpp", ".cxx")


class StepKind(StrEnum):
    COMPILED = "compiled"  # the text is a depfile
    COMPILED_BY_NINJA = "compiled-by-ninja"  # the text is the name of a depfile that Ninja keeps
    LINKED = "linked"  # the text is the linker's arguments, one a line
    REMEDIED = "remedied"  # the text is the names of the launcher's remedies that the call needed, one a line
    FAILED = "failed"  # in place of an output, it names the source; the text is the compiler's error
    TRIED_PLAIN = "tried-plain"  # follows a failed compile; the text is empty if it fails without sanrig's flags too


class JournalEntry(NamedTuple):
    kind: StepKind
    folder: str  # where the call was made
    subject: str  # what it made
    text: str


def journal_entries(data: bytes) -> Iterator[JournalEntry]:
    """Read one file of the launcher's journal. An entry that was cut short is left out."""
    fields = os.fsdecode(data).split("\0")[:-1]
    for start in range(0, len(fields) - 3, 4):
        kind, folder, subject, text = fields[start : start + 4]
        with suppress(ValueError):  # a killed process left half an entry, and another has reused its pid
            yield JournalEntry(StepKind(kind), folder, subject, text)


@dataclass
class Steps:
    """The compiles and links of a tree. Paths are absolute, and spelled as the build did: through its links."""

    compiled: dict[str, list[str]] = field(default_factory=dict)  # each object's source and headers
    linked: dict[str, list[str]] = field(default_factory=dict)  # each binary's objects and libraries
    failed: dict[str, str] = field(default_factory=dict)  # the last build's errors, by source or by binary
    folders: list[str] = field(default_factory=list)  # where the calls were made
    remedied: dict[str, list[str]] = field(default_factory=dict)  # by output; see `StepKind.REMEDIED`
    compiles_plainly: dict[str, bool] = field(default_factory=dict)  # of each source in `failed`

    def program_names(self) -> set[str]:
        """Return the file names of the linked programs that still exist."""
        paths = (Path(path) for path in self.linked if os.access(path, os.X_OK))
        return {path.name for path in paths if ".so" not in path.suffixes}

    @classmethod
    def load(cls, tree: Tree) -> "Steps":
        stored = files.recall(tree.state("steps"), STEPS_VERSION)
        if not stored:
            return cls()
        paths = stored["paths"]
        compiled = {output: [paths[index] for index in inputs] for output, inputs in stored["compiled"].items()}
        remedied = stored.get("remedied", {})
        compiles_plainly = stored.get("compiles_plainly", {})
        return cls(compiled, stored["linked"], stored["failed"], stored["folders"], remedied, compiles_plainly)

    def save(self, tree: Tree) -> None:
        """Store the steps. Most objects read the same headers, so each path is stored once."""
        indexes: dict[str, int] = {}
        compiled = {
            output: [indexes.setdefault(path, len(indexes)) for path in inputs]
            for output, inputs in self.compiled.items()
        }
        files.remember(tree.state("steps"), STEPS_VERSION, vars(self) | {"compiled": compiled, "paths": list(indexes)})


def journal_folder(tree: Tree) -> Path:
    return tree.path / "journal"


def has_new_entries(tree: Tree) -> bool:
    return any(journal_folder(tree).glob("*"))


def take_journal(tree: Tree, steps: Steps) -> dict[str, int]:
    """Move the journal's entries into `steps`. Returns when each of their outputs was made, in nanoseconds."""
    written = sorted((path.stat().st_mtime_ns, path) for path in journal_folder(tree).glob("*"))
    made = {}
    absolute = cache(os.path.join)  # most objects read the same headers
    steps.failed, steps.compiles_plainly = {}, {}
    for time, path in written:
        for kind, folder, subject, text in journal_entries(path.read_bytes()):
            subject = os.path.join(folder, subject)
            if kind is StepKind.FAILED:
                steps.failed[subject] = text
                continue
            if kind is StepKind.TRIED_PLAIN:
                steps.compiles_plainly[subject] = bool(text)
                continue
            if kind is StepKind.REMEDIED:
                steps.remedied[subject] = text.split("\n")
                continue
            steps.remedied.pop(subject, None)
            if kind is StepKind.COMPILED_BY_NINJA:
                kind, text = StepKind.COMPILED, _depfile_text(os.path.join(folder, text))
            if kind is StepKind.COMPILED:
                steps.compiled[subject] = [absolute(folder, name) for name in journal.prerequisites(text)]
                steps.failed.pop(next(iter(steps.compiled[subject]), ""), None)  # it worked with other flags
            else:
                steps.linked[subject] = list(dict.fromkeys(_link_inputs(text.split("\n"), folder, subject)))
                steps.failed.pop(subject, None)
            made[subject] = time
            if folder not in steps.folders:
                steps.folders.append(folder)
    steps.save(tree)
    for _, path in written:
        with suppress(OSError):
            path.unlink()
    return made


def _depfile_text(path: str) -> str:
    with suppress(FileNotFoundError), open(path, "rb") as file:
        return os.fsdecode(file.read())
    return ""


def failed_parts(steps: Steps, tree: Tree) -> dict[str, str]:
    """Return the failures that leave something out of a package, and not those of the build's own checks."""
    copy = f"{(tree.path / 'source').resolve()}{os.sep}"
    return {
        subject: error
        for subject, error in steps.failed.items()
        if subject.startswith(copy) and (os.path.isfile(subject) or subject.endswith((".so", ".pyd")))
    }


def _link_inputs(arguments: list[str], folder: str, output: str) -> Iterator[str]:
    words = []
    for word in arguments:
        words += word.split(",")[1:] if word.startswith("-Wl,") else [word]
    searched = [os.path.join(folder, name) for name in _values("-L", words)]
    for word in words:
        path = os.path.join(folder, word)
        if not word.startswith("-") and path != output and (word.lower().endswith(_LINKABLE) or ".so." in word):
            yield path
    for name in _values("-l", words):
        spellings = [name[1:]] if name.startswith(":") else [f"lib{name}.so", f"lib{name}.a"]
        paths = (os.path.join(parent, spelling) for parent in searched for spelling in spellings)
        if found := next(filter(os.path.isfile, paths), None):
            yield found


def _values(option: str, words: list[str]) -> Iterator[str]:
    for word, following in zip(words, [*words[1:], ""], strict=True):
        if word.startswith(option):
            yield word.removeprefix(option) or following
