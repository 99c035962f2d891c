"""Whatever an archive holds, unpacking stays in its folder and within its limits."""

import json
import stat
import struct
import time
import zipfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sanrig.archive import container
from sanrig.archive.manifest import Manifest
from sanrig.archive.packing import _checksums
from sanrig.archive.relocation import Moves, same_length
from sanrig.build.project import Project
from sanrig.build.result import Build
from sanrig.build.tree import Tree
from sanrig.core import files
from sanrig.core.errors import CannotVouch
from sanrig.settings.profiles import BUILT_IN
from sanrig.toolchain import Toolchain

GCC = Toolchain("gcc", "12", "linux", "x86_64")
MANIFEST = Manifest("", "", "cmake", "asan", "asan-gcc12", GCC, False, "", {}, {}, {}, {}, {}, {})


def make(folder, members, **changes):
    with zipfile.ZipFile(folder / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(container.MANIFEST, replace(MANIFEST, **changes).render())
        for name, text in members:
            archive.writestr(name, text)
    return folder / "a.zip"


def unpack(archive):
    tree = archive.parent / "build" / "tree"
    tree.mkdir(parents=True)
    try:
        manifest = container.read_manifest(archive)
        container.extract(archive, tree)
        container.make_links(manifest.links, tree)
    finally:
        assert sorted(archive.parent.iterdir()) == [archive, tree.parent]
        assert list(tree.parent.iterdir()) == [tree]
    return tree


@pytest.mark.parametrize("name", ["../out", "native/../../out", "{}/out", "native//x", "./x"])
def test_a_name_that_leads_out(tmp_path, name):
    with pytest.raises(CannotVouch, match="outside its folder"):
        unpack(make(tmp_path, [(name.format(tmp_path), "text")]))


@pytest.mark.parametrize(
    "changes",
    [
        {"tree": "../out"},
        {"tree": "sanrig-cache"},
        {"links": {"state": ".."}},
        {"links": {"native/../../out": "x"}},
        {"links": {"native/up": "../..", "native/up/out": "x"}},
        {"links": {"native/file": "x"}},
        {"runtimes": {"address": "../out"}},
    ],
    ids=str,
)
def test_a_manifest_that_leads_out(tmp_path, changes):
    with pytest.raises(CannotVouch):
        unpack(make(tmp_path, [("native/file", "text")], **changes))


def test_a_link_among_the_members_is_only_a_file(tmp_path):
    link = zipfile.ZipInfo("native/up")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    with pytest.raises(CannotVouch, match="twice"):
        unpack(make(tmp_path, [(link, "../.."), ("native/up/out", "text")]))


def test_too_large_an_archive_is_refused_before_anything_is_unpacked(tmp_path):
    archive = make(tmp_path, [(f"native/{number}", "x") for number in range(9)])
    data = bytearray(archive.read_bytes())
    for start in (n for n in range(len(data)) if data[n : n + 4] == b"PK\1\2"):
        struct.pack_into("<I", data, start + 24, 0xF000_0000)  # the unpacked size, in the table of contents
    archive.write_bytes(data)
    started = time.process_time()
    with pytest.raises(CannotVouch, match="32 GiB"):
        unpack(archive)
    assert time.process_time() - started < 1
    assert not any((tmp_path / "build" / "tree").iterdir())


def test_a_newer_archive(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(container.MANIFEST, json.dumps({"version": 2}))
    with pytest.raises(CannotVouch, match="its version is 2"):
        unpack(tmp_path / "a.zip")


@given(st.integers(0, 2000), st.integers(0, 4), st.binary(max_size=4))
def test_any_damage_is_refused_or_harmless(start, length, junk):
    with TemporaryDirectory() as folder, suppress(CannotVouch):
        archive = make(Path(folder), [("native/file", "text" * 50)], links={"native/link": "file"})
        data = archive.read_bytes()
        archive.write_bytes(data[: start % len(data)] + junk + data[start % len(data) + length :])
        assert (unpack(archive) / "native" / "link").read_text() == "text" * 50


def test_only_whole_paths_move():
    moves = Moves({"/src": "/new", "/src/build": "/out"})
    assert (
        moves("/src /src/a:/src/build/b /src/builder /src2 /usr/src")
        == "/new /new/a:/out/b /new/builder /src2 /usr/src"
    )


@pytest.mark.parametrize("room", [40, 400])
def test_a_name_of_the_same_length_leads_to_the_folder(tmp_path, room):
    (folder := tmp_path / ("long" * 10)).mkdir()
    name = same_length("/" + "x" * (room - 1), folder)
    assert (len(name), Path(name).resolve()) == (room, folder)
    assert same_length("/src", folder) is None


def test_sources_of_every_compiled_language_are_compared_with_the_checkout(tmp_path):
    names = {"a.c", "a.rs", "a.S", "a.f90", "a.mm", "a.cppm", "a.ipp", "a.tcc", "a.inc", "a.pxi"}
    for name in (*names, "data.txt", "target/CACHEDIR.TAG", "target/generated.rs"):
        files.write_text(tmp_path / name, "")
    build = Build(Project("cmake", tmp_path, tmp_path, {}), BUILT_IN["asan"], GCC, Tree(tmp_path / ".tree", "", print))
    assert dict(_checksums(build)).keys() == names
