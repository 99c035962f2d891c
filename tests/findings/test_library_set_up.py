"""What a project cannot fix, told from what it can."""

import pytest

from sanrig.core.kinds import StackKind
from sanrig.core.model import Frame, Stack
from sanrig.findings.library_set_up import is_cythons_own, is_set_up
from sanrig.findings.sources import Sources

MALLOC, LIBRARY = Frame("/lib/libasan.so.8", function="malloc"), Frame("/lib/libother.so.1")
LOADER, ONCE = Frame("/lib/ld-linux-x86-64.so.2"), Frame("/lib/libc.so.6", function="__pthread_once_slow")


@pytest.mark.parametrize(
    ("outside", "line", "expected"),
    [
        ([LIBRARY, LOADER], "dlopen(name, 0);", True),
        ([LIBRARY, ONCE, LIBRARY], "object = other_new();", True),
        ([LIBRARY], "if (!OtherInit()) return 1;", True),
        ([LIBRARY], "MPI_Init(&argc, &argv);", True),
        ([LIBRARY], "handle = other_init();", False),
        ([LIBRARY], "return other_init();", False),
        ([LIBRARY], "use(other_init());", False),
        ([LIBRARY], "inflateInit(&stream);", False),
        ([LIBRARY], "other_new();", False),
        ([], "own_init();", False),
    ],
)
def test_only_a_block_that_the_project_was_never_given_is_set_up(tmp_path, outside, line, expected):
    (tmp_path / "a.c").write_text(line)
    own = Frame(str(tmp_path / "a"), file="a.c", line=1, in_project=True)
    assert is_set_up([MALLOC, *outside, own, LOADER], Sources(tmp_path, tmp_path / "build")) == expected


@pytest.mark.parametrize(("function", "expected"), [("__Pyx_CyFunction_dealloc", True), ("Point_dealloc", False)])
def test_only_cythons_own_deallocator_is_excused(function, expected):
    assert is_cythons_own([Stack(title="", kind=StackKind.DEALLOCATOR, frames=(Frame(function=function),))]) == expected
