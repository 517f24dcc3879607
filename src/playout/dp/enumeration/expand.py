"""The kernels that turn states into rows of a table, by running `step` once for each outcome of its draws.

Indices are made unsigned to spare each look-up a test for negative ones.
"""

import numpy as np
from numpy import uint64

from playout.dp.enumeration.merging import CONTRAST, ENDING, MAX_FRAMES, REWARD, START, Merger
from playout.runtime.hints import prefetch
from playout.runtime.index import StateIndex, copy_words, same_words
from playout.runtime.jit import inlined, kernel
from playout.runtime.simulator import Actor
from playout.runtime.struct import Struct

BATCH = 128  # Outcomes are looked up together, so that their waits for memory overlap.


class Expander(Struct):
    """One thread's part of a round: it expands the states from `next_row` up to `stop`.

    `known` is shared and only read. A state that it lacks goes into this thread's `fresh`, and has the number
    `known.size` plus its row there until the round is merged. Only pairs that `actor` may take are listed,
    if `follows_policy` is set. While the tape watches for junctions, `merger` makes the runs.
    """

    next_row: int
    n_rows: int
    n_pairs: int
    n_successors: int
    count: int
    choice: int
    n_choices: int
    n_runs: int
    most_contrast: float

    def __init__(self, merger: Merger, actor: Actor, follows_policy: bool, known: StateIndex) -> None:
        width = known.keys.shape[1]
        super().__init__(
            sim=merger.sim,
            merger=merger,
            actor=actor,
            follows_policy=follows_policy,
            known=known,
            fresh=StateIndex(width),
            next_row=0,
            stop=0,
            n_runs=0,  # Besides the merger's.
            pause=0,  # The `n_runs` at which the kernel returns.
            # The work in hand.
            state=np.zeros(width, np.int64),
            choice=0,
            n_choices=0,
            runs=0,  # How many outcomes of the last pair have been begun, or 0 once it has had them all.
            is_merged=False,
            contrast=0.0,  # The last pair's expectation of the tape's `contrast` times the reward.
            most_contrast=0.0,
            # The batch of outcomes.
            count=0,
            next_states=np.zeros((BATCH, width), np.int64),
            outcome_probabilities=np.zeros(BATCH),
            pairs=np.zeros(BATCH, np.uint64),
            homes=np.zeros(BATCH, np.uint64),  # Each outcome's first slot in the hash table `known`.
            place=np.zeros(0, np.int32),  # By state: where it last stood among the successors.
            # The round's part of the table. `last_pair` is where a state's pairs end.
            n_rows=0,
            player=np.zeros(0, np.int8),
            last_pair=np.zeros(0, np.int64),
            n_pairs=0,
            action=np.zeros(1, np.int32),
            weight=np.zeros(1),
            reward=np.zeros(1),
            ending=np.zeros(1),
            length=np.zeros(1, np.int64),
            shared=np.zeros(1, np.int64),
            n_successors=0,
            successor=np.zeros(1024, np.int32),
            probability=np.zeros(1024),
        )

    def open_pair(self, action: int) -> None:
        """Begin the row of `action` in the current state."""
        pair = uint64(self.n_pairs)
        self.action[pair] = action
        self.reward[pair] = 0.0
        self.ending[pair] = 0.0
        self.length[pair] = 0
        self.n_pairs += 1
        self.runs = 1
        self.contrast = 0.0
        self.is_merged = self.sim.tape.watched_sites != 0
        self.sim.tape.rewind()

    @inlined
    def open_next_pair(self) -> bool:
        """Go on to the next action, or else the next state, unless there is none."""
        sim = self.sim
        known = self.known
        while True:
            if self.choice == self.n_choices:
                row = self.next_row
                if row >= min(self.stop, known.size + self.fresh.size):
                    return False
                copy_words(
                    self.state, known.keys[row] if row < known.size else self.fresh.keys[row - known.size]
                )
                sim.set_state(self.state)
                self.player[self.n_rows] = sim.player()
                if self.follows_policy:
                    self.actor.fill_probabilities(0)
                self.choice = 0
                self.n_choices = sim.list_allowed()
                self.next_row = row + 1
                self.n_rows += 1
            action = sim.choices[uint64(self.choice)]
            self.choice += 1
            weight = self.actor.probabilities[uint64(action)]
            self.weight[uint64(self.n_pairs)] = weight
            if weight > 0 or not self.follows_policy:
                self.open_pair(action)
                self.last_pair[uint64(self.n_rows - 1)] = self.n_pairs
                return True

    @inlined
    def put(self, count: int, pair: np.uint64, state: np.ndarray, p: float) -> None:
        """Put an outcome into the batch, which has `count` so far."""
        at = uint64(count)
        copy_words(self.next_states[at], state)
        self.outcome_probabilities[at] = p
        self.pairs[at] = pair
        self.homes[at] = self.known.home(state)
        prefetch(self.known.slots, np.int64(self.homes[at]))

    @inlined
    def put_merged(self, count: int) -> int:
        """Put as many of the last pair's merged outcomes into the batch as fit, and return the batch's new `count`."""
        merger = self.merger
        pair = uint64(self.n_pairs - 1)
        if self.runs == 1:
            merger.list_outcomes(self.state, self.action[pair])
            self.reward[pair] = merger.frame_sums[0, REWARD]
            self.ending[pair] = merger.frame_sums[0, ENDING]
            self.most_contrast = max(self.most_contrast, abs(merger.frame_sums[0, CONTRAST]))
        entry = self.runs - 1
        while count < BATCH and entry < merger.top:
            if merger.mass[entry] > 0:
                self.put(
                    count, pair, merger.states.keys[merger.target[entry] - MAX_FRAMES], merger.mass[entry]
                )
                count += 1
            entry += 1
        self.runs = entry + 1 if entry < merger.top else 0
        return count

    @inlined
    def fill_batch(self) -> None:
        """Run the model until the batch is full, the states run out, or it is time to pause."""
        sim = self.sim
        tape = sim.tape
        next_states = self.next_states
        outcome_probabilities = self.outcome_probabilities
        count = self.count
        left = self.pause - self.n_runs
        while count < BATCH and left > 0 and (self.runs > 0 or self.open_next_pair()):
            if self.is_merged:
                count = self.put_merged(count)
                continue
            pair = uint64(self.n_pairs - 1)
            action = self.action[pair]
            # The sums are kept in local variables while the model runs, which is faster.
            runs = self.runs
            contrast = self.contrast
            expected_reward = self.reward[pair]
            termination = self.ending[pair]
            while count < BATCH and left > 0 and runs > 0:
                left -= 1
                reward, done = 0.0, False
                if action == START:
                    sim.start()
                else:
                    sim.set_state(self.state)
                    reward, done = sim.step(action)
                p = tape.probability()
                last = uint64(count - 1)
                expected_reward += p * reward
                contrast += p * tape.contrast * reward
                if done:
                    termination += p
                elif count > 0 and self.pairs[last] == pair and same_words(sim.state, next_states[last]):
                    outcome_probabilities[last] += p
                elif p > 0:
                    self.put(count, pair, sim.state, p)
                    count += 1
                runs = runs + 1 if tape.advance() else 0
            self.reward[pair] = expected_reward
            self.ending[pair] = termination
            self.runs = runs
            self.contrast = contrast
            if runs == 0:
                self.most_contrast = max(self.most_contrast, abs(contrast))
        self.count = count
        self.n_runs = self.pause - left

    @inlined
    def add_batch(self) -> None:
        """Number the batch's states, and list each once among its pair's successors.

        The last of a full batch waits for the next, since its probability may still grow: so no sum depends on where
        a batch ends.
        """
        count = min(self.count, BATCH - 1)
        known = self.known
        next_states = self.next_states
        homes = self.homes
        places = self.place
        successor = self.successor
        probability = self.probability
        end = self.n_successors
        width = next_states.shape[1]
        for i in range(uint64(count)):
            row = known.slots[homes[i]] - 1
            prefetch(known.keys, row * width)
            prefetch(known.keys, (row + 1) * width - 1)
            prefetch(places, row)
        for i in range(uint64(count)):
            state = known.slots[known.probe(next_states[i], homes[i])] - 1
            if state < 0:
                state = known.size + self.fresh.add(next_states[i])
            pair = self.pairs[i]
            place = places[uint64(state)]
            if end - self.length[pair] <= place < end and successor[uint64(place)] == state:
                probability[uint64(place)] += self.outcome_probabilities[i]
            else:
                places[uint64(state)] = end
                successor[uint64(end)] = state
                probability[uint64(end)] = self.outcome_probabilities[i]
                self.length[pair] += 1
                end += 1
        self.n_successors = end
        self.count -= count
        copy_words(next_states[0], next_states[-1])
        self.outcome_probabilities[0] = self.outcome_probabilities[-1]
        self.pairs[0] = self.pairs[-1]
        homes[0] = homes[-1]


