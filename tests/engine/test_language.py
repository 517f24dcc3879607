"""Compiled Python must give what the interpreter gives. Each case is a function of two ints and a float."""
# ruff: noqa: C416, RUF007

import bisect
import functools
import itertools
import math
import operator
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
from playout.engine.layout import layout_of
from playout.engine.numbers import Numbers, flatten
from playout.engine.simulator import Simulator
from playout.errors import InterpretedWarning, ModelError

POINTS = [(i, j, x) for i in range(4) for j in (-3, -1, 0, 2, 5) for x in (-2.5, 0.15, 0.5, 2.675)]
CODEC = Packed(layout_of(POINTS[0]))


def compiled(case, size):
    """`case(i, j, x)` as compiled code runs it."""
    sim = Simulator(CODEC.width, 1, start=NOTHING, step=NOTHING)
    function = StateFunction(lambda point: case(*point), CODEC)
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

    def __add__(self, other):
        return Point(self.row + other[0], self.column + other[1])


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
RAGGED = [[1], [], [2, 3.5], [4, 5, 6]]
NEIGHBOURS = ((1,), (0, 2), (1, 3, 0), (2,))
MAYBE = [None, 3, None, 5]
MAP = ["S.#", ".#.", "..G", "###"]
GRID = np.arange(12).reshape(4, 3)
BIG = np.arange(300_000.0)
SMALL = np.array([3, 100, 7, 20], np.int8)
COSTS = [Costs(1.0, [1, 2, 3]), Costs(2.0, [4])]
TAXED = Taxed(10.0, [1.5, 2, 3])
SPACE = SimpleNamespace(low=1, scale=lambda n: 3 * n)
N = 3


def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **keywords):
        return function(*args, **keywords)

    return wrapper


@logged
def weighted(a, b=2, *rest, scale=1.0):
    return (a + b + sum(rest)) * scale


@functools.cache
def squared(n):
    return n * n


@numba.njit
def cubed(n):
    return n**3


def near(i):
    yield i - 1
    if i:
        yield i + 1


def arithmetic(i, j, x):
    return (
        (
            i + j,
            i - x,
            j * j,
            j / 2,
            j // 2,
            j % 3,
            7 % (j or -4),
            x // 0.4,
            x % 0.4,
            divmod(j, 2),
            -j,
            +x,
            ~j,
        ),
        (j**i, x**2, 2**-1, 2.0**j, abs(x) ** 0.5, pow(j, 2), j << i, j >> 1, j & 6, j | i, j ^ 5, abs(j)),
        (
            float(j > 1),
            int(j > 1),
            (i > 1) + (j > 0),
            (i > 1) & (j > 0),
            -(i > 1),
            abs(i > 1),
            not x,
            bool(j),
        ),
        (
            min(i, x),
            max(i > 1, j, x),
            max(0, j),
            min((i, x, True)),
            sum((True, x, j)),
            i < j <= 2,
            i and x,
            j or x,
        ),
        (int(x), round(x), round(x, 1), round(x, 2), round(j, 1), round(i > 1), math.floor(x), math.ceil(x)),
        (
            math.log(i + 1),
            math.log(8, i + 2),
            math.sqrt(i),
            math.exp(x),
            math.hypot(i, j),
            math.isinf(float("inf")),
        ),
        (
            math.comb(5, i),
            math.factorial(i),
            math.gcd(i, j),
            math.isclose(x, 0.5),
            math.prod((i, j)),
            j.bit_count(),
        ),
    )


