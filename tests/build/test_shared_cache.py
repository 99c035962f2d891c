"""Build trees share the bytecode of the packages that they have in common."""

import os
import subprocess
import sys

from sanrig.build.shared_cache import VARIABLE, share_installed_bytecode
from sanrig.build.tree import Tree


def imported_in(folder, value, is_local=False):
    """Install a package into a new tree, with the same date and size each time. Return its value and bytecode."""
    tree = Tree.open(folder, "", "asan", print)
    site = tree.path / "env"
    texts = {"pkg/__init__.py": f"VALUE = {value}", "pkg-1.dist-info/RECORD": f"pkg/__init__.py,sha256={value},9\n"}
    for name, text in (texts | ({"pkg-1.dist-info/direct_url.json": "{}"} if is_local else {})).items():
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        (site / name).write_text(text)
        os.utime(site / name, (1e9, 1e9))
    share_installed_bytecode(tree, site)
    script = "import os, pkg; print(pkg.VALUE, os.stat(pkg.__spec__.cached).st_ino)"
    env = {"PYTHONPATH": str(site), "PYTHONPYCACHEPREFIX": str(tree.bytecode)}
    return subprocess.check_output([sys.executable, "-S", "-c", script], env=env, text=True).split()


def test_only_the_same_files_share_bytecode(tmp_path, monkeypatch):
    monkeypatch.delenv(VARIABLE)
    first = imported_in(tmp_path / "first", 1)
    assert imported_in(tmp_path / "same", 1) == first
    assert imported_in(tmp_path / "other", 2)[0] == "2"
    assert imported_in(tmp_path / "first", 3)[0] == "3"
    assert imported_in(tmp_path / "local", 1, is_local=True) != first
