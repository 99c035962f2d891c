"""Finds tests that no runner knows: a target that runs them, a script, or programs that are named as tests."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from sanrig.build.inventory import candidates
from sanrig.build.project import Project
from sanrig.build.search import loose_sources
from sanrig.build.search.loose_sources import NO_TEST, TEST_WORD
from sanrig.build.sources.leftovers import is_binary
from sanrig.build.steps import Steps
from sanrig.build.tree import Tree

_NO_PROGRAM = re.compile(r"conftest|\.so\b|\.(sh|py|pl|a|dll|dylib)$")
_RUNNER = re.compile(r"(?i)((run|do)[-_]?(all[-_]?)?)?(tests?|check)\.(sh|py)")
_RUNNER_AMONG_TESTS = re.compile(r"(?i)run([-_]?all)?\.(sh|py)")
_SCRIPT_FOLDERS = (".", "test", "tests", "script", "scripts")
# A script that does more than test is not started unasked. In a copy of the sources, it may build and delete.
_CODE = r"(?m)^(?!\s*(echo|print)[^|;&`\n]*$)[^#\n]*"  # the start of a line that is no comment and no message
_REACHES_OUT = re.compile(rf"{_CODE}\b(docker|sudo|curl|wget|git|pip3?|ssh|apt(-get)?|install)\b")
_CHANGES_FILES = re.compile(rf"{_CODE}\b(c?make|meson|configure|rm +-\w*r|rmtree)\b")
_COMPILES = re.compile(_CODE + r"(\$\{?(CC|CXX)\b|\b(g?cc|[cg]\+\+) )")
_NEEDS_ARGUMENTS = re.compile(r"\$\{?1\b|argv\[1\]|required=True")
_LINKED = re.compile(r"(?m)^build (\S+)[^:\n]*: (?:\w+_EXECUTABLE_LINKER|c(?:pp)?_LINKER)")
_TEST_TARGET = re.compile(r"(?m)^build CMakeFiles/(check|tests?|run[-_]?tests)[ :].*CUSTOM_COMMAND")


def guess_build(project: Project) -> str | None:
    """Return the command that builds a project with no build file: empty if its test script does that itself."""
    if any(map(builds_by_itself, runner_scripts(project))):
        return ""
    is_package = bool(project.pyproject) or (project.root / "setup.py").is_file()
    return None if is_package else loose_sources.build_command(project.root)


def guess_command(project: Project, tree: Tree, folder: Path) -> str | None:
    """Return a command for `folder`, where the build happens. With Ninja, it is known before anything is compiled."""
    plan = tree.native / "build.ninja"
    text = os.fsdecode(plan.read_bytes()) if plan.is_file() else ""
    if target := _TEST_TARGET.search(text):
        return f"ninja {target[1]}"
    programs = [tree.native / name for name in _LINKED.findall(text)] if text else list(_built_programs(folder))
    if script := next((path for path in runner_scripts(project) if _is_runner(path, programs, project)), None):
        place = shlex.quote(str(script.relative_to(project.directory)))
        if project.is_built_in_a_copy and script.is_relative_to(project.root):
            return f"{interpreter_of(script)} {shlex.quote(str(script.relative_to(project.root)))}"
        return f'cd "$SANRIG_BINARY_DIR" && {interpreter_of(script)} "$SANRIG_SOURCE_DIR"/{place}'
    is_test_folder = project.root != project.directory and bool(TEST_WORD.search(project.root.name))
    names = sorted(os.path.relpath(path, folder) for path in programs if not _NO_PROGRAM.search(path.name))
    tests = [name for name in names if (is_test_folder or TEST_WORD.search(name)) and not NO_TEST.search(name)]
    if text and any(_has_copied_data(Path(name).parent, project, folder) for name in tests):
        return _each_of(tests, '(cd "${each%/*}" && "./${each##*/}")')
    if len(tests) > 1:
        return _each_of(tests, '"$each"')
    return shlex.quote(f"./{tests[0]}") if tests else None


def _each_of(programs: Sequence[str], start: str) -> str:
    words = shlex.join(f"./{name}" for name in programs)
    return f"for each in {words}; do {start} || failed=1; done; exit ${{failed:-0}}"


def _has_copied_data(subfolder: Path, project: Project, built_in: Path) -> bool:
    """Whether the configure step has copied files beside a program, which then expects to be started there."""
    sources = (path for path in (project.root / subfolder).rglob("*") if path.is_file()) if subfolder.name else ()
    return any((built_in / path.relative_to(project.root)).is_file() for path in sources)


def linked_programs(tree: Tree) -> list[str]:
    """Return the names of the programs that the build has made."""
    return sorted(name for name in Steps.load(tree).program_names() if not _NO_PROGRAM.search(name))


def guess_python_command(project: Project) -> str | None:
    """Return a command for a package whose tests are scripts, in which pytest finds nothing."""
    scripts = (path for path in runner_scripts(project) if path.suffix == ".py")
    script = next((path for path in scripts if _only_tests(_text(path), project)), None)
    return f"python {shlex.quote(str(script.relative_to(project.directory)))}" if script else None


def runner_scripts(project: Project) -> Iterator[Path]:
    """Yield the scripts whose names say that they run the tests."""
    for name in _SCRIPT_FOLDERS:
        for path in sorted(path for path in (project.directory / name).glob("*") if path.is_file()):
            if _RUNNER.fullmatch(path.name) or ("test" in name and _RUNNER_AMONG_TESTS.fullmatch(path.name)):
                yield path


def interpreter_of(script: Path) -> str:
    if script.suffix == ".py":
        return "python3"
    return "bash" if "bash" in _text(script).partition("\n")[0] else "sh"


def builds_by_itself(script: Path) -> bool:
    """Whether the script compiles the tests that it runs, and may be started in a copy of the sources."""
    text = _text(script)
    return bool(_COMPILES.search(text)) and not _REACHES_OUT.search(text)


def _is_runner(script: Path, programs: Sequence[Path], project: Project) -> bool:
    """Whether the script runs one of the programs or builds its own, and needs nothing else."""
    if project.is_built_in_a_copy and builds_by_itself(script):
        return True
    text = _text(script)
    names_one = any(re.search(rf"\b{re.escape(program.name)}\b", text) for program in programs)
    return names_one and _only_tests(text, project) and not _NEEDS_ARGUMENTS.search(text)


def _only_tests(script: str, project: Project) -> bool:
    return not _REACHES_OUT.search(script) and (project.is_built_in_a_copy or not _CHANGES_FILES.search(script))


def _built_programs(folder: Path) -> Iterator[Path]:
    return filter(is_binary, candidates(folder))


def _text(path: Path) -> str:
    return path.read_text(errors="replace")
