"""Estimates that lean on a tabular model of the log: fitted Q, and doubly robust (Jiang & Li, 2016)."""

from typing import NamedTuple

import numpy as np

from playout.offline.importance_sampling import rows_of
from playout.offline.support import Support
from playout.problems.log import ENDED, UNKNOWN, Log
from playout.runtime.jit import routine
from playout.stats.importance import ONE, as_float, times_ratio

WHOLE = 2
"""Three models are fitted side by side: one to each half of the episodes (0 and 1), and one to all."""


class Counts(NamedTuple):
    """What the log shows of each pair. The last axis is the model."""

    visits: np.ndarray  # (P, 3)
    reward: np.ndarray  # (P, 3): summed.
    followed: np.ndarray  # (P, 3): the visits of which the log says what came next.
    first_move: np.ndarray  # (P + 1,)
    successor: np.ndarray  # (N,)
    moves: np.ndarray  # (N, 2): how often each half saw that successor.


def fitted_estimates(
    log: Log, support: Support, target: np.ndarray, behavior: np.ndarray, discounts: np.ndarray
) -> dict[str, float]:
    """The two estimates. Fitted Q is left out if it would take far longer than reading the log did."""
    pairs, rows = support.pairs, len(log.reward)
    n_pairs, n_states = len(pairs.state), len(support.untried)
    half = (np.bitwise_count(np.arange(log.n_episodes)) & 1).astype(np.int8)  # Balanced, and never periodic.
    endings = log.endings() if support.state is log.state else np.minimum(log.endings(), ENDED)
    columns = log.first, half, pairs.of_row, support.state, log.reward
    counts = Counts(*_counted(*columns, endings, np.cumsum(pairs.visits), n_states))

    # An action that the log never tries in a state is taken to be as good as the log's average there.
    policy = support.target + support.untried[pairs.state] * pairs.frequencies()
    affordable = min(
        (rows + 3_000_000) // n_pairs, (30 * rows + 50_000_000) // (n_pairs + len(counts.successor))
    )
    # Short of the longest episode, sweeps serve only if the values settle, so they get less memory.
    sweeps = log.longest if log.longest <= affordable else max(min(affordable, 30 + 3_000_000 // n_pairs), 1)
    discount = discounts[1] if log.longest > 1 else 1.0
    q, v, settled = _induction(counts, pairs.state, policy, n_states, discount, sweeps)
    robust = _doubly_robust(*columns, target, behavior, discounts, q, v)
    fitted = {"fitted-q": float(v[-1, support.state[log.first[:-1]], WHOLE].mean())}
    return (fitted if settled or sweeps == log.longest else {}) | {"doubly-robust": robust}


@routine
def _counted(
    first: np.ndarray,
    half: np.ndarray,
    pair: np.ndarray,
    state: np.ndarray,
    reward: np.ndarray,
    endings: np.ndarray,
    ends: np.ndarray,
    n_states: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The fields of `Counts`, by a counting sort in which pair `p` has the places up to `ends[p]`."""
    visits, rewards, followed = np.zeros((len(ends), 3)), np.zeros((len(ends), 3)), np.zeros((len(ends), 3))
    place, listed = ends.copy(), np.empty(len(pair), np.int32)  # Twice the successor, plus the half.
    for episode in range(len(half)):
        side, end = np.uint8(half[episode]), np.uint64(first[episode + 1])
        for row in range(np.uint64(first[episode]), end):
            own, following = np.uint64(pair[row]), row + np.uint64(1)
            rewards[own, side] += reward[row]
            place[own] -= 1
            listed[np.uint64(place[own])] = (
                2 * (state[following] if following < end else endings[episode]) + side
            )

    first_move, tallies = np.zeros(len(ends) + 1, np.int64), np.zeros(2 * (n_states - UNKNOWN), np.uint32)
    successors, moves = np.empty(len(listed), np.uint32), np.empty((len(listed), 2), np.uint32)
    written = 0
    for p in range(len(ends)):
        entries = listed[place[p] : ends[p]]
        for entry in entries:
            tallies[np.uint64(entry - 2 * UNKNOWN)] += 1
        left = len(entries)
        for entry in entries:  # Each successor is taken out of the tallies when it is first met.
            after, at = entry >> 1, np.uint64((entry & ~1) - 2 * UNKNOWN)
            times = tallies[at], tallies[at + np.uint64(1)]
            if times[0] or times[1]:
                tallies[at] = tallies[at + np.uint64(1)] = 0
                for model in range(2):
                    visits[p, model] += times[model]
                    followed[p, model] += times[model] * (after != UNKNOWN)
                if after >= 0:
                    successors[written], moves[written, 0], moves[written, 1] = after, times[0], times[1]
                    written += 1
                left -= times[0] + times[1]
                if not left:
                    break
        first_move[p + 1] = written
        for table in visits, rewards, followed:
            table[p, WHOLE] = table[p, 0] + table[p, 1]
    return visits, rewards, followed, first_move, successors[:written], moves[:written]


@routine
def _induction(
    counts: Counts, state: np.ndarray, policy: np.ndarray, n_states: int, discount: float, sweeps: int
) -> tuple[np.ndarray, np.ndarray, bool]:
    """`q[k]` and `v[k]` with `k` steps to go, up to `sweeps` or until they settle, and whether they did."""
    q, v = np.zeros((sweeps + 1, len(state), 3)), np.zeros((sweeps + 1, n_states, 3))
    for k in range(1, sweeps + 1):
        totals, seen, before = np.zeros((n_states + 1, 3)), np.zeros((n_states + 1, 3)), v[k - 1]
        for p in range(len(state)):
            one = other = both = 0.0
            for move in range(np.uint64(counts.first_move[p]), np.uint64(counts.first_move[p + 1])):
                after, times, other_times = (
                    counts.successor[move],
                    counts.moves[move, 0],
                    counts.moves[move, 1],
                )
                one += times * before[after, 0]
                other += other_times * before[after, 1]
                both += (times + other_times) * before[after, WHOLE]
            for model, future in enumerate((one, other, both)):
                visits, followed = counts.visits[p, model], counts.followed[p, model]
                q[k, p, model] = counts.reward[p, model] / max(visits, 1) + discount * future / max(
                    followed, 1
                )
                for group in state[p], n_states:
                    totals[group, model] += visits * q[k, p, model]
                    seen[group, model] += visits
        change = largest = 0.0
        for p in range(len(state)):
            for model in range(3):
                if counts.visits[p, model] == 0:  # This half never saw the pair: use the nearest average.
                    group = state[p] if seen[state[p], model] else n_states
                    q[k, p, model] = totals[group, model] / max(seen[group, model], 1)
                v[k, state[p], model] += policy[p] * q[k, p, model]
                change = max(change, abs(q[k, p, model] - q[k - 1, p, model]))
                largest = max(largest, abs(q[k, p, model]))
        if change <= 1e-12 * largest:
            return q[: k + 1], v[: k + 1], True
    return q, v, False


@routine
def _doubly_robust(
    first: np.ndarray,
    half: np.ndarray,
    pair: np.ndarray,
    state: np.ndarray,
    reward: np.ndarray,
    target: np.ndarray,
    behavior: np.ndarray,
    discounts: np.ndarray,
    q: np.ndarray,
    v: np.ndarray,
) -> float:
    """The mean of v(s) + ratio * (r - q(s, a)) along each episode, with the other half's q and v."""
    total, each = 0.0, 1 / len(half)
    for episode in range(len(half)):
        weight, model = ONE, np.uint8(1 - half[episode])
        for t, row in enumerate(rows_of(first, episode)):
            k = np.uint64(min(len(discounts) - t, len(q) - 1))
            expected = as_float(weight) * each * v[k, np.uint64(state[row]), model]
            weight = times_ratio(weight, target[row], behavior[row])
            surprise = as_float(weight) * each * (reward[row] - q[k, np.uint64(pair[row]), model])
            total += discounts[t] * (expected + surprise)
    return total
