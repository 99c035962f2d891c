import base64
import csv
import hashlib
import os
import subprocess
import sys
import zipfile

import pytest

from sanrig.core.binary import read
from sanrig.core.errors import CannotVouch, ExitCode, UsageError
from sanrig.release.audit import audit
from sanrig.release.symbols import Store, split_all, split_binary, split_wheel
from support.linking import HARDENED, HARDENED_LIBRARY, elf, macho, mingw, pe, run, tool, universal, wheel, write


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


@pytest.fixture
def app(tmp_path):
    return elf(tmp_path / "build/app", "-g", *HARDENED)


def test_an_elf_program_is_split_and_still_runs(tmp_path, store, app):
    before, build_id, shipped = app.read_bytes(), read(app).build_id, tmp_path / "out/app"
    outcome = split_binary(app, store, shipped)
    assert outcome.stored == store.root / ".build-id" / build_id[:2] / f"{build_id[2:]}.debug"
    assert app.read_bytes() == before
    assert not read(shipped).has_debug_info
    assert b"pick\0" not in shipped.read_bytes()
    assert subprocess.run([shipped]).returncode == 0
    assert audit([shipped]).exit_code == ExitCode.CLEAN


def test_gdb_finds_the_symbols(store, app):
    split_binary(app, store, app)
    answer = run("gdb", "-batch", "-nx", "-iex", f"set debug-file-directory {store.root}", "-ex", "info line pick", app)
    assert "Line 1 of" in answer


def test_splitting_twice_keeps_the_symbols(store, app):
    stored = split_binary(app, store, app).stored
    symbols = stored.read_bytes()
    assert split_binary(app, store, app).stored == stored
    assert stored.read_bytes() == symbols


def test_a_file_for_another_processor(tmp_path, store):
    tool("llvm-objcopy")
    flags = ("--target=aarch64-linux-gnu", "-fuse-ld=lld", "-nostdlib", "-g", *HARDENED_LIBRARY)
    library = elf(tmp_path / "lib.so", *flags, compiler="clang")
    assert split_binary(library, store, library).stored.is_file()
    assert not read(library).has_debug_info


@pytest.mark.parametrize(("flags", "words"), [(["-g", "-Wl,--build-id=none"], "no build id"), ([], "no debug")])
def test_what_cannot_be_stored_is_not_stripped(tmp_path, store, flags, words):
    outcome = split_binary(elf(tmp_path / "app", *flags), store, tmp_path / "out/app")
    assert outcome.stored is None
    assert words in outcome.why_not
    assert (tmp_path / "out/app").read_bytes() == (tmp_path / "app").read_bytes()


def test_a_store_that_cannot_be_written_loses_nothing(tmp_path, app):
    with pytest.raises(CannotVouch, match="Cannot write"):
        split_binary(app, Store(write(tmp_path / "file", "") / "store"), app)
    assert read(app).has_debug_info


def test_missing_tools_are_named(monkeypatch, tmp_path, store, app):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(CannotVouch, match="objcopy"):
        split_binary(app, store, app)
    assert read(app).has_debug_info


def test_a_pdb_goes_where_a_symbol_server_looks(tmp_path, store):
    dll = pe(tmp_path / "ring.dll", "/debug")
    outcome = split_binary(dll, store, tmp_path / "out/ring.dll")
    assert outcome.stored == store.root / "ring.pdb" / read(dll).build_id / "ring.pdb"
    assert outcome.stored.read_bytes() == (tmp_path / "ring.pdb").read_bytes()
    assert (tmp_path / "out/ring.dll").read_bytes() == dll.read_bytes()


def test_the_pdb_of_another_build_is_passed_over(tmp_path, store):
    dll = pe(tmp_path / "new/ring.dll", "/debug")
    pe(tmp_path / "old/ring.dll", "/debug", source="int other(void) { return 1; }")
    (tmp_path / "kept/deep").mkdir(parents=True)
    (tmp_path / "new/ring.pdb").rename(tmp_path / "kept/deep/ring.pdb")
    (tmp_path / "old/ring.pdb").rename(tmp_path / "new/ring.pdb")
    assert "another build" in split_binary(dll, store, dll).why_not
    assert split_binary(dll, store, dll, [tmp_path / "kept"]).taken_from == tmp_path / "kept/deep/ring.pdb"


def test_mingw(tmp_path, store):
    program = mingw(tmp_path / "app.exe", "-g", "-Wl,--build-id")
    assert split_binary(program, store, program).stored.is_file()
    assert not read(program).has_debug_info


