import pytest

from support import ROOT, needs

from .copies import UNITY

pytestmark = [pytest.mark.slow, needs("nvcc")]


def test_the_cuda_provider_builds_and_loads(project, tmp_path):
    options = ["--cuda", "-p", "asan", "--build-dir", tmp_path / "build", "-D", "TENON_BUILD_TESTS=OFF", "-D", UNITY]
    selection = ["-k", "cuda", "--", "tests/tenon/test_plugins.py"]
    verdict = project.test(ROOT, "--report-dir", ".sanrig/report", *options, *selection).expect(0)
    assert [status for test, status in verdict.statuses.items() if "asking_for_cuda" in test] == ["passed"]

    libraries = [path.read_bytes() for path in (tmp_path / "build").rglob("site-packages/tenon/libtenon_cuda.so")]
    assert libraries
    for library in libraries:
        assert b".nv_fatbin" in library
        assert b"__asan_report_" in library
