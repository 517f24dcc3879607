"""The environment loop of DQN: act epsilon-greedily, store each transition, and learn from the replay buffer."""

from __future__ import annotations

from playout.dqn.discount import RewardDelay
from playout.dqn.replay import ReplayBuffer
from playout.dqn.restarts import Restarts
from playout.dqn.update import Trainer, update
from playout.networks.actor import NetworkActor
from playout.problems.episode import Episode
from playout.runtime.jit import inlined, kernel
from playout.runtime.random import POLICY, Random
from playout.runtime.simulator import Simulator
from playout.runtime.struct import Struct
from playout.training.clock import Clock
from playout.training.curve import Curve
from playout.training.schedules import Linear, ramp, ramp_at

_STEPS_PER_POINT = 1000  # Under the average objective, the learning curve has a point for this many steps.


class Exploration(Struct):
    """Temporally extended epsilon-greedy (Dabney et al. 2021), which reaches further than a new draw at each step.

    A random action is kept for k steps or more with probability 1 / k, up to `persistence` steps.
    """

    action: int
    steps_left: int

    def __init__(self, epsilon: float | Linear, persistence: int, seed: int) -> None:
        super().__init__(
            rng=Random(seed, POLICY),
            epsilon=ramp(epsilon),
            persistence=persistence,
            mean_duration=sum(1 / k for k in range(1, persistence + 1)),
            action=0,
            steps_left=0,
        )

    @inlined
    def explores(self, sim: Simulator, epsilon: float) -> bool:
        """Whether to take the random `action`, as happens in the fraction `epsilon` of steps."""
        if not (self.steps_left and sim.allowed(self.action)):
            self.steps_left = 0
            if not self.rng.flip(epsilon / (epsilon + self.mean_duration * (1 - epsilon))):
                return False
            self.action = sim.random_action(self.rng)
            self.steps_left = min(int(1 / (1 - self.rng.unit())), self.persistence)
        self.steps_left -= 1
        return True


class EnvironmentLoop(Struct):
    """What `train` keeps from one step to the next."""

    stop_at: float
    point_steps: int
    point_return: float

    def __init__(
        self, episode: Episode, exploration: Exploration, *, average: bool, warmup: int, train_every: int
    ) -> None:
        super().__init__(
            episode=episode,
            exploration=exploration,
            delay=RewardDelay(),
            restarts=Restarts(),
            average=average,
            warmup=warmup,
            train_every=train_every,
            stop_at=0.0,  # The progress at which `train` returns.
            terminations=0,
            point_steps=0,  # These two are summed for the learning curve's next point.
            point_return=0.0,
        )


@kernel
def train(
    sim: Simulator,
    loop: EnvironmentLoop,
    actor: NetworkActor,
    replay: ReplayBuffer,
    trainer: Trainer,
    clock: Clock,
    curve: Curve,
) -> None:
    """Deep Q-learning with experience replay (Mnih et al. 2015, algorithm 1), until the clock pauses it."""
    episode, exploration = loop.episode, loop.exploration
    while clock.running() and clock.progress() < loop.stop_at and trainer.is_within_limit():
        if not episode.under_way:
            episode.start(sim)
            _store_state(actor, replay, trainer, 0)
        is_learning = clock.steps >= loop.warmup
        epsilon = ramp_at(exploration.epsilon, clock.progress()) if is_learning else 1.0
        explores = exploration.explores(sim, epsilon)
        action = exploration.action if explores else actor.greedy()

        weight = episode.weight
        reward = episode.take(sim, action)
        clock.steps += 1
        _add_to_curve(loop, weight * reward, clock, curve)
        loop.delay.add(episode.step, reward, episode.terminated and not loop.average)
        if loop.average:
            _continue_average(loop, sim, reward)
        loop.terminations += episode.terminated

        slot = replay.newest
        to_next = 0 if episode.terminated else _store_state(actor, replay, trainer, episode.step)
        replay.record(slot, action, explores, reward, to_next)
        if is_learning and clock.steps % loop.train_every == 0:
            update(trainer, replay, actor.network, clock.progress())


@inlined
def _add_to_curve(loop: EnvironmentLoop, discounted_reward: float, clock: Clock, curve: Curve) -> None:
    loop.point_steps += 1
    loop.point_return += discounted_reward
    if not loop.episode.under_way or (loop.average and loop.point_steps == _STEPS_PER_POINT):
        curve.add(loop.point_steps, loop.point_return)
        clock.episodes += 1
        loop.point_steps = 0
        loop.point_return = 0.0


@inlined
def _continue_average(loop: EnvironmentLoop, sim: Simulator, reward: float) -> None:
    """Under the average objective nothing terminates, as rewards go on from a new start. A restart truncates."""
    episode = loop.episode
    if loop.restarts.is_due(episode.step, reward):
        episode.under_way = False
    if episode.terminated:
        episode.start(sim)


@kernel
def _store_state(actor: NetworkActor, replay: ReplayBuffer, trainer: Trainer, step: int) -> int:
    """Keep the simulator's state and its allowed actions, and return the number of slots that this took."""
    actor.observe(step)
    slots_taken = replay.observe(actor.observation)
    trainer.target_cache.forget(replay.newest)
    sim = actor.reading.sim
    if sim.has_mask:
        mask = replay.masks[replay.newest]
        count = sim.list_allowed()
        for action in range(len(mask)):
            mask[action] = False
        for action in sim.choices[:count]:
            mask[action] = True
    return slots_taken
