"""`po.SelfPlay`: its options, and the run, which goes in rounds.

In a round, a stretch of moves is played on each of several boards, while the network is trained on the positions of
earlier rounds. No part of a round reads what another part writes, so any number of threads gives the same result.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from playout.errors import PlayoutError
from playout.mcts.settings import NEGLIGIBLE, BoundSettings, Settings, guide_discount
from playout.networks.architecture import Architecture
from playout.networks.features import feature_function
from playout.networks.flags import FlagEncoder, flags_for
from playout.networks.guide import Guide, GuidePolicy
from playout.networks.policy import NetworkQ
from playout.parallel import run_together, stop_if_interrupted, thread_count
from playout.problems.episode import Episode
from playout.problems.identity.description import function_digest
from playout.problems.objective import steps_until
from playout.problems.task import Task
from playout.selfplay.playing import Board, Player
from playout.selfplay.rating import Ratings, Referee
from playout.selfplay.replay import Positions
from playout.selfplay.survey import Survey, survey
from playout.selfplay.training import BATCH, Trainer
from playout.training.clock import Clock
from playout.training.learner import Learner, Method
from playout.training.snapshot import Fields, read_fields, restore_fields
from playout.util.options import real, whole

# A round's boards, and the moves on each.
_BOARDS, _STRETCH = 16, 128
_PYTHON_BOARDS, _PYTHON_STRETCH = 2, 32

_TREE_BYTES = 2**26
_LONGEST_OPENING = 10
_LONGEST_MATCH_OPENING = 4
_LONGEST_EPISODE = 10_000  # Where one player's episode is truncated, if nothing else says.
_GAME_LIMIT = 5  # A game is given up after this many times the length of the longest random one.
_SHORT_EPISODE = 30  # In a longer episode, about this many moves explore.
_FADING = 0.03  # What a value loses for each step, once a tenth of the games are given up.
_RATINGS = 20  # How many times a run rates the network, at most.
_ROUNDS_PER_RATING = 4  # At least.

# The guide's scale is a multiple of the typical gap between the two best actions, within limits set by its unit.
_SCALE_PER_GAP = 10.0
_LEAST_SCALE = 0.1
_RENEWAL = 0.1  # The weight of a round in the moving averages of these statistics.


@dataclasses.dataclass(frozen=True, kw_only=True)
class SelfPlay(Method):
    """Learn a network that guides `MCTS`, from games that the search plays against itself (Silver and others 2018).

    It takes any model that search takes, with one player or two. A step of its budget is one searched move.

    Parameters
    ----------
    hidden : tuple of int, default (384, 64)
        The sizes of the network's hidden layers.
    simulations : int, default 24
        The simulations for each move of self-play.
    learning_rate : float, default 0.003
        Adam's step size. It falls evenly to almost 0 over the last two thirds of the budget.
    replays : float, default 3
        How many times each position is learned from, on average.

    Raises
    ------
    PlayoutError
        If an option is out of range. `learn` also refuses an environment whose state cannot be set.

    See Also
    --------
    MCTS : The search, which takes the run's policy as its `guide`.

    Examples
    --------
    >>> import playout as po
    >>> run = po.learn("tic-tac-toe", po.SelfPlay(), steps=20_000, seed=0)
    >>> player = po.MCTS("tic-tac-toe", simulations=100, guide=run.policy)
    >>> po.evaluate("tic-tac-toe", player, opponent="random", episodes=100, seed=0).mean > 0.8
    True
    """

    name = "self-play"

    hidden: tuple[int, ...] = (384, 64)
    simulations: int = 24
    learning_rate: float = 3e-3
    replays: float = 3.0

    def __post_init__(self) -> None:
        layers = self.hidden if isinstance(self.hidden, tuple | list) else [self.hidden]
        if not layers:
            raise PlayoutError("hidden must give the size of at least one layer.")
        checked = {
            "hidden": tuple(whole("each hidden layer's size", size) for size in layers),
            "simulations": whole("simulations", self.simulations, 2),
            "learning_rate": real("learning_rate", self.learning_rate, 0, 1, strict=True),
            "replays": real("replays", self.replays, 0, 1000, strict=True),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    def default_steps(self, task: Task) -> int:
        return 10_000 if task.is_python else 1_000_000

    def learner(self, task: Task, clock: Clock, seed: int) -> Learner:
        if not task.can_set_state:
            raise PlayoutError(
                f"Self-play searches from each state, and the states of {task.name} cannot be set. "
                "Write it as a po.Model, or use po.DQN."
            )
        return SelfPlayLearner(self, task, clock, seed)


_STORED_FIELDS: Fields = {
    "rounds": "rounds",
    "root_gap": "root_gap",
    "mean_length": "mean_length",
    "given_up": "given_up",
    "mean_value": "mean_value",
    "value_variance": "value_variance",
    "evaluations": "evaluations",
    "trainer.rng.position": "trainer.rng.position",
    "trainer.unit": "trainer.unit",
    "trainer.offset": "trainer.offset",
    "trainer.updates": "trainer.updates",
}
_STORED_OF_GAMES: Fields = {
    "ratings": "curve.rows",
    "rated_at": "rated_at",
    "yardstick.weights": "referee.yardstick.mlp.online",
    "yardstick.exists": "referee.has_yardstick",
    "yardstick.rating": "referee.yardstick_rating",
}
_STORED_OF_BOARD = "state", "episode.step", "episode.total", "episode.weight", "episode.under_way"


class SelfPlayLearner(Learner):
    """One run of self-play."""

    method: SelfPlay
    first_slice = 1

    def __init__(self, method: SelfPlay, task: Task, clock: Clock, seed: int) -> None:
        super().__init__(method, task, clock, seed)
        self.survey = sample = survey(task)
        flags = flags_for(task, sample.states, sample.steps)
        self.architecture = Architecture(flags, len(task.actions), value_head=True, hidden=method.hidden)
        self.architecture.check_memory(BATCH, "number of features")
        width = flags.n_words(task.codec)

        self.rounds = 0
        self.evaluations = 0
        self.root_gap = math.sqrt(sample.reward / _SCALE_PER_GAP)  # The mean square root of the gaps.
        self.mean_length = sample.mean_length
        self.given_up = 0.0  # The share of recent games that were truncated.
        self.mean_value = self.value_variance = 0.0

        self.replay = Positions.for_replay(_BOARDS * _STRETCH, width, len(task.actions))
        self.trainer = Trainer(self.architecture, FlagEncoder(flags, task.codec), self.replay, seed)
        self.trainer.unit = sample.reward
        self.players = [self._new_player()]
        self._adopt_stakes()

        self.is_python = self.players[0].search.bound.is_python
        count, stretch = (_PYTHON_BOARDS, _PYTHON_STRETCH) if self.is_python else (_BOARDS, _STRETCH)
        self.boards = [
            Board(self._episode(), task.codec.width, Positions(stretch, width, len(task.actions)))
            for _ in range(count)
        ]
        threads = 1 if self.is_python else min(thread_count(), count + 1)
        self.players += [self._new_player() for _ in range(threads - 1)]
        if task.is_game:
            self.curve = Ratings()
            self.referee = self._new_referee()
            self.rated_at = 0
            self.opponent = "random"

    # Setting up

    def _new_player(self) -> Player:
        settings = Settings(simulations=self.method.simulations, guide=self.policy(), max_memory=_TREE_BYTES)
        return Player(BoundSettings(self.task, settings), _opening(self.task, self.survey))

    def _adopt_stakes(self) -> None:
        """In a game of wins and losses, values are bounded by those."""
        win = self.players[0].worker.surveyed_win
        if win < math.inf:
            self.trainer.is_bounded = True
            self.trainer.unit = win
            self.players[0].guide.is_bounded = True

    def _new_referee(self) -> Referee:
        player = self.players[0]
        searcher = player.worker.searcher
        assert player.search.bound.guide is not None
        yardstick = player.search.bound.guide.network_actor(searcher.sim)
        opening = min(player.opening, _LONGEST_MATCH_OPENING)
        return Referee(player.guide, yardstick, searcher.actor, self._episode(), opening)

    def _episode(self) -> Episode:
        """Episodes are truncated so that the start is seen again, however the network plays."""
        objective = self.task.objective
        limit = _LONGEST_EPISODE
        if objective.horizon:
            limit = objective.horizon
        elif (discount := guide_discount(objective)) < 1:
            limit = min(limit, steps_until(NEGLIGIBLE, discount))
        elif self.task.is_game:
            limit = _GAME_LIMIT * (int(self.survey.steps.max()) + 1)
        return Episode(objective.discount, objective.horizon, objective.time_limit or limit)

    # A round

    def advance(self) -> None:
        clock = self.clock
        stretch = len(self.boards[0].moves)
        moves = min(clock.max_steps - clock.steps, stretch * len(self.boards))
        counts = [min(moves - played, stretch) for played in range(0, moves, stretch)]
        for player in self.players:
            self._update(player.guide)
            player.pace = min(1.0, _SHORT_EPISODE / self.mean_length)
            player.fading = 1 - _FADING * min(1.0, 10 * self.given_up)

        stretches = [functools.partial(self._play_stretch, *job) for job in enumerate(counts)]
        jobs: Iterator[Any] = iter([lambda _: self._train(), *stretches])
        if self.is_python:
            _work_through(jobs, self.players[0])
        else:
            run_together([functools.partial(_work_through, jobs, player) for player in self.players])
        self.rounds += 1

        self._collect(counts)
        if clock.finished:
            self._train()
        if self.task.is_game and self._rating_is_due():
            self._rate()

    def _update(self, guide: Guide) -> None:
        """Give a guide the averaged weights, and the scales that go with them."""
        guide.mlp.online[:] = self.trainer.mlp.target
        guide.unit = self.trainer.unit
        guide.offset = self.trainer.offset
        guide.scale = self._scale()

    def _scale(self) -> float:
        """Where actions differ little, as in dice games, small differences in value have to count."""
        unit = self.trainer.unit
        gap = self.root_gap**2
        largest = unit if self.trainer.is_bounded else max(unit, 2 * gap)
        return min(max(_SCALE_PER_GAP * gap, _LEAST_SCALE * unit), largest)

    def _play_stretch(self, number: int, count: int, player: Player) -> None:
        stretch = self.rounds * len(self.boards) + number
        player.play(self.boards[number], count, self.task.codec, self.seed, stretch)

    def _train(self) -> None:
        owed = math.ceil(self.replay.count * self.method.replays / BATCH) - self.trainer.updates
        fading = min(1.0, 1.5 * (1 - self.clock.progress()) + 0.02)
        self.trainer.train(owed, self.method.learning_rate * fading)

    def _collect(self, counts: list[int]) -> None:
        """Take the round's positions into the replay buffer, and its episodes into the curve, within the budget."""
        clock = self.clock
        for board, count in zip(self.boards, counts):
            for row in np.flatnonzero(board.moves["length"][:count]).tolist():
                if clock.episodes == clock.max_episodes:
                    break
                length, total = int(board.moves["length"][row]), float(board.moves["total"][row])
                self.curve.add(length, total)
                self.mean_length += (length - self.mean_length) / min(clock.episodes + 2, 50)
                self.given_up += (float(board.moves["is_given_up"][row]) - self.given_up) / min(
                    clock.episodes + 2, 50
                )
                clock.episodes += 1
                if clock.episodes == clock.max_episodes:
                    count = row + 1
            self.replay.add(board.positions, count)
            clock.steps += count
            if clock.finished:
                break
        for player in self.players:
            self.evaluations += player.guide.evaluations
            player.guide.evaluations = 0
        played = list(zip(self.boards, counts))
        gaps = np.concatenate([board.moves["gap"][:count] for board, count in played])
        values = np.concatenate([board.positions.values[:count] for board, count in played])
        if not clock.finished or self.rounds == 1:
            self._follow_scales(gaps[~np.isnan(gaps)], values)

    def _follow_scales(self, gaps: np.ndarray, values: np.ndarray) -> None:
        weight = max(_RENEWAL, 1 / self.rounds)
        if len(gaps):
            self.root_gap += weight * (float(np.sqrt(gaps).mean()) - self.root_gap)
        if self.trainer.is_bounded:
            return
        self.mean_value += weight * (float(values.mean()) - self.mean_value)
        self.value_variance += weight * (
            float(np.mean((values - self.mean_value) ** 2)) - self.value_variance
        )
        unit = max(math.sqrt(self.value_variance), 0.01 * abs(self.mean_value))
        self.trainer.rescale(self.mean_value, unit or self.trainer.unit)

    def _rating_is_due(self) -> bool:
        assert isinstance(self.curve, Ratings)
        is_time = self.clock.progress() * _RATINGS >= len(self.curve.rows) + 1
        return self.clock.finished or (is_time and self.rounds >= self.rated_at + _ROUNDS_PER_RATING)

    def _rate(self) -> None:
        assert isinstance(self.curve, Ratings)
        self._update(self.referee.guide)
        row = self.clock.steps, self.clock.episodes, *self.referee.rate(self.seed ^ self.rounds)
        self.referee.guide.evaluations = 0
        self.curve.rows = np.vstack([self.curve.rows, row])
        self.rated_at = self.rounds

    # Checkpoints

    def _stored_fields(self) -> Fields:
        return {**_STORED_FIELDS, **(_STORED_OF_GAMES if self.task.is_game else {})}

    def _board_fields(self, number: int) -> Fields:
        return {f"board.{number}.{path}": path for path in _STORED_OF_BOARD}

    def state(self) -> dict[str, Any]:
        state = read_fields(self, self._stored_fields()) | self.replay.state()
        for number, board in enumerate(self.boards):
            state |= read_fields(board, self._board_fields(number))
        return state | {f"network.{name}": array for name, array in self.trainer.mlp.state().items()}

    def restore(self, state: dict[str, Any]) -> None:
        restore_fields(self, self._stored_fields(), state)
        self.replay.restore(state, self.clock.steps)
        for number, board in enumerate(self.boards):
            restore_fields(board, self._board_fields(number), state)
        self.trainer.mlp.restore({name: state[f"network.{name}"] for name in self.trainer.mlp.state()})

    def identity(self) -> dict[str, Any]:
        options = self.method.settings()
        if function := feature_function(self.task):
            options["the digest of features"] = function_digest(function)
        return options

    # Results

    def policy(self) -> GuidePolicy:
        trainer = self.trainer
        averaged = {name: part.copy() for name, part in trainer.mlp.parts(trainer.mlp.target)}
        return GuidePolicy.for_task(
            self.task,
            self.architecture,
            trainer.network.weights() | averaged,
            learned_by="self-play",
            unit=trainer.unit,
            offset=trainer.offset,
            discount=guide_discount(self.task.objective),
            scale=self._scale(),
            is_bounded=trainer.is_bounded,
        )

    def behavior(self) -> GuidePolicy:
        """The network, as it is the search that explores."""
        return self.policy()

    def q(self) -> NetworkQ:
        return self.policy().q

    def status(self) -> str:
        return f"rating {self.curve.latest:,.0f}" if isinstance(self.curve, Ratings) else super().status()

    def facts(self) -> dict[str, str]:
        facts = {
            "network": f"{self.architecture}, {self.trainer.updates:,} gradient steps",
            "search": f"{self.method.simulations} simulations a move, {self.evaluations:,} evaluations in all",
        }
        if isinstance(self.curve, Ratings):
            facts["rating"] = f"{self.curve.latest:,.0f} Elo points above random play, without search"
        return facts


def _work_through(jobs: Iterator[Callable[[Player], None]], player: Player) -> None:
    """Do jobs until none is left. Other threads take from the same iterator."""
    for job in jobs:
        stop_if_interrupted()
        job(player)


def _opening(task: Task, sample: Survey) -> int:
    """The most random moves with which a game opens."""
    return min(_LONGEST_OPENING, int(sample.mean_length / 2)) if task.is_game else 0
