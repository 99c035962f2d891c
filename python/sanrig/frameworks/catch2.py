"""Catch2, versions 2 and 3. See "Command line" in its documentation."""

import re
from collections.abc import Sequence
from dataclasses import replace
from html import unescape
from pathlib import Path

from sanrig.core.frozen import frozen
from sanrig.frameworks.suite import Boundaries, Framework, Reader, Suite, Test
from sanrig.frameworks.xml_stream import XmlReader

# Options that only shape the output, with how many values follow each. sanrig needs its own reporter.
_REPLACED = {"-r": 1, "--reporter": 1, "-d": 1, "--durations": 1, "--use-colour": 1, "--colour-mode": 1}
_PLAIN_NAME = re.compile(r'(?!-|~|exclude:)(?:\\[^*]|[^\\*\[\],"])+')
_BOUNDARIES = Boundaries("<TestCase name=", ("</TestCase>",), (), own_symbols=("5Catch*", "libCatch2*"))


@frozen
class Catch2(Framework):
    version: int
    names: tuple[str, ...] = ()  # of all the program's listed cases
    own_filter: tuple[str, ...] = ()  # the project's arguments
    boundaries: Boundaries = _BOUNDARIES
    cue: bytes = b""
    start_seconds: float = 0.02
    test_seconds: float = 0.01

    @property
    def marker(self) -> bytes:
        return b"--list-test-names-only" if self.version == 2 else b"--allow-running-no-tests"

    @property
    def library(self) -> str:
        return "libCatch2" if self.version == 3 else "\0"

    def list_command(self, suite: Suite) -> tuple[str, ...] | None:
        filters = _filters(suite.argv)
        if filters is None:
            return None
        listing = ("--list-test-names-only",) if self.version == 2 else ("--list-tests", "--reporter", "xml")
        return (suite.argv[0], *filters, "--order", "decl", *listing)

    def only_case(self, suite: Suite) -> Suite | None:
        """Recognize a test that runs one case, as catch_discover_tests registers them."""
        filters = _filters(suite.argv)
        if not filters or len(filters) > 1 or not _PLAIN_NAME.fullmatch(filters[0]):
            return None
        name = re.sub(r"\\(.)", r"\1", filters[0]).strip()
        if name not in suite.name:  # a name written by hand may differ in case from the real one
            return None
        return replace(suite, tests=(suite.tests[0]._replace(name=name),), argv=suite.argv[:1], framework=self)

    def split(self, suite: Suite, listing: str, code: int) -> Suite | None:
        names = self._listed(listing, code)
        # Catch2 cannot select apart names that differ only in case, and a filter's wildcard may reach unlisted cases.
        is_ambiguous = len({name.lower() for name in names}) < len(names)
        if not names or is_ambiguous or (_filters(suite.argv) and any(_pattern(n).strip("*") != n for n in names)):
            return None
        tests = tuple(Test(f"{suite.name}::{name}", name) for name in names)
        framework = replace(self, names=names, own_filter=tuple(_filters(suite.argv) or ()))
        return replace(suite, tests=tests, argv=suite.argv[:1], framework=framework, together=True)

    def _listed(self, listing: str, code: int) -> tuple[str, ...]:
        if self.version == 3:
            names = [unescape(name).strip() for name in re.findall(r"<Name>(.*?)</Name>", listing, re.DOTALL)]
            return () if code or any("\n" in name for name in names) else tuple(names)
        lines = [line[1:-1] if line.startswith('"#') else line.strip() for line in listing.splitlines()]
        # Version 2 exits with the count, which also shows whether anything else was printed.
        return tuple(lines) if code in (min(len(lines), 255), len(lines) % 256) else ()

    def select(self, tests: Sequence[Test], scratch: Path) -> list[str]:
        if not tests:
            return ["--reporter", "xml", "~*"]
        lines = [self._specification(test.name) for test in tests]
        (scratch / "cases.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")
        return ["--reporter", "xml", "--order", "decl", "--input-file", str(scratch / "cases.txt")]

    def select_all(self, tests: Sequence[Test], scratch: Path) -> list[str]:
        return [*self.own_filter, "--reporter", "xml", "--order", "decl"]

    def selectable(self, tests: Sequence[Test]) -> int:
        return len(tests)

    def _specification(self, name: str) -> str:
        """Return the filter for one case.

        A star at either end of a name cannot be escaped, so other matches are excluded.
        """
        pattern = _pattern(name)
        rivals = [n for n in self.names if n != name and _matches(pattern, n)] if "*" in pattern else []
        return " ~".join(_quoted(text) for text in (pattern, *rivals))

    def reader(self) -> Reader:
        return XmlReader()


def _filters(argv: Sequence[str]) -> list[str] | None:
    """Return the names and tags among the arguments. None if there is an option that sanrig does not know."""
    filters, words = [], list(argv[1:])
    while words:
        word = words.pop(0)
        option, equals, _ = word.partition("=")
        if [word, *words[:1]] == ["--order", "decl"]:
            del words[0]
        elif option in _REPLACED:
            del words[: 0 if equals else _REPLACED[option]]
        elif word.startswith("-"):
            return None
        else:
            filters.append(word)
    return filters


def _pattern(name: str) -> str:
    return f"*{name[1:]}" if name.startswith("exclude:") else name


def _matches(pattern: str, name: str) -> bool:
    core = re.escape(pattern.removeprefix("*").removesuffix("*"))
    return bool(re.fullmatch(".*" * pattern.startswith("*") + core + ".*" * pattern.endswith("*"), name, re.IGNORECASE))


def _quoted(name: str) -> str:
    return '"' + re.sub(r'[\\",\[\]~]', r"\\\g<0>", name) + '"'
