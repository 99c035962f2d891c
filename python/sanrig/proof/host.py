"""Compiles and runs a program with deliberate bugs, to prove that a profile can find them here."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from sanrig.build.injection.launchers import policy
from sanrig.build.own_code import copy_atomically
from sanrig.build.shared_cache import shared_folder
from sanrig.checkers import Checker, Probe, checkers_of, flag_set, lacking_checker
from sanrig.checkers.log_folder import Logs, log_files, read_logs
from sanrig.checkers.logs import runtime_errors
from sanrig.checkers.logs.runtime_errors import RuntimeFault
from sanrig.checkers.options import VARIABLES
from sanrig.core import files, owned
from sanrig.core.errors import CannotVouch
from sanrig.core.exits import Stop
from sanrig.core.frozen import frozen
from sanrig.core.kinds import FindingKind
from sanrig.core.model import Problem
from sanrig.core.platforms import HOST
from sanrig.core.process import Command, spawn, supervise
from sanrig.environment import Launch, RunEnv
from sanrig.proof.probe_program import SOURCE, build_probe, build_with, lacking_runtime

EMULATED_TIME_LIMIT = 180
OUTPUT_LIMIT = 1 << 16
_NO_RANDOM_ADDRESSES = 0x0040000  # personality(2)


@frozen
class Check:
    sanitizer: str  # the probe's name, or "compile"
    problem: Problem | None
    kind: FindingKind = FindingKind.UNSTATED  # of the deliberate bug


def problems_with(env: RunEnv, cache: Path, prebuilt: Path | None = None) -> list[Check]:
    """Run the probes, and return the checks that fail. A success is cached until the conditions change."""
    _start_emulator(env)
    if not (env.profile.checkers or env.toolchain.arch):
        return []
    key = files.digest(env.toolchain.identity, policy(flag_set(env.profile, env.toolchain)), _conditions(env))
    state = cache / f"probe-{env.profile.name}-{env.toolchain.label}.json"
    known = files.recall(state, key)
    if known is None:
        kept = _kept_program(env, cache)
        checks = run_checks(env, cache, prebuilt or (kept if kept and kept.is_file() else None))
        if failed := [check for check in checks if check.problem]:
            return failed
        if kept and not (prebuilt or kept.is_file()):
            copy_atomically(_program_in(cache, env), kept)
        known = {"fixed_addresses": _has_fixed_addresses()}
        files.remember(state, key, known)
    if known["fixed_addresses"]:
        fix_addresses()
    return []


def run_checks(env: RunEnv, cache: Path, prebuilt: Path | None = None) -> Iterator[Check]:
    program = _program_in(cache, env)
    folder = program.parent
    owned.discard(folder)
    files.write_text(folder / "switches" / "probe", "leak_check_at_exit=1\n")
    no_rules = folder / "none.supp"  # the user's rules could hide the deliberate bugs
    files.write_text(no_rules, "")
    suppressing = [name for name in VARIABLES.values() if "suppressions" in env.user_options(name, Launch())]
    env = replace(env, leak_switches=folder / "switches", suppression_files=dict.fromkeys(suppressing, str(no_rules)))
    if problem := _prepare(env, program, prebuilt):
        yield Check("compile", problem)
        return
    # With some kernels only one start in four goes wrong.
    if any(RuntimeFault.BAD_LAYOUT in _run(env, program, "none").faults for _ in range(_starts_to_try(env))):
        fix_addresses()
    for checker, probe in _probes(env):
        yield Check(probe.name, _try_probe(env, program, checker, probe), probe.kind)


def _program_in(cache: Path, env: RunEnv) -> Path:
    return files.plain_path(cache) / "probe" / f"probe{env.toolchain.platform.program_suffix}"


def _kept_program(env: RunEnv, cache: Path) -> Path | None:
    """Return the compiled probe's path in the cache that projects share. Each project still has to run it."""
    toolchain = env.toolchain
    if toolchain.is_cross or not toolchain.platform.runs_own_code or any(probe.build for _, probe in _probes(env)):
        return None
    inputs = [files.signature(path) for path in (str(SOURCE), *toolchain.libraries.values())]
    key = files.digest(toolchain.identity, toolchain.link_flags, policy(flag_set(env.profile, toolchain)), inputs)
    return shared_folder(cache) / "helpers" / f"{key}-probe"


def _probes(env: RunEnv) -> list[tuple[Checker, Probe]]:
    checks_leaks = env.checks_leaks and env.toolchain.platform.has_leak_sanitizer
    every = ((checker, probe) for checker in checkers_of(env.profile) for probe in checker.probes)
    return [(checker, probe) for checker, probe in every if probe.kind is not FindingKind.LEAK or checks_leaks]


def _prepare(env: RunEnv, program: Path, prebuilt: Path | None) -> Problem | None:
    profile, toolchain = env.profile, env.toolchain
    problem = lacking_checker(profile, toolchain.system, toolchain.family) or lacking_runtime(profile, toolchain)
    if problem:
        return problem
    if profile.checkers and toolchain.is_cross and not toolchain.emulator:
        message = f"This host cannot run programs for {toolchain.system}, so nothing shows that the sanitizer works."
        return Problem(message, "Set CMAKE_CROSSCOMPILING_EMULATOR in the toolchain file.")
    if not profile.checkers and not toolchain.arch and toolchain.is_cross:
        return None  # CMake has already built a program with this toolchain file
    try:
        _start_emulator(env)
        if toolchain.patches_c_library(profile):
            from sanrig.environment.dlls import stage_c_library

            stage_c_library(toolchain, program.parent)
        for _, probe in _probes(env):
            if probe.build:
                return build_with(probe.build(env.setup, program), program.parent)
    except CannotVouch as error:
        return Problem(error.message, error.hint)
    if prebuilt:  # from an archive, on a machine that may have no compiler
        shutil.copy2(prebuilt, program)
        return None
    return build_probe(profile, toolchain, program)


