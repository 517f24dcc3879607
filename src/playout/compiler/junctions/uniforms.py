"""Telling a `rng.random()` that is used as a number from one that is only compared.

A tape lists comparisons exactly, through a stand-in that is no number. Any other use needs the nodes of a continuous
draw, which `rng.uniform()` takes, so such calls are respelled in the copy of a model that is listed.
"""

import ast
from typing import Any

_CONVERSIONS = {"float", "int", "abs", "round", "min", "max", "replace"}
_LIBRARIES = {"np", "numpy", "math"}


def respell_uniforms(function: Any, returns_state: bool) -> int:
    """Turn the calls in this function's tree that are surely used as numbers, and return how many there were."""
    parts = list(ast.walk(function))
    calls: list[Any] = [part for part in parts if _is_random(part)]
    if not calls:
        return 0
    parents = {child: part for part in parts for child in ast.iter_child_nodes(part)}

    def is_number(value: Any, seen: frozenset[str]) -> bool:
        match parent := parents[value]:
            case ast.BinOp() | ast.UnaryOp() | ast.AugAssign() | ast.Assign(targets=[ast.Subscript()]):
                return True
            case ast.Return():  # A helper may hand it on to be compared.
                return returns_state
            case ast.Assign(targets=[ast.Name(name)]):
                return is_read_as_number(name, seen)
            case ast.Tuple(items) if isinstance(assignment := parents[parent], ast.Assign):
                targets = getattr(assignment.targets[0], "elts", ())
                if len(targets) == len(items):
                    return is_read_as_number(getattr(targets[items.index(value)], "id", ""), seen)
                return is_number(parent, seen)
            case ast.Tuple() | ast.List() | ast.Dict() | ast.IfExp() | ast.keyword():
                return is_number(parent, seen)
            case ast.Call(ast.Name(name)):
                return name in _CONVERSIONS or name[0].isupper()  # A class, such as that of the state.
            case ast.Call(ast.Attribute(owner, name)):
                return getattr(owner, "id", "") in _LIBRARIES or name == "_replace"
        return False

    def is_read_as_number(name: str, seen: frozenset[str]) -> bool:
        reads = (part for part in parts if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Load))
        return name not in seen and any(is_number(read, seen | {name}) for read in reads if read.id == name)

    numbers = [call for call in calls if is_number(call, frozenset())]
    for call in numbers:
        call.func.attr = "uniform"
    return len(numbers)


def _is_random(node: Any) -> bool:
    match node:
        case ast.Call(ast.Attribute(ast.Name(), "random"), [], []):
            return True
    return False
