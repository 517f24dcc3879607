"""The loop that calls an agent, the rows of its tables, and the journal from which the calls can be made again."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from playout.errors import ModelError
from playout.runtime.hints import named, seldom_called
from playout.runtime.index import StateIndex
from playout.runtime.jit import compiler, inlined, kernel
from playout.runtime.pointer import NOTHING, FunctionPointer, call
from playout.runtime.random import Random
from playout.runtime.simulator import Simulator
from playout.runtime.struct import Struct
from playout.tabular.environment_loop import TERMINAL, EnvironmentLoop
from playout.util.arrays import lengthen

STEP = np.dtype(
    [("reward", "f8"), ("state", "i4"), ("action", "i4"), ("next_state", "i4"), ("is_first", "?")], align=True
)
"""One step in the journal. Its states are rows."""

_RANDOM_STREAM = 2


class Calls(Struct):
    """What an agent's methods are called through and with.

    Its function pointers take `(data, calls, state)`. `update` finds its other arguments in `journal[count]`.

    A table has a row for each state of the index, and an `end_row` for what follows a termination. That comes last if
    the states are numbered from the start, so that they keep their numbers. Otherwise it comes first, the states begin
    at `first_row`, and the tables get longer whenever one is met.

    Attributes
    ----------
    n_rows
        The length of the tables, as the agent sees them.
    is_open
        Whether a row is ready: within `n_rows`, and with `-inf` for its forbidden actions in `q`.
    n_allowed, allowed, is_allowed
        The allowed actions of each row that has been met. Without a mask, one row of the last two serves all.
    words, length_words
        The memory of the compiled agent, and the places in it that hold the lengths of its tables.
    is_interpreted
        Whether compiled entries must leave their calls to the interpreter.
    """

    count: int
    n_rows: int
    journal: np.ndarray
    is_interpreted: bool

    def __init__(self, sim: Simulator, index: StateIndex, checks_masks: bool, seed: int) -> None:
        n_actions = sim.n_actions
        shared = 0 if sim.has_mask else 1
        super().__init__(
            loop_pointer=NOTHING,
            begin_pointer=NOTHING,
            act_pointer=NOTHING,
            update_pointer=NOTHING,
            is_interpreted=True,
            rng=Random(seed, _RANDOM_STREAM),
            journal=np.zeros(0, STEP),
            count=0,
            first_row=0 if index.dense else 1,
            end_row=index.size if index.dense else 0,
            n_rows=index.size + 1,
            is_open=np.zeros(0, np.bool_),
            has_mask=sim.has_mask,
            checks_masks=checks_masks,
            n_actions=n_actions,
            n_allowed=np.zeros(0, np.int32),
            allowed=np.tile(np.arange(n_actions), (shared, 1)).copy(),
            readonly_allowed=_readonly(np.zeros((0, n_actions), np.int64)),
            is_allowed=np.ones((shared, n_actions), np.bool_),
            q=np.zeros((0, n_actions)),
            words=np.zeros(0, np.int64),
            length_words=np.zeros(0, np.int64),
        )

    def grow(self, capacity: int) -> None:
        lengthen(
            self, capacity, "is_open", "n_allowed", *(("allowed", "is_allowed") if self.has_mask else ())
        )
        self.readonly_allowed = _readonly(self.allowed)

    def point_to(self, pointers: dict[str, FunctionPointer]) -> None:
        for name, pointer in pointers.items():
            setattr(self, f"{name}_pointer", pointer)

    # Calling the agent

    @inlined
    def begin(self, state: int) -> None:
        named(call(self.begin_pointer, self, state), "begin")

    @inlined
    def act(self, state: int) -> int:
        return named(call(self.act_pointer, self, state), "act")

    @inlined
    def update(self, state: int) -> None:
        named(call(self.update_pointer, self, state), "update")

    # Rows

    @inlined
    def allowed_in(self, row: int) -> np.ndarray:
        """The row's allowed actions."""
        count = self.n_allowed[np.uint64(row)] if self.has_mask else self.n_actions
        return self.readonly_allowed[np.uint64(row if self.has_mask else 0), : np.uint64(count)]

    @inlined
    def allows(self, row: int, action: int) -> bool:
        if not 0 <= action < self.n_actions:
            return False
        return not self.has_mask or self.is_allowed[np.uint64(row), np.uint64(action)]

    @inlined
    def meet(self, loop: EnvironmentLoop) -> int:
        """The row of the loop's state, made ready."""
        if loop.state == TERMINAL:
            return self.end_row
        row = loop.state + self.first_row
        if not self.is_open[np.uint64(row)] or self.checks_masks:
            self._read_mask(loop.sim, row)
        return row

    @compiler(_nrt=False)
    def _read_mask(self, sim: Simulator, row: int) -> None:
        """Note a new state's allowed actions, or check that a known one allows the same as before."""
        seldom_called()
        count = sim.list_allowed()
        if self.is_open[row]:
            changed = count != self.n_allowed[row]
            for i in range(count):
                changed |= not self.is_allowed[row, sim.choices[i]]
            if changed and not sim.truncated:
                raise ModelError(
                    "The action mask differs between two visits to one observation, so a table cannot hold it. "
                    "Put what decides the mask into the observation, or use po.DQN()."
                )
            return
        self.n_allowed[row] = count
        for i in range(count if self.has_mask else 0):
            self.allowed[row, i] = sim.choices[i]
            self.is_allowed[row, sim.choices[i]] = True
        self.open_row(row)

    @inlined
    def open_row(self, row: int) -> None:
        """Let the agent see a row whose mask is known."""
        if self.is_open[row] or row == self.end_row:
            return
        self.is_open[row] = True
        if row >= self.n_rows:
            self.n_rows = row + 1
            for i in range(len(self.length_words)):
                self.words[self.length_words[i]] = row + 1
        if self.has_mask and len(self.q):
            for action in range(self.n_actions):
                if not self.is_allowed[row, action]:
                    self.q[row, action] = -math.inf


