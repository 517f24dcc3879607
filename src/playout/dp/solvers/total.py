"""The undiscounted total over an unlimited number of steps.

A small change between sweeps bounds nothing here. So each zero-reward end component, where play can idle for ever,
is first merged into one state, which leaves the Bellman equation a single solution (de Alfaro, 1997). The error
bound then comes from how long nearly greedy play can last.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from playout.dp.errors import MAKE_IT_FINITE
from playout.dp.solvers import graph, reshape
from playout.dp.solvers.bellman import Bellman, Optimum
from playout.dp.solvers.components.solve import solve_by_components
from playout.dp.solvers.converge import converge_gains, converge_values
from playout.dp.solvers.episode_lengths import longest_near_greedy_episode, shortest_greedy_policy
from playout.dp.solvers.iterates import RelativeIterate, TotalIterate
from playout.dp.solvers.options import SolverOptions
from playout.dp.solvers.refinement import refine
from playout.errors import NotConvergedError, UnboundedError
from playout.problems.tables.transitions import Transitions, owners


def solve_total(
    table: Transitions,
    tolerance: float,
    options: SolverOptions,
    guess: np.ndarray | None = None,
    *,
    may_idle: bool = True,
    thorough: bool = True,
    upper_bound_only: bool = False,
) -> Optimum:
    """Find the optimal totals, which are minus infinity wherever an endless loss cannot be avoided.

    With `may_idle`, staying for ever in a zero-reward end component counts as termination. `thorough` allows the
    slower ways to a bound. With `upper_bound_only` no policy is found, and the bound only caps the optimum.
    """
    if may_idle:
        if options.method == "auto" and (optimum := solve_by_components(table, 1.0, tolerance, options)):
            return optimum
        table = reshape.absorbing_as_terminal(table)
    component, idle_pairs = graph.end_components(table, table.reward == 0)
    merged = table
    label = np.arange(table.n_states)  # Each state's number in `merged`.
    if idle_pairs.any():
        if not may_idle and not _can_leave_all(table, component, idle_pairs):
            raise _undefined_total()
        merged, label = reshape.collapse(table, component, idle_pairs, may_stop=may_idle)

    cycles = _find_cancelling_cycles(merged, options)
    if cycles is not None:
        cycles = _CancellingCycles(cycles.states[label], cycles.potential[label], cycles.rounding)
        return _solve_without_potential(table, component, cycles, tolerance, options, thorough)
    is_finite = graph.can_surely_terminate(merged)
    if not is_finite.all():
        return _solve_where_finite(table, is_finite[label], tolerance, options, may_idle, thorough)

    iterate = TotalIterate(merged, 1.0, options, None if guess is None else _group_means(label, guess))
    residual, steps = _iterate_until_bounded(iterate, tolerance)
    values = iterate.values[label]
    bound = residual * steps
    if bound > tolerance and thorough:
        # States that are almost never left satisfy their equations with any value, unless it slowly fades.
        fading = TotalIterate(merged, 1 - 1e-13, options.for_subproblem(), iterate.values)
        converge_values(fading, 0.0)
        plateau_bound = _bound_by_plateaus(merged, fading.values, tolerance, options)
        if plateau_bound < bound:
            values = fading.values[label]
            bound = plateau_bound
            steps = np.inf

    choice = table.first_pair[:-1]
    has_choices = len(table.reward) > table.n_states
    if bound < np.inf and not upper_bound_only and (has_choices or steps == np.inf):
        margin = 2 * bound + tolerance
        choice, loss = shortest_greedy_policy(table, values, idle_pairs & may_idle, residual, margin, options)
        bound = max(bound, loss)
    sensitivity = min(steps, bound / residual) if residual else steps
    optimum = Optimum(values, choice, bound, sensitivity)

    def solve_shaped(shaped: Transitions, potential: np.ndarray) -> Optimum:
        shortened, longest_wait = reshape.without_self_loops(shaped)
        stops = np.where(may_idle, component, -1)
        remainder = _solve_with_stops(
            shortened, stops, idle_pairs, -potential, tolerance / 2, options.for_subproblem(), thorough=False
        )
        return replace(remainder, sensitivity=remainder.sensitivity * longest_wait)

    if thorough:
        optimum = refine(table, 1.0, optimum, tolerance, solve_shaped)
    if not optimum.error_bound < np.inf:
        raise NotConvergedError(
            f"Good play can go on for so long that no error bound can be proved. {MAKE_IT_FINITE}"
        )
    return optimum


def _iterate_until_bounded(iterate: TotalIterate, tolerance: float) -> tuple[float, float]:
    """Iterate until the residual times the steps over which it can add up is small, and return those two."""
    goal = tolerance * 1e-4
    while True:
        converge_values(iterate, goal)
        residual = iterate.change.size + 2 * iterate.rounding
        if iterate.is_limited_by_rounding():
            return residual, longest_near_greedy_episode(iterate, residual, np.inf)
        steps = longest_near_greedy_episode(iterate, residual, 1e3 * tolerance / residual)
        if residual * steps <= tolerance / 5:
            return residual, steps
        goal = min(goal, residual) * max(1e-4, min(0.1, tolerance / (10 * residual * steps)))


def _bound_by_plateaus(
    table: Transitions, values: np.ndarray, tolerance: float, options: SolverOptions
) -> float:
    """Bound how far the optimum lies above `values`, for tables in which good play can last almost for ever.

    Such play moves among states of almost equal value. Merging those gives each the actions of all, which can only
    raise the optimum, and makes the episodes short.
    """
    bound = np.inf
    order = np.argsort(values)
    for gap in tolerance * 1e-3, tolerance * 1e-5, tolerance * 1e-1:
        plateau = np.empty(table.n_states, np.int32)
        plateau[order] = np.r_[0, np.cumsum(np.diff(values[order]) > gap)]
        inside = graph.pairs_within(table, plateau, (table.reward <= 0) & (table.ending == 0))
        if plateau.max() + 1 < table.n_states and bound > tolerance:
            with suppress(UnboundedError, NotConvergedError):
                merged, _ = reshape.collapse(table, plateau, inside, may_stop=False)
                upper = solve_total(
                    merged,
                    tolerance / 2,
                    options.for_subproblem(),
                    _group_means(plateau, values),
                    may_idle=False,
                    thorough=False,
                    upper_bound_only=True,
                )
                excess = max(0.0, (upper.values[plateau] - values).max())
                bound = min(bound, excess + upper.error_bound)
    return bound


class _CancellingCycles(NamedTuple):
    """The end components whose rewards and costs cancel, as shaping rewards do."""

    states: np.ndarray  # bool (S,)
    potential: np.ndarray  # (S,): with this taken out of the rewards, the cycles pay nothing.
    rounding: float  # The error in those rewards.


def _find_cancelling_cycles(table: Transitions, options: SolverOptions) -> _CancellingCycles | None:
    """Find the end components with a gain of zero, if there are any, and refuse those with a positive gain."""
    if not ((table.reward > 0) & (table.ending == 0)).any():
        return None
    component, inside = graph.end_components(table, table.ending == 0)
    if not (table.reward[inside] > 0).any():
        return None
    components, group, states = reshape.within_end_components(table, component, inside)
    staying = RelativeIterate(components, options.for_subproblem(), group)
    scale = float(np.abs(table.reward[inside]).max())
    for goal in scale * 1e-2, scale * 1e-6, 0.0:
        converge_gains(staying, goal)
        if (staying.low > 0).any():
            raise UnboundedError(
                f"The total reward is unbounded: play can go on earning for ever. {MAKE_IT_FINITE}"
            )
        if (staying.high < 0).all():
            return None
    cancels = np.zeros(table.n_states, bool)
    cancels[states] = (staying.high >= 0)[group]
    potential = np.zeros(table.n_states)
    potential[states] = staying.values * cancels[states]
    return _CancellingCycles(cancels, potential, 4 * staying.error_bound)


def _solve_without_potential(
    table: Transitions,
    idle_component: np.ndarray,
    cycles: _CancellingCycles,
    tolerance: float,
    options: SolverOptions,
    thorough: bool,
) -> Optimum:
    """Solve with the cycles' potential taken out of the rewards (Ng, Harada & Russell, 1999), and put it back."""
    bellman = Bellman(table, 1.0)
    reward = -bellman.regret(cycles.potential)
    pays_nothing = cycles.states[owners(table)] & (np.abs(reward) <= cycles.rounding)
    cancelling, inside = graph.end_components(table, pays_nothing)
    if not inside.any():
        raise _undefined_total()
    reward[inside] = 0
    shaped = table._replace(reward=reward)
    _, idle_pairs = graph.end_components(table, table.reward == 0)
    optimum = _solve_with_stops(
        shaped, idle_component, idle_pairs, -cycles.potential, tolerance / 2, options, thorough
    )
    values = optimum.values + cycles.potential
    bound = optimum.error_bound + cycles.rounding * optimum.sensitivity
    if (values[cancelling >= 0] < -bound).any():  # Cycling would put a loss off for ever.
        raise _undefined_total()
    return replace(optimum, values=values, error_bound=bound + bellman.rounding(cycles.potential))


