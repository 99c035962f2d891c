"""Builds what `make check` would, and lists each entry of TESTS with the command that Automake's harness gives it."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from sanrig.frameworks.judges import GnuJudge
from sanrig.frozen import frozen
from sanrig.project import make_goals
from sanrig.project.leftovers import is_binary
from sanrig.project.listed_tests import Change, ListedTest
from sanrig.project.makefile import Make, makefile_in

_CHECK_LISTS = ("check_LIBRARIES", "check_LTLIBRARIES", "check_PROGRAMS", "check_SCRIPTS", "check_DATA")
_LISTS = ("SUBDIRS", "TESTS", "XFAIL_TESTS", "TEST_EXTENSIONS", *_CHECK_LISTS)
_SETTINGS = ("AM_TESTS_ENVIRONMENT", "TESTS_ENVIRONMENT", "AM_TESTS_FD_REDIRECT", "DISABLE_HARD_ERRORS", "SHELL")
_MARK = "sanrig-value "
_OTHER_GOALS = ("check-local", "check-DEJAGNU")
_OWN_CHECK = re.compile(r"^check(-am|-TESTS)?\s*:.*\n\t", re.MULTILINE)
_MORE_PREREQUISITES = re.compile(r"^check(?:-am|-TESTS)?\s*:([^=\n]+)$", re.MULTILINE)
_LOG_RULE = re.compile(r"^([^\t#\n:=]*(?:\.log|LOGS\)))\s*:(?!=)(.*)$", re.MULTILINE)
_EXPORT = re.compile(r"^(export\s|\.EXPORT_ALL_VARIABLES)", re.MULTILINE)
_WRAPPED_PROGRAM = re.compile(r"^  program='(.+)'\n  progdir=\"\$thisdir/(\.libs)\"$", re.MULTILINE)
_WRAPPED_PATH = re.compile(r'^    (\w*LIBRARY_PATH)="(.*):\$\1"$', re.MULTILINE)


@frozen
class Folder:
    """One of the folders that `make check` visits."""

    make: Make
    root: Path
    path: Path

    def values(self, *names: str) -> dict[str, str]:
        recipe = ": " + "".join(f"$(info {_MARK}{name}=$({name}))" for name in names)
        lines = (line.removeprefix(_MARK) for line in self.make.ask(self.path, recipe).splitlines() if _MARK in line)
        return {name: value.strip() for name, _, value in (line.partition("=") for line in lines)}

    @cached_property
    def makefile(self) -> str:
        return os.fsdecode((self.path / str(makefile_in(self.path))).read_bytes())

    @cached_property
    def variables(self) -> dict[str, str]:
        drivers = re.findall(r"^(\w*LOG_(?:DRIVER|COMPILE)) =", self.makefile, re.MULTILINE)
        return self.values(*_LISTS, *_SETTINGS, *drivers)

    @cached_property
    def handwritten(self) -> str:
        """Makefile.am, with the fragments that it includes."""
        source = self.path / "Makefile.am"
        if not source.is_file():
            return ""
        text = os.fsdecode(source.read_bytes())
        for name in re.findall(r"^include\s+(\S+)", text, re.MULTILINE):
            fragment = self.path / name.replace("$(top_srcdir)", str(self.root)).replace("$(srcdir)", ".")
            text += "\n" + os.fsdecode(fragment.read_bytes()) if fragment.is_file() else ""
        return text.replace("\\\n", " ")

    @cached_property
    def log_rules(self) -> list[tuple[str, str]]:
        """The project's own rules for the tests' logs: what stands before the colon, and what after."""
        return _LOG_RULE.findall(self.handwritten)

    @property
    def is_opaque(self) -> bool:
        """Its `check` is not Automake's, so only Make can run it."""
        return not is_automake(self.path) or bool(_OWN_CHECK.search(self.handwritten))

    def words(self, name: str) -> list[str]:
        return self.variables[name].split()


def is_automake(folder: Path) -> bool:
    name = makefile_in(folder)
    return name is not None and b"by automake" in (folder / name).read_bytes()[:200]


def folders(make: Make, root: Path, path: Path) -> Iterator[Folder]:
    """In the order in which Make visits them."""
    folder = Folder(make, root, path)
    names = [] if folder.is_opaque else folder.words("SUBDIRS")
    for name in names if "." in names else [*names, "."]:
        if name == ".":
            yield folder
        elif makefile_in(path / name):
            yield from folders(make, root, path / name)


def prerequisites(folder: Folder) -> list[str]:
    """What `make check` builds here before it runs the tests."""
    if folder.is_opaque:
        return []
    names = [name for variable in (*_CHECK_LISTS, "TESTS") for name in folder.words(variable)]
    of_logs = [text for _, text in folder.log_rules if "=" not in text and "$" not in text]
    names += [name for text in of_logs for name in text.split() if not name.endswith(".log")]
    return list(dict.fromkeys(names))


def tests_in(folder: Folder) -> list[ListedTest]:
    """Call it after the build."""
    make, root, path = folder.make, folder.root, folder.path
    if folder.is_opaque:
        return [make_goals.as_test(make, root, path, "check")] if make.knows(path, "check") else []
    first = [make_goals.as_test(make, root, path, goal) for goal in _added_goals(folder)]
    entries = [replace(test, after=[*test.after, *(t.id for t in first)]) for test in _entries(folder)]
    goals = _other_goals(folder)
    last = [replace(make_goals.as_test(make, root, path, goal), after=[t.id for t in entries]) for goal in goals]
    return [*first, *entries, *last]


def may_have_tests(folder: Folder) -> bool:
    if folder.is_opaque:
        return bool(re.search(r"(?m)^check\b", folder.makefile))
    return bool(folder.words("TESTS") or _other_goals(folder) or _MORE_PREREQUISITES.search(folder.handwritten))


