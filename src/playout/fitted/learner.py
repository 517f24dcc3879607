"""Fitted policy iteration, round by round.

In a round, paths follow the policy and look one step ahead from every state (`paths`). The value network is then
fitted to lambda-returns of the greedy policy, and the advantage network, which is the policy, to the differences
between the actions' q-values (`fitting`).
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from playout.errors import DivergedError, PlayoutError
from playout.fitted.cycles import Cycles
from playout.fitted.fitting import GAPS_PER_UNIT, MINIBATCH, Tried, fit_advantages, fit_values, lambda_errors
from playout.fitted.lookahead import Lookahead
from playout.fitted.paths import Batch, Explorer, Paths, follow, spread_out
from playout.fitted.scales import follow_inputs, follow_unit
from playout.fitted.strata import Draws
from playout.networks.action_tree import split_actions
from playout.networks.actor_critic import ActorCritic, Design, Units
from playout.networks.advantage_policy import AdvantagePolicy, policy_fields
from playout.networks.features import feature_function, features_of, with_precision
from playout.networks.network import Network, Weights, named_under
from playout.networks.perceptron import perceptron_of, share_weights
from playout.networks.policy import NetworkQ
from playout.parallel import run, run_together, thread_count
from playout.parallel.blas import one_blas_thread
from playout.problems.episode import NEVER, Episode
from playout.problems.identity.description import function_digest
from playout.problems.objective import steps_until
from playout.problems.task import Task
from playout.runtime.jit import kernel
from playout.training.clock import Clock
from playout.training.curve import Curve
from playout.training.learner import Learner
from playout.training.snapshot import Fields, read_fields, restore_fields

if TYPE_CHECKING:
    from playout.fitted.method import FittedPolicyIteration

_PATH_STEPS = 32
_PATHS = 64
_VALUE_EPOCHS, _ADVANTAGE_EPOCHS = 4, 2
# A run that can have few steps makes smaller rounds, and more of each.
_SHORT_STEPS, _SHORT_SECONDS = 100_000, 0.5
_SHORT_PATHS = 16
_SHORT_EPOCHS = 2  # Times the usual.

_WARMUP_ROUNDS = 4  # The learning rate rises over these.
_SETTLED = 0.7  # The progress after which the scales stay as they are.
# The chance of a restart in a step as a run begins. It is less under the total reward, whose ends must be reached.
_EARLY_RESTARTS, _EARLY_TOTAL_RESTARTS = 0.03, 0.005
_LAST_WEIGHT = 0.01  # A discounted episode ends when its weight has fallen to this.
_SPREAD_STEPS = 200, 5000  # For `spread_out`, where an episode's length is not known, and at most.
_MARGIN = 3.0  # In the advantage network's units.
_GAP_QUANTILE = 0.3

_STORED_FIELDS: Fields = {
    **{f"paths.{name}": f"paths.{name}" for name in ("states", "steps", "totals", "weights", "under_way")},
    **{f"paths.{name}": f"paths.{name}" for name in ("numbers", "has_ended", "round")},
    **{f"units.{name}": f"units.{name}" for name in ("value", "advantage", "gain", "discount")},
    **{f"{net}.{name}": f"{net}.{name}" for net in ("value", "advantage") for name in ("shift", "scale")},
}


class FittedLearner(Learner):
    """One run of fitted policy iteration."""

    method: FittedPolicyIteration

    def __init__(self, method: FittedPolicyIteration, task: Task, clock: Clock, seed: int) -> None:
        refuse_unsuitable(task)
        super().__init__(method, task, clock, seed)
        features = with_precision(features_of(task), task, may_add_inputs=True)
        self.design = design = Design(
            features, split_actions(task.actions.labels), method.hidden, method.value_hidden
        )
        self.reader = features.reader(task.codec, feature_function(task), task)
        self.value = design.value.build(MINIBATCH, seed, preconditioned=True)
        self.advantage = design.advantage.build(MINIBATCH, seed + 1, preconditioned=True)
        self.units = Units(task.objective.discount, value=0.0, advantage=0.0)

        self.candidates = min(method.candidates, int(design.options.max()) + 1)
        first = self._make_explorer()
        self.is_python = task.is_python or first.agent.reading.entry.is_python
        is_short = self.is_python or clock.max_steps < _SHORT_STEPS or clock.max_seconds < _SHORT_SECONDS
        n_paths = _SHORT_PATHS if is_short else _PATHS
        self.epochs = _SHORT_EPOCHS if is_short else 1
        threads = 1 if self.is_python else min(thread_count(), n_paths // 4)
        self.explorers = [first, *(self._make_explorer() for _ in range(threads - 1))]
        self.paths = Paths(n_paths, task.codec.width, seed)
        self.batch = Batch(n_paths, _PATH_STEPS, design.advantage.features.size, self.candidates)
        self.cycles = Cycles(task, clock, seed, self.is_python)

    def _make_explorer(self) -> Explorer:
        """An explorer with a simulator of its own, whose networks share the learner's weights."""
        method, objective = self.method, self.task.objective
        draws = method.draws * (method.candidates // self.candidates)
        rows = max(self.candidates * draws, method.value_draws)
        agent = ActorCritic(self.design, self.reader(self.task.simulator()), self.units, rows)
        share_weights(agent.value, self.value)
        share_weights(agent.advantage, self.advantage)
        limit = None if objective.average else objective.time_limit
        if objective.discount < 1:
            limit = min(limit or NEVER, steps_until(_LAST_WEIGHT, objective.discount) + 1)
        episode = Episode(objective.discount, objective.horizon, limit)
        return Explorer(
            Lookahead(agent, objective.average),
            episode,
            self.candidates,
            Draws(draws),
            Draws(method.value_draws, tails=True),
            objective.time_limit or 0,
        )

    def advance(self) -> None:
        """One round, unless the policy is due to be scored."""
        if self.cycles.is_due():
            self.cycles.end(self._latest_policy())
            return
        progress = self.cycles.progress()
        self._follow_paths(progress)
        if self.batch.size == self.batch.values.size:
            self._fit(progress)
        self.paths.round += 1

    def _follow_paths(self, progress: float) -> None:
        """Fill the batch, with each explorer on a share of the paths."""
        paths, batch, clock, objective = self.paths, self.batch, self.clock, self.task.objective
        if paths.round == 0 and not objective.average:
            steps = min(objective.step_limit or _SPREAD_STEPS[0], _SPREAD_STEPS[1])
            run(spread_out, self.explorers[0], paths, steps, here=self.is_python)
            paths.round = 1
        if not objective.horizon:
            rate = self._early_restart_rate(progress)
            paths.restart_probabilities[:] = np.maximum(rate, paths.epsilons**2 / _PATH_STEPS)
            self.units.discount = objective.discount * (1 - rate)
        paths.margin = _MARGIN * self.units.advantage or math.inf
        batch.size = min(batch.values.size, clock.max_steps - clock.steps)
        batch.lengths[:] = 0
        shares = len(self.explorers)
        edges = [len(paths.states) * i // shares for i in range(shares + 1)]
        self._run(
            [
                functools.partial(follow, self.explorers[i], paths, batch, *edges[i : i + 2])
                for i in range(shares)
            ]
        )
        clock.steps += batch.size
        _record_episodes(batch, clock, self.curve)

    def _early_restart_rate(self, progress: float) -> float:
        """The chance in each step that even a greedy path restarts, which fades to nothing.

        A poor policy may drift off for good, and its values would then grow on their own extrapolation. Restarts
        bring it back, and a discount of the same size makes the values converge.
        """
        objective = self.task.objective
        is_total = objective.discount == 1 and not objective.average
        first = (_EARLY_TOTAL_RESTARTS if is_total else _EARLY_RESTARTS) / 8 ** len(self.cycles.scores)
        return first * max(1 - progress / _SETTLED, 0) ** 3

    def _fit(self, progress: float) -> None:
        """Evaluate and improve the policy, by fitting the two networks to the batch."""
        batch, units = self.batch, self.units
        inputs = batch.inputs.reshape(batch.size, -1)
        targets = self._value_targets().ravel()
        counts = batch.counts.ravel()
        gaps = (batch.q - batch.q[..., :1]).reshape(batch.size, -1)
        if not (np.isfinite(targets).all() and np.isfinite(gaps).all()):
            raise DivergedError(
                "The values are no longer finite. Check that the states and the features stay finite, "
                "or lower learning_rate."
            )
        rounds = self.cycles.count_round()
        if (progress < _SETTLED and (rounds < 16 or rounds % 4 == 0)) or not (
            units.value and units.advantage
        ):
            self._follow_scales(inputs, targets, gaps[counts > 1, 1:2])

        rate = self.method.learning_rate * min(rounds / _WARMUP_ROUNDS, 1) * (1 - progress)
        rng = np.random.default_rng([self.seed, self.paths.round])
        fits = {}
        if units.value:  # Until there is a reward, there is nothing to fit.
            order = _shuffled(np.arange(batch.size), _VALUE_EPOCHS * self.epochs, rng)
            fits[self.value] = functools.partial(
                fit_values, self.value, inputs, targets / units.value, order, rate
            )
        if units.advantage and (counts > 1).any():
            order = _shuffled(np.flatnonzero(counts > 1), _ADVANTAGE_EPOCHS * self.epochs, rng)
            tried = Tried(counts, batch.outputs.reshape(batch.size, -1), gaps / units.advantage)
            fits[self.advantage] = functools.partial(
                fit_advantages, self.advantage, inputs, tried, order, rate
            )
        self._run(list(fits.values()))
        if rounds < 16 or rounds % 2 == 0:
            with one_blas_thread():
                for network in fits:
                    perceptron_of(network).precondition(
                        network.output_gradients, rounds < 8 or rounds % 8 == 0
                    )

    def _value_targets(self) -> np.ndarray:
        """The lambda-returns, less the baseline."""
        batch, objective = self.batch, self.task.objective
        has_baseline = (objective.horizon or objective.discount < 1) and not self.paths.has_ended.any()
        is_centred = objective.average or has_baseline
        gain = batch.residuals.mean() if is_centred else 0.0  # What all residuals share is a reward per step.
        if has_baseline:
            self.units.gain += gain
        errors = lambda_errors(batch.residuals - gain, batch.traces, self.method.lam * self.units.discount)
        return batch.values + errors - (errors.mean() if is_centred else 0.0)

    def _follow_scales(self, inputs: np.ndarray, targets: np.ndarray, gaps: np.ndarray) -> None:
        """Adapt the scales to a batch. `gaps` are between the q-values of the two options that seem best."""
        units = self.units
        for network, unit in (self.value, units.value), (self.advantage, units.advantage):
            follow_inputs(network, inputs[:, : self.design.state_inputs], is_first=not unit)
        spread = math.hypot(targets.std(), targets.mean() - self.batch.values.mean())
        units.value = follow_unit(self.value, units.value, max(spread, 1e-3 * abs(targets.mean())))
        gaps = abs(gaps[abs(gaps) > 1e-7 * units.value])  # Ties say nothing of the scale.
        if len(gaps):
            gap = float(np.quantile(gaps, _GAP_QUANTILE))
            units.advantage = follow_unit(self.advantage, units.advantage, GAPS_PER_UNIT * gap)

    def _run(self, jobs: Sequence[Callable[[], None]]) -> None:
        if len(self.explorers) > 1:
            run_together(jobs)
        else:
            run(lambda: [job() for job in jobs], here=self.is_python)

    def state(self) -> dict[str, Any]:
        state = read_fields(self, _STORED_FIELDS) | self.cycles.state()
        for name, network in self._networks().items():
            state |= {f"{name}.backend.{key}": array for key, array in network.backend.state().items()}
        return state

    def restore(self, state: dict[str, Any]) -> None:
        restore_fields(self, _STORED_FIELDS, state)
        self.cycles.restore(state)
        for name, network in self._networks().items():
            network.backend.restore(named_under(f"{name}.backend.", state))

    def _networks(self) -> dict[str, Network]:
        return {"value": self.value, "advantage": self.advantage}

    def identity(self) -> dict[str, Any]:
        options = self.method.settings()
        if function := feature_function(self.task):
            options["the digest of features"] = function_digest(function)
        return options

    def _latest_policy(self) -> AdvantagePolicy:
        weights = {
            f"{name}.{key}": array
            for name, network in self._networks().items()
            for key, array in network.weights().items()
        }
        units = self.units.to_json()
        return self._policy(weights, units | {"advantage": units["advantage"] or 1.0})

    def _policy(self, weights: Weights, units: dict[str, float]) -> AdvantagePolicy:
        fields = policy_fields(self.design, Units(**units))
        return AdvantagePolicy.for_task(
            self.task, weights=weights, learned_by="fitted policy iteration", **fields
        )

    def policy(self) -> AdvantagePolicy:
        return self._policy(*self.cycles.best) if self.cycles.best else self._latest_policy()

    def behavior(self) -> AdvantagePolicy:
        return dataclasses.replace(self._latest_policy(), epsilon=float(self.paths.epsilons.mean()))

    def q(self) -> NetworkQ:
        return self.policy().q

    def facts(self) -> dict[str, str]:
        networks = f"{self.design.advantage} for advantages; {self.design.value} for values"
        return {"networks": networks} | self.cycles.facts()


def _shuffled(rows: np.ndarray, epochs: int, rng: np.random.Generator) -> np.ndarray:
    """The rows in a new order for each epoch, repeated if they would not fill a minibatch."""
    order = np.concatenate([rng.permutation(rows) for _ in range(epochs)])
    return np.resize(order, max(len(order), MINIBATCH))


def refuse_unsuitable(task: Task) -> None:
    """Raise unless the task has one player, and can be put back in a state."""
    if task.is_game:
        raise PlayoutError(
            f"{task.name} is a game, and fitted policy iteration is for one player. Use po.MCTS or po.solve."
        )
    if not task.can_set_state:
        raise PlayoutError(
            f"{task.name} can only be stepped, and fitted policy iteration tries several actions from one state. "
            "Write it as a po.Model, or use po.DQN()."
        )


@kernel
def _record_episodes(batch: Batch, clock: Clock, curve: Curve) -> None:
    """Count the episodes that stopped in this round, in the order of their last steps."""
    for t in range(batch.lengths.shape[1]):
        for path in range(len(batch.lengths)):
            if batch.lengths[path, t] and clock.episodes < clock.max_episodes:
                curve.add(batch.lengths[path, t], batch.returns[path, t])
                clock.episodes += 1
