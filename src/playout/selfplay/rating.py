"""How strong the network is at a game. Its results against itself say nothing, so it plays matches as it learns."""

import math
from typing import Any

import numpy as np

from playout.mcts.searcher import sign_of
from playout.networks.guide import Guide
from playout.parallel import run
from playout.problems.episode import Episode
from playout.runtime.jit import kernel
from playout.runtime.random import MODEL, Random
from playout.runtime.simulator import Actor
from playout.training.curve import Curve

GAMES = 400
PYTHON_GAMES = 30
OUTGROWN = 0.7  # A network that takes this share of the points becomes the yardstick.

_OPENING_STREAM = 6
_COLUMNS = "step", "episode", "return", "length", "rating"


class Ratings(Curve):
    """A game's learning curve: a row for each time that the network was rated. The sums are those of self-play."""

    def __init__(self) -> None:
        super().__init__()
        self.rows = np.empty((0, len(_COLUMNS)))

    def columns(self, average: bool) -> dict[str, np.ndarray]:
        columns = dict(zip(_COLUMNS, self.rows.T.copy()))
        return columns | {name: columns[name].astype(np.int64) for name in ("step", "episode")}

    def recent(self, average: bool) -> None:
        return None

    @property
    def latest(self) -> float:
        return float(self.rows[-1, -1]) if len(self.rows) else 0.0


class Referee:
    """Rates a network on Elo's scale, on which random play has 0, by matches against an earlier one: the yardstick.

    The two guides observe one simulator, on which `random` acts too. Each plays alone, without search.
    """

    def __init__(self, guide: Guide, yardstick: Guide, random: Actor, episode: Episode, opening: int) -> None:
        self.guide = guide
        self.yardstick = yardstick
        self.random = random
        self.episode = episode
        self.opening = opening
        self.is_python = random.sim.is_python or guide.reading.entry.is_python
        self.has_yardstick = False
        self.yardstick_rating = 0.0

    def rate(self, seed: int) -> tuple[float, float, float]:
        """The guide's mean return and game length against random play, and its rating."""
        against_random = self._match(self.random, 0, seed)
        results = self._match(
            self.yardstick.actor() if self.has_yardstick else self.random, self.opening, seed
        )
        points = (np.sum(1 + np.sign(results[:, 0])) / 2 + 0.5) / (len(results) + 1)
        rating = self.yardstick_rating + 400 * math.log10(points / (1 - points))
        if points >= OUTGROWN:
            self.yardstick.mlp.online[:] = self.guide.mlp.online
            self.has_yardstick = True
            self.yardstick_rating = rating
        return *against_random.mean(axis=0), rating  # type: ignore[return-value]

    def _match(self, opponent: Actor, opening: int, seed: int) -> np.ndarray:
        games = PYTHON_GAMES if self.is_python else GAMES
        results = np.zeros((games if opening else games // 2, 2))
        arguments: Any = self.guide.actor(), opponent, self.episode, Random(0), opening, seed, results
        run(_play_match, *arguments, here=self.is_python)
        return results


@kernel
def _play_match(
    actor: Actor, opponent: Actor, episode: Episode, rng: Random, opening: int, seed: int, results: np.ndarray
) -> None:
    """Fill each row with the actor's return and a game's length. Each opening is played from both sides."""
    sim = actor.sim
    for game in range(len(results)):
        sim.rng.restart(seed, MODEL, game // 2)
        rng.restart(seed, _OPENING_STREAM, game // 2)
        opponent.begin(seed, game)
        episode.start(sim)
        while episode.under_way:
            sign = sign_of(sim) * (1 - 2 * (game % 2))
            if episode.step < opening:
                action = sim.random_action(rng)
            else:
                action = actor.act(episode.step) if sign > 0 else opponent.act(episode.step)
            episode.take_signed(sim, action, 1.0 * sign)
        results[game, 0] = episode.total
        results[game, 1] = episode.step
