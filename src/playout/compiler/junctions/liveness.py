"""Which variables a piece of source may read, and which it surely assigns.

Each answer errs on the safe side: a variable may be called live that is not, and never the reverse.
"""

import ast
from collections.abc import Iterable
from typing import Any

_SCOPES = ast.FunctionDef | ast.Lambda | ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_JUMPS = ast.Return | ast.Raise | ast.Break | ast.Continue


def mentioned(nodes: Iterable[Any]) -> set[str]:
    """Every name in these trees, whether it is read or written."""
    return {part.id for node in nodes for part in ast.walk(node) if isinstance(part, ast.Name)}


def read(node: Any) -> set[str]:
    """The names that a tree may read from outside it, if nothing in it were assigned first."""
    if isinstance(node, ast.Name):
        return set() if isinstance(node.ctx, ast.Store) else {node.id}
    names = {name for part in ast.iter_child_nodes(node) for name in read(part)}
    if isinstance(node, ast.AugAssign):
        return names | mentioned([node.target])
    if isinstance(node, ast.Lambda):
        return names - {arg.arg for arg in node.args.args} | read(node.args)
    if hasattr(node, "generators"):
        return names - written(loop.target for loop in node.generators) | read(node.generators[0].iter)
    return names


def written(nodes: Iterable[Any]) -> set[str]:
    """The variables that these trees may assign."""
    names = set()
    for node in nodes:
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.FunctionDef):
            names.add(node.name)
        elif isinstance(node, _SCOPES):
            names |= {part.target.id for part in ast.walk(node) if isinstance(part, ast.NamedExpr)}
        else:
            names |= {getattr(node, "name", ""), getattr(node, "rest", "")} - {"", None}  # A pattern's.
            names |= written(ast.iter_child_nodes(node))
    return names


def assigned_first(test: Any) -> set[str]:
    """The variable of `(x := ...) == y` or the like, if the test assigns it before it can read it."""
    match test:
        case ast.NamedExpr(target, value):
            return {target.id} - read(value)
        case ast.Compare(left=first) | ast.UnaryOp(operand=first) | ast.BoolOp(values=[first, *_]):
            return assigned_first(first)
    return set()


def surely_assigned(statements: list[Any]) -> set[str]:
    """The variables that have been assigned whenever control runs off the end of these statements."""
    names: set[str] = set()
    for statement in statements:
        match statement:
            case ast.Assign(targets):
                names |= written(target for target in targets if not read(target))
            case ast.AnnAssign(ast.Name(name), value=value) if value:
                names.add(name)
            case ast.If(test, body, orelse):
                branches = [part for part in (body, orelse) if not (part and isinstance(part[-1], _JUMPS))]
                names |= assigned_first(test)
                if branches:
                    names |= set.intersection(*map(surely_assigned, branches))
            case ast.While(ast.Constant(test), body) if test:
                names |= surely_assigned(_before_any_jump(body))
            case ast.While(test):
                names |= assigned_first(test)
    return names


def _before_any_jump(statements: list[Any]) -> list[Any]:
    for i, statement in enumerate(statements):
        if any(isinstance(part, ast.Break) for part in ast.walk(statement)):
            return statements[:i]
    return statements


def live_before(
    statements: list[Any], after: set[str], on_break: set[str], on_continue: set[str]
) -> set[str]:
    """The variables whose values may yet be read, given those that are live wherever the statements can lead."""
    live = after
    for statement in reversed(statements):
        match statement:
            case ast.Break():
                live = on_break
            case ast.Continue():
                live = on_continue
            case ast.Return() | ast.Raise():
                live = read(statement)
            case ast.Assign() | ast.AnnAssign():
                live = live - surely_assigned([statement]) | read(statement)
            case ast.If(test, body, orelse):
                branches = [live_before(part, live, on_break, on_continue) for part in (body, orelse)]
                live = (branches[0] | branches[1] | read(test)) - assigned_first(test)
            case ast.While() | ast.For():
                live = live_in_loop(statement, live, on_break, on_continue)[0]
            case _:
                jumps = any(isinstance(part, ast.Break | ast.Continue) for part in ast.walk(statement))
                live = live | read(statement) | (on_break | on_continue if jumps else set())
    return live


def live_in_loop(
    loop: Any, after: set[str], on_break: set[str], on_continue: set[str]
) -> tuple[set[str], set[str]]:
    """The variables that are live at a loop's head, and those at the start of its body."""
    is_endless = isinstance(loop, ast.While) and isinstance(loop.test, ast.Constant) and loop.test.value
    on_exit = set() if is_endless else live_before(loop.orelse, after, on_break, on_continue)
    head: set[str] = set()
    while True:
        body = live_before(loop.body, head, after, head)
        if isinstance(loop, ast.While):
            found = (body | on_exit | read(loop.test)) - assigned_first(loop.test)
        else:
            found = body - written([loop.target]) | on_exit | read(loop.target) | read(loop.iter)
        if found == head:
            return head, body
        head = found
