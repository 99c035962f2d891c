"""The builds that the settings ask for, whichever service will run them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise, product

from sanrig.checkers import checkers_of, lacking_checker
from sanrig.core.errors import UsageError
from sanrig.core.frozen import frozen
from sanrig.core.profile import Profile
from sanrig.settings import Settings, resolve_profile
from sanrig.settings.schema import JobSettings, Platform

MOST_PARTITIONS = 99  # Azure's limit, the lowest of the three
OLDEST_PYTHON = 11  # the minor version in requires-python
_MSVC_LIKE = ("cl", "clang-cl")
# The kinds of project whose flags go in through compiler wrappers, which Windows cannot have, and what Debian lacks.
_POSIX_BUILD_TOOLS = {
    "meson": ("pkg-config",),
    "autotools": ("make", "autoconf", "automake", "libtool", "pkg-config"),
    "make": ("make",),
    "command": ("make",),
}
_FORMS = {
    "job": r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}",
    "python": r"3\.\d+(\.\d+)?",
    "branches": r"[\w*][\w./*-]*",
    "compiler": r"[\w/][\w./+-]*",
    "packages": r"\w[\w.+:=~@-]*",
    "runner": r"\w[\w .-]*",
    "image": r"\w[\w./:@-]*",
}


@frozen
class PipelineJob:
    name: str
    profile: str
    platform: Platform
    compiler: str | None
    options: tuple[str, ...]
    partitions: int  # 0 for a build that is not tested
    wheel: bool
    packages: tuple[str, ...]
    setup: tuple[str, ...]
    runner: str | None = None
    image: str | None = None

    @property
    def is_x86(self) -> bool:
        return "--arch=x86" in self.options or ("--arch", "x86") in pairwise(self.options)


@frozen
class PipelinePlan:
    jobs: tuple[PipelineJob, ...]
    folder: str  # the project's, from the repository's root
    requirement: str
    python: str
    branches: tuple[str, ...]
    code_scanning: bool

    @property
    def tested(self) -> list[PipelineJob]:
        return [job for job in self.jobs if job.partitions]

    @property
    def merger(self) -> PipelineJob:
        """The job that merges the reports, which needs only Python."""
        return PipelineJob("merge", "", "linux", None, (), 0, False, (), ())


def make_plan(
    settings: Settings, folder: str, requirement: str, default_branch: str = "main", needed: Sequence[str] = ()
) -> PipelinePlan:
    """Plan the jobs. `needed` are the project's own Debian packages, unless `ci.packages` lists them."""
    ci = settings.ci
    _check("python", ci.python)
    if int(ci.python.split(".")[1]) < OLDEST_PYTHON:
        hint = f'Set ci.python to "3.{OLDEST_PYTHON}" or later. A job can test a package on another one, with --python.'
        raise UsageError(f"ci: sanrig cannot be installed on Python {ci.python}.", hint)
    branches = (default_branch,) if ci.branches is None else ci.branches
    _check("branches", *branches)
    if not branches:
        raise UsageError("ci.branches is empty.", "Name a branch, or leave it out.")
    named = [*_matrix(settings), *ci.job.items()]
    jobs = tuple(_job(name, wanted, settings) for name, wanted in named)
    if ci.packages is None:
        _check("packages", *needed)
        jobs = tuple(_with_packages(job, needed) if job.platform == "linux" else job for job in jobs)
    ids = [job.name.lower().replace("-", "_") for job in jobs]
    twice = next((job.name for job, name in zip(jobs, ids, strict=True) if ids.count(name) > 1), None)
    if twice:
        raise UsageError(f"Two CI jobs are called '{twice}'.", "Rename one.")
    if not any(job.partitions for job in jobs):
        raise UsageError("The pipeline would test nothing.", "Check ci.platforms, ci.profiles and the [ci.job] tables.")
    return PipelinePlan(jobs, folder, requirement, ci.python, branches, ci.code_scanning)


