"""Rewriting the source of a user's function, where it uses syntax that Numba lacks."""

import ast
from types import CodeType
from typing import Any

from playout.compiler.language import containers, dicts, kinds, operators, records, reductions
from playout.compiler.language.operations import Operation
from playout.compiler.passes.loops import LoopRewriter, as_list
from playout.compiler.passes.patterns import defined, expression, filled, without_match
from playout.compiler.passes.sources import inner_codes, source_of

SUPER = "playout_super"
"""The global that stands for the next class after the method's own."""

HELPERS = {
    SUPER: None,
    "po_replaced": operators.replaced,
    "po_own_list": containers.own_list,
    "po_as_tuple": kinds.as_loose_tuple,
    "po_dict_of": dicts.dict_of,
    "po_lost_in": reductions.lost_in,
    "po_settle": reductions.settle,
    "po_whole_total": reductions.whole_total,
    "po_sort": reductions.sort,
    "po_iterable": containers.iterable,
    "po_matched": records.matched,
    "po_is_empty_list": containers.is_empty_list,
    "po_require_plain": dicts.require_plain,
    "po_sequence": Operation(lambda x: kinds.same if kinds.is_list(x) else reductions.BUILTINS[tuple]),
}
"""The globals that rewritten code needs."""


def rewrite(
    code: CodeType, scope: dict[str, Any], variables: set[str], methods: set[str]
) -> tuple[CodeType, list[CodeType]]:
    """Code that does the same, and the code of the global functions that it then calls.

    `variables` are the globals that are not constants, and `methods` the names of the user's own functions.
    Without the very source of `code`, it is left as it is.
    """
    if (node := source_of(code)) is None:
        return code, []
    rewriter = _Rewriter(code, scope, variables, methods)
    body = [ast.Return(node.body)] if isinstance(node, ast.Lambda) else node.body
    function = defined("po_function", [], [])
    function.args, function.body = node.args, body
    function.args.defaults, function.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    before = ast.dump(function)
    function = ast.copy_location(rewriter.visit(function), node)
    if ast.dump(function) == before:
        return code, []
    module = ast.Module([defined("po_outer", code.co_freevars, [function]), *rewriter.lifted], [])
    outer, *lifted = inner_codes(
        compile(ast.fix_missing_locations(module), code.co_filename, "exec", dont_inherit=True)
    )
    return next(inner for inner in inner_codes(outer) if inner.co_name == "po_function"), lifted


def _named(args: list[Any], keywords: list[ast.keyword]) -> dict[str, Any] | None:
    """What `update` is given, if that is no more than values under distinct, written names."""
    pairs: list[Any] = [(keyword.arg, keyword.value) for keyword in keywords]
    for table in args:
        if not isinstance(table, ast.Dict):
            return None
        pairs[:0] = zip(
            [key.value if isinstance(key, ast.Constant) else None for key in table.keys], table.values
        )
    named = dict(pairs)
    return named if len(named) == len(pairs) and all(type(name) is str for name in named) else None