def tuples(i, j, x):
    board, mixed = (1, 2, 3, j), (i, x, True)
    first, *rest = board
    *_, last = board[: i + 1]
    cells = list(board)
    cells[i] = 9
    return (
        (
            board[:i] + (7,) + board[i + 1 :],
            (*board[1:], i),
            board[::-1],
            board[-1],
            board[i - 4],
            mixed[i % 3],
        ),
        (tuple(cells), (0,) * N, len((1, 2) * i), sum(board[j:]), sum(board[:: j or 1]), first, rest, last),
        (
            board.count(2),
            board.index(j),
            j in board[:2],
            board[:i] == (1, 2),
            board < (1, 2, i),
            board[:i] > (1,),
        ),
        (
            tuple(sorted(board)),
            sorted(board, reverse=True),
            sorted(board, key=lambda v: abs(v - 2)),
            max(*board),
        ),
        (tuple(reversed(board)), Pair(*board[i // 2 : i // 2 + 2]), len(NEIGHBOURS[i]), NEIGHBOURS[i][-1]),
    )


def generators(i, j, x):
    board = (3, i, j, 1)
    evens = (v for v in board if v % 2 == 0)
    return (
        (
            sum(v * x for v in board),
            any(v < 0 for v in board),
            all(v for v in board),
            sum(evens),
            sum(near(i)),
        ),
        (
            max(v - j for v in board),
            min((v for v in board if v > 3), default=-1),
            max(range(4), key=lambda k: board[k]),
        ),
        tuple(v + 1 if k == i else v for k, v in enumerate(board)),
        (
            sum(a * b for a in range(i) for b in range(a, 4)),
            next((k for k, v in enumerate(board) if v == 2), -1),
        ),
        (sum(a * b for a, b in zip(board, board[1:])), list(map(abs, board)), len(list(filter(None, board)))),
        (sum(a - b for a, b in itertools.product(range(i), (1, j))), list(itertools.accumulate(board))),
        (
            sum(b - a for a, b in itertools.pairwise(board)),
            bisect.bisect([0.2, 0.5, 1], x),
            [v for v in near(1)],
        ),
        max([(1, j), (i, 2)], key=operator.itemgetter(1)),
    )


def lists(i, j, x):
    shares, queue = [0] * 4, []
    shares[i] += x
    alias = queue
    for v in range(12 + i):
        alias.append(v * j)
    queue.insert(j, 99)
    queue.remove(0)
    queue += [queue.pop(), queue.pop(0)]
    queue.reverse()
    del queue[1]
    rows = [[0] * 2 for _ in range(2)]
    rows[i % 2][1] = j
    seen = {i, j}
    seen.add(2)
    tally = {}
    for v in (i, j, 2):
        tally[v] = tally.get(v, 0) + 1
    return (
        (shares, queue[:9], len(queue), rows, [i] + [j] * 2, [i, j] == [2, 2], [i] == (i,), bool(RAGGED[i])),
        (len(seen), sorted(seen)[0], 5 in seen, len(set(queue)), max(v for v in {i, 2}), seen == {2}),
        (
            max(tally.values()),
            len(tally),
            {k: k * x for k in range(4)}[i],
            {"a": j, "b": x}["b"],
            {1: 5}.get(i, x),
        ),
    )


def containers(i, j, x):
    return (
        (
            (i, j) in WALLS,
            Point(i, j) in HOLES,
            j in range(-1, 6, 3),
            j in [0, 2],
            j not in {2, 5},
            i in GRID,
        ),
        (
            PRICES.get(j, -1),
            PRICES[i % 3],
            j in PRICES,
            sum(k * v for k, v in PRICES.items()),
            PRICES.get(j) is None,
        ),
        (
            SETTINGS["table"][SETTINGS["count"]],
            SETTINGS["rate"],
            SETTINGS["name"] == "sun",
            BY_PLACE.get((i, j), 0.5),
        ),
        (
            sum(RAGGED[i]),
            len(RAGGED[i] + [1]),
            RAGGED[3] * 2,
            RAGGED[i] == [1],
            MAYBE[i] or 0,
            MAYBE[i] is None,
        ),
        (MAP[i][j % 3] == "#", MAP[i][0] in "SG", len(MAP[i]), sum(c == "." for c in MAP[i]), BIG[i * 1000]),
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
            Point(i, j) + move.value,
            Pair(b=x, a=i)._replace(a=x),
            Point._make([i, j]),
            isinstance(point, tuple),
        ),
        (
            move is Move.UP,
            move.name == "LEFT",
            move.is_vertical,
            move.opposite().value,
            BY_MOVE[move],
            len(Move),
        ),
        (Move["UP"] != move, sum(m.value[0] for m in Move if m != move), sky == "sun", sky.value == "rain"),
        (
            Grade(i) + 1,
            Grade(i) is Grade.BAD,
            Grade(i).value,
            Grade(i).name == "NEW",
            GRID[Grade(i), Grade.WORN],
        ),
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
    import math as maths

    def scaled(v, by=i):
        return v * by + offset

    offset = 1
    early = scaled(2)
    offset = x
    if (twice := 2 * j) > 3:
        twice += 1
    match (i, j):
        case (0, _):
            kind = 1
        case (1 | 2, n) if n > 0:
            kind = n
        case _:
            kind = -1
    match Point(i, j):
        case Point(row=3, column=c):
            kind += c
    assert i < 10, f"{i} is {x:.2f} too {'large' if j else 'big'}"
    if i > 10:
        raise ValueError(f"{i!r}")
    best, n = None, 0
    while True:
        n += 1
        if n % 2:
            continue
        if best is None or n * x > best:
            best = n * x
        if n > i:
            break
    for k in range(i):
        if k == j:
            break
    else:
        k = -1
    try:
        safe = 1 / (i + 1)
    except ZeroDivisionError:
        safe = 0
    if N > 5:
        print("never compiled")
    called = weighted(i), weighted(i, j, 1, 2, scale=x), squared(j), cubed(j), maths.sqrt(4)
    return early, scaled(2), twice, kind, best, k, safe, called


def numpy(i, j, x):
    board = np.zeros((3, 3), dtype="int8")
    board[i % 3, 1] = j
    board[0] += 1
    copy = board.copy()
    copy[:, 2] = (1, 2, i)
    mask = copy == 1
    return (
        (
            board,
            copy.sum(),
            mask.any(),
            np.all(mask[0]),
            np.count_nonzero(copy),
            copy.max(),
            copy.sum(axis=0),
        ),
        (
            np.array([i, x]),
            np.array([[i, j], [1, 2]], dtype=float).T,
            np.ones(2, int),
            np.full(2, x),
            GRID[i].tolist(),
        ),
        (
            GRID[Point(i, 1)],
            GRID[i, ::-1],
            GRID[[0, i], 1],
            np.argmax(GRID[i] * j),
            np.clip(j, 0, 2),
            np.sum((i, j)),
        ),
        (
            np.minimum(GRID[i], 4),
            np.exp(x),
            GRID.shape,
            len(GRID),
            tuple(copy.flatten()),
            SMALL[i] + 1,
            np.trace(copy),
        ),
        (
            GRID[i].astype("float64") / 2,
            np.where(GRID[i] > 4, 1, 0),
            np.diag(copy),
            np.mean([i, x]),
            np.int8(j),
        ),
        (
            mask.all(axis=1),
            GRID.max(0),
            GRID @ GRID[i],
            GRID[i] @ copy,
            np.dot((i, x), [1, 2]),
            np.fliplr(copy).diagonal(),
        ),
    )


@pytest.mark.parametrize(
    "case", [arithmetic, tuples, generators, lists, containers, classes, statements, numpy]
)
def test_ordinary_python_compiles_whole(case):
    assert_same(case)


def test_code_without_source_compiles():
    scope = {}
    exec("def case(i, j, x):\n    return tuple(v + x for v in (1, 2, 3)[:i] + (j,) * (3 - i))", scope)
    assert_same(scope["case"])


def test_lists_and_arrays_may_outgrow_the_stack():
    assert_same(
        lambda i, j, x: sum(len([j] * 3000) + np.ones(5000).sum() + (GRID * j)[i, 0] for _ in range(20))
    )


def countdown(n):
    return 0 if n <= 0 else 1 + countdown(n - 1)


def handled(i, j, x):
    try:
        return i / j
    except ZeroDivisionError:
        return -1


@pytest.mark.filterwarnings("ignore:overflow encountered")
@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (lambda i, j, x: 2**j, "negative power"),
        (lambda i, j, x: (j * 2**62 * 4) // 2**62, "more than 64 bits"),
        (lambda i, j, x: (1 << 30 * i) % 7 + (10 ** (7 * i)) % 7, "more than 64 bits"),
        (lambda i, j, x: ~(GRID[i, 0] > 2), "~ on a bool"),
        (lambda i, j, x: SMALL[i] * 2, "does not fit NumPy's int8"),
        (lambda i, j, x: np.uint8(i) - 1, "does not fit NumPy's uint8"),
        (lambda i, j, x: next(v for v in {8 * i, j, 16}), "order of a set"),
        (lambda i, j, x: len(f"{j}") if i else 0, "makes a new string"),
        (lambda i, j, x: countdown(i), "countdown calls itself"),
        (lambda i, j, x: isinstance(i or x, int), "ints, floats"),
        (handled, "divides by zero"),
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
        (lambda i, j, x: MAYBE[i] + 1, "TypeError"),
        (unbound, "UnboundLocalError"),
    ],
)
def test_what_python_refuses_is_an_error_at_the_users_line(case, error):
    run = compiled(case, 1)
    assert run(1, 0, 0.5) == case(1, 0, 0.5)
    with pytest.raises(ModelError, match=rf"test_language.py:\d+: {error}"):
        run(0, 0, 0.5)
