"""Calling a table policy, such as one that `solve` or Q-learning gave, from the user's compiled code."""

import functools
from typing import Any

import numpy as np

from playout.compiler.encoding import reader, type_key, writer
from playout.compiler.language.inlining import inline_jit
from playout.compiler.language.operations import compiled_lambda
from playout.runtime.cache import digest
from playout.runtime.faults import Differs
from playout.runtime.layout import Layout, classes_in


def table_of(value: Any) -> Any:
    """The `ActionTable` of a policy that has one; otherwise None."""
    return value.action_table if hasattr(type(value), "action_table") else None


class TableLookup:
    """What compiled code knows of a table: the layouts of its states and actions. Its rows are data."""

    def __init__(self, states: Layout, actions: Layout) -> None:
        self.states = states
        self.actions = actions
        self.__name__ = f"table_{digest(type_key(states), type_key(actions))[:16]}"
        self.classes = *classes_in(states), *classes_in(actions)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TableLookup) and (self.__name__, self.classes) == (
            other.__name__,
            other.classes,
        )

    def __hash__(self) -> int:
        return hash(self.__name__)

    @functools.cached_property
    def function(self) -> Any:
        """The compiled `policy(state, step)`, which first takes the table's data."""
        scope = {"write": writer(self.states), "read": reader(self.actions), "choose": _choose, "np": np}
        look_up = compiled_lambda(
            "table, state, step, words", "read(choose(table, write(words, state), words, step))", **scope
        )
        words = f"np.zeros({max(self.states.width, 1)}, np.int64)"
        return compiled_lambda(
            "table, state, step=0", f"look_up(table, state, step, {words})", look_up=look_up, np=np
        )


@inline_jit
def _choose(table: Any, fits: bool, words: np.ndarray, step: int) -> np.ndarray:
    """The words of the action for the state in `words`."""
    row = table.states.find(words) if fits else -1
    step = step if len(table.choices) > 1 else 0
    if row < 0 or not 0 <= step < len(table.choices) or table.choices[step, row] < 0:
        raise Differs("the policy is asked about a state that it does not list")
    return table.actions[table.choices[step, row]]
