"""What sanrig has to know about a checker. Shards, blame, baselines, `doctor` and pipelines follow from this alone."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from sanrig.checkers.logs.log_files import Logs
from sanrig.checkers.options import Option
from sanrig.core.binary import Binary
from sanrig.core.frozen import frozen
from sanrig.core.kinds import FindingKind
from sanrig.core.model import Problem
from sanrig.core.profile import Profile
from sanrig.toolchain import Toolchain
from sanrig.toolchain.table import Row

GNU = ("gcc", "clang")
MSVC_LIKE = ("msvc", "clang-cl")
LEAKS_OFF = "Leaks: the check is off."


@frozen
class Setup:
    """The conditions that a checker runs in."""

    profile: Profile
    toolchain: Toolchain
    variables: Mapping[str, str]  # the user's own environment
    checks_leaks: bool = True
    has_cuda: bool = False
    replaces_new: bool = False  # a program has its own operator new and delete


@frozen
class Built:
    """What a build made."""

    binaries: tuple[Binary, ...]
    is_package: bool
    folder: Path  # sanrig's own, in the build's tree
    has_avx512: bool = False  # instrumented code may expect its variables to be aligned to 64 bytes
    is_free_threaded: bool = False  # it is for a Python without the GIL


@frozen
class Needs:
    """What a checker needs to run one particular build."""

    variables: tuple[Option, ...] = ()
    options: tuple[Option, ...] = ()  # for a sanitizer's variable
    library_folder: Option | None = None  # its value is searched before the system's libraries
    unchecked: tuple[str, ...] = ()


@frozen
class Probe:
    """A deliberate bug. A run is trusted only after the checker has found it on this host."""

    name: str  # the argument that makes the program trigger it
    kind: FindingKind
    # The command that builds the program, where that is not `proof/probe.c` with the profile's flags.
    build: Callable[[Setup, Path], tuple[str, ...]] | None = None
    # Why the checker missed the bug in this program, if that can be told.
    diagnose: Callable[[Setup, Path], Problem | None] = lambda setup, program: None


@frozen
class Checker:
    name: str  # as `Profile.checkers` has it
    title: str  # for messages
    platforms: Mapping[str, tuple[str, ...]]  # the compiler families that have it, by system
    elsewhere: str  # what to do on any other platform
    profiles: tuple[Profile, ...]  # the built-in ones that it brings
    probes: tuple[Probe, ...]

    log: str  # how the names of its log files start
    read_log: Callable[[str, Path], Logs]

    flags: tuple[Row, ...] = ()  # after the compiler's own table
    linked: tuple[str, ...] = ()  # the files of `inside/native/linked/` that go into the binaries, on Linux
    packages: tuple[str, ...] = ()  # Debian's, beside the compiler's own
    inputs: tuple[str, ...] = ()  # the user's variables that can stop it from working
    tracks_heap: bool = False  # it follows each block from malloc, so Python must not use its own allocator
    needs_own_malloc: bool = False  # it is blind in a program that brings another allocator
    ends_process: bool = True  # a fatal finding stops the process, and others may set its exit code
    # The defaults for a sanitizer's variable.
    options: Callable[[Setup], Iterable[Option]] = lambda setup: ()
    # The words before each command, given the folder for its logs.
    prefix: Callable[[Setup, Path], tuple[str, ...]] = lambda setup, logs: ()
    # Raises `CannotVouch` for a build that it would misjudge.
    needs: Callable[[Setup, Built], Needs] = lambda setup, built: Needs()
    slowdown: float = 1  # multiplies the time limits that a project has set for its plain build

    unchecked: Callable[[Setup], Iterable[str]] = lambda setup: ()
    # For a tool, which leaves no trace in the binaries: the paths of those that one of its logs says it has loaded.
    loaded_in: Callable[[Path], Iterable[str]] | None = None
    # For a tool that names no binaries: whether these logs show that it had anything to check.
    verify_use: Callable[[Sequence[Path]], Problem | None] | None = None

    def exists_for(self, system: str, family: str) -> bool:
        return family in self.platforms.get(system, ())
