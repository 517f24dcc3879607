"""An agent's compiled entry points, and the recovery from a call that fails in them.

A model's failed call is simply made again by the interpreter. An agent's may already have changed its tables. So the
agent is copied now and then, and the steps since are kept in a journal. After a failure the copy is put back and the
journal replayed, which leaves the agent as it was before the call. The journal is as long as it must be for the copies
to cost little.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import TypingError, types

from playout.agents.calls import ACT, BEGIN, UPDATE, Calls, replay
from playout.agents.interpreted import PARAMETERS, InterpretedAgent
from playout.compiler.agent import FEW_ACTIONS, AgentScan
from playout.compiler.build import InterpreterFallback, build
from playout.compiler.copies import Copies
from playout.compiler.language.inlining import inline_jit
from playout.compiler.language.kinds import same
from playout.compiler.language.operations import INT, Operation, compiled_lambda, present
from playout.compiler.passes.diagnosis import FIRST_PLACE, reason_raised
from playout.runtime.faults import Place, place_of
from playout.runtime.pointer import FunctionPointer

_ORDER = {"begin": BEGIN, "act": ACT, "update": UPDATE}


class _Fallback(InterpreterFallback):
    """It leaves the warning to the learner, which knows whether compiling again will help."""

    def _take_over(self, entry: Callable[[Any, int], Any], owner: Any, number: int) -> Any:
        return entry(owner, number)


class CompiledAgent:
    """The agent from the moment at which this is made until `hand_back`. Making it raises `Uncompilable` if it must.

    Meanwhile the agent's numbers and lists are in `scan.data`. Its tables and arrays stay where they are.

    Attributes
    ----------
    failure
        The place and the reason of the call that failed, if one has.
    """

    def __init__(self, interpreted: InterpretedAgent, stop: Callable[[], None]) -> None:
        self.interpreted = interpreted
        self.calls = calls = interpreted.calls
        self.stop = stop
        self.failure: tuple[Place, str] | None = None
        interpreted.show_tables()
        agent = interpreted.agent
        rng_names = interpreted.rng_names
        self.scan = AgentScan(agent, rng_names, interpreted.classes, interpreted.item_codes)
        self.scan.require_compilable()
        entries = {name: self._recovering(name, entry) for name, entry in interpreted.entries().items()}
        self.data = _Fallback(self.scan, entries, place_of(agent.update), agent.name)
        n_allowed = calls.n_actions if calls.n_actions <= FEW_ACTIONS and not calls.has_mask else None

        def define(copies: Copies) -> tuple[dict[str, Any], None]:
            return _entries(copies, rng_names, n_allowed), None

        built = build((rng_names, n_allowed), self.data, calls, None, define)
        self.pointers = {
            name: FunctionPointer(address, self.data) for name, address in built.addresses.items()
        }
        calls.words, calls.length_words = self.scan.length_words(interpreted.tables)
        self._parts: list[np.ndarray] = []
        self._copies: list[np.ndarray] = []

    def follow_growth(self) -> None:
        """Take up the tables where they now are."""
        for name, table in self.interpreted.tables.items():
            setattr(self.scan.data, name, table[: self.calls.n_rows])

    def copy_agent(self) -> None:
        """Keep a copy of all that a call can change, and begin a new journal."""
        calls = self.calls
        rows = calls.n_rows
        tables = self.interpreted.tables
        arrays = [array for name, array in self.scan.arrays.items() if name not in tables]
        self._parts = [
            *(table[:rows] for table in tables.values()),
            calls.is_open[:rows],
            calls.words,
            *arrays,
        ]
        if [part.shape for part in self._parts] != [kept.shape for kept in self._copies]:
            self._copies = []  # Freed first.
            self._copies = [np.empty_like(part) for part in self._parts]
        for kept, part in zip(self._copies, self._parts):
            kept[...] = part
        self._lists = [(kept, kept.items().copy()) for kept in self.scan.kept_lists().values()]
        self._rows = rows
        self._position = calls.rng.position
        calls.count = 0

    def _put_back(self) -> None:
        calls = self.calls
        for part, kept in zip(self._parts, self._copies):
            part[...] = kept
        for name, table in self.interpreted.tables.items():
            table[self._rows : calls.n_rows] = self.interpreted.declared[name].initial
        for kept_list, items in self._lists:
            kept_list.replace(items)
        calls.is_open[self._rows : calls.n_rows] = False
        calls.n_rows = self._rows
        calls.rng.position = self._position

    def publish(self) -> None:
        """Bring the Python object up to date."""
        self.interpreted.attributes.update(self.scan.read_numbers())
        self.interpreted.show_tables()

    def _recovering(self, name: str, entry: Callable[[Calls, int], Any]) -> Callable[[Calls, int], Any]:
        """What takes over a failed call, and the calls that are left of its step."""

        def take_over(calls: Calls, state: int) -> Any:
            if not calls.is_interpreted:
                line = self.data.status - FIRST_PLACE
                place = self.scan.places[line] if line >= 0 else place_of(getattr(self.scan.subject, name))
                self.failure = place, reason_raised(self.data.exception)
                self._put_back()
                replay(calls, _ORDER[name])
                self.publish()
                calls.is_interpreted = True
                self.stop()
            return entry(calls, state)

        return take_over


@Operation
def _action_number(kind: Any) -> Any:
    """What `act` returned, as an int. None raises."""
    if not isinstance(present(kind), types.Integer | types.Boolean):
        raise TypingError(f"act returns a {kind}, where an action's number is needed")
    return same, INT


@inline_jit
def _natural(number: int) -> Any:
    """A row or an action, in a form in which the optimiser sees that it is not negative."""
    return np.int64(np.uint32(number))


def _entries(copies: Copies, rng_names: dict[str, str | None], n_allowed: int | None) -> dict[str, Any]:
    """Given `n_allowed`, all of so many actions are always allowed."""

    def caller(name: str) -> Any:
        """`call(agent, rng, *arguments)`, whether or not the method takes `rng`."""
        rng_name = rng_names.get(name)
        arguments = "".join(f", {parameter}" for parameter in PARAMETERS[name])
        method = copies.caller(name, (rng_name,) if rng_name else ())
        call = f"method(agent{arguments}{', rng' if rng_name else ''})"
        return compiled_lambda(f"agent, rng{arguments}", call, method=method)

    agent_begin, agent_act, agent_update = map(caller, ("begin", "act", "update"))
    if n_allowed:
        allowed_in = compiled_lambda("calls, state", "actions", actions=np.arange(n_allowed))
        allows = compiled_lambda("calls, state, action", f"0 <= action < {n_allowed}")
    else:
        allowed_in = compiled_lambda("calls, state", "calls.allowed_in(state)")
        allows = compiled_lambda("calls, state, action", "calls.allows(state, action)")

    def begin(data: Any, calls: Calls, state: int) -> int:
        if calls.is_interpreted:
            return -1
        agent_begin(data.subject, calls.rng)
        return 0

    def act(data: Any, calls: Calls, state: int) -> int:
        if calls.is_interpreted:
            return -1
        state = _natural(state)
        action = _action_number(agent_act(data.subject, calls.rng, state, allowed_in(calls, state)))
        return action if allows(calls, state, action) else -1

    def update(data: Any, calls: Calls, state: int) -> int:
        if calls.is_interpreted:
            return -1
        step = calls.journal[np.uint64(calls.count)]
        state = _natural(state)
        action = _natural(step.action)
        next_state = _natural(step.next_state)
        agent_update(
            data.subject, calls.rng, state, action, step.reward, next_state, next_state == calls.end_row
        )
        return 0

    return {entry.__name__: entry for entry in (begin, act, update) if entry.__name__ in rng_names}