class _Rewriter(LoopRewriter):
    def __init__(self, code: CodeType, scope: dict[str, Any], variables: set[str], methods: set[str]) -> None:
        super().__init__(code, scope, variables)
        self.methods = methods

    def visit_Call(self, node: Any) -> Any:
        match node.func:
            case ast.Attribute(ast.Call(ast.Name("super"), []), name):
                node.func = expression(f"{SUPER}.{name}", node)
                node.args.insert(0, expression(self.code.co_varnames[0], node))
        return super().visit_Call(node)

    def visit_Assert(self, node: ast.Assert) -> Any:
        return ast.copy_location(ast.Assert(self.visit(node.test), None), node)

    def visit_Raise(self, node: ast.Raise) -> Any:
        """The interpreter makes the call again, and raises the real thing."""
        return filled("raise AssertionError", node)

    def visit_Assign(self, node: ast.Assign) -> Any:
        """`first, *rest = items`, and `a, b = (x for ...)`."""
        targets = getattr(node.targets[0], "elts", [])
        if targets and len(node.targets) == 1 and isinstance(node.value, ast.GeneratorExp):
            node.value = as_list(node.value)
        self.generic_visit(node)
        stars = [i for i, target in enumerate(targets) if isinstance(target, ast.Starred)]
        if not stars or len(node.targets) > 1:
            return node
        before, after = stars[0], len(targets) - stars[0] - 1
        parts = [
            *(f"po_all[{i}]" for i in range(before)),
            f"po_own_list(po_all[{before}:{-after or ''}])",
            *(f"po_all[{i}]" for i in range(-after, 0)),
        ]
        source = f"po_all = po_sequence(ALL)\nassert len(po_all) >= {before + after}\n_ = {', '.join(parts)},"
        statements = filled(source, node, ALL=node.value)
        statements[-1].targets = [
            ast.Tuple(
                [getattr(t, "value", t) if isinstance(t, ast.Starred) else t for t in targets], ast.Store()
            )
        ]
        return statements

    def visit_For(self, node: Any) -> Any:
        """`for x in reversed(items)`, if the loop may change the items. Otherwise `reversed` makes a copy."""
        items = node.iter.args[0] if self.builtin(node.iter) == "reversed" and node.iter.args else None
        parts = (ast.dump(part) for statement in node.body for part in ast.walk(statement))
        if isinstance(items, ast.Name | ast.Attribute) and ast.dump(items) in parts:
            name = f"po_items_{node.lineno}"
            source = (
                f"{name} = po_iterable(ITEMS)\nfor po_i in range(len({name}) - 1, -1, -1): _ = {name}[po_i]"
            )
            first, loop = filled(source, node, ITEMS=items)
            loop.body[0].targets, loop.orelse = [node.target], node.orelse
            loop.body += node.body
            return [first, self.generic_visit(loop)]
        return self.generic_visit(node)

    def visit_Expr(self, node: ast.Expr) -> Any:
        """`table.update(name=value)`, as assignments."""
        match node.value:
            case ast.Call(ast.Attribute(ast.Name(table), "update"), args, keywords):
                if "update" not in self.methods and (named := _named(args, keywords)):
                    targets = "".join(f"{table}[{name!r}], " for name in named)
                    values = self.visit(ast.Tuple([*named.values()], ast.Load()))
                    return filled(f"po_require_plain({table})\n{targets} = ALL", node, ALL=values)
        return self.generic_visit(node)

    def visit_Match(self, node: ast.Match) -> Any:
        self.generic_visit(node)
        return without_match(node) if self.are_builtins("isinstance", "len", "tuple", "list") else node

    def visit_Dict(self, node: Any) -> Any:
        """`{**state, "name": value}`."""
        self.generic_visit(node)
        pairs = _named([ast.Dict(node.keys[1:], node.values[1:])], [])
        if node.keys[:1] != [None] or pairs is None or not self.are_builtins("dict"):
            return node
        call = expression("dict(TABLE)", node, TABLE=node.values[0])
        call.keywords = [*map(ast.keyword, pairs, pairs.values())]
        return call

    def visit_Compare(self, node: ast.Compare) -> Any:
        """`x in {1, 2}`, which needs no set; and `x == []`, whose list has no type."""
        match node:
            case ast.Compare(left, [ast.Eq() | ast.NotEq() as op], [ast.List([])]):
                test = "po_is_empty_list(X)" if isinstance(op, ast.Eq) else "not po_is_empty_list(X)"
                return expression(test, node, X=self.visit(left))
        if isinstance(node.ops[-1], ast.In | ast.NotIn) and isinstance(last := node.comparators[-1], ast.Set):
            node.comparators[-1] = ast.copy_location(ast.Tuple(last.elts, ast.Load()), last)
        return self.generic_visit(node)

    def visit_Set(self, node: ast.Set | ast.SetComp) -> Any:
        """Numba cannot infer the type of a set that is written out."""
        if not self.are_builtins("set"):
            return node
        items = ast.List(node.elts, ast.Load()) if isinstance(node, ast.Set) else as_list(node)
        return self.visit(expression("set(ITEMS)", node, ITEMS=ast.copy_location(items, node)))

    visit_SetComp = visit_Set

    def visit_List(self, node: ast.List) -> Any:
        """`[*a, b]`."""
        self.generic_visit(node)
        if not isinstance(node.ctx, ast.Load) or not any(isinstance(item, ast.Starred) for item in node.elts):
            return node
        return expression("list(ITEMS)", node, ITEMS=ast.Tuple(node.elts, ast.Load()))

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        """`board[:i] + (x,) + board[i + 1 :]`, which keeps the tuple's length; and `state | {"name": value}`."""
        if isinstance(node.op, ast.BitOr) and isinstance(table := node.right, ast.Dict):
            return self.visit(
                ast.copy_location(ast.Dict([None, *table.keys], [node.left, *table.values]), node)
            )
        self.generic_visit(node)
        match node:
            case ast.BinOp(
                ast.BinOp(ast.Subscript(items, ast.Slice(None, i, None)), ast.Add(), ast.Tuple([x])),
                ast.Add(),
                rest,
            ) if i:
                is_plain = not any(
                    isinstance(part, ast.Call | ast.Starred)
                    for part in (*ast.walk(items), *ast.walk(i), x)
                    if part is not x or isinstance(x, ast.Starred)
                )
                if is_plain and ast.dump(rest) == ast.dump(
                    expression("ITEMS[AT + 1:]", node, ITEMS=items, AT=i)
                ):
                    return expression("po_replaced(ITEMS, AT, X)", node, ITEMS=items, AT=i, X=x)
        return node
