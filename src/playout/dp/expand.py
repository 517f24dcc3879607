"""The kernels that turn states into rows of a table, by running `step` once for each outcome of its draws."""

import numpy as np

from playout.engine.index import StateIndex, copy_words, hash_words, same_words
from playout.engine.jit import inlined, kernel
from playout.engine.prefetch import prefetch
from playout.engine.random import Random
from playout.engine.simulator import Actor, Simulator
from playout.engine.struct import Struct
from playout.engine.tape import MAX_RUNS

START = -1
_BATCH = 32  # Successors are looked up together, so that their waits for memory overlap.
FINISHED, NEEDS_STATES, NEEDS_SUCCESSORS, TOO_MANY_OUTCOMES = range(4)


class Expander(Struct):
    """One thread's share of a round: it expands the states from `row` up to `stop`.

    `known` is shared and only read. A state that it lacks goes into this thread's `fresh`, and has the number
    `known.size` plus its row there until the round is merged. Only pairs that `actor` may take are listed,
    if `follows` is set.
    """

    n_pairs: int
    n_successors: int

    def __init__(self, sim: Simulator, actor: Actor, follows: bool, known: StateIndex) -> None:
        super().__init__(
            sim=sim,
            actor=actor,
            follows=follows,
            known=known,
            fresh=StateIndex(known.keys.shape[1]),
            row=0,
            stop=0,
            n_rows=0,
            n_pairs=0,
            n_successors=0,
            current=0,
            batch=np.zeros((_BATCH, known.keys.shape[1]), np.int64),
            chances=np.zeros(_BATCH),
            slots=np.zeros(_BATCH, np.int64),
            place=np.zeros(0, np.int32),  # By state: where it last stood among the successors.
            player=np.zeros(0, np.int8),
            pair_count=np.zeros(0, np.int64),
            action=np.zeros(0, np.int32),
            share=np.zeros(0),
            reward=np.zeros(0),
            ending=np.zeros(0),
            successor_count=np.zeros(0, np.int64),
            successor=np.zeros(1024, np.int32),
            probability=np.zeros(1024),
        )

    @inlined
    def words(self, row: int) -> np.ndarray:
        known = self.known
        return known.keys[row] if row < known.size else self.fresh.keys[row - known.size]

    @inlined
    def add_pair(self, action: int) -> int:
        """List the outcomes of one action in the state `row`, or of `START`, merging equal successors."""
        sim, tape, first = self.sim, self.sim.tape, self.n_successors
        reward, ending, count = 0.0, 0.0, 0
        self.current = action
        tape.rewind()
        for _ in range(MAX_RUNS):
            gain, done = 0.0, False
            if action == START:
                sim.start()
            else:
                sim.set_state(self.words(self.row))
                gain, done = sim.step(action)
            chance = tape.probability()
            reward += chance * gain
            if done:
                ending += chance
            elif count and same_words(sim.state, self.batch[count - 1]):
                self.chances[count - 1] += chance
            elif chance > 0:
                copy_words(self.batch[count], sim.state)
                self.chances[count] = chance
                count += 1
            is_last = not tape.advance()
            if is_last or count == _BATCH:
                status, count = self.add_batch(first, count), 0
                if status != FINISHED:
                    return status
            if is_last:
                pair = self.n_pairs
                self.action[pair], self.reward[pair], self.ending[pair] = action, reward, ending
                self.successor_count[pair], self.n_pairs = self.n_successors - first, pair + 1
                return FINISHED
        return TOO_MANY_OUTCOMES

    @inlined
    def add_batch(self, first: int, count: int) -> int:
        known = self.known
        for i in range(count):
            self.slots[i] = hash_words(self.batch[i]) >> np.uint64(known.shift)
            prefetch(known.slots, self.slots[i])
        for i in range(count):
            row = known.slots[self.slots[i]] - 1
            prefetch(known.keys, row * known.keys.shape[1])
            prefetch(known.keys, (row + 1) * known.keys.shape[1] - 1)
            prefetch(self.place, row)
        for i in range(count):
            status = self.add_successor(first, self.batch[i], self.chances[i])
            if status != FINISHED:
                return status
        return FINISHED

    @inlined
    def add_successor(self, first: int, words: np.ndarray, chance: float) -> int:
        state = self.known.find(words)
        if state < 0:
            if self.fresh.room() == 0:
                return NEEDS_STATES
            state = self.known.size + self.fresh.add(words)
        place = self.place[state]
        if first <= place < self.n_successors and self.successor[place] == state:
            self.probability[place] += chance
            return FINISHED
        place = self.n_successors
        if place == len(self.successor):
            return NEEDS_SUCCESSORS
        self.place[state], self.successor[place], self.probability[place] = place, state, chance
        self.n_successors = place + 1
        return FINISHED

    @inlined
    def add_state(self) -> int:
        sim, first = self.sim, self.n_pairs
        sim.set_state(self.words(self.row))
        self.player[self.n_rows] = sim.player()
        if self.follows:
            self.actor.weigh(0)
        for i in range(sim.list_allowed()):
            action = sim.choices[i]
            self.share[self.n_pairs] = self.actor.probabilities[action]
            if self.follows and self.share[self.n_pairs] == 0:
                continue
            status = self.add_pair(action)
            if status != FINISHED:
                return status
        self.pair_count[self.n_rows] = self.n_pairs - first
        self.n_rows += 1
        return FINISHED


@kernel
def expand(expander: Expander) -> int:
    """Work until finished. If room runs out, the state in hand is undone, to be done again."""
    while expander.row < min(expander.stop, expander.known.size + expander.fresh.size):
        pairs, successors = expander.n_pairs, expander.n_successors
        status = expander.add_pair(START) if expander.row == START else expander.add_state()
        if status != FINISHED:
            expander.n_pairs, expander.n_successors = pairs, successors
            return status
        expander.row += 1
    return FINISHED


@kernel
def merge(expander: Expander, before: int) -> None:
    """Move the fresh states to `known`, which had `before` states, and renumber the successors to match."""
    fresh = expander.fresh
    for row in range(fresh.size):
        expander.place[before + row] = expander.known.add(fresh.keys[row])
    for i in range(expander.n_successors):
        if expander.successor[i] >= before:
            expander.successor[i] = expander.place[expander.successor[i]]
    fresh.clear()


@kernel
def wander(sim: Simulator, actor: Actor, rng: Random, seen: StateIndex, tries: int) -> int:
    """Walk at random, often going back to the newest states in `seen`; return the number of steps taken.

    It is a fast way to meet many states, if there are many.
    """
    done = True
    for step in range(tries):
        if seen.room() == 0:
            return step
        if done or rng.below(16) == 0:
            back = rng.below(min(1 << rng.below(6), seen.size))
            sim.set_state(seen.keys[seen.size - 1 - back])
        done = sim.step(actor.act(0))[1]
        if not done:
            seen.add(sim.state)
    return tries
