"""Reads the log of NVIDIA's compute-sanitizer. See "Understanding Memcheck Errors" in its manual."""

import re
from collections.abc import Iterator
from dataclasses import replace

from sanrig.core.kinds import FindingKind, SetAsideKind, StackKind
from sanrig.core.model import Frame, Leak, Problem, SetAside, Stack
from sanrig.findings.reports import Report, distance_in

# A heading, then indented lines. A host frame's module may follow on a line of its own.
_MESSAGE = re.compile(r"(?m)^={9} {1,2}(\S.*)((?:\n={9} {3,}\S.*)*)")
_FAILURE = re.compile(r"(Error|Fatal): |Internal Sanitizer Error")
_NO_CUDA = "terminated before first instrumented API call"
_WARNING = re.compile(r"(Malloc/Free |Internal Sanitizer )?Warning")
_FAILED_CALL = re.compile(r"Program hit (\w+) .* call to (\w+)")
# By the error and the call. Any other failure may be one that the program expects and handles.
_BAD_CALLS = {
    FindingKind.BAD_FREE: re.compile(
        r"(cudaErrorInvalid(Value|DevicePointer)|CUDA_ERROR_INVALID_VALUE) cu(da|Mem)Free.*"
    ),
    FindingKind.INVALID_COPY: re.compile(r"(cudaErrorInvalidValue|CUDA_ERROR_INVALID_VALUE) cu(da)?Mem(cpy|set).*"),
    FindingKind.DEVICE_FAULT: re.compile(
        r"(?i)cuda_?error_?(illegal|misaligned|launch_?fail|hardware|invalid_?pc|assert).*"
    ),
}
_AFTER_AN_ERROR = "Device memory was left allocated after an error on the device, which makes every cudaFree fail."
_LEAK = re.compile(r"Leaked ([\d,]{1,26}) bytes")
_KIND = re.compile(r"(?:Malloc/Free \w+ encountered ?: )?(.*?)(?: of size .*|[.:(].*|\d.*)?")
_DEVICE_FRAME = re.compile(r"(?:at |Device Frame: ?)(.*?)(?:[+:]?0x[0-9a-f]+)?(?: in (.+):(\d{1,9}))?")
# Up to CUDA 11: "at 0x270 in /x.cu:9:fill(int *)", and "Device Frame:/x.cu:4:sum(int *) [0x30]".
_OLD_DEVICE_FRAME = re.compile(
    r"(?:at 0x[0-9a-f]+ in |Device Frame: ?(?=/|[A-Za-z]:[\\/]))(?:(.+?):(\d{1,9}):)?(.+?)(?: \[0x[0-9a-f]+\])?"
)
_HOST_FRAME = re.compile(r"Host Frame: ?(.*?)(?: in (.+):(\d{1,9}))? ?\[0x([0-9a-f]+)\](?: in (.+))?")
_ERRORS = re.compile(r"ERROR SUMMARY: ([\d,]+) error")


def parse_memcheck(log: str) -> list[Report]:
    """Parse the reports in a log. A kind of error that is new to sanrig still counts, since it has a stack."""
    reports = _all_reports(log)
    if fatal := [report for report in reports if _ends_context(report)]:
        # Each later call fails with the same error. That says something only if the tool did not see the cause.
        causes = [report for report in fatal if report.kind is not FindingKind.DEVICE_FAULT] or fatal[:1]
        return [report for report in reports if report in causes or not (report.leak or _ends_context(report))]
    return reports


def set_aside_in(log: str) -> list[SetAside]:
    calls = (_FAILED_CALL.match(heading) for heading, _ in _messages(log) if not _bad_call(heading))
    reasons = dict.fromkeys(f"{call[2]} returned {call[1]}, which the program may expect." for call in calls if call)
    reports = _all_reports(log)
    has_stranded = any(map(_ends_context, reports)) and any(report.leak for report in reports)
    stranded = [SetAside(SetAsideKind.AFTER_DEVICE_ERROR, _AFTER_AN_ERROR)] if has_stranded else []
    return [*(SetAside(SetAsideKind.CUDA_API_ERROR, reason) for reason in reasons), *stranded]


