"""Noughts and crosses."""

from typing import NamedTuple

import playout as po

FULL = 0b111_111_111


class Marks(NamedTuple):
    crosses: int  # Bit i is set if cell i holds a cross.
    noughts: int
    player: int  # 0 plays crosses.
    over: bool


def has_three(cells: int) -> bool:
    rows = cells & (cells >> 1) & (cells >> 2) & 0b001_001_001
    columns = cells & (cells >> 3) & (cells >> 6)
    falling = cells & (cells >> 4) & (cells >> 8)
    rising = (cells >> 2) & (cells >> 4) & (cells >> 6) & 1
    return (rows | columns | falling | rising) != 0


class TicTacToe(po.Model[Marks, int]):
    """Three in a row wins 1. The cells are numbered 0 to 8, row by row.

    Examples
    --------
    >>> import playout as po
    >>> tuple(po.problem("tic-tac-toe").actions)
    (0, 1, 2, 3, 4, 5, 6, 7, 8)
    """

    actions = range(9)

    def start(self, rng: po.Random) -> Marks:
        return Marks(0, 0, 0, False)

    def player(self, marks: Marks) -> int:
        return marks.player

    def allowed(self, marks: Marks, cell: int) -> bool:
        taken = FULL if marks.over else marks.crosses | marks.noughts
        return (taken >> cell) & 1 == 0

    def step(self, marks: Marks, cell: int, rng: po.Random) -> tuple[Marks, float, bool]:
        crosses = marks.crosses | ((1 - marks.player) << cell)
        noughts = marks.noughts | (marks.player << cell)
        won = has_three(noughts if marks.player else crosses)
        over = won or crosses | noughts == FULL
        return Marks(crosses, noughts, 1 - marks.player, over), 1.0 if won else 0.0, over

    def render(self, marks: Marks) -> str:
        cells = [
            "X" if marks.crosses >> i & 1 else "O" if marks.noughts >> i & 1 else str(i) for i in range(9)
        ]
        return "\n".join(" ".join(cells[i : i + 3]) for i in (0, 3, 6))
