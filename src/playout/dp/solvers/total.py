"""The undiscounted total over an unlimited number of steps.

A small change between sweeps bounds nothing here. So the loops that pay nothing are merged into single states
first, which leaves the Bellman equation one solution, and the bound comes from how long good play can last.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import numpy as np

from playout.dp.errors import WAY_OUT
from playout.dp.solvers import graph, reshape
from playout.dp.solvers.bellman import Bellman, Optimum
from playout.dp.solvers.episode_lengths import longest_good_episode, shortest_of_best
from playout.dp.solvers.iterate import Iteration
from playout.dp.solvers.options import SolverOptions
from playout.dp.solvers.refinement import refined
from playout.dp.solvers.relative_values import gains_within
from playout.errors import NotConvergedError, UnboundedError
from playout.problems.tables.transitions import Transitions, owners


def solve_total(
    table: Transitions,
    tolerance: float,
    effort: SolverOptions,
    guess: np.ndarray | None = None,
    may_rest: bool = True,
    persist: bool = True,
    above_only: bool = False,
) -> Optimum:
    """The optimal totals; minus infinity in states from which a loss for ever cannot be avoided.

    With `may_rest`, staying for ever in a loop that pays nothing counts as an ending. `persist` allows
    slower ways to a bound. With `above_only` there is no policy, and the bound only caps the optimum.
    """
    table = reshape.with_endings(table) if may_rest else table
    loop, inside = graph.end_components(table, table.reward == 0)
    merged, label = table, np.arange(table.n_states)
    if inside.any():
        if not may_rest and not _can_leave(table, loop, inside):
            raise _never_settles()
        merged, label = reshape.collapse(table, loop, inside, may_rest)
    if (potential := _level_loops(merged, effort)) is not None:
        return _solve_shaped(table, loop, label, potential, tolerance, effort, persist)
    alive = graph.sure_to_end(merged)
    if not alive.all():
        return _solve_where_alive(table, alive[label], tolerance, effort, may_rest, persist)
    if guess is not None:
        guess = np.bincount(label, guess) / np.bincount(label)
    last, goal = Iteration(merged, 1.0, effort, guess), tolerance * 1e-4
    resting = inside if may_rest else np.zeros_like(inside)
    while True:
        residual = last.converge(goal).change.size + 2 * last.rounding
        limit = np.inf if last.at_floor else 1e3 * tolerance / residual
        steps = longest_good_episode(last, residual, limit, effort)
        if last.at_floor or residual * steps <= tolerance / 5:
            break
        goal = min(goal, residual) * max(1e-4, min(0.1, tolerance / (10 * residual * steps)))
    values, bound = last.values[label], residual * steps
    if bound > tolerance and persist:
        # States that are all but never left satisfy their equations with any value, unless it slowly fades.
        faded = Iteration(merged, 1 - 1e-13, effort.aside(), last.values).converge(0.0).values
        if (flat := _bound_by_plateaus(merged, faded, tolerance, effort)) < bound:
            values, bound, steps = faded[label], flat, np.inf
    if bound < np.inf and not above_only and (len(table.reward) > table.n_states or steps == np.inf):
        choice, loss = shortest_of_best(table, values, resting, residual, 2 * bound + tolerance, effort)
    else:
        choice, loss = table.first_pair[:-1], 0.0
    bound = max(bound, loss)
    best = Optimum(values, choice, bound, min(steps, bound / residual) if residual else steps)

    def solve_rest(shaped: Transitions, potential: np.ndarray) -> Optimum:
        brisk, wait = reshape.without_waiting(shaped)
        stops = np.where(may_rest, loop, -1)
        rest = _solve_with_stops(brisk, stops, inside, -potential, tolerance / 2, effort.aside(), False)
        return replace(rest, reach=rest.reach * wait)

    if persist:
        best = refined(table, 1.0, best, tolerance, solve_rest)
    if not best.error_bound < np.inf:
        raise NotConvergedError(
            f"Good play can go on for so long that no error bound can be proved. {WAY_OUT}"
        )
    return best


def _bound_by_plateaus(
    table: Transitions, values: np.ndarray, tolerance: float, effort: SolverOptions
) -> float:
    """How far the optimum can lie above `values`, for tables in which good play can dawdle almost for ever.

    Dawdling happens among states of almost equal value. Merging those gives each the actions of all, which can only
    raise the optimum, and takes the dawdling out.
    """
    bound, order = np.inf, np.argsort(values)
    for step in tolerance * 1e-3, tolerance * 1e-5, tolerance * 1e-1:
        group = np.empty(table.n_states, np.int32)
        group[order] = np.r_[0, np.cumsum(np.diff(values[order]) > step)]
        inside = graph.staying(table, group, (table.reward <= 0) & (table.ending == 0))
        if group.max() + 1 < table.n_states and bound > tolerance:
            with suppress(UnboundedError, NotConvergedError):
                flat = reshape.collapse(table, group, inside, may_stop=False)[0]
                guess = np.bincount(group, values) / np.bincount(group)
                above = solve_total(
                    flat, tolerance / 2, effort.aside(), guess, may_rest=False, persist=False, above_only=True
                )
                bound = min(bound, max(0.0, (above.values[group] - values).max()) + above.error_bound)
    return bound


def _level_loops(table: Transitions, effort: SolverOptions) -> tuple[np.ndarray, np.ndarray, float] | None:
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
    effort: SolverOptions,
    persist: bool,
) -> Optimum:
    """Solve with a potential taken out of the rewards (Ng, Harada & Russell, 1999), and put it back."""
    level, potential, noise = found[0][label], found[1][label], found[2]
    bellman, owner = Bellman(table, 1.0), owners(table)
    reward = -bellman.regret(potential)
    cancelling, inside = graph.end_components(table, level[owner] & (np.abs(reward) <= noise))
    if not inside.any():
        raise _never_settles()
    reward[inside] = 0
    shaped, resting = table._replace(reward=reward), graph.end_components(table, table.reward == 0)[1]
    best = _solve_with_stops(shaped, loop, resting, -potential, tolerance / 2, effort, persist)
    values, bound = best.values + potential, best.error_bound + noise * best.reach
    if (values[cancelling >= 0] < -bound).any():  # Looping would put a loss off for ever.
        raise _never_settles()
    return Optimum(values, best.choice, bound + bellman.rounding(potential), best.reach)


def _solve_with_stops(
    table: Transitions,
    loop: np.ndarray,
    resting: np.ndarray,
    prize: np.ndarray,
    tolerance: float,
    effort: SolverOptions,
    persist: bool,
) -> Optimum:
    """The optimum if staying for ever in a `loop`, by its `resting` pairs, is worth the state's `prize`."""
    extended, pair = reshape.with_stops(table, loop >= 0, prize)
    best = solve_total(extended, tolerance, effort, may_rest=False, persist=persist)
    choice, owner = pair[best.choice], owners(table)
    rests = np.flatnonzero(resting & np.isin(loop, loop[choice < 0])[owner])
    choice[owner[rests]] = rests
    return replace(best, choice=choice)


def _solve_where_alive(
    table: Transitions,
    alive: np.ndarray,
    tolerance: float,
    effort: SolverOptions,
    may_rest: bool,
    persist: bool,
) -> Optimum:
    values, choice = np.full(table.n_states, -np.inf), table.first_pair[:-1].copy()
    if not alive.any():
        return Optimum(values, choice, 0.0, 1.0)
    safe = graph.staying(table, alive, alive[owners(table)])
    part = reshape.keep(table, safe, np.flatnonzero(alive))
    best = solve_total(part, tolerance, effort, may_rest=may_rest, persist=persist)
    values[alive], choice[alive] = best.values, part.action[best.choice]
    return replace(best, values=values, choice=choice)


def _can_leave(table: Transitions, loop: np.ndarray, inside: np.ndarray) -> bool:
    return bool(np.isin(np.arange(loop.max() + 1), loop[owners(table)[~inside]]).all())


def _never_settles() -> UnboundedError:
    return UnboundedError(
        f"The total reward is undefined: play can loop for ever through gains and losses that cancel. {WAY_OUT}"
    )
