"""CUDA's DLLs, and why none of them may be delay-loaded."""

import re
from pathlib import PureWindowsPath

DELAY_LOAD_REASON = (
    "Delay loading makes thread_local destructors run after CUDA has cleaned up, which crashes the program at exit."
)

# A family name, then the word size and version (cudart64_12, cudnn_ops64_9, nvinfer_10), or nothing (nvcuda).
# Requiring one of the two keeps other projects' cuda_helpers.dll and curandom.dll out.
_CUDA_DLL = re.compile(
    r"""(?: cudart | cublas(?:lt)? | cudnn(?:_[a-z_]+?)? | cufftw? | curand | cusolver(?:mg)? | cusparse(?:lt)?
          | cutensor(?:mg)? | cudss | cupti | cuinj | cufile | nccl | npp(?:c|s|i[a-z]{0,3}) | nvblas | nvcuda
          | nvcuvid | nvfatbin | nvjitlink | nvjpeg(?:2k)? | nvrtc(?:-builtins)? | nvtoolsext | nvvm
          | nvinfer(?:_[a-z_]+?)? | nvonnxparser )
        (?: _?\d[\d_.]* (?:\.alt)? )?
        (?: -[0-9a-f]{8,} )?  # the hash that delvewheel adds to a vendored DLL
        (?: \.dll )?""",
    re.IGNORECASE | re.VERBOSE,
)
_DELAY_LOAD = re.compile(r"""(?:^|[\s,:"'])(?:/|--?)delayload[:=,]\s*("[^"]*"|[^\s,"']+)""", re.IGNORECASE)


def is_cuda_dll(name: str) -> bool:
    return _CUDA_DLL.fullmatch(PureWindowsPath(name).name) is not None


def delay_load_refusal(argument: str) -> str | None:
    """Say why a linker argument must be refused. Return None unless it delay-loads a CUDA DLL.

    Knows link.exe's `/DELAYLOAD:x` and lld's `--delayload=x`, also inside `-Wl,` and CMake's `LINKER:`.
    """
    for quoted in _DELAY_LOAD.findall(argument):
        name = quoted.strip('"')
        if is_cuda_dll(name):
            return f"{name} must not be delay-loaded. {DELAY_LOAD_REASON}"
    return None
