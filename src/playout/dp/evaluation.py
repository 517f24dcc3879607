"""What a given policy is worth, exactly."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from playout.dp.enumeration.table import MAX_STATES, EnumeratedTable, enumerate_table
from playout.dp.enumeration.tails import TailCut
from playout.dp.forward import score_within_limit, steady, walk
from playout.dp.labels import chosen, labelled
from playout.dp.policy_weights import PolicyWeights, Sides
from playout.dp.score import TOLERANCE, Score, from_start, with_enough_tail
from playout.dp.solvers import reshape
from playout.dp.solvers.backward_induction import require_memory, solve_horizon
from playout.dp.solvers.bellman import ROUNDOFF, Bellman, Optimum
from playout.dp.solvers.optimise import optimise
from playout.dp.solvers.options import SolverOptions
from playout.errors import NotEnumerableError, PlayoutError
from playout.loading import as_policy
from playout.policies.policy import Policy
from playout.policies.prediction import Prediction
from playout.problems.load import prepare
from playout.problems.objective import Objective
from playout.problems.tables.transitions import Transitions, signs
from playout.problems.task import Task
from playout.util.options import one_of, real
from playout.util.progress import progress

WORTH_LISTING = 50_000  # States, when a prediction lists those that its policy does not reach.


def predict_exactly(
    problem: Any,
    policy: Any,
    *,
    start: Any = None,
    tolerance: float = TOLERANCE,
    max_states: int | None = None,
) -> Prediction:
    """A policy's values under the problem's objective, of which a time limit is no part.

    They cover every state if the policy has an answer in each and there are at most `max_states` (for a table, any
    number), and otherwise the states that the policy reaches.
    """
    task, tolerance = prepare(problem), real("tolerance", tolerance, 0, strict=True)
    bound, horizon = _listable(policy, task), task.objective.horizon
    if bound.uses_step and not horizon:
        raise _needs_an_end("a horizon")
    words = None if start is None else task.place(start)

    def predict(follows: Policy | None, most: int) -> Prediction:
        def attempt(tail: float) -> tuple[Prediction, Score]:
            found = enumerate_table(
                task, start=words, policy=follows, steps=horizon, max_states=most, tail=tail
            )
            return _predict(task, bound, found, follows is None, tolerance)

        prediction, score = with_enough_tail(attempt, tolerance)
        return replace(prediction, error_bound=score.error_bound)

    # Whatever matters to the states that the policy reaches is raised again below.
    with suppress(PlayoutError):
        few = WORTH_LISTING // (50 if task.is_python else 1)
        return predict(None, max_states or few)
    return predict(bound, max_states or MAX_STATES)


def evaluate_exactly(
    problem: Any,
    policy: Any,
    *,
    start: Any = None,
    opponent: Any = None,
    side: int | None = None,
    tolerance: float = TOLERANCE,
    max_states: int = MAX_STATES,
) -> Score:
    """What simulating a policy would show, time limit included, from the problem's start or the state `start`.

    In a game it is the first mover's score in self-play; or, given an `opponent`, the policy's score as the player
    `side`, by default its mean over both sides.
    """
    task, tolerance = prepare(problem), real("tolerance", tolerance, 0, strict=True)
    bound, words = _listable(policy, task), None if start is None else task.place(start)
    one_of("side", side, (None, 0, 1))
    if not task.is_game and (opponent is not None or side):
        raise PlayoutError(f"{task.name} has one player, so it takes no opponent and no side.")
    if opponent is None:
        return _score(task, bound, side, words, tolerance, max_states)
    other = _listable(opponent, task)
    seatings = Sides(task, bound, other), Sides(task, other, bound)
    scores = [_score(task, seatings[s], s, words, tolerance, max_states) for s in (0, 1) if side in (None, s)]
    return Score(*(sum(figures) / len(scores) for figures in zip(*scores)))


def best_possible(
    problem: Any, *, opponent: Any = None, tolerance: float = TOLERANCE, max_states: int = MAX_STATES
) -> Score:
    """The most that `evaluate_exactly` can give for any policy, one that watches the clock included."""
    task = prepare(problem)
    other = None if opponent is None else _listable(opponent, task)
    if other is not None and (other.uses_step or task.objective.average):
        raise NotEnumerableError(
            "No best reply is known under average, or to an opponent that uses the step."
        )

    def attempt(tail: float) -> tuple[None, Score]:
        found = enumerate_table(task, steps=task.objective.step_limit, max_states=max_states, tail=tail)
        if other is None:
            return None, _best(found.transitions, task.objective, tolerance, found.cut)
        return None, _best_reply(task, found, other, tolerance)

    return with_enough_tail(attempt, tolerance)[1]


def _best_reply(task: Task, found: EnumeratedTable, other: Policy, tolerance: float) -> Score:
    table = found.transitions
    acting = np.ones(table.n_states, bool) if found.depth is None else found.depth < task.objective.step_limit
    weight = PolicyWeights(task, found, other).weights(acting)
    seats = (
        reshape.as_one_player(reshape.mix(table, weight, ~acting | (table.player == s)), s) for s in (0, 1)
    )
    first, second = (_best(seat, task.objective, tolerance, found.cut) for seat in seats)
    error = max(first.error_bound, second.error_bound) + _mixing_error(table, weight) * table.n_states
    return Score((first.mean + second.mean) / 2, error, tail_error=max(first.tail_error, second.tail_error))


def best_within_limit(task: Task) -> Policy:
    """The policy that earns `best_possible` under a time limit, by watching the clock."""
    objective, limit = task.objective, task.objective.step_limit or 0

    def attempt(tail: float) -> tuple[Policy, Score]:
        table = (found := enumerate_table(task, steps=limit, tail=tail)).transitions
        if objective.average:
            table = table._replace(reward=table.reward - _best(table, objective, TOLERANCE, found.cut).mean)
        with progress("Solving") as update:
            best = solve_horizon(table, objective.discount, limit, SolverOptions(update=update))
        mean = float(table.start @ best.values[0])
        return chosen(task, found, best), Score(
            mean, best.error_bound, tail_error=found.cut.error(table, best)
        )

    return with_enough_tail(attempt, TOLERANCE)[0]


def _best(table: Transitions, objective: Objective, tolerance: float, cut: TailCut) -> Score:
    limit = objective.step_limit
    with progress("Solving") as update:
        effort = SolverOptions(update=update)

        def best(charge: float = 0.0) -> Score:
            if limit:
                charged = table._replace(reward=table.reward - charge)
                optimum = solve_horizon(charged, objective.discount, limit, effort, every_step=False)
            else:
                optimum = optimise(table, objective, 0.8 * tolerance, effort)
            score = from_start(table.start, optimum, tolerance, signs(table))
            return score._replace(tail_error=cut.error(table, optimum))

        if not (limit and objective.average):
            return best()
        # The gain is the charge per step at which the best episode breaks even. Secants find it from below.
        previous, charge = float(table.reward.min()) - 1, float(table.reward.min())
        before, now = best(previous), best(charge)
        while abs(now.mean) > max(tolerance / 2, now.error_bound):
            previous, charge = charge, charge + now.mean * (charge - previous) / (before.mean - now.mean)
            before, now = now, best(charge)
        return Score(charge, abs(now.mean) + now.error_bound, tail_error=now.tail_error)


def _listable(policy: Any, task: Task) -> Policy:
    bound = as_policy(policy, task)
    if getattr(bound, "has_memory", False):
        raise NotEnumerableError(
            "A planner's choices depend on its own random searches, which cannot be listed. Evaluate it by simulation."
        )
    return bound


def _score(
    task: Task, policy: Policy, side: int | None, start: np.ndarray | None, tolerance: float, max_states: int
) -> Score:
    """The score of the player `side`, or of whoever moves first."""
    objective, limit = task.objective, task.objective.step_limit
    if policy.uses_step and not limit:
        raise _needs_an_end("a horizon or a time limit")

    def attempt(tail: float) -> tuple[None, Score]:
        found = enumerate_table(
            task, start=start, policy=policy, steps=limit, max_states=max_states, tail=tail
        )
        follower = PolicyWeights(task, found, policy)
        if not policy.uses_step:
            found = follower.reached()
        table = found.transitions
        if limit:
            weights = follower.weights if policy.uses_step else steady(_weight(found))
            score = score_within_limit(table, objective, weights, side)
            return None, score._replace(tail_error=found.cut.error_over(table, limit))
        best = _values(table, _weight(found), objective, tolerance)
        score = from_start(table.start, best, tolerance, signs(table) if side is None else 1.0 - 2 * side)
        return None, score._replace(tail_error=found.cut.error(table, best))

    return with_enough_tail(attempt, tolerance)[1]


def _weight(found: EnumeratedTable) -> np.ndarray:
    assert found.weight is not None
    return found.weight


def _predict(
    task: Task, policy: Policy, found: EnumeratedTable, everywhere: bool, tolerance: float
) -> tuple[Prediction, Score]:
    follower, objective = PolicyWeights(task, found, policy), task.objective
    if policy.uses_step:
        best = _values_by_step(follower, objective, everywhere)
    elif everywhere:
        acting = np.ones(len(found.states), bool) if found.depth is None else found.depth < objective.horizon
        weight = follower.weights(acting)
        weight[found.transitions.first_pair[:-1][~acting]] = 1.0
        best = _values(found.transitions, weight, objective, tolerance)
    else:
        found = follower.reached()
        best = _values(found.transitions, _weight(found), objective, tolerance)
    score = from_start(found.transitions.start, best, tolerance, signs(found.transitions))
    values, q = labelled(task, found, best)
    prediction = Prediction(
        value=score.mean,
        error_bound=score.error_bound,
        values=values,
        q=q,
        options=task.settings() | {"method": "exact", "tolerance": tolerance},
        facts={"objective": str(objective), "method": "exact"},
        notes=["Only the states and actions that the policy reaches have values."] * (not everywhere),
    )
    return prediction, score._replace(tail_error=found.cut.error(found.transitions, best))


def _values(table: Transitions, weight: np.ndarray, objective: Objective, tolerance: float) -> Optimum:
    """Player 0's values under a policy that ignores the step."""
    chain = reshape.as_one_player(reshape.mix(table, weight))
    with progress("Evaluating") as update:
        best = optimise(chain, objective, 0.8 * tolerance, SolverOptions(update=update))
    return replace(best, error_bound=best.error_bound + best.sensitivity * _mixing_error(table, weight))


