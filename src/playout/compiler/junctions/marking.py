"""Putting calls into a function's source that report its junctions to the tape.

    po_loop_4 = po_enter_loop(rng)
    while x in taken:
        po_junction(rng, 4, po_loop_4, (taken,))
        x = rng.integers(10)

Every loop that draws has a junction at the start of its body. Its key holds only the variables that the loop mentions,
so it counts only within one pass through the loop. `step` also has one before each of its own statements that draws,
whose key holds all that the rest of `step` reads, and so counts for every state and action.
"""

import ast
from types import CodeType
from typing import Any

from playout.compiler.junctions.liveness import (
    assigned_first,
    live_before,
    live_in_loop,
    mentioned,
    surely_assigned,
    written,
)
from playout.compiler.junctions.uniforms import respell_uniforms
from playout.compiler.passes.syntax import filled, rewrite
from playout.compiler.scan import Scan
from playout.runtime.draws import Draws
from playout.runtime.tape import FOR_LOOP, KINDS, STATEMENT, WHILE_LOOP

_DRAWS = {name for name in dir(Draws) if not name.startswith("_")}
# With any of these, variables can change or be read in ways that `liveness` does not follow.
_UNFOLLOWED = (
    ast.Try
    | ast.TryStar
    | ast.With
    | ast.Global
    | ast.Nonlocal
    | ast.Yield
    | ast.YieldFrom
    | ast.ClassDef
    | ast.Import
    | ast.ImportFrom
)


class Marker:
    """Marks the functions that one model reaches. `count` is the number of junctions so far, of these `kinds`.

    It also respells each `rng.random()` that is used as a number, of which there were `n_respelled`.
    """

    def __init__(self, scan: Scan) -> None:
        is_only_ours = scan.names.get("step", True) is None  # Nothing but playout calls `step`.
        self.step = getattr(scan.subject.step, "__code__", None) if is_only_ours else None
        self.count = 0
        self.n_respelled = 0
        self.kinds: set[int] = set()

    def __call__(self, function: Any, code: CodeType | None) -> None:
        self.n_respelled += respell_uniforms(function, code is not None and code.co_name in ("start", "step"))
        if not any(_hides_variables(part) for statement in function.body for part in ast.walk(statement)):
            _Function(self, function, is_step=code is not None and code is self.step).mark()

    @property
    def n_edits(self) -> int:
        return self.count + self.n_respelled

    def new_site(self, kind: int) -> int:
        self.count += 1
        self.kinds.add(kind)
        return self.count * KINDS + kind


def survey(scan: Scan) -> Marker:
    """A marker that has been over the scanned model as it is rewritten for compiling."""
    marker = Marker(scan)
    for code in scan.codes:
        rewrite(code, {}, set(), set(), mark=marker)
    return marker


def _hides_variables(node: Any) -> bool:
    match node:
        case ast.Name(name, context):
            return isinstance(context, ast.Del) or name in ("locals", "vars", "eval", "exec")
        case ast.Attribute(attr=name):  # Outside its class, a private name means something else.
            return name.startswith("__") and not name.endswith("__")
    return isinstance(node, _UNFOLLOWED)


