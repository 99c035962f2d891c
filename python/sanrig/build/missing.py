"""Names what a failed step lacks, and the command that gets it."""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sanrig.build.project import Project

_FAILED_DOWNLOAD = re.compile(
    r"(?i)could(n.t| not) resolve host|unable to resolve host|failed to clone|download(ing)? .*failed|download step for"
)
_MISSING_LIBRARY = re.compile(
    r"""(?x)fatal\ error:\ '?([\w/.+-]+?)'?(?::\ No\ such\ file|\ file\ not\ found)
    |cannot\ find\ -l([\w.+-]+)
    |Could\ NOT\ find\ (\w+)|package\ configuration\ file\ provided\ by\s+"(\w+)"
    |No\ package\ '([\w.+-]+)'\ found|Package\ '?([\w.+-]+)'?(?:,\ required\ by\ \S+|\ was)\ not\ found
    |ERROR:\ (?:Dependency|C\ [\w ]*library)\ ["']([\w.+-]+)["']\ not\ found"""
)
# A module of pkg-config's
_MISSING_MODULE = re.compile(r"""ERROR: Dependency "([\w.+-]+)" not found|No package '([\w.+-]+)' found""")
_MISSING_TOOL = re.compile(
    r"""(?x)Could\ NOT\ find\ (\w+)|ERROR:\ Program\ '([\w+-]+)'\ not\ found|Can't\ exec\ "([\w+-]+)"
    |:\ ([\w+-]+):\ (?:command\ )?not\ found|make(?:\[\d+\])?:\ ([\w+-]+):\ No\ such
    |possibly\ undefined\ macro:\ (AX_|AM_GNU_GETTEXT|AM_ICONV|PKG_|LT_|AC_PROG_LIBTOOL)"""
)
# Debian's and Ubuntu's packages, each with what it provides: in lower case, and without "lib", folders or suffixes.
_LIBRARIES = {
    "catch2": "catch2 catch",
    "check": "check",
    "doctest-dev": "doctest",
    "libboost-all-dev": "boost",
    "libbsd-dev": "bsd",
    "libbz2-dev": "bz2 bzip2 bzlib",
    "libcmocka-dev": "cmocka",
    "libcppunit-dev": "cppunit",
    "libcriterion-dev": "criterion",
    "libcunit1-dev": "cunit",
    "libcurl4-openssl-dev": "curl",
    "libeigen3-dev": "eigen eigen3",
    "libevent-dev": "event event2",
    "libexpat1-dev": "expat",
    "libffi-dev": "ffi",
    "libfmt-dev": "fmt",
    "libglib2.0-dev": "glib glib-2",
    "libgmock-dev": "gmock",
    "libgmp-dev": "gmp",
    "libgtest-dev": "gtest",
    "libjpeg-dev": "jpeg jpeglib",
    "liblzma-dev": "lzma",
    "libncurses-dev": "ncurses curses",
    "libpcre2-dev": "pcre2 pcre2-8",
    "libpng-dev": "png",
    "libreadline-dev": "readline",
    "libsqlite3-dev": "sqlite3",
    "libssl-dev": "ssl openssl crypto",
    "libuv1-dev": "uv",
    "libxml2-dev": "xml xml2 xml-2",
    "libyaml-dev": "yaml yaml-0",
    "libzstd-dev": "zstd",
    "python3-dev": "python",
    "zlib1g-dev": "z zlib",
}
_TOOLS = {
    "autoconf-archive": "ax_",
    "autopoint": "autopoint am_gnu_gettext am_iconv",
    "bison": "bison yacc",
    "clang": "clang clang++",
    "doxygen": "doxygen",
    "flex": "flex lex",
    "gettext": "gettext msgfmt",
    "gperf": "gperf",
    "gtk-doc-tools": "gtkdocize",
    "help2man": "help2man",
    "libtool": "toolize lt_ ac_prog_libtool",
    "nasm": "nasm",
    "pkg-config": "pkg_ pkg-config pkgconfig",
    "ruby": "ruby",
    "texinfo": "makeinfo",
}


class Missing(NamedTuple):
    hint: str
    command: str = ""  # gets it


def what_is_missing(project: Project, output: str, is_build: bool = True) -> Missing | None:
    """Look at the output of a step that failed. A test's counts as lacking a submodule only if it names one."""
    folder = shlex.quote(str(project.directory))
    empty = [name for name in _empty_submodules(project.directory) if is_build or f"{name}/" in output]
    submodules = Missing(
        f"These git submodules are empty: {', '.join(empty[:8])}.",
        f"git -C {folder} submodule update --init --recursive",
    )
    if any(name in output for name in empty):
        return submodules
    if is_build and "subproject downloading is disabled" in output:
        fetch = f"meson subprojects download --sourcedir {shlex.quote(str(project.root))}"
        return Missing("Install that dependency, or fetch the subprojects.", fetch)
    if is_build and _FAILED_DOWNLOAD.search(output):
        return Missing("The build downloads something, and could not. Install that dependency, or give it a network.")
    return _missing_package(output) or (submodules if empty else None)


def _missing_package(output: str) -> Missing | None:
    """Find a missing library or tool in the output.

    CMake mentions optional packages too, so only what follows the first error counts.
    """
    error = re.search(r"(?m)^CMake Error", output)
    for pattern, packages in ((_MISSING_LIBRARY, _LIBRARIES), (_MISSING_TOOL, _TOOLS)):
        match = pattern.search(output, error.start() if error else 0)
        name = next(filter(None, match.groups())) if match else ""
        key = re.split(r"[/.]", name.lower().removeprefix("lib"))[0]
        package = next((package for package, names in packages.items() if key in names.split()), None)
        if package:
            hint = f"{name} is missing. On Debian and Ubuntu it is in {package}."
            return Missing(hint, f"sudo apt-get install {package}")
    if match := _MISSING_MODULE.search(output):
        name = match[1] or match[2]
        return Missing(f"{name} is missing. On Debian and Ubuntu, 'apt-file search /{name}.pc' names its package.")
    return None


def _empty_submodules(directory: Path) -> Iterator[str]:
    with suppress(OSError):
        text = (directory / ".gitmodules").read_text(errors="replace")
        for name in re.findall(r"(?m)^\s*path\s*=\s*(.+?)\s*$", text):
            if not any((directory / name).glob("[!.]*")):
                yield name
