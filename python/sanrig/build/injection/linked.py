"""Compiles the files of `inside/native/linked/`, which are linked into the project's programs and libraries."""

import re
import zlib
from pathlib import Path

from sanrig.build.interpreter import Interpreter
from sanrig.build.own_code import INSIDE, LIBRARY, OwnCode, compile_own
from sanrig.build.tree import Tree
from sanrig.checkers.registry import checkers_of
from sanrig.core import files
from sanrig.core.frozen import frozen
from sanrig.core.profile import Profile
from sanrig.toolchain import Toolchain

FOLDER = INSIDE / "native" / "linked"


@frozen
class LinkedFile:
    name: str
    link_flags: tuple[str, ...] = ()
    compile_flags: tuple[str, ...] = ()
    in_library: bool = False  # it goes into shared libraries instead of programs, with SANRIG_IN_LIBRARY defined

    @property
    def object_name(self) -> str:
        suffix = "_library" if self.in_library else ""
        return f"_sanrig_{Path(self.name).stem}{suffix}.o"


_WRAP_EXIT = "-Wl,--wrap=_exit,--wrap=_Exit"
_NEW = [f"_Zn{form}{size}{aligned}" for form in "wa" for size in "mj" for aligned in ("", "St11align_val_t")]
_WRAP_NEW = "-Wl," + ",".join(f"--wrap={name}" for name in _NEW)
_TREE_PATH = "tree_path.c"
_FREE_THREADING = "free_threading.c"
_POOL_ENTRY = ("-Wl,--wrap=munmap", "-ldl")
_WRAP_STACK_SIZE = "-Wl,--wrap=pthread_attr_setstacksize"
_TAIL_CALLS = ("-O2", "-fexceptions")

LINKED_FILES = (
    LinkedFile("assertions.c", ("-ldl",)),
    LinkedFile("assertions.c", ("-ldl",), in_library=True),
    LinkedFile("oversized_new.c", ("-ldl",), _TAIL_CALLS),
    LinkedFile("oversized_new.c", (_WRAP_NEW,), _TAIL_CALLS, in_library=True),
    LinkedFile("deep_stack.c"),
    LinkedFile("valgrind_logs.c"),
    LinkedFile("valgrind_logs.c", in_library=True),
    LinkedFile("coverage.c", (_WRAP_EXIT,)),
    LinkedFile("coverage.c", (_WRAP_EXIT,), in_library=True),
    LinkedFile("crash_log.c", ("-ldl",), ("-fasynchronous-unwind-tables",)),
    LinkedFile("crash_log.c", ("-ldl",), ("-fasynchronous-unwind-tables",), in_library=True),
    LinkedFile("overlap.c", ("-Wl,--wrap=PyEval_RestoreThread",), in_library=True),
    LinkedFile("thread_stacks.c", (), ("-fasynchronous-unwind-tables",)),
    LinkedFile("thread_stacks.c", (), ("-fasynchronous-unwind-tables",), in_library=True),
    LinkedFile("pool_entry.c", _POOL_ENTRY),
    LinkedFile("pool_entry.c", _POOL_ENTRY, in_library=True),
    LinkedFile("remedies.c", (_WRAP_STACK_SIZE,)),
    LinkedFile("remedies.c", (_WRAP_STACK_SIZE,), in_library=True),
    LinkedFile("accounting.c"),
    LinkedFile("programs.c"),
    LinkedFile("loaded.c", ("-ldl",), in_library=True),
    LinkedFile(_TREE_PATH),
    LinkedFile(_TREE_PATH, in_library=True),
)


def linked_key(profile: Profile, toolchain: Toolchain, python: Interpreter | None) -> str:
    """Digest the linked files for a tree's key: a build system would not link again for a change in them."""
    entries = _needed(profile, toolchain, python)
    return files.digest(entries, [zlib.crc32((FOLDER / entry.name).read_bytes()) for entry in entries])


def linked_arguments(
    tree: Tree, profile: Profile, toolchain: Toolchain, python: Interpreter | None, in_library: bool = False
) -> list[str]:
    """Compile the files, without instrumentation. Return what to add to the link of a program, or of a library."""
    arguments = []
    for entry in _needed(profile, toolchain, python):
        if entry.in_library == in_library:
            output = compile_own(tree, toolchain, _code(entry, tree))
            # Through -Wl, because after '-x c' the compiler would read an object as source.
            arguments += [f"-Wl,{output}", *entry.link_flags]
    return arguments


def coverage_preloads(tree: Tree, profile: Profile, toolchain: Toolchain) -> list[str]:
    """List what a Python needs after the runtime, so that a crash or os._exit keeps its extensions' counters."""
    if not profile.coverage or not toolchain.platform.runs_own_code:
        return []
    flags = (*LIBRARY, "-O1", "-DSANRIG_PRELOADED", "-ldl")
    return [str(compile_own(tree, toolchain, OwnCode("_sanrig_coverage.so", ("native/linked/coverage.c",), flags)))]


def _needed(profile: Profile, toolchain: Toolchain, python: Interpreter | None) -> list[LinkedFile]:
    if not toolchain.platform.runs_own_code:
        return []
    names = {name for checker in checkers_of(profile) for name in checker.linked}
    if profile.is_plain:  # its tests are compared with those of a checked build, so they need the same names
        names |= {"accounting.c", "programs.c"}
    if names:
        names.add(_TREE_PATH)
    if profile.coverage:
        names.add("coverage.c")
    entries = [entry for entry in LINKED_FILES if entry.name in names]
    if _FREE_THREADING in names and python and python.is_free_threaded:
        entries.append(_free_threading())
    return entries


def _free_threading() -> LinkedFile:
    """Describe free_threading.c, with a --wrap option for each function that its header lists."""
    listed = re.findall(r"[A-Z]\((\w+)\)", (FOLDER / _FREE_THREADING).with_suffix(".h").read_text(encoding="utf-8"))
    wraps = ",".join(f"--wrap={name}" for name in ("__tsan_func_entry", "__tsan_func_exit", *listed))
    return LinkedFile(_FREE_THREADING, (f"-Wl,{wraps}", "-ldl"), ("-fexceptions",), in_library=True)


def _code(entry: LinkedFile, tree: Tree) -> OwnCode:
    sources = (f"native/linked/{entry.name}",)
    flags = ["-c", "-fPIC", "-O1", "-w", "-fno-omit-frame-pointer", *entry.compile_flags]
    if entry.name == _TREE_PATH:  # one object serves programs and libraries
        return OwnCode("_sanrig_tree_path.o", sources, (*flags, f'-DSANRIG_INSIDE="{tree.inside}"'))
    if entry.in_library:
        flags.append("-DSANRIG_IN_LIBRARY")
    return OwnCode(entry.object_name, sources, tuple(flags))