def _solve_with_stops(
    table: Transitions,
    component: np.ndarray,
    idle_pairs: np.ndarray,
    payoff: np.ndarray,
    tolerance: float,
    options: SolverOptions,
    thorough: bool,
) -> Optimum:
    """Find the optimum if staying for ever in a `component`, by its `idle_pairs`, is worth the state's `payoff`."""
    extended, original_pair = reshape.with_stop_actions(table, component >= 0, payoff)
    optimum = solve_total(extended, tolerance, options, may_idle=False, thorough=thorough)
    choice = original_pair[optimum.choice]
    owner = owners(table)
    stops = np.isin(component, component[choice < 0])
    idling = np.flatnonzero(idle_pairs & stops[owner])
    choice[owner[idling]] = idling
    return replace(optimum, choice=choice)


def _solve_where_finite(
    table: Transitions,
    is_finite: np.ndarray,
    tolerance: float,
    options: SolverOptions,
    may_idle: bool,
    thorough: bool,
) -> Optimum:
    """Solve the part of the table that can avoid an endless loss. The other states are worth minus infinity."""
    values = np.full(table.n_states, -np.inf)
    choice = table.first_pair[:-1].copy()
    if not is_finite.any():
        return Optimum(values, choice, error_bound=0.0, sensitivity=1.0)
    safe_pairs = graph.pairs_within(table, is_finite, is_finite[owners(table)])
    part = reshape.keep(table, safe_pairs, np.flatnonzero(is_finite))
    optimum = solve_total(part, tolerance, options, may_idle=may_idle, thorough=thorough)
    values[is_finite] = optimum.values
    choice[is_finite] = part.action[optimum.choice]
    return replace(optimum, values=values, choice=choice)


def _can_leave_all(table: Transitions, component: np.ndarray, inside: np.ndarray) -> bool:
    """Say whether every end component has a pair that is not `inside` it."""
    return bool(np.isin(np.arange(component.max() + 1), component[owners(table)[~inside]]).all())


def _group_means(group: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.bincount(group, values) / np.bincount(group)


def _undefined_total() -> UnboundedError:
    return UnboundedError(
        "The total reward is undefined: play can loop for ever through gains and losses that cancel. "
        f"{MAKE_IT_FINITE}"
    )
