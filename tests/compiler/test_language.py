"""Compiled Python must give what the interpreter gives. Each case is a function of two ints and a float."""

import copy
import functools
import itertools
import math
import warnings
from collections import Counter, namedtuple
from dataclasses import astuple, dataclass, field, replace
from enum import Enum, IntEnum, StrEnum
from types import SimpleNamespace
from typing import ClassVar, NamedTuple

import numba
import numpy as np
import pytest
from numba.core.runtime import _nrt_python as runtime

from playout.compiler.function import NumericFunction, StateFunction, flatten
from playout.errors import InterpretedWarning, ModelError
from playout.runtime.codec import Packed
from playout.runtime.layout import layout_of
from playout.runtime.pointer import NOTHING
from playout.runtime.simulator import Simulator

POINTS = [(i, j, x) for i in range(4) for j in (-3, -1, 0, 2, 5) for x in (-2.5, 0.15, 0.5, 2.675)]
CODEC = Packed(layout_of(POINTS[0]))


def compiled(case, size):
    """`case(i, j, x)` as compiled code runs it."""
    sim = Simulator(CODEC.width, 1, start=NOTHING, step=NOTHING)
    function = StateFunction(lambda point: case(point[0], point[1], point[2]), CODEC)
    reading = NumericFunction(function, size, sim, CODEC.encode_all([])).reading(sim)

    def run(*point):
        sim.state[:] = CODEC.encode(point)
        reading.read()
        return reading.numbers.copy()

    return run


def assert_same(case):
    """Returns how many lists and arrays the compiled calls left allocated."""
    run = compiled(case, len(flatten(case(*POINTS[0]))))
    runtime.memsys_enable_stats()
    before = runtime.memsys_get_stats_mi_alloc() - runtime.memsys_get_stats_mi_free()
    for point in POINTS:
        np.testing.assert_allclose(run(*point), flatten(case(*point)), rtol=1e-13, err_msg=str(point))
    left = runtime.memsys_get_stats_mi_alloc() - runtime.memsys_get_stats_mi_free() - before
    runtime.memsys_disable_stats()
    return left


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
SINGLES, DOUBLES = np.array([0.1, 0.7, 1.3, 2.675], np.float32), np.array([0.15, 2.675, 0.285, -1.5])
MAP = ["#..#", "ab.c", "....", "é.#x"]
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


@dataclass(frozen=True, order=True, slots=True)
class Job:
    size: int
    due: int | None = None
    LIMIT: ClassVar[int] = 4

    def __post_init__(self):
        if self.size >= 100:
            raise ValueError("too large")

    def __add__(self, other):
        return Job(self.size + other.size, self.due)

    @property
    def is_late(self):
        return self.due is not None and self.due < 0


@dataclass
class Shop:
    stock: int = 0
    cash: float = 0.5
    orders: list = field(default_factory=lambda: [1, 2])

    def worth(self):
        return self.stock + self.cash

    def sell(self):
        self.stock -= 1


JOBS = {Job(0): 1.5, Job(1, 2): 2}


def dataclasses(i, j, x):
    job, shop = Job(i, j or None), Shop(i)
    worth = shop.worth()
    shop.stock += x
    shop.orders[0] = j
    other, deep = replace(shop, cash=2), copy.deepcopy(shop)
    other.orders[1] = 7
    other.stock, deep.orders[0] = 3, 99
    return (
        (job == Job(1, 2), job.is_late, job.LIMIT, job.due or 7, (job + job).size, JOBS.get(job, 0)),
        (Job(i, 0) < Job(j, 1), astuple(Job(*(i, j))), isinstance(job, Job), isinstance(job, (tuple, Shop))),
        (worth, shop.stock, shop.orders, other.stock, other.cash, deep.orders, shop == other),
    )


def dicts(i, j, x):
    state, counts = {"stock": i, "cash": x}, {}
    after, poor = dict(state), {**state, "cash": 0}
    after["stock"] += j
    state["cash"] *= sum(state.values())
    for die in i, j, 2:
        counts[die] = counts.get(die, 0) + 1
    tally, squares = Counter((i, j, 2)), {k: k * k for k in range(i)}
    return (
        (state["stock"], state["cash"], after["stock"], after["cash"], poor["stock"], poor["cash"]),
        (max(counts.values()), len(counts), tally[2], tally[7], tally.most_common(1), squares.get(j, -1)),
    )


