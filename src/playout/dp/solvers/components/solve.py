"""Solving the components of a table in turn, successors first."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy import uint32

from playout.dp.errors import within_memory
from playout.dp.solvers import graph
from playout.dp.solvers.backups import row_kernel, sweep_kernel
from playout.dp.solvers.bellman import ROUNDOFF, Optimum
from playout.dp.solvers.components.bounds import LOWER, Settings, find_bound, find_upper_bound
from playout.dp.solvers.components.loops import find_free_loops, find_safe_nodes
from playout.dp.solvers.components.subproblem import (
    ERROR,
    IDLES,
    LENGTH,
    MOVES,
    NODE,
    SOLVED,
    UNBOUNDED,
    VALUE,
    Answers,
    Index,
    Subproblem,
    fold,
    load,
)
from playout.dp.solvers.components.workspace import Workspace
from playout.dp.solvers.graph import Components
from playout.dp.solvers.options import SolverOptions
from playout.dp.solvers.refinement import refine
from playout.errors import NotConvergedError
from playout.parallel import run
from playout.problems.tables.transitions import Transitions

PATIENCE = 1000  # The work after which the methods for whole tables take over, in sweeps of the table.
STEP_COST = 1e-5  # What one step less is worth where actions tie, as a fraction of the tolerance.
LAST_DIGITS = 1e-13  # No method gets the error far below this fraction of the largest value.
ENDLESS = 1000.0  # Where actions tie, a free loop counts as this many steps, unless a way out is known.
QUICK = 200_000  # With no more successors than this, even giving up is too quick to need Ctrl-C.


class Outcome(NamedTuple):
    """How solving one component, or all, went."""

    n_sweeps: int  # The most that a component took, or 0 on giving up.
    can_idle: bool  # Whether staying in a loop that pays nothing was one of the choices.


def solve_by_components(
    table: Transitions,
    discount: float,
    tolerance: float,
    options: SolverOptions,
    *,
    max_size: int | None = None,
    patience: float = PATIENCE,
) -> Optimum | None:
    """Find the optimal totals, or the minimax values of a game. Return None to leave the table to other methods.

    That happens if a component has more than `max_size` states, if a loop gains or cancels, if the work passes
    `patience` sweeps of the table, or if the error bound stays above the tolerance.
    """
    components = graph.ordered_components(table, max_size)
    if components is None:
        return None
    settings = Settings(
        discount=float(discount),
        is_game=bool(table.player.any()),
        step_cost=STEP_COST * tolerance,
        max_sweeps=options.max_iterations,
        table_work=len(table.reward) + len(table.successor),
    )

    def solve_shaped(shaped: Transitions, potential: np.ndarray) -> Optimum:
        finer = settings._replace(step_cost=1e-3 * settings.step_cost)
        remainder, outcome = _solve(shaped, components, finer, patience)
        if remainder is None or outcome.can_idle:
            raise NotConvergedError("The shaped table could not be solved.")
        return remainder

    optimum, outcome = _solve(table, components, settings, patience)
    if optimum is None:
        return None
    if optimum.error_bound > tolerance:
        if outcome.can_idle or np.isinf(optimum.values).any():  # No potential can be taken out of these.
            return None
        refined = refine(table, discount, optimum, tolerance, solve_shaped)
        optimum = replace(refined, sensitivity=optimum.sensitivity)
        if optimum.error_bound > max(tolerance, LAST_DIGITS * np.abs(optimum.values).max()):
            return None
    options.iterations += outcome.n_sweeps
    return optimum


def _solve(
    table: Transitions, components: Components, settings: Settings, patience: float
) -> tuple[Optimum | None, Outcome]:
    n_nodes, n_rows, n_links = _largest_sizes(table, components)
    work = patience * (settings.table_work + 1000)
    with within_memory(40 * table.n_states + 160 * n_nodes + 70 * n_rows + 24 * n_links):
        answers = Answers(np.empty((table.n_states, 4)), np.empty(table.n_states, np.int64))
        part = Subproblem.with_room(n_nodes, n_rows, n_links)
        # Without a workspace, the code for larger components is not even compiled.
        space = Workspace.with_room(n_nodes, n_rows, n_links, work) if n_nodes else None
    is_quick = len(table.successor) <= QUICK
    outcome = run(_solve_in_turn, table, components, settings, answers, part, space, here=is_quick)
    if not outcome.n_sweeps:
        return None, outcome
    values = np.empty(table.n_states)
    error, length = _collect(answers.states, values)
    sensitivity = 1 / (1 - settings.discount) if settings.discount < 1 else max(1.0, 1.02 * length)
    # The errors are rounded too, as they are added up.
    return Optimum(values, answers.choice, 1.001 * error, sensitivity), outcome


@sweep_kernel
def _solve_in_turn(
    table: Transitions,
    components: Components,
    settings: Settings,
    answers: Answers,
    part: Subproblem,
    space: Workspace | None,
) -> Outcome:
    most_sweeps = 1
    can_idle = False
    for number in range(len(components.first) - 1):
        first, last = components.first[number], components.first[number + 1]
        outcome = Outcome(0, False)
        if last - first == 1:
            outcome = _solve_state(table, uint32(components.order[uint32(first)]), settings, answers, part)
        elif space is not None:
            outcome = _solve_component(table, components.order[first:last], settings, answers, part, space)
        if not outcome.n_sweeps:
            return outcome
        most_sweeps = max(most_sweeps, outcome.n_sweeps)
        can_idle |= outcome.can_idle
    return Outcome(most_sweeps, can_idle)


@row_kernel
def _solve_state(
    table: Transitions, state: np.uint32, settings: Settings, answers: Answers, part: Subproblem
) -> Outcome:
    """Back up a state whose successors are solved. Of actions that may be tied, take the shortest episode."""
    known = answers.states
    known[state, NODE] = 0
    sign = 1.0 - 2.0 * table.player[state]
    greedy = table.first_pair[state]
    idle_pair = -1
    can_leave = False  # If not, arriving here is termination in all but name.
    best_q = -np.inf
    best_length = best_error = 0.0
    excess = -np.inf  # The most that any action may be worth beyond `best_q`.
    for pair in range(table.first_pair[state], table.first_pair[state + uint32(1)]):
        row = fold(table, settings.discount, known, part, pair, sign, 0.0, 0)
        can_leave |= row.kind != IDLES
        if row.kind == MOVES:
            q = sign * row.value
            advantage = q - best_q
            saving = (settings.step_cost + 2**10 * ROUNDOFF * abs(q)) * (best_length - row.length)
            noise = row.error + best_error + 1e-300  # Exact zeros tie too.
            if advantage + max(-noise, min(saving, noise)) > 0:
                excess = max(excess - advantage, row.error)
                best_q, best_length, best_error, greedy = q, row.length, row.error, pair
            else:
                excess = max(excess, advantage + row.error)
        elif row.kind == IDLES:
            idle_pair = pair
        elif row.kind == UNBOUNDED or settings.is_game:
            return Outcome(0, False)

    has_choice = best_q > -np.inf
    if not has_choice:
        excess = 0.0
    if idle_pair >= 0 and best_q + excess < 0:
        best_q, best_length, excess, greedy = 0.0, ENDLESS * can_leave, 0.0, idle_pair
    _record(answers, state, sign * best_q + 0.0, best_length, excess)
    answers.choice[state] = greedy
    return Outcome(1, idle_pair >= 0 and has_choice)


@sweep_kernel
def _solve_component(
    table: Transitions,
    component: np.ndarray,
    settings: Settings,
    answers: Answers,
    part: Subproblem,
    space: Workspace,
) -> Outcome:
    """Bound a component's values from above, with each free loop as one node, and then from below, with a policy."""
    gave_up = Outcome(0, False)
    known, nodes = answers.states, part.nodes
    members = space.members[: len(component)]
    group = space.group
    for i in range(len(members)):
        members[i] = component[i]
        group[i] = -1
    survey = load(table, settings.discount, answers, part, members, group, True)
    if survey.is_unbounded or (settings.is_game and survey.may_be_trapped):
        return gave_up

    may_loop = survey.may_have_free_loop and not settings.is_game
    is_merged = may_loop and find_free_loops(part, survey.n_nodes, table.reward, space)
    if is_merged:
        _gather_groups(members, space)
        survey = load(table, settings.discount, answers, part, members, group, True)
    if survey.may_be_trapped and not find_safe_nodes(part, survey.n_nodes, space):
        if survey.pays_inside or space.work_left[0] <= 0:  # A trap may be a loop that gains.
            return gave_up
        members = members[: _drop_trapped(table, members, answers, space)]
        survey = load(table, settings.discount, answers, part, members, group, True)
    if survey.is_unbounded:
        return gave_up

    n_sweeps, scale = find_upper_bound(part, survey.n_nodes, settings, space)
    if not n_sweeps:
        return gave_up

    members = members[: _keep_upper_bounds(table, members, settings, answers, part)]
    if survey.can_idle and not settings.is_game:
        load(table, settings.discount, answers, part, members, space.no_group, False)
    for node, state in enumerate(members):
        nodes[node, VALUE] = known[state, VALUE] - 2 * known[state, ERROR]
        nodes[node, LENGTH] = known[state, LENGTH] + ENDLESS * is_merged
        nodes[node, ERROR] = known[state, ERROR]
    more_sweeps, scale = find_bound(part, len(members), LOWER, scale, settings, space)
    if not more_sweeps:
        return gave_up

    for node, state in enumerate(members):
        lower, upper = nodes[node, VALUE], known[state, VALUE]
        value = 0.0 if lower <= 0 <= upper else min(lower + nodes[node, ERROR], upper)
        _record(answers, state, value, nodes[node, LENGTH], max(upper - value, value - lower))
        if part.sign[node] > 0 and part.pair[part.policy[node]] >= 0:
            answers.choice[state] = part.pair[part.policy[node]]
    return Outcome(n_sweeps + more_sweeps, survey.can_idle)


