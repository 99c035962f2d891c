"""Nothing that a build or a test is handed leads back to the user's checkout."""

import pytest

from support import Project, needs
from support.zoo import are_gone

pytestmark = needs("git", "make")
MAIN = {"t.c": "int main(void) { return 0; }\n"}
CARELESS = """
    include config.mk
    t: t.c
    \tgit submodule update --init --recursive
    \t$(CC) -o t t.c
    check: t
    \t./t
    \ttest "$$(git describe --tags --dirty)" = "$$VERSION"
    \ttest "$$(git -C vendor rev-parse HEAD)" = "$$VENDOR"
    \ttest "$$(git ls-files t.c)" = t.c
    \ttest -z "$$MAKE_WAS_HERE$$GIT_DIR$$GIT_INDEX_FILE"
    \trm -f $(PWD)/data/a.txt $$OLDPWD/data/b.txt $$WORKSPACE/data/c.txt $(SRC)data/g.txt absolute/d.txt outside/e.txt
    \techo more >> shortcut
    \tgit tag -f made-by-test && git config a.b c && git add -A && git checkout -q -B other && git clean -qxfd -e t
    \tenv -i setsid sh -c 'echo $$$$ > $(PIDS); exec sleep 100' >/dev/null 2>&1 &
    \tuntil test -s $(PIDS); do sleep 0.05; done
"""


@pytest.mark.parametrize("layout", ["folder of a repository", "worktree"])
def test_a_careless_makefile_stays_in_the_copy(tmp_path, layout):
    vendor = Project(tmp_path / "upstream").write({"one.h": ""}).commit()
    outside = Project(tmp_path / "outside").write({"e.txt": "mine"})
    top = Project(tmp_path / "top").write({"README": "", ".hidden/x": ""})
    below = "lib" if layout == "folder of a repository" else ""
    data = {f"data/{name}.txt": "mine" for name in "abcdfg"}
    Project(top.path / below).write(MAIN | data | {"Makefile": CARELESS, "config.log": "tracked, and not copied"})
    top.git("init", "-q")
    top.git("submodule", "-q", "add", vendor.path, f"{below}/vendor".lstrip("/"))
    (top.path / below / "outside").symlink_to(outside.path)
    (top.path / below / "shortcut").symlink_to("data/f.txt")
    top.commit().git("tag", "v1")
    if layout == "worktree":
        top.git("worktree", "add", "-q", tmp_path / "second")
        top = Project(tmp_path / "second")
        top.git("submodule", "-q", "update", "--init")
    project = Project(top.path / below)
    (project.path / "absolute").symlink_to(project.path / "data")
    project.write({"config.mk": f"SRC = {project.path}/"})
    as_in_a_hook = {"GIT_DIR": top.git("rev-parse", "--absolute-git-dir"), "GIT_INDEX_FILE": ".git/index"}
    env = as_in_a_hook | dict.fromkeys(("PWD", "OLDPWD", "WORKSPACE"), str(project.path))
    env |= {"MAKELEVEL": "1", "MAKEFLAGS": "MAKE_WAS_HERE=1", "VENDOR": vendor.git("rev-parse", "HEAD")}
    env |= {"PIDS": str(tmp_path / "pids")}

    project.test(env=env | {"VERSION": "v1"}).expect(0)  # the guard compares the files and the repository
    assert (outside.path / "e.txt").exists()
    assert are_gone(tmp_path / "pids")
    (tmp_path / "pids").unlink()
    top.write({"README": "edited"})
    project.test(env=env | {"VERSION": "v1-dirty"}).expect(0)


def test_the_top_of_the_repository_is_the_copys(tmp_path):
    makefile = """
        TOP := $(shell git rev-parse --show-toplevel)
        check:
        \t$(CC) -o t $(TOP)/common/t.c && ./t && rm $(TOP)/common/t.c
    """
    Project(tmp_path / "top").write({"common/t.c": MAIN["t.c"], "lib/Makefile": makefile, "lib/a.c": ""}).commit()
    Project(tmp_path / "top/lib").test().expect(0)


def test_a_packages_build_writes_neither_in_the_repository_nor_beside_the_package(tmp_path):
    setup = """
        import pathlib, subprocess, setuptools
        version = subprocess.check_output(["git", "describe", "--tags", "--dirty"], text=True).strip()
        assert version == "1.2", version
        subprocess.check_call("git config a.b c && make -C ../lib", shell=True)
        pathlib.Path("linked/made.txt").write_text("")
        module = setuptools.Extension("slices", ["slices.c"], extra_objects=["../lib/libf.a"])
        setuptools.setup(name="slices", version=version, py_modules=[], ext_modules=[module])
    """
    library = {"lib/f.c": "int f(void) { return 1; }", "lib/Makefile": "CFLAGS = -fPIC\nlibf.a: f.o\n\tar rc $@ f.o\n"}
    top = Project(tmp_path / "top").write(library)
    package = Project(top.path / "python").copy("slices")
    package.write({"setup.py": setup, "data/a.txt": "", ".hidden/not-copied": ""})
    (package.path / "linked").symlink_to("data")
    top.commit().git("tag", "1.2")
    assert top.shell("make -C lib") == 0  # the user's own build
    assert "libf.a" not in package.sanrig("build").expect(0).output
