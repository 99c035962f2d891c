"""Gathers what one run of a package's backend read, from the launcher, from Ninja and from Python itself."""

import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from sanrig.build import ninja_graph
from sanrig.build.interpreter import Venv
from sanrig.build.steps import Steps
from sanrig.build.tree import Tree
from sanrig.core import files, owned
from sanrig.core.frozen import frozen
from sanrig.inside import build_watch

# What these read is either recorded, or part of the system. Any other program may have read anything.
_TRACED = re.compile(
    r"([\w.]+-)*(python|pypy|cython|meson|cmake|ninja|cc|c\+\+|gcc|g\+\+|clang|clang\+\+|cpp|ld(\.\w+)?|ar|ranlib|nm"
    r"|readelf|objdump|strip|patchelf|ldd|ldconfig|pkgconf|config|git|hg|uname|which|file|nproc|getconf|lsb_release"
    r"|dpkg-architecture|cl|link|lib|xcrun|sw_vers|otool|install_name_tool|ccache)[-\d.t]*(\.exe)?",
    re.IGNORECASE,
)


@frozen
class Trace:
    read: set[str]
    why_incomplete: str  # empty if `read` is known to be all


def start_tracing(tree: Tree) -> None:
    owned.discard(_folder(tree))
    _folder(tree).mkdir()


def hook_into(venv: Venv) -> None:
    inside, folder = str(venv.tree.inside), str(_folder(venv.tree))
    line = f"import sys; sys.path.append({inside!a}); import sanrig_inside.build_watch as w; w.start({folder!a})\n"
    files.update_text(venv.site / "0-sanrig-watch.pth", line)


def finish_tracing(venv: Venv, steps: Steps) -> Trace:
    tree = venv.tree
    entries = {entry for log in _folder(tree).iterdir() for entry in os.fsdecode(log.read_bytes()).split("\0")}
    owned.discard(_folder(tree))
    read = {entry[1:] for entry in entries if entry.startswith(build_watch.READ)}
    tried = {entry[1:] for entry in entries if entry.startswith(build_watch.STARTED)}
    search_path = os.pathsep.join([str(venv.python.parent), *os.get_exec_path()])
    found = (name for name in tried if os.sep in name or shutil.which(name, path=search_path))
    programs = [name for name in found if "meson-private" not in Path(name).parts]  # Meson's checks of the compiler
    read.update(path for paths in (*steps.compiled.values(), *steps.linked.values()) for path in paths)
    planned = [
        path for folder in {tree.native.resolve(), *map(Path, steps.folders)} for path in ninja_graph.sources(folder)
    ]
    read.update(planned)
    return Trace(read, _why_incomplete(programs, has_plan=bool(planned), has_headers=bool(planned or steps.compiled)))


def _why_incomplete(programs: Iterable[str], has_plan: bool, has_headers: bool) -> str:
    for program in sorted(programs):
        name = os.path.basename(program)
        if not _TRACED.fullmatch(name) or (name.startswith("cmake") and not has_plan):
            return f"the build runs {name}, and sanrig cannot see what that reads"
    return "" if has_headers else "sanrig did not see the compiler's calls"


def _folder(tree: Tree) -> Path:
    return tree.path / "watch"
