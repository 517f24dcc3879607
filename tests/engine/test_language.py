"""Compiled Python must give what the interpreter gives. Each case is a function of two ints and a float."""

import functools
import math
import warnings
from collections import namedtuple
from dataclasses import dataclass
from enum import Enum, IntEnum, StrEnum
from types import SimpleNamespace
from typing import NamedTuple

import numba
import numpy as np
import pytest

from playout.engine.codec import Packed
from playout.engine.entry import NOTHING
from playout.engine.function import StateFunction
from playout.engine.groups import layout_of
from playout.engine.numbers import Numbers, flatten
from playout.engine.simulator import Simulator
from playout.errors import InterpretedWarning, ModelError

POINTS = [(i, j, x) for i in range(4) for j in (-3, -1, 0, 2, 5) for x in (-2.5, 0.15, 0.5, 2.675)]
CODEC = Packed(layout_of(POINTS[0]))


def compiled(case, size):
    """`case(i, j, x)` as compiled code runs it."""
    sim = Simulator(CODEC.width, 1, start=NOTHING, step=NOTHING)
    function = StateFunction(lambda point: case(point[0], point[1], point[2]), CODEC)
    reading = Numbers(function, size, sim, CODEC.encode_all([])).reading(sim)

    def run(*point):
        sim.state[:] = CODEC.encode(point)
        reading.read()
        return reading.numbers.copy()

    return run


def assert_same(case):
    run = compiled(case, len(flatten(case(*POINTS[0]))))
    for point in POINTS:
        np.testing.assert_allclose(run(*point), flatten(case(*point)), rtol=1e-13, err_msg=str(point))


class Point(NamedTuple):
    row: int
    column: int = 7

    def moved(self, by=1, *, down=False):
        return self._replace(row=self.row + by) if down else Point(column=self.column + by, row=self.row)

    @property
    def size(self):
        return abs(self.row) + abs(self.column)

    @classmethod
    def diagonal(cls, n):
        return cls(n, n)


Pair = namedtuple("Pair", "a b")


class Move(Enum):
    UP = (-1, 0)
    DOWN = (1, 0)
    LEFT = (0, -1)
    RIGHT = (0, 1)

    @property
    def is_vertical(self):
        return self in (Move.UP, Move.DOWN)

    def opposite(self):
        return Move((-self.value[0], -self.value[1]))


class Grade(IntEnum):
    NEW = 0
    WORN = 1
    BAD = 2
    DEAD = 3


class Sky(StrEnum):
    SUN = "sun"
    RAIN = "rain"


@dataclass
class Costs:
    fixed: float
    steps: list

    def total(self, n):
        return self.fixed + sum(self.steps[:n])

    @staticmethod
    def double(n):
        return 2 * n


class Taxed(Costs):
    rate = 0.25

    def total(self, n):
        return super().total(n) * (1 + self.rate)

    @property
    def first(self):
        return self.steps[0]


WALLS = [(0, 2), (1, -1), (3, 5)]
HOLES = {(2, 0), (3, -3)}
PRICES = {0: 1, 1: 2.5, 2: 4, 5: 8}
SETTINGS = {"count": 3, "rate": 0.5, "table": [4, 5, 6, 7], "name": "sun"}
BY_PLACE = {(i, j): i * j for i in range(4) for j in range(-3, 3)}
BY_MOVE = {Move.UP: 1.5, Move.DOWN: 2.5, Move.LEFT: 3, Move.RIGHT: 4}
RAGGED = [[0], [], [2, 3.5], [4, 5, 6]]
SQUARE = [[1, 2], [3, 4.5]]
GRID = np.arange(12).reshape(4, 3)
SMALL = np.array([3, 100, 7, 20], np.int8)
COSTS = [Costs(1.0, [1, 2, 3]), Costs(2.0, [4])]
TAXED = Taxed(10.0, [1.5, 2, 3])
SPACE = SimpleNamespace(low=1, scale=lambda n: 3 * n)
N = 3


def weighted(a, b=2, *, scale=1.0):
    return (a + b) * scale


@functools.cache
def squared(n):
    return n * n


@numba.njit
def cubed(n):
    return n**3


