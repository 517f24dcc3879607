"""Episodes that a planner plays in the terminal, alone or against the user."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click
import numpy as np

from playout.cli.inputs import literal
from playout.errors import PlayoutError, UnknownStateError
from playout.mcts.result import name_of
from playout.problems.load import prepare
from playout.results import Grid, Result, Summary
from playout.runtime.random import MODEL

if TYPE_CHECKING:
    import pandas as pd

    from playout.mcts.planner import MCTS
    from playout.mcts.result import Search

# Where neither the user nor the problem limits an episode: for one that may never end, and for any other.
ENDLESS_STEPS = 100
MOST_STEPS = 100_000
_ACTION = re.compile(r"\([^)]*\)|[^,\s][^,]*")


class PlannedEpisode:
    """One run of the planner's problem. `total` is the return so far; in a game, the first mover's."""

    def __init__(self, planner: MCTS, number: int, start: np.ndarray | None) -> None:
        self.planner = planner
        self.step = 0
        self.total = 0.0
        self.done = False
        self.task = planner.task if planner.task.can_set_state else prepare(planner.problem)
        self.sim = self.task.simulator()
        self.sim.rng.restart(planner.seed, MODEL, number)
        if start is None:
            self.sim.start()
        else:
            self.sim.state[:] = start
        self.first = self.sim.player()

    @property
    def state(self) -> Any:
        return self.task.codec.decode(self.sim.state)

    @property
    def is_firsts_turn(self) -> bool:
        return self.sim.player() == self.first

    def search(self) -> Search:
        return self.planner.search_in(self.sim, self.task, self.step)

    def take(self, action: Any) -> float:
        """Take an action, if it is allowed, and return the reward."""
        index = self.task.actions.index(action)
        sign = 1 if self.is_firsts_turn else -1
        if self.done:
            raise UnknownStateError(f"{name_of(action)} is not allowed after the end.")
        if not self.sim.allowed(index):
            raise UnknownStateError(f"{name_of(action)} is not allowed.")
        objective = self.task.objective
        if self.step + 1 == objective.horizon:
            reward, self.done = self.sim.last_step(index, objective.discount)
        else:
            reward, self.done = self.sim.step(index)
        self.total += sign * objective.discount**self.step * reward
        self.step += 1
        self.done |= self.step == self.task.objective.horizon
        if self.done and self.task.objective.average:
            self.sim.start()
            self.done = False
        return reward

    def take_all(self, text: str) -> None:
        for word in _ACTION.findall(text):
            self.take(self.action_named(word))
        if self.done:
            raise PlayoutError(
                f"The episode is finished after {self.step} actions, so there is nothing to plan."
            )

    def action_named(self, text: str) -> Any:
        named = {name_of(action).lower(): action for action in self.task.actions}
        return named.get(text.strip().lower(), literal(text))

    def show(self) -> None:
        render = getattr(self.task.problem, "render", None)
        click.echo(f"\n{render(self.state)}\n" if render else f"{self.state}")


@dataclass(repr=False)
class Play(Result):
    """Each episode's return (in a game, the first mover's; under `average`, per step), length and whether it ended."""

    returns: list[float]
    steps: list[int]
    finished: list[bool]
    options: Mapping[str, Any]

    exported = "mean", "returns", "steps", "finished"

    @property
    def mean(self) -> float:
        return sum(self.returns) / len(self.returns)

    def summary(self) -> Summary:
        rows = [
            [str(number), f"{total:.6g}", f"{steps:,}" if finished else f"{steps:,} (cut)"]
            for number, (total, steps, finished) in enumerate(zip(self.returns, self.steps, self.finished), 1)
        ]
        total = "cost" if self.options.get("minimize") else "return"
        facts = {f"mean {total}": f"{self.mean:.6g}"} if len(rows) > 1 else {}
        return Summary(
            f"Played {self.options['problem']}", facts, [Grid("", ["episode", total, "steps"], rows)]
        )

    def to_frame(self) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame({"return": self.returns, "steps": self.steps, "finished": self.finished})


def play_episodes(begin: Callable[[int], PlannedEpisode], count: int, steps: int | None, side: str) -> Play:
    """Play `count` episodes. The moves are shown if there is only one, or the user takes part."""
    returns, lengths, finished = [], [], []
    for number in range(count):
        episode = begin(number)
        task = episode.task
        objective = task.objective
        user = side if task.is_game and side != "none" else None
        may_never_end = objective.average or (objective.discount < 1 and not task.is_game)
        limit = steps or objective.step_limit or (ENDLESS_STEPS if may_never_end else MOST_STEPS)
        _play(episode, limit, user, is_shown=count == 1 or user is not None)
        returns.append(
            objective.convert(episode.total / episode.step if objective.average else episode.total)
        )
        lengths.append(episode.step)
        finished.append(episode.done)
    return Play(returns, lengths, finished, episode.planner.options)


def _play(episode: PlannedEpisode, limit: int, user: str | None, is_shown: bool) -> None:
    while not (episode.done or episode.sim.truncated) and episode.step < limit:
        if is_shown:
            episode.show()
        if user == ("first" if episode.is_firsts_turn else "second"):
            if not _ask(episode):
                return
            continue
        found = episode.search()
        reward = episode.take(found.action)
        if is_shown:
            objective = episode.task.objective
            paid = f"{objective.noun} {objective.convert(reward):.6g}"
            click.echo(f"playout takes {name_of(found.action)}: q {found.value:.4g}, {paid}")
    if is_shown and episode.done and hasattr(episode.task.problem, "render"):
        episode.show()
    if user and episode.done:
        mine = episode.total if user == "first" else -episode.total
        click.echo("You win." if mine > 0 else "You lose." if mine < 0 else "It is a draw.")


def _ask(episode: PlannedEpisode) -> bool:
    """Take the user's move, asking until it is allowed. False if they leave."""
    sim = episode.sim
    allowed = [name_of(episode.task.actions[index]) for index in sim.choices[: sim.list_allowed()]]
    shown = allowed if len(allowed) <= 20 else [*allowed[:20], "..."]
    while True:
        click.echo(f"Your move ({', '.join(shown)}): ", nl=False)
        line = sys.stdin.readline()
        if not line or (line.strip() == "quit" and "quit" not in allowed):
            click.echo()
            return False
        try:
            episode.take(episode.action_named(line.strip()))
        except UnknownStateError as error:
            click.echo(error)
        else:
            return True
