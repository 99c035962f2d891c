"""`sanrig audit`, as a user meets it."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sanrig.core.errors import ExitCode, UsageError
from sanrig.release.audit import RULES, audit, render
from support import Project
from support.linking import HARDENED_LIBRARY, elf, wheel, write


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    return elf(tmp_path_factory.mktemp("good") / "good.so", *HARDENED_LIBRARY)


@pytest.fixture(scope="module")
def bad(tmp_path_factory):
    return elf(tmp_path_factory.mktemp("bad") / "bad.so", *HARDENED_LIBRARY, "-Wl,-z,norelro")


@pytest.fixture(scope="module")
def mixed(tmp_path_factory, good, bad):
    members = {"demo/good.so": good, "demo.libs/bad.so": bad, "demo/__init__.py": ""}
    return wheel(tmp_path_factory.mktemp("dist"), members)


def sanrig(folder, *arguments):
    command = [sys.executable, "-c", "from sanrig.commands import main; main()", "audit", *arguments]
    with Project(folder).guarded():
        result = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert "Traceback" not in result.stdout
    return result.returncode, result.stdout


def test_a_clean_audit_is_one_line(tmp_path, good):
    assert sanrig(tmp_path, good) == (0, "Audit of 1 binary: no violations.\n")


def test_only_the_rule_that_fires_is_printed_with_its_reason_and_remedy(tmp_path, mixed):
    code, output = sanrig(tmp_path, mixed.parent)
    assert code == 3
    assert [name for name in RULES if name in output] == ["no-relro"]
    assert all(part in output for part in (mixed.name, "demo.libs/bad.so", RULES["no-relro"].reason, "-z,relro"))
    assert "good.so" not in output


def test_json(tmp_path, mixed):
    code, output = sanrig(tmp_path, mixed, "--json")
    report = json.loads(output)
    assert (code, report["schema"], len(report["files"])) == (3, 1, 2)
    assert [(v["rule"], v["file"]) for v in report["violations"]] == [("no-relro", f"{mixed}/demo.libs/bad.so")]


def test_the_settings_waive_and_verbose_shows_it(tmp_path, mixed):
    write(tmp_path / "sanrig.toml", '[audit]\nwaive = ["no-relro:demo.libs/*"]\n')
    code, output = sanrig(tmp_path, mixed, "--verbose")
    assert code == 0
    assert all(part in output for part in ("waived  no-relro", "passed  lazy-binding", "1 waived"))
    assert "no-cfg" not in output


@pytest.mark.parametrize(
    ("waiver", "covers"),
    [("no-relro", True), ("no-relro:bad.*", True), ("no-relro:ad.so", False), ("no-pie:bad.so", False)],
)
def test_a_waiver_covers_only_its_rule_and_files(mixed, waiver, covers):
    result = audit([mixed], [waiver])
    assert (len(result.waived), len(result.violations)) == ((1, 0) if covers else (0, 1))


def test_a_misspelled_waiver_gets_a_suggestion(tmp_path, good):
    code, output = sanrig(tmp_path, good, "--waive", "no-relor:x")
    assert code == 2
    assert "Did you mean 'no-relro'?" in output


@pytest.mark.parametrize(("name", "waive"), [("absent.so", []), (".", ["no-relro:"])])
def test_wrong_usage(tmp_path, name, waive):
    with pytest.raises(UsageError, match=r"does not exist|names no file"):
        audit([tmp_path / name], waive)


def test_an_audit_that_read_nothing_is_not_green(tmp_path):
    code, output = sanrig(tmp_path, wheel(tmp_path, {"demo.py": ""}), write(tmp_path / "notes.txt", "hello"))
    assert code == 4
    assert "nothing was checked" in output
    assert "notes.txt" in output


def test_damage_is_named_and_the_rest_is_still_checked(tmp_path, good, bad):
    (tmp_path / "cut.so").write_bytes(good.read_bytes()[:3000])
    damaged = wheel(tmp_path / "dist", {"demo/cut.so": tmp_path / "cut.so", "demo/good.so": good})
    result = audit([damaged])
    assert (result.exit_code, len(result.files)) == (ExitCode.CANNOT_VOUCH, 1)
    assert f"{damaged}/demo/cut.so is damaged" in render(result)
    assert audit([damaged, bad]).exit_code == ExitCode.FINDING


def test_links_and_repeated_arguments_count_once(tmp_path, bad):
    shutil.copy(bad, tmp_path / "lib.so.1")
    (tmp_path / "lib.so").symlink_to("lib.so.1")
    (tmp_path / "broken").symlink_to("nowhere")
    assert audit([tmp_path, tmp_path / "lib.so"]).files == (str(tmp_path / "lib.so.1"),)


def test_a_long_list_is_shortened_unless_verbose(tmp_path, bad):
    result = audit([wheel(tmp_path, {f"demo/m{number}.so": bad for number in range(20)})])
    assert "and 15 more" in render(result)
    assert "demo/m19.so" in render(result, verbose=True).partition("why:")[0]


@settings(max_examples=60, derandomize=True, database=None, deadline=None)
@given(position=st.integers(-450, 200), junk=st.binary(min_size=1, max_size=4), cut=st.booleans())
def test_a_damaged_wheel_never_raises(mixed, position, junk, cut):
    data = mixed.read_bytes()
    start = position % len(data)
    damaged = mixed.parent.parent / f"{mixed.parent.name}-damaged.whl"
    damaged.write_bytes(data[:start] + (b"" if cut else junk + data[start + len(junk) :]))
    assert audit([damaged]).exit_code in (ExitCode.FINDING, ExitCode.CANNOT_VOUCH)


def test_the_manual_lists_every_rule():
    manual = (Path(__file__).parents[3] / "docs/release.md").read_text()
    assert [name for name in RULES if f"`{name}`" not in manual] == []
