"""Reads which structure a block is put into, and whether the function that owns that structure may fail to destroy it.

One missing `close(&thing)` loses every block that the thing holds. Whatever this file cannot follow has no owner.
"""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from tree_sitter import Node

from sanrig.findings.syntax import trees
from sanrig.findings.syntax.trees import arguments, bare, callee_of, operands, text

_DESTRUCTOR = re.compile(
    r"(?i)free|close|destr|dtor|clear|clean|fini|release|delete|de_?init|uninit|dispose|done|term|reset|(^|_)(end|del)$"
)
_KEEPS_NO_OLD_BLOCK = re.compile(r"(?i)realloc|free")
_JUMPS = ("return_statement", "goto_statement", "break_statement", "continue_statement", "throw_statement")
_BLOCKS = ("compound_statement", "case_statement")
_LOOPS = ("for_statement", "for_range_loop", "while_statement", "do_statement", "switch_statement")
_TESTS_OF_A_RESULT = ("unary_expression", "binary_expression", "parenthesized_expression", "condition_clause")


class Member(NamedTuple):
    """Where a function puts a new block."""

    position: int  # of the parameter that leads to the structure
    name: str
    replaces_safely: bool  # the function releases or resizes the block that was there


class Variable(NamedTuple):
    """A local structure that its function may leave without destroying it."""

    name: str
    first_line: int  # of the first call that is given it
    opener: str  # what that call calls


def filled_member(call: Node) -> Member | None:
    body = trees.enclosing_body(call)
    target = _target(call, body)
    if target is None or target.type != "field_expression":
        return None
    root, parameters = trees.declared_name(target), trees.parameters(body)
    if not root or root not in parameters:
        return None
    releases = (node for node in _calls(body) if _KEEPS_NO_OLD_BLOCK.search(callee_of(node)))
    replaces_safely = any(text(bare(part)) == text(target) for node in releases for part in arguments(node))
    return Member(parameters.index(root), text(operands(target)[-1]), replaces_safely)


def _target(call: Node, body: Node) -> Node | None:
    """Find the member that gets the call's block: by assignment, through a local variable, or as a macro's argument."""
    value = call
    while value.parent and bare(value.parent) == call:
        value = value.parent
    parent = value.parent
    if parent and parent.type in ("assignment_expression", "init_declarator"):
        target = operands(parent)[0]
        if target.type == "field_expression":
            return target
        return _stored_in(trees.declared_name(target), call, body)
    while parent and parent.type in _TESTS_OF_A_RESULT:
        parent = parent.parent
    if parent and parent.type in ("expression_statement", "if_statement"):
        is_macro = callee_of(call).isupper()
        places = (_without_address(part) for part in arguments(call) if is_macro or text(part).startswith("&"))
        return next((place for place in places if place.type == "field_expression"), None)
    return None


def _stored_in(name: str, call: Node, body: Node) -> Node | None:
    """Find where a variable is stored. None if the function may return before that, other than for a null pointer."""
    for node in _after(call, body):
        if node.type == "assignment_expression" and text(bare(operands(node)[-1])) == name:
            return operands(node)[0]
        if node.type in _JUMPS:
            branch = next((outer for outer in _ancestors(node) if outer.type == "if_statement"), None)
            if branch is None or not _is_null_test(operands(branch)[0], name):
                return None
    return None


def _is_null_test(condition: Node, name: str) -> bool:
    words = trees.tokens(condition)
    return name in words and not {"||", "->", ","}.intersection(words) and bool({"!", "=="}.intersection(words))


def is_embedded(call: Node, position: int) -> bool:
    """Whether that argument is the address of a structure inside another, as in `open(&self->mixer)`."""
    given = "".join(map(text, arguments(call)[position : position + 1]))
    return given.startswith("&") and "->" in given


def undestroyed_variable(call: Node, position: int, member: Member) -> Variable | None:
    """Return the function's own structure that the argument points to, if some path does not destroy it."""
    body = trees.enclosing_body(call)
    name = _own_structure(arguments(call)[position : position + 1], body)
    declaration = _declaration(name, call, body) if name else None
    if declaration is None or declaration.parent is None or _escapes(name, member, body):
        return None
    scope = declaration.parent
    uses = [node for node in _after(declaration, scope) if _is_call(node) and _is_given(node, name, member)]
    if call not in uses:
        return None
    destructors = [use for use in uses[uses.index(call) + 1 :] if _DESTRUCTOR.search(callee_of(use))]
    if destructors:
        may_overwrite = not member.replaces_safely and sum(callee_of(use) == callee_of(call) for use in uses) > 1
        if may_overwrite or not _may_skip(destructors, call, scope, is_opener=call == uses[0]):
            return None
    return Variable(name, uses[0].start_point[0] + 1, callee_of(uses[0]))


