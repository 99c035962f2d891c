"""The settings model. A key in a file is a field's name with hyphens, and an editor shows the string under it."""

import re
from dataclasses import field
from pathlib import Path
from typing import Literal, NewType

from sanrig.core.frozen import frozen
from sanrig.core.profile import Optimization, Sanitizer
from sanrig.settings.build_systems import KindName

SETTINGS_VERSION = 1

Leaks = Literal["off", "check", "growth"]
Platform = Literal["linux", "windows", "macos"]
Mebibytes = NewType("Mebibytes", int)


def parse_size(text: str) -> int:
    """Return the MiB in a size such as 512, 512M or 2G, or 0 if the text is no size."""
    match = re.fullmatch(r"(\d{1,12}(?:\.\d+)?) ?([MG]?)(?:I?B)?", text.strip().upper())
    if not match:
        return 0
    return int(float(match[1]) * (1024 if match[2] == "G" else 1))


@frozen
class ProfileSettings:
    """`[profile.NAME]`. What it leaves out comes from the profile that it inherits."""

    inherits: str | None = None
    """The profile that supplies what this one leaves out."""
    sanitizers: tuple[Sanitizer, ...] | None = None
    """The sanitizers to build with."""
    optimize: Optimization | None = None
    """The optimization level."""
    harden: bool | None = None
    """Whether to add the hardening flags of the release profile."""
    cxx_library: Path | None = None
    """Where a libc++ that was built with MSan is installed."""
    build_type: str | None = None
    """A CMake build type, which is also translated for Meson."""
    compile_flags: tuple[str, ...] = ()
    """Flags that come after sanrig's own."""
    link_flags: tuple[str, ...] = ()
    """Flags that come after sanrig's own."""
    defines: dict[str, str] = field(default_factory=dict)
    """Options for CMake, Meson, configure or make."""
    env: dict[str, str] = field(default_factory=dict)
    """Environment variables for the tests."""


@frozen
class AuditSettings:
    waive: tuple[str, ...] = ()
    """Violations to accept, each as RULE or RULE:FILE-GLOB."""


@frozen
class JobSettings:
    """`[ci.job.NAME]`: a build beside those of the matrix."""

    profile: str = "asan"
    """The profile to build and test."""
    platform: Platform = "linux"
    """The operating system of its machines."""
    compiler: str | None = None
    """The C compiler's command. The C++ one follows from it."""
    options: tuple[str, ...] = ()
    """Options for both `sanrig build` and `sanrig test`."""
    partitions: int | None = None
    """The number of test jobs. Default: that of [ci]."""
    test: bool = True
    """Whether to test the build."""
    wheel: bool = False
    """Whether to publish the audited wheel and its symbols."""
    packages: tuple[str, ...] = ()
    """Debian packages, in addition to those of [ci]."""
    setup: tuple[str, ...] = ()
    """Shell commands, in addition to those of [ci]."""
    runner: str | None = None
    """A runner's label, tag or pool."""
    image: str | None = None
    """A container image, on Linux."""


@frozen
class CiSettings:
    requirement: str | None = None
    """The URL or path that pip installs sanrig from."""
    platforms: tuple[Platform, ...] = ("linux",)
    """The operating systems to build on."""
    compilers: tuple[str, ...] = ()
    """C compilers. Default: each platform's own."""
    profiles: tuple[str, ...] | None = None
    """The profiles to build. Default: the project's."""
    partitions: int = 2
    """The number of test jobs for each build."""
    packages: tuple[str, ...] | None = None
    """Debian packages for Linux jobs, in place of the usual ones."""
    setup: tuple[str, ...] = ()
    """Shell commands to run before each build and test."""
    branches: tuple[str, ...] | None = None
    """Pushes to these start the pipeline. Default: the repository's default branch."""
    python: str = "3.12"
    """The version of Python that runs sanrig."""
    code_scanning: bool = True
    """Whether to upload the SARIF file to GitHub."""
    job: dict[str, JobSettings] = field(default_factory=dict)
    """More builds, by name."""


