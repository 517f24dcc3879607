"""The gridworlds of Sutton and Barto, *Reinforcement Learning*, 2nd edition. Row 0 is the top."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import playout as po


class Cell(NamedTuple):
    row: int
    column: int


class Move(IntEnum):
    UP = 0
    RIGHT = 1
    DOWN = 2
    LEFT = 3


def moved(cell: Cell, move: Move, rows: int, columns: int, lift: int) -> Cell:
    """The cell one move away and `lift` rows further up, stopping at the grid's edge."""
    row = cell.row + (move == Move.DOWN) - (move == Move.UP) - lift
    column = cell.column + (move == Move.RIGHT) - (move == Move.LEFT)
    return Cell(min(max(row, 0), rows - 1), min(max(column, 0), columns - 1))


@dataclass
class JumpGridworld(po.Model[Cell, Move]):
    """A 5x5 grid where two cells jump elsewhere for a reward and the edge costs 1 (Figure 3.5).

    Examples
    --------
    >>> import playout as po
    >>> len(po.problem("jump-gridworld").actions)
    4
    """

    actions = tuple(Move)
    discount = 0.9

    def start(self, rng: po.Random) -> Cell:
        return Cell(rng.integers(5), rng.integers(5))

    def step(self, cell: Cell, move: Move, rng: po.Random) -> tuple[Cell, float, bool]:
        if cell == (0, 1):
            return Cell(4, 1), 10.0, False
        if cell == (0, 3):
            return Cell(2, 3), 5.0, False
        after = moved(cell, move, 5, 5, 0)
        return after, -1.0 if after == cell else 0.0, False


@dataclass
class Gridworld(po.Model[Cell, Move]):
    """Reach the top left or the bottom right corner from any other cell, at 1 a move (Example 4.1).

    Parameters
    ----------
    size : int, default 4
        The number of rows and of columns.

    Examples
    --------
    >>> import playout as po
    >>> len(po.problem("gridworld").actions)
    4
    """

    size: int = 4

    actions = tuple(Move)

    def start(self, rng: po.Random) -> Cell:
        place = rng.integers(1, self.size * self.size - 1)
        return Cell(place // self.size, place % self.size)

    def step(self, cell: Cell, move: Move, rng: po.Random) -> tuple[Cell, float, bool]:
        after = moved(cell, move, self.size, self.size, 0)
        return after, -1.0, after == (0, 0) or after == (self.size - 1, self.size - 1)


@dataclass
class WindyGridworld(po.Model[Cell, Move]):
    """Cross a 7x10 grid against an upward wind, at 1 a move (Example 6.5).

    If `gusty`, any wind is one stronger or one weaker a third of the time each (Exercise 6.10).

    Parameters
    ----------
    gusty : bool, default False
        Whether the wind varies at random.

    Examples
    --------
    >>> import playout as po
    >>> len(po.problem("windy-gridworld").actions)
    4
    """

    gusty: bool = False

    actions = tuple(Move)
    wind = (0, 0, 0, 1, 1, 1, 2, 2, 1, 0)

    def start(self, rng: po.Random) -> Cell:
        return Cell(3, 0)

    def step(self, cell: Cell, move: Move, rng: po.Random) -> tuple[Cell, float, bool]:
        lift = self.wind[cell.column]
        if self.gusty and lift > 0:
            lift += rng.integers(-1, 2)
        after = moved(cell, move, 7, 10, lift)
        return after, -1.0, after == (3, 7)


@dataclass
class CliffWalking(po.Model[Cell, Move]):
    """Walk along a cliff at 1 a move; a fall costs 100 and leads back to the start (Example 6.6).

    Parameters
    ----------
    rows : int, default 4
        The height of the grid.
    columns : int, default 12
        The width of the grid.

    Examples
    --------
    >>> import playout as po
    >>> len(po.problem("cliff-walking").actions)
    4
    """

    rows: int = 4
    columns: int = 12

    actions = tuple(Move)

    def start(self, rng: po.Random) -> Cell:
        return Cell(self.rows - 1, 0)

    def step(self, cell: Cell, move: Move, rng: po.Random) -> tuple[Cell, float, bool]:
        after, bottom = moved(cell, move, self.rows, self.columns, 0), self.rows - 1
        if after.row == bottom and 0 < after.column < self.columns - 1:
            return Cell(bottom, 0), -100.0, False
        return after, -1.0, after == (bottom, self.columns - 1)
