"""A lower bound on the number of reachable states from random walks, which is far quicker than enumerating them."""

import numpy as np
from numpy import uint64

from playout.runtime.hints import prefetch
from playout.runtime.index import copy_words, hash_words
from playout.runtime.jit import inlined, kernel
from playout.runtime.random import Random
from playout.runtime.simulator import Actor, Simulator
from playout.runtime.struct import Struct

WALK_LENGTH = 16
N_NEWEST = 32  # How many of the newest states are kept to start walks from.


class StateCounter(Struct):
    """Each state met marks one bit, chosen by its hash, so there are at least `count` states.

    Counting goes on until that passes `limit`, or until new states cost more than `steps_per_state` steps each,
    with `patience` steps to spare. `sample` holds some of them, evenly spaced in the order met.
    """

    count: int
    steps_left: float
    distance: float

    def __init__(
        self, sim: Simulator, actor: Actor, limit: int, steps_per_state: float, patience: int
    ) -> None:
        width = len(sim.state)
        bits = max(4 * limit, 64).bit_length()
        spacing = 1 + limit // min(20_000, 2**21 // max(width, 1))
        super().__init__(
            sim=sim,
            actor=actor,
            rng=Random(0, 2),
            limit=limit,
            steps_per_state=float(steps_per_state),
            patience=float(patience),
            steps_left=float(patience),
            count=0,
            marks=np.zeros(1 << bits - 6, np.uint64),
            shift=64 - bits,
            walk=np.zeros((WALK_LENGTH, width), np.int64),
            newest=np.zeros((N_NEWEST, width), np.int64),
            farthest=np.zeros(width, np.int64),
            distance=-1.0,
            spacing=spacing,
            sample=np.zeros((limit // spacing + 1, width), np.int64),
        )

    @inlined
    def bit(self, state: np.ndarray) -> np.uint64:
        return hash_words(state) >> uint64(self.shift)


@kernel
def count_states(counter: StateCounter, states: np.ndarray) -> None:
    """Count those of the encoded `states` that are new."""
    for state in states:
        bit = counter.bit(state)
        word = bit >> uint64(6)
        mask = uint64(1) << (bit & uint64(63))
        if not counter.marks[word] & mask and counter.count <= counter.limit:
            counter.marks[word] |= mask
            copy_words(counter.newest[counter.count % N_NEWEST], state)
            if counter.count % counter.spacing == 0:
                copy_words(counter.sample[counter.count // counter.spacing], state)
            distance = 0.0
            for number in state:
                distance += abs(float(number))
            if distance > counter.distance:
                copy_words(counter.farthest, state)
                counter.distance = distance
            counter.count += 1
            counter.steps_left = min(counter.steps_left + counter.steps_per_state, counter.patience)


@kernel
def take_random_walks(counter: StateCounter, n_walks: int) -> bool:
    """Take short walks, and say whether to go on.

    Half begin at one of the newest states. Those can get walled in by old ones, so the others begin at any state,
    or at the one that is `farthest` from 0.
    """
    sim = counter.sim
    rng = counter.rng
    for _ in range(n_walks):
        if counter.steps_left < 0 or counter.count > counter.limit:
            return False
        kind = rng.below(4)
        back = rng.below(min(1 << rng.below(6), counter.count))
        if kind == 0:
            sim.set_state(counter.farthest)
        elif kind == 1:
            sim.set_state(counter.sample[rng.below(counter.count) // counter.spacing])
        else:
            sim.set_state(counter.newest[(counter.count - 1 - back) % N_NEWEST])
        steps = 0
        while steps < WALK_LENGTH and not sim.step(counter.actor.act(0))[1]:
            copy_words(counter.walk[steps], sim.state)
            prefetch(counter.marks, np.int64(counter.bit(sim.state) >> uint64(6)))
            steps += 1
        counter.steps_left -= min(steps + 1, WALK_LENGTH)
        count_states(counter, counter.walk[:steps])
    return True
