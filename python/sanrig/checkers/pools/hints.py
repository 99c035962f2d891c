"""Finds the functions in a source file that look like a pool's allocator, so that every run can name them.

A name alone proves little: there are pools of threads, and wrappers of malloc. So the function must also move a cursor
or take the head of a free list, unless it is an arena's or a pool's `alloc` that returns raw memory.
"""

import re
from collections.abc import Iterator
from itertools import accumulate

BODY_LIMIT = 4000
CLASS_LIMIT = 20_000  # characters between the start of a class and a member
_C_LIBRARY = ("malloc", "calloc", "realloc")  # `proof/own_allocator.py` deals with those
_CLASS = re.compile(r"\b(?:class|struct)\s+(?:[A-Z_]+\s+)?(\w+)\s*(?:final\s*)?(?::[^;{}()]*)?\{")
_DEFINITION = re.compile(
    r"\*[\s*]*(?P<scope>(?:\w+(?:<[^(){};]{0,200}>)?::)*)(?P<name>\w+)\s*\((?P<parameters>[^(){};]{0,400})\)[\w\s]{0,40}\{"
)
_COMMENT_OR_STRING = re.compile(r"//.*|/\*(?s:.*?)\*/|\"(?:\\.|[^\"\\\n])*\"")
_ALLOCATES = re.compile(r"(?i)(?<!re)(?<!de)alloc(?!at(or|ed|ion))")
_POOL_WORD = re.compile(r"(?i)arena|(?<!s)pool|slab|bump|obstack|region|(?<!time)(?<!time_)zone|scratch")
_STRONG_POOL_WORD = re.compile(r"(?i)arena|slab|(?<!thread)(?<!thread_)pool")
_FREE_WORD = re.compile(r"(?i)free|unused|spare|recycl")
_RAW_MEMORY = re.compile(r"\b(void|char|u?int8_t|byte)\s*$")
_FROM_MALLOC = re.compile(r"\b([mc]alloc|realloc|new)\b")
_ADVANCE = re.compile(r"(?:\b(\w+)\s*\+=|(?:->|\.)(\w+)\s*=[\w.>*() -]*\+|\b(\w+)\s*=\s*\3\s*\+)([^;]*);")
_NEXT = r"[\w.>() *-]*(?:->|\.)\w*(?:next|link)\w*|\*\s*\([\w\s]+\*\*\)[\w.>() -]+"
_POP = re.compile(rf"(?i)\b(\w+)\s*=\s*(?:{_NEXT})\s*;")


def likely_allocators(source: str) -> Iterator[str]:
    code = _COMMENT_OR_STRING.sub(" ", source)
    for match in _DEFINITION.finditer(code):
        is_raw = bool(_RAW_MEMORY.search(code, max(match.start() - 40, 0), match.start()))
        scope = re.sub("<.*>", "", match["scope"])
        if not scope and _ALLOCATES.search(match["name"]):
            scope = _enclosing_class(code, match.start())
        name = scope + match["name"]
        if name not in _C_LIBRARY and _is_allocator(name, match["parameters"], is_raw, _body(code, match.end())):
            yield name


def _enclosing_class(code: str, position: int) -> str:
    """Return the scope of a member that is defined in its class, such as `Arena::`."""
    for head in reversed(list(_CLASS.finditer(code, max(position - CLASS_LIMIT, 0), position))):
        braces = re.findall("[{}]", code[head.end() : position])
        if min(accumulate(1 if brace == "{" else -1 for brace in braces), default=0) >= 0:
            return f"{head[1]}::"
    return ""


def _body(code: str, start: int) -> str:
    text, depth = code[start : start + BODY_LIMIT], 1
    for brace in re.finditer("[{}]", text):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return text[: brace.start()]
    return text


def _is_allocator(name: str, parameters: str, is_raw: bool, body: str) -> bool:
    head = f"{name}({parameters})"
    allocates = bool(_ALLOCATES.search(name.rpartition("::")[2]))
    is_of_a_pool = allocates or bool(_POOL_WORD.search(head))
    if not (is_of_a_pool or _FREE_WORD.search(body)):
        return False
    results = _results(body)
    for *cursor, step in _ADVANCE.findall(body) if is_of_a_pool else ():
        if not step.strip().isdecimal() and re.search(rf"\b{''.join(cursor)}\b", results):
            return True
    for first in _POP.findall(body):
        if (allocates or _FREE_WORD.search(first)) and re.search(rf"\b{first}\b", results):
            return True
    return allocates and is_raw and bool(_STRONG_POOL_WORD.search(head)) and not _FROM_MALLOC.search(results)


def _results(body: str) -> str:
    """Return the text of what the function returns, and of what those variables were set to."""
    returned = " ".join(re.findall(r"\breturn\b([^;]*);", body))
    names = set(re.findall(r"[A-Za-z_]\w*", returned))
    assignments = re.findall(r"(?<![\w.>])(\w+)\s*=(?!=)([^;]*);", body)
    return " ".join([returned, *(value for name, value in assignments if name in names)])
