"""Finding the loops whose order cannot matter, which compiled code may therefore take over a set."""

import ast
from typing import Any


def sums_in(loop: ast.For, function: ast.AST) -> list[ast.AugAssign] | None:
    """If the loop only adds to variables, perhaps under `if`: its additions. Otherwise None.

    It may call nothing and read nothing that it changes, and its own variables may not be read after it.
    """
    sums = _steps(loop.body)
    if loop.orelse or not all(map(_is_sum, sums)):
        return None
    parts = [part for statement in loop.body for part in ast.walk(statement)]
    read = {part.id for part in parts if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Load)}
    changed = {name for step in sums for name in _names(step.target)}
    is_plain = not any(isinstance(part, ast.Call | ast.NamedExpr) for part in parts)
    is_used_after = _names(loop.target) & _unbound(function)
    return sums if is_plain and not ((read | _names(loop.iter)) & changed or is_used_after) else None


def _steps(body: list[Any]) -> list[Any]:
    """The statements, with those of each `if` in its place."""
    inner = (_steps([*step.body, *step.orelse]) if isinstance(step, ast.If) else [step] for step in body)
    return [step for steps in inner for step in steps]


def _is_sum(step: Any) -> bool:
    return (
        isinstance(step, ast.AugAssign)
        and isinstance(step.op, ast.Add | ast.Sub)
        and isinstance(step.target, ast.Name)
    )


def _names(node: ast.AST) -> set[str]:
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}


def _unbound(node: ast.AST) -> set[str]:
    """The names that are used outside the loops that assign them."""
    inner = {name for part in ast.iter_child_nodes(node) for name in _unbound(part)}
    loops: list[Any] = [node] if isinstance(node, ast.For) else getattr(node, "generators", [])
    for loop in loops:
        inner = inner - _names(loop.target) | _names(loop.iter)
    return {node.id} if isinstance(node, ast.Name) else inner
