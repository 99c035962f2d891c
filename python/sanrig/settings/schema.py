"""The settings model. A key in a file is a field's name with hyphens."""

import re
from dataclasses import field
from pathlib import Path
from typing import Literal, NewType

from sanrig.core.frozen import frozen

SETTINGS_VERSION = 1

Kind = Literal["cmake", "package", "meson", "autotools", "make", "command"]
Sanitizer = Literal["address", "undefined", "thread", "leak", "memory"]
Optimization = Literal["0", "1", "2", "3", "g", "s"]
Leaks = Literal["off", "check", "growth"]
Platform = Literal["linux", "windows", "macos"]
Mebibytes = NewType("Mebibytes", int)


def parse_size(text: str) -> int:
    """In MiB, from 512, 512M or 2G. 0 if it is none of these."""
    match = re.fullmatch(r"(\d{1,12}(?:\.\d+)?) ?([MG]?)(?:I?B)?", text.strip().upper())
    return int(float(match[1]) * (1024 if match[2] == "G" else 1)) if match else 0


@frozen
class ProfileSettings:
    """`[profile.NAME]`. What it leaves out comes from the profile that it inherits."""

    inherits: str | None = None
    sanitizers: tuple[Sanitizer, ...] | None = None
    optimize: Optimization | None = None
    harden: bool | None = None
    cxx_library: Path | None = None  # where a libc++ that was built with MSan is installed
    build_type: str | None = None
    compile_flags: tuple[str, ...] = ()
    link_flags: tuple[str, ...] = ()
    defines: dict[str, str] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)


@frozen
class AuditSettings:
    waive: tuple[str, ...] = ()


@frozen
class JobSettings:
    """`[ci.job.NAME]`: a build beside those of the matrix."""

    profile: str = "asan"
    platform: Platform = "linux"
    compiler: str | None = None  # the C compiler's command; the C++ one follows from it
    options: tuple[str, ...] = ()  # for both `sanrig build` and `sanrig test`
    partitions: int | None = None
    test: bool = True
    wheel: bool = False  # also publish the audited wheel and its symbols
    packages: tuple[str, ...] = ()
    setup: tuple[str, ...] = ()
    runner: str | None = None
    image: str | None = None


@frozen
class CiSettings:
    requirement: str | None = None  # what pip installs sanrig from
    platforms: tuple[Platform, ...] = ("linux",)
    compilers: tuple[str, ...] = ()
    profiles: tuple[str, ...] | None = None
    partitions: int = 2
    packages: tuple[str, ...] | None = None  # Debian's, in place of the usual ones
    setup: tuple[str, ...] = ()  # shell commands, before each build and test
    branches: tuple[str, ...] | None = None  # the repository's default branch
    python: str = "3.12"
    code_scanning: bool = True
    job: dict[str, JobSettings] = field(default_factory=dict)


@frozen
class Settings:
    version: int = SETTINGS_VERSION

    # What is built
    kind: Kind | None = None
    build_command: str | None = None
    test_command: str | None = None
    root: Path | None = None
    profiles: tuple[str, ...] = ("asan",)
    profile: dict[str, ProfileSettings] = field(default_factory=dict)
    defines: dict[str, str] = field(default_factory=dict)
    preset: str | None = None
    toolchain: Path | None = None
    arch: Literal["x86"] | None = None
    python: str | None = None
    cuda: bool = False
    cuda_defines: dict[str, str] = field(default_factory=dict)
    ccache: bool = True

    # Where results go
    build_dir: Path | None = None
    report_dir: Path | None = None
    archive_include: tuple[str, ...] = ()  # patterns of files that an archive takes along, though they look private

    # How tests run
    tests: tuple[Path, ...] = ()
    test_requires: tuple[str, ...] = ()
    pytest_args: tuple[str, ...] = ()
    jobs: int | None = None
    timeout: float | None = None
    timeout_factor: float = 1.0
    max_rss: Mebibytes | None = None
    isolate: Literal["shard", "test"] | None = None  # by default, native cases share shards and pytest is not split
    retries: int = 0
    leaks: Leaks = "check"
    suppressions: tuple[Path, ...] = ()
    fail_allocations: bool = False
    allocation_budget: float | None = None  # seconds
    test_sources: tuple[str, ...] = ()  # patterns of native files that are tests, whatever their names suggest
    coverage: bool = False

    # What earlier runs have recorded
    baseline: Path | None = None
    timings: Path | None = None

    audit: AuditSettings = AuditSettings()
    ci: CiSettings = CiSettings()
