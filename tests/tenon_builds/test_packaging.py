"""Each way of installing tenon gives a package that works away from its sources."""

import json
import os
import shutil
import sys

import pytest
from elftools.elf.elffile import ELFFile
from uv import find_uv_bin

from support import ROOT, needs

from .copies import UNITY, copy_tenon, run

pytestmark = [pytest.mark.slow, needs("c++")]

UV = find_uv_bin()
QUICK = ("-Ccmake.build-type=None", f"-Ccmake.define.{UNITY}")  # for where only the packaging matters

USE_TENON = """
import numpy, onnx, tenon.backend
node = onnx.helper.make_node("SoftClip", ["x"], ["y"], domain="example")
print(tenon.backend.run_node(node, [numpy.float32(-50)], plugins=["example"]).y, tenon.__file__)
"""


def install(requirement, site, *options):
    run(UV, "pip", "install", "--python", sys.executable, "--target", site, "--no-deps", requirement, *options)


def check_installed(site):
    output = run(sys.executable, "-c", USE_TENON, cwd=site.parent, env=os.environ | {"PYTHONPATH": str(site)})
    assert output.strip() == f"-1.0 {site / 'tenon/__init__.py'}"
    assert {"py.typed", "_native.pyi"} <= {path.name for path in (site / "tenon").iterdir()}
    assert list(site.glob("tenon-*.dist-info/licenses/LICENSE"))
    assert {path.name.split(".")[0]: search_paths(path) for path in site.rglob("*.so")} == {
        name: ["$ORIGIN"] for name in ("_native", "libtenon", "libtenon_example")
    }


def search_paths(library):
    with library.open("rb") as file:
        tags = ELFFile(file).get_section_by_name(".dynamic").iter_tags()
        return [getattr(tag, name) for tag in tags for name in ("rpath", "runpath") if hasattr(tag, name)]


@pytest.fixture(scope="module")
def default_wheel(tmp_path_factory):
    """Built from the sdist, after the sources that the sdist came from are gone."""
    sources, dist = copy_tenon(tmp_path_factory.mktemp("sources")), tmp_path_factory.mktemp("dist")
    run(UV, "build", "--python", sys.executable, "--sdist", "--out-dir", dist, sources / "csrc")
    shutil.rmtree(sources)
    run(UV, "build", "--python", sys.executable, "--wheel", "--out-dir", dist, *dist.glob("*.tar.gz"))
    return next(dist.glob("*.whl"))


def test_wheel_from_the_sdist(default_wheel, tmp_path):
    install(default_wheel, tmp_path / "site")
    check_installed(tmp_path / "site")


@needs("git")
def test_install_from_a_git_url(tmp_path):
    sources = copy_tenon(tmp_path / "tenon's café")
    git = ["git", "-C", sources, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=tenon"]):
        run(*git, *command)
    install(f"tenon @ git+{sources.as_uri()}#subdirectory=csrc", tmp_path / "site", *QUICK)
    shutil.rmtree(sources)
    check_installed(tmp_path / "site")


def test_a_default_install_agrees_with_onnxruntime_on_minilm(default_wheel, tmp_path):
    """Downloads the model from Hugging Face."""
    python = tmp_path / "venv/bin/python"
    run(UV, "venv", "--python", sys.executable, tmp_path / "venv")
    run(UV, "pip", "install", "--python", python, default_wheel, "onnxruntime", "huggingface-hub")
    output = run(python, ROOT / "benchmarks/tenon_minilm.py")
    figures = json.loads(output[output.rindex("{") :])
    assert figures["largest_difference"] <= 1e-4
