"""What sets each tabular method's learner apart: its kernel, its defaults and what it refuses."""

from __future__ import annotations

from typing import Any

from playout.errors import PlayoutError
from playout.runtime.interpreter import brief
from playout.tabular import defaults, monte_carlo, q_learning, sarsa, td
from playout.tabular.estimates import CELL
from playout.tabular.learner import TabularLearner
from playout.tabular.rates import Rate
from playout.training.clock import ENDLESS
from playout.util.arrays import lengthen

_STARTS = [("starts", "f8")]


class QLearner(TabularLearner):
    is_off_policy = True

    def epsilon(self) -> Rate:
        return defaults.OFF_POLICY_EPSILON

    def run_kernel(self) -> None:
        behavior = self.actors.get("behavior")
        if self.method.n > 1 or self.method.double:
            self.call(q_learning.tree_backup, self.memory, behavior)
        else:
            self.call(q_learning.q_learning, behavior)


class SarsaLearner(TabularLearner):
    def epsilon(self) -> Rate:
        return defaults.sarsa_epsilon(len(self.task.actions))

    def run_kernel(self) -> None:
        self.call(sarsa.sarsa, self.memory, self.method.expected)


class TDPredictor(TabularLearner):
    row, cell = CELL + _STARTS, CELL

    def step_size(self) -> Rate:
        return defaults.PREDICTION_STEP

    @property
    def chooses_n(self) -> bool:
        return self.method.n is None and self.method.step_size is None and not self.average

    def window_size(self) -> int:
        return defaults.LONGEST_HOP if self.chooses_n else self.method.n or 1

    def chosen(self) -> dict[str, str]:
        return {"rewards in a return": str(self.memory.n)} if self.chooses_n and self.memory.n > 1 else {}

    def run_kernel(self) -> None:
        clock, untuned = self.clock, self.method.step_size is None
        half_steps = (clock.max_steps + 1) // 2
        half_episodes = (round(1 / clock.per_episode) + 1) // 2 if clock.per_episode else ENDLESS
        watching = untuned and self.halfway is None
        if watching:
            self.walk.stop = min(self.walk.stop, half_steps)
        spans = defaults.PREDICTION_SPANS if untuned and not self.average else 0.0
        self.call(
            td.td_prediction,
            self.memory,
            self.actors["policy"],
            spans,
            defaults.PREDICTION_HOPS if self.chooses_n else 0.0,
            most_episodes=half_episodes if watching else ENDLESS,
        )
        if watching and (clock.steps == half_steps or clock.episodes == half_episodes):
            self.halfway = self.value()


class MonteCarloLearner(TabularLearner):
    row, cell = monte_carlo.CONTROL_STATE, monte_carlo.CONTROL_CELL

    @property
    def may_loop(self) -> bool:
        return self.method.exploring_starts and self.discount == 1

    def step_size(self) -> Rate:
        return defaults.LOOPING_STEP if self.may_loop else defaults.MONTE_CARLO_STEP

    def epsilon(self) -> Rate:
        if self.method.exploring_starts:
            return defaults.NEVER
        return defaults.monte_carlo_epsilon(len(self.task.actions))

    def initial(self) -> float:
        blind = self.given and not self.target and self.method.initial is None
        return monte_carlo.UNTRIED if blind else super().initial()

    def prepare(self) -> dict[str, Any]:
        method, task, sim = self.method, self.task, self.world.sim
        if self.average:
            raise PlayoutError(
                f"{task.name} asks for the average reward, and Monte Carlo methods need returns that end. "
                + ("Use po.TD()." if self.target else "Use po.QLearning(), or po.MonteCarlo(discount=0.95).")
            )
        if method.exploring_starts and not task.can_set_state:
            raise PlayoutError(
                f"Exploring starts need to set the state, and {task.name} can only be reset. "
                "Leave them out: po.MonteCarlo() explores by an epsilon-soft policy."
            )
        is_plain = method.step_size is not None or method.initial is not None or self.given or self.may_loop
        self.memory = monte_carlo.Episode(
            first_visits=method.visits == "first",
            weighted=method.sampling == "weighted",
            exploring_starts=method.exploring_starts,
            improve_every=method.improve_every,
            cuts_loops=not (self.target or self.given or task.objective.horizon),
            shares_errors=not is_plain,
        )
        policies = [("policy", self.target), ("behavior", self.given)]
        return {
            name: policy.actor(sim, with_probabilities=self.given is not None)
            for name, policy in policies
            if policy
        }

    def make_room(self) -> None:
        super().make_room()
        episode = self.memory
        if episode.length == len(episode.steps):
            lengthen(episode, 4 * episode.length, "steps")
        if episode.improve_every > 1 and len(episode.stale) < len(self.table.states):
            lengthen(episode, len(self.table.states), "stale", "is_stale")

    def advance(self) -> None:
        try:
            super().advance()
        except monte_carlo.UncoveredError:
            state, action = (
                self.task.codec.decode(self.world.sim.state),
                self.task.actions[self.memory.uncovered],
            )
            raise PlayoutError(
                f"The {'policy' if self.target else 'learned policy'} can take action {action!r} in state "
                f"{brief(state)}, and the behavior policy never does, so its episodes say nothing of what follows. "
                "Give the behavior policy some chance of that action."
            ) from None

    def run_kernel(self) -> None:
        self.call(monte_carlo.control, self.memory, self.actors.get("behavior"))


class MonteCarloPredictor(MonteCarloLearner):
    """It finishes the episode in which its `budget` of steps runs out, since a cut return is no sample."""

    row, cell = monte_carlo.PREDICTION_CELL + _STARTS, monte_carlo.PREDICTION_CELL

    def step_size(self) -> Rate:
        return defaults.SAMPLE_AVERAGE

    def prepare(self) -> dict[str, Any]:
        self.budget, self.clock.max_steps = self.clock.max_steps, ENDLESS
        return super().prepare()

    def time_limit(self) -> int | None:
        return None

    def run_kernel(self) -> None:
        clock, walk, last = self.clock, self.walk, self.clock.episodes + 1
        if clock.steps < self.budget:
            walk.stop, last = min(walk.stop, self.budget), ENDLESS
        self.call(
            monte_carlo.prediction,
            self.memory,
            self.actors["policy"],
            self.actors.get("behavior"),
            most_episodes=last,
        )
        if clock.steps >= self.budget and walk.age == 0:
            clock.max_steps = clock.steps
