"""Replaces the values of secret variables with `${NAME}` in all that sanrig writes for others to read."""

import json
import os
import re
import urllib.parse
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from sanrig.core import files
from sanrig.core.events import Emit, FileCoverage, Share
from sanrig.core.model import Finding, Frame, KnownFinding, Location

T = TypeVar("T")
SHORTEST = 6  # characters of a value that is masked
SHORTEST_UNMISTAKABLE = 12

_SECRET_NAME = re.compile(
    r"(?i)(TOKEN|SECRET|PASSW(OR)?D|PASSPHRASE|CREDENTIAL|APIKEY|AUTHORIZATION)S?(_|\d*$)"
    r"|(^|_)(KEY|PASS|PAT|AUTH|JWT|COOKIE|DSN|WEBHOOK)(_|\d*$)|_PWD$"
)
_HARMLESS_NAME = re.compile(
    r"(?i)_(FILE|PATH|DIR|SOCK|NAME|USER(NAME)?|TYPE|METHOD|LIMIT|LENGTH|SIZE|ENABLED)$"
    r"|(CACHE|PROJECT|PUBLIC)_KEY|^GIT_CONFIG_KEY"
)
_PASSWORD_IN_URL = re.compile(r"://[^/\s:@]*:([^/\s@]+)@")
_DOTENV = re.compile(r"\.envrc|\.env(\.(?!example|sample|template|dist)[\w.-]+)?")
_ASSIGNMENT = re.compile(r"""(?m)^\s*(?:export\s+)?(\w+)\s*[:?]?=[ \t]*(?:"([^"]*)"|'([^']*)'|(\S+))""")
_QUOTED = re.compile(r"""'[^']*'|"[^"]*\"""")
# These identify code, and baselines and merges compare them.
_PLAIN_TYPES = (Frame, Location, KnownFinding, Share, FileCoverage)
_PLAIN_FIELDS = {"kind", "profile", "profiles", "calls", "new_calls", "digests", "log", "allocation", "delay"}


def is_dotenv(path: Path) -> bool:
    return _DOTENV.fullmatch(path.name) is not None


class Secrets:
    def __init__(self, *variables: Mapping[str, str]) -> None:
        self._names: dict[str, str] = {}  # by the text that is masked
        self._values: dict[str, str] = {}  # by name
        for name, value in (pair for each in variables for pair in _secrets_among(each)):
            self._values.setdefault(name, value)
            for spelling in _spellings(value):
                self._names.setdefault(spelling, name)
        self._unmistakable = [t for t in self._names if len(t) >= SHORTEST_UNMISTAKABLE and not _is_words(t)]
        longest_first = sorted(self._names, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(_pattern_for, longest_first)) or "(?!)")

    @classmethod
    def around(cls, directory: Path | None = None) -> "Secrets":
        """Collect the secrets in the environment and in the project's `.env` files, which a Makefile may read."""
        dotenvs = sorted(filter(is_dotenv, directory.glob(".env*"))) if directory else []
        return cls(os.environ, *map(_read_dotenv, dotenvs))

    def mask(self, text: str) -> str:
        return self._pattern.sub(lambda match: f"${{{self._names[match[0]]}}}", text)

    def unmask(self, text: str) -> str:
        """Put back the values that this machine has."""
        return re.sub(r"\$\{(\w+)\}", lambda match: self._values.get(match[1], match[0]), text)

    def split(self, text: str) -> list[str]:
        """Return the parts of the text between its secrets."""
        return self._pattern.split(text)

    def mask_command(self, command: str) -> str:
        """Mask a command that `shlex` has quoted, so that a shell with the same variables runs the same command."""

        def variable(match: re.Match[str]) -> str:
            expansion = f'"${{{self._names[match[0]]}}}"'
            is_quoted = "'" in _QUOTED.sub("", command[: match.start()])
            return f"'{expansion}'" if is_quoted else expansion

        return self._pattern.sub(variable, command)

    def masked(self, value: T) -> T:
        """Return an event, or any other data of the model, with its texts masked."""
        result: T = self._masked(value) if self._names else value
        return result

    def guarding(self, emit: Emit) -> Emit:
        return lambda event: emit(self.masked(event))

    def mask_file(self, path: Path) -> None:
        if not self._names or path.is_symlink() or not path.is_file():
            return
        data = path.read_bytes()
        if any(os.fsencode(text) in data for text in self._names):
            files.write_text(path, self.mask(data.decode("utf-8", "surrogateescape")))

    @property
    def can_be_found(self) -> bool:
        return bool(self._unmistakable)

    def found_in(self, data: bytes) -> str | None:
        """Return the name of a secret in the data. Only values that cannot be there by chance count."""
        return next((self._names[text] for text in self._unmistakable if os.fsencode(text) in data), None)

    def _masked(self, value: Any) -> Any:
        if type(value) is str:
            return self.mask(value)
        if type(value) is tuple:
            return tuple(map(self._masked, value))
        names = _fields_to_mask(value.__class__)
        if not names:
            return value
        before = {name: getattr(value, name) for name in names}
        after = {name: self._masked(part) for name, part in before.items()}
        if isinstance(value, Finding):
            after["reproduce"] = self.mask_command(value.reproduce)
        return value if after == before else replace(value, **after)


@cache
def _fields_to_mask(kind: type) -> tuple[str, ...]:
    if kind in _PLAIN_TYPES or not is_dataclass(kind):
        return ()
    return tuple(each.name for each in fields(kind) if each.name not in _PLAIN_FIELDS)


def _secrets_among(variables: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    for name, value in sorted(variables.items()):
        is_named_so = _SECRET_NAME.search(name) and not _HARMLESS_NAME.search(name)
        is_path = os.path.isabs(value) and os.path.exists(value)
        if len(value.strip()) >= SHORTEST and not is_path and is_named_so:
            yield name, value
        elif login := _PASSWORD_IN_URL.search(value):
            yield name, value
            if len(login[1]) >= SHORTEST:
                yield f"{name}_PASSWORD", login[1]


def _spellings(value: str) -> set[str]:
    """Return the forms of a secret: plain, in a URL, in JSON, in shell quotes, and each long line of a key."""
    lines = (line for line in value.splitlines() if len(line) >= 32 and not line.startswith("-----"))
    in_url = urllib.parse.quote(value, safe="", errors="surrogateescape")
    return {value, value.strip(), in_url, json.dumps(value)[1:-1], value.replace("'", "'\"'\"'"), *lines}


def _is_words(text: str) -> bool:
    return re.fullmatch(r"[a-z_ -]+|[A-Z_ -]+|\d+", text) is not None


def _pattern_for(text: str) -> str:
    """Return the regular expression for a secret.

    A password such as 'postgres' is masked only as a whole word, which leaves `test_postgres` as it is.
    """
    if len(text) < SHORTEST_UNMISTAKABLE and _is_words(text):
        return rf"(?<![\w/]){re.escape(text)}(?![\w/])"
    return re.escape(text)


def _read_dotenv(path: Path) -> dict[str, str]:
    with suppress(OSError):
        if path.is_file():
            text = path.read_text(errors="surrogateescape")
            return {name: "".join(value) for name, *value in _ASSIGNMENT.findall(text)}
    return {}
