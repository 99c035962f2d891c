"""Tells from the end of a Windows test process whether it crashed, or never started for lack of a DLL."""

from collections.abc import Mapping
from dataclasses import replace

from sanrig.core import windows_codes
from sanrig.core.model import Problem
from sanrig.engine.attempt import Attempt
from sanrig.environment.dlls import missing_dlls, search_path
from sanrig.execute.context import RunContext
from sanrig.proof.instrumentation import program_of

_HINT = "Put its folder on PATH (WINEPATH under Wine), or have the build copy it beside the program."


def with_exception(attempt: Attempt, context: RunContext, env: Mapping[str, str]) -> Attempt:
    toolchain, code, lost = context.build.toolchain, attempt.exit.code, windows_codes.DLL_NOT_FOUND
    program = program_of(attempt.suite, context.build)
    if program and code == (lost & 0xFF if toolchain.emulator else lost):
        missing = missing_dlls(program.path, search_path(program.path, attempt.suite.cwd, env, toolchain))
        text = "; ".join(f"{name}, which {importer} needs, was not found" for name, importer in missing)
        if text:
            context.emit(Problem(f"{program.path.name} cannot start (0x{lost:08X}): {text}.", _HINT))
            return replace(attempt, start_error=f"cannot start: {text}")
    if toolchain.uses_wine:
        return replace(attempt, exit=replace(attempt.exit, code=windows_codes.under_wine(code, attempt.output)))
    return attempt
