import os
import re
import shutil
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sanrig.core.binary import read
from sanrig.core.errors import CannotVouch
from sanrig.release.symbols import Store, split_binary, symbolize_log
from sanrig.release.symbols.frames import RawFrame, parse_frame
from support import Project
from support.linking import HARDENED, HARDENED_LIBRARY, elf, macho, mingw, pe, run, tool, universal, wheel

CRASH = """\
#include <execinfo.h>
#include <unistd.h>
static inline __attribute__((always_inline)) void report(void) {
  void *frames[8];
  backtrace_symbols_fd(frames, backtrace(frames, 8), 2);
}
__attribute__((noinline)) void fail(void) {
  report();
  _exit(1);
}
int main(void) {
  fail();
}
"""
OVERFLOW = """\
#include <stdlib.h>
int main(int count, char **words) {
  volatile char *bytes = malloc(4);
  return bytes[3 + count];
}
"""


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


def crash_log(program, store):
    """Strips the program, so that only the store can say where it was."""
    split_binary(program, store, program)
    environment = {**os.environ, "ASAN_OPTIONS": "symbolize=0"}
    return subprocess.run([program], capture_output=True, text=True, env=environment).stderr


def places(text):
    return [(function, int(line)) for function, line in re.findall(r" in (\w+) .*\.c:(\d+)", text)]


def sanrig(folder, *arguments, log=b""):
    command = [sys.executable, "-c", "from sanrig.commands import main; main()", "symbols", *arguments]
    with Project(folder).guarded(*arguments):
        result = subprocess.run(command, cwd=folder, input=log, capture_output=True)
    assert b"Traceback" not in result.stderr
    return result


def test_a_stack_from_a_stripped_release_binary(tmp_path):
    elf(tmp_path / "build/app", "-O2", "-g", *HARDENED, source=CRASH)
    assert sanrig(tmp_path, "split", "build/app", "--store", "symbols", "--out", "ship").returncode == 0
    log = b"not text: \xff\r\n" + subprocess.run([tmp_path / "ship/app"], capture_output=True).stderr
    shutil.rmtree(tmp_path / "build")
    shutil.rmtree(tmp_path / "ship")
    unsure = sanrig(tmp_path, "symbolize", "--store", "symbols", log=log)
    assert (unsure.returncode, unsure.stdout) == (4, log)
    result = sanrig(tmp_path, "symbolize", "--store", "symbols", "--assume-only-build", log=log)
    assert result.returncode == 0
    assert places(result.stdout.decode(errors="replace")) == [("report", 5), ("fail", 8), ("main", 12)]
    assert result.stdout.startswith(b"not text: \xff\r\n")
    assert b"only build of it was assumed" in result.stderr


@pytest.mark.parametrize("flags", [("-fPIE", "-pie", "-rdynamic"), ("-no-pie",)])
def test_the_other_forms_of_glibc(tmp_path, store, flags):
    log = crash_log(elf(tmp_path / "my build/app", "-g", "-Wl,--build-id", *flags, source=CRASH), store)
    assert places(symbolize_log(log, store, may_assume=True).text) == [("report", 5), ("fail", 8), ("main", 12)]


def test_a_library_that_was_loaded_through_a_link(tmp_path, store):
    library = elf(tmp_path / "libring.so.1.2", "-g", *HARDENED_LIBRARY, "-Wl,-soname,libring.so.1", source=CRASH)
    (tmp_path / "libring.so.1").symlink_to(library)
    app = elf(tmp_path / "app", library, "-Wl,-rpath,$ORIGIN", source="void fail(void); int main(void) { fail(); }")
    split_binary(library, store, library)
    log = crash_log(app, store)
    for shipped in ([], [library]):
        assert places(symbolize_log(log, store, shipped, may_assume=True).text) == [("report", 5), ("fail", 8)]


def test_addr2line_will_do(monkeypatch, tmp_path, store):
    log = crash_log(elf(tmp_path / "app", "-g", *HARDENED, source=CRASH), store)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/addr2line").symlink_to(tool("addr2line"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    output = sanrig(tmp_path, "symbolize", "--store", store.root, "--assume-only-build", log=log.encode())
    assert places(output.stdout.decode()) == [("report", 5), ("fail", 8), ("main", 12)]


def test_a_build_id_in_the_log_picks_the_build(tmp_path, store):
    flags = ("-g", "-fsanitize=address", "-Wl,--build-id")
    logs = [
        crash_log(elf(tmp_path / f"v{blank}/app", *flags, compiler="clang", source="\n" * blank + OVERFLOW), store)
        for blank in (0, 10)
    ]
    assert [places(symbolize_log(log, store).text)[0] for log in logs] == [("main", 4), ("main", 14)]


def test_a_gcc_sanitizer_log(tmp_path, store):
    log = crash_log(elf(tmp_path / "app", "-g", "-fsanitize=address", "-Wl,--build-id", source=OVERFLOW), store)
    assert places(symbolize_log(log, store, may_assume=True).text)[:2] == [("main", 4), ("main", 3)]