def _other_goals(folder: Folder) -> list[str]:
    rule = re.search(r"(?m)^check-am:.*\n(\t.*\n)*", folder.makefile.replace("\\\n", " "))
    return [goal for goal in _OTHER_GOALS if rule and goal in rule[0].split()]


def _added_goals(folder: Folder) -> list[str]:
    """What the project has made `check` depend on, and is not simply a file that is there."""
    if not (text := " ".join(_MORE_PREREQUISITES.findall(folder.handwritten))):
        return []
    names = folder.make.ask(folder.path, f"echo {text}", "-s").split()
    return [name for name in names if name not in ("all", "all-am", "|") and not (folder.path / name).is_file()]


def _entries(folder: Folder) -> list[ListedTest]:
    names = list(dict.fromkeys(folder.words("TESTS")))
    is_parallel = "\nTEST_LOGS = " in folder.makefile
    tests = [_entry(folder, name, is_parallel) for name in names]
    if is_parallel and ".NOTPARALLEL" not in folder.handwritten and not _has_unread_order(folder):
        ids = {_log_of(folder, name): test.id for name, test in zip(names, tests, strict=True)}
        return [replace(test, after=_waits_for(folder, log, ids)) for log, test in zip(ids, tests, strict=False)]
    return [replace(test, is_serial=True, after=[t.id for t in tests[i - 1 : i]]) for i, test in enumerate(tests)]


def _has_unread_order(folder: Folder) -> bool:
    return any("$" in logs + needs and ".log" in needs for logs, needs in folder.log_rules)


def _waits_for(folder: Folder, log: str, ids: Mapping[str, str]) -> list[str]:
    needs = (text for logs, text in folder.log_rules if log in logs.split())
    return [ids[name] for text in needs for name in text.split() if name in ids]


def _extension_of(folder: Folder, name: str) -> str:
    return next((ending for ending in folder.words("TEST_EXTENSIONS") if name.endswith(ending)), "")


def _log_of(folder: Folder, name: str) -> str:
    return name.removesuffix(_extension_of(folder, name)) + ".log"


def _entry(folder: Folder, name: str, is_parallel: bool) -> ListedTest:
    variables, path = folder.variables, folder.path
    test_id = Path(os.path.relpath(path / name, folder.root)).as_posix()
    prefix = _extension_of(folder, name)[1:].upper() + "_" if _extension_of(folder, name) else ""
    if _needs_make(folder, variables.get(f"{prefix}LOG_DRIVER", "test-driver")):
        return _through_make(folder, name, test_id, is_parallel)
    judge = GnuJudge(
        should_fail=not {name, f"./{name}"}.isdisjoint(folder.words("XFAIL_TESTS")),
        has_hard_errors=is_parallel and not variables["DISABLE_HARD_ERRORS"],
    )
    environment = [Change("set", "srcdir", ".")]
    set_up = f"{variables['AM_TESTS_ENVIRONMENT'] if is_parallel else ''} {variables['TESTS_ENVIRONMENT']}".strip()
    compiler, redirection = variables.get(f"{prefix}LOG_COMPILE", ""), variables["AM_TESTS_FD_REDIRECT"]
    program = name if os.path.isabs(name) else f"./{name}"
    if set_up or compiler or redirection or not _starts_by_itself(path / name):
        # The harness has these shell variables too, and projects use them.
        names = shlex.join([f"f={name}", f"tst={program}", "dir=./", f"log={_log_of(folder, name)}"])
        script = f"{names}; {set_up} {compiler} {shlex.quote(program)} {redirection}"
        return ListedTest(test_id, [variables["SHELL"], "-c", script], str(path), judge, environment)
    program, changes = _unwrapped(path, program)
    return ListedTest(test_id, [program], str(path), judge, [*environment, *changes])


def _needs_make(folder: Folder, driver: str) -> bool:
    """Another driver has its own verdicts, and only Make knows the variables that it exports or sets for one test."""
    has_own_variables = any("=" in text for _, text in folder.log_rules) or _EXPORT.search(folder.makefile)
    return not driver.endswith("test-driver") or bool(has_own_variables)


def _through_make(folder: Folder, name: str, test_id: str, is_parallel: bool) -> ListedTest:
    as_built = ("-s", "-o", "Makefile", "-o", name)
    if not is_parallel:
        argv = folder.make.argv(*as_built, "check-TESTS", f"TESTS={name}")
        return ListedTest(test_id, argv, str(folder.path), GnuJudge("plain"))
    log = _log_of(folder, name)
    results = shlex.join([log, log.removesuffix(".log") + ".trs"])
    script = f"rm -f {results}; {shlex.join(folder.make.argv(*as_built, log))} >/dev/null; cat {results}"
    return ListedTest(test_id, [folder.variables["SHELL"], "-c", script], str(folder.path), GnuJudge("driver"))


def _starts_by_itself(program: Path) -> bool:
    """A shell also runs a script that names no interpreter."""
    if not program.is_file() or is_binary(program):
        return True
    with program.open("rb") as file:
        return file.read(2) == b"#!"


def _unwrapped(folder: Path, program: str) -> tuple[str, list[Change]]:
    """The program behind libtool's script, so that the cases in it can be found. One that is relinked stays wrapped."""
    path = folder / program
    if not path.is_file() or is_binary(path):
        return program, []
    script = os.fsdecode(path.read_bytes())
    if "temporary wrapper script for" not in script[:400] or not (real := _WRAPPED_PROGRAM.search(script)):
        return program, []
    changes = [Change("prepend", name, value) for name, value in _WRAPPED_PATH.findall(script)]
    return str(path.parent / real[2] / real[1]), changes
