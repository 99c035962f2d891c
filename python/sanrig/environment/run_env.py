"""Plans the variables of one process. Pure: everything that it needs is in `RunEnv` and `Launch`."""

from collections.abc import Iterator, Mapping
from dataclasses import field, replace
from pathlib import Path
from typing import NamedTuple

from sanrig.checkers import CHECKERS, Built, Needs, Setup, checkers_of, options
from sanrig.checkers.logs import log_files
from sanrig.checkers.options import Option
from sanrig.checkers.pools.switches import POOL_SWITCHES
from sanrig.core.frozen import frozen
from sanrig.core.kinds import FindingKind
from sanrig.core.platforms import Loader
from sanrig.core.profile import Profile
from sanrig.toolchain import Toolchain


class EnvVariable(NamedTuple):
    name: str
    value: str
    reasons: tuple[str, ...]


@frozen
class Launch:
    """The settings of one process."""

    logs: Path | None = None  # where reports go; with none they go to stderr, symbolized
    given: tuple[tuple[str, str | None], ...] = ()  # the test's own variables; None unsets
    library_path: tuple[str, ...] = ()
    is_python: bool = False  # runs in the package's environment
    preload_everywhere: bool = False  # the program is not instrumented, and loads code that is
    preload: tuple[str, ...] = ()  # sanrig's helper, after the runtime if the program links that
    explain: bool = False  # slower, for fuller stacks
    to_stderr: bool = False  # raw reports, where a death test expects them
    announce: bool = False  # each process that starts the runtime says so in its log


