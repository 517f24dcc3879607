"""The kernels that act: to gather experience and learn from it, and to score the greedy policy."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from playout.dqn.discount import Delays
from playout.dqn.replay import ReplayBuffer
from playout.dqn.restarts import Restarts
from playout.dqn.update import Trainer, update
from playout.networks.actor import NetworkActor
from playout.problems.objective import Objective, steps_until
from playout.runtime.jit import inlined, kernel
from playout.runtime.random import MODEL, POLICY, Random
from playout.runtime.simulator import Simulator
from playout.runtime.struct import Struct
from playout.training.clock import Clock
from playout.training.curve import Curve
from playout.training.schedules import ramp, ramp_at

if TYPE_CHECKING:
    from playout.dqn.method import DQN

STRETCH = 1000  # Under the average objective, the curve has a point for this many steps.
_NEGLIGIBLE = 1e-4


def fading_steps(discount: float) -> int | None:
    """The number of steps after which the discount's weight is negligible."""
    return None if discount == 1 else steps_until(_NEGLIGIBLE, discount)


class Explorer(Struct):
    """How experience is gathered, and the episode under way. It is cut after `limit` steps, unless that is 0."""

    held: int
    repeats: int
    delays: Delays
    restarts: Restarts

    def __init__(self, method: DQN, objective: Objective, warmup: int, limit: int, seed: int) -> None:
        super().__init__(
            rng=Random(seed, POLICY),
            epsilon=ramp(method.epsilon),
            persistence=method.persistence,
            mean_run=sum(1 / length for length in range(1, method.persistence + 1)),
            held=0,  # The last random action, which has `repeats` to go.
            repeats=0,
            warmup=warmup,
            train_every=method.train_every,
            limit=limit,
            discount=objective.discount,
            average=objective.average,
            stop_at=0.0,  # The progress at which the kernel returns.
            bound=np.inf,  # Larger q-values than this, in the network's units, mean divergence.
            under_way=False,
            step=0,
            length=0,
            gain=0.0,
            weight=1.0,
            endings=0,
            delays=Delays(),
            restarts=Restarts(),
        )

    @inlined
    def explores(self, sim: Simulator, epsilon: float) -> bool:
        """Whether to take the random action `held`, as happens in the share `epsilon` of steps.

        One is kept for k steps or more with chance 1 / k, which reaches further than dithering (Dabney et al. 2021).
        """
        if not (self.repeats and sim.allowed(self.held)):
            self.repeats = 0
            if not self.rng.flip(epsilon / (epsilon + self.mean_run * (1 - epsilon))):
                return False
            self.held = sim.random_action(self.rng)
            self.repeats = min(int(1 / (1 - self.rng.unit())), self.persistence)
        self.repeats -= 1
        return True


@kernel
def practise(
    sim: Simulator,
    explorer: Explorer,
    chooser: NetworkActor,
    replay: ReplayBuffer,
    trainer: Trainer,
    clock: Clock,
    curve: Curve,
) -> None:
    """Act epsilon-greedily, remember each step, and learn from the memory, for one slice."""
    while clock.running() and clock.progress() < explorer.stop_at and trainer.magnitude <= explorer.bound:
        if not explorer.under_way:
            sim.start()
            explorer.under_way, explorer.step, explorer.weight = True, 0, 1.0
            _remember(chooser, replay, trainer, 0)
        learning, slot = clock.steps >= explorer.warmup, replay.newest
        explores = explorer.explores(sim, ramp_at(explorer.epsilon, clock.progress()) if learning else 1.0)
        action = explorer.held if explores else chooser.greedy()

        reward, done = sim.step(action)
        explorer.step, clock.steps = explorer.step + 1, clock.steps + 1
        ended = done or explorer.step == chooser.horizon
        over = ended or sim.truncated or explorer.step == explorer.limit
        explorer.under_way = not over
        explorer.delays.add(explorer.step, reward, ended and not explorer.average)
        if explorer.average and explorer.restarts.is_due(explorer.step, reward):
            explorer.under_way = False
        if ended and explorer.average:  # The reward goes on from a new start.
            sim.start()
            explorer.under_way, explorer.step, ended = True, 0, False
        hops = 0 if ended else _remember(chooser, replay, trainer, explorer.step)
        replay.record(slot, action, explores, reward, hops)

        explorer.length, explorer.gain = explorer.length + 1, explorer.gain + explorer.weight * reward
        explorer.weight, explorer.endings = explorer.weight * explorer.discount, explorer.endings + ended
        if over or (explorer.average and explorer.length == STRETCH):
            curve.add(explorer.length, explorer.gain)
            explorer.length, explorer.gain, clock.episodes = 0, 0.0, clock.episodes + 1
        if learning and clock.steps % explorer.train_every == 0:
            update(trainer, replay, chooser.network, clock.progress())


@kernel
def _remember(chooser: NetworkActor, replay: ReplayBuffer, trainer: Trainer, step: int) -> int:
    """Keep the simulator's state and its allowed actions; return the number of slots that this took."""
    chooser.look(step)
    hops, sim = replay.observe(chooser.observation), chooser.reading.sim
    trainer.memo.forget(replay.newest)
    if sim.has_mask:
        mask, count = replay.masks[replay.newest], sim.list_allowed()
        for action in range(len(mask)):
            mask[action] = False
        for action in sim.choices[:count]:
            mask[action] = True
    return hops


class Trial(Struct):
    """An evaluation under way: episodes from number `first` on, until `budget` steps are spent and one has ended.

    An episode is cut after `limit` steps. From `fades_at` steps on it is cut once its rewards no longer count: the
    largest reward, at the present weight, is a negligible part of the largest weighted one.
    """

    def __init__(self, seed: int, first: int, budget: int, limit: int, discount: float) -> None:
        super().__init__(
            seed=seed, first=first, budget=budget, limit=limit, discount=discount,
            fades_at=fading_steps(discount) or limit, largest=0.0, largest_weighted=0.0,
            under_way=False, episodes=0, steps=0, step=0, weight=1.0, gain=0.0,
        )  # fmt: skip


@kernel
def play(sim: Simulator, chooser: NetworkActor, trial: Trial, steps: int) -> bool:
    """Go on with a trial of the greedy policy for so many steps, and return whether it is over."""
    for _ in range(steps):
        if not trial.under_way:
            if trial.steps >= trial.budget:
                return True
            sim.rng.restart(trial.seed, MODEL, trial.first - trial.episodes)
            sim.start()
            trial.episodes, trial.step, trial.weight = trial.episodes + 1, 0, 1.0
        chooser.look(trial.step)
        reward, done = sim.step(chooser.greedy())
        trial.largest = max(trial.largest, abs(reward))
        trial.largest_weighted = max(trial.largest_weighted, trial.weight * abs(reward))
        trial.gain, trial.weight = trial.gain + trial.weight * reward, trial.weight * trial.discount
        trial.steps, trial.step = trial.steps + 1, trial.step + 1
        is_negligible = trial.weight * trial.largest <= 10 * _NEGLIGIBLE * trial.largest_weighted
        has_faded = trial.step >= trial.fades_at and is_negligible
        trial.under_way = not (done or sim.truncated or trial.step == trial.limit or has_faded)
    return False
