"""Reads the sanitizers' reports, as gcc's and clang's runtimes word them. One may break off anywhere."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from sanrig.core.kinds import FindingKind, StackKind
from sanrig.core.model import Frame, Leak, Stack
from sanrig.findings.reports import UNKNOWN_MODULE, EvidenceLevel, Report, distance_in

LINE_LIMIT = 4096
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
MSAN_HEADER = f"WARNING: MemorySanitizer: {FindingKind.UNINITIALIZED}"
_ERROR = re.compile(
    rf"==\d+==\s*(?:ERROR|(?={MSAN_HEADER})WARNING): \w+Sanitizer: (?P<text>.*)"
    r"|^WARNING: ThreadSanitizer: (?P<race>.*?) \(pid="
)
_LEAK = re.compile(r"^(Direct|Indirect) leak of (\d{1,20}) byte\(s\) in (\d{1,20}) object")
_UNDEFINED = re.compile(r"^(?P<place>.*?): runtime error: (?P<text>.*)")
_SUMMARY = re.compile(r"SUMMARY: (?P<tool>\w+)Sanitizer: (?P<kind>[\w-]+)[ :](?P<place>.*?)( in .*| in| )?$")
_FRAME = re.compile(r"^\s*#(?P<number>\d{1,9}) +(?:0x[0-9a-f]+ +)?(?P<rest>.*?)(?: \(BuildId: \w+\))?\s*$")
_IN_MODULE = re.compile(r"(?:^| )\((?P<module>(?:/|[A-Za-z]:\\).*|[^()]*)\+0x(?P<offset>[0-9a-f]{1,16})\)$")
_DARWIN_PROCESSOR = re.compile(r":(arm64e?|x86_64h?)$")
_SYMBOLIZED = re.compile(r"(?:in )?(?P<function>.*?) (?P<place>(?:/|[A-Za-z]:\\).*|\S+)$")
_PLACE = re.compile(r"(?P<file>.+?):(?P<line>\d{1,9})(?::\d+)?$")

# For a report that breaks off before its SUMMARY line names the kind.
_ASAN_KINDS = {
    "attempting double-free": "double-free",
    "attempting free on address": "bad-free",
    "attempting to call malloc_usable_size": "bad-malloc_usable_size",
    "requested allocation size": "allocation-size-too-big",
    "calloc parameters overflow": "calloc-overflow",
    "invalid alignment": "invalid-allocation-alignment",
}
_UBSAN_KINDS = {
    "signed integer overflow|negation of|division of": "signed-integer-overflow",
    "division by zero": "integer-divide-by-zero",
    "shift exponent": "invalid-shift-exponent",
    "left shift of": "invalid-shift-base",
    "misaligned address": "misaligned-pointer-use",
    "null pointer passed as argument": "invalid-null-argument",
    "null pointer of type": "null-pointer-use",
    "out of bounds for type": "out-of-bounds-index",
    "outside the range of representable values": "float-cast-overflow",
    "not a valid value for type '(bool|_Bool)'": "invalid-bool-load",
    "not a valid value for type": "invalid-enum-load",
    "insufficient space": "insufficient-object-size",
}
# By the heading above a stack.
_STACK_KINDS = {
    StackKind.FREED: re.compile(r"(?i)freed"),
    StackKind.ALLOCATED: re.compile(r"(?i)(previously )?allocated"),
    StackKind.VARIABLE: re.compile(r".*is located in stack"),
}
# These are not bugs in the code under test; `runtime_errors` reads them.
_NOT_A_BUG = re.compile(r"detected memory leaks|.*out of memory|specified RSS limit|failed to")


def parse(text: str) -> list[Report]:
    lines = [line[:LINE_LIMIT] for line in _COLOUR.sub("", text).splitlines()]
    return list(filter(None, map(_report, _sections(lines))))


def reconcile(reports: Sequence[Report]) -> list[Report]:
    """Join the two parts of a UBSan report.

    With gcc's ASan, the report goes to stderr and only its SUMMARY to the log.
    """
    kinds = {_place(r): r.kind for r in reports if r.evidence is EvidenceLevel.SUMMARY}
    whole = [r for r in reports if r.evidence is not EvidenceLevel.SUMMARY]
    described = {_place(r) for r in whole}
    return [
        *(replace(r, kind=kinds.get(_place(r), r.kind)) for r in whole),
        *(r for r in reports if r.evidence is EvidenceLevel.SUMMARY and _place(r) not in described),
    ]


def _place(report: Report) -> Stack | None:
    return next((stack for stack in report.stacks if stack.kind is StackKind.REPORTED), None)


def _sections(lines: list[str]) -> Iterator[list[str]]:
    """Split a log into sections. Each runs from a report's first line to its SUMMARY, or to the next report."""
    section: list[str] = []
    for line in lines:
        if _ERROR.search(line) or _LEAK.match(line) or ": runtime error: " in line:
            yield section
            section = [line]
        elif line.startswith("SUMMARY: "):
            if "UndefinedBehavior" in line and section and not _is_ubsan(section[0]):
                yield section
                section = []
            yield [*section, line]
            section = []
        elif section:
            section.append(line)
    yield section


def _is_ubsan(line: str) -> bool:
    return ": runtime error: " in line or "UndefinedBehavior" in line


