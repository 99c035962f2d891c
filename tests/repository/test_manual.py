"""The manual says what the product does."""

import re
import shutil
import tomllib
from dataclasses import fields

import pytest

from sanrig.commands import COMMANDS
from sanrig.settings.profiles import BUILT_IN
from sanrig.settings.schema import ProfileSettings, Settings
from support import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def quoted(page, start):
    """The fenced block that starts with these words."""
    return re.search(rf"```\w*\n({start}.*?)```", (ROOT / page).read_text(), re.DOTALL)[1]


def without_python_internals(text):
    """Sizes and frames differ between builds of Python."""
    return [line for line in re.sub(r"\d+ bytes|.*[uU]nicode_?[a-z].*| \(\d+\.\d s\)", "", text).splitlines() if line]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_every_setting_profile_and_command_is_described():
    keys = {field.name.replace("_", "-") for kind in (Settings, ProfileSettings) for field in fields(kind)}
    assert (keys | set(BUILT_IN)) - set(re.findall(r"`\[?([\w-]+)", (ROOT / "docs/settings.md").read_text())) == set()
    assert set(COMMANDS) <= set(re.findall(r"`(\w+)", (ROOT / "docs/commands.md").read_text()))


def test_the_picture_shows_the_layers_that_are_checked():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    rows = re.findall(r"(?m)^│(.*)│", (ROOT / "docs/architecture.md").read_text())
    assert [row.split() for row in rows] == [layer.split(" | ") for layer in contracts[0]["layers"]]


def test_every_file_that_the_architecture_names_exists():
    names = re.findall(r"`(\w+/[\w/.]*)`", (ROOT / "docs/architecture.md").read_text())
    assert [name for name in names if not any((top / name).exists() for top in (ROOT, ROOT / "python/sanrig"))] == []


def test_the_example_settings_load(project):
    project.write({"sanrig.toml": quoted("docs/settings.md", "profiles")})
    assert "-O0" in project.sanrig("flags", "-p", "exact").expect(0).output


@pytest.mark.slow
def test_the_walk_through(project):
    example = project.path / "examples/words"
    shutil.copytree(ROOT / "examples/words", example, ignore=shutil.ignore_patterns(".sanrig"))
    shown = without_python_internals(project.test("examples/words").expect(3).output)
    assert [line for line in without_python_internals(quoted("README.md", "leak at")) if line not in shown] == []

    project.sanrig("record", "baseline", "examples/words").expect(0)
    assert "Nothing new" in project.test("examples/words").expect(0).output
    (example / "sanrig-baseline.toml").unlink()

    lines = (example / "words.c").read_text().splitlines()
    lines[10] += " Py_XDECREF(word);"
    (example / "words.c").write_text("\n".join(lines))
    project.test("examples/words").expect(0)

    output = project.test("examples/words", "--leaks", "growth").expect(3).output
    assert quoted("docs/leaks.md", "growth at").splitlines()[0] in output
