"""Meson projects get the verdicts of `meson test`."""

import pytest

from support import Project
from support.builds import OVERFLOW, STACK, contents, elsewhere, put_back

MESON = """
    project('stack', 'c', default_options: ['buildtype=release', 'b_lto=true', 'b_sanitize=thread'])
    stack = shared_library('stack', 'stack.c')
    if get_option('tests').allowed()
      use = executable('use', 'use.c', link_with: stack, build_by_default: false)
      test('fits', use, args: '4', suite: 'quick')
      test('spills', use, args: '5', should_fail: true)
    endif
"""
FILES = STACK | {"meson.build": MESON, "meson_options.txt": "option('tests', type: 'feature', value: 'disabled')"}


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("meson") / "a stack").write(FILES)


def test_the_first_command_finds_the_bug_and_writes_nothing_among_the_sources(stack):
    before = contents(stack)
    run = stack.test().expect(3)
    assert "-D tests=enabled" in run.output
    assert run.blamed == {(*OVERFLOW, "spills")}
    assert run.findings[0]["location"]["file"] == "stack.c"
    assert stack.shell(run.findings[0]["reproduce"]) == 3
    assert contents(stack) == before


def test_suites_are_labels_and_an_older_file_is_built(stack):
    assert stack.test("-L", "quick").expect(0).statuses == {"fits": "passed"}
    put_back(stack, "stack.h", "ROOM 4", "ROOM 3")
    assert stack.test("-L", "quick").expect(3).blamed == {(*OVERFLOW, "fits")}
    put_back(stack, "stack.h", "ROOM 3", "ROOM 4")


@pytest.mark.slow
def test_an_archive(stack, tmp_path):
    assert elsewhere(stack, tmp_path).expect(3).blamed == {(*OVERFLOW, "spills")}


def test_a_subproject_that_must_be_downloaded_is_explained(project):
    wrap = "[wrap-git]\nurl = file:///absent\nrevision = head\n"
    project.write({"meson.build": "project('p')\nsubproject('dep')", "subprojects/dep.wrap": wrap})
    assert "meson subprojects download" in project.test().expect(4).output


def test_names_limits_retries_and_partitions(project, tmp_path):
    tests = """
        project('p', 'c')
        use = executable('use', 'use.c', 'stack.c')
        sh = find_program('sh')
        test('twice', use, suite: 'a')
        test('twice', use, suite: 'b')
        test('flaky', sh, args: ['-c', 'test -e seen || { touch seen; exit 1; }'])
        test('slow', sh, args: ['-c', 'sleep 60'])
    """
    project.write(STACK | {"meson.build": tests})
    run = project.test("--timeout", "2", "--retries", "1", "-E", "slow").expect(0)
    assert run.statuses == dict.fromkeys(["p:a / twice", "p:b / twice", "flaky"], "passed")
    assert run.test("flaky")["flaky"]
    assert "flaky" in run.unchecked, "it ran none of the project's code"
    assert project.test("--timeout", "0.2", "-k", "slow|:b").expect(1).statuses["slow"] == "timeout"
    shares = [project.test("-k", "twice", "--partition", f"{number}/2").expect(0).statuses for number in (1, 2)]
    assert sorted(map(list, shares)) == [["p:a / twice"], ["p:b / twice"]]


def test_a_test_that_a_command_lists_is_not_missed(project):
    listing = "foreach n : run_command('ls', 'counts').stdout().split()\n  test(n, use, args: n)\nendforeach"
    text = f"project('p', 'c')\nuse = executable('use', 'use.c', 'stack.c')\n{listing}"
    project.write(STACK | {"meson.build": text, "counts/4": ""}).test().expect(0)
    assert project.write({"counts/5": ""}).test().expect(3).blamed == {(*OVERFLOW, "5")}
