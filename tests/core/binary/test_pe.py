import re

import pytest

from sanrig.core.binary import DELAY_LOAD_REASON, delay_load_refusal, read, read_images
from sanrig.core.binary.pdb import pdb_key
from support.linking import import_library, mingw, pe, pe_calling, run

ASAN_DLL = "clang_rt.asan_dynamic-x86_64.dll"


def test_a_dll_and_its_pdb_have_the_key_that_llvm_reads(tmp_path):
    binary = read(pe_calling(tmp_path / "a.dll", "other.dll", "/debug"))
    assert (binary.format, binary.kind, binary.bits, binary.needed) == ("pe", "library", 64, ("other.dll",))
    assert binary.has_debug_info
    summary = run("llvm-pdbutil", "dump", "--summary", tmp_path / "a.pdb")
    age, guid = re.search(r"Age: (\d+)\s+GUID: \{(.*)\}", summary).groups()
    assert binary.build_id == pdb_key(tmp_path / "a.pdb") == f"{guid.replace('-', '')}{int(age):X}"


def test_a_32_bit_program_without_symbols(tmp_path):
    binary = read(pe(tmp_path / "a.exe", compile=["-m32"]))
    assert (binary.kind, binary.bits, binary.build_id, binary.has_debug_info) == ("program", 32, "", False)


def test_mingw_keeps_dwarf_inside(tmp_path):
    binary = read(mingw(tmp_path / "a.exe", "-g"))
    assert binary.has_debug_info
    assert "KERNEL32.dll" in binary.needed
    assert not read(mingw(tmp_path / "b.exe", "-s")).has_debug_info


def test_importing_the_asan_dll_is_not_instrumentation(tmp_path):
    binary = read(pe_calling(tmp_path / "a.dll", ASAN_DLL))
    assert (binary.instrumented, binary.runtimes) == ((), ("address",))


def test_instrumented_code(tmp_path):
    pe(tmp_path / "a.dll", "/force:unresolved", compile=["-fsanitize=address"])
    wanted = run("llvm-nm", "--undefined-only", "--just-symbol-name", tmp_path / "a.obj").split()
    runtime = import_library(tmp_path, ASAN_DLL, wanted)
    assert read(pe(tmp_path / "b.dll", runtime, compile=["-fsanitize=address"])).instrumented == ("address",)


def test_no_dll_is_lost_behind_thousands_of_imports(tmp_path):
    functions = [f"f{number}" for number in range(9000)]
    includes = tmp_path / "includes.rsp"
    includes.write_text("\n".join(f"/include:__imp_{name}" for name in functions))
    big = import_library(tmp_path, "big.dll", functions)
    (image,) = read_images(pe_calling(tmp_path / "a.dll", "late.dll", big, f"@{includes}", "/delayload:late.dll"))
    assert (image.binary.needed, image.delay_loaded) == (("big.dll",), ("late.dll",))


@pytest.mark.parametrize(
    "argument",
    [
        "/DELAYLOAD:cudart64_12.dll",
        "/delayload:CUBLASLT64_12.DLL",
        "-DelayLoad:cudnn_engines_precompiled64_9.dll",
        '/DELAYLOAD:"C:\\Program Files\\CUDA\\bin\\nvrtc64_120_0.dll"',
        "/DELAYLOAD:nvcuda.dll",
        "/DELAYLOAD:nppicc64_12.dll",
        "/DELAYLOAD:nvJitLink_120_0.dll",
        "/DELAYLOAD:cupti64_2024.1.0.dll",
        "-Wl,--delayload=user32.dll,--delayload=cufft64_11.dll",
        "LINKER:/DELAYLOAD:curand64_10.dll",
    ],
)
def test_delay_loading_cuda_is_refused(argument):
    assert DELAY_LOAD_REASON in delay_load_refusal(argument)


@pytest.mark.parametrize(
    "argument",
    ["/DELAYLOAD:user32.dll", "/DELAYLOAD:cuda_helpers.dll", "/DELAYLOAD:curandom.dll", "cudart.lib", "/DELAYLOAD:"],
)
def test_other_arguments_pass(argument):
    assert delay_load_refusal(argument) is None