def _readonly(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view


@compiler(_nrt=False)
def interact(loop: EnvironmentLoop, calls: Calls, _: int) -> int:
    """Act and update until the loop stops, with each step written in the journal."""
    while loop.running():
        step = calls.journal[np.uint64(calls.count)]
        is_first = loop.length == 0
        step.is_first = is_first
        if is_first:
            loop.begin()
            calls.meet(loop)
        state = loop.state + calls.first_row
        step.state = state
        if is_first:
            calls.begin(state)
        action = calls.act(state)
        step.action = action
        step.reward = loop.take(action)[0]
        step.next_state = calls.meet(loop)
        calls.update(state)
        calls.count += 1
    return 0


@kernel
def run_loop(calls: Calls) -> None:
    """`interact`, through a pointer so that it can be fused with the agent and the problem."""
    call(calls.loop_pointer, calls, 0)


BEGIN, ACT, UPDATE = range(3)
"""The calls of a step, in their order."""


@kernel
def replay(calls: Calls, last_call: int) -> None:
    """Make the journal's calls again, without the problem, up to just before `last_call` of the step in progress."""
    last_step = calls.count
    for count in range(last_step + 1):
        calls.count = count
        step = calls.journal[count]
        stop = last_call if count == last_step else UPDATE + 1
        state: Any = np.int64(step.state)
        calls.open_row(state)
        if step.is_first and stop > BEGIN:
            calls.begin(state)
        if stop > ACT:
            calls.act(state)
            calls.open_row(int(step.next_state))
        if stop > UPDATE:
            calls.update(state)


def as_arguments(calls: Calls) -> tuple[Any, ...]:
    """Those of `update` for the step in progress, as Python's numbers."""
    reward, state, action, next_state, _ = calls.journal[calls.count].item()
    return state, action, reward, next_state, next_state == calls.end_row
