"""A checker or a build system takes one new file and one line in a registry, and no code asks for a platform's name."""

import re
import shutil
import textwrap

import pytest

from support import ROOT

PACKAGE = ROOT / "python" / "sanrig"

TOY_CHECKER = """
    from sanrig.checkers.checker import GNU, Checker, Probe
    from sanrig.checkers.logs.log_files import Logs
    from sanrig.core.kinds import FindingKind
    from sanrig.core.model import Problem
    from sanrig.core.profile import Profile
    from sanrig.findings.reports import Report

    # The C library fills new blocks with a pattern, and the toy notes a program that exits with that byte.
    WATCH = 'MALLOC_PERTURB_=213 "$@"; code=$?; echo $code > "$0/toy.$$"; [ $code = 42 ] || exit $code'
    PROBE = "#include <stdlib.h>\\nint main(void) { return *(volatile unsigned char*)malloc(2000); }"

    def build_probe(setup, program):
        program.with_suffix(".c").write_text(PROBE)
        return (*setup.toolchain.cc, str(program.with_suffix(".c")), "-o", str(program))

    def read_log(text, path):
        return Logs((Report(FindingKind.UNINITIALIZED, "exited with a new block's byte"),) if int(text) == 42 else ())

    TOY = Checker(
        name="toy",
        title="the toy",
        platforms={"linux": GNU},
        elsewhere="Use Linux.",
        profiles=(Profile("toy", tool="toy", optimize="0"),),
        probes=(Probe("toy", FindingKind.UNINITIALIZED, build_probe),),
        log="toy",
        read_log=read_log,
        ends_process=False,
        prefix=lambda setup, logs: ("/bin/sh", "-c", WATCH, str(logs)),
        verify_use=lambda logs: None if logs else Problem("The toy never ran.", ""),
    )
"""

TOY_BUILD_SYSTEM = """
    from sanrig.build.systems.protocols import Kind
    from sanrig.core.model import Problem
    from sanrig.frameworks.suite import Suite, Test

    class Toy:
        # Each line of a Toyfile names a C file, which is one test.
        def __init__(self, workspace):
            self.workspace = workspace

        def configure(self):
            self.workspace.tree.native.mkdir(exist_ok=True)

        def has_tests(self):
            return True

        def test_switches(self):
            return []

        def build(self):
            tree, root = self.workspace.tree, self.workspace.project.root
            for name in (root / "Toyfile").read_text().split():
                tree.run("The build", ["cc", root / f"{name}.c", "-o", tree.native / name], self.workspace.env)

        def result(self):
            return self.workspace.inventory()

    class Programs:
        def suites(self, build, settings, env):
            paths = [artifact.path for artifact in build.artifacts]
            return [Suite(path.name, (Test(path.name),), (str(path),), path.parent) for path in paths]

        def no_tests(self, build):
            return Problem("The Toyfile is empty.", "")

    KIND = Kind("Toyfile", lambda root: (root / "Toyfile").exists(), Toy, Programs())
"""

SOURCES = {
    "good.c": "int main(void) { return 0; }",
    "unset.c": "#include <stdlib.h>\nint main(void) { return *(volatile unsigned char*)malloc(2000); }",
    "overflow.c": "#include <stdlib.h>\nint main(void) {\n  char* volatile p = malloc(4);\n  return p[4];\n}",
    "Toyfile": "good overflow",
}


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    """The environment in which sanrig is a copy that has both toys."""
    package = shutil.copytree(PACKAGE, tmp_path_factory.mktemp("extended") / "sanrig")

    def extend(file, source, registry, before, line):
        (package / file).write_text(textwrap.dedent(source))
        text = (package / registry).read_text()
        assert text.count(before) == 1
        (package / registry).write_text(text.replace(before, line + before))

    entry = '    __import__("sanrig.checkers.toy", fromlist=["TOY"]).TOY,\n'
    extend("checkers/toy.py", TOY_CHECKER, "checkers/registry.py", "    VALGRIND,\n", entry)
    entry = '    "toy": "sanrig.build.systems.toy",\n'
    extend("build/systems/toy.py", TOY_BUILD_SYSTEM, "settings/build_systems.py", '    "command":', entry)
    return {"PYTHONPATH": str(package.parent)}


def test_a_toy_build_system_gets_sanitizers_findings_and_lines(project, extended):
    run = project.write(SOURCES).test(env=extended).expect(3)
    assert run.statuses == {"good": "passed", "overflow": "finding"}
    assert run.blamed == {("heap-buffer-overflow", "main", "overflow")}
    assert run.findings[0]["location"]["line"] == 4
    project.test("--kind", "toy", "-k", "good", env=extended).expect(0)


def test_a_toy_checker_gets_a_profile_a_probe_and_blame(project, extended):
    project.write(SOURCES | {"Toyfile": "good unset"})
    run = project.test("-p", "toy", env=extended).expect(3)
    assert run.statuses == {"good": "passed", "unset": "finding"}
    assert [(finding["kind"], finding["tests"]) for finding in run.findings] == [
        ("use-of-uninitialized-value", ["unset"])
    ]
    project.test("-p", "toy", "-k", "good", env=extended).expect(0)


def test_only_the_seam_and_the_system_calls_ask_for_a_platform_by_name():
    asks = re.compile(r'sys\.platform|os\.name|\.system (==|!=|in|not in) \(?"')
    allowed = ("core/platforms/", "core/process/", "findings/symbols/", "toolchain/runtimes.py", "inside/")
    names = (path.relative_to(PACKAGE).as_posix() for path in PACKAGE.rglob("*.py") if asks.search(path.read_text()))
    assert [name for name in names if not name.startswith(allowed)] == []
