"""Reads and applies suppression files, in the sanitizers' own `type:pattern` format."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from sanrig.core.errors import UsageError, suggest
from sanrig.core.files import read_user_text
from sanrig.core.frozen import frozen
from sanrig.core.kinds import FindingKind
from sanrig.core.model import Stack

# The runtimes must apply these themselves, or their exit code would still fail the test.
_IN_PROCESS = {
    "LSAN_OPTIONS": ("leak",),
    "TSAN_OPTIONS": ("race", "race_top", "thread", "mutex", "signal", "deadlock", "called_from_lib"),
    "ASAN_OPTIONS": ("interceptor_name", "interceptor_via_fun", "interceptor_via_lib", "odr_violation"),
}
# sanrig applies these to the reports. Each type maps to the kinds that it covers; most cover their own name.
_COVERS = {
    "leak": "leak|growth|reference-leak|descriptor-leak",
    "race": "data-race.*",
    "alignment": "misaligned-pointer-use|alignment-assumption",
    "bool": "invalid-bool-load",
    "bounds": "out-of-bounds-index",
    "builtin": "invalid-builtin-use",
    "enum": "invalid-enum-load",
    "function": "function-type-mismatch",
    "nonnull-attribute": "invalid-null-argument",
    "null": "null-pointer-use",
    "object-size": "insufficient-object-size",
    "pointer-overflow": "pointer-overflow|nullptr-.*",
    "return": "missing-return",
    "returns-nonnull-attribute": "invalid-null-return",
    "shift": "invalid-shift-.*",
    "shift-base": "invalid-shift-base",
    "shift-exponent": "invalid-shift-exponent",
    "unreachable": "unreachable-call",
    "vla-bound": "non-positive-vla-index",
    "vptr": "dynamic-type-mismatch",
    "vptr_check": "dynamic-type-mismatch",
}
_KINDS = """growth descriptor-leak thread-leak
    data-race signed-integer-overflow unsigned-integer-overflow integer-divide-by-zero
    float-divide-by-zero float-cast-overflow implicit-integer-sign-change implicit-signed-integer-truncation
    implicit-unsigned-integer-truncation invalid-shift-base invalid-shift-exponent misaligned-pointer-use
    null-pointer-use invalid-null-argument out-of-bounds-index invalid-bool-load invalid-enum-load
    use-of-uninitialized-value library-assertion reference-leak reference-over-release"""
_TYPES = {
    name.replace("_", "-"): name
    for name in (*_COVERS, *_KINDS.split(), *(name for names in _IN_PROCESS.values() for name in names))
}


@frozen
class Rule:
    type: str
    pattern: str
    source: str

    def matches(self, kind: FindingKind, stacks: Sequence[Stack]) -> bool:
        if not re.fullmatch(_COVERS.get(self.type, self.type), kind):
            return False
        # As in the runtimes: a substring, in which * is any text, and ^ and $ are its ends.
        body = ".*".join(map(re.escape, self.pattern.removeprefix("^").removesuffix("$").split("*")))
        wanted = re.compile("^" * self.pattern.startswith("^") + body + "$" * self.pattern.endswith("$"))
        return any(wanted.search(name) for s in stacks for f in s.frames for name in (f.function, f.file, f.module))


def read_rules(paths: Iterable[Path]) -> tuple[Rule, ...]:
    return tuple(rule for path in paths for rule in parse_rules(read_user_text(path), str(path)))


def parse_rules(text: str, source: str) -> list[Rule]:
    rules = []
    for number, raw in enumerate(text.split("\n"), 1):
        line = raw.strip()
        if not line or line.startswith("#"):
            continue
        name, _, pattern = (part.strip() for part in line.partition(":"))
        if not pattern:
            raise UsageError(f"{source}, line {number}: '{line}' is no rule.", "Write type:pattern, as in leak:libfoo.")
        known = _TYPES.get(name.lower().replace("_", "-"))
        if not known:
            raise UsageError(f"{source}, line {number}: '{name}' cannot be suppressed.", suggest(name, _TYPES.values()))
        rules.append(Rule("race" if known == "data-race" else known, pattern, source))
    return rules


def for_runtimes(rules: Sequence[Rule]) -> dict[str, str]:
    """Return a suppression file's text for each runtime that has rules, by the variable that names the file."""
    texts = {
        variable: "".join(f"{rule.type}:{rule.pattern}\n" for rule in rules if rule.type in types)
        for variable, types in _IN_PROCESS.items()
    }
    return {variable: text for variable, text in texts.items() if text}
