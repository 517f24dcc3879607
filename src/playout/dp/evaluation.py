"""Exact policy evaluation, and the best score that any policy could get in it."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from playout.dp.enumeration.limits import MAX_STATES
from playout.dp.enumeration.table import EnumeratedTable, enumerate_table
from playout.dp.enumeration.tails import TailCut
from playout.dp.forward import score_within_limit, state_distributions, stationary
from playout.dp.labels import labelled_policy, labelled_values
from playout.dp.measuring import Measured
from playout.dp.policy_weights import JointPolicy, PolicyWeights
from playout.dp.score import TOLERANCE, Score, score_of_start, with_enough_tail
from playout.dp.solvers import reshape
from playout.dp.solvers.backward_induction import require_memory, solve_horizon
from playout.dp.solvers.bellman import ROUNDOFF, Bellman, Optimum
from playout.dp.solvers.optimise import optimise
from playout.dp.solvers.options import SolverOptions
from playout.dp.terminal_values import terminal_values
from playout.dp.unrolling import enumerate_every_step, unrolled, unrolled_policy
from playout.errors import NotEnumerableError, PlayoutError
from playout.loading import as_policy
from playout.policies.policy import Policy
from playout.policies.prediction import Prediction
from playout.problems.load import prepare
from playout.problems.objective import Objective
from playout.problems.tables.transitions import Transitions, signs
from playout.problems.task import Task
from playout.typing import PolicyLike, ProblemLike
from playout.util.options import one_of, real
from playout.util.progress import progress

WORTH_LISTING = (
    50_000  # Up to this many states, a prediction also covers those that its policy does not reach.
)


def predict_exactly(
    problem: ProblemLike,
    policy: PolicyLike,
    *,
    start: Any = None,
    tolerance: float = TOLERANCE,
    max_states: int | None = None,
) -> Prediction:
    """Find a policy's values under the problem's objective, of which a time limit is no part.

    They cover every state if the policy has an answer in each and there are at most `max_states` (for a table, any
    number), and otherwise the states that the policy reaches.
    """
    task = prepare(problem)
    tolerance = real("tolerance", tolerance, 0, strict=True)
    bound = _listable(policy, task)
    horizon = task.objective.horizon
    if bound.uses_step and not horizon:
        raise _needs_an_end("a horizon")
    listed = unrolled(task)
    bound = unrolled_policy(bound, listed)
    encoded_start = None if start is None else listed.place(start)

    def predict(follows: Policy | None, state_limit: int) -> Prediction:
        def attempt(tail: float) -> tuple[Prediction, Score]:
            enumerated = enumerate_every_step(
                listed, start=encoded_start, policy=follows, max_states=state_limit, tail=tail
            )
            return _predict(task, listed, bound, enumerated, follows is None, tolerance)

        prediction, score = with_enough_tail(attempt, tolerance)
        return replace(prediction, error_bound=score.error_bound)

    # Whatever matters to the states that the policy reaches is raised again below.
    with suppress(PlayoutError):
        few = WORTH_LISTING // (50 if task.is_python else 1)
        return predict(None, max_states or few)
    return predict(bound, max_states or MAX_STATES)


def evaluate_exactly(
    problem: ProblemLike,
    policy: PolicyLike,
    *,
    start: Any = None,
    opponent: PolicyLike | None = None,
    side: int | None = None,
    tolerance: float = TOLERANCE,
    max_states: int = MAX_STATES,
    metric: str | None = None,
) -> Score:
    """Find what simulating a policy would show, time limit included, from the problem's start or the state `start`.

    In a game it is the first mover's score in self-play; or, given an `opponent`, the policy's score as the player
    `side`, by default its mean over both sides. Given the name of a `metric`, it is that metric's total instead.
    """
    task = prepare(problem)
    tolerance = real("tolerance", tolerance, 0, strict=True)
    bound = _listable(policy, task)
    listed = unrolled(task if metric is None else Measured(task, metric))
    encoded_start = None if start is None else listed.place(start)

    def score(players: Policy, side: int | None) -> Score:
        scoring_side = side if metric is None else 0
        return _score(
            listed, unrolled_policy(players, listed), scoring_side, encoded_start, tolerance, max_states
        )

    one_of("side", side, (None, 0, 1))
    if not task.is_game and (opponent is not None or side):
        raise PlayoutError(f"{task.name} has one player, so it takes no opponent and no side.")
    if opponent is None:
        return score(bound, side)
    other = _listable(opponent, task)
    scores = []
    if side != 1:
        scores.append(score(JointPolicy(task, bound, other), 0))
    if side != 0:
        scores.append(score(JointPolicy(task, other, bound), 1))
    return Score(*(sum(figures) / len(scores) for figures in zip(*scores)))


def best_possible(
    problem: ProblemLike,
    *,
    opponent: PolicyLike | None = None,
    tolerance: float = TOLERANCE,
    max_states: int = MAX_STATES,
) -> Score:
    """Find the most that `evaluate_exactly` can give for any policy, even one that depends on the step."""
    task = prepare(problem)
    other = None if opponent is None else _listable(opponent, task)
    task = unrolled(task)
    other = other and unrolled_policy(other, task)
    if other is not None and (other.uses_step or task.objective.average):
        raise NotEnumerableError(
            "No best reply is known under average, or to an opponent that uses the step."
        )

    def attempt(tail: float) -> tuple[None, Score]:
        enumerated = enumerate_table(task, steps=task.objective.step_limit, max_states=max_states, tail=tail)
        final = terminal_values(task, enumerated.states.keys, task.objective.step_limit)
        if other is None:
            return None, _best_score(enumerated.transitions, task.objective, tolerance, enumerated.cut, final)
        return None, _best_response(task, enumerated, other, tolerance, final)

    return with_enough_tail(attempt, tolerance)[1]


def _best_response(
    task: Task, enumerated: EnumeratedTable, other: Policy, tolerance: float, final: np.ndarray | None
) -> Score:
    """Find the score of the best response to `other`, averaged over the two sides."""
    table = enumerated.transitions
    acting = (
        np.ones(table.n_states, bool)
        if enumerated.depth is None
        else enumerated.depth < task.objective.step_limit
    )
    weight = PolicyWeights(task, enumerated, other).weights(acting)

    def respond_as(player: int) -> Score:
        against_other = reshape.mix(table, weight, free=~acting | (table.player == player))
        return _best_score(
            reshape.as_one_player(against_other, player),
            task.objective,
            tolerance,
            enumerated.cut,
            None if final is None else (1 - 2 * player) * final,
        )

    first = respond_as(0)
    second = respond_as(1)
    error = max(first.error_bound, second.error_bound) + _mixing_error(table, weight) * table.n_states
    return Score((first.mean + second.mean) / 2, error, tail_error=max(first.tail_error, second.tail_error))


def best_within_limit(task: Task) -> Policy:
    """Find the policy that earns `best_possible` under a time limit. It depends on the step."""
    objective = task.objective
    limit = objective.step_limit or 0
    task = unrolled(task)

    def attempt(tail: float) -> tuple[Policy, Score]:
        enumerated = enumerate_table(task, steps=limit, tail=tail)
        table = enumerated.transitions
        if objective.average:
            table = table._replace(
                reward=table.reward - _best_score(table, objective, TOLERANCE, enumerated.cut).mean
            )
        with progress("Solving") as update:
            final = terminal_values(task, enumerated.states.keys, limit)
            best = solve_horizon(table, objective.discount, limit, SolverOptions(update=update), final=final)
        mean = float(table.start @ best.values[0])
        score = Score(mean, best.error_bound, tail_error=enumerated.cut.error(table, best))
        return labelled_policy(task, enumerated, best), score

    return with_enough_tail(attempt, TOLERANCE)[0]


def _best_score(
    table: Transitions, objective: Objective, tolerance: float, cut: TailCut, final: np.ndarray | None = None
) -> Score:
    """Find the best score of a table when episodes stop at the step limit, if there is one."""
    limit = objective.step_limit
    with progress("Solving") as update:
        options = SolverOptions(update=update)

        def best(charge: float = 0.0) -> Score:
            if limit:
                charged = table._replace(reward=table.reward - charge)
                optimum = solve_horizon(
                    charged, objective.discount, limit, options, every_step=False, final=final
                )
            else:
                optimum = optimise(table, objective, 0.8 * tolerance, options)
            score = score_of_start(table.start, optimum, tolerance, signs(table))
            return score._replace(tail_error=cut.error(table, optimum))

        if not (limit and objective.average):
            return best()
        # The gain is the charge per step at which the best episode breaks even. The secant method finds it.
        charge = float(table.reward.min())
        previous = charge - 1
        before = best(previous)
        now = best(charge)
        while abs(now.mean) > max(tolerance / 2, now.error_bound):
            step = now.mean * (charge - previous) / (before.mean - now.mean)
            previous = charge
            before = now
            charge += step
            now = best(charge)
        return Score(charge, abs(now.mean) + now.error_bound, tail_error=now.tail_error)


def _listable(policy: PolicyLike, task: Task) -> Policy:
    """Bind a policy to the task, and refuse one whose probabilities cannot be listed."""
    bound = as_policy(policy, task)
    if getattr(bound, "has_memory", False):
        raise NotEnumerableError(
            "A planner's choices depend on its own random searches, which cannot be listed. Evaluate it by simulation."
        )
    return bound


def _score(
    task: Task, policy: Policy, side: int | None, start: np.ndarray | None, tolerance: float, max_states: int
) -> Score:
    """Find the score of the player `side`, or of whoever moves first."""
    objective = task.objective
    limit = objective.step_limit
    if policy.uses_step and not limit:
        raise _needs_an_end("a horizon or a time limit")

    def attempt(tail: float) -> tuple[None, Score]:
        enumerated = enumerate_table(
            task, start=start, policy=policy, steps=limit, max_states=max_states, tail=tail
        )
        policy_weights = PolicyWeights(task, enumerated, policy)
        if not policy.uses_step:
            enumerated = policy_weights.reached()
        table = enumerated.transitions
        if limit:
            weights = policy_weights.weights if policy.uses_step else stationary(_weight(enumerated))
            final = terminal_values(task, enumerated.states.keys, limit)
            score = score_within_limit(table, objective, weights, side, final)
            return None, score._replace(tail_error=enumerated.cut.error_over(table, limit, final))
        best = _values(table, _weight(enumerated), objective, tolerance)
        score = score_of_start(table.start, best, tolerance, signs(table) if side is None else 1.0 - 2 * side)
        return None, score._replace(tail_error=enumerated.cut.error(table, best))

    return with_enough_tail(attempt, tolerance)[1]


def _weight(enumerated: EnumeratedTable) -> np.ndarray:
    assert enumerated.weight is not None
    return enumerated.weight


def _predict(
    task: Task, listed: Task, policy: Policy, enumerated: EnumeratedTable, everywhere: bool, tolerance: float
) -> tuple[Prediction, Score]:
    """Evaluate a policy in all of the table's states if `everywhere`, or else in those that it reaches.

    The table and the policy are those of `listed`, which `unrolled` made of the task.
    """
    policy_weights = PolicyWeights(listed, enumerated, policy)
    objective = listed.objective
    if not (policy.uses_step or everywhere):
        enumerated = policy_weights.reached()
    final = terminal_values(listed, enumerated.states.keys)
    if policy.uses_step:
        best = _values_by_step(policy_weights, objective, everywhere, final)
    elif everywhere:
        acting = (
            np.ones(len(enumerated.states), bool)
            if enumerated.depth is None
            else enumerated.depth < objective.horizon
        )
        weight = policy_weights.weights(acting)
        weight[enumerated.transitions.first_pair[:-1][~acting]] = 1.0
        best = _values(enumerated.transitions, weight, objective, tolerance, final)
    else:
        best = _values(enumerated.transitions, _weight(enumerated), objective, tolerance, final)
    score = score_of_start(enumerated.transitions.start, best, tolerance, signs(enumerated.transitions))
    values, q = labelled_values(listed, enumerated, best)
    prediction = Prediction(
        value=objective.convert(score.mean),
        error_bound=score.error_bound,
        values=values,
        q=q,
        options=task.settings() | {"method": "exact", "tolerance": tolerance},
        facts={"objective": str(task.objective), "method": "exact"},
        notes=[] if everywhere else ["Only the states and actions that the policy reaches have values."],
    )
    return prediction, score._replace(tail_error=enumerated.cut.error(enumerated.transitions, best))


def _values(
    table: Transitions,
    weight: np.ndarray,
    objective: Objective,
    tolerance: float,
    final: np.ndarray | None = None,
) -> Optimum:
    """Find player 0's values under a policy that ignores the step, by solving its Markov chain."""
    chain = reshape.as_one_player(reshape.mix(table, weight))
    with progress("Evaluating") as update:
        best = optimise(chain, objective, 0.8 * tolerance, SolverOptions(update=update), final)
    return replace(best, error_bound=best.error_bound + best.sensitivity * _mixing_error(table, weight))


