"""Writes the lcov and Cobertura files, for all profiles together. Each is empty if the run measured no coverage.

The formats are in geninfo(1) and in Cobertura's coverage-04.dtd. gcovr's writers do not suit: its lcov has absolute
paths and needs the sources, which `sanrig merge` may lack, and it accepts coverage only in its own version's format.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from sanrig.core.events import FileCoverage
from sanrig.report.coverage import files_of, totals
from sanrig.report.summary import Summary
from sanrig.report.text import printable

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element


def render_lcov(summary: Summary) -> str:
    return "".join(f"{line}\n" for file in files_of(summary) for line in _lcov_record(file, summary))


def _lcov_record(file: FileCoverage, summary: Summary) -> Iterator[str]:
    overloads = Counter(function.name for function in file.functions)
    names = [_one_line(f.name if overloads[f.name] == 1 else f"{f.name}:{f.line}") for f in file.functions]
    yield "TN:"
    yield f"SF:{_path(file, summary)}"
    yield from (f"FN:{function.line},{name}" for function, name in zip(file.functions, names, strict=True))
    yield from (f"FNDA:{function.ran:d},{name}" for function, name in zip(file.functions, names, strict=True))
    yield f"FNF:{len(file.functions)}"
    yield f"FNH:{sum(function.ran for function in file.functions)}"
    yield from (f"DA:{line},{hits}" for line, hits in _hits(file))
    yield f"LF:{len(file.ran) + len(file.missed)}"
    yield f"LH:{len(file.ran)}"
    yield "end_of_record"


def render_cobertura(summary: Summary) -> str:
    files = sorted(files_of(summary), key=_package)
    if not files:
        return ""
    from xml.etree.ElementTree import Element, SubElement, indent, tostring

    ran, total = totals(files)
    counts = {"lines-covered": str(ran), "lines-valid": str(total), "branches-covered": "0", "branches-valid": "0"}
    root = Element("coverage", _rates(files) | counts, version="sanrig", timestamp="0")
    SubElement(SubElement(root, "sources"), "source").text = "."
    packages = SubElement(root, "packages")
    for name, group in groupby(files, key=_package):
        members = list(group)
        classes = SubElement(SubElement(packages, "package", _rates(members), name=name), "classes")
        classes.extend([_class(file, summary) for file in members])
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _class(file: FileCoverage, summary: Summary) -> "Element":
    from xml.etree.ElementTree import Element, SubElement

    element = Element("class", _rates([file]), name=_one_line(file.file), filename=_path(file, summary))
    SubElement(element, "methods")
    lines = SubElement(element, "lines")
    for line, hits in _hits(file):
        SubElement(lines, "line", number=str(line), hits=str(hits), branch="false")
    return element


def _rates(files: Sequence[FileCoverage]) -> dict[str, str]:
    ran, total = totals(files)
    return {"line-rate": f"{ran / total:.4f}", "branch-rate": "0", "complexity": "0"}


def _hits(file: FileCoverage) -> list[tuple[int, int]]:
    return sorted([*((line, 1) for line in file.ran), *((line, 0) for line in file.missed)])


def _package(file: FileCoverage) -> str:
    return _one_line(".".join(PurePosixPath(file.file).parent.parts))


def _path(file: FileCoverage, summary: Summary) -> str:
    """Return a file's path from the root of the repository, where CI services look for it."""
    return _one_line(str(PurePosixPath(summary.folder, file.file)))


def _one_line(text: str) -> str:
    return re.sub("[\n\ufffe\uffff]", " ", printable(text))
