"""A profile says what is wanted from a build. The flag tables say how to get it."""

from dataclasses import field
from pathlib import Path
from typing import Literal

from sanrig.core.frozen import frozen

Sanitizer = Literal["address", "undefined", "thread", "leak", "memory"]
Optimization = Literal["0", "1", "2", "3", "g", "s"]


@frozen
class Profile:
    name: str
    sanitizers: tuple[Sanitizer, ...] = ()
    optimize: Optimization = "1"
    harden: bool = False
    is_plain: bool = False  # it keeps the project's own flags
    tool: str | None = None  # the checker that tests run under, where that is no sanitizer
    cuda: bool = False  # as if with --cuda
    coverage: bool = False  # counts the lines that run
    pools: bool = False  # checks the slots of the project's own pools
    cxx_library: Path | None = None  # for MSan
    build_type: str | None = None  # None leaves the choice to the kind of project
    compile_flags: tuple[str, ...] = ()
    link_flags: tuple[str, ...] = ()
    defines: dict[str, str] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)

    @property
    def checkers(self) -> tuple[str, ...]:
        if self.tool:
            return (self.tool,)
        return (*self.sanitizers, "pools") if self.pools else self.sanitizers

    @property
    def instruments(self) -> tuple[Sanitizer, ...]:
        """The sanitizers that change the compiled code."""
        return tuple(name for name in self.sanitizers if name != "leak")

    @property
    def finds_leaks(self) -> bool:
        return "address" in self.sanitizers or "leak" in self.sanitizers