def test_two_builds_of_one_name_are_not_guessed_between(tmp_path, store):
    old, new = (elf(tmp_path / f"v{n}/app", "-g", *HARDENED, source="\n" * n + CRASH) for n in (0, 10))
    crash_log(old, store)
    log = crash_log(new, store)
    unsure = symbolize_log(log, store, may_assume=True)
    assert (unsure.text, unsure.resolved) == (log, 0)
    assert "--binary" in unsure.notes[0]
    assert places(symbolize_log(log, store, [wheel(tmp_path, {"demo/app": new})]).text)[-1] == ("main", 22)


def test_a_build_that_is_not_in_the_store_stays_raw(tmp_path, store):
    log = crash_log(elf(tmp_path / "app", "-g", *HARDENED, source=CRASH), store)
    other = elf(tmp_path / "other/app", *HARDENED)
    result = symbolize_log(log, store, [other])
    assert result.resolved == 0
    assert read(other).build_id in result.notes[0]


def test_pdb(tmp_path, store):
    tool("llvm-symbolizer")
    dll = pe(tmp_path / "build/ring.dll", "/debug", "/opt:noref")
    split_binary(dll, store, dll)
    shutil.rmtree(dll.parent)
    log = "#0 0x7ffb1000 (C:\\Program Files (x86)\\app\\RING.DLL+0x180001000)\r\n  at ring.dll+0x1000\r\n"
    result = symbolize_log(log, store, may_assume=True)
    assert places(result.text) == [("pick", 1)] * 2
    assert result.text.count("\r\n") == 2


def test_mingw(tmp_path, store):
    program = mingw(tmp_path / "app.exe", "-g", "-Wl,--build-id")
    address = re.search(r"(\w+) T pick", run("llvm-nm", program))[1]
    split_binary(program, store, program)
    assert places(symbolize_log(f"#0 0x1 (app.exe+0x{address})", store, may_assume=True).text) == [("pick", 1)]


@pytest.mark.parametrize("arch", ["arm64", "x86_64"])
def test_dsym(tmp_path, store, arch):
    tool("llvm-symbolizer")
    slices = [macho(tmp_path / f"{name}.dylib", compile=["-g"], arch=name) for name in ("arm64", "x86_64")]
    library = universal(tmp_path / "ring.dylib", *slices)
    split_binary(library, store, library)
    address = re.search(r"(\w+) T _main", run("llvm-nm", tmp_path / f"{arch}.dylib"))[1]
    log = f"#0 0x1 (/x/ring.dylib:{arch}+0x{address})"
    assert places(symbolize_log(log, store, may_assume=True).text) == [("main", 4)]


@pytest.mark.parametrize("record", ["{", "[]", '{"schema": 2}'])
def test_a_damaged_or_newer_index_is_named(tmp_path, store, record):
    log = crash_log(elf(tmp_path / "app", "-g", *HARDENED, source=CRASH), store)
    (path,) = store.root.glob("index/app/*.json")
    path.write_text(record)
    with pytest.raises(CannotVouch, match=path.name):
        symbolize_log(log, store)


@pytest.mark.parametrize(
    ("arguments", "log", "code", "words"),
    [
        (("split", "app", "--store", "s"), b"", 2, b"--in-place"),
        (("split", "app", "--store", "s", "--in-place"), b"", 4, b"No symbols were stored"),
        (("symbolize", "--store", "."), b"all is well\n", 4, b"no raw frames"),
        (("symbolize", "--store", "."), "app(+0x10)[0x5510]\n".encode("utf-16"), 4, b"no symbols for app"),
    ],
)
def test_doing_nothing_is_no_success(tmp_path, arguments, log, code, words):
    elf(tmp_path / "app")
    result = sanrig(tmp_path, *arguments, log=log)
    assert result.returncode == code
    assert words in result.stderr


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("#1 0x7f in f(int) (/a b/x.so+0x1f) (BuildId: 9f2c)", RawFrame("/a b/x.so", 0x1F, build_id="9f2c")),
        ("#0 <null> <null> (x.so+0x1f)", RawFrame("x.so", 0x1F)),
        ("12:00 ERROR /a b/x.so(_Z1fv+0x1f) [0x7f]", RawFrame("/a b/x.so", 0x1F, "_Z1fv", is_return_address=True)),
        ('  Binary file "/x.so", at +0x1f [0x7f]', RawFrame("/x.so", 0x1F, is_return_address=True)),
        ("#0 0x7f in main /src/a.c:3", None),
        ("[0x7f00]", None),
    ],
)
def test_frames(line, expected):
    assert parse_frame(line) == expected


PIECES = [
    "#0 ",
    "(",
    ")",
    "+",
    "0x1f",
    "[",
    "]",
    " ",
    "x.dll",
    "/",
    "..",
    "*",
    "\0",
    "\udcff",
    "\r",
    "\n",
    "(+0x1)[0x1]",
]


@settings(max_examples=300, derandomize=True, database=None, deadline=None)
@given(st.lists(st.sampled_from([*PIECES, "x" * 300, " (BuildId: abcd)"]), max_size=14).map("".join))
def test_an_empty_store_changes_no_log(tmp_path_factory, log):
    result = symbolize_log(log, Store(tmp_path_factory.getbasetemp()))
    assert (result.text, result.resolved) == (log, 0)
