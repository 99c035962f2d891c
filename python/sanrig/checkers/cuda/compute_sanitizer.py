"""NVIDIA's compute-sanitizer. See "Command Line Options" and "Compilation Options" in its manual."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from sanrig.checkers.checker import GNU, LEAKS_OFF, MSVC_LIKE, Checker, Probe, Setup
from sanrig.checkers.cuda.log import failures_in, parse_memcheck, set_aside_in, used_cuda, warnings_in
from sanrig.checkers.logs.log_files import MEMCHECK_LOG, Logs, read_capped
from sanrig.core.errors import CannotVouch
from sanrig.core.kinds import FindingKind
from sanrig.core.model import Problem
from sanrig.core.process import Command, capture
from sanrig.core.profile import Profile
from sanrig.toolchain.table import Row, Stage

TOOL = "compute-sanitizer"
_INSTALL = "Install the CUDA toolkit, and put it on PATH or name it in CUDA_PATH."
# With no --error-exitcode, the exit code stays the test's own. Findings come from the log.
_OPTIONS = {
    "--tool": "memcheck",
    "--target-processes": "all",  # the test may be a script
    "--require-cuda-init": "no",  # a test need not use the GPU
    "--report-api-errors": "explicit",  # a double cudaFree shows only as one
    "--padding": "32",  # else an overflow can land in the next allocation
    "--strip-paths": "no",  # tells the project's files from others
    "--print-limit": "0",  # else it stops printing after 100 errors
    "--launch-timeout": "0",  # sanrig has its own time limit
    "--max-connections": "256",  # each worker takes a port
}


def _find(name: str, variables: Mapping[str, str]) -> str | None:
    """Find a tool on PATH, or in the toolkit that the user's variables or nvcc lead to."""
    nvcc = shutil.which(variables.get("CUDACXX", "nvcc"), path=variables.get("PATH"))
    homes = filter(None, [variables.get("CUDA_PATH"), variables.get("CUDA_HOME"), "/usr/local/cuda"])
    folders = [variables.get("PATH"), nvcc and str(Path(nvcc).resolve().parent), *(f"{home}/bin" for home in homes)]
    return shutil.which(name, path=os.pathsep.join(filter(None, folders)))


def _prefix(setup: Setup, logs: Path) -> tuple[str, ...]:
    log = str(logs / MEMCHECK_LOG).replace("%", "%%") + ".%p"
    options = _OPTIONS | {"--leak-check": "full" if setup.checks_leaks else "no", "--log-file": log}
    return (_find(TOOL, setup.variables) or TOOL, *(word for option in options.items() for word in option))


def _read_log(text: str, _path: Path) -> Logs:
    return Logs(
        tuple(parse_memcheck(text)),
        unchecked=tuple(warnings_in(text)),
        set_aside=tuple(set_aside_in(text)),
        problems=tuple(failures_in(text)),
    )


def _build_probe(setup: Setup, program: Path) -> tuple[str, ...]:
    nvcc = _find(setup.variables.get("CUDACXX", "nvcc"), setup.variables)
    if not nvcc:
        raise CannotVouch("nvcc was not found.", _INSTALL)
    host_compiler = setup.variables.get("CUDAHOSTCXX", setup.toolchain.cxx[0])
    return (nvcc, "-ccbin", host_compiler, str(Path(__file__).with_name("probe.cu")), "-o", str(program))


def _diagnose(setup: Setup, program: Path) -> Problem | None:
    output = capture(Command((str(program),), program.parent, {**setup.variables, **setup.profile.env})).stdout
    if reason := re.search(r"no GPU: (.*)", output):
        hint = "Run it where nvidia-smi lists a GPU. Without one, '-p asan --cuda' still checks the host's code."
        return Problem(f"There is no usable GPU, so no device code can be checked: {reason[1].strip()}.", hint)
    if not _find(TOOL, setup.variables):
        return Problem(f"{TOOL} was not found.", _INSTALL)
    return None


def _unchecked(setup: Setup) -> Iterator[str]:
    if not setup.checks_leaks:
        yield LEAKS_OFF
    yield "Uninitialized device memory and races between threads: only compute-sanitizer's memcheck runs."
    yield "Host code: compute-sanitizer sees only the GPU. '-p asan --cuda' checks the host."


def _verify_use(logs: Sequence[Path]) -> Problem | None:
    if any(used_cuda(read_capped(path)) for path in logs):
        return None
    hint = "The project may need an option to build its CUDA code: give it with -D, or as 'cuda-defines'."
    return Problem("No test used the GPU, so compute-sanitizer had nothing to check.", hint)


COMPUTE_SANITIZER = Checker(
    name=TOOL,
    title=TOOL,
    platforms={"linux": GNU, "windows": MSVC_LIKE},
    elsewhere="CUDA needs Linux, or Windows with MSVC.",
    profiles=(Profile("cuda-memcheck", tool=TOOL, cuda=True),),
    ends_process=False,
    probes=(Probe("device", FindingKind.INVALID_GLOBAL_WRITE, _build_probe, _diagnose),),
    log=MEMCHECK_LOG,
    read_log=_read_log,
    flags=(Row("linux", Stage.LINK, "-rdynamic", "compute-sanitizer names host functions by their exported symbols"),),
    inputs=("PATH", "CUDA_VISIBLE_DEVICES"),
    prefix=_prefix,
    unchecked=_unchecked,
    verify_use=_verify_use,
)
