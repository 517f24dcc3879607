"""What one search found."""

from __future__ import annotations

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from playout.mcts.proofs import chosen_edge
from playout.mcts.tree import EDGE, MAX_VISITS
from playout.results import Grid, Result, Summary

if TYPE_CHECKING:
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
        The actions of its most visited successor: the chosen one, then the others by visits.
    plies : int
        If `q` is proven, and so exact, the number of steps to the episode's end in the proof. Otherwise 0.
    """

    action: Any
    player: int
    visits: int
    q: float
    outcomes: int
    branches: tuple[Branch, ...]
    plies: int = 0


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
    stopped_by : {"simulations", "seconds", "tolerance", "proof"}
        What ended the search. A proof ends only one that has `seconds` or `tolerance`.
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
    _win: float
    _sign: float  # It turns the search's rewards into the problem's rewards or costs.

    exported = (
        *(
            "state",
            "action",
            "value",
            "proven",
            "visits",
            "q",
            "errors",
            "principal_line",
            "simulations",
            "reused",
        ),
        *("stopped_by", "seconds", "depth", "memory", "truncated"),
    )

    @property
    def action(self) -> Any:
        """The most visited action, unless a proof shows that another is better."""
        return self._ranked[0].action

    @property
    def value(self) -> float:
        """That action's q."""
        return self.q[self.action]

    @property
    def proven(self) -> float | None:
        """The state's exact value, where the search has proved it; otherwise None."""
        best = self._ranked[0]
        is_won = best.plies and self._sign * best.q >= self._win
        return best.q if is_won or all(branch.plies for branch in self._ranked) else None

    @functools.cached_property
    def visits(self) -> dict[Any, int]:
        """How many simulations took each allowed action."""
        return {branch.action: branch.visits for branch in self._in_order}

    @functools.cached_property
    def q(self) -> dict[Any, float]:
        """Each action's mean return, or its exact value if it is proven; NaN for one that was never tried."""
        return {branch.action: branch.q for branch in self._in_order}

    @functools.cached_property
    def errors(self) -> dict[Any, float]:
        """Each q's standard error. It measures noise, not how far the play beneath is from the best."""
        parts = defaultdict(list)
        for rows in self._outlines:
            for index, visits, error in rows[rows["parent"] < 0][["action", "visits", "error"]].tolist():
                parts[self._actions[index]].append(visits * error)
        return {
            branch.action: 0.0 if branch.plies else math.hypot(*parts[branch.action]) / (branch.visits or 1)
            for branch in self._in_order
        }

    @functools.cached_property
    def tree(self) -> tuple[Branch, ...]:
        """The top levels of the tree and the principal line; the chosen branch comes first."""
        return _tried(self._merged([self._branches(rows) for rows in self._outlines]))

    @property
    def line(self) -> tuple[Branch, ...]:
        """The chosen branch of the most visited successor, level by level."""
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
    def _ranked(self) -> list[Branch]:
        """The root's branches, without those under them."""
        return self._merged([self._branches(rows[rows["parent"] < 0]) for rows in self._outlines])

    @property
    def _in_order(self) -> list[Branch]:
        return sorted(self._ranked, key=lambda branch: self._actions.index(branch.action))

    def _branches(self, rows: np.ndarray) -> tuple[Branch, ...]:
        under: defaultdict[int, list[Branch]] = defaultdict(list)
        cells = rows[["parent", "action", "player", "visits", "q", "outcomes", "plies"]].tolist()
        for row, (parent, action, player, visits, q, outcomes, plies) in reversed(list(enumerate(cells))):
            value = self._sign * q + 0.0  # Adding 0 turns -0.0 into 0.0.
            branch = Branch(self._actions[action], player, visits, value, outcomes, tuple(under[row]), plies)
            under[parent].append(branch)
        return tuple(under[-1])

    def _merged(self, trees: Sequence[Sequence[Branch]]) -> list[Branch]:
        """The threads' trees as one: the branch to play, then the others by falling visits."""
        alike = defaultdict(list)
        for branch in itertools.chain(*trees):
            alike[branch.action, branch.player].append(branch)
        branches = []
        for move, parts in alike.items():
            proofs = [(part.plies, part.q) for part in parts if part.plies]
            plies, q = min(proofs) if proofs else (0, _mean([(part.visits, part.q) for part in parts]))
            under = _tried(self._merged([part.branches for part in parts]))
            visits = sum(part.visits for part in parts)
            branches.append(Branch(*move, visits, q, max(part.outcomes for part in parts), under, plies))
        if not branches:
            return []
        chosen = branches.pop(self._choice_among(branches))
        return [chosen, *sorted(branches, key=lambda branch: (-branch.visits, -self._sign * branch.q))]

    def _choice_among(self, branches: Sequence[Branch]) -> int:
        """The position of the branch to play, by the rule that compiled code follows."""
        edges = np.zeros(len(branches), EDGE)
        edges["action"] = [self._actions.index(branch.action) for branch in branches]
        edges["visits"] = [min(branch.visits, MAX_VISITS) for branch in branches]
        edges["q"] = [0.0 if math.isnan(branch.q) else self._sign * branch.q for branch in branches]
        edges["plies"] = [branch.plies for branch in branches]
        return chosen_edge(edges, 0, len(edges), self._win)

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
            "value": _figure(self.value, 4) + ("" if self.proven is None else ", proven"),
            "simulations": work,
            "principal line": ", ".join(map(name_of, self.principal_line)),
        }
        rows = [
            [
                name_of(branch.action),
                f"{branch.visits:,}",
                f"{branch.visits / total:.1%}",
                _figure(branch.q, 4),
            ]
            + ["proven" if branch.plies else _figure(self.errors[branch.action], 2)]
            for branch in self._ranked[:SHOWN_ACTIONS]
        ]
        caption = ""
        if len(rows) < len(self.visits):
            caption = f"The {len(rows)} most visited of {len(self.visits):,} actions"
        grid = Grid(caption, ["action", "visits", "share", "q", "standard error"], rows)
        return Summary(f"Search in {self.options['problem']}", facts, [grid], self._notes())

    def _notes(self) -> list[str]:
        notes = []
        if untried := sum(map(math.isnan, self.q.values())):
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


def _tried(branches: Sequence[Branch]) -> tuple[Branch, ...]:
    """The first branch, and those of the others that have been tried."""
    return (*branches[:1], *(branch for branch in branches[1:] if branch.visits))
