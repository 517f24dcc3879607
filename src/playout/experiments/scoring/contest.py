"""Playing one policy on one problem: who takes which side, where episodes start, and when they stop."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from playout.errors import PlayoutError
from playout.experiments.scoring import episodes
from playout.experiments.scoring.episodes import ALTERNATE, BOTH, Match
from playout.loading import as_policy
from playout.parallel import Pace
from playout.policies.policy import Policy
from playout.problems.load import prepare
from playout.problems.task import Task
from playout.runtime.interpreter import brief
from playout.runtime.pointer import FunctionPointer
from playout.runtime.simulator import private
from playout.runtime.struct import Struct
from playout.util.options import one_of

_PYTHON_COST = 100  # An interpreted step takes about as long as this many compiled ones.
_ENDLESS_STEPS = 50_000_000  # A compiled episode that nothing limits is taken for endless after this many.


@dataclass(frozen=True)
class Contest:
    """A policy and, in a game, its opponent, bound to a problem."""

    task: Task
    policy: Policy
    opponent: Policy | None
    side: int
    start: np.ndarray | None

    @classmethod
    def of(
        cls, problem: Any, policy: Any, opponent: Any = None, side: Any = None, start: Any = None
    ) -> Contest:
        """The contest that `po.evaluate`'s arguments describe."""
        task = prepare(problem)
        if opponent is not None and not task.is_game:
            raise PlayoutError(f"opponent= is for games, and {task.name} has no player().")
        if one_of("side", side, (None, 0, 1)) is not None and opponent is None:
            raise PlayoutError("side= needs an opponent. Without one, the policy plays both sides.")
        if opponent is None:
            sides = BOTH
        elif side is None:
            sides = ALTERNATE
        else:
            sides = int(side)
        return cls(
            task,
            as_policy(policy, task),
            None if opponent is None else as_policy(opponent, task),
            sides,
            None if start is None else task.place(start),
        )

    def arguments(self) -> tuple[Any, ...]:
        """What `of` makes this contest from, in any process."""
        start = None if self.start is None else self.task.codec.decode(self.start)
        side = self.side if self.side in (0, 1) else None
        return (
            self.task.problem,
            self.policy.portable(),
            self.opponent and self.opponent.portable(),
            side,
            start,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Contest.of, self.arguments()

    @property
    def policies(self) -> list[Policy]:
        return [self.policy] if self.opponent is None else [self.policy, self.opponent]

    @property
    def is_python(self) -> bool:
        return self.task.is_python or any(policy.is_python for policy in self.policies)

    @property
    def cost(self) -> float:
        """Roughly how many compiled steps one step is worth. Default budgets shrink by it."""
        return max(_PYTHON_COST if self.is_python else 1, *(policy.cost for policy in self.policies))

    def match(self, seed: int, with_probabilities: bool = False) -> Match:
        """The policies at work on a new simulator."""
        sim = self.task.simulator()
        if self.start is not None:
            sim.fix_start(self.start)
        actors = [policy.actor(sim, with_probabilities) for policy in self.policies]
        objective = self.task.objective
        may_never_end = objective.discount == 1 and not (objective.step_limit or objective.average)
        limit = max(int(_ENDLESS_STEPS / self.cost), 10_000) if may_never_end else objective.time_limit
        return Match(
            actors[0],
            actors[-1],
            self.side,
            seed,
            objective.discount,
            objective.horizon,
            limit,
            may_never_end,
        )

    def endless_error(self, match: Match, advice: str = "Give") -> PlayoutError:
        """The error for an episode that seems never to end."""
        state = brief(self.task.codec.decode(match.actor.sim.state))
        return PlayoutError(
            f"An episode of {self.task.name} has not ended after {match.episode.step:,} steps; it is in state {state}. "
            "Under this policy it may never end.\n"
            f"{advice} the problem a time_limit, or an objective that needs no end: discount, horizon or average."
        )

    def play(
        self,
        match: Match,
        portions: Iterator[np.ndarray],
        between_slices: Callable[[], Any] = lambda: None,
        is_long: bool = False,
    ) -> None:
        """Fill in portions of a score sheet, in short slices. Work that `is_long` repays fusing the loop."""
        pace = Pace(max(int(100 / self.cost), 1))
        sheet = None
        for rows in map(episodes.as_records, portions):
            if sheet is None:
                match.actor.sim.metrics = private(rows.shape[1] - 1, np.float64)
                function = episodes.play_runs if rows.dtype == episodes.RUN else episodes.play_episodes
                loop = FunctionPointer(function, match)
                sheet = Struct(loop=loop, rows=rows)
                sheet.loop = _fused(sheet, match) if is_long and self._is_simple else loop
            sheet.rows = rows
            match.row = 0
            while match.row < len(rows):
                with pace.slice() as size:
                    if episodes.play(sheet, size):
                        raise self.endless_error(match)
                if match.row == len(rows):  # The slice ended early, so its time says nothing.
                    pace.size = min(pace.size, size)
                between_slices()

    @property
    def _is_simple(self) -> bool:
        return self.opponent is None and self.policy.is_simple and not self.is_python


def _fused(sheet: Struct, match: Match) -> FunctionPointer:
    """The sheet's loop, compiled anew with the problem's and the policy's code inlined in place of their pointers."""
    from playout.compiler.fusion import fuse

    actor = match.actor
    owners = dict.fromkeys(("begin", "act"), actor)
    owners |= dict.fromkeys(("start", "step", "allowed", "player"), actor.sim)
    return fuse(
        sheet.loop,
        sheet,
        {name: (getattr(owner, f"{name}_pointer"), owner) for name, owner in owners.items()},
    )
