"""compute-sanitizer's log, in the forms that NVIDIA's manual shows and that CUDA 13 writes."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sanrig.checkers.cuda.log import failures_in, parse_memcheck, set_aside_in, used_cuda, warnings_in
from sanrig.core.errors import UsageError
from sanrig.core.model import Frame, Leak
from sanrig.settings import resolve_profile
from sanrig.settings.schema import ProfileSettings

THREAD = "    by thread (3,0,0) in block (1,0,0)"


def log(*lines):
    return "".join(f"========= {line}\n" for line in ("COMPUTE-SANITIZER", *lines))


def test_an_access_has_a_device_stack_and_a_host_stack():
    text = log(
        "Invalid __global__ read of size 8 bytes",
        "    at T1 pick<double>(const T1 *, int)+0xb0 in /my src/pick.cuh:9",
        THREAD,
        "    Access to 0x7f00000040 is out of bounds",
        "    and is 1 bytes after the nearest allocation at 0x7f00000000 of size 64 bytes",
        "        Device Frame: sum(double *)+0x30 in /my src/sum.cu:4",
        "    Saved host backtrace up to driver entry point at kernel launch time",
        "        Host Frame: launch() in /my src/sum.cu:20 [0xab51] in /build/app",
        "        Host Frame:  [0x1001] in /build/app",
        "    Host Frame:main [0x2001]",
        "               in /build/app",
        "",
        "ERROR SUMMARY: 1 error",
    )
    (report,) = parse_memcheck(text)
    device, host = report.stacks
    assert report.kind == "invalid-global-read"
    assert "by thread (3,0,0)" in report.summary and "1 bytes after" in report.summary
    assert device.frames == (
        Frame(function="T1 pick<double>(const T1 *, int)", file="/my src/pick.cuh", line=9),
        Frame(function="sum(double *)", file="/my src/sum.cu", line=4),
    )
    assert host.frames == (
        Frame("/build/app", 0xAB50, "launch()", "/my src/sum.cu", 20),
        Frame("/build/app", 0x1000),
        Frame("/build/app", 0x2000, "main"),
    )
    assert parse_memcheck(text.replace("\n", "\r\n")) == [report]
    assert used_cuda(text) and not failures_in(text)


@pytest.mark.parametrize(
    ("line", "frame"),
    [
        ("at 0x270 in /my src/x.cu:9:ns::fill(int *)", Frame(function="ns::fill(int *)", file="/my src/x.cu", line=9)),
        ("at 0x270 in C:/x.cu:9:fill(int *)", Frame(function="fill(int *)", file="C:/x.cu", line=9)),
        ("at 0x270 in fill(int *)", Frame(function="fill(int *)")),
        ("Device Frame:/x.cu:4:sum(int *) [0x30]", Frame(function="sum(int *)", file="/x.cu", line=4)),
    ],
)
def test_the_frames_of_cuda_11_keep_their_lines(line, frame):
    (report,) = parse_memcheck(log("Invalid __global__ write of size 4 bytes", f"    {line}", THREAD))
    assert report.stacks[0].frames == (frame,)


@pytest.mark.parametrize(
    ("heading", "kind"),
    [
        ("Invalid __shared__ write of size 4 bytes", "invalid-shared-write"),
        ("Malloc/Free error encountered : Double free", "double-free"),
        ("Malloc/Free Error encountered : Invalid pointer to free", "invalid-pointer-to-free"),
        ("Stack overflow", "stack-overflow"),
        ("Tensor Memory column 8 is not allocated", "tensor-memory-column"),
    ],
)
def test_the_kind_is_the_tools_own_name(heading, kind):
    assert [report.kind for report in parse_memcheck(log(heading, "    at 0x79d8", THREAD))] == [kind]


def test_a_leak_has_its_size():
    text = log(
        "Leaked 2,048 bytes at 0x7f00000000",
        "        Host Frame: main [0x11] in /build/app",
        "Leaked 16 bytes at 0x7f00001000 on the device heap",
        "LEAK SUMMARY: 2064 bytes leaked in 2 allocations",
    )
    assert [report.leak for report in parse_memcheck(text)] == [Leak(2048, 1), Leak(16, 1)]


@pytest.mark.parametrize(
    "lines",
    [
        ["Internal Sanitizer Error: a launch was not tracked", "    Host Frame: main [0x11] in app"],
        ["Error: process didn't terminate successfully"],
        ["Something with no stack", "ERROR SUMMARY: 2 errors"],
    ],
)
def test_a_check_that_broke_off_is_a_problem_and_no_finding(lines):
    assert len(failures_in(log(*lines))) == 1
    assert not parse_memcheck(log(*lines))


def test_a_warning_is_listed_and_not_judged():
    text = log("Malloc/Free Warning encountered : Device-side malloc failed", "    at 0x10", THREAD)
    assert not parse_memcheck(text) and not failures_in(text)
    assert "malloc failed" in warnings_in(text)[0]


def failed_call(error, call):
    heading = f'Program hit {error} (error 1) due to "a reason" on CUDA API call to {call}.'
    return heading, "        Host Frame: main [0x11] in /build/app"


@pytest.mark.parametrize(
    ("error", "call", "kinds"),
    [
        ("cudaErrorInvalidValue", "cudaFree", ["bad-free"]),
        ("cudaErrorInvalidValue", "cudaMemcpy", ["invalid-copy"]),
        ("cudaErrorIllegalAddress", "cudaDeviceSynchronize", ["device-fault"]),
        ("cudaErrorMemoryAllocation", "cudaMalloc", []),
    ],
)
def test_a_failed_call_is_a_finding_or_is_set_aside(error, call, kinds):
    text = log(*failed_call(error, call), "ERROR SUMMARY: 1 error")
    assert [report.kind for report in parse_memcheck(text)] == kinds
    assert len(set_aside_in(text)) == 1 - len(kinds)
    assert not failures_in(text)


def test_a_failed_call_hides_no_unreadable_error():
    lines = (*failed_call("cudaErrorMemoryAllocation", "cudaMalloc"), "Something new", "ERROR SUMMARY: 2 errors")
    assert len(failures_in(log(*lines))) == 1


def test_what_follows_from_an_error_on_the_device_is_no_second_finding():
    error = ("Invalid __global__ write of size 4 bytes", "    at fill(int *)+0x40 in /x.cu:6")
    leak = ("Leaked 16 bytes at 0x7f00000000", "        Host Frame: main [0x11] in /build/app")
    text = log(*error, *failed_call("cudaErrorLaunchFailure", "cudaFree"), *leak)
    assert [report.kind for report in parse_memcheck(text)] == ["invalid-global-write"]
    assert [entry.kind for entry in set_aside_in(text)] == ["after-device-error"]


def test_a_process_may_leave_the_gpu_alone():
    text = log("Target application terminated before first instrumented API call")
    assert not used_cuda(text) and not failures_in(text)


@given(st.lists(st.sampled_from(["\n========= ", "    ", "at ", "Host Frame:", "Leaked ", ",", "[0x1]", " in ", ":7"])))
def test_any_log_can_be_read(pieces):
    assert all(report.kind for report in parse_memcheck("".join(pieces)))


def test_it_does_not_combine_with_a_host_sanitizer():
    with pytest.raises(UsageError, match="combines compute-sanitizer with the address"):
        resolve_profile("both", {"both": ProfileSettings(inherits="cuda-memcheck", sanitizers=("address",))})