def failures_in(log: str) -> list[Problem]:
    """Return a problem for each sign that the tool did not do its work. It can exit with 0 all the same."""
    texts = [heading for heading, _ in _messages(log) if _FAILURE.match(heading) and _NO_CUDA not in heading]
    count = _ERRORS.search(log)
    failed_calls = sum(1 for heading, _ in _messages(log) if _FAILED_CALL.match(heading) and not _bad_call(heading))
    if (
        not texts
        and count
        and count[1] not in ("0", str(failed_calls), f"{failed_calls:,}")
        and not parse_memcheck(log)
    ):
        texts = [f"{count[0]}(s), in a form that sanrig cannot read"]
    hint = "See the memcheck log beside the test's output. If the process crashed on the host, -p asan finds out why."
    return [Problem(f"compute-sanitizer did not check a process to its end: {text}", hint) for text in texts]


def warnings_in(log: str) -> list[str]:
    return [f"compute-sanitizer says: {heading}" for heading, _ in _messages(log) if "Warning" in heading]


def used_cuda(log: str) -> bool:
    return bool(_ERRORS.search(log)) and _NO_CUDA not in log


def _messages(log: str) -> Iterator[tuple[str, list[str]]]:
    for heading, body in _MESSAGE.findall(log.replace("\r\n", "\n")):
        yield heading.strip(), [line.lstrip("= ").strip() for line in re.sub(r"\n=+ +in ", " in ", body).split("\n")]


def _all_reports(log: str) -> list[Report]:
    reports = (_report(heading, lines) for heading, lines in _messages(log) if _may_be_bug(heading))
    return [report for report in reports if report.leak or report.stacks]


def _may_be_bug(heading: str) -> bool:
    if _FAILED_CALL.match(heading):
        return bool(_bad_call(heading))
    return not (_FAILURE.match(heading) or _WARNING.match(heading))


def _bad_call(heading: str) -> FindingKind | None:
    """Return the kind of bug, if this is a failed call that shows one."""
    call = _FAILED_CALL.match(heading)
    return next((kind for kind, rule in _BAD_CALLS.items() if call and rule.fullmatch(f"{call[1]} {call[2]}")), None)


def _ends_context(report: Report) -> bool:
    return not report.leak and report.kind not in (FindingKind.BAD_FREE, FindingKind.INVALID_COPY)


def _report(heading: str, lines: list[str]) -> Report:
    device = tuple(filter(None, map(_device_frame, lines)))
    host = tuple(_host_frame(match) for match in map(_HOST_FRAME.fullmatch, lines) if match)
    if kind := _bad_call(heading):
        return Report(kind, heading.removeprefix("Program hit "), (Stack("called at", host),))
    if leak := _LEAK.match(heading):
        stacks = tuple(Stack.of(StackKind.ALLOCATED, frames) for frames in (device, host) if frames)
        return Report(FindingKind.LEAK, "", stacks, Leak(int(leak[1].replace(",", "") or 0), 1))
    details = (line for line in lines if line.startswith(("by thread", "Address", "Access", "and is")))
    summary = ", ".join([heading, *details])
    stacks = tuple(stack for stack in (Stack("on the device", device), Stack("launched at", host)) if stack.frames)
    return Report(FindingKind(_kind(heading)), summary, stacks, distance=distance_in(summary))


def _kind(heading: str) -> str:
    """Name a kind: `invalid-global-write` for "Invalid __global__ write of size 4 bytes"."""
    words = _KIND.fullmatch(heading)
    return "-".join(re.findall(r"[a-z]+", words[1].lower() if words else "")[:4]) or "device-error"


def _device_frame(line: str) -> Frame | None:
    new, old = _DEVICE_FRAME.fullmatch(line), _OLD_DEVICE_FRAME.fullmatch(line)
    if old and not (new and new[2]):
        return Frame(function=old[3], file=old[1] or "", line=int(old[2] or 0))
    return _frame(new) if new else None


def _frame(match: re.Match[str]) -> Frame:
    return Frame(function=match[1].strip(), file=match[2] or "", line=int(match[3] or 0))


def _host_frame(match: re.Match[str]) -> Frame:
    call = max(int(match[4], 16) - 1, 0)  # the return address may already belong to the next line
    return replace(_frame(match), module=match[5] or "", offset=call)
