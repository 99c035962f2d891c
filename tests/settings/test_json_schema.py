"""The schema that editors get agrees with what sanrig itself accepts."""

import json
import re
import tomllib

import jsonschema
import pytest

from sanrig.core.errors import UsageError
from sanrig.settings import Settings, load
from sanrig.settings.json_schema import json_schema
from support import ROOT

SCHEMA = json_schema()


def fits(text):
    return jsonschema.Draft7Validator(SCHEMA).is_valid(tomllib.loads(text))


def test_the_command_prints_a_valid_schema(project):
    printed = json.loads(project.sanrig("schema").expect(0).output)
    jsonschema.Draft7Validator.check_schema(printed)
    assert printed["properties"]["leaks"]["enum"] == ["off", "check", "growth"]
    assert "seconds" in printed["properties"]["timeout"]["description"]


def test_the_defaults_are_the_models(tmp_path):
    defaults = {key: schema["default"] for key, schema in SCHEMA["properties"].items() if "default" in schema}
    (tmp_path / "sanrig.toml").write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in defaults.items()))
    assert {"leaks", "profiles", "ccache"} <= defaults.keys()
    assert load(tmp_path) == Settings()


@pytest.mark.parametrize(
    "text",
    [
        'profiles = "tsan"\nmax-rss = "2G"\ntimeout = 3\ntimeout-factor = 2',
        'defines = { A = true, B = 1, C = "x" }',
        '[profile.mine]\noptimize = 2\nsanitizers = ["address"]',
        '[ci.job.odd]\nplatform = "windows"',
        (ROOT / "ci/jobs.toml").read_text(),
        re.search(r"```toml\n(.*?)```", (ROOT / "docs/settings.md").read_text(), re.DOTALL)[1],
    ],
    ids=range(6),
)
def test_good_settings_fit(tmp_path, text):
    (tmp_path / "sanrig.toml").write_text(text)
    assert load(tmp_path) != Settings()
    assert fits(text)


@pytest.mark.parametrize(
    "text", ["timout = 3", 'leaks = "on"', 'jobs = "many"', '[profile.mine]\nsanitizers = ["adress"]', "[ci]\njobs = 1"]
)
def test_mistakes_do_not(tmp_path, text):
    (tmp_path / "sanrig.toml").write_text(text)
    with pytest.raises(UsageError):
        load(tmp_path)
    assert not fits(text)