def patterns(i, j, x):
    bound, place = 0, (i, j) if j else None
    match place:
        case None:
            kind = 0
        case (0, _):
            kind = 1
        case (1 | 2, bound) if bound > 0:
            kind = 2
        case (a, b):
            kind = a * b
    match Job(i, j or None):
        case Job(0, None):
            due = 1
        case Job(size=1, due=found):
            due = found or 7
        case _:
            due = 0
    return kind, bound, due


def letters(i, j, x):
    row = MAP[i]
    return row[j % 4] == "#", len(row), row[-1] in "#x", row.count("."), [c == "." for c in row], bool(row)


def sequences(i, j, x):
    merged, row = (i, j) if j else tuple(k + i for k in range(2)), [3, i, j]
    row.sort(key=lambda v: abs(v))
    return (
        (
            merged,
            row,
            tuple(map(int, (x, j))),
            (4, 5)[i > 1],
            GRID[i if i < 9 else None, 0],
            list(enumerate(row, start=1)),
        ),
        (sum(a * b for a, b in itertools.product((i, j), repeat=2)), min(10**18, x), int(1e18) + i > 0),
        (WALLS[1:], WALLS == [(0, 2), (1, -1), (3, 5)], WALLS + [(i, j)], np.array(WALLS), np.argmax([i, j])),
        (
            int(SINGLES[i] * 10),
            SINGLES[i] / 3,
            math.sin(SINGLES[i]),
            SINGLES * float(x),
            j.bit_count(),
            math.isclose(x, 0.5),
        ),
    )


ROADS = {"a": ["b", "c"], "b": ["a"], "c": []}
NEIGHBOURS = ((1, 2), (0,), (0, 1, 3), ())
OUTCOMES = {s: {a: [(1 / (a + 1), k, k == 1) for k in range(a + 1)] for a in range(2)} for s in range(4)}
WEAR = {"good": {"good": 0.5, "bad": 0.5}, "bad": {"bad": 1}}


def ragged(i, j, x):
    town, row = "abcc"[i], WEAR["good" if i else "bad"]
    return (
        (sum(len(ROADS[other]) for other in ROADS[town]), "b" in ROADS[town], ROADS[town] == []),
        (sum(NEIGHBOURS[i]), j in NEIGHBOURS[i], NEIGHBOURS[i] == (0,), row["bad"], row.get("good", 0)),
        (sum(p * after for p, after, done in OUTCOMES[i][j % 2] if not done), OUTCOMES[i][1][1]),
    )


def changed_dicts(i, j, x):
    stock, tally = {"a": i, "b": j}, Counter(k % 2 for k in (i, j, 1))
    before, counted = stock | {"b": 7}, tally.copy()
    stock["a" if j else "b"] += x
    stock.update(a=stock["b"], b=stock["a"])
    tally[i] -= Counter(MAP[i]).most_common(1)[0][1]
    rows, shelves = ([i], [j]), {0: [1], 1: [2]}
    shelves[i % 2] = rows[0]
    rows = rows[: i % 2] + (shelves[1],) + rows[i % 2 + 1 :]
    rows[0][0] += 1
    before["a"] += rows[1][0] + shelves[0][0]
    return (
        stock["a"],
        stock["b"],
        before["a"],
        before["b"],
        tally[1],
        counted[1],
        dict(zip((0, 1), (j, i)))[1],
    )


def loops(i, j, x):
    row, total = [2, i, j], sum(k for k in range(i))
    for k in reversed(row):
        row[0] += 1
        total += k
    low, high = (SETTINGS["table"][k] for k in (0, i))
    match "ab" if i else "b":
        case str(text):
            total += text == "ab"
    return (
        [sum(column) for column in zip(*[row, row[::-1]])],
        (total, low, high, not row, list(reversed(range(j, j + 5, 4))), len({k % 2 for k in row})),
        (set(row[1:]) == {0, 2}, {0} <= set(row), sum(a * b for a, b in zip(row, row, strict=True))),
    )


def used_up(i, j, x):
    pairs, back, columns = itertools.product(range(i), (1, 2)), reversed((i, j)), zip(*[[i, 1], [j, 2]])
    total = 0
    for _ in range(2):
        for a, b in pairs:
            total += a * b
        total += sum(back) + sum(sum(column) for column in columns)
        ages = range(i) if j else reversed(range(i))
        for age in ages:
            total = 2 * total + age
    once = reversed(range(i))
    for _ in range(2):
        for age in once:
            total = 2 * total + age
    return total


