"""Finds the files whose contents a CMake script may read. CMake does not run again when one of those changes."""

import re
from collections.abc import Iterable, Iterator

_COMMENT = re.compile(r"(?m)^\s*#.*")
_WORDS = r'((?:"[^"]*"|[^()"])*)'
_READS_FIRST = re.compile(rf"(?i)\bfile\s*\(\s*(?:READ|STRINGS|SIZE|COPY_FILE|MD5|SHA\w+)\s{_WORDS}")
_COPIES = re.compile(rf"(?i)\bfile\s*\(\s*(?:COPY|INSTALL)\s{_WORDS}")
_RUNS = re.compile(rf"(?i)\bexecute_process\s*\({_WORDS}")
_VARIABLE = re.compile(r"\$(?:ENV)?\{[^/]*\}")


def read_paths(scripts: Iterable[str]) -> str:
    """Return a regular expression for the paths that the scripts read, or an empty one.

    A variable in a name stands for any text.
    """
    names = {name for text in scripts for name in _names_in(_COMMENT.sub("", text))}
    patterns = ("[^/]*".join(map(re.escape, _VARIABLE.split(name))) for name in sorted(names - {"", ".", ".."}))
    return "|".join(f"/{pattern}(?:/|$)" for pattern in patterns)


def _names_in(text: str) -> Iterator[str]:
    for arguments in _READS_FIRST.findall(text):
        yield from _last_parts(arguments)[:1]
    for arguments in _COPIES.findall(text):
        yield from _last_parts(arguments.partition("DESTINATION")[0])
    for arguments in _RUNS.findall(text):  # most of its variables are programs and results
        yield from (name for name in _last_parts(arguments) if "." in name)


def _last_parts(arguments: str) -> list[str]:
    words = (quoted or bare for quoted, bare in re.findall(r'"([^"]*)"|(\S+)', arguments))
    return [word.rstrip("/").rpartition("/")[2] for word in words]
