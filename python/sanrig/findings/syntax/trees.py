"""The syntax trees of C and C++ sources, as written: macros are not expanded, and parts may fail to parse."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import tree_sitter_c
import tree_sitter_cpp
from tree_sitter import Language, Node, Parser

SIZE_LIMIT = 16 << 20
_CPP_SUFFIXES = (".cc", ".cpp", ".cxx", ".c++", ".cu", ".cuh", ".h", ".hh", ".hpp", ".hxx", ".inl", ".ipp", ".inc")
_CALLS = ("call_expression", "new_expression", "delete_expression")
_CASTS = ("static_cast", "reinterpret_cast", "const_cast")


def function_bodies(path: Path) -> tuple[Node, ...]:
    """Return the function bodies in a C or C++ file. A file in another language has none."""
    try:
        status = path.stat()
        if path.suffix.lower() not in (".c", *_CPP_SUFFIXES) or status.st_size > SIZE_LIMIT:
            return ()
        return _parse(path, status.st_mtime_ns)
    except OSError:
        return ()


@lru_cache(maxsize=32)
def _parse(path: Path, _modified: int) -> tuple[Node, ...]:
    grammar = tree_sitter_c if path.suffix == ".c" else tree_sitter_cpp
    bodies = []
    pending = [Parser(Language(grammar.language())).parse(path.read_bytes()).root_node]
    while pending:
        node = pending.pop()
        if node.type == "compound_statement":
            bodies.append(node)
        else:
            pending += node.named_children
    return tuple(reversed(bodies))


def body_at(path: Path, line: int) -> Node | None:
    return next((body for body in function_bodies(path) if _spans(body, line)), None)


def call_at(path: Path, line: int, callee: str) -> Node | None:
    """Find the line's call of that name, or its outermost call if a macro or a pointer hides the name."""
    body = body_at(path, line)
    if not body:
        return None
    calls = [node for node in _on_line(body, line) if node.type in _CALLS and not _is_cast(node)]
    named = [call for call in calls if callee_of(call) == callee]
    return next(iter(named or calls), None)


def _on_line(body: Node, line: int) -> Iterator[Node]:
    pending = [body]
    while pending:
        node = pending.pop()
        yield node
        pending += (child for child in reversed(node.named_children) if _spans(child, line))


def _spans(node: Node, line: int) -> bool:
    return node.start_point[0] < line <= node.end_point[0] + 1


def walk(node: Node) -> Iterator[Node]:
    """Yield the node and all inside it, in the order of the text."""
    pending = [node]
    while pending:
        current = pending.pop()
        yield current
        pending += reversed(current.children)


def text(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def tokens(node: Node) -> list[str]:
    return [text(leaf) for leaf in walk(node) if not leaf.child_count and leaf.type != "comment"]


def operands(node: Node | None) -> list[Node]:
    return [child for child in node.named_children if child.type != "comment"] if node else []


def callee_of(call: Node) -> str:
    """Return the name that is called: `free` for `std::free(p)` and for `hooks->free(p)`."""
    if call.type != "call_expression":
        return f"operator {call.type.removesuffix('_expression')}"
    name = text(call.child_by_field_name("function")).partition("<")[0]
    return name.replace("->", ".").replace("::", ".").rpartition(".")[2]


def arguments(call: Node) -> list[Node]:
    return operands(call if call.type == "delete_expression" else call.child_by_field_name("arguments"))


def bare(node: Node) -> Node:
    """Strip an expression's parentheses and casts."""
    while True:
        if node.type in ("parenthesized_expression", "cast_expression", "condition_clause"):
            inner = operands(node)
        else:
            inner = arguments(node) if _is_cast(node) else []
        if not inner:
            return node
        node = inner[-1]


def _is_cast(node: Node) -> bool:
    """Whether this call is really a cast. The parser knows no types, so it reads `(T)(value)` as a call."""
    if node.type != "call_expression":
        return False
    callee = text(node.child_by_field_name("function"))
    return callee.startswith(_CASTS) or (callee.startswith("(") and callee[1:-1].isidentifier())


def enclosing_body(node: Node) -> Node:
    """Return the body of the lambda or else the function that holds the node."""
    body = current = node
    while current.parent and current.type != "lambda_expression":
        if current.type == "compound_statement":
            body = current
        current = current.parent
    return body


def parameters(body: Node) -> list[str]:
    """Return a function's parameter names. A macro before its name may have arguments too, so the last list counts."""
    head = [child for child in operands(body.parent) if child.end_byte <= body.start_byte][-3:]
    lists = [node for part in head for node in walk(part) if node.type == "parameter_list"]
    outermost = max(lists, key=lambda node: node.end_byte, default=None)
    return [declared_name(parameter) for parameter in operands(outermost)]


def local_variables(body: Node) -> set[str]:
    declarations = (node for node in walk(body) if node.type == "declaration" and not text(node).startswith("static"))
    return {declared_name(part) for node in declarations for part in node.children_by_field_name("declarator")}


def declared_name(declarator: Node) -> str:
    return next((text(node) for node in walk(declarator) if node.type == "identifier"), "")
