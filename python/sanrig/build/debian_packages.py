"""The packages of Debian and Ubuntu that projects most often need, by what they provide."""

import re

# Each with its names: in lower case, and without "lib", folders or suffixes.
_LIBRARIES = {
    "catch2": "catch2 catch",
    "check": "check",
    "doctest-dev": "doctest",
    "libboost-all-dev": "boost",
    "libbenchmark-dev": "benchmark",
    "libbsd-dev": "bsd",
    "libbz2-dev": "bz2 bzip2 bzlib",
    "libcmocka-dev": "cmocka",
    "libcppunit-dev": "cppunit",
    "libcpputest-dev": "cpputest",
    "libcriterion-dev": "criterion",
    "libcunit1-dev": "cunit",
    "libcurl4-openssl-dev": "curl",
    "libeigen3-dev": "eigen eigen3",
    "libevent-dev": "event event2",
    "libexpat1-dev": "expat",
    "libffi-dev": "ffi",
    "libfftw3-dev": "fftw3 fftw3f",
    "libfmt-dev": "fmt",
    "libglib2.0-dev": "glib glib-2 gio-2 gobject-2",
    "libgmock-dev": "gmock",
    "libgmp-dev": "gmp",
    "libgtest-dev": "gtest",
    "libjpeg-dev": "jpeg jpeglib",
    "liblzma-dev": "lzma",
    "libncurses-dev": "ncurses curses",
    "libpcre2-dev": "pcre2 pcre2-8",
    "libpng-dev": "png",
    "libprotobuf-dev": "protobuf",
    "libreadline-dev": "readline",
    "libsqlite3-dev": "sqlite3",
    "libssl-dev": "ssl openssl crypto",
    "libunittest++-dev": "unittest++",
    "libuv1-dev": "uv",
    "libxml2-dev": "xml xml2 xml-2",
    "libyaml-dev": "yaml yaml-0",
    "libzstd-dev": "zstd",
    "python3-dev": "python",
    "qt6-base-dev": "qt6",
    "qtbase5-dev": "qt5",
    "zlib1g-dev": "z zlib",
}
_TOOLS = {
    "autoconf-archive": "ax_",
    "autopoint": "autopoint am_gnu_gettext am_iconv",
    "bison": "bison yacc",
    "cargo": "cargo rustc",
    "clang": "clang clang++",
    "cython3": "cython cython3",
    "flex": "flex lex",
    "gettext": "gettext msgfmt",
    "gtk-doc-tools": "gtkdocize",
    "libtool": "toolize lt_ ac_prog_libtool",
    "pkg-config": "pkg_ pkg-config pkgconfig",
    "python-is-python3": "python",
    "texinfo": "makeinfo",
}
_NAMED_AS_THEIR_PACKAGE = (
    "asciidoc asciidoctor bats bc clang-format clang-tidy cppcheck doxygen expect gawk gcovr gfortran gperf help2man "
    "jq lcov m4 mandoc nasm pandoc ragel re2c ruby scons swig tidy valgrind xmlto xsltproc xxd yasm"
)


def package_of_library(name: str) -> str | None:
    """Return the package of a library, a header, or a package of CMake's or pkg-config's."""
    return _look_up(name, _LIBRARIES)


def package_of_tool(name: str) -> str | None:
    """Return the package of a program, or of a macro of autoconf's."""
    return _look_up(name, _TOOLS | {tool: tool for tool in _NAMED_AS_THEIR_PACKAGE.split()})


def _look_up(name: str, packages: dict[str, str]) -> str | None:
    key = re.split(r"[/.]", name.lower().removeprefix("lib"))[0]
    return next((package for package, names in packages.items() if key in names.split()), None)
