"""A `Table`, made ready to run."""

from __future__ import annotations

import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from playout.errors import PlayoutError
from playout.problems.objective import Objective
from playout.problems.tables import sampler as table_sampler
from playout.problems.task import Identity, Task
from playout.runtime.actions import Actions
from playout.runtime.alias import alias_table
from playout.runtime.codec import Listed, Packed
from playout.runtime.index import StateIndex
from playout.runtime.jit import compiler
from playout.runtime.layout import Number
from playout.runtime.pointer import FunctionPointer
from playout.runtime.simulator import Simulator
from playout.runtime.struct import Struct

if TYPE_CHECKING:
    from playout.problems.tables.table import Table


class TableTask(Task):
    """The alias tables are built for the first simulator, so exact methods never pay for them."""

    route = "table"
    table: Table

    def __init__(self, table: Table) -> None:
        self.problem = self.table = copy.copy(table)
        self.name = table.name
        self.is_game = table.is_game
        self.n_states = table.n_states
        self.objective = Objective.of(table)
        self.actions = Actions(table.actions)
        self.codec = table.derived("codec", self._codec)
        self._check_depth(table.start > 0)
        if table.terminal_values is not None:
            self.has_terminal_value = self.objective.horizon is not None
            if table.terminal_values.any() and not (self.has_terminal_value or table.terminal.any()):
                raise PlayoutError(
                    "terminal_values would never be paid: the table has no horizon and no terminal state."
                )

    def place(self, state: Any) -> np.ndarray:
        encoded = super().place(state)
        self._check_depth(encoded)
        return encoded

    def _check_depth(self, starts: np.ndarray) -> None:
        depth = self.table.depth
        if depth is not None and depth[starts].max() + (self.objective.horizon or np.inf) > depth.max():
            raise PlayoutError(
                f"This table holds only the first {depth.max()} steps from the start, the horizon that it was "
                "tabulated with. Change the problem first and then tabulate it."
            )

    def _codec(self) -> Listed:
        table = self.table
        if table.codec is not None and table.keys is not None:
            return Listed(table.codec, table.keys)
        if table.states == range(table.n_states):
            index = StateIndex(1, table.n_states, dense=True)
            return Listed(Packed(Number(int)), index.keys, index)
        return Listed.of(table.states)

    @cached_property
    def identity(self) -> Identity:
        from playout.problems.identity.description import describe_value, digest_of

        return Identity(digest_of(describe_value(defining_parts(self.table))))

    @cached_property
    def _start(self) -> Struct:
        states = np.flatnonzero(self.table.start)
        return Struct(states=states, table=alias_table(self.table.start[states]))

    def simulator(self) -> Simulator:
        table = self.table
        n_actions = len(self.actions)
        sampler = table.derived(
            "sampler", lambda: table_sampler.Sampler(table.transitions, table.outcomes, n_actions)
        )
        has_mask = len(sampler.action) < table.n_states * n_actions
        terminal_value = None
        if self.has_terminal_value:
            rewards = Struct(values=self.objective.convert(table.terminal_values))
            terminal_value = FunctionPointer(_terminal_value, rewards)
        return Simulator(
            1,
            n_actions,
            start=FunctionPointer(table_sampler.start, self._start),
            step=FunctionPointer(table_sampler.step, sampler),
            allowed=FunctionPointer(table_sampler.allowed, sampler) if has_mask else None,
            choices=FunctionPointer(table_sampler.choices, sampler) if has_mask else None,
            player=FunctionPointer(table_sampler.player, sampler) if self.is_game else None,
            terminal_value=terminal_value,
        )


@compiler(_nrt=False)
def _terminal_value(terminal: Struct, sim: Simulator, _: int) -> int:
    sim.reward = terminal.values[sim.state[0]]
    return 0


def defining_parts(table: Table) -> list[Any]:
    """The labels and arrays that a table is known by. Stored work depends on their order and their dtypes."""
    exact = table.transitions
    outcomes = table.outcomes
    labels = table.states if table.keys is None else table.keys, Actions(table.actions).labels
    pairs = exact.first_pair, exact.action, exact.reward, exact.ending
    successors = exact.first_successor, exact.successor, exact.probability
    sampled = outcomes.first, outcomes.next_state, outcomes.probability, outcomes.reward, outcomes.done
    at_the_end = [] if table.terminal_values is None else [table.terminal_values]
    return [*labels, *pairs, *successors, exact.start, exact.player, *sampled, *at_the_end]