@kernel
def expand(expander: Expander) -> bool:
    """Expand states until a batch might not fit or it is time to pause, or else return True when none is left."""
    while min(expander.fresh.room(), len(expander.successor) - expander.n_successors) >= BATCH:
        expander.fill_batch()
        if expander.n_runs == expander.pause:
            return False
        if expander.count == 0:
            return True
        expander.add_batch()
    return False


@kernel
def share_probabilities(
    length: np.ndarray, probability: np.ndarray, shared: np.ndarray, seen: np.ndarray
) -> int:
    """Drop the rows of `probability` that repeat an earlier one, and return how many entries are left.

    A model's draws seldom depend on all of the state, so most do. `shared` gets where each row now begins, and
    `seen`, by a hash of a row, the last pair that had it.
    """
    begin = kept = uint64(0)
    for pair in range(len(length)):
        count = uint64(length[pair])
        row_hash = 0.0
        for i in range(count):
            p = probability[begin + i]
            probability[kept + i] = p
            row_hash += p * (i + 1.618)
        slot = uint64(row_hash * 2.0**38) % uint64(len(seen))
        other = uint64(seen[slot])
        same = other < uint64(pair) and length[other] == length[pair]
        if same:
            for i in range(count):
                same &= probability[uint64(shared[other]) + i] == probability[kept + i]
        shared[pair] = shared[other] if same else np.int64(kept)
        seen[slot] = pair
        begin += count
        kept = kept if same else kept + count
    return int(kept)


@kernel
def renumber(successor: np.ndarray, before: int, rows: np.ndarray) -> None:
    """Give the successors from `before` on, which were fresh, their `rows` among the known states."""
    for i in range(len(successor)):
        if successor[i] >= before:
            successor[i] = rows[uint64(successor[i] - before)]
