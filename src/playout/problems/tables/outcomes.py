"""A checked table from a list of outcomes."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from playout.errors import PlayoutError
from playout.problems.tables.parts import Outcomes, Parts, start_distribution
from playout.problems.tables.rows import TOLERANCE, Rows, gathered
from playout.problems.tables.transitions import Transitions, absorbing, offsets, segments


def from_outcomes(
    columns: Sequence[Any],
    states: Sequence[Any],
    actions: Sequence[Any],
    start: Any,
    where: Callable[[int], str] | None,
) -> Parts:
    """The table whose outcomes are the rows of `columns`: see `Table.from_outcomes`."""
    kinds = np.int64, np.int64, np.int64, float, float, bool
    state, action, next_state, probability, reward, done = map(np.asarray, columns, kinds)
    n_states, n_actions = len(states), len(actions)

    def refuse(faulty: np.ndarray, message: Callable[[int], str]) -> None:
        if faulty.any():
            row = int(faulty.argmax())
            raise PlayoutError(f"In {where(row) if where else f'outcome {row}'}: {message(row)}")

    if not len(state):
        raise PlayoutError("A table needs at least one outcome.")
    for what, numbers, count in (
        ("state", state, n_states),
        ("action", action, n_actions),
        ("next state", next_state, n_states),
    ):
        refuse((numbers < 0) | (numbers >= count), lambda _, what=what: f"the table has no such {what}.")  # type: ignore[misc]
    refuse(
        ~((probability >= 0) & (probability <= 1 + TOLERANCE)),
        lambda row: f"the probability is {probability[row]:g}, but must be from 0 to 1.",
    )
    refuse(~np.isfinite(reward), lambda row: f"the reward is {reward[row]}, but must be finite.")
    terminal = np.bincount(state, minlength=n_states) == 0
    refuse(
        terminal[next_state] & ~done & (probability > 0),
        lambda row: (
            f"the next state {states[next_state[row]]!r} has no allowed action, as no row starts from it. "
            "Check its spelling, give it rows, or mark the steps into it as done."
        ),
    )

    # An end state gets every action, with no outcome: whatever a policy does there, the episode is over.
    key = state * n_actions + action
    order = np.argsort(key, kind="stable")
    key = key[order]
    idle = (np.flatnonzero(terminal)[:, None] * n_actions + np.arange(n_actions)).ravel()
    pairs = np.sort(np.r_[key[np.r_[True, key[1:] != key[:-1]]], idle], kind="stable")
    bounds = np.r_[np.searchsorted(key, pairs), len(key)]
    pair_state, pair_action = np.divmod(pairs, n_actions)

    def name(pair: int) -> str:
        place = f" ({where(int(order[bounds[pair]]))})" if where else ""
        return f"state {states[pair_state[pair]]!r}, action {actions[pair_action[pair]]!r}{place}"

    outcomes = Outcomes(
        bounds, next_state[order].astype(np.int32), probability[order], reward[order], done[order]
    )
    target = np.where(outcomes.done, np.int32(n_states), outcomes.next_state)
    ending = terminal[pair_state].astype(float)
    rows = Rows(bounds[:-1], bounds[1:], target, outcomes.probability)
    first, successor, merged = gathered(rows, np.arange(n_states + 1) == n_states, ending, name)
    pair = segments(bounds)
    outcomes.probability[:] /= np.bincount(pair, outcomes.probability)[pair]
    paid = outcomes.probability * outcomes.reward
    first_pair = offsets(np.bincount(pair_state, minlength=n_states))
    table = Transitions(
        first_pair,
        pair_action.astype(np.int32),
        np.bincount(pair, paid, len(pairs)),
        ending,
        first,
        successor,
        merged,
        start_distribution(~terminal / np.count_nonzero(~terminal) if start is None else start, states),
        np.zeros(n_states, np.int8),
    )
    pays = np.bincount(pair, paid != 0, len(pairs)) > 0
    return Parts(table, outcomes, terminal, absorbing(table, ~pays & (ending == 0)))