@frozen
class RunEnv:
    profile: Profile
    toolchain: Toolchain
    base: Mapping[str, str]  # the user's own environment
    checks_leaks: bool = True
    traces_growth: bool = False  # beside a sanitizer
    suppression_files: Mapping[str, str] = field(default_factory=dict)  # by the variable that names each
    symbolizer: str | None = None
    needs_names: bool = False  # a binary has suppressions built in
    replaces_new: bool = False  # a program has its own operator new and delete
    built_in_options: tuple[str, ...] = ()  # those that weaken a check, in a binary's __asan_default_options
    leak_switches: Path | None = None  # holds a file for each instrumented program, which turns leak checks on
    has_cuda: bool = False
    native: tuple[EnvVariable, ...] = ()  # for every process but those in the package's environment
    python: tuple[EnvVariable, ...] = ()
    watched: tuple[EnvVariable, ...] = ()  # for processes whose logs sanrig reads, and so not for the user's shell
    needs: tuple[Needs, ...] = ()  # of the checkers, for this build

    def fitted_to(self, built: Built) -> "RunEnv":
        """Add what the checkers need for this build. Raise `CannotVouch` if one would misjudge it."""
        return replace(self, needs=tuple(checker.needs(self.setup, built) for checker in checkers_of(self.profile)))

    def variables(self, launch: Launch) -> dict[str, str]:
        return self._inherited(launch) | {entry.name: entry.value for entry in self.entries(launch)}

    def entries(self, launch: Launch) -> list[EnvVariable]:
        """Return the variables that sanrig sets or changes."""
        inherited = self._inherited(launch)
        own = [EnvVariable(name, value, ("the profile's 'env' setting",)) for name, value in self.profile.env.items()]
        merged = [
            *(entry for entry in own if inherited.get(entry.name) == entry.value),
            *self._pool_switches(inherited),
            *self._emulator_entries(),
            *self._loader_entries(launch, inherited),
            *self._sanitizer_entries(launch),
            *self._log_entries(launch),
        ]
        return list({entry.name: entry for entry in merged}.values())

    def command_prefix(self, logs: Path) -> tuple[str, ...]:
        """Return the words to put before a command whose logs go to this folder. A sanitizer needs none."""
        return tuple(word for checker in checkers_of(self.profile) for word in checker.prefix(self.setup, logs))

    def unchecked(self) -> Iterator[str]:
        """Yield what this profile cannot see on this platform, and what the user's own options turn off."""
        yield from dict.fromkeys(
            text for checker in checkers_of(self.profile) for text in checker.unchecked(self.setup)
        )
        for needs in self.needs:
            yield from needs.unchecked
        for text in self.weakened(Launch()):
            yield f"What your options turn off: {text}."
        kept = [text for text in self.built_in_options if text.partition("=")[0] not in options.ESSENTIAL]
        if kept:
            yield f"What the options in the project's binaries turn off: {', '.join(kept)}."
        if self.suppression_files or self.needs_names:
            yield "Whatever matches a suppression."

    @property
    def slowdown(self) -> float:
        """The factor for the time limits that the project set for a plain build."""
        return max((checker.slowdown for checker in checkers_of(self.profile)), default=1)

    def ends_process(self, kind: FindingKind) -> bool:
        """Whether a finding of this kind stops its process. A tool such as Valgrind never does."""
        return self._checkers_end_process and kind.is_fatal

    def sets_exit_code(self, kind: FindingKind) -> bool:
        """Whether the exit code says nothing about the test after a finding of this kind."""
        return self._checkers_end_process and kind.sets_exit_code

    def user_options(self, variable: str, launch: Launch) -> dict[str, str]:
        """Return the user's sanitizer options: the shell's, then the profile's, then the test's."""
        tests_own = options.without_builds_own(dict(launch.given).get(variable) or "")
        texts = (self.base.get(variable), self.profile.env.get(variable), tests_own)
        parsed = (options.parse_options(text, variable) for text in texts if text)
        return {name: value for each in parsed for name, value in each.items()}

    def weakened(self, launch: Launch) -> list[str]:
        """Return the checks that the user's options turn off."""
        return [
            f"{variable} has {name}={value}"
            for variable in self._option_variables().values()
            for name, value in self.user_options(variable, launch).items()
            if options.weakens(name, value)
        ]

    def turns_leaks_off(self, launch: Launch) -> bool:
        """Whether the user's own sanitizer options turn leak checks off."""
        given = (self.user_options(variable, launch) for variable in self._option_variables().values())
        names = ("detect_leaks", "leak_check_at_exit")
        return any(options.weakens(name, theirs[name]) for theirs in given for name in names if name in theirs)

    @property
    def has_leak_sanitizer(self) -> bool:
        return self.profile.finds_leaks and self.toolchain.platform.has_leak_sanitizer

    @property
    def setup(self) -> Setup:
        return Setup(self.profile, self.toolchain, self.base, self.checks_leaks, self.has_cuda, self.replaces_new)

    @property
    def loader(self) -> Loader:
        return self.toolchain.loader

    @property
    def _checkers_end_process(self) -> bool:
        return all(checker.ends_process for checker in checkers_of(self.profile))

    def _pool_switches(self, inherited: Mapping[str, str]) -> Iterator[EnvVariable]:
        """Yield the variables that turn off well-known pools. A value that the user or the test has set stays."""
        if any(checker.tracks_heap for checker in checkers_of(self.profile)):
            unset = (switch for switch in POOL_SWITCHES if switch.name not in inherited)
            yield from (EnvVariable(name, value, (reason,)) for name, value, reason in unset)

    def _emulator_entries(self) -> Iterator[EnvVariable]:
        for name, value in self.toolchain.emulator_env.items():
            if name == "WINEDLLOVERRIDES" and self.toolchain.patches_c_library(self.profile):
                reason = "ASan can patch only Microsoft's C library, which sanrig puts beside each program"
                yield EnvVariable(name, f"{value};ucrtbase,vcruntime140=n,b", (reason,))
            else:
                yield EnvVariable(
                    name, value, ("runs Wine without messages or dialogs, in your prefix or sanrig's own",)
                )

    def _loader_entries(self, launch: Launch, inherited: Mapping[str, str]) -> Iterator[EnvVariable]:
        """Yield the variables for the loader. Lists are joined to what the process would otherwise get."""
        loader, current = self.loader, dict(inherited)
        entries = [
            EnvVariable(
                loader.preload, ":".join(self._preloads(launch)), ("the sanitizer's runtime must be loaded first",)
            ),
            *(self.python if launch.is_python else self.native),
            *(self.watched if launch.logs else ()),
            *self._needed_entries(),
            EnvVariable(loader.search, loader.separator.join(launch.library_path), (loader.search_reason,)),
        ]
        for entry in (entry for entry in entries if entry.name and entry.value):
            is_list = entry.name in ("PATH", "PYTHONPATH", loader.preload, loader.search)
            parts = [entry.value, current.get(entry.name) if is_list else None]
            if entry.name == loader.search and loader.user_wins:
                parts.reverse()
            current[entry.name] = loader.separator.join(filter(None, parts))
            yield entry._replace(value=current[entry.name])

    def _needed_entries(self) -> Iterator[EnvVariable]:
        for needs in self.needs:
            yield from (EnvVariable(name, value, (reason,)) for name, value, reason in needs.variables)
            if folder := needs.library_folder:
                yield EnvVariable(self.loader.search, folder.value, (folder.reason,))

    def _inherited(self, launch: Launch) -> dict[str, str]:
        merged = {**self.base, **self.profile.env, **dict(launch.given)}
        if self.toolchain.platform.variables_ignore_case and not self.toolchain.emulator:  # where Path and PATH are one
            merged = {name.upper(): value for name, value in merged.items()}
        return {name: value for name, value in merged.items() if value is not None}

    def _preloads(self, launch: Launch) -> list[str]:
        runtime = self.toolchain.runtime(self.profile.sanitizers)
        first = [runtime, self.toolchain.libraries.get("c++")] if launch.preload_everywhere and runtime else []
        return list(dict.fromkeys(filter(None, [*first, *launch.preload])))

    def _option_variables(self) -> dict[str, str]:
        return options.variables_read(self.profile, self.base)

    def _sanitizer_entries(self, launch: Launch) -> Iterator[EnvVariable]:
        variables = self._option_variables()
        theirs = {variable: self.user_options(variable, launch) for variable in variables.values()}
        suppresses = self.needs_names or self.suppression_files or any("suppressions" in o for o in theirs.values())
        needed = list(self._needed(launch, symbolize=bool(suppresses)))
        for sanitizer, variable in variables.items():
            layers = [
                *self._defaults(sanitizer),
                *(Option(name, value, "yours") for name, value in theirs[variable].items()),
                *self._suppressions(variable, launch),
                *needed,
            ]
            final = {option.name: option for option in layers}
            text = options.format_options({name: option.value for name, option in final.items()})
            yield EnvVariable(variable, text, tuple(f"{option.name}: {option.reason}" for option in final.values()))

    def _defaults(self, sanitizer: str) -> Iterator[Option]:
        yield from CHECKERS[sanitizer].options(self.setup)
        for needs in self.needs:
            yield from needs.options
        for name in (text.partition("=")[0] for text in self.built_in_options):
            if name in options.ESSENTIAL:
                yield Option(name, options.ESSENTIAL[name], "a binary's built-in options would blind the sanitizer")

    def _suppressions(self, variable: str, launch: Launch) -> Iterator[Option]:
        is_tests_own = "suppressions=" in (dict(launch.given).get(variable) or "")
        if variable in self.suppression_files and not is_tests_own:
            yield Option("suppressions", self.suppression_files[variable], "the rules of all your suppression files")

    def _needed(self, launch: Launch, symbolize: bool) -> Iterator[Option]:
        if self.symbolizer and (symbolize or not launch.logs):
            yield Option("external_symbolizer_path", self.symbolizer, "clang's runtime needs it for names")
        if launch.logs:
            path = "stderr" if launch.to_stderr else str(launch.logs / log_files.SANITIZER_LOG)
            yield Option("log_path", path, "a test can hide its output and its exit code, but not this log")
            yield Option("symbolize", str(int(symbolize)), "sanrig does it faster, unless suppressions need names")
            yield from options.READABLE
        if launch.announce:
            yield Option("verbosity", "1", "shows that a script started instrumented code")
        if self.toolchain.platform.refuses_detect_leaks:
            yield Option("detect_leaks", "0", "Windows has no LeakSanitizer, and ASan stops if it is asked for")
        elif self.has_leak_sanitizer and (not self.checks_leaks or self.turns_leaks_off(launch)):
            yield Option("detect_leaks", "0", "leak checks are off")
        elif self.has_leak_sanitizer and launch.preload_everywhere and self.leak_switches:
            yield Option("leak_check_at_exit", "0", "other programs' leaks are not the project's")
            yield Option("include_if_exists", str(self.leak_switches / "%b"), "on again for the project's programs")
        if launch.explain:
            yield Option("fast_unwind_on_malloc", "0", "sees through libraries that keep no frame pointers")
            yield Option("malloc_context_size", "255", "the longest stack that the runtime can keep")

    def _log_entries(self, launch: Launch) -> Iterator[EnvVariable]:
        if launch.explain:
            yield EnvVariable("SANRIG_KEEP_LOADED", "1", ("a library must still be loaded to be named in a report",))
        if launch.logs:
            if launch.to_stderr:
                yield EnvVariable("SANRIG_REPORTS_TO_STDERR", "1", ("a death test reads them there",))
            yield EnvVariable("SANRIG_LOGS", str(launch.logs), ("where this process logs",))
            if self.checks_leaks and not self.has_leak_sanitizer and not launch.is_python:
                reason = "with no LSan, a project's own allocator may log its leaks here"
                yield EnvVariable("SANRIG_LEAK_LOG", str(launch.logs / log_files.LEAK_LOG), (reason,))
