import json
import os
import subprocess
import sys
from dataclasses import asdict

import pytest

from sanrig.core.binary import read, symbol_address
from sanrig.core.binary.sanitizers import asks_for_ubsan
from sanrig.core.errors import CannotVouch
from support.linking import HARDENED, SOURCE, elf, link, run, write

SHARED_RUNTIME = {"gcc": (), "clang": ("-shared-libsan",)}


def test_the_facts_match_readelf(tmp_path):
    flags = ("-g", "-Wl,--no-as-needed", "-lm", "-Wl,-rpath,$ORIGIN/lib:/opt/x")
    binary = read(elf(tmp_path / "app", *HARDENED, *flags))
    assert (binary.format, binary.kind, binary.has_debug_info) == ("elf", "program", True)
    assert binary.needed[0].startswith("libm.so")
    assert binary.search_path == ("$ORIGIN/lib", "/opt/x")
    assert f"Build ID: {binary.build_id}\n" in run("readelf", "-n", binary.path)
    assert (binary.instrumented, binary.runtimes) == ((), ())
    assert json.loads(json.dumps(asdict(binary)))["needed"] == list(binary.needed)


@pytest.mark.parametrize(
    ("flags", "kind"),
    [("-no-pie", "program"), ("-static", "program"), ("-static-pie", "program"), ("-shared", "library")],
)
def test_kind(tmp_path, flags, kind):
    assert read(elf(tmp_path / "file", "-fPIC", flags)).kind == kind


def test_a_32_bit_library(tmp_path):
    flags = ("-m32", "-fPIC", "-shared", "-nostdlib", "-fsanitize=address", "-Wl,--build-id=0x0123abcd")
    binary = read(elf(tmp_path / "lib.so", *flags))
    assert (binary.bits, binary.build_id, binary.instrumented) == (32, "0123abcd", ("address",))


def test_a_big_endian_library(tmp_path):
    flags = ("--target=powerpc64-linux-gnu", "-fuse-ld=lld", "-shared", "-nostdlib", "-Wl,-rpath,/x,--build-id=0xabcd")
    binary = read(elf(tmp_path / "lib.so", *flags, "-fPIC", "-Xclang", "-fsanitize=thread", compiler="clang"))
    assert (binary.search_path, binary.build_id, binary.instrumented) == (("/x",), "abcd", ("thread",))


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("sanitizer", ["address", "undefined", "thread"])
def test_only_compiling_with_a_sanitizer_instruments(tmp_path, compiler, sanitizer):
    flags = (f"-fsanitize={sanitizer}", *SHARED_RUNTIME[compiler], "-frecord-gcc-switches", "-Wl,--no-as-needed")
    compiled = read(elf(tmp_path / "compiled", *flags, compiler=compiler))
    assert (compiled.instrumented, compiled.runtimes) == ((sanitizer,), (sanitizer,))
    linked = read(link(compiler, tmp_path / "linked", elf(tmp_path / "plain.o", "-c", compiler=compiler), *flags))
    assert linked.instrumented == ()
    assert not linked.has_debug_info


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_static_runtime_proves_nothing_and_is_seen_even_stripped(tmp_path, compiler):
    flags = ("-fsanitize=address", "-static-libasan" if compiler == "gcc" else "-static-libsan")
    assert read(elf(tmp_path / "compiled", *flags, compiler=compiler)).instrumented == ("address",)
    linked = link(compiler, tmp_path / "linked", elf(tmp_path / "plain.o", "-c", compiler=compiler), *flags)
    assert (read(linked).instrumented, read(linked).runtimes) == ((), ("address",))
    run("strip", linked)
    assert read(linked).runtimes == ("address",)


def test_leak_is_only_a_runtime(tmp_path):
    binary = read(elf(tmp_path / "app", "-fsanitize=leak"))
    assert (binary.instrumented, binary.runtimes) == ((), ("leak",))


def test_gcc_lto_without_the_flag_at_link_time_is_not_instrumented(tmp_path):
    compiled = elf(tmp_path / "a.o", "-c", "-flto", "-fsanitize=address", "-frecord-gcc-switches")
    binary = read(link("gcc", tmp_path / "app", compiled, "-flto", "-Wl,--no-as-needed", "-lasan"))
    assert (binary.instrumented, binary.runtimes) == ((), ("address",))


def test_gcc_lto_with_ubsan_only_at_link_time_is_not_instrumented(tmp_path):
    compiled = elf(tmp_path / "a.o", "-c", "-flto", source="int main(void) { return 0; }")
    flags = ("-flto", "-fsanitize=undefined", "-frecord-gcc-switches")
    assert read(link("gcc", tmp_path / "app", compiled, *flags)).instrumented == ()


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_recorded_flags_vouch_for_code_that_needs_no_check(tmp_path, compiler):
    flags = ("-fsanitize=undefined", *SHARED_RUNTIME[compiler], "-frecord-gcc-switches")
    trivial = elf(tmp_path / "app", *flags, compiler=compiler, source="int main(void) { return 0; }")
    assert read(trivial).instrumented == ("undefined",)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("cc -fsanitize=address,undefined -fno-sanitize=vptr", True),
        ("cc -fno-sanitize=all -fsanitize=undefined", True),
        ("cc -fsanitize=undefined -fno-sanitize=all", False),
        ("cc -fsanitize=address -fno-sanitize-recover=undefined", False),
        ("cc -DFLAGS=-fsanitize=undefined", False),
    ],
)
def test_the_last_recorded_flag_wins(line, expected):
    assert asks_for_ubsan(line) is expected


def test_weak_references_and_definitions_are_no_evidence(tmp_path):
    source = """
        __attribute__((weak)) void __tsan_read1(void *);
        void __ubsan_handle_add_overflow(void) { if (__tsan_read1) __tsan_read1(0); }
        const char *variable = "ASAN_OPTIONS";
    """
    binary = read(elf(tmp_path / "lib.so", "-shared", "-fPIC", source=source))
    assert (binary.instrumented, binary.runtimes) == ((), ())


def test_files_that_are_not_linked(tmp_path):
    compiled = elf(tmp_path / "a.o", "-c")
    run("ar", "rc", tmp_path / "a.a", compiled)
    run("objcopy", "--only-keep-debug", elf(tmp_path / "app", "-g"), tmp_path / "app.debug")
    (tmp_path / "Main.class").write_bytes(b"\xca\xfe\xba\xbe\0\0\0\x41" + bytes(40))
    os.mkfifo(tmp_path / "pipe")
    texts = [write(tmp_path / name, text) for name, text in {"empty": "", "a.txt": "MZ is Mozambique\n" * 9}.items()]
    others = [tmp_path / name for name in ("a.a", "app.debug", "Main.class", "pipe")]
    assert [path for path in [compiled, tmp_path, *texts, *others] if read(path)] == []


def test_a_missing_file_is_an_error(tmp_path):
    with pytest.raises(CannotVouch, match=r"Cannot read .*absent"):
        read(tmp_path / "absent")


def test_symbol_address_matches_nm(tmp_path):
    app = elf(tmp_path / "app", source=SOURCE + "int pick_more(void) { return 1; }\n")
    assert f"{symbol_address(app, 'pick'):x} T pick\n" in run("nm", app)
    assert symbol_address(app, "pic") is None


def test_importing_loads_no_parser():
    code = "import sys, sanrig.core.binary; print({'elftools', 'pefile', 'macholib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
