"""Fitted Q evaluation (Le and others 2019), which for a table is backward induction on the log's counts."""

from typing import NamedTuple

import numpy as np

from playout.offline.support import Support
from playout.problems.log import ENDED, UNKNOWN, Log
from playout.runtime.jit import routine

WHOLE = 2
"""Three models are fitted side by side: one to each half of the episodes (0 and 1), and this one to all."""


class FittedQ(NamedTuple):
    """The target policy's values. The first axis is the number of steps to go, and the last is the model."""

    q: np.ndarray
    v: np.ndarray
    half: np.ndarray
    """Which half each episode is in."""
    is_complete: bool
    """Whether the sweeps covered the longest episode, or converged."""


class Counts(NamedTuple):
    """What the log shows of its P state-action pairs and N distinct transitions. The last axis is the model."""

    visits: np.ndarray  # (P, 3)
    reward: np.ndarray  # (P, 3): summed.
    followed: np.ndarray  # (P, 3): the visits of which the log says what came next.
    first_transition: np.ndarray  # (P + 1,)
    successor: np.ndarray  # (N,)
    transitions: np.ndarray  # (N, 2): how often each half saw that successor.


def fit_q(log: Log, support: Support, discount: float) -> FittedQ:
    """Evaluate the target policy in the models that are counted from the log."""
    pairs = support.pairs
    n_states = len(support.untried)
    half = (np.bitwise_count(np.arange(log.n_episodes)) & 1).astype(np.int8)  # Balanced, and never periodic.
    endings = log.endings() if support.state is log.state else np.minimum(log.endings(), ENDED)
    counts = _count(
        log.first, half, pairs.of_row, support.state, log.reward, endings, np.cumsum(pairs.visits), n_states
    )
    # An action that the log never tries in a state is taken to be as good as the log's average there.
    policy = support.target + support.untried[pairs.state] * pairs.frequencies()
    sweeps = _affordable_sweeps(log, counts)
    q, v, has_converged = _backward_induction(counts, pairs.state, policy, n_states, discount, sweeps)
    return FittedQ(q, v, half, has_converged or sweeps == log.longest)


def start_value(fit: FittedQ, log: Log, support: Support) -> float:
    """The fitted Q estimate: the mean of v over the episodes' first states."""
    return float(fit.v[-1, support.state[log.first[:-1]], WHOLE].mean())


def _affordable_sweeps(log: Log, counts: Counts) -> int:
    """One sweep for each step of the longest episode, unless that costs far more than reading the log did."""
    rows = len(log.reward)
    n_pairs = len(counts.visits)
    by_memory = (rows + 3_000_000) // n_pairs
    by_time = (30 * rows + 50_000_000) // (n_pairs + len(counts.successor))
    if log.longest <= min(by_memory, by_time):
        return log.longest
    # Short of the longest episode, sweeps serve only if the values converge, so they get less memory.
    return max(min(by_memory, by_time, 30 + 3_000_000 // n_pairs), 1)


@routine
def _backward_induction(
    counts: Counts, state: np.ndarray, policy: np.ndarray, n_states: int, discount: float, sweeps: int
) -> tuple[np.ndarray, np.ndarray, bool]:
    """`q[k]` and `v[k]` with `k` steps to go, up to `sweeps` or until they converge, and whether they did."""
    q = np.zeros((sweeps + 1, len(state), 3))
    v = np.zeros((sweeps + 1, n_states, 3))
    for k in range(1, sweeps + 1):
        # The sums of q and of visits for each state, and in the last row for all states.
        totals, seen = np.zeros((n_states + 1, 3)), np.zeros((n_states + 1, 3))
        next_v = v[k - 1]
        for p in range(len(state)):
            first_half = second_half = whole = 0.0
            for i in range(np.uint64(counts.first_transition[p]), np.uint64(counts.first_transition[p + 1])):
                successor = counts.successor[i]
                in_first, in_second = counts.transitions[i, 0], counts.transitions[i, 1]
                first_half += in_first * next_v[successor, 0]
                second_half += in_second * next_v[successor, 1]
                whole += (in_first + in_second) * next_v[successor, WHOLE]
            for model, future in enumerate((first_half, second_half, whole)):
                visits = counts.visits[p, model]
                mean_reward = counts.reward[p, model] / max(visits, 1)
                q[k, p, model] = mean_reward + discount * future / max(counts.followed[p, model], 1)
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
def _count(
    first: np.ndarray,
    half: np.ndarray,
    pair: np.ndarray,
    state: np.ndarray,
    reward: np.ndarray,
    endings: np.ndarray,
    ends: np.ndarray,
    n_states: int,
) -> Counts:
    """Count each pair's transitions, after a counting sort in which pair `p` has the places up to `ends[p]`."""
    n_pairs = len(ends)
    visits, rewards, followed = np.zeros((n_pairs, 3)), np.zeros((n_pairs, 3)), np.zeros((n_pairs, 3))
    place = ends.copy()
    codes = np.empty(len(pair), np.int32)  # For each row: twice its successor, plus its half.
    for episode in range(len(half)):
        side = np.uint8(half[episode])
        end = np.uint64(first[episode + 1])
        for row in range(np.uint64(first[episode]), end):
            own = np.uint64(pair[row])
            next_row = row + np.uint64(1)
            rewards[own, side] += reward[row]
            place[own] -= 1
            next_state = state[next_row] if next_row < end else endings[episode]
            codes[np.uint64(place[own])] = 2 * next_state + side

    tallies = np.zeros(2 * (n_states - UNKNOWN), np.uint32)
    first_transition = np.zeros(n_pairs + 1, np.int64)
    successors = np.empty(len(codes), np.uint32)
    transitions = np.empty((len(codes), 2), np.uint32)
    written = 0
    for p in range(n_pairs):
        own_codes = codes[place[p] : ends[p]]
        for code in own_codes:
            tallies[np.uint64(code - 2 * UNKNOWN)] += 1
        left = len(own_codes)
        for code in own_codes:  # Each successor is taken out of the tallies when it is first met.
            successor = code >> 1
            at = np.uint64((code & ~1) - 2 * UNKNOWN)
            times = tallies[at], tallies[at + np.uint64(1)]
            if times[0] or times[1]:
                tallies[at] = tallies[at + np.uint64(1)] = 0
                for model in range(2):
                    visits[p, model] += times[model]
                    followed[p, model] += times[model] * (successor != UNKNOWN)
                if successor >= 0:
                    successors[written] = successor
                    transitions[written, 0], transitions[written, 1] = times
                    written += 1
                left -= times[0] + times[1]
                if not left:
                    break
        first_transition[p + 1] = written
        for table in visits, rewards, followed:
            table[p, WHOLE] = table[p, 0] + table[p, 1]
    return Counts(visits, rewards, followed, first_transition, successors[:written], transitions[:written])
