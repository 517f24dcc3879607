"""Rewriting a function that returns or yields items, so that it hands them over one at a time.

No list is then made, and one branch may return a range where another returns a list or a tuple.
"""

import ast
import copy
from collections.abc import Iterator
from typing import Any

SINK = "po_sink"
"""The rewritten function's last parameter. Its scope must have `po_add(sink, item)` and `po_has_items(sink)`."""

_COMPREHENSIONS = ast.ListComp, ast.SetComp, ast.GeneratorExp


def streaming(node: Any, shadowed: set[str]) -> Any:
    """A definition that calls `po_add` with each item, and returns whether every such call was true.

    `shadowed` are the names that do not mean Python's builtins there.
    """
    node = copy.deepcopy(node)
    body = [ast.copy_location(ast.Return(node.body), node)] if isinstance(node, ast.Lambda) else node.body
    is_generator = any(isinstance(part, ast.Yield | ast.YieldFrom) for part in _own_nodes(node))
    streamer = _Streamer(shadowed, is_generator)
    body = [streamer.visit(statement) for statement in body]
    function: Any = ast.copy_location(ast.parse("def po_function(): pass").body[0], node)
    function.args = node.args
    function.args.kwonlyargs.append(ast.arg(SINK))
    function.body = [*body, ast.copy_location(ast.Return(ast.Constant(is_generator)), body[-1])]
    return ast.fix_missing_locations(function)


def _own_nodes(function: Any) -> Iterator[ast.AST]:
    """The nodes of a function, without those of the functions inside it."""
    for child in ast.iter_child_nodes(function):
        yield child
        if not isinstance(child, ast.FunctionDef | ast.Lambda):
            yield from _own_nodes(child)


class _Streamer(ast.NodeTransformer):
    def __init__(self, shadowed: set[str], is_generator: bool) -> None:
        self.shadowed = shadowed
        self.is_generator = is_generator

    def visit_FunctionDef(self, node: Any) -> Any:
        return node

    def visit_Return(self, node: ast.Return) -> Any:
        added = (
            ast.Constant(self.is_generator)
            if self.is_generator or not node.value
            else self.adding(node.value, is_all=True)
        )
        return ast.copy_location(ast.Return(added), node)

    def visit_Expr(self, node: ast.Expr) -> Any:
        if not (isinstance(node.value, ast.Yield | ast.YieldFrom) and (value := node.value.value)):
            return node
        added = _add(value) if isinstance(node.value, ast.Yield) else self.adding(value)
        failed = ast.If(ast.UnaryOp(ast.Not(), added), [ast.Return(ast.Constant(False))], [])
        return ast.copy_location(failed, node)

    def adding(self, items: Any, is_all: bool = False) -> Any:
        """An expression that adds the items. If that `is_all` that is added, the sink shows whether there were any."""
        match items:
            case ast.IfExp(test, first, second):
                return ast.IfExp(test, self.adding(first, is_all), self.adding(second, is_all))
            case ast.List(parts) | ast.Tuple(parts) | ast.Set(parts):
                each = (self.adding(x.value) if isinstance(x, ast.Starred) else _add(x) for x in parts)
                return _all(*each)
            case ast.BinOp(left, ast.Add(), right) if self.is_list(left) and self.is_list(right):
                return _all(self.adding(left), self.adding(right))
            case ast.BoolOp(ast.Or(), [first, second]) if self.is_list(first) and is_all:
                otherwise = ast.BoolOp(ast.Or(), [_call("po_has_items", _name(SINK)), self.adding(second)])
                return _all(self.adding(first), otherwise)
            case ast.Call(ast.Name("list" | "tuple" as name), [inner], []) if name not in self.shadowed:
                return self.adding(inner)
        if isinstance(items, _COMPREHENSIONS):
            loops = ast.GeneratorExp(_add(items.elt), items.generators)
        else:
            loop = ast.comprehension(ast.Name("po_each", ast.Store()), items, [], 0)
            loops = ast.GeneratorExp(_add(_name("po_each")), [loop])
        return ast.copy_location(_call("all", loops), items)

    def is_list(self, node: Any) -> bool:
        match node:
            case ast.List() | ast.ListComp():
                return True
            case ast.Call(ast.Name("list"), [_], []):
                return "list" not in self.shadowed
            case ast.BinOp(left, ast.Add(), right) | ast.IfExp(_, left, right):
                return self.is_list(left) and self.is_list(right)
        return False


def _name(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def _call(function: str, *args: Any) -> ast.Call:
    return ast.Call(_name(function), list(args), [])


def _add(item: Any) -> ast.Call:
    return ast.copy_location(_call("po_add", _name(SINK), item), item)


def _all(*tests: Any) -> Any:
    return ast.BoolOp(ast.And(), list(tests)) if len(tests) > 1 else tests[0] if tests else ast.Constant(True)