def _report(section: list[str]) -> Report | None:
    if not section:
        return None
    closing = _SUMMARY.match(section[-1])
    if leak := _LEAK.match(section[0]):
        stack = Stack.of(StackKind.ALLOCATED, next((stack.frames for stack in _stacks(section)), ()))
        evidence = EvidenceLevel.CERTAIN if leak[1] == "Direct" else EvidenceLevel.INDIRECT
        return Report(FindingKind.LEAK, "", (stack,), Leak(int(leak[2]), int(leak[3])), evidence)
    if error := _ERROR.search(section[0]):
        return _error(error, section, closing["kind"] if closing else "")
    if undefined := _UNDEFINED.match(section[0]):
        return _undefined(undefined, section, closing["kind"] if closing else "")
    if closing and closing["tool"] == "UndefinedBehavior":
        text = "the test hid the rest of this report"
        return Report(
            FindingKind(closing["kind"]), text, _reported_at(closing["place"]), evidence=EvidenceLevel.SUMMARY
        )
    return None


def _error(header: re.Match[str], section: list[str], kind: str) -> Report | None:
    stacks = tuple(_stacks(section))
    if header["race"] is not None:
        kind = re.sub(r"\W+", "-", re.sub(r" \(.*", "", header["race"])) or "unknown"
        return Report(FindingKind(kind), "; ".join(stack.title for stack in stacks[:2]) or header["race"], stacks)
    text = header["text"]
    if text.startswith(FindingKind.LIBRARY_ASSERTION):
        # From `inside/native/linked/assertions.c`; libc++ starts with its own header's line
        return Report(FindingKind.LIBRARY_ASSERTION, re.sub(r"^[\w-]+: (.*?:\d+: )?", "", text), stacks)
    if text.startswith(FindingKind.UNINITIALIZED):
        return Report(FindingKind.UNINITIALIZED, "The outcome depends on a value that was never initialized", stacks)
    if _NOT_A_BUG.match(text):
        return None
    guess = next((name for start, name in _ASAN_KINDS.items() if text.startswith(start)), re.split(r"[ :]", text)[0])
    summary = _describe(text, section)
    return Report(FindingKind(kind or guess or "unknown"), summary, stacks, distance=distance_in(summary))


def _describe(header: str, section: list[str]) -> str:
    body = "\n".join(section[:400])
    patterns = (
        r"^((?:READ|WRITE) of size \d+)",
        r"is located (\d+ bytes .*?(?:-byte region|global variable '.*?'))",
        r"('[^'\n]*')(?: \(line \d+\))? <== Memory access",
        r"The signal is caused by an? (\w+ memory access)",
        r"Hint: (address points to the zero page)",
    )
    matches = (re.search(pattern, body, re.MULTILINE) for pattern in patterns)
    facts = [match[1] for match in matches if match]
    return ", ".join(facts) or _without_addresses(header)


def _undefined(header: re.Match[str], section: list[str], kind: str) -> Report | None:
    place = _reported_at(header["place"])
    if not place and header["place"] != "<unknown>":
        return None  # some other program's message
    guess = next((name for words, name in _UBSAN_KINDS.items() if re.search(words, header["text"])), None)
    stack = [Stack("reached through", stack.frames) for stack in _stacks(section)][:1]
    return Report(FindingKind(kind or guess or "undefined-behavior"), header["text"], (*stack, *place))


def _reported_at(place: str) -> tuple[Stack, ...]:
    match = _PLACE.match(place)
    if not match:
        return ()
    frame = Frame(file=match["file"], line=int(match["line"]))
    return (Stack.of(StackKind.REPORTED, (frame,)),)


def _stacks(section: list[str]) -> Iterator[Stack]:
    title, heading = "", ""
    frames: list[Frame] = []
    for line in section[1:]:
        if match := _FRAME.match(line):
            if int(match["number"]) == 0 or not frames:
                if frames:
                    yield _stack(title, frames)
                title, heading, frames = heading, "", []
            frames.append(_frame(match["rest"]))
        elif line.strip() and not line.startswith("=="):
            heading = _without_addresses(line)
    if frames:
        yield _stack(title, frames)


def _stack(heading: str, frames: list[Frame]) -> Stack:
    kinds = (kind for kind, pattern in _STACK_KINDS.items() if pattern.match(heading))
    return Stack(heading, tuple(frames), next(kinds, StackKind.OTHER))


def _frame(text: str) -> Frame:
    module, offset = "", 0
    if address := _IN_MODULE.search(text):
        module = address["module"]
        offset = int(address["offset"], 16)
        text = text[: address.start()]
        module = _DARWIN_PROCESSOR.sub("", module)
    if module == "<null>" or UNKNOWN_MODULE in text:
        return Frame(UNKNOWN_MODULE)
    named = _SYMBOLIZED.match(text)
    place = _PLACE.match(named["place"]) if named else None
    if named and place:
        return Frame(module, offset, named["function"], place["file"], int(place["line"]))
    return Frame(module, offset, text.removeprefix("in ").replace("<null>", "").strip())


def _without_addresses(line: str) -> str:
    """Remove addresses, which differ in every run and tell a reader nothing."""
    line = re.sub(r"\s*\(?\b(?:(?:at|on|at pc|pc|bp|sp|address) +)*0x[0-9a-f]+\)?| \(tid=\d+.*?\)| T\d+\)$", "", line)
    return re.sub(r"( here)?:$", "", line.strip())
