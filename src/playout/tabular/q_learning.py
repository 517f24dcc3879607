"""Q-learning (Sutton & Barto, section 6.5), with its double (6.7) and n-step (7.5) forms.

Under the average reward it is differential (section 10.3): each reward counts less `table.gain`, which otherwise
stays 0. A truncated episode's last state has a row, so its returns are completed with the current estimate.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from playout.runtime.hints import kept_apart, short_loops
from playout.runtime.jit import compiler, inlined, kernel
from playout.tabular.estimates import Estimates, best_of
from playout.tabular.td import follow
from playout.tabular.walk import END, Walk

if TYPE_CHECKING:
    from playout.runtime.simulator import Actor
    from playout.tabular.window import Window


@kernel
def q_learning(walk: Walk, table: Estimates, behavior: Actor | None) -> None:
    """Move each q towards its reward plus the discounted greatest q of the next state."""
    short_loops()
    while walk.running():
        state = table.current(walk)
        action = np.uint64(table.behave(state) if behavior is None else follow(behavior, walk))
        reward, _ = table.take(walk, action)  # type: ignore[arg-type]

        q, max_q = table.pairs[state, action], table.max_q(walk.row)
        toll = table.ties.toll(reward, walk.row, max_q)
        error = reward - table.gain - toll + table.discount * max_q - q.value
        step_size = table.step_size_for(q, error)
        q.value += step_size * error

        table.learn_tolls(state, action, toll + table.greedy_tolls(walk.row), step_size, error)
        table.follow_change(state, action, step_size * error)


@kernel
def tree_backup(walk: Walk, table: Estimates, window: Window, behavior: Actor | None) -> None:
    """n-step Q-learning, single or double.

    A return stops short at the first action that is not greedy, and is completed there with the greedy value. So it
    needs no importance ratios.
    """
    short_loops()
    while walk.running():
        state = table.current(walk)
        action = table.behave(state) if behavior is None else follow(behavior, walk)
        is_greedy = table.pairs[state, action].value >= table.states[state].value
        back_up(walk, table, window, not is_greedy)
        reward, over = table.take(walk, action)
        toll = table.ties.toll(reward, walk.row, table.max_q(walk.row))
        window.push(state, action, reward - table.gain, table.discount, toll)
        back_up(walk, table, window, over)


@inlined
def back_up(walk: Walk, table: Estimates, window: Window, flush: bool) -> None:
    """Update the steps whose returns are due, completing them in the state that the walk has reached."""
    while window.due(flush):
        row, action, rewards, discount, tolls = window.pop()
        if table.double:
            step_size, error = double_update(walk, table, row, action, rewards - tolls, discount)
        else:
            q = table.pairs[row, action]
            error = rewards - tolls + discount * table.max_q(walk.row) - q.value
            step_size = table.step_size_for(q, error)
            q.value += step_size * error
        table.learn_tolls(row, action, tolls + table.greedy_tolls(walk.row), step_size, error)
        table.follow_change(row, action, step_size * error)


@compiler(_nrt=False)
def double_update(
    walk: Walk, table: Estimates, row: np.uint64, action: np.uint64, rewards: float, discount: float
) -> tuple[float, float]:
    """Update Q1 or Q2: that one picks the greedy action, and the other values it. The policy follows their mean.

    It returns the mean's step size, and the error.
    """
    kept_apart()
    halves, side, future = table.halves, table.rng.below(2), 0.0
    if walk.row != END:
        greedy = best_of(halves[walk.row, side], table.rng)[0]
        future = halves[walk.row, 1 - side, greedy].value
    q = halves[row, side, action]
    error = rewards + discount * future - q.value
    step_size = table.step_size_for(q, error)
    q.value += step_size * error

    mean = table.pairs[row, action]
    mean.value = (halves[row, 0, action].value + halves[row, 1, action].value) / 2
    mean.visits += 1
    return step_size / 2, error