def _values_by_step(
    policy_weights: PolicyWeights, objective: Objective, everywhere: bool, final: np.ndarray | None
) -> Optimum:
    """Find player 0's values under a policy that depends on the step, by backward induction."""
    table = policy_weights.table
    depth = policy_weights.enumerated.depth
    horizon = objective.horizon or 0
    require_memory(9 * horizon * table.n_states, horizon, table.n_states)
    reached = np.zeros((horizon, table.n_states), bool)
    if everywhere:
        reached[:] = True if depth is None else depth <= np.arange(horizon)[:, None]
    else:
        for number, step in enumerate(
            state_distributions(table, table.start, policy_weights.weights, horizon)
        ):
            reached[number] = step.before > 0
    bellman = Bellman(table, objective.discount)
    values = np.zeros((horizon + 1, table.n_states))
    if final is not None:
        values[-1] = final
    error = 0.0
    for number in reversed(range(horizon)):
        weight = policy_weights.weights(reached[number], number)
        q = bellman.q(values[number + 1])
        values[number] = signs(table) * np.add.reduceat(weight * q, table.first_pair[:-1])
        mixing_error = _mixing_error(table._replace(reward=q), weight)
        error += bellman.rounding(values[number : number + 2]) + 2 * mixing_error
    values[:-1][~reached] = np.nan
    return Optimum(values, bellman.choice, error, horizon)


def _mixing_error(table: Transitions, weight: np.ndarray) -> float:
    """Bound the rounding in a state's average reward, which matters where large rewards cancel."""
    terms = int(np.add.reduceat(weight > 0, table.first_pair[:-1], dtype=np.int64).max())
    if terms <= 1:
        return 0.0
    return (terms + 2) * ROUNDOFF * float(np.abs(weight * table.reward).max()) * terms


def _needs_an_end(what: str) -> PlayoutError:
    return PlayoutError(
        f"The policy depends on the step, so exact methods need {what}. Set one, or simulate."
    )
