"""The runtimes' options: sanrig's defaults, then the user's, then what sanrig needs to read the reports."""

import re
from collections.abc import Mapping
from mmap import mmap
from typing import NamedTuple

from sanrig.core.errors import UsageError
from sanrig.core.profile import Profile

VARIABLES = {
    "address": "ASAN_OPTIONS",
    "leak": "LSAN_OPTIONS",
    "undefined": "UBSAN_OPTIONS",
    "thread": "TSAN_OPTIONS",
    "memory": "MSAN_OPTIONS",
}
_BUILD_MARK = "sanrig_build=1"
_SEPARATORS = " ,:\n\t\r"
_PLAIN_VALUE = re.compile(f"[^{_SEPARATORS}]+")
_OPTION = re.compile(rf"""[{_SEPARATORS}]*(\w+)=(?:'([^']*)'|"([^"]*)"|(?!['"])([^{_SEPARATORS}]*))""")


class Option(NamedTuple):
    name: str
    value: str
    reason: str


READABLE = (
    Option("stack_trace_format", "    #%n %p  (%m+%o)", "full module paths, for symbolizing outside"),
    Option("strip_path_prefix", "", "as above"),
    Option("print_summary", "1", "the summary line names the kind"),
    Option("log_exe_name", "0", "keeps the logs' names predictable"),
)
# A check that the user may turn off, and the value that does it.
WEAKENING = {
    "detect_leaks": "0",
    "leak_check_at_exit": "0",
    "poison_heap": "0",
    "poison_in_malloc": "0",
    "report_umrs": "0",
    "report_bugs": "0",
    "report_globals": "0",
    "replace_str": "0",
    "replace_intrin": "0",
    "alloc_dealloc_mismatch": "0",
    "new_delete_type_mismatch": "0",
    "detect_odr_violation": "0",
    "detect_container_overflow": "0",
    "detect_stack_use_after_return": "0",
    "detect_deadlocks": "0",
    "quarantine_size_mb": "0",
    "start_deactivated": "1",
}
# Those that leave the sanitizer blind to ordinary bugs, with the runtime's own defaults. A binary may not change them.
ESSENTIAL = {
    "detect_leaks": "1",
    "leak_check_at_exit": "1",
    "poison_heap": "1",
    "poison_in_malloc": "1",
    "report_umrs": "1",
    "report_bugs": "1",
    "report_globals": "1",
    "replace_str": "1",
    "replace_intrin": "1",
    "quarantine_size_mb": "256",
    "start_deactivated": "0",
}


def parse_options(text: str, variable: str) -> dict[str, str]:
    options, position, text = {}, 0, text.rstrip(_SEPARATORS)
    while position < len(text):
        match = _OPTION.match(text, position)
        if not match:
            message = f"{variable} cannot be read from '{text[position:].lstrip(_SEPARATORS)[:40]}' on."
            raise UsageError(message, "Write name=value pairs with colons between them.")
        options[match[1]] = match[2] or match[3] or match[4] or ""
        position = match.end()
    return options


def format_options(options: dict[str, str]) -> str:
    return ":".join(f"{name}={_quoted(value)}" for name, value in options.items())


def as_builds_own(variables: Mapping[str, str]) -> dict[str, str]:
    """Put the options that are only for a build between two marks, which the runtimes ignore."""
    return {name: f"{_BUILD_MARK}:{text}:{_BUILD_MARK}" for name, text in variables.items()}


def without_builds_own(text: str) -> str:
    """Remove the options of sanrig's build. A project that passes $ENV{ASAN_OPTIONS} on to its tests has saved them."""
    return re.sub(f"{_BUILD_MARK}.*?{_BUILD_MARK}", "", text)


def weakens(name: str, value: str) -> bool:
    return WEAKENING.get(name) == {"false": "0", "no": "0", "true": "1", "yes": "1"}.get(value, value)


def weakening_in(data: mmap) -> list[str]:
    """Find the options that turn a check off, among the strings of a binary."""
    pattern = rf"(?<!OPTIONS=)\b({'|'.join(WEAKENING)})=(\w+)"
    found = ((name.decode(), value.decode()) for name, value in re.findall(pattern.encode(), data))
    return sorted({f"{name}={value}" for name, value in found if weakens(name, value)})


def _quoted(value: str) -> str:
    if _PLAIN_VALUE.fullmatch(value):
        return value
    return f'"{value}"' if "'" in value else f"'{value}'"


def variables_read(profile: Profile, given: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that a profile's runtimes read, by sanitizer. The later ones win.

    ASan also reads LSAN_OPTIONS, and clang's ASan and TSan read UBSAN_OPTIONS.
    """
    names = {*profile.sanitizers, *(["leak", "address"] if profile.finds_leaks else [])}
    if "UBSAN_OPTIONS" in given and names:
        names.add("undefined")
    return {name: variable for name, variable in VARIABLES.items() if name in names}


def with_options(variables: Mapping[str, str], more: Mapping[str, str]) -> dict[str, str]:
    """Add options to the end of those of the runtimes' variables that are set."""
    return {**variables, **{name: f"{variables[name]}:{text}" for name, text in more.items() if name in variables}}
