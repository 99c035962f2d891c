"""Refuses a link that delay-loads a CUDA DLL. The launcher runs this, with the linker's arguments on stdin."""

import sys

from sanrig.core.binary import delay_load_refusal

if __name__ == "__main__":
    refusal = delay_load_refusal(sys.stdin.buffer.read().decode(errors="replace"))
    if refusal:
        hint = "Take that DLL out of /DELAYLOAD, and load the code that needs it as a plugin."
        sys.exit(f"sanrig: error: {refusal}\n{hint}")
