"""Tells from a function's source whether it only hands a new block, or a new reference, on to its caller.

Such a helper cannot be what lost the block. Whatever this file cannot follow counts as no helper.
"""

import re
from collections import defaultdict
from enum import Enum, auto

from tree_sitter import Node

from sanrig.findings.syntax import trees
from sanrig.findings.syntax.trees import arguments, bare, callee_of, operands, text

_RETURNS_ITS_ARGUMENT = re.compile(r"mem(cpy|move|set)|strn?(cpy|cat)")
_FILLS_A_POINTER = re.compile(r"posix_memalign|v?asprintf")
_TAKES_A_REFERENCE = re.compile(r"(?i).*(inc_?ref|add_?ref|new_?ref|retain)")
_NULL = ("NULL", "nullptr", "0")
_LOOPS = ("for_statement", "for_range_loop", "while_statement", "do_statement", "switch_statement")
_BLOCKS = ("compound_statement", "else_clause", "case_statement", "labeled_statement", "preproc_else")
_OPTIONAL_BLOCKS = ("preproc_if", "preproc_ifdef", "preproc_elif")


def only_allocates(call: Node) -> bool:
    """Whether the function around this call gives the call's block to its own caller, and cannot lose it."""
    body = trees.enclosing_body(call)
    value = _whole_value(call)
    target = _assigned_to(value)
    if _FILLS_A_POINTER.fullmatch(callee_of(call)) and arguments(call):
        name = trees.declared_name(arguments(call)[0])
        returns = (node for node in trees.walk(body) if node.type == "return_statement")
        return any(_points_into(part, {name}) for node in returns for part in operands(node))
    if value.parent and value.parent.type == "return_statement":
        return _may_return_block(body, call)
    if not target or not (_is_out_parameter(target, body) or _variable(target, body)):
        return False
    return _is_handed_back(call, target, body)


def only_takes_reference(call: Node) -> bool:
    """Whether the function around this call gives the call's reference to its own caller, as a getter does."""
    is_statement = call.parent is not None and call.parent.type == "expression_statement"
    if not (is_statement and _TAKES_A_REFERENCE.fullmatch(callee_of(call)) and arguments(call)):
        return only_allocates(call)
    body, target = trees.enclosing_body(call), bare(arguments(call)[0])
    return not _is_stored(target, body) and _is_handed_back(call, target, body)


def has_fixed_size(call: Node) -> bool:
    """Whether the call's arguments are made of `sizeof`, numbers and upper-case constants alone."""
    pending = [*arguments(call)] if call.type == "call_expression" else [call]
    while pending:
        node = pending.pop()
        if node.type == "identifier" and not text(node).isupper():
            return False
        pending += operands(node) if node.type != "sizeof_expression" else ()
    return True


def _is_stored(value: Node, body: Node) -> bool:
    """Whether the function also stores the object. Then the reference may be for that place, even if it is returned."""
    for node in trees.walk(body):
        if node.type == "assignment_expression":
            place, source = operands(node)[0], bare(operands(node)[-1])
            is_own = _variable(place, body) or _is_out_parameter(place, body)
            if not is_own and text(value) in (text(place), text(source)):
                return True
    return False


def _is_handed_back(call: Node, target: Node, body: Node) -> bool:
    try:
        return _Paths(call, target, body).all_hand_it_back()
    except RecursionError:  # a generated chain of a thousand `else if`
        return False


def _may_return_block(body: Node, call: Node) -> bool:
    """Whether the function's return type can carry the block, which an error code cannot.

    A type's name may hide a pointer, unless the block came through `&variable`.
    """
    declarator = body.parent and body.parent.child_by_field_name("declarator")
    kind = body.parent and body.parent.child_by_field_name("type")
    if not declarator or not kind or declarator.type != "function_declarator" or "*" in text(kind):
        return True
    is_number = kind.type in ("primitive_type", "sized_type_specifier")
    return not is_number and not any(text(argument).startswith("&") for argument in arguments(call))


def _whole_value(node: Node) -> Node:
    """Return the largest expression around the node that still stands for its block."""
    while node.parent:
        outer = node.parent
        if outer.type == "argument_list" and outer.parent:
            outer = outer.parent
        if not any(part == node for part in _carried(outer)):
            break
        node = outer
    return node


def _carried(node: Node) -> list[Node]:
    """Return the operands whose block the expression may stand for."""
    parts = operands(node)
    if node.type == "call_expression":
        is_same = bare(node) != node or _RETURNS_ITS_ARGUMENT.fullmatch(callee_of(node))
        return arguments(node)[:1] if is_same else []
    if node.type in ("parenthesized_expression", "cast_expression"):
        return parts[-1:]
    if node.type == "conditional_expression":
        return parts[1:]
    if node.type == "binary_expression" and _operator(node) == "+":  # past a header
        return parts[:1]
    return []


def _points_into(node: Node, names: set[str]) -> bool:
    if node.type == "pointer_expression" and _operator(node) == "&":  # a member that stands for the whole
        return trees.declared_name(node) in names
    return text(node) in names or any(_points_into(part, names) for part in _carried(node))


def _operator(node: Node) -> str:
    return text(node.child_by_field_name("operator"))


def _assigned_to(value: Node) -> Node | None:
    parent = value.parent
    if parent and parent.type in ("assignment_expression", "init_declarator") and operands(parent)[-1] == value:
        return operands(parent)[0]
    return None


