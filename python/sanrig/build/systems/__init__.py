"""The kinds of project. Each is a module here with a `KIND`, and is imported when it is first asked about."""

from importlib import import_module

from sanrig.build.result import Build
from sanrig.build.systems.protocols import Kind, TestSource
from sanrig.core.model import Problem
from sanrig.settings import Request, Settings, schema

# Where a folder has the files of several, the first wins. No file marks "command": a setting does.
_MODULES: dict[schema.Kind, str] = {
    "package": "package.system",
    "cmake": "cmake.system",
    "meson": "meson",
    "autotools": "autotools",
    "make": "make.system",
    "command": "command",
}
KINDS = tuple(name for name in _MODULES if name != "command")


def kind_named(name: schema.Kind) -> Kind:
    kind: Kind = import_module(f"{__name__}.{_MODULES[name]}").KIND
    return kind


def tests_of(build: Build, settings: Settings) -> TestSource:
    if settings.test_command:
        from sanrig.build.systems.command import OwnCommand

        return OwnCommand(settings.test_command)
    return kind_named(build.project.kind).tests


def no_tests(request: Request, build: Build) -> Problem:
    return tests_of(build, request.settings).no_tests(build)
