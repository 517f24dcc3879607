"""Temporal-difference prediction (Sutton & Barto, sections 6.1 and 7.1).

Under the average reward it is differential (section 10.3): each reward counts less `table.gain`, the estimated
reward per step, which otherwise stays 0. A cut episode's last state has a row, so its returns are completed with
the current estimate.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from playout.runtime.hints import short_loops
from playout.runtime.jit import inlined, kernel
from playout.tabular.estimates import Estimates
from playout.tabular.walk import END, Walk
from playout.tabular.window import Window

if TYPE_CHECKING:
    from playout.runtime.simulator import Actor


@kernel
def td_prediction(
    walk: Walk, table: Estimates, window: Window, policy: Actor, spans: float, hops: float
) -> None:
    """n-step TD (section 7.1), which at n = 1 is TD(0). The same returns also give q.

    Given `hops`, n is chosen for each episode so that a return's span takes about that many of them.
    """
    short_loops()
    while walk.running():
        state = table.current(walk)
        if walk.age == 0:
            table.states[state].starts += 1
            if hops:
                window.n = min(max(int(table.span(walk) / hops), 1), len(window.steps))
        action = follow(policy, walk)
        reward, over = table.take(walk, action)
        if table.average:  # Unlike the mean reward, this is not misled by time limits.
            error = reward - table.gain + table.states[walk.row].value - table.states[state].value
            table.gain += error / walk.clock.steps
        window.push(state, action, reward - table.gain, table.discount, 0.0)
        while window.due(over):
            future = 0.0 if walk.row == END else table.states[np.uint64(walk.row)].value
            row, taken, rewards, discount, _ = window.pop()
            target = rewards + discount * future
            least = least_step(walk, table, spans / window.n, table.states[row].visits)
            v, q = table.states[row], table.pairs[row, taken]
            v.value += max(table.visit(v), least) * (target - v.value)
            q.value += max(table.visit(q), least) * (target - q.value)


@inlined
def least_step(walk: Walk, table: Estimates, spans: float, visits: float) -> float:
    """`cH / (cH + N)`, fading over the run. `spans` is c, which `defaults.py` explains."""
    reach = spans * table.span(walk)
    return table.step_level * reach / (reach + visits + 1)


@inlined
def follow(policy: Actor, walk: Walk) -> int:
    """A given policy's action."""
    if walk.age == 0:
        policy.begin(walk.seed, walk.clock.episodes)
    return policy.act(walk.time())