def _own_structure(given: list[Node], body: Node) -> str:
    """Return the name in `&thing`, or in `thing` if the function frees that block without looking inside."""
    argument = text(bare(given[0])) if given else ""
    if argument.startswith("&"):
        return "" if "->" in argument else trees.declared_name(given[0])
    is_freed = any(text(node) == f"free({argument})" for node in _calls(body))
    return argument if is_freed else ""


def _declaration(name: str, call: Node, body: Node) -> Node | None:
    """Find the innermost declaration that the call can see. None if it is static, and so outlives its function."""
    found, scopes = None, list(_ancestors(call))
    for node in trees.walk(body):
        is_visible = node.type == "declaration" and node.end_byte <= call.start_byte and node.parent in scopes
        if is_visible and name in map(trees.declared_name, node.children_by_field_name("declarator")):
            found = node
    return None if text(found).startswith("static") else found


def _escapes(name: str, member: Member, body: Node) -> bool:
    """Whether the block outlives the function, as in `return buffer` and `*out = buffer.bytes`."""
    copies = ("return_statement", "assignment_expression", "init_declarator")
    values = (text(bare(part)) for node in trees.walk(body) if node.type in copies for part in operands(node)[-1:])
    return any(value == name or _is_member(value, name, member) for value in values)


def _is_given(call: Node, name: str, member: Member) -> bool:
    """Whether the call gets the block, or gets the structure and knows what is inside."""
    knows_inside = callee_of(call) not in ("memset", "bzero", "free")
    for argument in map(bare, arguments(call)):
        is_address = text(argument).startswith("&") and trees.declared_name(argument) == name
        if _is_member(text(argument), name, member) or (knows_inside and (is_address or text(argument) == name)):
            return True
    return False


def _is_member(value: str, name: str, member: Member) -> bool:
    return value.startswith((f"{name}.", f"{name}->")) and value.endswith((f".{member.name}", f">{member.name}"))


def _may_skip(destructors: list[Node], call: Node, scope: Node, is_opener: bool) -> bool:
    """Whether a path leads from the call out of the variable's scope, past all the calls that destroy it."""
    last = destructors[-1]
    if not _is_beside(last, call):
        return True
    guard = next((outer for outer in _ancestors(call) if outer.type.endswith("_statement")), call)
    start = guard if is_opener else call  # an opener that fails has left nothing to destroy
    for jump in _after(start, scope):
        if jump.start_byte >= last.start_byte:
            break
        if jump.type in _JUMPS and _leaves(jump, scope, last):
            earlier = (destructor for destructor in destructors if destructor.start_byte < jump.end_byte)
            if not any(_is_beside(destructor, jump) for destructor in earlier):
                return True
    return False


def _is_beside(destructor: Node, node: Node) -> bool:
    """Whether the destructor's call is under no condition that the node is not under."""
    statements = (outer for outer in _ancestors(destructor) if outer.type.endswith(("_statement", "declaration")))
    around = (outer for outer in islice(statements, 1, None) if outer.type != "labeled_statement")
    block = next(around, None)
    return block is not None and block.type in _BLOCKS and block in _ancestors(node)


def _leaves(jump: Node, scope: Node, destructor: Node) -> bool:
    if jump.type == "goto_statement":
        label = text(jump.child_by_field_name("label"))
        labels = (node for node in trees.walk(scope) if node.type == "labeled_statement")
        return not any(text(operands(node)[0]) == label and node.start_byte < destructor.start_byte for node in labels)
    if jump.type in ("break_statement", "continue_statement"):
        loop = next((outer for outer in _ancestors(jump) if outer.type in _LOOPS), None)
        return loop is not None and loop in _ancestors(destructor)
    return True


def _without_address(node: Node) -> Node:
    if node.type == "pointer_expression" and text(node).startswith("&"):
        return operands(node)[0]
    return node


def _is_call(node: Node) -> bool:
    return node.type == "call_expression"


def _calls(body: Node) -> Iterator[Node]:
    return filter(_is_call, trees.walk(body))


def _after(start: Node, scope: Node) -> Iterator[Node]:
    return (node for node in trees.walk(scope) if node.start_byte >= start.end_byte)


def _ancestors(node: Node) -> Iterator[Node]:
    while node.parent:
        node = node.parent
        yield node
