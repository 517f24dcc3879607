"""Following a function's branches and loops: first to find the kind of every variable, then to emit it in place.

An instruction that cannot be compiled costs only the calls that reach it, which go to the interpreter.
"""

import heapq
import os
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any, TypeVar

from numba import types

from playout.engine.language.bytecode import outline
from playout.engine.language.frames import RETURN, Exits, Frame, State
from playout.engine.language.kinds import NEVER, Items, Refusal, unify
from playout.engine.language.stage import Stage, Value

T = TypeVar("T")
_MAX_VISITS, _MAX_DEPTH = 200, 60


class Plan:
    """What is known of one function for some kinds of arguments."""

    def __init__(self, function: FunctionType, key: Any) -> None:
        self.function, self.key, self.outline = function, key, outline(function.__code__)
        self.kinds: dict[int, dict[Any, Any]] = {}  # Of the variables, on entering each block.
        self.refusals: dict[int, dict[int | None, Refusal]] = {}  # By block: of an exit, or of all of it.


class Join:
    """The LLVM block that begins one of Python's, and what arrives there."""

    def __init__(self, block: Any) -> None:
        self.block = block
        self.arrivals: list[tuple[Any, State]] = []
        self.phis: dict[Any, Any] | None = None


class Flow(Stage):
    def __init__(self) -> None:
        super().__init__()
        self.place: tuple[CodeType, int] | None = None  # The user's line that is being compiled.
        self.nested: dict[Any, FunctionType] = {}
        self._plans: dict[Any, Plan] = {}
        self._active: list[FunctionType] = []
        self._instruction: Any = None
        self._lists: dict[Any, Items] = {}

    @abstractmethod
    def is_users(self, function: FunctionType) -> bool: ...

    def new_items(self) -> Items:
        self._instruction = self._instruction, 0
        return self._lists.setdefault(self._instruction, Items())

    def settle(self, compute: Callable[[], T]) -> T:
        """`compute()` without emitting, repeated until no list needs a wider kind of item."""
        with self.dry():
            for _ in range(_MAX_DEPTH):
                before = [(items.root, items.root.kind) for items in self._lists.values()]
                self._instruction, refusal = None, None
                try:
                    result = compute()
                except Refusal as error:
                    refusal = error
                if before == [(items.root, items.root.kind) for items in self._lists.values()]:
                    if refusal:
                        raise refusal
                    return result
                self._plans.clear()
        raise Refusal("a list's items keep changing kind")

    def compiles_whole(self, compute: Callable[[], Any]) -> bool:
        """Whether `compute`, which settles, meets no instruction that compiled code must leave to the interpreter."""
        self._plans.clear()
        try:
            compute()
        except Refusal:
            return False
        blocks = [found for plan in self._plans.values() for found in plan.refusals.values()]
        return not any(str(refusal) for found in blocks for refusal in found.values())

    def inline(self, function: FunctionType, variables: State) -> Value:
        """The result of running `function` from these variables."""
        if len(self._active) > _MAX_DEPTH or (function in self._active and self.is_users(function)):
            raise Refusal(f"{function.__name__} calls itself")
        key = function, tuple((name, value.kind) for name, value in variables.items())
        outside = self.place, self._instruction
        self._active.append(function)
        try:
            if key not in self._plans:
                with self.dry():
                    self._plans[key] = self._plan(Plan(function, key), variables)
            plan = self._plans[key]
            if RETURN not in plan.kinds:
                refusals = [refusal for found in plan.refusals.values() for refusal in found.values()]
                raise max(
                    refusals, key=lambda refusal: bool(str(refusal)), default=Refusal("this never ends")
                )
            return self._emit(plan, variables) if self.builder else Value(plan.kinds[RETURN][0], None)
        finally:
            self._active.pop()
            self.place, self._instruction = outside

    def _run(self, plan: Plan, start: int, state: State) -> Exits:
        block, steps = plan.outline.blocks[start], plan.outline.steps
        frame, is_users = Frame(self, plan.function, state, self.nested), self.is_users(plan.function)
        if steps[block[-1]].name == "RAISE_VARARGS":  # The interpreter will raise it, so it needs no message.
            self.place = (frame.code, steps[block[-1]].line) if is_users else self.place
            raise Refusal("" if is_users else "this raises an exception")
        for i in block:
            self._instruction = plan.key, i
            self.place = (frame.code, steps[i].line) if is_users else self.place
            if exits := frame.run(steps[i], i + 1):
                condition, targets = exits
                if condition and isinstance(condition.kind, types.Literal):
                    return None, [targets[not condition.kind.literal_value]]
                return exits
        return None, [(block.stop, frame.state())]

    def _arriving(self, plan: Plan, target: int, state: State) -> State:
        """The part of `state` that still matters in the block `target`."""
        if target == RETURN:
            return state
        live = plan.outline.live[target]
        kept = {
            slot: value
            for slot, value in state.items()
            if isinstance(slot, int) or not slot.rstrip("?").isidentifier()
        }
        for name in sorted(live):
            if name in state or name not in plan.function.__code__.co_freevars:
                kept[name] = state.get(name) or self.blank(NEVER)
                kept[f"{name}?"] = state.get(f"{name}?") or self.constant(name in state)
        return kept

    def _plan(self, plan: Plan, variables: State) -> Plan:
        plan.kinds[0] = {slot: value.kind for slot, value in self._arriving(plan, 0, variables).items()}
        waiting, visits = [0], Counter[int]()
        while waiting and (start := heapq.heappop(waiting)) != RETURN:
            visits[start] += 1
            if visits[start] > _MAX_VISITS:
                raise Refusal("a variable in this loop keeps changing kind")
            plan.refusals[start] = refusals = {}
            try:
                targets = self._run(
                    plan, start, {slot: Value(kind, None) for slot, kind in plan.kinds[start].items()}
                )[1]
            except (
                Exception
            ) as error:  # Numba refuses in many ways, and the interpreter is right in all of them.
                refusals[None], targets = self._refusal(error, plan), []
            for target, state in targets:
                before = plan.kinds.get(target, {})
                try:
                    arriving = self._arriving(plan, target, state)
                    kinds = {
                        slot: unify(before.get(slot, NEVER), value.kind) for slot, value in arriving.items()
                    }
                except Refusal as refusal:
                    refusals[target] = self._refusal(refusal, plan)
                    continue
                if target not in plan.kinds or kinds != before:
                    plan.kinds[target] = kinds
                    if target not in waiting:
                        heapq.heappush(waiting, target)
        return plan

    def _refusal(self, error: Exception, plan: Plan) -> Refusal:
        if not isinstance(error, Refusal):
            if os.environ.get("PLAYOUT_DEBUG"):
                raise error
            error = Refusal("compiled code has nothing for this")
        if self.is_users(plan.function):
            error.place = error.place or self.place
        return error

    def _emit(self, plan: Plan, variables: State) -> Value:
        b = self.builder
        joins: dict[int, Join] = {}
        self._jump(plan, joins, 0, variables)
        for start in sorted(plan.kinds):
            if start == RETURN or start not in joins:
                continue
            state, refusals = self._enter(plan, joins[start], start), plan.refusals[start]
            if None in refusals:
                self.fail(str(refusals[None]), refusals[None].place)
                continue
            condition, targets = self._run(plan, start, state)
            blocks = [b.append_basic_block() for _ in targets] if condition else [b.block]
            if condition:
                b.cbranch(condition.code, *blocks)
            for block, (target, state) in zip(blocks, targets):
                b.position_at_end(block)
                if target in refusals:
                    self.fail(str(refusals[target]), refusals[target].place)
                else:
                    self._jump(plan, joins, target, state)
        if RETURN in joins:
            return self._enter(plan, joins[RETURN], RETURN)[0]
        b.position_at_end(b.append_basic_block())
        return self.blank(plan.kinds[RETURN][0])

    def _jump(self, plan: Plan, joins: dict[int, Join], target: int, state: State) -> None:
        b, kinds = self.builder, plan.kinds[target]
        join = joins[target] = joins.get(target) or Join(b.append_basic_block())
        arriving = self._arriving(plan, target, state)
        state = {
            slot: self.cast(arriving[slot], kinds[slot])
            for slot in (kinds if join.phis is None else join.phis)
        }
        join.arrivals.append((b.block, state))
        for slot, phi in (join.phis or {}).items():
            phi.add_incoming(state[slot].code, b.block)
        b.branch(join.block)

    def _enter(self, plan: Plan, join: Join, start: int) -> State:
        b, state, join.phis = self.builder, dict(join.arrivals[0][1]), {}
        b.position_at_end(join.block)
        is_loop, changed = start in plan.outline.loops, plan.outline.loops.get(start)
        for slot, value in state.items():
            repeats = is_loop and (changed is None or slot == "$total" or str(slot).rstrip("?") in changed)
            if repeats or any(other[slot].code is not value.code for _, other in join.arrivals):
                phi = join.phis[slot] = b.phi(value.code.type)
                for block, other in join.arrivals:
                    phi.add_incoming(other[slot].code, block)
                state[slot] = Value(value.kind, phi)
        return state
