"""Follows the XML that Catch2 and doctest print as they run. It is read by the line, since a crash cuts it short."""

import re
from html import unescape

from sanrig.core.model import Status
from sanrig.frameworks.suite import Finished, Message, Signal, Started

MOST_LINES = 200
_CASE = re.compile(r'<TestCase name="([^"]*)"(.*)')
_RESULT = re.compile(r"<OverallResult(?:sAsserts)? (.*)")
_ROOT = re.compile(r"<(doctest|Catch|Catch2TestRun) ")
_ATTRIBUTE = re.compile(r'(\w+)="([^"]*)"')
_TAG = re.compile(r"<(/?)(\w+)([^<>]*)>")


class XmlReader:
    def __init__(self) -> None:
        self._name: str | None = None
        self._status = Status.FAILED
        self._lines: list[str] = []

    def __call__(self, line: str) -> Signal | None:
        if case := _CASE.search(line):
            if 'skipped="true"' in case[2]:  # doctest mentions the cases that were not selected
                return None
            self._name = unescape(case[1]).strip()
            self._status = Status.FAILED
            self._lines = []
            return Started(self._name)
        if self._name is None:
            return Message() if _ROOT.search(line) else None
        if result := _RESULT.search(line):
            self._status = _status(dict(_ATTRIBUTE.findall(result[1])))
        elif "</TestCase>" in line:
            name, self._name = self._name, None
            text = "" if self._status is Status.PASSED else "\n".join(self._lines)
            return Finished(name, self._status, text=text)
        elif len(self._lines) < MOST_LINES:
            text = unescape(_TAG.sub(_in_words, line)).strip()
            if text:
                self._lines.append(text)
        return None


def _status(result: dict[str, str]) -> Status:
    # Before 2.4.6, doctest gives only the count of failed assertions.
    verdict = result.get("success") or result.get("test_case_success") or str(result.get("failures") == "0").lower()
    if verdict != "true":
        return Status.FAILED
    return Status.SKIPPED if result.get("skips", "0") != "0" else Status.PASSED


def _in_words(tag: re.Match[str]) -> str:
    attributes = dict(_ATTRIBUTE.findall(tag[3]))
    if "filename" in attributes:
        what = attributes.get("name") or attributes.get("type") or tag[2]
        return f"{attributes['filename']}:{attributes.get('line', '')}: {what}"
    return "which is:" if tag[2] == "Expanded" and not tag[1] else ""
