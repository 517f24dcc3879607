"""Bounds on a subproblem's values, by Gauss-Seidel sweeps that prove them (after Hartmanns & Kaminski, 2020).

For an upper bound u, a sweep reads each value that it has yet to update as `slack` too high, and rounds upwards. If
no value then moves by `slack`, a backup cannot raise u, and it lowers u round every loop. So no policy earns more than
u, and every endless one loses without bound. In the mirror image, the greedy policy is sure to leave the component
and earns at least the lower bound. The slack is a few roundings, so the two lie close together.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint32, uint64

from playout.dp.solvers.backups import row_kernel, sweep_kernel
from playout.dp.solvers.bellman import ROUNDOFF
from playout.dp.solvers.components.elimination import EVALUATED, FILLS_IN, NEVER_LEAVES, TOLL, eliminate
from playout.dp.solvers.components.loops import make_policy_proper
from playout.dp.solvers.components.subproblem import (
    BACKWARD,
    ERROR,
    LARGEST_VALUE,
    LEAVES,
    LENGTH,
    ROUNDING,
    VALUE,
    Subproblem,
    links_of,
    rows_of,
    sweep_work,
)
from playout.dp.solvers.components.workspace import Workspace

UPPER, LOWER = 1.0, -1.0
SLACK = 16 * ROUNDOFF  # At first, as a fraction of the largest value.
JUMP_COST = 8  # Elimination is tried if more sweeps than this seem to remain.
FEW_SWEEPS = (
    40  # The methods for whole tables take about as long as this many sweeps, if the table mixes well.
)
WELL_CONNECTED = 0.25  # A subproblem is, if its policy's steps are BACKWARD this often.
LENGTH_ACCURACY = 1e-3
FLAT = 1e-11  # Exits that differ by no more than this fraction count as equally good.


class Settings(NamedTuple):
    """What is the same for all components."""

    discount: float
    is_game: bool
    step_cost: float  # What one step less is worth, where actions tie.
    max_sweeps: int
    table_work: int  # The pairs and successors of the whole table.


class Scale(NamedTuple):
    """What a sweep allows for errors."""

    size: float  # No value is larger.
    slack: float  # As a fraction of `size`.


@row_kernel
def find_upper_bound(
    part: Subproblem, n_nodes: int, settings: Settings, space: Workspace
) -> tuple[int, Scale]:
    """Do `find_bound` from a first guess. Where success or failure is certain, the best exit is the bound."""
    guess = _best_exit(part, n_nodes, 0.0)
    is_flat = not settings.is_game and abs(guess) < LARGEST_VALUE and _is_flat(part, n_nodes, guess)
    if not is_flat:  # A rare exit would make a wild guess.
        guess = _best_exit(part, n_nodes, 0.01)
    for node in range(n_nodes):
        part.nodes[node, VALUE], part.nodes[node, LENGTH], part.nodes[node, ERROR] = guess, 0.0, 0.0
    scale = _fitted(Scale(0.0, SLACK), abs(guess), settings)
    return (1, scale) if is_flat else find_bound(part, n_nodes, UPPER, scale, settings, space)


@sweep_kernel
def find_bound(
    part: Subproblem, n_nodes: int, side: float, scale: Scale, settings: Settings, space: Workspace
) -> tuple[int, Scale]:
    """Turn `part.nodes` into proved bounds on one `side`. Return the number of sweeps, or 0 on giving up.

    Behind a lower bound stands `part.policy`, which of tied rows takes those with the shortest episode.
    """
    work = sweep_work(part, n_nodes)
    breaks_ties = side == LOWER and not settings.is_game
    least_step_cost = _above_exit_errors(part, n_nodes, settings) if breaks_ties else 0.0
    previous = np.inf
    next_jump = wait = 2
    n_jumps = n_endless = 0
    for n_sweeps in range(1, settings.max_sweeps + 1):
        step_cost = max(_step_cost(settings, scale.size), least_step_cost) if breaks_ties else 0.0
        change, length_change, largest = _sweep(part, n_nodes, side, scale, step_cost)
        space.work_left[0] -= work
        if not (space.work_left[0] > 0 and largest < LARGEST_VALUE):
            break
        # The distance from a proof, which is 1 or less.
        distance = change / (0.99 * scale.slack * scale.size)
        if breaks_ties:
            distance = max(
                distance, length_change / (LENGTH_ACCURACY + 8 * ROUNDOFF * scale.size / step_cost)
            )
        if distance <= 1 and largest <= scale.size * (1 - scale.slack):
            return n_sweeps, scale
        scale = _fitted(scale, largest, settings)

        remaining = np.log(distance) / np.log(previous / distance) if distance < previous else np.inf
        if n_sweeps >= next_jump and remaining > JUMP_COST:
            if n_jumps and distance < 64:  # Rounding alone keeps the values moving.
                scale = Scale(scale.size, 4 * scale.slack)
            work_before = space.work_left[0]
            outcome = eliminate(part, n_nodes, scale.slack, space)
            n_endless += outcome == NEVER_LEAVES
            if outcome == NEVER_LEAVES and n_endless > 1 and not settings.is_game:
                make_policy_proper(part, n_nodes, space)
                outcome = eliminate(part, n_nodes, scale.slack, space)
            cost = int((work_before - space.work_left[0]) / work)  # In sweeps.
            if outcome == EVALUATED:
                scale = _jump(part, n_nodes, side, scale, settings, space)
                n_jumps += 1
                wait = 2 + cost // 2
            else:
                wait = 2 * wait + cost // 2
            if outcome == FILLS_IN and _is_hopeless(part, n_nodes, remaining, settings, space):
                break
            next_jump = n_sweeps + wait
        previous = distance
    return 0, scale


@row_kernel
def _best_exit(part: Subproblem, n_nodes: int, least_chance: float) -> float:
    """Return the most that a row may be worth for each time that it leaves, if it leaves often enough."""
    best = -np.inf
    for row in range(part.first_row[n_nodes]):
        if part.rows[row, LEAVES] > least_chance:
            best = max(best, (part.rows[row, VALUE] + part.rows[row, ERROR]) / part.rows[row, LEAVES])
    return best + 4 * ROUNDOFF * abs(best) if best > -np.inf else 0.0


@row_kernel
def _is_flat(part: Subproblem, n_nodes: int, best: float) -> bool:
    """Say whether every node is worth the `best` exit, and if so take rows that earn it.

    It is, if nothing is earned inside and each node has a row that loses nothing, since no free loop is left.
    """
    for node in range(n_nodes):
        is_level = False
        for row in rows_of(part, node):
            value, leaves = part.rows[row, VALUE], part.rows[row, LEAVES]
            if leaves == 0 and value > 0:
                return False
            if not is_level and value + part.rows[row, ERROR] >= leaves * (best - FLAT * abs(best)):
                is_level = True
                part.policy[node] = row
        if not is_level:
            return False
    return True


@row_kernel
def _fitted(scale: Scale, largest: float, settings: Settings) -> Scale:
    """Keep the size just above the largest value, and change it seldom, since each change moves the bounds."""
    largest = max(largest, 1e-3 * settings.step_cost)
    return scale if 1.001 * largest <= scale.size <= 1.2 * largest else Scale(1.02 * largest, scale.slack)


@row_kernel
def _step_cost(settings: Settings, size: float) -> float:
    """Keep the cost of a step well above the rounding of the values, and far below the values themselves."""
    return min(max(settings.step_cost, 2**10 * ROUNDOFF * size), 2**16 * ROUNDOFF * size)


@row_kernel
def _above_exit_errors(part: Subproblem, n_nodes: int, settings: Settings) -> float:
    """Return a cost of a step that outweighs the errors of solved states, which may dwarf this component's values."""
    error = 0.0
    for row in range(part.first_row[n_nodes]):
        error = max(error, part.rows[row, ERROR])
    return min(256 * error, 10 * settings.step_cost)


