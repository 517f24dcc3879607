"""Scoring a policy in the middle of a run, within a budget of steps and on common random numbers."""

from playout.problems.episode import Episode
from playout.problems.objective import Objective, steps_until
from playout.runtime.jit import kernel
from playout.runtime.random import MODEL
from playout.runtime.simulator import Actor
from playout.runtime.struct import Struct

_NEGLIGIBLE_WEIGHT = 1e-4
_TOLERANCE = 1e-3  # Rewards that grow keep an episode going past that weight, until they count for less.
_STEP_LIMIT = 1000  # An episode with no limit of its own is truncated here, unless the budget is larger.


def effective_horizon(discount: float) -> int | None:
    """The number of steps after which the discount's weight is negligible, if it ever is."""
    return None if discount == 1 else steps_until(_NEGLIGIBLE_WEIGHT, discount)


def evaluation_episode(objective: Objective, budget: int) -> Episode:
    """The episode of an evaluation of so many steps."""
    limit = objective.step_limit or (budget if objective.average else max(budget, _STEP_LIMIT))
    first_check = effective_horizon(objective.discount) or limit
    return Episode(
        objective.discount, objective.horizon, limit, tolerance=_TOLERANCE, first_check=first_check
    )


class Evaluation(Struct):
    """An evaluation under way: episodes from number `first` on, until `budget` steps are spent and one has ended."""

    def __init__(self, actor: Actor, episode: Episode, seed: int, first: int, budget: int) -> None:
        super().__init__(
            actor=actor,
            episode=episode,
            seed=seed,
            first=first,
            budget=budget,
            episodes=0,
            steps=0,
            total=0.0,
        )

    def score(self, average: bool) -> float:
        """The mean return of an episode, or the `average` reward of a step."""
        return self.total / (self.steps if average else self.episodes)


@kernel
def play(evaluation: Evaluation, steps: int) -> bool:
    """Follow the policy for so many more steps, and return whether the evaluation is over."""
    actor, episode = evaluation.actor, evaluation.episode
    sim = actor.sim
    for _ in range(steps):
        if not episode.under_way:
            if evaluation.steps >= evaluation.budget:
                return True
            sim.rng.restart(evaluation.seed, MODEL, evaluation.first - evaluation.episodes)
            episode.start(sim)
            evaluation.episodes += 1
        episode.take(sim, actor.act(episode.step))
        evaluation.steps += 1
        if not episode.under_way:
            evaluation.total += episode.total
    return False
