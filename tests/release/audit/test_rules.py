"""Each rule fires on a real linked file, and only there."""

import struct

import pytest

from sanrig.core.errors import ExitCode
from sanrig.release.audit import audit
from sanrig.release.audit.rules import is_build_path
from support.linking import HARDENED, HARDENED_LIBRARY, elf, macho, mingw, pe, pe_calling, universal


def fired(path, **options):
    result = audit([path], **options)
    assert result.files == (str(path),)
    assert result.exit_code == (ExitCode.FINDING if result.violations else ExitCode.CLEAN)
    return {violation.rule: violation.detail for violation in result.violations}


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ((), {}),
        (("-Wl,-rpath,$ORIGIN/../lib",), {}),
        (("-Wl,-z,norelro",), {"no-relro": ""}),
        (("-Wl,-z,lazy",), {"lazy-binding": ""}),
        (("-Wl,-z,execstack",), {"executable-stack": ""}),
        (("-no-pie",), {"no-pie": ""}),
        (("-fsanitize=address",), {"sanitizer-runtime": "address"}),
        (("-fsanitize=undefined", "-static-libubsan", "-s"), {"sanitizer-runtime": "undefined"}),
        (("-Wl,-rpath,$ORIGIN:/home/me/build",), {"build-rpath": "/home/me/build"}),
        (("-Wl,--disable-new-dtags,-rpath,lib",), {"build-rpath": "lib"}),
    ],
)
def test_elf(tmp_path, flags, expected):
    assert fired(elf(tmp_path / "app", *HARDENED, *flags)) == expected


def test_good_libraries_and_static_programs(tmp_path):
    assert fired(elf(tmp_path / "lib.so", *HARDENED_LIBRARY)) == {}
    assert fired(elf(tmp_path / "app", "-fPIE", "-static-pie", "-Wl,-z,relro")) == {}


def test_a_build_tree_may_have_any_rpath(tmp_path):
    assert fired(elf(tmp_path / "app", *HARDENED, f"-Wl,-rpath,{tmp_path}"), build_tree=True) == {}


@pytest.mark.parametrize("entry", ["", ".", "/tmp/x", "/usr/src/app/lib", "/opt/app/build-release", "$ORIGINAL"])
def test_build_paths(entry):
    assert is_build_path(entry)


@pytest.mark.parametrize("entry", ["${ORIGIN}/../x.libs", "@executable_path", "/usr/local/cuda/lib64", "/opt/app/lib"])
def test_installed_paths(entry):
    assert not is_build_path(entry)


@pytest.mark.parametrize(
    ("dll", "flags", "expected"),
    [
        ("cudart64_12.dll", ("/guard:cf",), {}),
        ("user32.dll", ("/guard:cf", "/delayload:user32.dll"), {}),
        ("a.dll", (), {"no-cfg": ""}),
        ("a.dll", ("/guard:cf", "/dynamicbase:no"), {"no-aslr": ""}),
        ("clang_rt.asan_dynamic-x86_64.dll", ("/guard:cf",), {"sanitizer-runtime": "address"}),
        ("CuDNN64_9.DLL", ("/guard:cf", "/delayload:cudnn64_9.dll"), {"cuda-delay-load": "CuDNN64_9.DLL"}),
    ],
)
def test_pe(tmp_path, dll, flags, expected):
    assert fired(pe_calling(tmp_path / "x.pyd", dll, *flags, guard_tables=True)) == expected


def test_the_cfg_bit_alone_is_not_enough(tmp_path):
    assert fired(pe(tmp_path / "a.dll", "/guard:cf")) == {"no-cfg": ""}


def test_only_32_bit_code_can_opt_out_of_a_protected_stack(tmp_path):
    assert "executable-stack" in fired(pe(tmp_path / "a.exe", "/nxcompat:no", compile=["-m32"]))
    assert "executable-stack" not in fired(pe(tmp_path / "b.exe", compile=["-m32"]))
    assert "executable-stack" not in fired(pe(tmp_path / "c.exe", "/nxcompat:no"))


def test_a_dll_without_code_has_nothing_to_harden(tmp_path):
    assert fired(pe(tmp_path / "data.dll", source="__declspec(dllexport) const int table[] = {1};")) == {}


def test_mingw_lacks_only_cfg(tmp_path):
    assert fired(mingw(tmp_path / "a.exe")) == {"no-cfg": ""}


def test_macho(tmp_path):
    runtime = macho(tmp_path / "rt.dylib", "-install_name", "@rpath/libclang_rt.tsan_osx_dynamic.dylib")
    assert fired(macho(tmp_path / "good", "-rpath", "@loader_path")) == {}
    assert fired(macho(tmp_path / "fixed", "-no_fixup_chains", "-no_pie", arch="x86_64")) == {"no-pie": ""}
    assert fired(macho(tmp_path / "a.so", runtime)) == {"sanitizer-runtime": "thread"}


def test_macho_with_an_executable_stack(tmp_path):
    """lld does not implement -allow_stack_execute, so the test sets the header's flag itself."""
    data = bytearray((app := macho(tmp_path / "app", arch="x86_64")).read_bytes())
    struct.pack_into("<I", data, 24, struct.unpack_from("<I", data, 24)[0] | 0x20000)
    app.write_bytes(data)
    assert fired(app) == {"executable-stack": ""}


def test_every_processor_of_a_universal_file_is_checked(tmp_path):
    slices = macho(tmp_path / "a.dylib", arch="x86_64"), macho(tmp_path / "b.dylib", "-rpath", "/Users/me/build")
    assert fired(universal(tmp_path / "both.dylib", *slices)) == {"build-rpath": "/Users/me/build (only arm64)"}
