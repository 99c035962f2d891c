"""Ends process trees on Windows, which has no signals to send to a group. See "Job Objects" in Microsoft's manual.

Each child starts inside a job that its descendants cannot leave. Closing the job ends them all, and Windows closes it
when sanrig dies.
"""

import ctypes
import subprocess
import sys
from ctypes import c_int64, c_size_t, c_uint32, c_void_p

assert sys.platform == "win32"

_CREATE_SUSPENDED = 0x4
# Its own group keeps Ctrl-C away from the child. It is suspended until it is in its job, so that nothing escapes.
CREATION_FLAGS = subprocess.CREATE_NEW_PROCESS_GROUP | _CREATE_SUSPENDED
_EXTENDED_LIMIT_INFORMATION = 9
_KILL_ON_JOB_CLOSE = 0x2000
_TERMINATE_SET_QUOTA_RESUME = 0x1 | 0x100 | 0x800
_NO_ERROR_DIALOGS = 0x1 | 0x2 | 0x8000

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateJobObjectW.restype = _kernel.OpenProcess.restype = c_void_p
# Children inherit this. A dialog about a crash or a missing DLL would wait for a click until the time limit.
_kernel.SetErrorMode(_NO_ERROR_DIALOGS)
_jobs: dict[str, c_void_p] = {}


class _Limits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION"""

    _fields_ = (
        ("time_limits", c_int64 * 2),
        ("flags", c_uint32),
        ("working_set", c_size_t * 2),
        ("process_limit", c_uint32),
        ("affinity", c_size_t),
        ("classes", c_uint32 * 2),
        ("io_counters", c_int64 * 6),
        ("memory", c_size_t * 4),
    )


def confine(process: subprocess.Popen[bytes], mark: str) -> None:
    """Put a suspended process into a new job, and let it run."""
    job = _jobs[mark] = c_void_p(_kernel.CreateJobObjectW(None, None))
    handle = c_void_p(_kernel.OpenProcess(_TERMINATE_SET_QUOTA_RESUME, False, process.pid))
    limits = _Limits(flags=_KILL_ON_JOB_CLOSE)
    try:
        _check(
            _kernel.SetInformationJobObject(
                job, _EXTENDED_LIMIT_INFORMATION, ctypes.byref(limits), ctypes.sizeof(limits)
            )
        )
        _check(_kernel.AssignProcessToJobObject(job, handle))
        _check(ctypes.WinDLL("ntdll").NtResumeProcess(handle) == 0)
    except OSError:
        process.kill()
        raise
    finally:
        _kernel.CloseHandle(handle)


def _check(succeeded: int) -> None:
    if not succeeded:
        raise ctypes.WinError(ctypes.get_last_error())


def kill(mark: str) -> None:
    if job := _jobs.pop(mark, None):
        _kernel.TerminateJobObject(job, 1)
        _kernel.CloseHandle(job)


def kill_all() -> None:
    for mark in list(_jobs):
        kill(mark)
