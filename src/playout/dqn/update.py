"""One gradient step of deep Q-learning (Mnih et al. 2015), with its variants."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from playout.dqn.priorities import FIRST_CORRECTION, FLOOR, POWER
from playout.dqn.replay import NO_ACTION, ReplayBuffer
from playout.networks.network import ONLINE, TARGET, TRAINING, Network
from playout.runtime.jit import compiler, inlined, kernel
from playout.runtime.random import Random
from playout.runtime.struct import Struct
from playout.training.schedules import ramp, ramp_at

if TYPE_CHECKING:
    from playout.dqn.method import DQN

_SAMPLING = 2  # The random stream for minibatches.
_MEMO_CELLS = 1 << 23


class TargetCache(Struct):
    """The lagged network's q-values by slot. Between two syncs, none is computed twice."""

    def __init__(self, slots: int, n_actions: int, rows: int) -> None:
        lines = 1 << (min(slots, max(_MEMO_CELLS // n_actions, 1)) - 1).bit_length()
        super().__init__(
            q=np.zeros((lines, n_actions), np.float32),
            tags=np.zeros(lines, np.int64),
            era=1,  # A line is valid if its tag is this plus its slot.
            slots=slots,
            missing=np.zeros((2, rows), np.int64),  # Rows of the minibatch, and their slots.
            found=np.zeros((rows, n_actions), np.float32),
        )

    @inlined
    def forget_all(self) -> None:
        self.era += self.slots

    @inlined
    def forget(self, slot: int) -> None:
        self.tags[slot & (len(self.tags) - 1)] = 0

    @compiler()
    def look_up(self, network: Network, replay: ReplayBuffer, slots: np.ndarray) -> np.ndarray:
        """A row of lagged q-values for each of `slots`."""
        q, tags, found, missing = self.q, self.tags, self.found, self.missing
        era, last_line, count = self.era, np.uint64(len(tags) - 1), 0
        for row in range(len(slots)):
            line = np.uint64(slots[row]) & last_line
            missing[0, count], missing[1, count] = row, slots[row]
            count += tags[line] != era + slots[row]
        fresh = _forward(replay, network, TARGET, missing[1, :count]) if count else found
        for action in range(q.shape[1]):
            for row in range(len(slots)):
                found[row, action] = q[np.uint64(slots[row]) & last_line, action]
            for i in range(count):  # After those, as two slots may share a line.
                found[missing[0, i], action] = q[np.uint64(missing[1, i]) & last_line, action] = fresh[
                    i, action
                ]
        for i in range(count):
            tags[np.uint64(missing[1, i]) & last_line] = era + missing[1, i]
        return found


class Trainer(Struct):
    """The settings and the progress of learning. The network's outputs stand for `(q - offset) / unit`."""

    def __init__(
        self, method: DQN, discount: float, replay: ReplayBuffer, network: Network, seed: int
    ) -> None:
        rows = len(network.inputs)
        super().__init__(
            rng=Random(seed, _SAMPLING),
            slots=np.zeros(rows, np.int64),
            actions=np.zeros(rows, np.uint64),
            nexts=np.zeros(rows, np.int64),
            choices=np.zeros(rows, np.uint64),
            targets=np.zeros(rows),
            weights=np.zeros(rows),
            importances=np.ones(rows),
            slopes=np.zeros(rows),
            memo=TargetCache(replay.capacity, network.n_actions, rows),
            replays=method.buffer_size is not None,
            unused=0,  # Without replay, the number of slots that have been learned from.
            n=method.n,
            discount=discount,
            clips_values=method.normalize,
            learning_rate=ramp(method.learning_rate or 0.0),
            huber=method.loss == "huber",
            double=method.double,
            has_target=method.sync_every > 0 and not method.regularization,
            regularization=float(method.regularization),
            sync_every=method.sync_every,
            sync_share=float(method.polyak or 1),
            unit=1.0,
            offset=0.0,
            updates=0,
            loss=0.0,  # Summed over the updates since it was last reported.
            magnitude=0.0,  # The mean size of the last minibatch's q-values.
        )


@kernel
def update(trainer: Trainer, replay: ReplayBuffer, network: Network, progress: float) -> None:
    """Move q(s, a) towards r + discount * max q(s', a') on one minibatch. No gradient passes through the target."""
    rows = _draw(trainer, replay, progress) if trainer.replays else _take_latest(trainer, replay)
    if rows == 0:
        return
    slots, actions, targets = trainer.slots[:rows], trainer.actions[:rows], trainer.targets
    n, discount, offset, per_unit = trainer.n, trainer.discount, trainer.offset, 1 / trainer.unit
    for row in range(rows):
        actions[row] = replay.actions[slots[row]]
        gain, weight, trainer.nexts[row] = replay.look_ahead(slots[row], n, discount)
        targets[row], trainer.weights[row] = (gain + (weight - 1) * offset) * per_unit, weight
    _bootstrap(trainer, replay, network, rows)
    kappa, huber, slopes, importances = (
        trainer.regularization,
        trainer.huber,
        trainer.slopes,
        trainer.importances,
    )
    lagged = trainer.memo.look_up(network, replay, slots) if kappa else trainer.memo.found

    q, loss, magnitude = _forward(replay, network, TRAINING, slots), 0.0, 0.0
    for row in range(rows):
        value = q[row, actions[row]]
        error = value - targets[row]
        slope = min(max(error, -1.0), 1.0) if huber else error
        loss, magnitude = loss + slope * (error - slope / 2), magnitude + abs(value)
        if kappa:  # Piché et al. 2021.
            slope += kappa * (value - lagged[row, actions[row]])
        slopes[row] = slope * importances[row] * (1 / rows)
        if replay.prioritized:
            replay.priorities.set(slots[row], (abs(error) + FLOOR) ** POWER)
    network.descend(actions, slopes, ramp_at(trainer.learning_rate, progress))

    trainer.updates += 1
    trainer.loss, trainer.magnitude = trainer.loss + loss / rows, magnitude / rows
    if trainer.sync_every and trainer.updates % trainer.sync_every == 0:
        network.sync(trainer.sync_share)
        trainer.memo.forget_all()


@inlined
def _bootstrap(trainer: Trainer, replay: ReplayBuffer, network: Network, rows: int) -> None:
    """Add the next state's value to each target. In double Q (van Hasselt et al. 2016) the online network chooses."""
    nexts, choices, lagged_chooses = (
        trainer.nexts[:rows],
        trainer.choices,
        trainer.has_target and not trainer.double,
    )
    q = (
        trainer.memo.look_up(network, replay, nexts)
        if lagged_chooses
        else _forward(replay, network, ONLINE, nexts)
    )
    replay.best(q, network.n_actions, nexts, choices)
    if trainer.has_target and trainer.double:
        q = trainer.memo.look_up(network, replay, nexts)
    # No return is larger than this. A value beyond it is an error of the network's, which would feed on itself.
    is_bounded = trainer.clips_values and trainer.discount < 1 and replay.peak > 0
    most = replay.peak * (1 / (1 - trainer.discount)) if is_bounded else np.inf
    low, high = (-most - trainer.offset) / trainer.unit, (most - trainer.offset) / trainer.unit
    for row in range(rows):
        trainer.targets[row] += trainer.weights[row] * min(max(q[row, choices[row]], low), high)


@compiler()
def _forward(replay: ReplayBuffer, network: Network, which: int, slots: np.ndarray) -> np.ndarray:
    replay.fetch(slots, network.inputs)
    return network.forward(which, len(slots))


@inlined
def _draw(trainer: Trainer, replay: ReplayBuffer, progress: float) -> int:
    """Draw a minibatch at random, with replacement."""
    slots, rng = trainer.slots, trainer.rng
    if not replay.prioritized:
        size = replay.size()
        for row in range(len(slots)):
            slot = rng.below(size)
            while replay.actions[slot] == NO_ACTION:
                slot = rng.below(size)
            slots[row] = slot
        return len(slots)
    least, correction = np.inf, FIRST_CORRECTION + (1 - FIRST_CORRECTION) * progress
    for row in range(len(slots)):
        slots[row] = replay.priorities.find((row + rng.unit()) / len(slots))
        least = min(least, replay.priorities.get(slots[row]))
    for row in range(len(slots)):
        trainer.importances[row] = (least / replay.priorities.get(slots[row])) ** correction
    return len(slots)


@inlined
def _take_latest(trainer: Trainer, replay: ReplayBuffer) -> int:
    """Without replay: the steps since the last update whose returns are complete, each used once."""
    rows, end = 0, replay.written - trainer.n
    for number in range(end - 1, max(trainer.unused, end - replay.capacity // 2, 0) - 1, -1):
        if rows < len(trainer.slots) and replay.actions[number % replay.capacity] != NO_ACTION:
            trainer.slots[rows], rows = number % replay.capacity, rows + 1
    trainer.unused = end
    return rows
