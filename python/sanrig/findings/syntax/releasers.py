"""Tells from a function's source whether it only releases what its caller gave it."""

from tree_sitter import Node

from sanrig.findings.syntax import trees
from sanrig.findings.syntax.trees import arguments, callee_of, operands, text

SHORT_FUNCTION = 3  # statements


def only_releases(call: Node) -> bool:
    """Whether the function around this call, which frees a block, leaves the choice of the moment to its caller."""
    return not _has_other_work(call, trees.enclosing_body(call)) and releases_argument(call)


def releases_argument(call: Node) -> bool:
    """Whether what this call frees is what the function around it was given, whatever else that function does."""
    body = trees.enclosing_body(call)
    given = _given_names(body)
    if _released(call) & given:
        return True
    # A destructor frees the parts, and then the whole.
    calls = (node for node in trees.walk(body) if node.type == call.type and node.start_byte > call.start_byte)
    owners = {trees.declared_name(part) for part in arguments(call)} & given
    return any(_released(later) & owners for later in calls)


def _has_other_work(call: Node, body: Node) -> bool:
    """Whether the function does more than release: it has a result, and is longer than a wrapper of realloc."""
    returns = (node for node in trees.walk(body) if node.type == "return_statement")
    if not any(operands(node) for node in returns):
        return False
    return len(operands(body)) > SHORT_FUNCTION and "realloc" not in callee_of(call)


def _given_names(body: Node) -> set[str]:
    """Return the parameters, and the variables that start as one of them under another type."""
    names = set(trees.parameters(body))
    for node in trees.walk(body):
        if node.type == "init_declarator" and _converted(operands(node)[-1]) in names:
            names.add(trees.declared_name(node))
    return names


def _released(call: Node) -> set[str]:
    return {_converted(argument) for argument in arguments(call)}


def _converted(node: Node) -> str:
    """Return the pointer behind a conversion: `p` for `(Header*)p - 1` and for `to_header(p)`."""
    node = trees.bare(node)
    if node.type == "binary_expression":
        return _converted(operands(node)[0])
    if node.type == "call_expression" and arguments(node):
        return _converted(arguments(node)[0])
    return text(node)
