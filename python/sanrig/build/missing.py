"""Names what a failed step lacks, and the command that gets it."""

import os
import re
import shlex
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sanrig.build.debian_packages import package_of_library, package_of_tool
from sanrig.build.project import Project
from sanrig.build.steps import Steps
from sanrig.build.tree import Tree
from sanrig.core import files

# A build's own checks look for what is installed, and these change with that.
SYSTEM_PATHS = ("/usr/include", "/usr/local/include", "/etc/ld.so.cache")
COMMAND_NOT_FOUND = "] Error 127"  # as Make reports a recipe whose command does not exist
_FAILED_DOWNLOAD = re.compile(
    r"(?i)could(n.t| not) resolve host|unable to resolve host|failed to clone|download(ing)? .*failed|download step for"
)
_HEADER = r"fatal error: '?([\w/.+-]+?)'?(?:: No such file| file not found)"
_CMAKE_PACKAGE = r'package configuration file provided by\s+"(\w+)"'
_MODULE = (  # of pkg-config's
    r"""No package '([\w.+-]+)' found|Package '?([\w.+-]+)'?(?:, required by \S+| was) not found"""
    r"""|ERROR: Dependency ["']([\w.+-]+)["'] not found|required packages were not found:\s+- ([\w.+-]+)"""
)
_LIBRARY = r"""cannot find -l([\w.+-]+)|ERROR: C [\w ]*library ["']([\w.+-]+)["'] not found"""
_PROGRAM = (
    r"""ERROR: Program '([\w+-]+)' not found|Can't exec "([\w+-]+)"|: ([\w+-]+): (?:command )?not found"""
    r"""|(?:make(?:\[\d+\])?|env): \W?([\w+-]+)\W?: No such"""
)


class _Symptom(NamedTuple):
    pattern: str  # one of its groups is the name of what is missing
    package_of: Callable[[str], str | None]
    file: str = ""  # by which apt-file finds any other package; empty if the name may be the project's own


_SYMPTOMS = (
    _Symptom(rf"{_HEADER}.*\n.*#\s*include\s*<", package_of_library, "/{}"),
    _Symptom(_HEADER, package_of_library),
    _Symptom(_LIBRARY, package_of_library, "/lib{}.so"),
    _Symptom(_CMAKE_PACKAGE, package_of_library, "/{}Config.cmake"),
    _Symptom(_MODULE, package_of_library, "/{}.pc"),
    _Symptom(r"Could NOT find (\w+)", lambda name: package_of_library(name) or package_of_tool(name)),
    _Symptom(_PROGRAM, package_of_tool, "bin/{}"),
    _Symptom(r"FileNotFoundError: .*: '([\w+-]+)'", package_of_tool),
    _Symptom(r"possibly undefined macro: (AX_|AM_GNU_GETTEXT|AM_ICONV|PKG_|LT_|AC_PROG_LIBTOOL)", package_of_tool),
)
# An error in the project's own words, such as "zlib is required"
_OWN_ERROR = re.compile(r"(?:configure: error:|Problem encountered:|CMake Error .*\(message\):\n)(.*)")
_NEED = re.compile(r"(?i)requir|need|missing|install|not? .*(f[io]u?nd|available)|(cannot|unable to|could not) ")
_WORD = re.compile(r"[A-Za-z][\w+-]+")
_EVERYDAY_WORDS = ("check", "event", "catch", "benchmark", "python", "xml")
# What CMake or Meson looked for and did without
_OPTIONAL = rf"Could NOT find (\w+)|{_CMAKE_PACKAGE}|dependency ([\w.+-]+) found: NO"
_FOR_TESTS = re.compile(r"(?i)catch2?|check|criterion|.*(test|unit|mock).*")
_IN_TEST_FOLDER = re.compile(r"(?i)CMake Warning at \S*test\S*:\d+ \(find_package\):\s+By not providing \"Find(\w+)")


class Missing(NamedTuple):
    hint: str
    command: str = ""  # gets it