@row_kernel
def _gather_groups(members: np.ndarray, space: Workspace) -> None:
    """Reorder `members` and their `space.group`, so that each free loop's states stand together at its first one."""
    size = len(members)
    head, following, states, groups = space.begin, space.end, space.place, space.heap
    head[:size] = -1
    for i in range(size - 1, -1, -1):
        states[i], groups[i] = members[i], space.group[i]
        following[i] = -1
        if groups[i] >= 0:
            following[i] = head[groups[i]]
            head[groups[i]] = i
    n_placed = 0
    for i in range(size):
        member = i if groups[i] < 0 or head[groups[i]] == i else -1
        while member >= 0:
            members[n_placed], space.group[n_placed] = states[member], groups[member]
            n_placed += 1
            member = following[member]


@row_kernel
def _drop_trapped(table: Transitions, members: np.ndarray, answers: Answers, space: Workspace) -> int:
    """Give minus infinity to the states that `find_safe_nodes` did not mark. Keep the others, and count them."""
    n_kept = 0
    for i, state in enumerate(members):
        if space.is_reached[int(answers.states[state, NODE])]:
            members[n_kept], space.group[n_kept] = state, space.group[i]
            n_kept += 1
        else:
            _record(answers, state, -np.inf, 0.0, 0.0)
            answers.choice[state] = table.first_pair[state]
    return n_kept


