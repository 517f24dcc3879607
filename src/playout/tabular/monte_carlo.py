"""Monte Carlo prediction and control (Sutton & Barto, chapter 5).

A truncated episode's returns are completed with the estimate of its last state. Tolls are 0 unless the `TieBreaker`
is charging for a cycle.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from playout.errors import PlayoutError
from playout.policies.policy import Policy
from playout.problems.task import Task
from playout.runtime.hints import kept_apart, short_loops
from playout.runtime.interpreter import brief
from playout.runtime.jit import compiler, inlined, kernel
from playout.runtime.simulator import Actor
from playout.stats.importance import ONE, as_float, times_ratio
from playout.tabular.checkpoint import TRAJECTORY_FIELDS
from playout.tabular.environment_loop import TERMINAL, EnvironmentLoop
from playout.tabular.importance_sampling import (
    MOMENTS_ENTRY,
    UNTRIED,
    WEIGHTED_ENTRY,
    Averaging,
    UncoveredError,
    average_return,
    average_with_moments,
    record_return,
    standard_errors,
)
from playout.tabular.learner import TabularLearner
from playout.tabular.method import ControlMethod
from playout.tabular.prediction import STARTS, Predictor
from playout.tabular.q_table import ENTRY, FORBIDDEN, QTable
from playout.tabular.rates import SAMPLE_AVERAGE, ZERO, Rate
from playout.tabular.trajectory import Trajectory
from playout.training.clock import ENDLESS, Clock
from playout.training.schedules import Linear, ramp
from playout.util.arrays import lengthen
from playout.util.options import one_of, whole

if TYPE_CHECKING:
    from playout.typing import PolicyLike

_CONTROL_STATE = [*ENTRY, ("last_episode", "i8"), ("errors", "f8"), ("updates", "f4"), ("waiting", "u4")]
"""`share_error` keeps the sum of the `errors` of `waiting` updates, and how many `updates` came before."""

_SHIFT_PERIOD = 16  # A state's estimates shift after so many updates, or one for each action if that is more.
_SHIFT_DELAY = 100.0
_LARGEST_SHIFT = 0.1
_FEW_EPISODES = 30  # A smaller effective sample says little of its own error.


@dataclass(frozen=True, kw_only=True)
class MonteCarlo(ControlMethod):
    """Monte Carlo, which averages whole returns to predict or to learn a policy (Sutton & Barto, chapter 5).

    `epsilon`, `discount` and `improve_every` are for `learn` alone.

    Parameters
    ----------
    step_size : float, Linear or PerVisit, optional
        How far an estimate moves towards each target (the book's alpha), above 0 and at most 1. By default it is tuned
        as the run goes on. Giving one also turns off the other tuning of the update, which is then the book's.
    initial : float, optional
        The value from which every estimate starts. By default it is 0, and an action never tried stays unknown.
    epsilon : float, Linear or PerVisit, optional
        The probability of a random allowed action. By default it falls over the run, and some episodes head for
        the actions that were tried longest ago.
    discount : float, optional
        A discount to learn with, in place of the problem's objective. Scores ignore it.
    visits : {"first", "every"}, default "first"
        Which of an episode's visits to a state or pair count.
    exploring_starts : bool, default False
        Begin most episodes with a random state and action.
    behavior : policy, optional
        Another policy to act by, corrected for by importance sampling. It cannot go with `epsilon`.
    sampling : {"weighted", "ordinary"}, default "weighted"
        The kind of importance sampling.
    improve_every : int, default 1
        The number of episodes for which the policy is evaluated before it is improved.

    Raises
    ------
    PlayoutError
        If an option is out of range, or two options contradict each other.

    Examples
    --------
    >>> import playout as po
    >>> prediction = po.predict("random-walk-19", "random", po.MonteCarlo(), episodes=10_000, seed=0)
    >>> round(prediction.standard_error, 3)
    0.01
    """

    name = "monte-carlo"

    visits: str = "first"
    exploring_starts: bool = False
    behavior: PolicyLike | None = None
    sampling: str = "weighted"
    improve_every: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("visits", one_of, ("first", "every"))
        self._check_flag("exploring_starts")
        self._check("sampling", one_of, ("weighted", "ordinary"))
        self._check("improve_every", whole)

    def learner(self, task: Task, clock: Clock, seed: int) -> TabularLearner:
        """A learner that has seen nothing."""
        return MonteCarloLearner(self, task, clock, seed)

    def predictor(self, task: Task, clock: Clock, seed: int, policy: Policy, start: Any) -> Predictor:
        """A learner of a bound policy's values, from the problem's start or from the encoded state `start`."""
        for name, default in {"epsilon": None, "discount": None, "improve_every": 1}.items():
            if getattr(self, name) != default:
                raise PlayoutError(
                    f"{name} is for po.learn: a prediction is of the given policy and problem."
                )
        return MonteCarloPredictor(self, task, clock, seed, policy, start)


@kernel
def prediction(
    loop: EnvironmentLoop,
    table: QTable,
    trajectory: Trajectory,
    averaging: Averaging,
    policy: Actor,
    behavior: Actor | None,
) -> None:
    """Estimate v and q from the policy's own episodes (sections 5.1 and 5.2) or from another's (5.5 and 5.6)."""
    short_loops()
    while loop.running():
        state = trajectory.observe(loop, table)
        if loop.length == 0:
            table.states[state].starts += not trajectory.is_exploring_start
            policy.begin(loop.seed, loop.clock.episodes)
            if behavior is not None:
                behavior.begin(loop.seed, loop.clock.episodes)

        target_probability = behavior_probability = 1.0
        if trajectory.is_exploring_start and loop.length == 0:
            action = table.random_action(state)
        elif behavior is None:
            action = policy.act(loop.episode.step)
        else:
            policy.fill_probabilities(loop.episode.step)
            action = draw(behavior, loop.episode.step)
            for other in range(len(policy.probabilities)):
                if policy.probabilities[other] > 0:
                    averaging.require_coverage(behavior, other)
            target_probability = policy.probabilities[action]
            behavior_probability = behavior.probabilities[action]

        if trajectory.take(loop, table, action, target_probability, behavior_probability):
            update_prediction(table, trajectory, averaging, table.value(loop.state), behavior)
            trajectory.clear()


@inlined
def update_prediction(
    table: QTable, trajectory: Trajectory, averaging: Averaging, last_value: float, behavior: Actor | None
) -> None:
    """Go back through an episode, and average the return of each first (or every) visit into v and q."""
    short_loops()
    weighted = averaging.weighted
    episode_return = last_value
    weight = ONE
    for t in range(trajectory.length - 1, -1, -1):
        step = trajectory.steps[np.uint64(t)]
        episode_return = step.reward + table.discount * episode_return
        if step.counts_for_q:  # The action is given, so its own ratio is left out.
            q = table.q[step.state, step.action]
            average_with_moments(table, q, episode_return, weight, weighted, behavior)
        if behavior is not None:
            weight = times_ratio(weight, step.target_probability, step.behavior_probability)
        if step.counts_for_v:
            v = table.states[step.state]
            before = v.value
            average_with_moments(table, v, episode_return, weight, weighted, behavior)
            if table.keeps_updates:
                delay = trajectory.length - 1 - t
                record_return(table, step, delay, before, v.value, episode_return, weight, weighted, behavior)
    if not trajectory.is_exploring_start:
        average_with_moments(table, averaging.from_start[0], episode_return, weight, weighted, behavior)
        if behavior is not None:
            averaging.count_weight(weight)


@kernel
def control(
    loop: EnvironmentLoop, table: QTable, trajectory: Trajectory, averaging: Averaging, behavior: Actor | None
) -> None:
    """Monte Carlo control: with exploring starts (section 5.3), epsilon-soft (5.4) or off-policy (5.7)."""
    short_loops()
    while loop.running():
        state = trajectory.observe(loop, table)
        if loop.length == 0:
            trajectory.draw_lead(loop, table)
            if behavior is not None:
                behavior.begin(loop.seed, loop.clock.episodes)

        behavior_probability = 1.0
        if trajectory.is_exploring_start and loop.length == 0:
            action = table.random_action(state)
        elif loop.length < trajectory.lead:
            action = table.directed.act(state, table.q[state])
            if (
                loop.length + 1 < trajectory.lead
            ):  # What follows it is not the policy's, so it gets no return.
                table.take(loop, action)
                continue
        elif behavior is None:
            table.directed.arrive(state, table.q[state])
            action = table.epsilon_greedy(state)
        else:
            action = draw(behavior, loop.episode.step)
            for other in range(len(behavior.probabilities)):
                if table.q[state, other].value != FORBIDDEN:
                    averaging.require_coverage(behavior, other)
            behavior_probability = behavior.probabilities[action]

        if trajectory.take(loop, table, action, 1.0, behavior_probability):
            update_control(table, trajectory, averaging, loop.state, loop.clock, behavior)
            if averaging.n_stale and trajectory.number % averaging.improve_every == 0:
                improve_stale_states(table, averaging)
            trajectory.clear()


@inlined
def update_control(
    table: QTable,
    trajectory: Trajectory,
    averaging: Averaging,
    last_state: int,
    clock: Clock,
    behavior: Actor | None,
) -> None:
    """Go back through an episode, average the return of each first (or every) visit into q, and improve the policy."""
    short_loops()
    episode_return = tolls = 0.0
    if last_state != TERMINAL and table.value(last_state) != UNTRIED:
        episode_return = table.expected_q(np.uint64(last_state))
        tolls = table.greedy_tolls(last_state)
    weight = ONE
    next_state = last_state
    for t in range(trajectory.length - 1, -1, -1):
        step = trajectory.steps[np.uint64(t)]
        state = np.uint64(step.state)
        action = np.uint64(step.action)
        toll = table.ties.toll(step.reward, next_state, episode_return)
        episode_return = step.reward - toll + table.discount * episode_return
        tolls += toll
        next_state = step.state

        if step.counts_for_q:
            q = table.q[state, action]
            before = q.value
            weighted = averaging.weighted
            step_size, error = average_return(table, q, episode_return, weight, weighted, behavior)
            if table.keeps_updates:
                delay = trajectory.length - 1 - t
                record_return(table, step, delay, before, q.value, episode_return, weight, weighted, behavior)
            scale = 1.0 if weighted or behavior is None else min(as_float(weight), 1e150)
            table.learn_tolls(state, action, step_size, error, scale * tolls)
            improve(table, averaging, state, action)
            if averaging.shares_errors and q.visits > 1:  # A first error says only how far off `initial` was.
                share_error(table, state, error, clock)

        if behavior is not None:
            target_probability = 1.0 if step.action == table.states[state].greedy else 0.0
            weight = times_ratio(weight, target_probability, step.behavior_probability)
            if weight[0] == 0 and averaging.weighted:
                break


@inlined
def improve(table: QTable, averaging: Averaging, state: np.uint64, action: np.uint64) -> None:
    """Make the policy greedy in this state now, or note the state for the next round of improvement."""
    if averaging.improve_every == 1:
        table.improve(state, action)
    elif not averaging.is_stale[state]:
        averaging.is_stale[state] = True
        averaging.stale[averaging.n_stale] = state
        averaging.n_stale += 1


@inlined
def improve_stale_states(table: QTable, averaging: Averaging) -> None:
    for state in averaging.stale[: averaging.n_stale]:
        table.choose_greedy(np.uint64(state))
        averaging.is_stale[state] = False
    averaging.n_stale = 0


@inlined
def share_error(table: QTable, state: np.uint64, error: float, clock: Clock) -> None:
    """Move all of a state's estimates by a small fraction of one's error, which keeps their differences.

    As exploration falls the returns all rise, and the values of seldom tried actions would be left behind.
    """
    record = table.states[state]
    record.errors += error
    record.waiting += 1
    if record.waiting >= max(record.n_allowed, _SHIFT_PERIOD):
        shift_state(table, state, clock.progress())


@compiler(_nrt=False)
def shift_state(table: QTable, state: np.uint64, progress: float) -> None:
    """Apply the waiting errors. The fraction of the Nth is `_SHIFT_DELAY` / N, falling to 1 / N over the run."""
    kept_apart()
    record = table.states[state]
    entries = table.q[state]
    record.updates += record.waiting
    fraction = min(max(_SHIFT_DELAY * (1 - progress), 1.0) / record.updates, _LARGEST_SHIFT)
    shift = record.errors * fraction / (1 + fraction * record.waiting)  # Never more than the mean error.
    for action in range(len(entries)):
        entries[action].value += shift
    record.value += shift
    record.runner_up += shift
    record.errors = 0.0
    record.waiting = 0


@inlined
def draw(behavior: Actor, step: int) -> int:
    """An action from a policy whose `probabilities` are needed too."""
    behavior.fill_probabilities(step)
    return behavior.rng.pick(behavior.probabilities)


class MonteCarloLearner(TabularLearner):
    state_fields = _CONTROL_STATE
    entry_fields = WEIGHTED_ENTRY
    buffer_fields = TRAJECTORY_FIELDS

    @property
    def early_policies_cycle(self) -> bool:
        """Under exploring starts nothing breaks a greedy policy's cycles, and no discount limits their cost."""
        return self.method.exploring_starts and self.discount == 1

    def default_step_size(self) -> Rate:
        """Later returns weigh more, since the earlier ones came from worse policies."""
        delay = 30.0 if self.early_policies_cycle else 8.0
        return Rate(ramp(Linear(1, 0)), power=1.0, delay=delay, floor=1.0)

    def default_epsilon(self) -> Rate:
        """A whole return bears the cost of every later try, so it falls faster than Sarsa's.

        But returns are noisy, and many actions lie closer together than few, so each of many needs far more tries.
        """
        if self.method.exploring_starts:
            return ZERO
        n_actions = len(self.task.actions)
        return Rate(ramp(Linear(1, 0)), power=0.5, delay=n_actions * max(25.0, 2.0 * n_actions**2))

    def initial_value(self) -> float:
        if self.behavior_policy and not self.target_policy and self.method.initial is None:
            return UNTRIED
        return super().initial_value()

    def prepare(self) -> None:
        self._refuse_unsuited()
        method = self.method
        self.buffer = Trajectory(
            first_visits=method.visits == "first",
            exploring_starts=method.exploring_starts,
            truncates_cycles=not (self.target_policy or self.behavior_policy or self.task.objective.horizon),
        )
        is_plain = not self.is_tuned or method.initial is not None or self.behavior_policy
        self.averaging = Averaging(
            weighted=method.sampling == "weighted",
            improve_every=method.improve_every,
            shares_errors=not (is_plain or self.early_policies_cycle),
        )

    def _refuse_unsuited(self) -> None:
        name = self.task.name
        if self.average:
            other = "po.TD()" if self.target_policy else "po.QLearning(), or po.MonteCarlo(discount=0.95)"
            raise PlayoutError(
                f"{name} asks for the average reward, and Monte Carlo methods need returns that end. Use {other}."
            )
        if self.method.exploring_starts and not self.task.can_set_state:
            raise PlayoutError(
                f"Exploring starts need to set the state, and {name} can only be reset. "
                "Leave them out: po.MonteCarlo() explores by an epsilon-soft policy."
            )

    def actor(self, policy: Policy) -> Actor:
        return policy.actor(self.world.sim, with_probabilities=self.behavior_policy is not None)

    def make_room(self) -> None:
        super().make_room()
        if self.buffer.length == len(self.buffer.steps):
            lengthen(self.buffer, 4 * self.buffer.length, "steps")
        n_states = len(self.table.states)
        if self.averaging.improve_every > 1 and len(self.averaging.stale) < n_states:
            lengthen(self.averaging, n_states, "stale", "is_stale")

    def advance(self) -> None:
        try:
            super().advance()
        except UncoveredError:
            state = self.task.codec.decode(self.world.sim.state)
            action = self.task.actions[self.averaging.uncovered]
            raise PlayoutError(
                f"The {'policy' if self.target_policy else 'learned policy'} can take action {action!r} in state "
                f"{brief(state)}, and the behavior policy never does, so its episodes say nothing of what follows. "
                "Give the behavior policy some chance of that action."
            ) from None

    def run_kernel(self) -> None:
        self.call(control, self.buffer, self.averaging, self.behavior_actor)


class MonteCarloPredictor(MonteCarloLearner, Predictor):
    """It finishes the episode in which its `budget` of steps runs out, since a truncated return is no sample."""

    state_fields = MOMENTS_ENTRY + STARTS
    entry_fields = MOMENTS_ENTRY

    def default_step_size(self) -> Rate:
        return SAMPLE_AVERAGE

    def prepare(self) -> None:
        self.budget = self.clock.max_steps
        self.clock.max_steps = ENDLESS
        super().prepare()

    def time_limit(self) -> int | None:
        return None

    def run_kernel(self) -> None:
        clock = self.clock
        if clock.steps < self.budget:
            self.loop.stop = min(self.loop.stop, self.budget)
            last_episode = ENDLESS
        else:
            last_episode = clock.episodes + 1
        arguments = (self.buffer, self.averaging, self.target_actor, self.behavior_actor)
        self.call(prediction, *arguments, last_episode=last_episode)
        if clock.steps >= self.budget and self.loop.length == 0:
            clock.max_steps = clock.steps

    @property
    def _averages_independent_returns(self) -> bool:
        return self.method.visits == "first" and self.method.step_size is None

    @property
    def _has_few_episodes(self) -> bool:
        return self.behavior_policy is not None and self.averaging.effective_episodes() < _FEW_EPISODES

    def value(self) -> float:
        if not self._averages_independent_returns:
            return super().value()
        from_start = self.averaging.from_start[0]
        return float(from_start["value"]) if from_start["visits"] else np.nan

    def standard_error(self) -> float | None:
        if not self._averages_independent_returns:
            return None
        if self._has_few_episodes:
            return np.inf  # The heavy weights that would show the true spread have not been seen.
        return float(standard_errors(self.averaging.from_start)[0])

    def standard_errors(self, states: np.ndarray) -> np.ndarray:
        return standard_errors(states)

    def cautions(self, states: np.ndarray) -> list[str]:
        cautions = []
        if self._has_few_episodes:
            count = self.averaging.effective_episodes()
            cautions.append(
                f"The weights rest on about {count:.0f} episodes, too few to bound the value's error."
            )
        if self.loop.truncations:
            cautions.append(
                f"{self.loop.truncations / self.clock.episodes:.1%} of the episodes were truncated by the "
                "environment, and their returns completed with the estimates of the time. "
                "The errors leave out that bias."
            )
        return cautions
