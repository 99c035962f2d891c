"""What a build shows while it runs."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sanrig.build.progress import ProgressReader, describe

LIBTOOL = "libtool: compile:  gcc -DHAVE_CONFIG_H -I. -g -MT a.lo -MD -MF .deps/a.Tpo -c src/a.c  -fPIC -o .libs/a.o"


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("[3/48] Building CXX object core/plan.cc.o", "[3/48] Building CXX object core/plan.cc.o"),
        ("-- Looking for unistd.h", "-- Looking for unistd.h"),
        ("  CC       ring.o", "CC       ring.o"),
        (LIBTOOL, "Compiling a.c"),
        ("[1/2] /usr/bin/c++ -O1 -o t.dir/t.cpp.o -c /src/t.cpp", "[1/2] Compiling t.cpp"),
        ("cl /nologo /c ring.c", "Compiling ring.c"),
        ("cc -shared a.o b.o -o lib/libring.so -lm", "Linking libring.so"),
        ("mv -f .deps/a.Tpo .deps/a.Plo", ""),
        ("ar rcs libring.a" + " part.o" * 100, ""),
    ],
)
def test_a_command_is_shown_as_what_it_works_on(line, shown):
    assert describe(line) == shown


@given(st.integers(0, len(LIBTOOL)))
def test_no_part_of_a_command_shows_wherever_a_chunk_ends(cut):
    steps, output = ProgressReader(), f"{LIBTOOL}\n".encode()
    assert [steps.latest(output[:cut]), steps.latest(output[cut:])] == ["", "Compiling a.c"]
