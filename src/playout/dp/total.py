"""The undiscounted total over an unlimited number of steps.

A small change between sweeps bounds nothing here. So the loops that pay nothing are merged into single states
first, which leaves the Bellman equation one solution, and the bound comes from how long good play can last.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from playout.dp import graph, reshape
from playout.dp.bellman import Bellman, NotConvergedError, Optimum, UnboundedError
from playout.dp.effort import Effort
from playout.dp.gains import gains_within
from playout.dp.iteration import Iteration
from playout.problems.transitions import Transitions

WAY_OUT = "Give the problem a discount below 1, a horizon, or average=True; or make its episodes end."
LONGEST = 1e14  # Expected steps beyond which floats cannot tell a long episode from an endless one.


def solve_total(
    table: Transitions,
    tolerance: float,
    effort: Effort,
    guess: np.ndarray | None = None,
    may_rest: bool = True,
) -> Optimum:
    """The optimal totals; minus infinity in states from which a loss for ever cannot be avoided.

    With `may_rest`, staying for ever in a loop that pays nothing counts as an ending.
    """
    table = reshape.with_endings(table) if may_rest else table
    loop, inside = graph.end_components(table, table.reward == 0)
    merged, label = table, np.arange(table.n_states)
    if inside.any():
        if not may_rest and not _can_leave(table, loop, inside):
            raise _never_settles()
        merged, label = reshape.collapse(table, loop, inside, may_rest)
    if (potential := _level_loops(merged, effort)) is not None:
        return _solve_shaped(table, loop, label, potential, tolerance, effort)
    alive = graph.sure_to_end(merged)
    if not alive.all():
        return _solve_where_alive(table, alive[label], tolerance, effort, may_rest)
    if guess is not None:
        guess = np.bincount(label, guess) / np.bincount(label)
    last, goal, bound = Iteration(merged, 1.0, effort, guess), tolerance * 1e-4, np.inf
    while True:
        residual = last.converge(goal).change.size + 2 * last.rounding
        at_floor = last.change.size <= last.rounding
        steps = _longest_good_episode(last, residual, LONGEST if at_floor else tolerance / residual, effort)
        if steps < LONGEST and (at_floor or residual * steps <= tolerance / 2):
            values, bound = last.values[label], residual * steps
            resting = inside if may_rest else np.zeros_like(inside)
            choice, loss = _shortest_of_best(table, values, resting, residual, bound, tolerance, effort)
            if at_floor or loss <= tolerance:
                return Optimum(values, choice, max(bound, loss), steps)
        elif at_floor:
            raise NotConvergedError(
                "Play that is all but optimal can go on for so long that no error bound can be proved. "
                + WAY_OUT
            )
        goal = min(goal, residual) * (
            1e-3 if steps >= LONGEST else min(0.1, tolerance / (8 * residual * steps))
        )


def _longest_good_episode(last: Iteration, residual: float, limit: float, effort: Effort) -> float:
    """A number W such that no policy earns more than `values + residual * W`; infinity if none is found.

    If w falls by 1 with each nearly greedy action, and the others lose more than they can add to w, then a
    backup cannot raise `values + residual * w`, which must then lie above the optimum.
    """
    table, owner = last.table, reshape.owners(last.table)
    regret = last.bellman.regret(last.values) - last.rounding
    good, steps = regret <= 4 * residual, None
    while residual:
        near = reshape.keep(table, good)
        if len(near.reward) > near.n_states and graph.end_components(near, near.ending == 0)[1].any():
            return np.inf
        steps = _steps(near, 1.0, 0.1, effort, steps)[0]
        if steps.max() > limit:
            break
        rise = last.bellman.ahead(steps) - steps[owner] + 1
        tempting = ~good & (regret < residual * rise)
        if not tempting.any():
            break
        good |= regret < residual * steps.max()
    return 1.0 if steps is None else float(steps.max())


def _steps(
    table: Transitions, sign: float, accuracy: float, effort: Effort, guess: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The policy with the longest (`sign` 1) or shortest (-1) episodes, and a bound on their expected lengths."""
    if (graph.way_out(table).distance < 0).any():
        return np.full(table.n_states, np.inf), table.first_pair[:-1]
    counting = table._replace(reward=np.full(len(table.reward), sign))
    last = Iteration(counting, 1.0, effort.aside(), guess).converge(accuracy)
    short = last.change.size + 2 * last.rounding
    return (sign * last.values / (1 - short) if short < 1 else np.full(table.n_states, np.inf)), last.choice


