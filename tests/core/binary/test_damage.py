"""Whatever happens to a file, reading it gives facts, None or DamagedBinary, and promptly."""

from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sanrig.core.binary import DamagedBinary, read
from sanrig.core.binary.pdb import pdb_key
from support.linking import HARDENED, elf, macho, pe, pe_calling, universal

QUICK = settings(max_examples=80, derandomize=True, database=None, deadline=5000)
EDITS = st.lists(st.tuples(st.integers(-2000, 1500), st.binary(min_size=1, max_size=8)), min_size=1, max_size=6)
BUILDERS = {
    "elf": lambda folder: elf(folder / "app", *HARDENED, "-fsanitize=address"),
    "pe": lambda folder: pe_calling(folder / "a.dll", "other.dll", "/debug", "/delayload:other.dll"),
    "macho": lambda folder: macho(folder / "app", "-rpath", "/x"),
    "universal": lambda folder: universal(folder / "both", macho(folder / "a"), macho(folder / "b", arch="x86_64")),
}
_serial = count()


@pytest.fixture(scope="module", params=BUILDERS)
def sample(request, tmp_path_factory):
    return BUILDERS[request.param](tmp_path_factory.mktemp(request.param))


@pytest.fixture(scope="module")
def pdb(tmp_path_factory):
    return pe(tmp_path_factory.mktemp("pdb") / "a.dll", "/debug").with_suffix(".pdb")


def variant(path, data):
    copy = path.with_name(f"{next(_serial)}{path.suffix}")
    copy.write_bytes(data)
    return copy


def edited(path, edits):
    """The tables lie at both ends of a file, so the edits go there."""
    data = bytearray(path.read_bytes())
    for position, junk in edits:
        start = position % len(data)
        data[start : start + len(junk)] = junk
    return variant(path, data)


@QUICK
@given(share=st.floats(0, 1))
def test_a_file_cut_anywhere_is_damaged(sample, share):
    data = sample.read_bytes()
    cut = variant(sample, data[: 8 + int(share * (len(data) - 9))])
    with pytest.raises(DamagedBinary) as caught:
        read(cut)
    assert str(cut) in caught.value.message
    assert caught.value.hint


@QUICK
@given(edits=EDITS)
def test_changed_bytes_raise_no_other_error(sample, edits):
    path = edited(sample, edits)
    try:
        binary = read(path)
    except DamagedBinary as error:
        assert str(path) in error.message
    else:
        assert binary is None or binary.bits in (32, 64)


@QUICK
@given(share=st.floats(0, 0.99), edits=EDITS)
def test_a_damaged_pdb_has_no_key_or_a_wellformed_one(pdb, share, edits):
    assert pdb_key(variant(pdb, pdb.read_bytes()[: int(share * pdb.stat().st_size)])) == ""
    assert len(pdb_key(edited(pdb, edits))) in (0, *range(33, 41))
