import pytest

from sanrig.build.search.identify import identify
from sanrig.build.systems.package.requirements import Requirements, needs_of_tests
from sanrig.settings import Settings

SCIKIT = '[build-system]\nrequires = ["scikit-build-core"]\n'
SETUP = "setup(ext_modules=[x])"


@pytest.mark.parametrize(
    ("files", "kind"),
    [
        ({"CMakeLists.txt": "", "pyproject.toml": SCIKIT}, "package"),
        ({"CMakeLists.txt": "", "pyproject.toml": "[tool.ruff]"}, "cmake"),
        ({"CMakeLists.txt": "", "setup.py": SETUP}, "cmake"),
        ({"setup.py": SETUP}, "package"),
    ],
)
def test_the_kind_is_told_from_the_files(project, files, kind):
    assert identify(project.write(files).path, Settings()).kind == kind


@pytest.mark.parametrize(
    ("text", "extras", "needs"),
    [
        (
            '[dependency-groups]\nTests = ["a", {include-group = "x"}]\nx = ["b"]\ndev = ["c"]',
            [],
            Requirements((), ("a", "b")),
        ),
        ("", ["docs", "testing"], Requirements(("testing",))),
        (
            '[tool.cibuildwheel]\ntest-requires = "a \'b>1\'"\ntest-extras = "all"',
            ["all"],
            Requirements(("all",), ("a", "b>1")),
        ),
        ('[dependency-groups]\ndev = ["c", {include-group = "dev"}]', [], Requirements((), ("c",))),
    ],
)
def test_what_the_tests_need_is_found(project, text, extras, needs):
    package = identify(project.write({"pyproject.toml": SCIKIT + text}).path, Settings())
    assert needs_of_tests(package, extras) == needs
