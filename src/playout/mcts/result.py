"""What one search found."""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from playout.results import Grid, Result, Summary

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from playout.runtime.actions import Actions

SHOWN_ACTIONS = 30


class Branch(NamedTuple):
    """An action in the search tree.

    Attributes
    ----------
    action : object
        The action, as the problem names it.
    player : int
        The player who takes it: 0, or 1 in a game.
    visits : int
        How many simulations took it.
    q : float
        Their mean return, for that player.
    outcomes : int
        How many of its successors are in the tree.
    branches : tuple of Branch
        The actions of its most visited successor, the most visited first.
    """

    action: Any
    player: int
    visits: int
    q: float
    outcomes: int
    branches: tuple[Branch, ...]


@dataclass(repr=False, eq=False)
class Search(Result):
    """What one search found, as `MCTS.search` returns it. Values are those of the player to move.

    Attributes
    ----------
    state : object
        The state that was searched from.
    simulations : int
        How many simulations were run for this search.
    reused : int
        How many more had passed through this state in earlier searches. The visits add up to the two.
    stopped_by : {"simulations", "seconds", "tolerance"}
        The limit that ended the search.
    seconds : float
        The time that the search took.
    depth : float
        The mean number of steps that a simulation took in the tree.
    memory : int
        The bytes that the tree takes.
    is_full : bool
        Whether the tree has stopped growing at `max_memory`.
    truncated : float
        The fraction of the simulations that were truncated while rewards still mattered.
    options : mapping
        The problem, the planner's options and its seed.

    Examples
    --------
    >>> import playout as po
    >>> found = po.MCTS("gamble", simulations=5_000, seed=0).search(0)
    >>> found.action, found.value
    ('safe', 0.5)
    >>> sum(found.visits.values())
    5000
    """

    state: Any
    simulations: int
    reused: int
    stopped_by: str
    seconds: float
    depth: float
    memory: int
    is_full: bool
    truncated: float
    options: Mapping[str, Any]
    _actions: Actions
    _outlines: Sequence[np.ndarray]  # One for each thread's tree.

    exported = (
        *("state", "action", "value", "visits", "q", "errors", "principal_line", "simulations", "reused"),
        *("stopped_by", "seconds", "depth", "memory", "truncated"),
    )

    @property
    def action(self) -> Any:
        """The most visited action."""
        return self._ranked[0]

    @property
    def value(self) -> float:
        """The most visited action's mean return."""
        return self.q[self.action]

    @functools.cached_property
    def visits(self) -> dict[Any, int]:
        """How many simulations took each allowed action."""
        return {action: sum(visits for visits, _, _ in parts) for action, parts in self._root.items()}

    @functools.cached_property
    def q(self) -> dict[Any, float]:
        """Each action's mean return; NaN for one that was never tried."""
        return {action: _mean([part[:2] for part in parts]) for action, parts in self._root.items()}

    @functools.cached_property
    def errors(self) -> dict[Any, float]:
        """Each q's standard error. It measures noise, not how far the play beneath is from the best."""
        return {
            action: math.hypot(*(n * error for n, _, error in parts)) / (self.visits[action] or 1)
            for action, parts in self._root.items()
        }

    @functools.cached_property
    def tree(self) -> tuple[Branch, ...]:
        """The top levels of the tree and the principal line; the most visited branch comes first."""
        return _merged([self._branches(rows) for rows in self._outlines])

    @property
    def line(self) -> tuple[Branch, ...]:
        """The most visited branch of the most visited successor, level by level."""
        line = []
        branches = self.tree
        while branches:
            line.append(branches[0])
            branches = branches[0].branches
        return tuple(line)

    @property
    def principal_line(self) -> list[Any]:
        """The actions of `line`."""
        return [branch.action for branch in self.line]

    @functools.cached_property
    def _root(self) -> dict[Any, list[tuple[int, float, float]]]:
        """For each allowed action, its visits, q and standard error in each thread's tree."""
        parts = defaultdict(list)
        for rows in self._outlines:
            for index, *part in rows[rows["parent"] < 0][["action", "visits", "q", "error"]].tolist():
                parts[index].append(tuple(part))
        return {self._actions[index]: parts[index] for index in sorted(parts)}

    @functools.cached_property
    def _ranked(self) -> list[Any]:
        """The allowed actions by falling visits; among equals, by falling q."""
        return sorted(self.visits, key=lambda action: (-self.visits[action], -self.q[action]))

    def _branches(self, rows: np.ndarray) -> tuple[Branch, ...]:
        under: defaultdict[int, list[Branch]] = defaultdict(list)
        cells = rows[["parent", "action", "player", "visits", "q", "outcomes"]].tolist()
        for row, (parent, action, player, visits, q, outcomes) in reversed(list(enumerate(cells))):
            under[parent].append(
                Branch(self._actions[action], player, visits, q, outcomes, tuple(under[row]))
            )
        return tuple(under[-1])

    def to_frame(self) -> pd.DataFrame:
        """The root's actions as a table.

        Returns
        -------
        pandas.DataFrame
            A row for each allowed action, with the columns `action`, `visits`, `q` and `error`.

        Examples
        --------
        >>> import playout as po
        >>> po.MCTS("gamble", simulations=100, seed=0).search(0).to_frame()["action"].tolist()
        ['safe', 'gamble']
        """
        import pandas as pd

        rows = [
            (action, visits, self.q[action], self.errors[action]) for action, visits in self.visits.items()
        ]
        return pd.DataFrame(rows, columns=["action", "visits", "q", "error"])

    def summary(self) -> Summary:
        """The search in words, as it prints."""
        total = self.simulations + self.reused
        work = f"{self.simulations:,} in {self.seconds:.3g} s, stopped by {self.stopped_by}"
        if self.reused:
            work += f"; {self.reused:,} more reused"
        facts = {
            "action": name_of(self.action),
            "value": f"{self.value:.4g}",
            "simulations": work,
            "principal line": ", ".join(map(name_of, self.principal_line)),
        }
        rows = [
            [name_of(a), f"{self.visits[a]:,}", f"{self.visits[a] / total:.1%}"]
            + [_figure(self.q[a], 4), _figure(self.errors[a], 2)]
            for a in self._ranked[:SHOWN_ACTIONS]
        ]
        caption = ""
        if len(rows) < len(self.visits):
            caption = f"The {len(rows)} most visited of {len(self.visits):,} actions"
        grid = Grid(caption, ["action", "visits", "share", "q", "standard error"], rows)
        return Summary(f"Search in {self.options['problem']}", facts, [grid], self._notes())

    def _notes(self) -> list[str]:
        notes = []
        if untried := sum(not visits for visits in self.visits.values()):
            notes.append(f"{untried:,} of the actions were never tried: give the search more simulations.")
        if self.truncated >= 0.01:
            notes.append(
                f"{self.truncated:.0%} of the simulations were truncated while rewards still mattered, so q leaves "
                "out later rewards. Set rollout_depth, a leaf_value or a discount to choose how far to look."
            )
        if self.is_full:
            notes.append("The tree reached max_memory and stopped growing; the search went on.")
        return notes


def name_of(action: Any) -> str:
    """An action as a user would type it."""
    return str(getattr(action, "name", action))


def _figure(number: float, digits: int) -> str:
    return "-" if math.isnan(number) else f"{float(f'{number:.{digits}g}'):g}"


def _mean(parts: Sequence[tuple[int, float]]) -> float:
    total = sum(count for count, _ in parts)
    return sum(count / total * mean for count, mean in parts) if total else math.nan


def _merged(trees: Sequence[Sequence[Branch]]) -> tuple[Branch, ...]:
    """The threads' trees as one, in order of visits."""
    alike = defaultdict(list)
    for branch in (branch for tree in trees for branch in tree if branch.visits):
        alike[branch.action, branch.player].append(branch)
    branches = (
        Branch(
            *move,
            visits=sum(part.visits for part in parts),
            q=_mean([(part.visits, part.q) for part in parts]),
            outcomes=max(part.outcomes for part in parts),
            branches=_merged([part.branches for part in parts]),
        )
        for move, parts in alike.items()
    )
    return tuple(sorted(branches, key=lambda branch: (-branch.visits, -branch.q)))
