"""The kinds of project. `settings/build_systems.py` lists them."""

from importlib import import_module

from sanrig.build.result import Build
from sanrig.build.systems.protocols import Kind, TestSource
from sanrig.core.model import Problem
from sanrig.settings import Request, Settings
from sanrig.settings.build_systems import BUILD_SYSTEMS, KindName

KINDS = tuple(name for name in BUILD_SYSTEMS if name != "command")  # no file marks that one: a setting does


def kind_named(name: KindName) -> Kind:
    kind: Kind = import_module(BUILD_SYSTEMS[name]).KIND
    return kind


def tests_of(build: Build, settings: Settings) -> TestSource:
    if settings.test_command:
        from sanrig.build.systems.command import OwnCommand

        return OwnCommand(settings.test_command)
    return kind_named(build.project.kind).tests


def no_tests(request: Request, build: Build) -> Problem:
    return tests_of(build, request.settings).no_tests(build)