def _shortest_of_best(
    table: Transitions,
    values: np.ndarray,
    resting: np.ndarray,
    residual: float,
    bound: float,
    tolerance: float,
    effort: Effort,
) -> tuple[np.ndarray, float]:
    """The policy that ends soonest by actions that tie for best, and how far below `values` it can fall."""
    bellman, owner = Bellman(table, 1.0), reshape.owners(table)
    if len(owner) == table.n_states:
        return bellman.choice, bound
    regret = bellman.regret(values) + bellman.rounding(values)
    least = 2 * residual
    margin = max(least, min(2 * bound, tolerance))
    while True:
        tied = regret <= margin
        # Only where no tied action leads to an ending does the policy stay in a loop.
        stuck = graph.attractor(table, tied, exits=table.ending > 0).distance < 0
        rests = resting & (stuck & (np.abs(values) <= margin))[owner]
        pairs = np.flatnonzero(tied)
        options = reshape.take(table, np.where(rests[pairs], -1, pairs), owner[pairs])
        steps, choice = _steps(options, -1.0, 1e-4, effort)
        forgone = values[rests[pairs[choice]]].max(initial=0.0)
        loss = float(regret[pairs[choice]].max(initial=0.0) * steps.max() + forgone)
        if loss <= tolerance or margin == least:
            return pairs[choice], loss
        margin = max(least, min(margin / 4, tolerance / steps.max()))


def _level_loops(table: Transitions, effort: Effort) -> tuple[np.ndarray, np.ndarray, float] | None:
    """Refuse loops that pay for ever, and find those whose gains and losses cancel, as shaping rewards do.

    Returns their states, a potential under which they pay nothing, and the rounding in that; or None.
    """
    if not ((table.reward > 0) & (table.ending == 0)).any():
        return None
    group, inside = graph.end_components(table, table.ending == 0)
    if not (table.reward[inside] > 0).any():
        return None
    loops, states = gains_within(table, group, inside, effort.aside())
    scale = float(np.abs(table.reward[inside]).max())
    for goal in scale * 1e-2, scale * 1e-6, 0.0:
        loops.converge(goal)
        if (loops.low > 0).any():
            raise UnboundedError(f"The total reward is unbounded: play can go on earning for ever. {WAY_OUT}")
        if (loops.high < 0).all():
            return None
    level, potential = np.zeros(table.n_states, bool), np.zeros(table.n_states)
    level[states] = (loops.high >= 0)[loops.group]
    potential[states] = loops.bias * level[states]
    return level, potential, 4 * loops.error_bound


def _solve_shaped(
    table: Transitions,
    loop: np.ndarray,
    label: np.ndarray,
    found: tuple[np.ndarray, np.ndarray, float],
    tolerance: float,
    effort: Effort,
) -> Optimum:
    """Solve with a potential taken out of the rewards (Ng, Harada & Russell, 1999), and put it back."""
    level, potential, noise = found[0][label], found[1][label], found[2]
    bellman, owner = Bellman(table, 1.0), reshape.owners(table)
    reward = -bellman.regret(potential)
    cancelling, inside = graph.end_components(table, level[owner] & (np.abs(reward) <= noise))
    if not inside.any():
        raise _never_settles()
    reward[inside] = 0
    shaped, pair = reshape.with_stops(table._replace(reward=reward), loop >= 0, -potential)
    best = solve_total(shaped, tolerance / 2, effort, may_rest=False)
    values, bound = best.values + potential, best.error_bound + noise * best.reach
    if (values[cancelling >= 0] < -bound).any():  # Looping would put a loss off for ever.
        raise _never_settles()
    choice, resting = pair[best.choice], graph.end_components(table, table.reward == 0)[1]
    stopped = np.isin(loop, loop[choice < 0])
    rests = np.flatnonzero(resting & stopped[owner])
    choice[owner[rests]] = rests
    return Optimum(values, choice, bound + bellman.rounding(potential), best.reach)


def _solve_where_alive(
    table: Transitions, alive: np.ndarray, tolerance: float, effort: Effort, may_rest: bool
) -> Optimum:
    values, choice = np.full(table.n_states, -np.inf), table.first_pair[:-1].copy()
    if not alive.any():
        return Optimum(values, choice, 0.0, 1.0)
    safe = graph.staying(table, alive, alive[reshape.owners(table)])
    part = reshape.keep(table, safe, np.flatnonzero(alive))
    best = solve_total(part, tolerance, effort, may_rest=may_rest)
    values[alive], choice[alive] = best.values, part.action[best.choice]
    return replace(best, values=values, choice=choice)


def _can_leave(table: Transitions, loop: np.ndarray, inside: np.ndarray) -> bool:
    return bool(np.isin(np.arange(loop.max() + 1), loop[reshape.owners(table)[~inside]]).all())


def _never_settles() -> UnboundedError:
    return UnboundedError(
        f"The total reward is undefined: play can loop for ever through gains and losses that cancel. {WAY_OUT}"
    )