def arrays(i, j, x):
    board, halves = GRID.copy(), np.full(10, 0.1)
    board.flat[-1 - i] = j
    board[:, board[0] > 0] += GRID[0, 1:]
    return (
        (board, GRID.flat[j], halves.sum() >= 1, np.fmod(GRID[i] - 7, 3), (halves * 10 // 0.1)[0]),
        (np.argsort(np.arange(20) % 3, kind="stable"), DOUBLES @ (j < SMALL), DOUBLES @ GRID),
        (np.concatenate([[x], DOUBLES[:i], (j,)]).sum(), np.array([GRID[k, 1] * x for k in range(2)])),
        (sum(0.1 for _ in range(10)) >= 1, sum(halves) >= 1, list(np.ndindex(*GRID.shape))[i]),
    )


def sign(n):
    return (n > 0) - (n < 0)


def signs(i, j, x):
    return sign(j) * DOUBLES[i], sign(int(GRID[i, 0])), np.sign(np.array([200, i], np.uint8))


def sums(i, j, x):
    """From Python 3.12, `sum` makes up for its rounding errors."""
    return (
        sum([0.1] * 10) >= 1,
        sum((1e16, x, -1e16)),
        sum(0.1 * k for k in range(i + 9)) - 3.6,
        sum([x, x], j),
    )


@pytest.mark.parametrize(
    "case",
    [
        *(used_up, arrays, signs, sums),
        *(arithmetic, tuples, generators, containers, classes, statements, copies, numerics),
        *(dataclasses, dicts, patterns, letters, sequences, ragged, changed_dicts, loops),
    ],
)
def test_ordinary_python_compiles_whole_and_frees_what_it_makes(case):
    assert assert_same(case) == 0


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


def shares_within(i, j, x):
    totals = [0, 0]

    def share():
        totals[0] = x

    share()
    return totals


def aliased(i, j, x):
    shop, history = Shop(i), []
    for _ in range(2):
        shop.stock += 1
        history.append(shop)
    return history[0].stock


def changed_by_method(i, j, x):
    shop = Shop(i)
    shop.sell()
    return shop.stock


def viewed(i, j, x):
    state = {"stock": i}
    values = state.values()
    state["stock"] = 5
    return sum(values)


def copied_twice(i, j, x):
    rows = copy.deepcopy([[i, j]] * 2)
    rows[0][0] = 7
    return rows[1][0]


def grown(i, j, x):
    n = 0.5 if i > 5 else 2**52 + i
    return (n * 4 + 1) - n * 4


def kept_zip(i, j, x):
    def pairs(n):
        return zip(range(n), range(n))

    return sum(a for a, _ in [pairs(k) for k in (i, 2)][-1])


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
        (lambda i, j, x: next(v for v in {8 * i, j, 16}), "goes through a set"),
        (lambda i, j, x: countdown(i), "calls itself"),
        (lambda i, j, x: sum([Vector(i), Vector(j)], Vector(0))[0], "no add here"),
        (handled, "no try statement"),
        (shares, "begin the list with floats"),
        (shares_within, "begin the list with floats"),
        (lambda i, j, x: {i: 1, 1: 2}[1], "a key twice"),
        (aliased, "object that is shared"),
        (changed_by_method, "object that is shared"),
        (viewed, "object that is shared"),
        (lambda i, j, x: ((0.5 if i > 5 else 123456789 + i) * 1103515245123 + 1) % 7, "beyond 2**53"),
        (lambda i, j, x: max(2**53 + i, x) - 2**53, "beyond 2**53"),
        (lambda i, j, x: (2**53 + i > 2.0**53, abs(i - 2**63) > 0), "beyond"),
        (lambda i, j, x: (DOUBLES[i] > 0) + (j > 0), "True + True"),
        (lambda i, j, x: round(DOUBLES[i], 2), "round this tie"),
        (lambda i, j, x: SINGLES[i] == 0.1, "rounding of a float32"),
        (lambda i, j, x: SMALL * 2, "small ints"),
        (copied_twice, "stands twice"),
        (grown, "beyond 2**53"),
        (lambda i, j, x: 2**53 + 1 + i > 2.0**53 + i, "beyond 2**53"),
        (lambda i, j, x: j.item() if i > 9 else j, "a Python number"),
        (lambda i, j, x: [i, j].argmax() if i > 9 else j, "no .argmax()"),
        (lambda i, j, x: math.trunc(GRID[i, 0]) if i > 9 else j, "none of NumPy's ints"),
        (kept_zip, "an iterator is returned or stored"),
        (lambda i, j, x: (2**53 + 1) / (i + 3) == 2**53 / 3, "beyond 2**53"),
        (lambda i, j, x: np.add(SMALL, 100), "small ints"),
        (lambda i, j, x: max(SMALL[i], 0) * 2, "small ints"),
        (lambda i, j, x: weighted(max(SMALL[i], 0), 100), "small numbers"),
        (lambda i, j, x: SINGLES[i] * DOUBLES[i], "a float32 meets"),
        (lambda i, j, x: weighted(SINGLES[i], DOUBLES[i]), "a float32 meets"),
        (lambda i, j, x: max(SINGLES[i], 0.5) * 0.1, "small numbers"),
        (lambda i, j, x: np.argsort(np.arange(20) % 3), "ties in argsort"),
        (lambda i, j, x: np.partition(GRID[i], 1)[1], "no np.partition()"),
        (lambda i, j, x: GRID.view(np.uint64)[i], "no .view()"),
        (lambda i, j, x: hash(j), "no hash()"),
        (copied_shares, "begin the list with floats"),
        (lambda i, j, x: MAP[i].upper() == "#", ".upper"),
    ],
)
def test_what_would_differ_gets_pythons_answer_and_one_warning(case, reason):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", InterpretedWarning)
        assert_same(case)
    [warning] = [str(w.message) for w in caught if w.category is InterpretedWarning]
    assert reason in warning
    assert warning.startswith("test_language.py:")


