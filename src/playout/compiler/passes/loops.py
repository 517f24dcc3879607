"""Turning generator expressions, `map` and key functions, which Numba lacks, into plain loops and lists."""

import ast
from types import CodeType
from typing import Any

from playout.compiler.language.reductions import IS_COMPENSATED
from playout.compiler.passes.patterns import defined, expression, filled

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
_LISTING = {"set", "enumerate", "zip", "dict"}
_ON_NEW_LIST = {"tuple": "po_as_tuple", "list": "po_own_list", "sorted": "po_sort"}  # They spare a copy.


class LoopRewriter(ast.NodeTransformer):
    """It follows which names are variables, and gathers the functions that it has `lifted` out."""

    def __init__(self, code: CodeType, scope: dict[str, Any], variables: set[str]) -> None:
        self.code, self.scope = code, scope
        self.visible = {*variables, *code.co_freevars}  # The names that are not constants, here.
        self.lifted: list[Any] = []

    def _within(self, node: Any, names: set[str]) -> Any:
        outside, self.visible = self.visible, self.visible | names
        node = self.generic_visit(node)
        self.visible = outside
        return node

    def visit_FunctionDef(self, node: Any) -> Any:
        names = {arg.arg for arg in ast.walk(node.args) if isinstance(arg, ast.arg)}
        waiting = list(ast.iter_child_nodes(node))
        while waiting:
            inner = waiting.pop()
            names |= {inner.id} if isinstance(inner, ast.Name) and isinstance(inner.ctx, ast.Store) else set()
            names |= (
                {inner.name} if isinstance(inner, ast.FunctionDef | ast.MatchAs) and inner.name else set()
            )
            waiting += (
                [] if isinstance(inner, ast.comprehension | ast.FunctionDef) else ast.iter_child_nodes(inner)
            )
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
        name, options = self.builtin(node), {keyword.arg: keyword.value for keyword in node.keywords}
        first: Any
        first, key = next(iter(node.args), None), options.get("key")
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
            if name in (*_LISTING, *_ON_NEW_LIST) or _last_name(node.func) in ("prod", "extend", "Counter"):
                node.args[0] = as_list(loops)
        if name in _ON_NEW_LIST and node.args and (is_new_list or isinstance(node.args[0], ast.ListComp)):
            node.func = expression(_ON_NEW_LIST[name], node)
        return node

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
        loops, default = node.args[0], options.get("default") or next(iter(node.args[1:]), None)
        before, each, after = _CONSUMERS[name]
        rank = expression("KEY(po_item)" if "key" in options else "po_item", node, KEY=options.get("key"))
        if _free(rank) & _targets(loops):
            return node
        free = _free(loops)
        body = filled(each, node, ITEM=loops.elt, RANK=rank)
        for loop in reversed(loops.generators):
            if self.builtin(loop.iter) == "set" and name != "next" and "key" not in options:
                loop.iter = expression("sorted(ITEMS)", node, ITEMS=loop.iter)  # Any order will do.
                after = "return po_whole_total(po_total)" if name == "sum" else after
            for test in reversed(loop.ifs):
                body = [ast.copy_location(ast.If(test, body, []), node)]
            body = [ast.copy_location(ast.For(loop.target, loop.iter, body, []), node)]
        if default:
            after = "return po_default" if name == "next" else "return po_best if po_found else po_default"
        given = sorted(self.visible & (free | _free(rank)))
        body = [*filled(before, node), *body, *filled(after, node)]
        self.lifted.append(
            ast.copy_location(
                defined(f"po_{name}_{len(self.lifted)}", [*given, *["po_default"] * bool(default)], body),
                node,
            )
        )
        return expression(
            f"{self.lifted[-1].name}({', '.join([*given, *['DEFAULT'] * bool(default)])})",
            node,
            DEFAULT=default,
        )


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
