"""A table policy from a sheet in the user's own field names: a CSV file or a data frame."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from playout.errors import PlayoutError, TooLargeError, UnknownStateError
from playout.io.cells import frozen
from playout.io.policy_file import PolicyRows, field_column, open_policy, read_policy_rows
from playout.io.sheet import Sheet
from playout.policies.table import UNKNOWN, TablePolicy
from playout.problems.task import Task
from playout.runtime.actions import Actions
from playout.runtime.codec import Codec, Listed
from playout.runtime.layout import Misfit

MAX_CELLS = 500_000_000  # States times steps, or states times actions.


def state_fields(task: Task) -> list[str]:
    """The names of the columns that the problem's states fill."""
    return list(task.codec.columns(np.zeros((0, task.codec.width), np.int64)))


def read_table_policy(source: Any, task: Task | None) -> TablePolicy:
    """A row for each state and its `action`, perhaps with a `step` or a `probability`; or a column per action."""
    fields = state_fields(task) if task else []
    sheet = open_policy(source, fields)
    rows = read_policy_rows(sheet, _state_columns(sheet, fields), known=task.actions.labels if task else ())
    states = rows.states
    labels = rows.actions
    if task is None:
        listed = Listed.of(states)
        actions = Actions(labels)
        indices = list(range(len(labels)))
    else:
        if not rows.fields or len(rows.fields) not in (1, len(fields)):
            raise PlayoutError(
                f"{sheet.title} needs a column for each field of the state ({', '.join(fields[:30])}), "
                f"and has {', '.join(sheet.names[:30])}."
            )
        try:
            listed = _listed(states, task.codec, len(rows.fields), len(fields))
            actions = task.actions
            indices = list(map(_action_finder(actions), labels))
        except UnknownStateError as error:
            raise PlayoutError(f"In {sheet.title}: {error}") from None
    answers = _answers(sheet, rows, np.array(indices), len(actions))
    return TablePolicy(listed, actions, task=task, **answers)


def _state_columns(sheet: Sheet, fields: Sequence[str]) -> list[str]:
    """The sheet's names for the fields, if it has them all."""
    names = [field_column(sheet, name) for name in fields]
    missing = [name for name in names if name not in sheet]
    if 0 < len(missing) < len(names) and "state" not in sheet:
        sheet.index(missing[0])
    return [] if missing else names


def _listed(states: Sequence[Any], codec: Codec, n_columns: int, n_fields: int) -> Listed:
    """The states as the problem encodes them, from `n_columns` of the sheet for their `n_fields`."""
    if n_columns > 1:
        states = [codec.assemble(iter(cells)) for cells in states]
    elif n_fields == 1:  # The cell may hold the one field, or the whole state.
        states = [cell if isinstance(cell, tuple) else codec.assemble(iter([cell])) for cell in states]
    return Listed(codec, codec.encode_all(states))


def _action_finder(actions: Actions) -> Callable[[Any], int]:
    by_cells = {frozen(label): index for index, label in enumerate(actions)}

    def find(cells: Any) -> int:
        if cells in by_cells:
            return by_cells[cells]
        try:
            label = actions.codec.assemble(iter(cells)) if isinstance(cells, tuple) else cells
        except (StopIteration, Misfit):
            label = cells
        return actions.index(label)

    return find


def _answers(sheet: Sheet, rows: PolicyRows, indices: np.ndarray, n_actions: int) -> dict[str, Any]:
    """A `TablePolicy`'s arguments. `indices` gives the problem's number for each of the sheet's actions."""
    taken = rows.probability > 0
    states = rows.states
    step = rows.step[taken]
    row = rows.state[taken]
    action = indices[rows.action[taken]]
    probability = rows.probability[taken]
    is_random = bool((probability < 1).any())
    n_steps = int(step.max()) + 1
    if is_random and n_steps > 1:
        raise PlayoutError(f"{sheet.title} both is random and depends on the step. Write that as a function.")
    if len(states) * (n_actions if is_random else n_steps) > MAX_CELLS:
        raise TooLargeError(f"{sheet.title} describes a table of more than {MAX_CELLS:,} cells.")
    if is_random:
        probabilities = np.zeros((len(states), n_actions))
        np.add.at(probabilities, (row, action), probability)
        return {"action_probabilities": probabilities}
    choices = np.full((n_steps, len(states)), UNKNOWN, np.int32)
    choices[step, row] = action
    return {"choices": choices}
