"""A `Table` from a file or frame with a row per outcome, and back."""

from pathlib import Path
from typing import Any

import numpy as np

from playout.errors import PlayoutError
from playout.io import usual_names
from playout.io.labels import Labels, read_labels, tally
from playout.io.sheet import Sheet, read_sheet
from playout.problems.objective import Objective
from playout.problems.tables.table import Table

COLUMNS = "state", "action", "next_state", "probability", "reward", "done", "start"


def read_table(source: Any) -> Table:
    """Read the columns `state, action, next_state, probability, reward` (or `cost`), and the optional ones."""
    sheet = read_sheet(source, [*COLUMNS, "cost", "terminal_value", *usual_names.DONE])
    if logged := sheet.usual(*usual_names.EPISODE, *usual_names.STEP):
        raise PlayoutError(
            f"{sheet.title} has the column {logged!r}, so it looks like a log, whose probabilities are those of "
            "actions. A table's are those of next states, and are the same at every step. To estimate a table from "
            "a log, use po.Table.from_log. If this is a table, rename that column."
        )
    if sheet.usual("cost") and sheet.usual("reward"):
        raise PlayoutError(
            f"{sheet.title} has both a reward and a cost column. Rename the one that does not count."
        )
    objective = Objective(minimize=sheet.usual("cost") is not None)
    noun = objective.noun
    for name in (*COLUMNS[:4], noun):
        sheet.index(sheet.usual(name) or name)
    probability = sheet.numbers("probability", small=True)
    reward = sheet.numbers(noun)
    flags = next(sheet.usual_flags(*usual_names.DONE), None)
    done = sheet.flags(flags) if flags else np.zeros(len(sheet), bool)
    for name in sheet.usual_flags(*usual_names.NOT_DONE):
        done = done | ~sheet.flags(name)
    states, (state, next_state) = _as_met(read_labels(sheet, "state", "next_state", blank=done))
    actions, (action,) = _as_met(read_labels(sheet, "action"))
    next_state = np.where(next_state < 0, state, next_state)
    start = _start(sheet, state, len(states)) if sheet.usual("start") else None
    if done.any() and np.ptp(reward):  # A reward that stands in every row says nothing about an end state.
        is_end = _end_states(state, next_state, done, len(states)) & (True if start is None else start == 0)
        sheet.refuse(
            is_end[state] & (reward != 0),
            noun,
            f"this state is entered only when the episode is done, so the {noun} in its own row would never be paid. "
            "If that is what ending there is worth, add it to the rows that enter the state. Either way, make it 0.",
        )
    table = Table.from_outcomes(
        state,
        action,
        next_state,
        _unrounded(probability, np.multiply(state, len(actions), dtype=np.int64) + action),
        reward,
        done,
        states=states,
        actions=actions,
        start=start,
        objective=objective,
        name=Path(sheet.title).name,
        where=sheet.where,
    )
    return (
        table.valued(_terminal_values(sheet, state, len(states))) if sheet.usual("terminal_value") else table
    )


def _terminal_values(sheet: Sheet, state: np.ndarray, n_states: int) -> np.ndarray:
    """Each state's terminal value, which is the same on all of its rows."""
    given = sheet.numbers("terminal_value")
    values = np.zeros(n_states)
    values[state] = given
    sheet.refuse(
        given != values[state], "terminal_value", "another row gives this state another terminal value."
    )
    return values


def _end_states(state: np.ndarray, next_state: np.ndarray, done: np.ndarray, n_states: int) -> np.ndarray:
    """Which states lead nowhere else, and are entered from others only by rows that are done."""
    moves = state != next_state
    is_end = np.zeros(n_states, bool)
    is_end[next_state[moves & done]] = True
    is_end[next_state[moves & ~done]] = is_end[state[moves]] = False
    return is_end


def _unrounded(probability: np.ndarray, pair: np.ndarray) -> np.ndarray:
    """Rescale the pairs whose sum misses 1 by no more than rounding to three to five decimals explains."""
    for digits in 3, 4, 5:
        if all(np.allclose(p.round(digits), p, rtol=0, atol=1e-12) for p in (probability[:100], probability)):
            pair, _, outcomes = tally(pair)
            total = np.bincount(pair, probability)
            is_rounded = abs(total - 1) < np.minimum(outcomes * 0.499 * 10.0**-digits, 0.005)
            return probability / np.where(is_rounded, total, 1)[pair]
    return probability


def _as_met(labels: Labels) -> Labels:
    """Put text in the order in which the file first gives it. Numbers stay sorted."""
    if not any(isinstance(value, str) for value in labels.values):
        return labels
    codes = np.concatenate(labels.codes)
    first = np.full(len(labels.values) + 1, len(codes))
    np.minimum.at(first, codes, np.arange(len(codes)))
    order = np.argsort(first[:-1])
    rank = np.r_[np.argsort(order), -1]
    return Labels([labels.values[code] for code in order], [rank[codes] for codes in labels.codes])


def _start(sheet: Sheet, state: np.ndarray, n_states: int) -> np.ndarray:
    """Each state's probability of coming first: the same on all its rows, or on one of them and 0 on the rest."""
    given = sheet.numbers("start")
    start = np.zeros(n_states)
    np.maximum.at(start, state, given)
    sheet.refuse(given < 0, "start", "a probability cannot be negative.")
    sheet.refuse(
        (given != 0) & (given != start[state]), "start", "another row gives this state another chance."
    )
    if not start.any():
        raise PlayoutError(f"The column 'start' of {sheet.title} gives no state a chance of coming first.")
    return start
