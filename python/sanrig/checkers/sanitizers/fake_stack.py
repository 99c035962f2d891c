"""Works around gcc's bug 110027, which makes correct AVX-512 code crash under ASan.

ASan finds a use after return by moving local variables to a fake stack, which older gccs align to only 32 bytes.
"""

from sanrig.checkers.checker import Built, Needs, Setup
from sanrig.checkers.options import Option

_FIXED_IN_GCC = 14


def needs_for_avx512(setup: Setup, built: Built) -> Needs:
    toolchain = setup.toolchain
    if not built.has_avx512 or toolchain.family != "gcc" or int(toolchain.version.split(".")[0]) >= _FIXED_IN_GCC:
        return Needs()
    reason = "this gcc's check makes correct AVX-512 code crash"
    return Needs(
        options=(Option("detect_stack_use_after_return", "0", reason),),
        unchecked=(f"Uses of local variables after their function has returned: {reason}. Use gcc 14 or clang.",),
    )
