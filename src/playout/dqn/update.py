"""One gradient step of deep Q-learning (Mnih et al. 2015), with its variants."""

from __future__ import annotations

import numpy as np

from playout.dqn.priorities import correction_power, priority_of
from playout.dqn.replay import NO_ACTION, ReplayBuffer, q_values
from playout.dqn.target_cache import TargetCache
from playout.networks.network import ONLINE, TRAINING, Network
from playout.runtime.jit import inlined, kernel
from playout.runtime.random import Random
from playout.runtime.struct import Struct
from playout.training.schedules import Linear, ramp, ramp_at

_SAMPLING = 2  # The random stream for minibatches.


class Minibatch(Struct):
    """A row for each sampled transition. Rewards and values are in the network's units."""

    def __init__(self, rows: int) -> None:
        super().__init__(
            slots=np.zeros(rows, np.int64),
            actions=np.zeros(rows, np.uint64),
            rewards=np.zeros(rows),  # The discounted sum over up to n steps.
            discounts=np.zeros(rows),  # The discount over those steps, or 0 if the episode terminated.
            next_slots=np.zeros(rows, np.int64),
            next_actions=np.zeros(rows, np.uint64),
            next_values=np.zeros(rows),
            importance_weights=np.ones(rows),
            gradients=np.zeros(rows),  # The loss's, at the q-value of each row's action.
        )


class Trainer(Struct):
    """The settings and the progress of learning. The network's outputs stand for `(q - offset) / unit`.

    The target weights move the fraction `tau` of the way to the online ones every `target_every` updates. If that is
    0, there is no target network.
    """

    discount: float
    unit: float
    offset: float
    loss: float
    q_limit: float

    def __init__(
        self,
        replay: ReplayBuffer,
        network: Network,
        seed: int,
        *,
        discount: float,
        n: int,
        learning_rate: float | Linear,
        uses_replay: bool,
        huber: bool,
        double: bool,
        regularization: float,
        target_every: int,
        tau: float,
        clips_values: bool,
    ) -> None:
        rows = len(network.inputs)
        super().__init__(
            rng=Random(seed, _SAMPLING),
            batch=Minibatch(rows),
            target_cache=TargetCache(replay.capacity, network.n_actions, rows),
            discount=discount,
            n=n,
            learning_rate=ramp(learning_rate),
            uses_replay=uses_replay,
            huber=huber,
            double=double,
            regularization=float(regularization),
            bootstraps_from_target=target_every > 0 and not regularization,
            target_every=target_every,
            tau=float(tau),
            clips_values=clips_values,
            unit=1.0,
            offset=0.0,
            updates=0,
            slots_used=0,  # Without replay, the number of slots that have been learned from.
            loss=0.0,  # Summed over the updates since it was last reported.
            mean_abs_q=0.0,  # Over the last minibatch.
            q_limit=np.inf,  # A larger `mean_abs_q` means divergence.
        )

    @inlined
    def is_within_limit(self) -> bool:
        """False for q-values that are NaN, too."""
        return self.mean_abs_q <= self.q_limit


@kernel
def update(trainer: Trainer, replay: ReplayBuffer, network: Network, progress: float) -> None:
    """Move q(s, a) towards r + discount * max q(s', a') on one minibatch. No gradient passes through the target."""
    rows = _sample(trainer, replay, progress)
    if rows == 0:
        return
    batch = trainer.batch
    slots, actions, gradients = batch.slots[:rows], batch.actions, batch.gradients
    _read_transitions(trainer, replay, rows)
    _value_next_states(trainer, replay, network, rows)
    kappa = trainer.regularization
    target_q = trainer.target_cache.q_values(replay, network, slots) if kappa else trainer.target_cache.found
    q = q_values(replay, network, TRAINING, slots)

    loss = 0.0
    total_abs_q = 0.0
    for row in range(rows):
        value = q[row, actions[row]]
        target = batch.rewards[row] + batch.discounts[row] * batch.next_values[row]
        error = value - target
        gradient = min(max(error, -1.0), 1.0) if trainer.huber else error
        loss += gradient * (error - gradient / 2)  # Half the squared error, or the Huber loss.
        if kappa:  # Functional regularisation (Piché et al. 2021).
            gradient += kappa * (value - target_q[row, actions[row]])
        gradients[row] = gradient * batch.importance_weights[row] * (1 / rows)
        total_abs_q += abs(value)
        if replay.prioritized:
            replay.priorities.set(slots[row], priority_of(error))
    descend(network, actions[:rows], gradients, ramp_at(trainer.learning_rate, progress))

    trainer.updates += 1
    trainer.loss += loss / rows
    trainer.mean_abs_q = total_abs_q / rows
    if trainer.target_every and trainer.updates % trainer.target_every == 0:
        network.update_target(trainer.tau)
        trainer.target_cache.clear()


