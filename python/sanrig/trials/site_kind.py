"""What the mechanism of trials has to know about a kind of site, and how its library gets into a test's processes."""

from collections.abc import Mapping
from pathlib import Path

from sanrig.build.own_code import LIBRARY, OwnCode, compile_own
from sanrig.build.result import Build
from sanrig.core.frozen import frozen
from sanrig.core.model import Problem
from sanrig.core.profile import Profile
from sanrig.execute.context import RunContext

LIBRARY_PREFIX = "_sanrig_trials_"
_FLAGS = (
    *(*LIBRARY, "-O1", "-w", "-D_GNU_SOURCE", "-U_FORTIFY_SOURCE", "-fvisibility=hidden"),
    "-fexceptions",  # std::bad_alloc passes through it
    "-fno-builtin",  # or the compiler would turn its loops into calls that ASan checks
    *("-fno-omit-frame-pointer", "-fno-optimize-sibling-calls"),
    "-Wl,-z,now",  # the loader's lazy binding would leave the registers' contents on the stack
    "-ldl",
)
_COMES_FIRST = "verify_asan_link_order=0"  # the library has to come before ASan, and passes every call on


@frozen
class SiteKind:
    folder: str  # of its C code, in `inside/trials/`
    option: str
    budget_option: str
    noun: str  # for one site
    activity: str  # starts a sentence
    sanitizers: tuple[str, ...]  # it needs one of them
    asan_options: tuple[str, ...] = ()

    def can_run(self, context: RunContext) -> bool:
        """Return whether this build can have such trials, and report the reason if not."""
        toolchain, wanted = context.build.toolchain, f"the {' or '.join(self.sanitizers)} sanitizer"
        hint = "Use it with -p asan, on Linux."
        if not self._fits(context.build.profile) and any(map(self._fits, context.request.profiles)):
            context.unchecked(f"{self.activity}, which is left to the profiles with {wanted}.")
        elif not toolchain.platform.runs_own_code or toolchain.machine != "x86_64":
            context.emit(Problem(f"{self.option} cannot run: it needs Linux on x86-64.", hint))
        elif not self._fits(context.build.profile):
            context.emit(Problem(f"{self.option} cannot run: it needs a profile with {wanted}.", hint))
        else:
            return True
        return False

    def compile_library(self, build: Build) -> Path:
        name, shared = f"{LIBRARY_PREFIX}{self.folder}.so", "trials/*.c"
        # A compiler without C++ has built no code that throws.
        c_only = OwnCode(name, (shared, f"trials/{self.folder}/*.c"), _FLAGS)
        whole = OwnCode(name, (shared, f"trials/{self.folder}/*.c*"), _FLAGS, fallback=c_only)
        return compile_own(build.tree, build.toolchain, whole)

    def with_library(self, variables: Mapping[str, str], library: Path, plan: Path, is_python: bool) -> dict[str, str]:
        """Add the library to a process's variables. A Python restarts with SANRIG_PRELOAD_FIRST before the runtime."""
        changes = {
            "SANRIG_TRIALS": str(plan),
            "SANRIG_PRELOAD_FIRST": str(library),
            "ASAN_OPTIONS": ":".join([variables.get("ASAN_OPTIONS", ""), _COMES_FIRST, *self.asan_options]),
            "OPENBLAS_NUM_THREADS": "1",  # numpy's idle threads would rule out forking
        }
        if not is_python:
            changes["LD_PRELOAD"] = ":".join(filter(None, [str(library), variables.get("LD_PRELOAD")]))
        return {**variables, **changes}

    def _fits(self, profile: Profile) -> bool:
        return any(name in profile.sanitizers for name in self.sanitizers)