class _Function:
    """One function's tree, and what is known of its variables."""

    def __init__(self, marker: Marker, tree: Any, is_step: bool) -> None:
        self.marker = marker
        self.tree = tree
        self.is_step = is_step
        self.parameters = [part.arg for part in ast.walk(tree.args) if isinstance(part, ast.arg)]
        self.changed = written(tree.body)
        self.variables = self.changed | set(self.parameters)
        if self.parameters[:1] == ["self"]:
            self.variables -= {"self"} - self.changed
        parts = list(ast.walk(tree))[1:]
        # An inner function, or a generator that is kept, reads its variables later than where it is written.
        self.deferred = [part for part in parts if isinstance(part, ast.FunctionDef)] + [
            part
            for part in parts
            if isinstance(part, ast.Assign) and isinstance(part.value, ast.Lambda | ast.GeneratorExp)
        ]
        self.rng = next(
            (name for name in self.parameters if name not in self.changed and self._is_rng(name)), None
        )

    def _is_rng(self, name: str) -> bool:
        if self.is_step:
            return name in self.parameters[3:] and name != "step"
        return name == "rng" or any(
            isinstance(part, ast.Attribute) and part.attr in _DRAWS and getattr(part.value, "id", "") == name
            for part in ast.walk(self.tree)
            if name != "self"
        )

    def mark(self) -> None:
        if self.rng is None or self.rng in mentioned(self.deferred):
            return
        body = self.tree.body
        before = self._statement_junctions(body) if self.is_step else {}
        marked = self._marked(body, set(self.parameters), set(), set(), set())
        self.tree.body = [new for old in marked for new in (*before.get(old, ()), old)]

    def _draws(self, node: Any) -> bool:
        return self.rng in mentioned([node])

    def _key(self, live: set[str], assigned: set[str]) -> list[str] | None:
        """The variables of a junction, or None if one of them may have no value there."""
        names = (live | mentioned(self.deferred)) & self.variables - {self.rng} - written(self.deferred)
        return sorted(names) if names <= assigned else None

    def _statement_junctions(self, body: list[Any]) -> dict[Any, list[Any]]:
        """The junction to put before each of the statements of `step` that should have one."""
        junctions = {}
        drawing = [i for i, statement in enumerate(body) if self._draws(statement)]
        for i in drawing:
            rest = body[i:]
            live = live_before(rest, set(), set(), set())
            names = self._key(live, surely_assigned(body[:i]) | set(self.parameters))
            if names is None:
                continue
            parts = [part for name in names for part in self._parts_read(name, rest + self.deferred)]
            # Before the first draw only other actions or states can lead to the same key.
            if i > drawing[0] or self.parameters[2] not in parts:
                junctions[body[i]] = self._junction(body[i], self.marker.new_site(STATEMENT), "0", parts)
        return junctions

    def _parts_read(self, name: str, rest: list[Any]) -> list[str]:
        """Such as `state.day` or `order > 0`, if the `rest` of `step` sees no more than that of its argument."""
        is_action = name == self.parameters[2]  # Nothing can change it, while a state may have an alias.
        if name in self.changed or name not in self.parameters[1:3]:
            return [name]
        if _views(name, rest if is_action else self.tree.body, is_action) is None:
            return [name]
        return sorted(_views(name, rest, is_action) or ())

    def _marked(
        self, block: list[Any], assigned: set[str], after: set[str], on_break: set[str], on_continue: set[str]
    ) -> list[Any]:
        """The block with its loops marked. The sets are the variables that it starts with, and those live after it."""
        marked: list[Any] = []
        for i, statement in enumerate(block):
            if isinstance(statement, ast.If | ast.For | ast.While) and self._draws(statement):
                known = assigned | surely_assigned(block[:i])
                live = live_before(block[i + 1 :], after, on_break, on_continue), on_break, on_continue
                if isinstance(statement, ast.If):
                    statement.body = self._marked(statement.body, known, *live)
                    statement.orelse = self._marked(statement.orelse, known, *live)
                else:
                    marked += self._mark_loop(statement, known, *live)
            marked.append(statement)
        return marked

    def _mark_loop(
        self, loop: Any, assigned: set[str], after: set[str], on_break: set[str], on_continue: set[str]
    ) -> list[Any]:
        """Put a junction into the loop, and return the statements that must come before it."""
        is_for = isinstance(loop, ast.For)
        if is_for and not any(map(self._draws, loop.body)):
            return []
        head, live = live_in_loop(loop, after, on_break, on_continue)
        assigned = assigned | (written([loop.target]) if is_for else assigned_first(loop.test))
        names = self._key(live & mentioned([loop]), assigned)
        loop.body = self._marked(loop.body, assigned, head, after, head)
        if names is None or (is_for and self._draws(loop.iter)):
            return []
        site = self.marker.new_site(FOR_LOOP if is_for else WHILE_LOOP)
        entry = f"po_loop_{site}"
        turn = f"po_turn_{site}"  # It stands for the iterator.
        before = filled(f"{entry} = po_enter_loop({self.rng})", loop)
        loop.body[:0] = self._junction(loop, site, entry, [*names, turn] if is_for else names)
        if is_for:
            before += filled(f"{turn} = 0", loop)
            loop.body[:0] = filled(f"{turn} = {turn} + 1", loop)
        return before

    def _junction(self, place: Any, site: int, loop: str, parts: list[str]) -> list[Any]:
        values = "".join(f"{part}, " for part in parts)
        return filled(f"po_junction({self.rng}, {site}, {loop}, ({values}))", place)


def _views(name: str, nodes: list[Any], may_compare: bool) -> set[str] | None:
    """The fields, items and comparisons through which these trees read a variable, or None if they use it whole."""
    views = set()
    waiting = list(nodes)
    while waiting:
        node = waiting.pop()
        match node:
            case ast.Call(ast.Attribute(ast.Name(found))) | ast.Name(found) | ast.arg(found) if found == name:
                return None
            case ast.Attribute(ast.Name(found), _, ast.Load()) if found == name:
                views.add(ast.unparse(node))
            case ast.Subscript(ast.Name(found), ast.Constant(), ast.Load()) if found == name:
                views.add(ast.unparse(node))
            case ast.Compare(ast.Name(found), [_], [ast.Constant()]) if found == name and may_compare:
                views.add(ast.unparse(node))
            case _:
                waiting += ast.iter_child_nodes(node)
    return views
