"""Gabriele Cirulli's sliding-tile game 2048."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

import playout as po

LEFT, RIGHT, UP, DOWN = "left", "right", "up", "down"
LARGEST = 15  # Two tiles of 2 ** 15 do not merge.
LOW_BITS = 0x11111111


class Tiles(NamedTuple):
    """Four bits a cell, row by row from the lowest bits: 0 if it is empty, or k for the tile 2 ** k."""

    top: int  # The first two rows.
    bottom: int

    @classmethod
    def of(cls, grid: Sequence[Sequence[int]]) -> "Tiles":
        """The state whose tiles are these four rows of 0, 2, 4, 8..."""
        cells = sum((int(tile).bit_length() - 1) << 4 * i for i, tile in enumerate(np.ravel(grid)) if tile)
        return cls(cells & 0xFFFFFFFF, cells >> 32)

    def grid(self) -> np.ndarray:
        """The tiles as a 4 x 4 array of 0, 2, 4, 8..."""
        powers = np.array([half >> shift & 15 for half in self for shift in range(0, 32, 4)])
        return np.where(powers, 2**powers, 0).reshape(4, 4)


@functools.cache
def slides() -> np.ndarray:
    """For leftwards and rightwards, and each of the 65,536 rows: the row afterwards, + 65,536 * the points / 4."""
    shifts = np.arange(0, 16, 4)

    def packed(cells: np.ndarray) -> np.ndarray:
        return np.take_along_axis(cells, np.argsort(cells == 0, axis=1, kind="stable"), axis=1)

    def slid(order: np.ndarray) -> np.ndarray:
        cells, points = packed(np.arange(1 << 16)[:, None] >> order & 15), 0
        for i in range(3):
            merges = (cells[:, i] == cells[:, i + 1]) & (cells[:, i] > 0) & (cells[:, i] < LARGEST)
            cells[merges, i] += 1
            cells[merges, i + 1] = 0
            points += merges << cells[:, i]
        return (packed(cells) << order).sum(axis=1) + (points << 14)

    return np.array([slid(shifts), slid(shifts[::-1])], np.int32)


def transposed(top: int, bottom: int) -> tuple[int, int]:
    """Swap the two off-diagonal 2 x 2 blocks, then the off-diagonal cells of every block."""
    moving = ((top >> 8) ^ bottom) & 0x00FF00FF
    top, bottom = top ^ (moving << 8), bottom ^ moving
    upper, lower = ((top >> 12) ^ top) & 0xF0F0, ((bottom >> 12) ^ bottom) & 0xF0F0
    return top ^ upper ^ (upper << 12), bottom ^ lower ^ (lower << 12)


def zeros(half: int) -> int:
    """The lowest bit of each of the eight cells that is 0."""
    return ~(half | (half >> 1) | (half >> 2) | (half >> 3)) & LOW_BITS


def with_new_tile(top: int, bottom: int, rng: po.Random) -> Tiles:
    """Put a 2, or one time in ten a 4, on an empty cell."""
    above, below = zeros(top), zeros(bottom)
    # Multiplying by LOW_BITS gives each cell the number of empty cells up to it, and the last one their total.
    ranks_above, ranks_below = above * LOW_BITS, below * LOW_BITS
    count_above, count_below = (ranks_above >> 28) & 15, (ranks_below >> 28) & 15
    rank = rng.integers(1, count_above + count_below + 1)
    power = 1 if rng.random() < 0.9 else 2
    top |= power * (above & zeros(ranks_above ^ min(rank, 15) * LOW_BITS))
    bottom |= power * (below & zeros(ranks_below ^ max(rank - count_above, 0) * LOW_BITS))
    return Tiles(top, bottom)


class Game2048(po.Model[Tiles, str]):
    """Slide the tiles; two equal ones merge and pay their sum, then a new one appears, until none can move.

    Examples
    --------
    >>> import playout as po
    >>> tuple(po.problem("2048").actions)
    ('left', 'right', 'up', 'down')
    """

    actions = (LEFT, RIGHT, UP, DOWN)

    def __init__(self) -> None:
        self._slides = slides()

    def start(self, rng: po.Random) -> Tiles:
        top, bottom = with_new_tile(0, 0, rng)
        return with_new_tile(top, bottom, rng)

    def allowed(self, tiles: Tiles, direction: str) -> bool:
        top, bottom, _ = self.moved(tiles, direction)
        return top != tiles.top or bottom != tiles.bottom

    def step(self, tiles: Tiles, direction: str, rng: po.Random) -> tuple[Tiles, float, bool]:
        top, bottom, points = self.moved(tiles, direction)
        tiles = with_new_tile(top, bottom, rng)
        full = zeros(tiles.top) | zeros(tiles.bottom) == 0
        return tiles, 1.0 * points, full and not (self.allowed(tiles, LEFT) or self.allowed(tiles, UP))

    def features(self, tiles: Tiles) -> np.ndarray:
        """Each cell's k."""
        powers = np.zeros(16)
        for cell in range(8):
            powers[cell], powers[8 + cell] = (tiles.top >> 4 * cell) & 15, (tiles.bottom >> 4 * cell) & 15
        return powers

    def moved(self, tiles: Tiles, direction: str) -> tuple[int, int, int]:
        """The two halves of the board after a slide, and the points."""
        vertical, backwards = direction in (UP, DOWN), 1 if direction in (RIGHT, DOWN) else 0
        top, bottom = transposed(tiles.top, tiles.bottom) if vertical else (tiles.top, tiles.bottom)
        top, points = self.slid(top, backwards)
        bottom, more = self.slid(bottom, backwards)
        top, bottom = transposed(top, bottom) if vertical else (top, bottom)
        return top, bottom, points + more

    def slid(self, half: int, backwards: int) -> tuple[int, int]:
        first, second = int(self._slides[backwards, half & 0xFFFF]), int(self._slides[backwards, half >> 16])
        return (first & 0xFFFF) | (second & 0xFFFF) << 16, 4 * ((first >> 16) + (second >> 16))

    def render(self, tiles: Tiles) -> str:
        return "\n".join("".join(f"{tile or '.':>6}" for tile in row) for row in tiles.grid())
