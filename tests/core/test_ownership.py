"""sanrig deletes and overwrites only what it made, and edits the user's files gently."""

import codecs
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sanrig.core import files, owned
from sanrig.core.errors import UsageError
from support import needs

FINE = {"Makefile": "check: t\n\t./t\n", "t.c": "int main(void) { return 0; }\n"}


@needs("make")
def test_the_users_files_in_sanrigs_folders_are_kept_and_named(project):
    options = ("--build-dir", "out", "--report-dir", "out/reports")
    project.write(FINE).test(*options).expect(0)
    out = project.path / "out"
    (tree,) = (path for path in out.iterdir() if (path / "native").is_dir())
    mine = [out / "a.txt", out / "reports/b.txt", out / "reports/logs/c.txt", out / "reports/logs/d/e.txt", tree / "f"]
    project.write(dict.fromkeys(mine, "mine"))

    assert f"Kept {mine[2]}" in project.test(*options).expect(0).output
    for name in ("index.html", "junit.xml", "report.json", "logs/asan/notes.txt"):
        path = out / "reports" / name
        before = path.read_bytes() if path.exists() else None
        path.write_text("mine")
        assert str(path) in project.test(*options).expect(2).output
        assert path.read_text() == "mine"
        path.write_bytes(before) if before else path.unlink()

    output = project.sanrig("clean", "--build-dir", "out").expect(0).output
    assert all(f"Kept {path}" in output for path in (tree / "f", out / "a.txt", out / "reports"))
    assert not (tree / "native").exists()
    assert (out / "reports/report.json").exists()
    project.test(*options).expect(0)
    assert [path.read_text() for path in mine] == ["mine"] * len(mine)


@needs("make", "git")
def test_a_report_folder_that_gains_a_test_is_the_users_again(project):
    makefile = "check: t $(basename $(wildcard tests/*.c))\n\tset -e; for t in $^; do ./$$t; done\n"
    project.write(FINE | {"Makefile": makefile}).commit().test("--report-dir", "tests").expect(0)
    project.write({"tests/new.c": "int main(void) { return 1; }\n"}).test("--report-dir", "tests").expect(1)
    assert project.git("status", "--short", "--untracked-files=all") == "?? tests/new.c"


@needs("make")
def test_folders_without_a_record_are_recognized(project):
    """sanrig 0.1 left its markers empty."""
    project.write(FINE).test("--report-dir", "out").expect(0)
    for marker in project.path.rglob(owned.MARKER):
        marker.write_text("")
    project.write({"out/logs/app/a.log": "mine", "out/junit.xml": "<testsuites>mine</testsuites>"})
    project.test("--report-dir", "out").expect(2)
    (project.path / "out/junit.xml").unlink()
    project.sanrig("clean").expect(0)
    assert not list(project.path.glob(".sanrig/build/*/"))
    project.test("--report-dir", "out").expect(0)
    assert (project.path / "out/logs/app/a.log").read_text() == "mine"


def test_nothing_is_deleted_outside_sanrigs_folders_or_through_a_link(tmp_path):
    (mine := tmp_path / "mine").mkdir()
    (mine / "file").touch()
    (ours := owned.claim(tmp_path / "ours")).joinpath("link").symlink_to(mine)
    for path in (mine, ours / "link/file"):
        with pytest.raises(UsageError):
            owned.discard(path)
    owned.remove(ours)
    assert (mine / "file").exists()
    assert not ours.exists()


@needs("make")
def test_settings_and_baselines_keep_their_form(project):
    project.write(FINE | {"shared/baseline.toml": "version = 2\n"})
    settings, baseline = project.path / "sanrig.toml", project.path / "sanrig-baseline.toml"
    settings.write_bytes(codecs.BOM_UTF8 + b"# mine\r\ntimeout = 60\r\n")
    settings.chmod(0o600)
    baseline.symlink_to("shared/baseline.toml")
    project.test("--kind", "make", "--save").expect(0)
    assert settings.read_bytes() == codecs.BOM_UTF8 + b'# mine\r\ntimeout = 60\r\nkind = "make"\r\n'
    assert settings.stat().st_mode & 0o777 == 0o600
    project.may_change("baseline.toml").sanrig("record", "baseline").expect(0)
    assert os.readlink(baseline) == "shared/baseline.toml"
    assert baseline.read_text() != "version = 2\n"


@given(
    st.text(st.characters(codec="utf-8", exclude_characters="\r\0\ufeff")),
    st.sampled_from(["utf-8", "utf-16-le", "utf-16-be"]),
    st.sampled_from(["", "\ufeff"]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_text_that_is_not_changed_keeps_its_bytes(text, encoding, mark, line_end):
    text = f"a\n{text}"
    before = (mark + text.replace("\n", line_end)).encode(encoding)
    assert files.encode_like(before, text) == before