@row_kernel
def _keep_upper_bounds(
    table: Transitions, members: np.ndarray, settings: Settings, answers: Answers, part: Subproblem
) -> int:
    """Copy each node's figures to its states. Keep those that still need a lower bound, and count them.

    Player 1 takes the policy behind the upper bound. One player alone idles only where nothing else may do as well.
    """
    known = answers.states
    n_kept = 0
    for state in members:
        node = int(known[state, NODE])
        pair = part.pair[part.policy[node]]
        if pair < 0 and not settings.is_game:
            _record(answers, state, 0.0, ENDLESS, 0.0)
            continue
        for column in VALUE, LENGTH, ERROR:
            known[state, column] = part.nodes[node, column]
        if table.player[state] and pair >= 0:
            answers.choice[state] = pair
        members[n_kept] = state
        n_kept += 1
    return n_kept


@row_kernel
def _record(answers: Answers, state: Index, value: float, length: float, error: float) -> None:
    answers.states[uint32(state), VALUE] = value
    answers.states[uint32(state), LENGTH] = length
    answers.states[uint32(state), ERROR] = error
    answers.states[uint32(state), NODE] = SOLVED


@sweep_kernel
def _largest_sizes(table: Transitions, components: Components) -> tuple[int, int, int]:
    """Find the most states, pairs and successors in a component of more than one state."""
    most_states = most_pairs = most_successors = 0
    for number in range(len(components.first) - 1):
        first, last = components.first[number], components.first[number + 1]
        if last - first > 1:
            n_pairs = n_successors = 0
            for state in components.order[first:last]:
                begin, end = table.first_pair[state], table.first_pair[state + 1]
                n_pairs += end - begin
                n_successors += table.first_successor[end] - table.first_successor[begin]
            most_states = max(most_states, last - first)
            most_pairs = max(most_pairs, n_pairs)
            most_successors = max(most_successors, n_successors)
    return most_states, most_pairs, most_successors


@sweep_kernel
def _collect(known: np.ndarray, values: np.ndarray) -> tuple[float, float]:
    """Copy out the values, and return the largest error and the longest episode."""
    error = length = 0.0
    for state in range(len(values)):
        values[state] = known[state, VALUE]
        error = max(error, known[state, ERROR])
        length = max(length, known[state, LENGTH])
    return error, length
