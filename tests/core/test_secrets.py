"""What sanrig writes for others to read holds no secret, and it runs nothing that a stranger's report names."""

import json
import os
import shlex
import shutil
import subprocess
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sanrig.core.masking import Secrets
from support import Project, needs
from support.guard import FILE_SECRET, SECRET, SECRET_FILE, VARIABLE

OVERFLOW = f"""
    #include <stdio.h>
    #include <stdlib.h>
    #include <string.h>
    int main(int argc, char** argv) {{
      fprintf(stderr, "%s %s\\n", argv[1], argv[2]);
      volatile char* block = malloc(1);
      block[!strcmp(argv[1], getenv("{VARIABLE}"))] = 0;
      free((void*)block);
    }}
"""


@needs("make")
def test_secrets_are_masked_everywhere_and_the_finding_still_reproduces(project, tmp_path):
    """The guard searches the output, each report and each log."""
    makefile = f"include {SECRET_FILE}\nt: t.c\ncheck: t\n\t./t $({VARIABLE}) $(DATABASE_PASSWORD)\n"
    project.write({"Makefile": makefile, "t.c": OVERFLOW})
    program = ".sanrig/build/*/native/project/t"
    for options in ([], ["--test-command", f"./t {SECRET} 'a b'", "-D", f"PASSED={SECRET}"]):
        summary = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(tmp_path / "summary.md")}
        run = project.test("-v", "--save", *options, env=summary).expect(3)
        assert f"${{{VARIABLE}}}" in run.output
        assert project.shell(run.findings[0]["reproduce"]) == 3
    project.sanrig("exec", "--report-dir", "ran", "--", "sh", "-c", f"{program} {SECRET} b 2>/dev/null").expect(3)


@pytest.mark.parametrize(
    ("name", "value", "text", "masked"),
    [
        ("PGPASSWORD", "s3cr3t!", "-ps3cr3t!", "-p${PGPASSWORD}"),
        ("db_pass", "postgres", "test_postgres src/postgres.c postgres", "test_postgres src/postgres.c ${db_pass}"),
        ("INDEX", "https://me:hunter22@example.invalid/", "log in with hunter22", "log in with ${INDEX_PASSWORD}"),
        ("MY_TOKEN", "a/b+c=1", "?t=a%2Fb%2Bc%3D1", "?t=${MY_TOKEN}"),
        ("TOKENIZERS_PARALLELISM", "disabled", "disabled", "disabled"),
        ("APPLICATION_CREDENTIALS", os.path.abspath(__file__), __file__, __file__),
        ("HAS_TOKEN", "true", "true", "true"),
    ],
)
def test_what_counts_as_a_secret(name, value, text, masked):
    assert Secrets({name: value}).mask(text) == masked


@needs("sh")
@given(st.text("ab'\" $\\*\n", min_size=1), st.lists(st.lists(st.sampled_from(["x", "'", '"', " ", None])), min_size=1))
def test_a_masked_command_gives_a_shell_the_same_words(odd, shapes):
    secret = f"s3c{odd}r3t"
    words = ["".join(part or secret for part in shape) for shape in shapes]
    command = Secrets({"TOKEN": secret}).mask_command(shlex.join(["printf", "%s|", *words]))
    done = subprocess.run(["sh", "-c", command], env=os.environ | {"TOKEN": secret}, capture_output=True, text=True)
    assert (done.stdout, "s3c" in command) == ("".join(f"{word}|" for word in words), False)


@needs("make", "git")
def test_an_archive_holds_no_private_file(project, tmp_path):
    makefile = (
        "all: t made.txt\nmade.txt:\n\techo made > $@\ncheck: all\n\t./t && cat made.txt private/a.txt named.txt\n"
    )
    private = {"private/a.txt": "private text", "named.txt": "named text", "vendor/b.key": "private text"}
    project.write({"Makefile": makefile, "t.c": "int main(void) { return 0; }", ".gitignore": "*.txt\n", **private})
    Project(project.path / "vendor").write({".gitignore": "*.key\n"}).commit()
    (project.path / "linked").symlink_to(Project(tmp_path / "home").write({"key": "private text"}).path / "key")
    project.write({"sanrig.toml": 'archive-include = ["named.txt"]'}).commit()
    project.sanrig("build", "--archive", tmp_path / "a.zip").expect(0)
    with zipfile.ZipFile(tmp_path / "a.zip") as archive:
        contents = [archive.read(name) for name in archive.namelist()]
    assert (b"private text" in contents, b"named text" in contents, b"made\n" in contents) == (False, True, True)

    project.git("clone", "-q", ".", tmp_path / "other")
    other = Project(tmp_path / "other")
    assert "private/a.txt" in other.test("--archive", tmp_path / "a.zip").expect(1).unchecked
    other.write({"private/a.txt": "this machine's"}).test("--archive", tmp_path / "a.zip").expect(0)

    project.write({"Makefile": makefile.replace("echo made", f"@echo $({VARIABLE})")})
    assert VARIABLE in project.sanrig("build", "--archive", tmp_path / "b.zip").expect(4).output
    assert not (tmp_path / "b.zip").exists()


@needs("git")
def test_a_report_from_elsewhere_runs_no_command_unasked(project, tmp_path):
    ran = tmp_path / "ran"
    options = ("--build-command", f"touch {ran}; cc -o t t.c", "--test-command", f"./t ${VARIABLE} b")
    project.write({"t.c": OVERFLOW}).commit().write({"README": ""}).commit()
    name = project.test(*options).expect(3).findings[0]["id"]
    ran.unlink()
    copy = shutil.copytree(project.path / ".sanrig/report", tmp_path / "downloaded")
    for command in (["debug", name], ["bisect", name, "--good", "HEAD~"]):
        assert f"--build-command 'touch {ran}" in project.sanrig(*command, "--report-dir", copy).expect(2).output
    assert not ran.exists()
    for accepted in (["--report-dir", copy, "--trust-report"], []):
        assert "has the finding too" in project.sanrig("bisect", name, "--good", "HEAD~", *accepted).expect(4).output

    report = json.loads((copy / "report.json").read_text())
    for words in ("CC=./x sanrig test", "sanrig test -D A=b", "sanrig test --python x", "sanrig test -- -p x"):
        report["findings"][0]["reproduce"] = words
        (copy / "report.json").write_text(json.dumps(report))
        assert "--trust-report" in project.sanrig("debug", name, "--report-dir", copy).expect(2).output


def test_the_guard_notices_damage_and_leaks(project):
    project.write({"mine.txt": "mine", "a/b.c": ""})
    for script, complaint in (("rm mine.txt", "changed the user's files"), (f"echo {FILE_SECRET} > ../x", "a secret")):
        with pytest.raises(AssertionError, match=complaint):
            project.sanrig("--version", prefix=("sh", "-c", f'{script}; exec "$@"', "sh"))


@pytest.mark.slow
@needs("git", "autoreconf", "automake")
def test_what_autoreconf_made_in_the_checkout_travels(project, tmp_path):
    configure = "AC_INIT([a],[1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n"
    project.write({"configure.ac": configure, "Makefile.am": "check_PROGRAMS = t\nTESTS = t\n", "t.c": "int main() {}"})
    assert project.commit().write({".gitignore": "*"}).shell("autoreconf --install") == 0
    project.sanrig("build", "--archive", tmp_path / "a.zip").expect(0)
    project.git("clone", "-q", ".", tmp_path / "other")
    Project(tmp_path / "other").test("--archive", tmp_path / "a.zip").expect(0)