def _variable(target: Node, body: Node) -> str:
    """Return the name of the target, if it is one of the function's own variables."""
    is_declared = target.parent is not None and target.parent.type == "init_declarator"
    name = trees.declared_name(target) if is_declared else text(target)
    return name if name in (*trees.local_variables(body), *trees.parameters(body)) else ""


def _is_out_parameter(target: Node, body: Node) -> bool:
    return target.type == "pointer_expression" and text(target).removeprefix("*") in trees.parameters(body)


class _State(Enum):
    EMPTY = auto()  # there is no block yet, or the pointer is null
    HELD = auto()
    DELIVERED = auto()  # as in `*out = block`


States = set[_State | Node]  # a node is the call that was last given the block, and may have released it


class _Paths:
    """Follows a block from its allocation to each way out of the function."""

    def __init__(self, call: Node, target: Node, body: Node) -> None:
        self._call, self._body = call, body
        self._first = _State.DELIVERED if _is_out_parameter(target, body) else _State.HELD
        self._names = {_variable(target, body) or text(target)}
        self._jumps: dict[str, States] = defaultdict(set)  # by label, or "break"
        self._borrowers: States = set()  # calls after which the block is still used
        self._exits: States = set()  # of the ways out that do not return it
        self._is_returned = self._is_kept = False

    def all_hand_it_back(self) -> bool:
        at_the_end = self._statement(self._body, {_State.EMPTY})
        exits = self._exits | at_the_end
        if self._is_kept or _State.HELD in exits or exits & self._borrowers:
            return False
        return (self._is_returned and _may_return_block(self._body, self._call)) or _State.DELIVERED in exits

    def _statement(self, node: Node, states: States) -> States:
        """Follow one statement, and return the states in which the next is reached."""
        if node.type == "labeled_statement":
            states = states | self._jumps[text(node.child_by_field_name("label"))]
        if node.type in _BLOCKS:
            return self._sequence(operands(node), states)
        if node.type in _OPTIONAL_BLOCKS:
            return self._sequence(operands(node), states) or states
        if node.type == "if_statement":
            return self._branch(node, states)
        if node.type in _LOOPS:
            return self._loop(node, states)
        if node.type == "return_statement":
            self._leave(node, states)
        elif node.type == "goto_statement":
            self._jumps[text(node.child_by_field_name("label"))] |= states
        elif node.type in ("break_statement", "continue_statement"):
            self._jumps["break"] |= states
        else:
            return self._evaluate(node, states)
        return set()

    def _sequence(self, nodes: list[Node], states: States) -> States:
        entry = states
        for node in nodes:
            states = self._statement(node, states | entry if node.type == "case_statement" else states)
        return states

    def _branch(self, node: Node, states: States) -> States:
        condition, *branches = operands(node)
        states = self._evaluate(condition, states)
        after: States = set()
        for outcome, branch in ((True, branches[:1]), (False, branches[1:])):
            is_null = bool(states) and self._implies_null(condition, outcome)
            after |= self._sequence(branch, {_State.EMPTY} if is_null else states)
        return after

    def _loop(self, node: Node, states: States) -> States:
        outer, self._jumps["break"] = self._jumps["break"], set()
        after = self._sequence(operands(node), states) | self._jumps["break"]
        self._jumps["break"] = outer
        return after | states

    def _leave(self, node: Node, states: States) -> None:
        if any(_points_into(part, self._names) for part in operands(node)):
            self._is_returned |= bool(states - {_State.EMPTY})
            self._borrowers |= {state for state in states if isinstance(state, Node)}
        else:
            self._exits |= self._evaluate(node, states)

    def _evaluate(self, node: Node, states: States) -> States:
        if node.start_byte <= self._call.start_byte < node.end_byte:
            return {self._first}
        for part in trees.walk(node):
            if part.type == "identifier" and text(part) in self._names:
                states = {self._use(part, state) for state in states}
        return states

    def _use(self, name: Node, state: _State | Node) -> _State | Node:
        value = _whole_value(name)
        parent, target = value.parent, _assigned_to(value)
        if state in (_State.EMPTY, _State.DELIVERED) or not parent:
            return state
        if parent.type == "assignment_expression" and not target:  # it is overwritten
            self._exits.add(state)
            return _State.EMPTY
        if isinstance(state, Node):
            self._borrowers.add(state)
        if target and _is_out_parameter(target, self._body):
            return _State.DELIVERED
        alias = _variable(target, self._body) if target else ""
        if alias:
            self._names.add(alias)
        elif target:
            self._is_kept |= trees.declared_name(target) not in self._names
        elif parent.type == "argument_list" and parent.parent:
            self._is_kept |= bool(_TAKES_A_REFERENCE.fullmatch(callee_of(parent.parent)))
            return parent.parent
        return parent if parent.type == "delete_expression" else _State.HELD

    def _implies_null(self, condition: Node, outcome: bool) -> bool:
        """Whether the condition can have this outcome only while the pointer is null."""
        node = bare(condition)
        operator, parts = _operator(node), operands(node)
        if node.type == "call_expression" and "likely" in callee_of(node).lower():
            return any(self._implies_null(part, outcome) for part in arguments(node))
        if operator == "!":
            return self._implies_null(parts[0], not outcome)
        if operator == ("&&" if outcome else "||"):
            return any(self._implies_null(part, outcome) for part in parts)
        if operator in ("==", "!=") and any(text(part) in _NULL for part in parts):
            return any(self._implies_null(part, outcome == (operator == "!=")) for part in parts)
        return not outcome and text(parts[0] if operator == "=" else node) in self._names
