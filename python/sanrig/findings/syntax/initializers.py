"""Follows a block that `buffer_init(&buffer)` puts into a structure, up to the function whose variable that is."""

from tree_sitter import Node

from sanrig.findings.syntax import trees
from sanrig.findings.syntax.trees import arguments, bare, callee_of, operands, text


def filled_parameter(call: Node) -> int | None:
    """Return the position of the parameter whose member the call's block initializes, if there is one."""
    node = call
    while node.parent and bare(node.parent) == call:
        node = node.parent
    if not node.parent or node.parent.type != "assignment_expression":
        return None
    member, body = operands(node.parent)[0], trees.enclosing_body(call)
    earlier = (part for part in trees.walk(body) if part.end_byte <= member.start_byte)
    if member.type != "field_expression" or any(text(part) == text(member) for part in earlier):
        return None
    return _position(member, body)


def forwarded_parameter(call: Node, position: int) -> int | None:
    """Return the position of the function's own parameter, if the call's argument is that or a part of it."""
    given = arguments(call)[position : position + 1]
    return _position(given[0], trees.enclosing_body(call)) if given else None


def fills_variable(call: Node, position: int) -> bool:
    """Whether that argument is the address of a variable that ends with the function, and is filled only once."""
    body = trees.enclosing_body(call)
    given = "".join(map(text, arguments(call)[position : position + 1]))
    name = given[1:].partition(".")[0]
    if not given.startswith("&") or "->" in given or name not in trees.local_variables(body) or _is_copied(name, body):
        return False
    twins = (node for node in trees.walk(body) if node.type == call.type and callee_of(node) == callee_of(call))
    return sum(given in map(text, arguments(twin)) for twin in twins) == 1


def _is_copied(name: str, body: Node) -> bool:
    """Whether the variable is copied, as in `return buffer`, after which the block lives on."""
    copies = ("return_statement", "assignment_expression", "init_declarator")
    values = (part for node in trees.walk(body) if node.type in copies for part in operands(node)[-1:])
    return any(text(bare(value)) == name for value in values)


def _position(expression: Node, body: Node) -> int | None:
    names, root = trees.parameters(body), trees.declared_name(expression)
    return names.index(root) if root and root in names else None