@row_kernel
def _is_hopeless(
    part: Subproblem, n_nodes: int, n_sweeps: float, settings: Settings, space: Workspace
) -> bool:
    """Say whether the methods for whole tables would beat the `n_sweeps` that seem to remain."""
    work = sweep_work(part, n_nodes)
    backward = 0.0
    for node in range(n_nodes):
        backward += part.rows[part.policy[node], BACKWARD] / n_nodes
    if 2 * work > settings.table_work and backward > WELL_CONNECTED and not settings.is_game:
        return n_sweeps > FEW_SWEEPS
    return space.work_left[0] < n_sweeps * work < np.inf


@row_kernel
def _sweep(
    part: Subproblem, n_nodes: int, side: float, scale: Scale, step_cost: float
) -> tuple[float, float, float]:
    """Back up each node in place. Return the greatest change of a value and of a length, and the largest value."""
    nodes, rows = part.nodes, part.rows
    change = length_change = largest = 0.0
    for node in range(uint64(n_nodes)):
        best_merit = -np.inf
        best_value = best_length = best_error = 0.0
        greedy = part.first_row[node]
        for row in rows_of(part, node):
            error = rows[row, ERROR] + scale.size * (rows[row, ROUNDING] + scale.slack * rows[row, BACKWARD])
            value = rows[row, VALUE] + side * error
            length = rows[row, LENGTH]
            for link in links_of(part, row):
                target = uint32(part.target[link])
                probability = part.probability[link]
                value += probability * nodes[target, VALUE]
                length += probability * nodes[target, LENGTH]
                error += probability * nodes[target, ERROR]
            merit = part.sign[node] * value - step_cost * length
            if merit > best_merit:
                best_merit, best_value, best_length, best_error, greedy = merit, value, length, error, row
        change = max(change, abs(best_value - nodes[node, VALUE]))
        length_change = max(length_change, abs(best_length - nodes[node, LENGTH]) - 1e-13 * best_length)
        largest = max(largest, abs(best_value))
        nodes[node, VALUE] = best_value
        nodes[node, LENGTH] = best_length
        nodes[node, ERROR] = best_error
        part.policy[node] = greedy
    return change, length_change, largest


@row_kernel
def _jump(
    part: Subproblem, n_nodes: int, side: float, scale: Scale, settings: Settings, space: Workspace
) -> Scale:
    """Move to the bound that the policy would give, from the sums that `eliminate` found."""
    sums = space.sums
    largest = 0.0
    for turn in range(n_nodes):
        largest = max(largest, abs(sums[turn, VALUE]))
    if not largest < LARGEST_VALUE:
        return scale
    scale = _fitted(scale, largest, settings)
    for node in range(n_nodes):
        place = uint32(space.place[node])
        error = sums[place, ERROR] + scale.size * sums[place, TOLL]
        part.nodes[node, VALUE] = sums[place, VALUE] + side * error
        part.nodes[node, LENGTH] = sums[place, LENGTH]
        part.nodes[node, ERROR] = error
    return scale
