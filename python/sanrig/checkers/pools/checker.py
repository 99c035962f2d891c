"""The checker that `--pools` adds to ASan. It logs nothing: ASan reports the bugs, in stand-ins for the slots."""

from sanrig.checkers.checker import GNU, Built, Checker, Needs, Setup
from sanrig.checkers.logs.log_files import SANITIZER_LOG
from sanrig.checkers.options import Option
from sanrig.checkers.sanitizers import runtimes
from sanrig.core.errors import CannotVouch
from sanrig.toolchain.table import Row, Stage

_ELSEWHERE = "Use --pools on Linux on x86-64, with gcc or clang."


def _needs(setup: Setup, built: Built) -> Needs:
    if setup.toolchain.machine != "x86_64":
        raise CannotVouch(f"--pools does not work on {setup.toolchain.machine}.", _ELSEWHERE)
    return Needs(variables=(Option("SANRIG_POOLS", str(built.folder), "holds what is known of the pools"),))


POOLS = Checker(
    name="pools",
    title="pool checker",
    platforms={"linux": GNU},
    elsewhere=_ELSEWHERE,
    profiles=(),
    probes=(),
    log=SANITIZER_LOG,
    read_log=runtimes.read_log,
    flags=(
        Row("", Stage.COMPILE, "-fno-inline", "an allocator that is inlined cannot be watched"),
        # Past the driver, which would link a profiler for -pg.
        Row("gcc x86_64", Stage.COMPILE, "-Wp,-p -mfentry", "each function first calls sanrig's __fentry__"),
        Row("clang x86_64", Stage.COMPILE, "-Xclang -pg -mfentry", "each function first calls sanrig's __fentry__"),
        Row(
            "zeroes-registers x86_64",
            Stage.COMPILE,
            "-fzero-call-used-regs=all-gpr",
            "an address that is left in a register would look like a result",
        ),
        Row("gcc", Stage.COMPILE, "-fno-ipa-pure-const", "keeps the checks after a call that seems to free nothing"),
    ),
    linked=("pool_entry.c",),
    needs=_needs,
    slowdown=4,
)
