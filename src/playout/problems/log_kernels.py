"""Putting a log's rows in order."""

import numpy as np

from playout.engine.jit import routine


@routine
def survey(episode: np.ndarray, time: np.ndarray) -> tuple[np.ndarray, int, int]:
    """Where each episode begins, how often time jumps by more than 1, and the first row out of order or -1."""
    first, count, gaps = np.empty(len(episode) + 1, np.int64), 1, 0
    for row in range(1, len(episode)):
        if episode[row] > episode[row - 1]:
            first[count] = row
            count += 1
        elif episode[row] < episode[row - 1] or time[row] <= time[row - 1]:
            return first[:0], 0, row
        else:
            gaps += time[row] - time[row - 1] > 1
    first[0], first[count] = 0, len(episode)
    return first[: count + 1], gaps, -1


@routine
def episode_order(episode: np.ndarray, time: np.ndarray) -> np.ndarray:
    """The rows by episode, numbered from 0, and then by time: a counting sort, then one sort per episode."""
    place = np.zeros(episode.max() + 2, np.int64)
    for row in range(len(episode)):
        place[episode[row] + 1] += 1
    place = np.cumsum(place)
    order, times = np.empty(len(episode), np.int64), np.empty_like(time)
    for row in range(len(episode)):
        order[place[episode[row]]], times[place[episode[row]]] = row, time[row]
        place[episode[row]] += 1
    begin = 0
    for end in place[:-1]:
        gap = (end - begin) // 3 + 1
        while gap:  # Shell's sort: in place, and quick on the short episodes that most logs have.
            for i in range(begin + gap, end):
                row, moment, j = order[i], times[i], i
                while j - gap >= begin and times[j - gap] > moment:
                    order[j], times[j] = order[j - gap], times[j - gap]
                    j -= gap
                order[j], times[j] = row, moment
            gap = 0 if gap == 1 else gap * 4 // 9 | 1
        begin = end
    return order
