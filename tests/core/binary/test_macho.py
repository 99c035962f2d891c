import pytest

from sanrig.core.binary import read, read_images
from support.linking import macho, run, universal

ASAN_DYLIB = "@rpath/libclang_rt.asan_osx_dynamic.dylib"


def test_the_facts_match_llvm(tmp_path):
    other = macho(tmp_path / "other.dylib", "-install_name", "@rpath/other.dylib")
    binary = read(macho(tmp_path / "app", other, "-rpath", "@loader_path/lib", compile=["-g"]))
    assert (binary.format, binary.kind, binary.bits, binary.has_debug_info) == ("macho", "program", 64, True)
    assert (binary.needed, binary.search_path) == (("@rpath/other.dylib",), ("@loader_path/lib",))
    assert f"UUID: {binary.build_id} " in run("llvm-dwarfdump", "--uuid", binary.path).replace("-", "")
    assert not read(other).has_debug_info


@pytest.mark.parametrize("name", ["a.dylib", "module.so"])
def test_dylibs_and_bundles_are_libraries(tmp_path, name):
    assert read(macho(tmp_path / name)).kind == "library"


def test_compiling_and_linking_are_told_apart(tmp_path):
    runtime = macho(tmp_path / "runtime.dylib", "-install_name", ASAN_DYLIB)
    linked = read(macho(tmp_path / "a.so", runtime))
    compiled = read(macho(tmp_path / "b.so", "-undefined", "dynamic_lookup", compile=["-fsanitize=address"]))
    assert (linked.instrumented, linked.runtimes) == ((), ("address",))
    assert (compiled.instrumented, compiled.runtimes) == (("address",), ())
    assert read(runtime).runtimes == ("address",)


def test_a_universal_file_has_an_image_for_each_processor(tmp_path):
    both = universal(tmp_path / "both", macho(tmp_path / "a.dylib"), macho(tmp_path / "b.dylib", arch="x86_64"))
    assert {image.architecture: image.binary.build_id for image in read_images(both)} == {
        "arm64": read(tmp_path / "a.dylib").build_id,
        "x86_64": read(tmp_path / "b.dylib").build_id,
    }


def test_objects_archives_and_dsyms_are_not_linked(tmp_path):
    run("dsymutil", macho(tmp_path / "app", compile=["-g"]))
    run("llvm-ar", "--format=darwin", "rc", tmp_path / "thin.a", tmp_path / "app.o")
    assert read(universal(tmp_path / "fat.a", tmp_path / "thin.a")) is None
    assert read(tmp_path / "app.o") is None
    assert read(tmp_path / "app.dSYM/Contents/Resources/DWARF/app") is None
