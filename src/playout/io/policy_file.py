"""A policy written as a table, read without regard to any problem."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from playout.errors import PlayoutError
from playout.io.cells import label
from playout.io.labels import read_labels
from playout.io.sheet import Sheet, read_sheet
from playout.io.source import column_key

ROUNDING = 0.005
"""How far probabilities that were saved with few digits may miss summing to 1."""

_OWN = "action", "probability", "step"
_BESIDE = {"value", "q", "visits", "error"}  # What results write next to a policy.


class PolicyRows(NamedTuple):
    """Entries, each the `probability` of one action in one state at one step. `state` and `action` index the lists."""

    fields: list[str]
    """The columns that hold the state. With none the state is `()`; with several, a tuple."""
    uses_step: bool
    states: list[Any]
    actions: list[Any]
    state: np.ndarray
    step: np.ndarray
    action: np.ndarray
    probability: np.ndarray

    def choices(self) -> dict[tuple[Any, int], dict[Any, float]]:
        """`{(state, step): {action: probability}}`. The step is 0 unless the policy uses it."""
        found: dict[tuple[Any, int], dict[Any, float]] = {}
        entries = (column.tolist() for column in (self.state, self.step, self.action, self.probability))
        for state, step, action, probability in zip(*entries):
            found.setdefault((self.states[state], step), {})[self.actions[action]] = probability
        return found


def open_policy(source: Any, fields: Collection[str] = ()) -> Sheet:
    return read_sheet(source, [*_OWN, "state", *fields])


def field_column(sheet: Sheet, name: str) -> str:
    """The column of a state's field, which has the prefix `state_` where another column took its name."""
    return f"state_{name}" if f"state_{name}" in sheet else name


def state_columns(sheet: Sheet) -> list[str]:
    """The columns that would be taken for the state in a table with a row per state and action."""
    taken = set(map(column_key, [*_OWN, *sheet.spanning("action")])) | _BESIDE
    return [name for name in sheet.names if name and column_key(name) not in taken]


def read_policy_rows(
    source: Any, fields: Collection[str] = (), action: str = "action", known: Collection[Any] = ()
) -> PolicyRows:
    """Read a row per state and action, with optional `probability` and `step`, or a column per action.

    The state's columns are those of `fields` that the table has; failing that, "state", or all the others.
    The `known` actions tell which columns are actions, and how they are spelled.
    """
    sheet = open_policy(source, [*fields, action])
    acting = sheet.spanning(action) or sheet.spanning("action")
    own = [name for name in fields if name in sheet] or sheet.spanning("state")
    taken = set(map(column_key, [*acting, *own]))
    others = [name for name in state_columns(sheet) if column_key(name) not in taken]
    if not acting:
        spread = _action_columns(sheet, others, known) if own else {}
        if not spread:
            sheet.index(action if own else "state")
        columns = list(spread.values())
    else:
        is_random = sheet.usual("probability") is not None and "probability" not in taken
        columns = [_probabilities(sheet, "probability")] if is_random else []
    if acting and not own:
        own = others
    states, state = _as_met(sheet, own) if own else ([()], np.zeros(len(sheet), int))
    uses_step = sheet.usual("step") is not None and "step" not in map(column_key, own)
    step = sheet.numbers("step") if uses_step else np.zeros(len(sheet))
    sheet.refuse((step < 0) | (step % 1 != 0), "step", "a step is a whole number, from 0.")

    if acting:
        actions, codes = _as_met(sheet, acting)
        row = np.arange(len(sheet))
    else:
        actions = list(spread)
        row, codes = np.divmod(np.arange(len(sheet) * len(spread)), len(spread))
    moment = _numbered(state * len(sheet) + _numbered(step))[row]
    firsts = np.unique(moment * len(actions) + codes if columns else moment, return_index=True)[1]
    if len(firsts) < len(row):
        if not own:
            sheet.index("state")
        again = row[np.setdiff1d(np.arange(len(row)), firsts)[0]]
        advice = "" if columns else " To give it several actions, add a column named probability."
        raise PlayoutError(
            f"In {sheet.where(again)}: state {states[state[again]]!r} was already given an action.{advice}"
        )
    probability = np.transpose(columns).ravel() if columns else np.ones(len(row))
    total = np.bincount(moment, probability)[moment]
    for wrong in np.flatnonzero(abs(total - 1) > 4 * ROUNDING)[:1]:
        if own:
            read_labels(sheet, own)  # A state that is spelled in two ways may be the cause.
        last = row[moment == moment[wrong]][-1]
        raise PlayoutError(
            f"In {sheet.where(last)}: the probabilities of state {states[state[last]]!r} "
            f"sum to {total[wrong]:.6g}, not 1."
        )
    return PolicyRows(
        own, uses_step, states, actions, state[row], step[row].astype(int), codes, probability / total
    )


def _as_met(sheet: Sheet, names: list[str]) -> tuple[list[Any], np.ndarray]:
    """The labels that these columns spell, in the sheet's order, and each row's place among them."""
    labels, (codes,) = read_labels(sheet, names, lookalikes=True)  # The problem or the log tells them apart.
    met = codes[np.sort(np.unique(codes, return_index=True)[1])]
    places = np.zeros(len(labels), np.int64)
    places[met] = np.arange(len(met))
    return [labels[code] for code in met.tolist()], places[codes]


def _numbered(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]


def _action_columns(sheet: Sheet, names: list[str], known: Collection[Any]) -> dict[Any, np.ndarray]:
    """Each action's probabilities. Beside `known` actions, a column that holds none is taken for a remark."""
    spelled = {column_key(action): action for action in known}
    has_known = any(column_key(name) in spelled for name in names)
    found = {}
    for name in names:
        is_known = column_key(name) in spelled
        action = label(name)
        if is_known and isinstance(action, str) and action not in known:
            action = spelled[column_key(name)]
        if action in found:
            raise PlayoutError(f"Two columns of {sheet.title} stand for the action {action!r}. Rename one.")
        try:
            found[action] = _probabilities(sheet, name)
        except PlayoutError:
            if is_known or not has_known:
                raise
    return found


def _probabilities(sheet: Sheet, name: str) -> np.ndarray:
    values = sheet.numbers(name, small=True)
    sheet.refuse(
        (values < 0) | (values > 1), name, lambda row: f"the probability {values[row]:g} is outside [0, 1]."
    )
    return values