def halved(n):
    return 2**-n  # The line to blame.


def test_the_warning_for_one_call_names_the_innermost_line():
    with pytest.warns(InterpretedWarning, match="negative power.*\n.*The line to blame"):
        assert_same(lambda i, j, x: x + halved(i))


def unbound(i, j, x):
    if i:
        y = 1
    return y


def added_in_place(i, j, x):
    stock = np.zeros(3)
    stock += DOUBLES[: 2 + i]
    return stock[0]


def written_flat(i, j, x):
    seen = np.zeros((2, 2))
    seen.flat[10**12 * (1 - i)] = 1
    return seen.sum()


@pytest.mark.parametrize(
    ("case", "error"),
    [
        (added_in_place, "ValueError"),
        (written_flat, "IndexError"),
        (lambda i, j, x: GRID.flat[12 - i], "IndexError"),
        (lambda i, j, x: GRID[:, SMALL[: 2 + i] > 5].sum(), "IndexError"),
        (lambda i, j, x: np.add(DOUBLES[:3], 1, out=np.zeros(2 + i))[0], "ValueError"),
        (lambda i, j, x: SMALL[0] // (128 - i), "OverflowError"),
        (lambda i, j, x: (SMALL // (128 - i))[0], "OverflowError"),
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
        (lambda i, j, x: Job(100 - i).size, "ValueError"),
        (lambda i, j, x: np.array([128 - i], np.int8)[0], "OverflowError"),
        (lambda i, j, x: SMALL[SMALL[: 3 + i] > 5].sum(), "IndexError"),
        (lambda i, j, x: MAP[0][4 - i] == "#", "IndexError"),
        (unbound, "UnboundLocalError"),
    ],
)
def test_what_python_refuses_is_an_error_at_the_users_line(case, error):
    run = compiled(case, 1)
    assert run(1, 0, 0.5) == case(1, 0, 0.5)
    with pytest.raises(ModelError, match=rf"test_language.py:\d+: {error}"):
        run(0, 0, 0.5)


@pytest.mark.parametrize(
    "case",
    [
        lambda i, j, x: 0 if i else (DOUBLES[i] > 0) - (j > 0),
        lambda i, j, x: 0 if i else sign(DOUBLES[i]),
        lambda i, j, x: 0 if i else sign(weighted(DOUBLES[i], 2)),
        lambda i, j, x: 0 if i else sign([j, GRID[i, 0]][1]),
        lambda i, j, x: 0 if i else sorted(DOUBLES, key=sign)[0],
    ],
)
def test_numpys_bools_are_not_subtracted(case):
    with pytest.warns(InterpretedWarning, match="bools cannot be subtracted"):
        run = compiled(case, 1)
    with pytest.raises(ModelError, match="TypeError"):
        run(0, 0, 0.5)


@pytest.mark.parametrize(
    "function", [lambda flag: [Point(0, 1), Point(0.5, 1)][int(flag)].row, lambda flag: (1, 0.5)[int(flag)]]
)
def test_the_users_own_njit_accepts_no_more_than_numba_does(function):
    assert_same(lambda i, j, x: ((Point(0, 1) if i else Point(0.5, 1)).row, (j, x)[i % 2]))
    with pytest.raises(numba.TypingError):
        numba.njit(function)(True)
