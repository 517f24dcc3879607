"""Counting reachable states by walking at random, which is far quicker than listing their outcomes."""

import numpy as np
from numpy import uint64

from playout.runtime.hints import prefetch
from playout.runtime.index import copy_words, hash_words
from playout.runtime.jit import inlined, kernel
from playout.runtime.random import Random
from playout.runtime.simulator import Actor, Simulator
from playout.runtime.struct import Struct

LEG, NEWEST = 16, 32
PATIENCE = 500_000  # Steps that may pass with nothing to show for them.


class StateCounter(Struct):
    """Each state met marks one bit, chosen by its hash, so there are at least `count` states.

    The scout goes on until that passes `limit`, or until new states cost more than `worth` steps each.
    `sample` holds some of them, evenly spaced in the order met.
    """

    count: int
    credit: float
    distance: float

    def __init__(self, sim: Simulator, actor: Actor, limit: int, worth: float) -> None:
        width, bits = len(sim.state), max(4 * limit, 64).bit_length()
        spacing = 1 + limit // min(20_000, 2**21 // max(width, 1))
        super().__init__(
            sim=sim,
            actor=actor,
            rng=Random(0, 2),
            limit=limit,
            worth=float(worth),
            credit=float(PATIENCE),
            count=0,
            marks=np.zeros(1 << bits - 6, np.uint64),
            shift=64 - bits,
            leg=np.zeros((LEG, width), np.int64),
            newest=np.zeros((NEWEST, width), np.int64),
            farthest=np.zeros(width, np.int64),
            distance=-1.0,
            spacing=spacing,
            sample=np.zeros((limit // spacing + 1, width), np.int64),
        )

    @inlined
    def bit(self, state: np.ndarray) -> np.uint64:
        return hash_words(state) >> uint64(self.shift)


@kernel
def meet(scout: StateCounter, states: np.ndarray) -> None:
    for state in states:
        bit = scout.bit(state)
        word, mask = bit >> uint64(6), uint64(1) << (bit & uint64(63))
        if not scout.marks[word] & mask and scout.count <= scout.limit:
            scout.marks[word] |= mask
            copy_words(scout.newest[scout.count % NEWEST], state)
            if scout.count % scout.spacing == 0:
                copy_words(scout.sample[scout.count // scout.spacing], state)
            distance = 0.0
            for number in state:
                distance += abs(float(number))
            if distance > scout.distance:
                copy_words(scout.farthest, state)
                scout.distance = distance
            scout.count += 1
            scout.credit = min(scout.credit + scout.worth, PATIENCE)


@kernel
def wander(scout: StateCounter, legs: int) -> bool:
    """Take short walks, and say whether to go on.

    Half begin at one of the newest states. Those can get walled in by old ones, so the others begin at any state,
    or at the one that is `farthest` from 0.
    """
    sim, rng = scout.sim, scout.rng
    for _ in range(legs):
        if scout.credit < 0 or scout.count > scout.limit:
            return False
        kind, back = rng.below(4), rng.below(min(1 << rng.below(6), scout.count))
        if kind == 0:
            sim.set_state(scout.farthest)
        elif kind == 1:
            sim.set_state(scout.sample[rng.below(scout.count) // scout.spacing])
        else:
            sim.set_state(scout.newest[(scout.count - 1 - back) % NEWEST])
        steps = 0
        while steps < LEG and not sim.step(scout.actor.act(0))[1]:
            copy_words(scout.leg[steps], sim.state)
            prefetch(scout.marks, np.int64(scout.bit(sim.state) >> uint64(6)))
            steps += 1
        scout.credit -= min(steps + 1, LEG)
        meet(scout, scout.leg[:steps])
    return True
