"""Sarsa (Sutton & Barto, section 6.4), with its expected (6.6) and n-step (7.2) forms.

Under the average reward it is differential (section 10.3), as Q-learning is.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from playout.runtime.hints import short_loops
from playout.runtime.jit import kernel
from playout.tabular.walk import END, Walk

if TYPE_CHECKING:
    from playout.tabular.estimates import Estimates
    from playout.tabular.window import Window


@kernel
def sarsa(walk: Walk, table: Estimates, window: Window, expected: bool) -> None:
    """Move each q towards its next n rewards plus the discounted q of the policy's action after them.

    In a directed episode that action is drawn and not taken, so each return there has one reward.
    """
    short_loops()
    while walk.running():
        state = table.current(walk)
        is_directed = table.directed.in_episode
        action = table.behave(state) if walk.age == 0 or is_directed else walk.next_action
        reward, over = table.take(walk, action)

        next_q = 0.0
        if walk.row != END:
            next_state = np.uint64(walk.row)
            walk.next_action = table.epsilon_greedy(next_state)
            next_q = (
                table.expected(next_state) if expected else table.pairs[next_state, walk.next_action].value
            )
        window.push(
            state, action, reward - table.gain, table.discount, table.ties.toll(reward, walk.row, next_q)
        )

        while window.due(over or is_directed):
            row, taken, rewards, discount, tolls = window.pop()
            q = table.pairs[row, taken]
            error = rewards - tolls + discount * next_q - q.value
            step_size = table.step_size_for(q, error)
            q.value += step_size * error

            table.learn_tolls(
                row, taken, tolls + table.tolls_of(walk.row, walk.next_action), step_size, error
            )
            table.follow_change(row, taken, step_size * error)
