"""Rewriting the source of a user's function, where it uses syntax that Numba lacks.

`match` on tuples and classes becomes `if`. Generator expressions, `map` and key functions become plain loops and lists.
"""

import ast
from collections.abc import Callable
from types import CodeType
from typing import Any

from playout.compiler.language import (
    containers,
    dicts,
    kinds,
    maths,
    operators,
    records,
    reductions,
    sets,
    texts,
)
from playout.compiler.language.operations import Operation
from playout.compiler.language.reductions import IS_COMPENSATED
from playout.compiler.passes.commuting import sums_in
from playout.compiler.passes.streaming import streaming
from playout.compiler.user_code import inner_codes, source_of


def filled(source: str, place: ast.AST, **parts: Any) -> list[Any]:
    """Statements at the line of `place`, with expressions in place of some names."""

    class Fill(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> Any:
            return parts.get(node.id, node)

    tree = ast.parse(source)
    for node in ast.walk(tree):
        ast.copy_location(node, place)
    return Fill().visit(tree).body


def expression(source: str, place: ast.AST, **parts: Any) -> Any:
    return filled(source, place, **parts)[0].value


def defined(name: str, parameters: Any, body: list[Any]) -> Any:
    function: Any = ast.parse(f"def {name}({', '.join(parameters)}): pass").body[0]
    function.body = body
    return function


def without_match(node: ast.Match) -> Any:
    """Statements that do the same, or `node` if it needs none or has a pattern that is not covered."""
    patterns = [part for case in node.cases for part in ast.walk(case.pattern)]
    if any(isinstance(part, ast.MatchStar | ast.MatchMapping) for part in patterns) or not any(
        isinstance(part, ast.MatchSequence | ast.MatchClass) for part in patterns
    ):
        return node
    subject = f"po_subject_{node.lineno}"
    rest = list[Any]()
    for case in reversed(node.cases):
        tests = _tests(case.pattern, subject)
        if case.guard:
            tests.append(case.guard)
        if tests:
            rest = [ast.copy_location(ast.If(_joined(ast.And(), tests), case.body, rest), case.pattern)]
        else:
            rest = case.body
    return [*filled(f"{subject} = VALUE", node, VALUE=node.subject), *rest]


def _joined(operator: Any, tests: list[Any]) -> Any:
    return ast.BoolOp(operator, tests) if len(tests) > 1 else tests[0] if tests else ast.Constant(True)


def _tests(pattern: Any, x: str) -> list[Any]:
    """Conditions that all hold if the expression `x` matches, and that assign the pattern's names."""
    match pattern:
        case ast.MatchValue(value):
            return [expression(f"{x} == VALUE", pattern, VALUE=value)]
        case ast.MatchSingleton(value):
            return [expression(f"{x} is {value}", pattern)]
        case ast.MatchOr(options):
            return [_joined(ast.Or(), [_joined(ast.And(), _tests(option, x)) for option in options])]
        case ast.MatchSequence(items):
            shape = f"isinstance({x}, (tuple, list)) and len({x}) == {len(items)}"
            parts = {f"{x}[{i}]": item for i, item in enumerate(items)}
        case ast.MatchClass(cls, items, names, named):
            shape = f"isinstance({x}, {ast.unparse(cls)})"
            parts = {f"po_matched({x})[{i}]": item for i, item in enumerate(items)}
            parts |= {f"{x}.{name}": item for name, item in zip(names, named)}
        case _:
            inner = _tests(pattern.pattern, x) if pattern.pattern else []
            return (
                inner + [expression(f"(({pattern.name} := {x}), True)[1]", pattern)]
                if pattern.name
                else inner
            )
    return [
        expression(shape, pattern),
        *(test for part, item in parts.items() for test in _tests(item, part)),
    ]


# What comes before the loops, what is done with each item, and what comes after.
_EXTREME = (
    "po_found = False",
    "po_item = ITEM\npo_rank = RANK\nif not po_found: po_best, po_top, po_found = po_item, po_rank, True\n"
    "elif po_rank {} po_top: po_best, po_top = po_item, po_rank",
    "return po_best",
)
_PLAIN_SUM = "po_total = 0", "po_total = po_total + ITEM", "return po_total"
_COMPENSATED_SUM = (
    "po_total, po_lost = 0, 0.0",
    "po_item = ITEM\npo_lost += po_lost_in(po_total, po_item)\npo_total = po_total + po_item",
    "return po_settle(po_total, po_lost)",
)
_CONSUMERS = {
    "sum": _COMPENSATED_SUM if IS_COMPENSATED else _PLAIN_SUM,
    "any": ("", "if ITEM: return True", "return False"),
    "all": ("", "if not ITEM: return False", "return True"),
    "next": ("", "return ITEM", "raise StopIteration"),
    "min": tuple(part.format("<") for part in _EXTREME),
    "max": tuple(part.format(">") for part in _EXTREME),
}
# Numba can call a lambda that uses outer variables, but not pass it on.
_SORTED = (
    "[po_p[1] for po_p in sorted([(KEY(po_x), po_x) for po_x in list(ITEMS)], "
    "key=lambda po_q: po_q[0], reverse=REVERSE)]"
)
_ORDERED = "range", "enumerate", "zip", "sorted", "reversed", "product", "items", "values", "keys"
_FILLING = "append", "extend", "insert", "add", "update"
_LISTING = {"set", "frozenset", "enumerate", "zip", "dict"}
_ON_NEW_LIST = {"tuple": "po_as_tuple", "list": "po_own_list", "sorted": "po_sort"}  # They spare a copy.


class _Rewriter(ast.NodeTransformer):
    """It follows which names are variables, and gathers the functions that it has `lifted` out."""

    def __init__(self, code: CodeType, scope: dict[str, Any], variables: set[str], methods: set[str]) -> None:
        self.code = code
        self.scope = scope
        self.methods = methods
        self.visible = {*variables, *code.co_freevars}  # The names that are not constants, here.
        self.lifted: list[Any] = []
        self.splits_returns = False
        self.function: Any = None  # The whole of what is rewritten.

    def _within(self, node: Any, names: set[str]) -> Any:
        outside = self.visible
        self.visible = self.visible | names
        node = self.generic_visit(node)
        self.visible = outside
        return node

    def visit_FunctionDef(self, node: Any) -> Any:
        names = {arg.arg for arg in ast.walk(node.args) if isinstance(arg, ast.arg)}
        waiting = list(ast.iter_child_nodes(node))
        while waiting:
            inner = waiting.pop()
            if isinstance(inner, ast.Name) and isinstance(inner.ctx, ast.Store):
                names.add(inner.id)
            if isinstance(inner, ast.FunctionDef | ast.MatchAs) and inner.name:
                names.add(inner.name)
            if not isinstance(inner, ast.comprehension | ast.FunctionDef):
                waiting += ast.iter_child_nodes(inner)
        for arg in ast.walk(node.args):
            if isinstance(arg, ast.arg):
                arg.annotation = None
        return self._within(node, names)

    visit_Lambda = visit_FunctionDef

    def visit_ListComp(self, node: Any) -> Any:
        return self._within(node, _targets(node))

    visit_GeneratorExp = visit_ListComp

    def visit_DictComp(self, node: ast.DictComp) -> Any:
        pairs = ast.ListComp(ast.Tuple([node.key, node.value], ast.Load()), node.generators)
        return self.visit(expression("po_dict_of(PAIRS)", node, PAIRS=ast.copy_location(pairs, node)))

    def visit_Call(self, node: Any) -> Any:
        match node.func:
            case ast.Attribute(ast.Call(ast.Name("super"), []), name):
                node.func = expression(f"{SUPER}.{name}", node)
                node.args.insert(0, expression(self.code.co_varnames[0], node))
            case ast.Attribute(ast.Call(ast.Name("bin"), [n]), "count") if self.are_builtins("bin"):
                if [*map(ast.unparse, node.args)] == ["'1'"]:
                    return expression("po_bit_count(N)", node, N=self.visit(n))
        name = self.builtin(node)
        if name == "set" and not node.args and not hasattr(node, "is_filled"):
            return expression("po_empty_set()", node)
        if _last_name(node.func) == "deque" and not (
            node.args or node.keywords or hasattr(node, "is_filled")
        ):
            node.args = [expression("()", node)]
        options = {keyword.arg: keyword.value for keyword in node.keywords}
        first: Any = next(iter(node.args), None)
        key = options.get("key")
        if self.builtin(first) == "map" and len(first.args) == 2:
            node.args[0] = expression(
                "(F(po_y) for po_y in ITEMS)", node, F=first.args[0], ITEMS=first.args[1]
            )
        if (
            name in ("min", "max")
            and options
            and len(node.args) == 1
            and not isinstance(node.args[0], ast.GeneratorExp)
        ):
            node.args[0] = expression("(po_x for po_x in ITEMS)", node, ITEMS=first)
        if name == "sorted" and isinstance(key, ast.Lambda) and self.visible & _free(key):
            reverse = options.get("reverse", ast.Constant(False))
            return self.visit(expression(_SORTED, node, ITEMS=node.args[0], KEY=key, REVERSE=reverse))
        is_new_list = self.builtin(first) == "sorted"
        self.generic_visit(node)
        if node.args and isinstance(loops := node.args[0], ast.GeneratorExp):
            has_walrus = any(isinstance(part, ast.NamedExpr) for part in ast.walk(node))
            if name in _CONSUMERS and (len(node.args) == 1 or name == "next") and not has_walrus:
                return self._lift(node, name, {keyword.arg: keyword.value for keyword in node.keywords})
            if name in (*_LISTING, *_ON_NEW_LIST) or _last_name(node.func) in (
                "prod",
                "extend",
                "Counter",
                "join",
                "union",
                "update",
                "deque",
            ):
                node.args[0] = as_list(loops)
        if (
            name in ("set", "frozenset", "sorted")
            and not key
            and isinstance(next(iter(node.args), None), ast.ListComp)
        ):
            for loop in node.args[0].generators:
                loop.iter = self.order_free(loop.iter, loops)
        if name in _ON_NEW_LIST and node.args and (is_new_list or isinstance(node.args[0], ast.ListComp)):
            node.func = expression(_ON_NEW_LIST[name], node)
        return node

    def order_free(self, items: Any, loops: Any) -> Any:
        """What a loop of a comprehension goes through, whose order matters only if the comprehension draws."""
        variables = self.visible & _free(loops)
        called = {getattr(call.func, "id", "") for call in ast.walk(loops) if isinstance(call, ast.Call)}
        if not _may_be_set(items) or variables & called:
            return items
        source = f"po_unordered(po_unless_drawing(ITEMS, {', '.join(sorted(variables))}))"
        return expression(source, items, ITEMS=items)

    def builtin(self, call: Any) -> str:
        """The name of the builtin that this calls, if it does."""
        name = getattr(getattr(call, "func", None), "id", "")
        return name if self.are_builtins(name) else ""

    def are_builtins(self, *names: str) -> bool:
        return not any(name in self.visible or name in self.scope for name in names)

    def _lift(self, node: Any, name: str, options: dict[Any, Any]) -> Any:
        """A function of plain loops for `sum(x for ...)` and the like, and the call to it."""
        if set(options) - ({"key", "default"} if name in ("min", "max") else set()):
            return node
        loops = node.args[0]
        default = options.get("default") or next(iter(node.args[1:]), None)
        before, each, after = _CONSUMERS[name]
        rank = expression("KEY(po_item)" if "key" in options else "po_item", node, KEY=options.get("key"))
        if _free(rank) & _targets(loops):
            return node
        free = _free(loops)
        item = loops.elt
        if name == "sum":  # Each loop's items are kept, to tell whether they are a set's.
            sources = ", ".join(
                f"po_source_{i}" for i, loop in enumerate(loops.generators) if _may_be_set(loop.iter)
            )
            item = expression(f"po_summand(ITEM, {sources})", node, ITEM=item) if sources else item
        body = filled(each, node, ITEM=item, RANK=rank)
        for i, loop in reversed([*enumerate(loops.generators)]):
            keeping = (
                filled(f"po_source_{i} = ITEMS", node, ITEMS=loop.iter)
                if name == "sum" and _may_be_set(loop.iter)
                else []
            )
            if keeping:
                loop.iter = expression(f"po_source_{i}", node)
            if name != "next" and "key" not in options:
                loop.iter = self.order_free(loop.iter, node.args[0])
            for test in reversed(loop.ifs):
                body = [ast.copy_location(ast.If(test, body, []), node)]
            body = [*keeping, ast.copy_location(ast.For(loop.target, loop.iter, body, []), node)]
        if default:
            after = "return po_default" if name == "next" else "return po_best if po_found else po_default"
        given = sorted(self.visible & (free | _free(rank)))
        body = [*filled(before, node), *body, *filled(after, node)]
        parameters = [*given, "po_default"] if default else given
        function = defined(f"po_{name}_{len(self.lifted)}", parameters, body)
        self.lifted.append(ast.copy_location(function, node))
        return expression(f"{function.name}({', '.join(parameters)})", node, po_default=default)

    def visit_JoinedStr(self, node: Any) -> Any:
        """An f-string with no formats, as a sum of strings."""
        self.generic_visit(node)
        if not node.values or any(
            getattr(x, "format_spec", None) or getattr(x, "conversion", -1) >= 0 for x in node.values
        ):
            return node
        parts = {f"X{i}": x if isinstance(x, ast.Constant) else x.value for i, x in enumerate(node.values)}
        return expression(" + ".join(f"po_str({name})" for name in parts), node, **parts)

    def visit_Return(self, node: ast.Return) -> Any:
        """`return a if c else b`, as two returns, which need not be of one kind."""
        if isinstance(choice := node.value, ast.IfExp) and self.splits_returns:
            first, second = (filled("return X", node, X=x) for x in (choice.body, choice.orelse))
            return self.visit(ast.copy_location(ast.If(choice.test, first, second), node))
        return self.generic_visit(node)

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
        before = stars[0]
        after = len(targets) - stars[0] - 1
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
            loop.body[0].targets = [node.target]
            loop.orelse = node.orelse
            loop.body += node.body
            return [first, self.generic_visit(loop)]
        if isinstance(node.iter, ast.Name | ast.Attribute) and (sums := sums_in(node, self.function)):
            return self._in_any_order(self.generic_visit(node), sums)
        return self.generic_visit(node)

    def _in_any_order(self, loop: Any, sums: list[Any]) -> Any:
        """A loop that only adds, which may then go through a set as long as nothing is rounded."""
        for step in sums:
            source = f"po_addend(X, {step.target.id}, ITEMS)"
            step.value = expression(source, step, X=step.value, ITEMS=loop.iter)
        loop.iter = expression("po_unordered(ITEMS)", loop, ITEMS=loop.iter)
        return loop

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
        if pairs is None and len(node.keys) == 2 and node.keys[0] is None and node.keys[1]:
            return expression(
                "po_with_entry(TABLE, KEY, X)", node, TABLE=node.values[0], KEY=node.keys[1], X=node.values[1]
            )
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
        """`[*a, b]`; and a `[]` that nothing fills, of which Numba could not infer the type."""
        if isinstance(node.ctx, ast.Load) and not node.elts and not hasattr(node, "is_filled"):
            return expression("po_empty_list()", node)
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


def _may_be_set(items: Any) -> bool:
    is_ordered = isinstance(items, ast.Call) and _last_name(items.func) in _ORDERED
    return not (is_ordered or isinstance(items, ast.Tuple | ast.List | ast.Constant))


def _mark_filled(function: Any, is_method: bool) -> None:
    """Mark each value that is assigned to a variable to which items are added, or to an attribute of `self`."""
    subject = [arg.arg for arg in function.args.args[:1]] if is_method else []
    filled_names = {
        node.value.id
        for node in ast.walk(function)
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.attr in _FILLING
    }
    for node in ast.walk(function):
        if isinstance(node, ast.Assign | ast.AnnAssign):
            for target in getattr(node, "targets", None) or [node.target]:  # type: ignore[union-attr]
                pairs = zip(
                    getattr(target, "elts", [target]), getattr(node.value, "elts", None) or [node.value]
                )
                for variable, value in pairs:
                    is_own = getattr(getattr(variable, "value", None), "id", None) in subject
                    if value and (is_own or getattr(variable, "id", None) in filled_names):
                        vars(value)["is_filled"] = True


def _last_name(node: Any) -> str:
    return getattr(node, "attr", None) or getattr(node, "id", "")


def as_list(loops: Any) -> Any:
    """A list comprehension with the loops of another kind of comprehension."""
    return ast.copy_location(ast.ListComp(loops.elt, loops.generators), loops)


def _targets(loops: Any) -> set[str]:
    """The names that a comprehension assigns."""
    return {name for loop in loops.generators for name in _free(loop.target)}


def _free(node: Any) -> set[str]:
    """The names that an expression takes from outside."""
    inner = {name for part in ast.iter_child_nodes(node) for name in _free(part)}
    if hasattr(node, "generators"):
        return inner - _targets(node) | _free(node.generators[0].iter)
    if isinstance(node, ast.Lambda):
        return inner - {arg.arg for arg in node.args.args} | _free(node.args)
    return {node.id} if isinstance(node, ast.Name) else inner


SUPER = "playout_super"
"""The global that stands for the next class after the method's own."""

HELPERS = {
    SUPER: None,
    "po_replaced": operators.replaced,
    "po_own_list": containers.own_list,
    "po_as_tuple": kinds.as_loose_tuple,
    "po_with_entry": dicts.with_entry,
    "po_dict_of": dicts.dict_of,
    "po_lost_in": reductions.lost_in,
    "po_settle": reductions.settle,
    "po_addend": reductions.addend,
    "po_summand": reductions.summand,
    "po_unless_drawing": containers.unless_drawing,
    "po_unordered": containers.unordered,
    "po_empty_list": containers.empty_list,
    "po_empty_set": sets.empty_set,
    "po_str": texts.string_of,
    "po_bit_count": maths.INT_METHODS["bit_count"],
    "po_sort": reductions.sort,
    "po_iterable": containers.iterable,
    "po_matched": records.matched,
    "po_is_empty_list": containers.is_empty_list,
    "po_require_plain": dicts.require_plain,
    "po_sequence": Operation(lambda x: kinds.same if kinds.is_list(x) else reductions.BUILTINS[tuple]),
}
"""The globals that rewritten code needs."""


def rewrite(
    code: CodeType,
    scope: dict[str, Any],
    variables: set[str],
    methods: set[str],
    streams: bool = False,
    mark: Callable[[Any, CodeType | None], None] | None = None,
    splits_returns: bool = False,
) -> tuple[CodeType, list[CodeType]]:
    """Code that does the same, and the code of the global functions that it then calls.

    `variables` are the globals that are not constants, and `methods` the names of the user's own functions.
    Without the very source of `code`, it is left as it is. `mark` may edit each function's tree, and is given the
    code that it came from unless it was lifted out. If it `streams`, see `streaming`.
    """
    if (node := source_of(code)) is None:
        return code, []
    if streams:
        node = streaming(node, {*scope, *code.co_varnames, *code.co_cellvars, *code.co_freevars})
    rewriter = _Rewriter(code, scope, variables, methods)
    rewriter.splits_returns = splits_returns
    body = [ast.copy_location(ast.Return(node.body), node)] if isinstance(node, ast.Lambda) else node.body
    function = defined("po_function", [], [])
    function.args = node.args
    function.body = body
    function.args.defaults = []
    function.args.kw_defaults = [None] * len(node.args.kwonlyargs)
    rewriter.function = function
    before = ast.dump(function)
    _mark_filled(function, "." in code.co_qualname.rpartition("<locals>.")[2])
    function = ast.copy_location(rewriter.visit(function), node)
    if mark:
        mark(function, code)
        for inner in rewriter.lifted:
            mark(inner, None)
    if ast.dump(function) == before and not streams:
        return code, []
    return recompiled(code, function, rewriter.lifted)


def recompiled(code: CodeType, function: Any, others: list[Any]) -> tuple[CodeType, list[CodeType]]:
    """The code of a tree that stands for `code` and has its free variables, and that of `others` beside it."""
    module = ast.Module([defined("po_outer", code.co_freevars, [function]), *others], [])
    outer, *lifted = inner_codes(
        compile(ast.fix_missing_locations(module), code.co_filename, "exec", dont_inherit=True)
    )
    return next(inner for inner in inner_codes(outer) if inner.co_name == function.name), lifted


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
