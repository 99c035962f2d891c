"""Reads files, folders and wheels, and applies every rule to every binary in them."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from sanrig.core.binary import DamagedBinary, Image, read_images
from sanrig.core.binary.containers import files_in, is_wheel, may_be_linked, open_wheel, unpack
from sanrig.core.errors import ExitCode, SanrigError
from sanrig.core.frozen import frozen
from sanrig.release.audit.rules import RULES, AuditRule
from sanrig.release.audit.waivers import Waiver, parse_waivers


@frozen
class Violation:
    rule: str
    file: str  # inside a wheel: WHEEL/MEMBER
    detail: str  # what was seen, where the rule's title does not say it all
    reason: str
    remedy: str
    wheel: str = ""


@frozen
class Audit:
    files: tuple[str, ...]  # the binaries that were read
    rules: tuple[str, ...]  # the rules that applied to at least one of them
    violations: tuple[Violation, ...]
    waived: tuple[Violation, ...]
    unreadable: tuple[str, ...]  # for each such file: what is wrong, and what to do
    without_binaries: tuple[str, ...]  # paths that were named, and are or hold no binary

    @property
    def exit_code(self) -> ExitCode:
        if self.violations:
            return ExitCode.FINDING
        return ExitCode.CANNOT_VOUCH if self.unreadable or not self.files else ExitCode.CLEAN


@frozen
class _File:
    name: str
    images: tuple[Image, ...] = ()
    error: str = ""
    wheel: str = ""


def audit(paths: Iterable[Path], waive: Iterable[str] = (), *, build_tree: bool = False) -> Audit:
    """Audit programs, libraries, wheels and folders. A damaged file is recorded, and the rest is still read.

    `build_tree` leaves out the rule on search paths, for files that are meant to run where they were built.
    """
    waivers = parse_waivers(waive)
    rules = [rule for rule in RULES.values() if not (build_tree and rule.name == "build-rpath")]
    files, without_binaries = _read_all(paths)
    formats = {image.binary.format for file in files for image in file.images}
    found = list(filter(None, (_apply(rule, file) for rule in rules for file in files)))
    return Audit(
        files=tuple(file.name for file in files if file.images),
        rules=tuple(rule.name for rule in rules if formats & rule.remedies.keys()),
        violations=tuple(violation for violation in found if not _is_waived(violation, waivers)),
        waived=tuple(violation for violation in found if _is_waived(violation, waivers)),
        unreadable=tuple(file.error for file in files if file.error),
        without_binaries=tuple(without_binaries),
    )


def _apply(rule: AuditRule, file: _File) -> Violation | None:
    details = {image: rule.check(image) for image in file.images}
    seen = {image: detail for image, detail in details.items() if detail is not None}
    if not seen:
        return None
    detail = "; ".join(dict.fromkeys(filter(None, seen.values())))
    if len(seen) < len(file.images):
        detail = f"{detail} (only {', '.join(image.architecture for image in seen)})".strip()
    remedy = rule.remedies[file.images[0].binary.format]
    return Violation(rule.name, file.name, detail, rule.reason, remedy, file.wheel)


def _is_waived(violation: Violation, waivers: Sequence[Waiver]) -> bool:
    return any(waiver.covers(violation.rule, violation.file) for waiver in waivers)


def _read_all(paths: Iterable[Path]) -> tuple[list[_File], list[str]]:
    """Read each file once, however many links and arguments lead to it."""
    listed = {path: files_in(path) for path in paths}
    read: dict[Path, list[_File]] = {}
    for files in listed.values():
        for file in files:
            if file.resolve() not in read:
                read[file.resolve()] = [found for found in _read(file) if found.images or found.error]
    empty = [str(path) for path, files in listed.items() if not any(read[file.resolve()] for file in files)]
    return [file for files in read.values() for file in files], empty


def _read(path: Path) -> Iterator[_File]:
    if not is_wheel(path):
        yield _read_binary(str(path), path)
        return
    try:
        with open_wheel(path) as wheel, TemporaryDirectory(prefix="sanrig-") as folder:
            for member in wheel.infolist():
                if may_be_linked(wheel, member):
                    unpacked = unpack(wheel, member, Path(folder))
                    yield _read_binary(f"{path}/{member.filename}", unpacked, wheel=str(path))
                    unpacked.unlink()  # a CUDA wheel unpacks to gigabytes
    except SanrigError as error:
        yield _failed(str(path), error)


def _read_binary(name: str, path: Path, wheel: str = "") -> _File:
    try:
        return _File(name, read_images(path), wheel=wheel)
    except DamagedBinary as error:
        return _failed(name, DamagedBinary(name, error.problem))
    except SanrigError as error:
        return _failed(name, error)


def _failed(name: str, error: SanrigError) -> _File:
    return _File(name, error=f"{error.message} {error.hint}")