@frozen
class Settings:
    version: int = SETTINGS_VERSION
    """The version of this format."""

    # What is built
    kind: KindName | None = None
    """The build system. Default: detected from the files."""
    build_command: str | None = None
    """A shell command that builds a copy of the sources."""
    test_command: str | None = None
    """A shell command to run in place of the registered tests."""
    root: Path | None = None
    """The folder with the top-level build file."""
    profiles: tuple[str, ...] = ("asan",)
    """The profiles to run when -p is not given."""
    profile: dict[str, ProfileSettings] = field(default_factory=dict)
    """Profiles of your own, and changes to the built-in ones, by name."""
    defines: dict[str, str] = field(default_factory=dict)
    """Options for CMake, Meson, configure or make."""
    preset: str | None = None
    """A CMake configure preset."""
    toolchain: Path | None = None
    """A CMake toolchain file."""
    arch: Literal["x86"] | None = None
    """Build for 32-bit x86."""
    python: str | None = None
    """The Python to build a package for, or its version."""
    cuda: bool = False
    """Whether to build the project's CUDA code."""
    cuda_defines: dict[str, str] = field(default_factory=dict)
    """Build options that apply only with CUDA."""
    ccache: bool = True
    """Whether to compile through ccache, if it is installed."""

    # Where results go
    build_dir: Path | None = None
    """Where the builds are kept. Default: .sanrig/build."""
    report_dir: Path | None = None
    """Where the reports go. Default: .sanrig/report."""
    archive_include: tuple[str, ...] = ()
    """Patterns of files that an archive takes along, though they look private."""

    # How tests run
    tests: tuple[Path, ...] = ()
    """The paths that pytest collects from."""
    test_requires: tuple[str, ...] = ()
    """A package's test dependencies, in place of those that sanrig finds."""
    test_with: tuple[str, ...] = ()
    """More test dependencies, in addition to those that sanrig finds."""
    pytest_args: tuple[str, ...] = ()
    """Arguments for pytest."""
    jobs: int | None = None
    """The number of parallel workers. Default: the usable cores."""
    timeout: float | None = None
    """The time limit of each test, in seconds."""
    timeout_factor: float = 1.0
    """Multiplies each CTest or Meson time limit."""
    max_rss: Mebibytes | None = None
    """The memory limit of each process, in MiB or as text such as 2G."""
    isolate: Literal["shard", "test"] | None = None
    """Split pytest into shards too, or run each test alone. By default, only native cases share shards."""
    retries: int = 0
    """How often a failed test is tried again. Findings are never retried."""
    plain_build: bool = True
    """Whether to try what fails in a build without the checker, to tell whose fault it is."""
    leaks: Leaks = "check"
    """Whether to look for leaks, and also for memory that grows."""
    suppressions: tuple[Path, ...] = ()
    """Files of type:pattern rules."""
    fail_allocations: bool = False
    """Whether to make each allocation site fail once, after the tests."""
    allocation_budget: float | None = None
    """The seconds after which to stop failing allocations."""
    delay_threads: bool = False
    """Whether to delay a thread at each synchronization site in turn, after the tests."""
    delay_budget: float = 300
    """The seconds after which to stop delaying threads."""
    parallel_threads: int | None = None
    """The number of threads in which to run each pytest test at once, through pytest-run-parallel."""
    test_sources: tuple[str, ...] = ()
    """Patterns of native files that are tests, whatever their names suggest."""
    coverage: bool = False
    """Whether to measure which lines run under the checker."""
    pools: bool = False
    """Whether to check the slots of the project's own arenas and pools, in profiles with ASan."""
    pool_functions: tuple[str, ...] = ()
    """Functions of pools that are not found by themselves. A name or pattern after a ! is left alone."""

    # What earlier runs have recorded
    baseline: Path | None = None
    """The file of known findings. Default: sanrig-baseline.toml."""
    timings: Path | None = None
    """The test durations that balance partitions. Default: sanrig-timings.json."""

    audit: AuditSettings = AuditSettings()
    """The audit of release builds."""
    ci: CiSettings = CiSettings()
    """The pipeline that `sanrig ci` writes."""
