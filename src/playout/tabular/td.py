"""Temporal-difference methods (Sutton & Barto, chapters 6 and 7).

Under the average reward they are differential (section 10.3): each reward counts less `table.gain`, the estimated
reward per step, which otherwise stays 0. A cut episode's last state has a row, so its returns are completed with
the current estimate.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from playout.engine.hints import kept_apart, short_loops
from playout.engine.jit import compiler, inlined, kernel
from playout.tabular.estimates import Estimates, best_of
from playout.tabular.walk import END, Walk
from playout.tabular.window import Window

if TYPE_CHECKING:
    from playout.engine.simulator import Actor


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
        window.push(state, action, reward - table.gain, table.discount)
        while window.due(over):
            future = 0.0 if walk.row == END else table.states[np.uint64(walk.row)].value
            row, taken, gain, discount = window.pop()
            target = gain + discount * future
            least = least_step(walk, table, spans / window.n, table.states[row].visits)
            v, q = table.states[row], table.pairs[row, taken]
            v.value += max(table.visit(v), least) * (target - v.value)
            q.value += max(table.visit(q), least) * (target - q.value)


@inlined
def least_step(walk: Walk, table: Estimates, spans: float, visits: float) -> float:
    """`cH / (cH + N)`, fading over the run. `spans` is c, which `defaults.py` explains."""
    reach = spans * table.span(walk)
    return table.step_level * reach / (reach + visits + 1)


@kernel
def sarsa(walk: Walk, table: Estimates, window: Window, expected: bool) -> None:
    """n-step Sarsa (section 7.2) and Expected Sarsa (sections 6.6 and 7.2)."""
    short_loops()
    while walk.running():
        state = table.current(walk)
        action = table.explore(state) if walk.age == 0 else walk.next_action
        reward, over = table.take(walk, action)
        future = 0.0
        if walk.row != END:
            after = np.uint64(walk.row)
            walk.next_action = table.explore(after)
            future = table.expected(after) if expected else table.pairs[after, walk.next_action].value
        window.push(state, action, reward - table.gain, table.discount_after(reward))
        while window.due(over):
            row, taken, gain, discount = window.pop()
            cell, target = table.pairs[row, taken], gain + discount * future
            error = target - cell.value
            settle(table, row, taken, table.move(cell, target))
            table.follow_level(walk, row, cell, error)


@kernel
def q_learning(walk: Walk, table: Estimates, window: Window | None, behavior: Actor | None) -> None:
    """Q-learning (section 6.5), or with `table.halves` Double Q-learning (section 6.7).

    With a `window` of n steps it is tree backup (section 7.5) for the greedy policy: a return stops short at the
    first action that is not greedy, and is completed there with the greedy value. So it needs no importance ratios.
    """
    short_loops()
    while walk.running():
        state = table.current(walk)
        action = table.explore(state) if behavior is None else follow(behavior, walk)
        if window is not None:
            is_greedy = table.pairs[state, action].value >= table.states[state].value
            back_up(walk, table, window, not is_greedy)
        reward, over = table.take(walk, action)
        if window is None:
            update(walk, table, state, np.uint64(action), reward - table.gain, table.discount_after(reward))
        else:
            window.push(state, action, reward - table.gain, table.discount_after(reward))
            back_up(walk, table, window, over)


@inlined
def back_up(walk: Walk, table: Estimates, window: Window, over: bool) -> None:
    while window.due(over):
        row, action, gain, discount = window.pop()
        update(walk, table, row, action, gain, discount)


@inlined
def update(
    walk: Walk, table: Estimates, row: np.uint64, action: np.uint64, gain: float, discount: float
) -> None:
    """Move q towards `gain` plus the discounted greedy value of the state that the walk has reached."""
    if table.double:
        update_one_half(walk, table, row, action, gain, discount)
    else:
        future = 0.0 if walk.row == END else table.states[np.uint64(walk.row)].value
        settle(table, row, action, table.move(table.pairs[row, action], gain + discount * future))


@compiler(_nrt=False)
def update_one_half(
    walk: Walk, table: Estimates, row: np.uint64, action: np.uint64, gain: float, discount: float
) -> None:
    """The half that is updated picks the greedy action, and the other values it. The policy follows their mean."""
    kept_apart()
    halves, side, future = table.halves, table.rng.below(2), 0.0
    if walk.row != END:
        greedy = best_of(halves[walk.row, side], table.rng)[0]
        future = halves[walk.row, 1 - side, greedy].value
    change, pair = table.move(halves[row, side, action], gain + discount * future), table.pairs[row, action]
    pair.value, pair.visits = (
        (halves[row, 0, action].value + halves[row, 1, action].value) / 2,
        pair.visits + 1,
    )
    settle(table, row, action, change / 2)


@inlined
def settle(table: Estimates, row: np.uint64, action: np.uint64, change: float) -> None:
    """Follow a change in q with the policy, and with the gain (Wan, Naik and Sutton 2021)."""
    table.improve(row, action)
    if table.average:
        table.gain += change / table.met


@inlined
def follow(policy: Actor, walk: Walk) -> int:
    """A given policy's action."""
    if walk.age == 0:
        policy.begin(walk.seed, walk.clock.episodes)
    return policy.act(walk.time())
