"""The user's exceptions to the rules: `rule`, or `rule:file-glob`."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from sanrig.core.errors import UsageError, suggest
from sanrig.core.frozen import frozen
from sanrig.release.audit.rules import RULES


@frozen
class Waiver:
    rule: str
    glob: str = "*"

    def covers(self, rule: str, file: str) -> bool:
        """Whether this waives a rule for a file. The glob may match any tail of the path, so it fits a wheel too."""
        path = "/" + file.replace("\\", "/")
        return rule == self.rule and fnmatchcase(path, "*/" + self.glob.replace("\\", "/").removeprefix("./"))


def parse_waivers(entries: Iterable[str]) -> tuple[Waiver, ...]:
    return tuple(map(_parse, entries))


def _parse(entry: str) -> Waiver:
    rule, colon, glob = (part.strip() for part in entry.partition(":"))
    if rule not in RULES:
        raise UsageError(f"The waiver '{entry}' names no audit rule.", suggest(rule, RULES))
    if colon and not glob:
        raise UsageError(f"The waiver '{entry}' names no file.", f"Write '{rule}:libname*', or '{rule}' for all files.")
    return Waiver(rule, glob or "*")
