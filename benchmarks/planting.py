"""One-line bugs: edits of C statements for `identity.py`, and insertions into any function for `planted.py`."""

import ast
import codecs
import json
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from sanrig.findings.syntax import trees

SWITCH_HEADER = r"""
extern char* getenv(const char*);
static int is_planted_(const char* name, int* state) {
  extern int open(const char*, int, ...), close(int), dprintf(int, const char*, ...);
  if (!*state && getenv("PLANTED")) {
    int file = open(getenv("REACHED"), 02001);
    dprintf(file, "reached %s\n", name);
    close(file);
    *state = __builtin_strcmp(getenv("PLANTED"), name) ? 1 : 2;
  }
  return *state == 2;
}
#define PLANTED(name) __extension__({ static int planted_; is_planted_(name, &planted_); })
"""
_RELEASE = re.compile(r"(\s+)([\w.>-]*(?i:free|decref|delete|deallocate|_put|_close)\w*\(.*\));\s*")
_RETAIN = re.compile(r"(.*)\b(\w*(?:incref|json_object_get)\(([\w.>-]+)\))(.*\s*)")
_ALLOCATION = re.compile(r"(.*(?:malloc|allocate)\()(.+)(\);\s*)")
_LOOP = re.compile(r"(\s*(?:for \(.*;|while \() ?\w+ < )([\w.>-]+)([;)].*\s*)")

# By sort. None needs a header, and each is valid in C and in C++.
_BLOCK = "volatile char* volatile p_ = (char*)__builtin_malloc(8);"
INSERTIONS = {
    "overflow": f"{_BLOCK} p_[8] = 1; __builtin_free((void*)p_);",
    "use-after-free": f"{_BLOCK} __builtin_free((void*)p_); p_[0] = 1;",
    # The second block takes the place of the first on the stack. The limit keeps a hot function within memory.
    "leak": f"static int n_; if (n_ < 50000) {{ {_BLOCK} p_ = (char*)__builtin_malloc(8); p_ = 0; n_++; }}",
    "assertion": "__builtin_abort();",
}
_MKDIR = b'extern int planted_mkdir(const char*, unsigned) __asm__("mkdir");\n'


@dataclass(frozen=True)
class Bug:
    file: Path
    line: int  # from 0
    sort: str
    text: str  # the line with the bug. What follows a line break goes before the next line, so that none moves.
    switched: str  # the line with the bug behind its switch, in which @ stands for the condition

    @property
    def name(self) -> str:
        return f"{self.sort}-{self.file.name}-{self.line + 1}"

    def planted_in(self, source: str) -> str:
        return _replace_lines(source, {self.line: self.text})


def bugs_in(file: Path, source: str) -> Iterator[Bug]:
    """At most one a line. Of three releases, two are left out and one is repeated."""
    releases = 0
    for number, (line, following) in enumerate(pairwise(source.split("\n"))):
        if following.lstrip().startswith("#"):
            continue
        if match := _RELEASE.fullmatch(line):
            indent, call = match.groups()
            releases += 1
            if releases % 3:
                yield Bug(file, number, "no-release", f"{indent};", f"{indent}@ ? (void)0 : (void){call};")
            else:
                first = f"{indent}{{ {call};\n"
                yield Bug(file, number, "extra-release", f"{first}{call}; }}", f"{first}if (@) {call}; }}")
        elif (match := _RETAIN.fullmatch(line)) and line[0].isspace():
            before, call, value, after = match.groups()
            yield Bug(file, number, "no-retain", f"{before}{value}{after}", f"{before}(@ ? {value} : {call}){after}")
        elif (match := _ALLOCATION.fullmatch(line)) and line[0].isspace():
            before, size, after = match.groups()
            yield Bug(file, number, "short-block", f"{before}{size} - 1{after}", f"{before}{size} - @{after}")
        elif match := _LOOP.fullmatch(line):
            before, bound, after = match.groups()
            yield Bug(file, number, "long-loop", f"{before}{bound} + 1{after}", f"{before}{bound} + @{after}")


def with_switches(source: str, bugs: Sequence[Bug]) -> str:
    return _replace_lines(source, {bug.line: bug.switched.replace("@", f'PLANTED("{bug.name}")') for bug in bugs})


@dataclass(frozen=True)
class Entry:
    """The place where a function's body starts."""

    file: Path
    line: int  # from 1
    offset: int  # in bytes


def entries_in(folder: Path, file: Path) -> Iterator[Entry]:
    """Those of a C or C++ file, or of the tests in a Python file."""
    data = (folder / file).read_bytes()
    if file.suffix == ".py":
        yield from _python_entries(file, data)
    for body in trees.function_bodies(folder / file):
        function = body.parent
        if function and function.type == "function_definition" and function.child_by_field_name("declarator"):
            head = data[function.start_byte : body.start_byte]
            if b"(" in head and not re.search(rb"(?i)constexpr|consteval|naked|#", head):
                yield Entry(file, body.start_point.row + 1, body.start_byte + 1)


def _python_entries(file: Path, data: bytes) -> Iterator[Entry]:
    lines = data.splitlines(keepends=True)
    for node in ast.walk(ast.parse(data)):
        if isinstance(node, ast.FunctionDef) and node.name.startswith("test"):
            first = node.body[0]
            if isinstance(first, ast.Expr | ast.Assign | ast.Assert):  # only these may follow a semicolon
                yield Entry(file, first.lineno, sum(map(len, lines[: first.lineno - 1])) + first.col_offset)


def with_insertions(data: bytes, marks: Mapping[Entry, Path], sort: str = "") -> bytes:
    """Make each of a file's functions create its mark, a folder, and then have a bug of this sort. No line moves."""
    for entry in sorted(marks, key=lambda entry: -entry.offset):
        mark = json.dumps(str(marks[entry]))
        if entry.file.suffix == ".py":
            text = f"__import__('os').makedirs({mark}, exist_ok=True); {'assert False; ' if sort else ''}"
        else:  # a declaration, since old C allows none after a statement
            once = f"static int seen_; if (!seen_) seen_ = 1, planted_mkdir({mark}, 0777);"
            bug = INSERTIONS.get(sort, "")
            text = f" int planted_ __attribute__((__unused__)) = __extension__({{ {once} {{ {bug} }} 0; }});"
        data = data[: entry.offset] + text.encode() + data[entry.offset :]
    return data


def declare_marks(path: Path) -> None:
    """Give a C or C++ file the declaration that `with_insertions` needs. It stays, so that no line moves later."""
    if trees.function_bodies(path):
        path.write_bytes(_MKDIR + path.read_bytes().removeprefix(codecs.BOM_UTF8))


def copy_project(origin: Path, copy: Path) -> None:
    shutil.copytree(origin, copy, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".git", ".sanrig"))


def _replace_lines(source: str, changes: Mapping[int, str]) -> str:
    lines, carried = [], ""
    for number, line in enumerate(source.split("\n")):
        text, _, rest = changes.get(number, line).partition("\n")
        lines.append(carried + text)
        carried = rest
    return "\n".join(lines)