def arithmetic(i, j, x):
    return (
        (i + j, i - x, j * j, j / 2, j // 2, j % 3, 7 % (j or -4), x // 0.4, x % 0.4, -j, +x, ~j),
        (j**i, x**2, 2**-1, 2.0**j, abs(x) ** 0.5, pow(j, 2), j << i, j >> 1, j & 6, j | i, j ^ 5, abs(j)),
        (float(j > 1), int(j > 1), (i > 1) + (j > 0), (i > 1) & (j > 0), -(i > 1), abs(i > 1), not x),
        (min(i, x), max(i > 1, j, x), max(0, j), min((i, x, True)), sum((True, x, j)), i < j <= 2, i and x),
        (int(x), round(x), round(x, 1), round(x, 2), round(j, 1), round(i > 1), math.floor(x), math.ceil(x)),
        (math.log(i + 1), math.log(8, i + 2), math.sqrt(i), math.exp(x), x < float("inf"), math.prod((i, j))),
    )


def tuples(i, j, x):
    board, mixed = (1, 2, 3, j), (i, x, True)
    first, *rest = board
    cells = list(board)
    cells[i] = 9
    return (
        (board[:i] + (7,) + board[i + 1 :], (*board[1:], i), board[::-1], board[i - 4], mixed[i % 3]),
        (tuple(cells), (0,) * N, len((1, 2) * i), sum(board[j:]), first, rest, tuple(reversed(board))),
        (board.count(2), board.index(j), j in board[:2], board[:i] == (1, 2), board < (1, 2, i, 0)),
        (tuple(sorted(board)), sorted(board, reverse=True), sorted(board, key=lambda v: abs(v - 2))),
    )


def generators(i, j, x):
    board = (3, i, j, 1)
    return (
        (
            sum(v * x for v in board),
            any(v < 0 for v in board),
            all(v for v in board),
            max(v - j for v in board),
        ),
        (min((v for v in board if v > 3), default=-1), max(range(4), key=lambda k: board[k])),
        tuple(v + 1 if k == i else v for k, v in enumerate(board)),
        (sum(a * b for a in range(i) for b in range(a, 4)), next((k for k in range(4) if board[k] == 2), -1)),
        [sum(v > k for v in board) for k in range(2)],
    )


def containers(i, j, x):
    return (
        ((i, j) in WALLS, Point(i, j) in HOLES, j in range(-1, 6, 3), j in [0, 2], j not in {2, 5}),
        (PRICES.get(j, -1), PRICES[i % 3], j in PRICES, sum(k * v for k, v in PRICES.items()), PRICES[0]),
        (
            SETTINGS["table"][SETTINGS["count"]],
            SETTINGS["name"] == "sun",
            BY_PLACE.get((i, j), 0.5),
            {1: 5}.get(i, x),
        ),
        (
            sum(RAGGED[i]),
            len(RAGGED[i] + [1]),
            RAGGED[3] * 2,
            RAGGED[i] == [0],
            1 if RAGGED[i] else 0,
            not RAGGED[i],
            np.asarray(RAGGED[3]) * 2,
        ),
    )


def classes(i, j, x):
    point = Point(i, j) if j else (i, 0)
    move, sky = list(Move)[i], Sky.SUN if j > 0 else Sky("rain")
    return (
        (
            Point(i),
            Point(i, j).moved(),
            Point(i).moved(j, down=True),
            Point(i, j).size,
            Point.diagonal(i),
            point,
        ),
        (
            Pair(b=x, a=i)._replace(a=x),
            move is Move.UP,
            move.name == "LEFT",
            move.is_vertical,
            move.opposite().value,
        ),
        (
            BY_MOVE[move],
            len(Move),
            sum(m.value[0] for m in Move if m != move),
            sky == "sun",
            sky.value == "rain",
        ),
        (Grade(i) + 1, Grade(i) is Grade.BAD, Grade(i).value, GRID[Grade(i), 1]),
        (
            COSTS[i % 2].total(i),
            TAXED.total(i),
            TAXED.first,
            TAXED.double(j),
            Costs.double(i),
            SPACE.scale(SPACE.low),
        ),
    )


def statements(i, j, x):
    def scaled(v):
        return v * i + x

    if (twice := 2 * j) > 3:
        twice += 1
    match i:
        case 0:
            kind = 1
        case 1 | 2 if j > 0:
            kind = j
        case _:
            kind = -1
    if i > 10:
        raise ValueError(f"{i!r} is {x:.2f} too {'large' if j else 'big'}")
    board = np.zeros((3, 3), dtype="int8")
    board[i % 3, 1] = j
    arrays = board, board.trace(), np.ones(2, int), GRID[i].astype("float64") / 2, SMALL[i] + 1
    return scaled(2), twice, kind, weighted(i), weighted(i, j, scale=x), squared(j), cubed(j), arrays


def copies(i, j, x):
    row, walls = RAGGED[3][:], WALLS.copy()
    row[i % 3] += j
    walls[0] = i, j
    return row, walls, RAGGED[3].copy() + RAGGED[3].copy(), GRID[i].copy() * 2, (i, x)[:], i / 2 in {i - 1, 7}


def numerics(i, j, x):
    ages = np.array(SETTINGS["table"]) + j
    ages[1:] += ages[:-1]
    return (
        (
            ages,
            np.array(SETTINGS["table"], dtype=float) / 8,
            np.array(SQUARE)[i % 2],
            np.array([i, x]),
            np.array([[i], [j]]),
        ),
        ((j < GRID).all(axis=0), np.any(i == GRID, axis=-1), GRID.max(1), GRID.mean(axis=0), GRID.min()),
        (np.clip(j, 0, 2), np.clip(x, -1, 1), np.clip(GRID[i], 1, 7), np.dot(RAGGED[3], GRID[i])),
        (math.comb(j + 3, i), math.factorial(i), np.array(GRID) + j, np.array(SMALL[:2])),
        (
            sorted(range(4), key=lambda k: abs(k - i)),
            sorted((k * j for k in range(3)), key=lambda v: v * x, reverse=True),
        ),
    )


@pytest.mark.parametrize(
    "case", [arithmetic, tuples, generators, containers, classes, statements, copies, numerics]
)
def test_ordinary_python_compiles_whole(case):
    assert_same(case)


def test_code_without_source_compiles():
    scope = {"Pair": Pair}
    exec("def case(i, j, x):\n    return Pair(i, j)._replace(b=x), (1, 2, 3)[:i] + (j,) * (3 - i)", scope)
    assert_same(scope["case"])


class Vector(NamedTuple):
    x: int

    def __add__(self, other):
        return Vector(self.x + other.x)


def countdown(n):
    return 0 if n <= 0 else 1 + countdown(n - 1)


def handled(i, j, x):
    try:
        return i / j
    except ZeroDivisionError:
        return -1


def shares(i, j, x):
    totals = [0] * 4
    totals[i] += x
    return totals


def copied_shares(i, j, x):
    row = SETTINGS["table"].copy()
    row[0] += x
    return row


@pytest.mark.filterwarnings("ignore:overflow encountered")
@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (lambda i, j, x: 2**j, "negative power"),
        (lambda i, j, x: (j * 2**62 * 4) // 2**62, "beyond 64 bits"),
        (lambda i, j, x: (1 << 30 * i) % 7, "beyond 64 bits"),
        (lambda i, j, x: ~(GRID[i, 0] > 2), "~ on a bool"),
        (lambda i, j, x: (SMALL[i] * 2, np.uint8(i) - 1), "small ints"),
        (lambda i, j, x: next(v for v in {8 * i, j, 16}), "order of a set"),
        (lambda i, j, x: countdown(i), "calls itself"),
        (lambda i, j, x: sum([Vector(i), Vector(j)], Vector(0))[0], "no add here"),
        (handled, "no try statement"),
        (shares, "begin the list with floats"),
        (lambda i, j, x: {i: 1, 1: 2}[1], "some calls"),
        (copied_shares, "begin the list with floats"),
        (lambda i, j, x: ("#...", "..#.")[i % 2][:i] == "#", "make new strings"),
    ],
)
def test_what_would_differ_gets_pythons_answer_and_one_warning(case, reason):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", InterpretedWarning)
        assert_same(case)
    [warning] = [str(w.message) for w in caught if w.category is InterpretedWarning]
    assert reason in warning
    assert warning.startswith("test_language.py:")


