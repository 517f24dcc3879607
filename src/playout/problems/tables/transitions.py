"""The exact form of a problem, as the solvers read it."""

from typing import NamedTuple

import numpy as np

UNSHARED = np.empty(0, np.int64)


class Transitions(NamedTuple):
    """A sparse table with S states, P allowed state-action pairs and N successors.

    The pairs of state `s` are `first_pair[s]:first_pair[s + 1]`, at least one, by rising action. The
    successors of pair `p` are `first_successor[p]:first_successor[p + 1]`, distinct, in any order, each with
    a positive probability. Those probabilities and `ending[p]` sum to 1.

    Pairs of a table that `dp` lists for itself share their probabilities: those of pair `p` then begin at
    `shared[p]`. A `Table` never holds such transitions.
    """

    first_pair: np.ndarray  # int64 (S + 1,)
    action: np.ndarray  # int32 (P,): an index into the problem's actions.
    reward: np.ndarray  # float64 (P,): the expected reward, to the player who acts.
    ending: np.ndarray  # float64 (P,): the probability that the step ends the episode.
    first_successor: np.ndarray  # int64 (P + 1,)
    successor: np.ndarray  # int32 (N,)
    probability: np.ndarray  # float64 (N,), or fewer if shared.
    start: np.ndarray  # float64 (S,): the distribution of the first state.
    player: np.ndarray  # int8 (S,): who is to move; all 0 unless the problem is a game.
    shared: np.ndarray = UNSHARED  # int64 (P,), or empty.

    @property
    def n_states(self) -> int:
        return len(self.start)


def offsets(counts: np.ndarray) -> np.ndarray:
    """Where each of a run of segments begins, and where the last one ends."""
    first = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=first[1:])
    return first


def segments(first: np.ndarray, dtype: type = np.int64) -> np.ndarray:
    """The segment of each entry, from the segments' `offsets`."""
    return np.repeat(np.arange(len(first) - 1, dtype=dtype), np.diff(first))


def owners(table: Transitions) -> np.ndarray:
    """The state of each pair."""
    return segments(table.first_pair, np.int32)


def signs(table: Transitions) -> np.ndarray:
    """What turns player 0's value of each state into that of the player to move, and back."""
    return 1.0 - 2.0 * table.player


def absorbing(table: Transitions, free: np.ndarray) -> np.ndarray:
    """The states in which every pair stays put and is `free`, a mask: terminal in all but name."""
    first = table.first_successor
    found = free[table.first_pair[:-1]]
    if found.any():
        pairs = np.flatnonzero(free & (first[1:] - first[:-1] == 1))
        owner = np.searchsorted(table.first_pair, pairs, "right") - 1
        loops = owner[table.successor[first[pairs]] == owner]
        found = np.bincount(loops, minlength=table.n_states) == np.diff(table.first_pair)
    return found