@inlined
def _read_transitions(trainer: Trainer, replay: ReplayBuffer, rows: int) -> None:
    """Fill in each sampled slot's action, its n-step reward, and the state and the discount that follow it."""
    batch = trainer.batch
    n, discount, offset = trainer.n, trainer.discount, trainer.offset
    per_unit = 1 / trainer.unit
    for row in range(rows):
        slot = batch.slots[row]
        reward, next_discount, next_slot = replay.n_step_transition(slot, n, discount)
        batch.actions[row] = replay.actions[slot]
        # Taking the offset from this value and from the next is the same as this change to the reward.
        batch.rewards[row] = (reward + (next_discount - 1) * offset) * per_unit
        batch.discounts[row] = next_discount
        batch.next_slots[row] = next_slot


@inlined
def _value_next_states(trainer: Trainer, replay: ReplayBuffer, network: Network, rows: int) -> None:
    """Find max q(s', a') over the allowed actions.

    In double Q-learning (van Hasselt et al. 2016) the online network chooses a', and the target network values it.
    """
    batch = trainer.batch
    next_slots, next_actions = batch.next_slots[:rows], batch.next_actions
    if trainer.bootstraps_from_target and not trainer.double:
        q = trainer.target_cache.q_values(replay, network, next_slots)
    else:
        q = q_values(replay, network, ONLINE, next_slots)
    replay.argmax_allowed(q, network.n_actions, next_slots, next_actions)
    if trainer.bootstraps_from_target and trainer.double:
        q = trainer.target_cache.q_values(replay, network, next_slots)
    low, high = _value_range(trainer, replay)
    for row in range(rows):
        batch.next_values[row] = min(max(q[row, next_actions[row]], low), high)


@inlined
def _value_range(trainer: Trainer, replay: ReplayBuffer) -> tuple[float, float]:
    """The returns that the rewards so far allow. A value beyond them is an error, which would feed on itself."""
    is_bounded = trainer.clips_values and trainer.discount < 1 and replay.max_abs_reward > 0
    largest = replay.max_abs_reward * (1 / (1 - trainer.discount)) if is_bounded else np.inf
    return (-largest - trainer.offset) / trainer.unit, (largest - trainer.offset) / trainer.unit


@inlined
def descend(network: Network, actions: np.ndarray, gradients: np.ndarray, learning_rate: float) -> None:
    """Take a step, given the loss's gradient at each row's q-value for one action. At the others it is zero."""
    at_outputs = network.output_gradients
    n_actions = network.n_actions
    at_outputs.fill(0)
    for row in range(len(actions)):
        if network.value_head:  # Dueling: q = value + advantage - mean advantage.
            at_outputs[row, :n_actions] = -gradients[row] / n_actions
            at_outputs[row, n_actions] = gradients[row]
        at_outputs[row, actions[row]] += gradients[row]
    network.descend(len(actions), learning_rate)


@inlined
def _sample(trainer: Trainer, replay: ReplayBuffer, progress: float) -> int:
    """Choose the minibatch's slots, and return how many there are."""
    if not trainer.uses_replay:
        return _take_latest(trainer, replay)
    if replay.prioritized:
        _sample_by_priority(trainer, replay, progress)
    else:
        _sample_uniformly(trainer, replay)
    return len(trainer.batch.slots)


@inlined
def _sample_uniformly(trainer: Trainer, replay: ReplayBuffer) -> None:
    slots, rng = trainer.batch.slots, trainer.rng
    size = replay.size()
    for row in range(len(slots)):
        slot = rng.below(size)
        while replay.actions[slot] == NO_ACTION:
            slot = rng.below(size)
        slots[row] = slot


@inlined
def _sample_by_priority(trainer: Trainer, replay: ReplayBuffer, progress: float) -> None:
    """Prioritised replay (Schaul et al. 2016): a stratified sample, with importance weights of at most 1."""
    slots = trainer.batch.slots
    lowest = np.inf
    for row in range(len(slots)):
        slots[row] = replay.priorities.find((row + trainer.rng.unit()) / len(slots))
        lowest = min(lowest, replay.priorities.get(slots[row]))
    beta = correction_power(progress)
    for row in range(len(slots)):
        trainer.batch.importance_weights[row] = (lowest / replay.priorities.get(slots[row])) ** beta


@inlined
def _take_latest(trainer: Trainer, replay: ReplayBuffer) -> int:
    """Without replay: the steps since the last update whose returns are complete, each used once."""
    slots = trainer.batch.slots
    end = replay.written - trainer.n
    begin = max(trainer.slots_used, end - replay.capacity // 2, 0)
    rows = 0
    for number in range(end - 1, begin - 1, -1):
        slot = number % replay.capacity
        if rows < len(slots) and replay.actions[slot] != NO_ACTION:
            slots[rows] = slot
            rows += 1
    trainer.slots_used = end
    return rows
