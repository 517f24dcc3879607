"""Connect Four on the usual board of seven columns and six rows."""

from typing import NamedTuple

import playout as po

COLUMNS, ROWS = 7, 6
STRIDE = ROWS + 1  # An empty bit above each column keeps lines from wrapping around.
TOP_ROW = sum(1 << (STRIDE * column + ROWS - 1) for column in range(COLUMNS))


class Discs(NamedTuple):
    mover: int  # Bit 7 * column + row is set where the player to move has a disc; row 0 is the lowest.
    waiter: int  # The other player's discs.
    player: int
    over: bool


def fours(discs: int, spacing: int) -> int:
    """The bits that begin four discs at this spacing."""
    pairs = discs & (discs >> spacing)
    return pairs & (pairs >> 2 * spacing)


class ConnectFour(po.Model[Discs, int]):
    """Drop a disc in a column, 0 to 6; four in a line wins 1.

    Examples
    --------
    >>> import playout as po
    >>> tuple(po.problem("connect-four").actions)
    (0, 1, 2, 3, 4, 5, 6)
    """

    actions = range(COLUMNS)

    def start(self, rng: po.Random) -> Discs:
        return Discs(0, 0, 0, False)

    def player(self, discs: Discs) -> int:
        return discs.player

    def allowed(self, discs: Discs, column: int) -> bool:
        filled = TOP_ROW if discs.over else discs.mover | discs.waiter
        return (filled >> (STRIDE * column + ROWS - 1)) & 1 == 0

    def step(self, discs: Discs, column: int, rng: po.Random) -> tuple[Discs, float, bool]:
        filled = discs.mover | discs.waiter
        filled |= filled + (1 << STRIDE * column)  # The carry runs up to the column's first empty cell.
        mine = filled ^ discs.waiter
        won = (fours(mine, 1) | fours(mine, STRIDE) | fours(mine, STRIDE - 1) | fours(mine, STRIDE + 1)) != 0
        over = won or filled & TOP_ROW == TOP_ROW
        return Discs(discs.waiter, mine, 1 - discs.player, over), 1.0 if won else 0.0, over

    def render(self, discs: Discs) -> str:
        first, second = (discs.waiter, discs.mover) if discs.player else (discs.mover, discs.waiter)
        rows = [
            ["X" if first >> bit & 1 else "O" if second >> bit & 1 else "." for bit in bits]
            for bits in (range(row, STRIDE * COLUMNS, STRIDE) for row in reversed(range(ROWS)))
        ]
        return "\n".join(" ".join(row) for row in [*rows, map(str, self.actions)])