def what_is_missing(project: Project, output: str, is_build: bool = True) -> Missing | None:
    """Look at the output of a step that failed. A test's counts as lacking a submodule only if it names one."""
    empty = [name for name in _empty_submodules(project.directory) if is_build or f"{name}/" in output]
    submodules = _as_missing(empty, project)
    if any(name in output for name in empty):
        return submodules
    if is_build and "subproject downloading is disabled" in output:
        fetch = f"meson subprojects download --sourcedir {shlex.quote(str(project.root))}"
        return Missing("Install that dependency, or fetch the subprojects.", fetch)
    if is_build and _FAILED_DOWNLOAD.search(output):
        return Missing("The build downloads something, and could not. Install that dependency, or give it a network.")
    is_certain = is_build or COMMAND_NOT_FOUND in output  # a test may print such an error on purpose
    return _missing_package(output, project.directory, is_certain) or submodules


def empty_submodules(project: Project) -> Missing | None:
    return _as_missing(list(_empty_submodules(project.directory)), project)


def _as_missing(submodules: list[str], project: Project) -> Missing | None:
    command = f"git -C {shlex.quote(str(project.directory))} submodule update --init --recursive"
    return Missing(f"These git submodules are empty: {', '.join(submodules[:8])}.", command) if submodules else None


def absent_for_tests(tree: Tree) -> Missing | None:
    """Find a package for tests that the configure step did without, as a project may then leave its tests out."""
    output = tree.configure_log.read_text(errors="replace") if tree.configure_log.is_file() else ""
    names = [*filter(_FOR_TESTS.fullmatch, _names(_OPTIONAL, output)), *_IN_TEST_FOLDER.findall(output)]
    if names:  # the project may have fallen back on a copy of its own
        used = {os.path.basename(path).lower() for inputs in Steps.load(tree).compiled.values() for path in inputs}
        names = [
            name for name in names if not any(each.startswith(name.lower().rstrip("-0123456789.")) for each in used)
        ]
    if not names:
        return None
    package = package_of_library(names[0])
    return _in_package(names[0], package) if package else Missing(f"{names[0]} is missing.")


def installed_state() -> str:
    """Return a key that changes when a system package is installed."""
    return files.digest([files.signature(path) for path in (*SYSTEM_PATHS, "/usr/bin")])


def look_again_after_install(tree: Tree) -> None:
    """Have the project configured again if it did without a package, and anything has been installed since."""
    state = tree.state("installed-packages")
    if not files.recall(state, installed_state()):
        if absent_for_tests(tree):
            tree.state("configure").unlink(missing_ok=True)
        files.remember(state, installed_state(), True)


def _missing_package(output: str, directory: Path, is_certain: bool) -> Missing | None:
    """Find a missing library or tool in the output. Unless `is_certain`, only a well-known one counts.

    CMake mentions optional packages too, so only what follows the first error counts.
    """
    error = re.search(r"(?m)^CMake Error", output)
    found = [
        (each, name) for each in _SYMPTOMS for name in _names(each.pattern, output[error.start() if error else 0 :])
    ]
    for symptom, name in found:
        if package := symptom.package_of(name):
            return _in_package(name, package)
    for word in (word for text in _OWN_ERROR.findall(output) if _NEED.search(text) for word in _WORD.findall(text)):
        tool = None if shutil.which(word) else package_of_tool(word)
        library = None if word.lower() in _EVERYDAY_WORDS else package_of_library(word)
        if package := tool or library:
            return _in_package(word, package)
    for symptom, name in found:
        if is_certain and symptom.file and not _is_own(name, directory):
            search = f"apt-file search {symptom.file.format(name)}"
            return Missing(f"{name} is missing. On Debian and Ubuntu, '{search}' names its package.")
    return None


def _names(pattern: str, output: str) -> Iterator[str]:
    return (next(filter(None, match.groups())) for match in re.finditer(pattern, output))


def _in_package(name: str, package: str) -> Missing:
    return Missing(f"{name} is missing. On Debian and Ubuntu it is in {package}.", f"sudo apt-get install {package}")


def _is_own(name: str, directory: Path) -> bool:
    """Whether the project has a file or folder of that name, or a template of it, so that its build is at fault."""
    stem = Path(name).name.partition(".")[0]
    return any(any(directory.glob(f"{'[!.]*/' * depth}{stem}{end}")) for depth in range(4) for end in ("", ".*"))


def _empty_submodules(directory: Path) -> Iterator[str]:
    with suppress(OSError):
        text = (directory / ".gitmodules").read_text(errors="replace")
        for name in re.findall(r"(?m)^\s*path\s*=\s*(.+?)\s*$", text):
            if not any((directory / name).glob("[!.]*")):
                yield name