def _values_by_step(follower: PolicyWeights, objective: Objective, everywhere: bool) -> Optimum:
    table, depth, horizon = follower.table, follower.found.depth, objective.horizon or 0
    require_memory(9 * horizon * table.n_states, horizon, table.n_states)
    met = np.zeros((horizon, table.n_states), bool)
    if everywhere:
        met[:] = True if depth is None else depth <= np.arange(horizon)[:, None]
    else:
        for number, step in enumerate(walk(table, table.start, follower.weights, horizon)):
            met[number] = step.before > 0
    bellman, values, error = Bellman(table, objective.discount), np.zeros((horizon + 1, table.n_states)), 0.0
    for number in reversed(range(horizon)):
        weight, q = follower.weights(met[number], number), bellman.q(values[number + 1])
        values[number] = signs(table) * np.add.reduceat(weight * q, table.first_pair[:-1])
        error += bellman.rounding(values[number : number + 2]) + 2 * _mixing_error(
            table._replace(reward=q), weight
        )
    values[:-1][~met] = np.nan
    return Optimum(values, bellman.choice, error, horizon)


def _mixing_error(table: Transitions, weight: np.ndarray) -> float:
    """The rounding in a state's average reward, which matters where large rewards cancel."""
    terms = int(np.add.reduceat(weight > 0, table.first_pair[:-1], dtype=np.int64).max())
    return (terms > 1) * (terms + 2) * ROUNDOFF * float(np.abs(weight * table.reward).max()) * terms


def _needs_an_end(what: str) -> PlayoutError:
    return PlayoutError(
        f"The policy depends on the step, so exact methods need {what}. Set one, or simulate."
    )