def unbound(i, j, x):
    if i:
        y = 1
    return y


@pytest.mark.parametrize(
    ("case", "error"),
    [
        (lambda i, j, x: math.log(i), "ValueError"),
        (lambda i, j, x: math.sqrt(i - 1) > 0, "ValueError"),
        (lambda i, j, x: (i - 1) ** 0.5 > 0, "TypeError"),
        (lambda i, j, x: int(math.inf * i if i == 0 else 1), "ValueError"),
        (lambda i, j, x: math.exp(1000 - 1000 * i) > 0, "OverflowError"),
        (lambda i, j, x: x % i > 0, "ZeroDivisionError"),
        (lambda i, j, x: (1, 2)[2 - i], "IndexError"),
        (lambda i, j, x: GRID[4 - i, 0], "IndexError"),
        (lambda i, j, x: PRICES[i - 1], "KeyError"),
        (lambda i, j, x: Grade(i - 1), "ValueError"),
        (lambda i, j, x: max(range(i)), "ValueError"),
        (lambda i, j, x: sum([PRICES[k - 1] for k in (i, 1) if k < 5]), "KeyError"),
        (unbound, "UnboundLocalError"),
    ],
)
def test_what_python_refuses_is_an_error_at_the_users_line(case, error):
    run = compiled(case, 1)
    assert run(1, 0, 0.5) == case(1, 0, 0.5)
    with pytest.raises(ModelError, match=rf"test_language.py:\d+: {error}"):
        run(0, 0, 0.5)
