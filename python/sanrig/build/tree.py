"""The folder in which one profile is built with one toolchain, and the commands that run there."""

import os
import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from sanrig.build.progress import ProgressReader
from sanrig.core import files, owned
from sanrig.core.errors import CannotVouch
from sanrig.core.events import Emit, Progress, Remark, StageStarted
from sanrig.core.frozen import frozen
from sanrig.core.process import Command, spawn, supervise

Hint = str | Callable[[str], str]  # a function gets the failed step's output
# What may appear in a tree between two runs, from a command in the environment of `sanrig env` or `sanrig exec`.
MADE_BY_COMMANDS = ("pycache", "hypothesis", "coverage")
_FIRST_ERROR = re.compile(
    r"^.*(: (fatal )?error\b|^CMake Error|==ERROR: "
    r"|undefined reference to|multiple definition of|recompile with -fPI|ld: cannot find"
    r"|^(?:g?make\S*|\S*sh): .*(?:not found|No such file or directory|Syntax error)"
    r"|^ninja: error|^configure: error|^(?:\S+: )?ERROR: |^g?make\S*: \*\*\*|^nvcc fatal|^ERROR:|^ *\xd7 ).*$",
    re.MULTILINE,
)
_CACHE_ENTRY = re.compile(r"^([\w.+-]+):(\w+)=(.*?)\r?$", re.MULTILINE)
_CONFIGURED = re.compile(rb"-- Configuring done|Build targets in project")
_NEXT_STEP = re.compile(r"\[\d+/\d+\]|ninja: build stopped|-- Configuring incomplete")


class StepFailed(CannotVouch):
    def __init__(self, what: str, output: str, log: Path, hint: Hint, tree: "Tree") -> None:
        self.what, self.output, self.tree = what, output, tree
        hint = hint(output) if callable(hint) else hint
        super().__init__(f"{what} failed:\n{first_error(output)}", f"{hint} The whole log is {log}".strip())


@frozen
class Tree:
    path: Path  # a plain name for the folder: see `files.plain_path`
    profile: str
    emit: Emit

    @classmethod
    def open(cls, folder: Path, key: str, profile: str, emit: Emit) -> "Tree":
        """Open the tree, and empty it if it was built under another key: sub-builds would not notice new flags."""
        key = files.digest(key, str(folder), str(files.plain_path(folder.parent)))
        if owned.is_ours(folder) and not files.recall(folder / "state" / "tree.json", key):
            for path in owned.remove(folder):
                emit(Remark(owned.kept_text(path)))
        if not (folder / "state").is_dir():
            owned.begin(owned.claim(folder), owned.users_files(folder))
            files.remember(folder / "state" / "profile.json", "", profile)
            files.remember(folder / "state" / "tree.json", key, True)
        return cls(files.plain_path(folder.parent) / folder.name, profile, emit)

    @property
    def native(self) -> Path:
        """The build system's own folder."""
        return self.path / "native"

    @property
    def inside(self) -> Path:
        """The folder with the code that test processes import and preload."""
        return self.path / "inside"

    @property
    def bytecode(self) -> Path:
        """The folder for PYTHONPYCACHEPREFIX, which keeps bytecode out of the sources."""
        return self.path / "pycache"

    @property
    def hypothesis(self) -> Path:
        """The folder in which Hypothesis keeps the inputs that failed."""
        return self.path / "hypothesis"

    def state(self, name: str) -> Path:
        return self.path / "state" / f"{name}.json"

    def cmake_cache(self, *types: str) -> dict[str, str]:
        """Return the entries of CMakeCache.txt that have these types."""
        with suppress(OSError):
            entries = _CACHE_ENTRY.findall(os.fsdecode((self.native / "CMakeCache.txt").read_bytes()))
            return {name: value for name, kind, value in entries if kind in types}
        return {}

    @property
    def configure_log(self) -> Path:
        """The output of the latest step in which CMake or Meson configured the project. A build may do that too."""
        return self.path / "logs" / "last-configure.log"

    def announce(self, text: str) -> None:
        self.emit(StageStarted(self.profile, text))

    def run(
        self, what: str, argv: Sequence[str | Path], env: Mapping[str, str], cwd: Path | None = None, hint: Hint = ""
    ) -> None:
        """Run one step of the build into its log. `what` is a phrase such as "The build"."""
        log = self.path / "logs" / (re.sub(r"\W+", "-", what.lower().removeprefix("the ")) + ".log")
        log.parent.mkdir(exist_ok=True)
        command = Command(tuple(map(str, argv)), cwd or self.path, env)
        steps, has_configured = ProgressReader(), False
        with log.open("wb") as file:

            def record(chunk: bytes) -> None:
                nonlocal has_configured
                has_configured = has_configured or _CONFIGURED.search(chunk) is not None
                file.write(chunk)
                if step := steps.latest(chunk):
                    self.emit(Progress(step))

            file.write(f"$ {command}\n".encode(errors="replace"))
            outcome = supervise(spawn(command), record, lambda: None)
        if has_configured:
            shutil.copyfile(log, self.configure_log)
        if outcome.code:
            raise StepFailed(what, log.read_text(errors="replace").partition("\n")[2], log.resolve(), hint, self)


def profile_of(folder: Path) -> str | None:
    if name := files.recall(folder / "state" / "profile.json", ""):
        return str(name)
    return None


def first_error(output: str, limit: int = 14) -> str:
    """Return the first error with the lines that explain it, or else the end of the output."""
    if match := _FIRST_ERROR.search(output):
        lines = output[match.start() :].splitlines()[:limit]
        lines = lines[: next((i for i, line in enumerate(lines) if i and _NEXT_STEP.match(line)), limit)]
    else:
        lines = output.splitlines()[-limit:]
    return "\n".join(f"  {line[:400]}" for line in lines if line.strip())
