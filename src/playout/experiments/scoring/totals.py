"""Scoring by the total reward of independent episodes."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from playout.errors import PlayoutError
from playout.experiments.scoring.episodes import GROUP, sheet_dtype
from playout.stats.intervals import Moments
from playout.util.progress import progress

if TYPE_CHECKING:
    from playout.experiments.scoring.runner import EpisodeRunner

DEFAULT_EPISODES = 100_000
DEFAULT_STEPS = 10_000_000
FEWEST_EPISODES = 30
_GROUPS_PER_DOUBLING = 512


@dataclass(frozen=True)
class Totals:
    """The returns of episodes 0, 1, 2 and so on, in groups. Every scoring groups them alike, so any two pair."""

    groups: np.ndarray
    error_allowance: float
    """A bound on what the negligible rest of discounted episodes adds."""

    unit = "episodes"
    notes = ()
    is_settled = True

    @property
    def means(self) -> np.ndarray:
        return self.groups["origin"] + self.groups["power_sums"][:, 0] / self.groups["size"]

    @property
    def moments(self) -> Moments:
        sizes = self.groups["size"]
        first, second, third = self.groups["power_sums"].T
        gap = first / sizes
        with np.errstate(over="ignore", invalid="ignore"):
            squares = second - first * gap
            cubes = third - 3 * second * gap + 2 * first * gap**2
        return Moments.pooled(sizes, self.means, squares, cubes)

    @property
    def extremes(self) -> tuple[float, float]:
        return float(self.groups["lowest"].min()), float(self.groups["highest"].max())

    @property
    def heavy_tails(self) -> tuple[bool, bool]:
        """Whether the lowest returns, and the highest, spread too far for a variance to describe them."""
        middle = np.median(self.means[:_GROUPS_PER_DOUBLING])  # These groups are single episodes.
        return _is_heavy(middle - self.groups["lowest"]), _is_heavy(self.groups["highest"] - middle)

    @property
    def truncated(self) -> float:
        return float(self.groups["truncated"].sum() / self.groups["size"].sum())


def _is_heavy(distances: np.ndarray) -> bool:
    """Whether the largest distances follow a power law whose index is well below 2.

    Under an index of 2, a distance that is four times as rare is twice as great. The ratios are as in Hill's estimate
    (1975). Asking it of each of them rules out a single large prize, and Pickands's ratio of gaps (1975) rules out a
    light tail that few episodes reach.
    """
    if len(distances) < 1000:
        return False
    ranked = np.sort(distances)[[-4, -16, -64, -256]]
    if ranked[-1] <= 0:
        return False
    ratios = ranked[:-1] / ranked[1:]
    gaps = -np.diff(ranked)
    return bool(ratios.min() > 1.3 and ratios.prod() > 2.2**3 and gaps[1] > 1.7 * gaps[2])


def play_totals(runner: EpisodeRunner, episodes: int | None, steps: int | None) -> Totals:
    """Play `episodes`, or whole episodes for about `steps`, whichever is less."""
    contest = runner.contest
    fewest = 2
    if episodes is None and steps is None:
        episodes = max(int(DEFAULT_EPISODES / contest.cost), 1000)
        fewest = FEWEST_EPISODES
        steps = max(int(DEFAULT_STEPS / contest.cost), 1)
    most = episodes or 1 << 61
    groups = np.zeros(0, sheet_dtype(GROUP, contest.task.metric_names))
    # The first stage is short wherever the length of an episode decides what follows.
    if steps:
        goal = min(fewest, most)
    elif most < 10_000:
        goal = most
    else:
        goal = _GROUPS_PER_DOUBLING
    with progress("Evaluating", 1.0) as update:

        def report(sheet: np.ndarray) -> None:
            update(max(sheet["played"].sum() / most, sheet["steps"].sum() / (steps or math.inf)))

        while (played := int(groups["size"].sum())) < goal:
            length = groups["steps"].sum() / played if played else 1.0
            known = len(groups)
            groups = np.append(groups, _groups(played, goal, most, groups.dtype))
            runner.fill(
                groups[known:], functools.partial(report, groups), min(length * most, steps or math.inf)
            )
            # A few episodes say little of the rest's length, so approach a budget of steps in stages.
            count = int(groups["size"].sum())
            taken = int(groups["steps"].sum())
            goal = most if steps is None else min(math.ceil(count * min(steps / taken, 16 + played)), most)
            if contest.opponent is not None and count < goal < most:
                goal += goal % 2  # The policy plays each side equally often.
    if not np.isfinite(groups["power_sums"][:, 0]).all():
        raise PlayoutError("An episode's total reward is too large for a float. Scale the rewards down.")
    return Totals(groups, float(groups["remainder"].max()))


def _groups(first: int, goal: int, most: int, dtype: np.dtype) -> np.ndarray:
    """Empty groups from episode `first` to at least `goal`, but not past `most`. They grow as they go."""
    edges: list[Any] = [first]
    while edges[-1] < goal:
        size = 1 << max((edges[-1] // _GROUPS_PER_DOUBLING).bit_length() - 1, 0)
        edges += range(edges[-1] + size, min(goal, 2 * size * _GROUPS_PER_DOUBLING) + size, size)
    groups = np.zeros(len(edges) - 1, dtype)
    groups["first"], groups["size"] = edges[:-1], np.diff(np.minimum(edges, most))
    return groups
