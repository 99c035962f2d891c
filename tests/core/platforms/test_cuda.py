"""CUDA code built with nvcc. Only the test that is marked `gpu` runs any of it on a GPU."""

import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from sanrig.environment import RunEnv
from sanrig.settings import resolve_profile
from sanrig.toolchain.examples import EXAMPLES
from support import Project, environment, needs

pytestmark = [pytest.mark.slow, needs("nvcc")]

MEMCHECK = ("-p", "cuda-memcheck")
DEVICE_BUGS = {("invalid-global-write", "fill", "device_overflows"), ("leak", "on_device", "device_leaks")}
LEAKY_DRIVER = """
#include <stdlib.h>
__attribute__((constructor)) static void start(void) { for (int i = 0; i < 8; i++) malloc(1000); }
"""


@pytest.fixture(scope="module")
def fill(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("fill")).copy("cuda")


@pytest.fixture(scope="module")
def stand_in(fill, tmp_path_factory):
    """The variables that put compute_sanitizer.py in the tool's place."""
    tool = tmp_path_factory.mktemp("tools") / "compute-sanitizer"
    command = shlex.join([sys.executable, str(Path(__file__).with_name("compute_sanitizer.py"))])
    tool.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    tool.chmod(0o755)
    return {"PATH": f"{tool.parent}:{environment()['PATH']}", "FILL_SOURCE": str(fill.path / "fill_test.cu")}


def test_asan_checks_the_host_code_and_lists_the_drivers_leaks_apart(fill, tmp_path):
    driver = tmp_path / "libcuda.so.1"
    subprocess.run(
        ["cc", "-w", "-shared", "-fPIC", "-xc", "-", "-o", driver], input=LEAKY_DRIVER, text=True, check=True
    )
    run = fill.test("-k", "host|driver|gap", env={"DRIVER": str(driver)}).expect(3)
    assert run.blamed == {("heap-buffer-overflow", "on_host", "host_overflows"), ("leak", "on_host", "host_leaks")}
    assert (run.statuses["driver_leaks"], run.statuses["has_the_gap"]) == ("passed", "passed")
    assert "The CUDA driver's own leaks" in run.unchecked and "Device code" in run.unchecked


def test_with_no_gpu_it_cannot_vouch(fill):
    run = fill.test(*MEMCHECK, env={"CUDA_VISIBLE_DEVICES": "-1"}).expect(4)
    assert "There is no usable GPU" in run.output and not run.statuses


@needs("compute-sanitizer")
def test_the_real_tool_takes_the_options(tmp_path):
    """It checks them all before it opens its log."""
    (logs := tmp_path / "100% sure").mkdir()
    env = RunEnv(resolve_profile("cuda-memcheck", {}), EXAMPLES["gcc"], environment())
    subprocess.run([*env.command_prefix(logs), "/bin/true"], timeout=60)
    assert [path.read_text().partition("\n")[0] for path in logs.iterdir()] == ["========= COMPUTE-SANITIZER"]


def test_the_tools_reports_become_findings(fill, stand_in):
    run = fill.test(*MEMCHECK, "-k", "device|fails", env=stand_in).expect(3)
    assert run.blamed == DEVICE_BUGS
    assert {finding["location"]["line"] for finding in run.findings} == {6, 10}
    assert (run.statuses["device_fits"], run.statuses["fails"]) == ("passed", "failed")
    assert "Host code" in run.unchecked
    fill.test(*MEMCHECK, "-k", "device_(fits|leaks)", "--leaks", "off", env=stand_in).expect(0)


def test_a_run_that_never_used_the_gpu_is_not_green(fill, stand_in):
    assert "No test used the GPU" in fill.test(*MEMCHECK, "-k", "host_leaks", env=stand_in).expect(4).output


@pytest.mark.gpu
@needs("nvidia-smi", "compute-sanitizer")
def test_device_bugs_are_found_on_a_gpu(fill):
    assert fill.test(*MEMCHECK, "-k", "device").expect(3).blamed == DEVICE_BUGS
