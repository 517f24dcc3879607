"""Putting a log's rows in order."""

import numpy as np

from playout.runtime.jit import routine


@routine
def episode_starts(episode: np.ndarray) -> np.ndarray:
    """The row at which each episode begins, and the number of rows; empty unless the episodes are in order."""
    first, count = np.empty(len(episode) + 1, np.int64), 1
    for row in range(1, len(episode)):
        if episode[row] > episode[row - 1]:
            first[count] = row
            count += 1
        elif episode[row] < episode[row - 1]:
            return first[:0]
    first[0], first[count] = 0, len(episode)
    return first[: count + 1]


@routine
def survey(first: np.ndarray, time: np.ndarray) -> tuple[int, int]:
    """How often time jumps by more than 1 within an episode, and the first row where it fails to advance, or -1."""
    gaps = 0
    for episode in range(len(first) - 1):
        for row in range(first[episode] + 1, first[episode + 1]):
            now, before = time[np.uint64(row)], time[np.uint64(row - 1)]
            if now <= before:
                return 0, row
            gaps += now - before > 1
    return gaps, -1


@routine
def episode_order(
    episode: np.ndarray, time: np.ndarray, first: np.ndarray, order: np.ndarray, times: np.ndarray
) -> None:
    """Fill `order` with the rows by episode and then by time, and `times` with theirs: a counting sort first."""
    place = first.astype(np.uint32)
    for row in range(len(episode)):
        at = place[np.uint64(episode[row])]
        order[at], times[at], place[np.uint64(episode[row])] = row, time[row], at + 1
    for own in range(len(first) - 1):
        begin, end = first[own], first[own + 1]
        gap = (end - begin) // 3 + 1
        while gap:  # Shell's sort: in place, and quick on the short episodes that most logs have.
            for i in range(begin + gap, end):
                row, moment, j = order[i], times[i], i
                while j - gap >= begin and times[j - gap] > moment:
                    order[j], times[j] = order[j - gap], times[j - gap]
                    j -= gap
                order[j], times[j] = row, moment
            gap = 0 if gap == 1 else gap * 4 // 9 | 1