def _matrix(settings: Settings) -> Iterator[tuple[str, JobSettings]]:
    ci = settings.ci
    for platform in dict.fromkeys(ci.platforms):
        compilers = [name for name in ci.compilers if platform == ("windows" if name in _MSVC_LIKE else "linux")]
        profiles = settings.profiles if ci.profiles is None else ci.profiles
        for compiler, name in product(dict.fromkeys(compilers or [""]), dict.fromkeys(profiles)):
            profile = resolve_profile(name, settings.profile)
            if _is_possible(profile, platform, compiler or _default_compiler(profile, platform) or ""):
                words = filter(None, (platform, compiler.rpartition("/")[2], profile.name))
                yield re.sub(r"[^A-Za-z0-9]+", "-", "-".join(words)), JobSettings(name, platform, compiler or None)


def _is_possible(profile: Profile, platform: Platform, compiler: str) -> bool:
    if platform == "windows":
        return not lacking_checker(profile, "windows", "clang-cl" if compiler == "clang-cl" else "msvc")
    if platform == "macos":
        return not lacking_checker(profile, "darwin", "clang")
    return not lacking_checker(profile, "linux", "clang" if "clang" in compiler else "gcc")


def _default_compiler(profile: Profile, platform: Platform) -> str | None:
    """Return "clang" if only it has one of the profile's checkers, or else None for the platform's own compiler."""
    return "clang" if platform == "linux" and lacking_checker(profile, "linux", "gcc") else None


def _job(name: str, wanted: JobSettings, settings: Settings) -> PipelineJob:
    ci = settings.ci
    _check("job", name)
    for key in ("compiler", "runner", "image"):
        _check(key, *filter(None, [getattr(wanted, key)]))
    _check("packages", *wanted.packages, *ci.packages or ())
    partitions = ci.partitions if wanted.partitions is None else wanted.partitions
    if not 1 <= partitions <= MOST_PARTITIONS:
        raise UsageError(f"CI job '{name}' has {partitions} partitions.", f"Give it from 1 to {MOST_PARTITIONS}.")
    if wanted.image and wanted.platform != "linux":
        raise UsageError(f"CI job '{name}' has an image, which only Linux jobs can.", "Remove it.")
    has_own_kind = any("--kind" in option for option in wanted.options)
    if wanted.platform == "windows" and settings.kind in _POSIX_BUILD_TOOLS and not has_own_kind:
        message = f"CI job '{name}' is for Windows, where sanrig cannot build a project of kind '{settings.kind}'."
        raise UsageError(message, "Take 'windows' out of its platforms.")
    profile = resolve_profile(wanted.profile, settings.profile)
    job = PipelineJob(
        name=name,
        profile=profile.name,
        platform=wanted.platform,
        compiler=wanted.compiler or _default_compiler(profile, wanted.platform),
        options=wanted.options,
        partitions=partitions if wanted.test else 0,
        wheel=wanted.wheel,
        packages=(),
        setup=(*(ci.setup if wanted.platform != "windows" else ()), *wanted.setup),
        runner=wanted.runner,
        image=wanted.image,
    )
    return _with_packages(job, [*_usual_packages(job, profile, settings), *wanted.packages])


def _with_packages(job: PipelineJob, names: Sequence[str]) -> PipelineJob:
    return replace(job, packages=tuple(dict.fromkeys([*job.packages, *names])))


def _usual_packages(job: PipelineJob, profile: Profile, settings: Settings) -> list[str]:
    if job.platform != "linux":
        return ["ccache"]
    if settings.ci.packages is not None:
        return list(settings.ci.packages)
    match = re.fullmatch(r"(gcc|clang)(-\d+)?", job.compiler or "")
    family, version = match.groups("") if match else ("gcc", "")
    packages, multilib = [f"g++{version}"], f"g++{version}-multilib"
    if family == "clang":
        packages, multilib = [f"clang{version}", f"libclang-rt{version}-dev", f"llvm{version}"], "g++-multilib"
    if job.is_x86:
        packages.append(multilib)
    if job.image:
        packages += ["git", "python3-dev", "python3-venv"]
    return [
        *packages,
        *(name for checker in checkers_of(profile) for name in checker.packages),
        *_POSIX_BUILD_TOOLS.get(settings.kind or "", ()),
        "binutils",
        "ccache",
    ]


def _check(key: str, *values: str) -> None:
    """Refuse values that are not plain. They go into names and expressions, where no quoting would keep them text."""
    for value in values:
        if not re.fullmatch(_FORMS[key], value, re.ASCII):
            hint = 'Write a version in quotes, such as "3.12".' if key == "python" else "Use a plain name."
            raise UsageError(f"ci: {value!r} is not valid for '{key}'.", hint)