def test_a_universal_library_gets_a_dsym(tmp_path, store):
    slices = [macho(tmp_path / f"{arch}.dylib", compile=["-g"], arch=arch) for arch in ("arm64", "x86_64")]
    library = universal(tmp_path / "ring.dylib", *slices)
    uuids = run("llvm-dwarfdump", "--uuid", split_binary(library, store, library).stored).replace("-", "")
    assert all(read(thin).build_id in uuids for thin in slices)
    assert not read(library).has_debug_info


def test_without_its_objects_a_macho_file_needs_its_dsym(tmp_path, store):
    library = macho(tmp_path / "ring.dylib", compile=["-g"])
    run("dsymutil", library, "-o", tmp_path / "kept/ring.dylib.dSYM")
    (tmp_path / "ring.o").unlink()
    assert "object files are gone" in split_binary(library, store, library).why_not
    assert split_binary(library, store, library, [tmp_path / "kept"]).stored.is_dir()


def assert_record_is_true(path):
    with zipfile.ZipFile(path) as archive:
        *rows, last = csv.reader(archive.read("demo-1.0.dist-info/RECORD").decode().splitlines())
        assert [row[0] for row in (*rows, last)] == archive.namelist()
        for name, digest, size in rows:
            data = archive.read(name)
            assert digest == "sha256=" + base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
            assert int(size) == len(data)


def test_a_stripped_wheel_installs_and_works(tmp_path, store, app):
    members = {"demo/app": app, "demo/a, b é.txt": "text", "demo-1.0.dist-info/RECORD.jws": "stale"}
    original, stripped = wheel(tmp_path / "dist", members), tmp_path / "out/demo-1.0-py3-none-any.whl"
    (outcome,) = split_wheel(original, store, stripped)
    assert (outcome.file, outcome.stored.is_file()) == (f"{original}/demo/app", True)
    assert_record_is_true(stripped)
    install = ["pip", "install", "--offline", "--no-cache", "--python", sys.executable, "--target", tmp_path / "site"]
    subprocess.run([sys.executable, "-m", "uv", *install, stripped], check=True, cwd=tmp_path)
    assert sorted(os.listdir(tmp_path / "site/demo")) == ["a, b é.txt", "app"]
    assert not (tmp_path / "site/demo-1.0.dist-info/RECORD.jws").exists()
    assert not read(tmp_path / "site/demo/app").has_debug_info
    assert subprocess.run([tmp_path / "site/demo/app"]).returncode == 0


def test_the_same_wheel_gives_the_same_bytes(tmp_path, store, app):
    original = wheel(tmp_path, {"demo/app": app})
    split_wheel(original, store, tmp_path / "first.whl")
    split_wheel(original, store, original)
    assert original.read_bytes() == (tmp_path / "first.whl").read_bytes()


def test_a_pdb_moves_out_of_its_wheel(tmp_path, store):
    module = pe(tmp_path / "ring.pyd", "/debug")
    path = wheel(tmp_path, {"demo/ring.pyd": module, "demo/ring.pdb": tmp_path / "ring.pdb", "demo/other.pdb": "ATOM"})
    assert split_wheel(path, store, path)[0].stored.name == "ring.pdb"
    assert_record_is_true(path)
    assert zipfile.ZipFile(path).namelist()[:2] == ["demo/ring.pyd", "demo/other.pdb"]


def test_a_wheel_with_a_damaged_binary_is_left_alone(tmp_path, store, app):
    (tmp_path / "cut").write_bytes(app.read_bytes()[:2000])
    path = wheel(tmp_path / "dist", {"demo/app": app, "demo/cut": tmp_path / "cut"})
    before = path.read_bytes()
    with pytest.raises(CannotVouch, match=r"whl/demo/cut is damaged"):
        split_wheel(path, store, path)
    assert (path.read_bytes(), os.listdir(path.parent)) == (before, [path.name])


def test_a_folder_keeps_its_layout_and_earlier_output_is_no_input(tmp_path, store, app):
    for _ in range(2):
        assert [outcome.file for outcome in split_all([tmp_path], store, tmp_path / "out")] == [str(app)]
    assert [path for path in (tmp_path / "out").rglob("*") if path.is_file()] == [tmp_path / "out/build/app"]


def test_clashes_are_refused_before_anything_is_written(tmp_path, store, app):
    with pytest.raises(UsageError, match="would overwrite the input"):
        list(split_all([app], store, app.parent))
    with pytest.raises(UsageError, match="Both"):
        list(split_all([app, elf(tmp_path / "other/app")], store, tmp_path / "out"))
    assert not store.root.exists()
