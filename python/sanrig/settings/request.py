"""One call of sanrig: a folder, its settings, and the options that override them."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from sanrig.core.errors import UsageError
from sanrig.core.frozen import frozen
from sanrig.core.profile import Profile
from sanrig.settings.loading import load
from sanrig.settings.profiles import resolve_profile
from sanrig.settings.schema import Settings

MOST_PARTITIONS = 10_000
_PARTITION_VARIABLES = (("CI_NODE_INDEX", "CI_NODE_TOTAL"), ("SYSTEM_JOBPOSITIONINPHASE", "SYSTEM_TOTALJOBSINPHASE"))


class Partition(NamedTuple):
    number: int  # from 1
    total: int

    def __str__(self) -> str:
        return f"{self.number}/{self.total}"

    @classmethod
    def parse(cls, text: str, source: str = "--partition") -> "Partition":
        match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
        if not match or not 1 <= int(match[1]) <= int(match[2]) <= MOST_PARTITIONS:
            hint = f"Give --partition I/N, such as 2/4, with I from 1 to N and N at most {MOST_PARTITIONS:,}."
            raise UsageError(f"{source}: '{text}' is not a partition.", hint)
        return cls(int(match[1]), int(match[2]))

    @classmethod
    def from_environment(cls, env: Mapping[str, str]) -> "Partition | None":
        """Return the partition of a parallel job on GitLab or Azure, or of a Slurm array."""
        if not _is_matrix(env):
            for index, total in _PARTITION_VARIABLES:
                if env.get(index) and env.get(total) not in (None, "", "1"):
                    return cls.parse(f"{env[index]}/{env[total]}", f"{index}/{total}")
        return _slurm_partition(env) if env.get("SLURM_ARRAY_TASK_ID") else None


def _is_matrix(env: Mapping[str, str]) -> bool:
    """Return whether this job is part of a matrix.

    Both services number the jobs of a matrix too, and each of those has to run every test.
    """
    is_gitlab_matrix = re.search(r": \[(?!\d+/\d+\]).*\]", env.get("CI_JOB_NAME", ""))
    return bool(is_gitlab_matrix) or env.get("SYSTEM_PARALLELEXECUTIONTYPE") == "MultiConfiguration"


def _slurm_partition(env: Mapping[str, str]) -> Partition:
    """Return this task's partition. A Slurm array may start anywhere and go in steps, as in --array=0-15:4."""
    with suppress(KeyError, ValueError, ZeroDivisionError):
        task, first, last, count = (int(env[f"SLURM_ARRAY_TASK_{name}"]) for name in ("ID", "MIN", "MAX", "COUNT"))
        step = int(env.get("SLURM_ARRAY_TASK_STEP", 1))
        if (last - first) // step + 1 == count and (task - first) % step == 0:
            return Partition.parse(f"{(task - first) // step + 1}/{count}", "SLURM_ARRAY_TASK_ID")
    raise UsageError("The task ids of this Slurm array are not evenly spaced.", "Give --partition I/N.")


@frozen
class Request:
    directory: Path
    settings: Settings
    options: dict[str, Any] = field(default_factory=dict)  # the settings that the caller overrode
    pattern: str | None = None
    exclude: str | None = None
    label: str | None = None
    exclude_label: str | None = None
    partition: Partition | None = None
    variant: str | None = None  # this build's name in a merged report
    archive: Path | None = None  # test what it holds, and build nothing
    no_baseline: bool = False
    rerun_failed: bool = False
    fail_fast: bool = False
    repeat: int = 1
    allocation: str | None = None  # the only allocation site to refuse
    delay: str | None = None  # the only synchronization site to delay
    verbose: bool = False

    @classmethod
    def create(cls, directory: str | os.PathLike[str], **options: Any) -> "Request":
        """Load the folder's settings and apply the options.

        Options are fields of `Settings` or of this class. None and empty values count as not given.
        """
        folder = Path(directory).resolve()
        if not folder.is_dir():
            raise UsageError(f"{directory} is not a folder.", "Name the folder that holds the project.")
        given = {name: value for name, value in options.items() if value not in (None, (), {})}
        if "partition" in given:
            given["partition"] = Partition.parse(str(given["partition"]))
        overrides = {f.name: given.pop(f.name) for f in fields(Settings) if f.name in given}
        stored = load(folder)
        merged = {
            "defines": stored.defines | overrides.get("defines", {}),
            "suppressions": (*stored.suppressions, *overrides.get("suppressions", ())),
        }
        request = cls(folder, replace(stored, **overrides | merged), overrides, **given)
        request._check()
        return request

    @cached_property
    def profiles(self) -> tuple[Profile, ...]:
        resolved = (resolve_profile(name, self.settings.profile) for name in self.settings.profiles)
        resolved = (replace(profile, coverage=self.settings.coverage) for profile in resolved)
        resolved = (replace(each, pools=self.settings.pools and "address" in each.sanitizers) for each in resolved)
        return tuple({profile.name: profile for profile in resolved}.values())

    @cached_property
    def build_dir(self) -> Path:
        return (self.settings.build_dir or self.directory / ".sanrig" / "build").resolve()

    @cached_property
    def report_dir(self) -> Path:
        return (self.settings.report_dir or self.directory / ".sanrig" / "report").resolve()

    @property
    def fails_allocations(self) -> bool:
        return self.settings.fail_allocations or self.allocation is not None

    @property
    def delays_threads(self) -> bool:
        return self.settings.delay_threads or self.delay is not None

    @property
    def baseline_file(self) -> Path:
        return self.settings.baseline or self.directory / "sanrig-baseline.toml"

    @property
    def has_baseline(self) -> bool:
        """Return whether a baseline is named, or the default file exists."""
        return bool(self.settings.baseline) or self.baseline_file.exists()

    @property
    def timings_file(self) -> Path:
        return self.settings.timings or self.directory / "sanrig-timings.json"

    def _check(self) -> None:
        if self.variant is not None and not re.fullmatch(r"\w[\w.+-]*", self.variant):
            raise UsageError(f"'{self.variant}' is not a valid variant name.", "Use letters, digits and hyphens.")
        for name in self.settings.profiles:
            resolve_profile(name, self.settings.profile)
        if self.options.get("pools") and not any(profile.pools for profile in self.profiles):
            raise UsageError("--pools needs a profile with the address sanitizer.", "Add -p asan.")
        for name in self.settings.pool_functions:
            if not re.fullmatch(r"!\S.*|(\w+::)*\w+", name):
                hint = "Give a name such as arena_alloc or Arena::allocate. Only one after a ! may have wildcards."
                raise UsageError(f"'pool-functions' has '{name}', which is no function's name.", hint)
        for pattern in filter(None, (self.pattern, self.exclude, self.label, self.exclude_label)):
            try:
                re.compile(pattern)
            except (re.error, OverflowError) as error:
                hint = "Put a backslash before characters such as [ ( and *."
                raise UsageError(f"'{pattern}' is not a regular expression: {error}.", hint) from error
        if self.settings.toolchain and not self.settings.toolchain.is_file():
            raise UsageError(f"The toolchain file {self.settings.toolchain} does not exist.", "Check the path.")