def _start_emulator(env: RunEnv) -> None:
    if env.toolchain.uses_wine:
        from sanrig.environment import wine

        wine.keep_running(env.toolchain)


def needs_preload(env: RunEnv) -> bool:
    """Return whether something is preloaded that ASan refuses to start behind. It accepts the libraries of a hunt."""
    preloaded = env.variables(Launch()).get(env.loader.preload, "").replace(":", " ").split()
    is_ordered = not preloaded or Path(preloaded[0]).name.startswith(("_sanrig_restart", "_sanrig_growth"))
    return not is_ordered and env.profile.finds_leaks


def fix_addresses() -> None:
    """Turn off address randomization, like `setarch -R`, for every process that sanrig starts from now on."""
    import ctypes

    personality = ctypes.CDLL(None).personality
    personality(personality(0xFFFFFFFF) | _NO_RANDOM_ADDRESSES)


def _has_fixed_addresses() -> bool:
    return bool(int(_read("/proc/self/personality") or "0", 16) & _NO_RANDOM_ADDRESSES)


def _starts_to_try(env: RunEnv) -> int:
    """Return how many starts it takes to see whether address randomization breaks the runtime.

    Only root may read the kernel's setting.
    """
    if env.toolchain.is_cross or not HOST.has_proc or env.profile.tool:
        return 0
    return 1 if int(_read("/proc/sys/vm/mmap_rnd_bits") or 32) <= 28 else 12


def _run(env: RunEnv, program: Path, bug: str) -> Logs:
    logs, emulator = program.parent / bug, env.toolchain.emulator
    owned.discard(logs)
    logs.mkdir()
    output, deadline = bytearray(), time.monotonic() + _time_limit(env)

    def should_stop() -> Stop | None:
        return Stop.TIMEOUT if time.monotonic() > deadline or len(output) > OUTPUT_LIMIT else None

    launch = Launch(logs, library_path=tuple(env.toolchain.dll_folders), preload_everywhere=needs_preload(env))
    command = Command((*env.command_prefix(logs), *emulator, str(program), bug), program.parent, env.variables(launch))
    supervise(spawn(command), output.extend, should_stop)
    (logs / "output.txt").write_bytes(output[:OUTPUT_LIMIT])
    return read_logs(log_files(logs), output[:OUTPUT_LIMIT].decode(errors="replace"))


def _time_limit(env: RunEnv) -> int:
    return EMULATED_TIME_LIMIT if env.toolchain.emulator else env.toolchain.platform.probe_seconds


def _try_probe(env: RunEnv, program: Path, checker: Checker, probe: Probe) -> Problem | None:
    try:
        logs = _run(env, program, probe.name)
    except FileNotFoundError:  # the tool
        logs = Logs()
    if any(report.kind == probe.kind for report in logs.reports):
        return None
    return probe.diagnose(env.setup, program) or _fault_in(logs) or _missed(env, checker, probe)


def _fault_in(logs: Logs) -> Problem | None:
    if known := runtime_errors.problems(logs.faults):
        return known[0]
    if RuntimeFault.OUT_OF_MEMORY in logs.faults:
        return runtime_errors.problems(frozenset({RuntimeFault.NO_SHADOW}))[0]
    return next(iter(logs.problems), None)


def _missed(env: RunEnv, checker: Checker, probe: Probe) -> Problem:
    inputs = checker.inputs or (*VARIABLES.values(), "LD_PRELOAD")
    suspects = [name for name in inputs if env.base.get(name) or name in env.profile.env]
    hint = "Try another compiler, with CC and CXX."
    if suspects:
        hint = f"Check {' and '.join(suspects)} in your environment."
    subject = checker.title if env.profile.tool else f"The {probe.name} sanitizer"
    return Problem(f"{subject} misses a deliberate {probe.kind} here, so it would miss yours.", hint)


def _conditions(env: RunEnv) -> list[object]:
    """Return, for the cache key, whatever can stop a sanitizer that worked a moment ago."""
    status = [line for line in _read("/proc/self/status").splitlines() if line.startswith(("Seccomp:", "CapEff"))]
    is_traced = "TracerPid:\t0" not in _read("/proc/self/status")
    limits = [
        line for line in _read("/proc/self/limits").splitlines() if line.split()[1] in ("address", "data", "stack")
    ]
    kernel = [
        _read(f"/proc/sys/{name}") for name in ("kernel/random/boot_id", "vm/overcommit_memory", "vm/mmap_rnd_bits")
    ]
    variables = [env.base.get(name) for name in (*VARIABLES.values(), "LD_PRELOAD", "LD_LIBRARY_PATH", "WINEPATH")]
    variables += env.toolchain.emulator_env.values()
    variables += [env.base.get(name) for checker in checkers_of(env.profile) for name in checker.inputs]
    runtimes = [files.signature(path) for path in env.toolchain.libraries.values()]
    return [HOST.name, status, is_traced, limits, kernel, variables, runtimes, env.profile.env, env.checks_leaks]


def _read(path: str) -> str:
    with suppress(OSError), open(path, "rb") as file:
        return os.fsdecode(file.read())
    return ""
