"""The search: runs of CMA-ES find good settings, and races decide among them and their neighbours.

Differences count as negligible when they are small beside the standard error of the final score. That needs no
knowledge of the rewards' scale.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import numpy as np

from playout.experiments.tuning.arena import Arena
from playout.experiments.tuning.rule import Draws
from playout.experiments.tuning.space import Setting
from playout.parallel.blas import one_blas_thread
from playout.stats.intervals import t_quantile

_FIRST_STEPS = 6000  # For each setting, in a first generation.
_EVOLVING_SHARE = 0.85  # Of the budget. The rest is kept for races.
_LOW_AGREEMENT = 0.5
_GROWTH = 1.25
_CALM_GENERATIONS = 3
_HEAT_LAPS = 2
_RACE_BLOCKS = 8
_RACE_CONFIDENCE = 0.99
_HEAT_SHARE = 0.1  # Of the budget, for each run's first generations.

# The scale of numbers without a range is a guess, so runs differ in how far from the start they look. In each heat
# the last run goes on from the best so far.
_HEATS = (1.0, 0.2, 0.04), (5.0, 0.1, 0.3), (0.5, 0.01, 1.0)


def search(arena: Arena, patience: int) -> tuple[Setting, bool]:
    """The best setting found, and whether the search settled: it ends after `patience` heats that gain nothing.

    A heat starts three runs, and finishes only the one that is ahead after some generations.
    """
    space = arena.space
    rng = np.random.default_rng(arena.seed)
    races = Races(arena)
    origin = np.zeros(space.width)
    best = space.decode(origin)
    fruitless = 0
    is_settled = False
    for heat in itertools.count():
        runs: list[Evolution] = []
        for number, spread in enumerate(_HEATS[heat % len(_HEATS)]):
            if heat and number == 2:
                run = Evolution(arena, space.encode(best), np.full(space.width, spread), heat, rng)
            else:
                anywhere = rng.uniform(-1.5, 1.5, space.width) if heat or number else origin
                start = np.where(space.is_bounded, anywhere, origin)
                run = Evolution(arena, start, np.where(space.is_bounded, 1.0, spread), heat, rng)
            run.advance(15 + space.width, min(arena.used + _HEAT_SHARE, _EVOLVING_SHARE))
            runs.append(run)
            if arena.used >= _EVOLVING_SHARE:
                break
        # A run that has ended has its result. Of the others, the leader may yet do better.
        if unfinished := {setting: run for run in runs if not run.has_ended for setting in run.finalists()}:
            leader = unfinished[races.winner(list(unfinished), _HEAT_LAPS)]
            leader.advance(math.inf, _EVOLVING_SHARE)
            runs = [run for run in runs if run.has_ended or run is leader]
        winner = races.climb(races.winner([best, *(setting for run in runs for setting in run.finalists())]))
        if races.is_gain(winner, best):
            fruitless = 0
            is_settled = all(run.has_ended for run in runs)
        else:
            fruitless += 1
            is_settled = is_settled or arena.used < _EVOLVING_SHARE
        best = winner
        if fruitless >= patience or arena.used >= _EVOLVING_SHARE:
            break
    return best, is_settled


class Evolution:
    """One run of CMA-ES (Hansen 2016).

    Each generation is scored on new random numbers, in two halves. While the halves disagree about the ranking, the
    samples grow. The run ends when the better half of a generation hardly differ.
    """

    def __init__(
        self, arena: Arena, start: np.ndarray, spreads: np.ndarray, heat: int, rng: np.random.Generator
    ) -> None:
        from cmaes import CMA

        self.arena = arena
        # Twice Hansen's default, for noise and plateaus; and larger at each restart (Auger and Hansen 2005).
        self.population = int((8 + 6 * math.log(len(start))) * min(1.5**heat, 4))
        seed = int(rng.integers(2**32))
        self.optimizer = CMA(
            start.copy(), 1.0, seed=seed, population_size=self.population, cov=np.diag(spreads**2)
        )
        self.steps = _FIRST_STEPS / math.sqrt(arena.cost)
        self.has_ended = False
        self._means = [start]
        self._leaders: list[Setting] = []
        self._calm = 0

    def advance(self, generations: float, until_used: float) -> None:
        """Go on until the run has so many generations, or this share of the budget is used. It has at least one."""
        while not self._leaders or (
            not self.has_ended and len(self._leaders) < generations and self.arena.used < until_used
        ):
            self._breed()

    def finalists(self) -> list[Setting]:
        """The last mean, the mean of the recent means, and the recent generations' leaders."""
        recent = np.mean(self._means[-1 - len(self._means) // 8 :], axis=0)
        return [*map(self.arena.space.decode, (self._means[-1], recent)), *self._leaders[-2:]]

    def _breed(self) -> None:
        arena = self.arena
        optimizer = self.optimizer
        generations = 30 + 8 * arena.space.width  # The budget should allow about so many.
        self.steps = min(
            self.steps, arena.full_steps, 1.5 * arena.affordable / (self.population * generations)
        )
        with one_blas_thread():
            points = [optimizer.ask() for _ in range(self.population)]
        settings = [arena.space.decode(point) for point in points]
        draws = arena.draws(2, self.steps)
        halves = arena.score(settings, draws)
        values = halves.mean(axis=1)
        with one_blas_thread():
            optimizer.tell(list(zip(points, _ranks(-values))))
            is_stuck = optimizer.should_stop()
        self._means.append(optimizer.mean.copy())
        self._leaders.append(settings[values.argmax()])

        better = np.sort(values)[self.population // 2 :]
        is_level = np.isinf(better[-1]) or better[-1] - better[0] <= _negligible(arena, halves, draws)
        is_narrow = len({*settings}) <= self.population // 3
        self._calm = self._calm + 1 if is_level or is_narrow else 0
        self.has_ended = is_stuck or self._calm == _CALM_GENERATIONS
        if _agreement(halves) < _LOW_AGREEMENT:
            self.steps *= _GROWTH


def _ranks(values: np.ndarray) -> np.ndarray:
    """Equal values share a rank."""
    return np.searchsorted(np.sort(values), values).astype(float)


def _agreement(halves: np.ndarray) -> float:
    """Spearman's correlation between the two halves' rankings."""
    first, second = _ranks(halves[:, 0]), _ranks(halves[:, 1])
    return float(np.corrcoef(first, second)[0, 1]) if first.any() and second.any() else 1.0


def _negligible(arena: Arena, blocks: np.ndarray, draws: Draws) -> float:
    """About the standard error that the best of these settings would have in a full scoring."""
    best = blocks[blocks.mean(axis=1).argmax()]
    if np.isinf(best[0]):
        return 0.0
    error = best.std(ddof=1) * math.sqrt(arena.steps_in(draws) / draws.blocks / arena.full_steps)
    return max(float(error), 1e-9 * abs(best.mean()))


class Races:
    """Picks the best of several settings by playing on until each is seen to be no better than the leader.

    This is racing (Maron and Moore 1994) with paired t-tests. Each lap is twice as long as the one before. All races
    share their laps, so no setting plays one twice.
    """

    def __init__(self, arena: Arena) -> None:
        self.arena = arena
        self._laps: list[Draws] = []
        self._means: dict[Setting, list[np.ndarray]] = {}

    def climb(self, best: Setting) -> Setting:
        """Move to the best neighbour, in whole numbers and choices, for as long as there is a better one."""
        visited = set()
        while best not in visited and self.arena.used < 1:
            visited.add(best)
            best = self.winner([best, *self.arena.space.neighbors(best)])
        return best

    def winner(self, settings: Sequence[Setting], most_laps: int = 64) -> Setting:
        """The best of the settings; of equals, the first."""
        arena = self.arena
        field = list(dict.fromkeys(settings))
        for lap in range(most_laps):
            field = [setting for setting in field if setting not in arena.failures] or field[:1]
            if len(field) == 1 or not self._run(field, lap):
                break
            field = [setting for setting in field if setting not in arena.failures] or field[:1]
            field.sort(key=lambda setting: -self._mean(setting, lap + 1))
            leader, *others = field
            field = [leader]
            for other in others:
                gain, doubt, negligible = self._gain(other, leader, lap + 1)
                if gain + doubt > negligible / 4:
                    field.append(other)
        return field[0]

    def is_gain(self, new: Setting, old: Setting) -> bool:
        """Whether `new` is better than `old` by more than a negligible amount."""
        if new == old or new in self.arena.failures or old in self.arena.failures:
            return new not in self.arena.failures and new != old
        laps = min(len(self._means.get(setting, ())) for setting in (new, old))
        if not laps:
            return True
        gain, _, negligible = self._gain(new, old, laps)
        return gain > negligible

    def _run(self, field: Sequence[Setting], lap: int) -> bool:
        """Play this lap with those that have not yet, unless it is too long or the budget does not allow it."""
        arena = self.arena
        if lap == len(self._laps):
            first = min(8 * _FIRST_STEPS / math.sqrt(arena.cost), arena.affordable / 500)
            steps = 2 * arena.steps_in(self._laps[-1]) if lap else first
            self._laps.append(arena.draws(_RACE_BLOCKS, steps))
        draws = self._laps[lap]
        steps = arena.steps_in(draws)
        missing = [setting for setting in field if len(self._means.setdefault(setting, [])) <= lap]
        if not missing:
            return True
        if lap and (
            steps > arena.full_steps / 2 or steps * len(missing) > (1 - arena.used) * arena.affordable
        ):
            return False
        for setting, means in zip(missing, arena.score(missing, draws)):
            self._means[setting].append(means)
        return True

    def _weights(self, laps: int) -> np.ndarray:
        return np.repeat([draws.size for draws in self._laps[:laps]], _RACE_BLOCKS)

    def _mean(self, setting: Setting, laps: int) -> float:
        return float(np.average(np.concatenate(self._means[setting][:laps]), weights=self._weights(laps)))

    def _gain(self, ours: Setting, theirs: Setting, laps: int) -> tuple[float, float, float]:
        """How much more `ours` earned in the first laps, that figure's half-width, and what is negligible."""
        weights = self._weights(laps)
        gaps = np.concatenate(self._means[ours][:laps]) - np.concatenate(self._means[theirs][:laps])
        gain = float(np.average(gaps, weights=weights))
        error = math.sqrt(np.average((gaps - gain) ** 2, weights=weights) / (len(gaps) - 1))
        negligible = _negligible(self.arena, self._means[theirs][laps - 1][None], self._laps[laps - 1])
        return gain, t_quantile(_RACE_CONFIDENCE, len(gaps) - 1) * error, negligible
