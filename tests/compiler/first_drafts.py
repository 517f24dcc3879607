"""Problems as a newcomer would type them, with no thought for the compiler."""

import copy
import itertools
import math
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

import playout as po


class Queue(NamedTuple):
    waiting: int = 0
    arrival: str = "none"


@dataclass
class Admission(po.Model):
    capacity: int = 4
    fares: dict = field(default_factory=lambda: {"gold": 10, "basic": 3.5})
    service: float = 0.5
    patience: int | None = None

    actions = ["admit", "reject"]
    average = True

    def start(self, rng):
        return Queue()

    def allowed(self, state, action):
        return action == "reject" or (state.arrival != "none" and state.waiting < self.capacity)

    def step(self, state, action, rng):
        reward = -0.4 * state.waiting
        if action == "admit":
            reward += self.fares[state.arrival]
            state = state._replace(waiting=state.waiting + 1)
        if state.waiting and rng.random() < self.service:
            state = state._replace(waiting=state.waiting - 1)
        if self.patience is not None:
            state = state._replace(waiting=min(state.waiting, self.patience))
        arrival = rng.choice(["gold", "basic", "none"], p=[0.2, 0.5, 0.3])
        return state._replace(arrival=arrival), reward, False


class Perishable(po.Model):
    discount = 0.95

    def __init__(self, life=3, most=3):
        self.life = life
        self.actions = list(range(most + 1))
        self.demand = po.Distribution([0, 1, 2, 3], [0.2, 0.3, 0.3, 0.2])

    def start(self, rng):
        return (0,) * self.life

    def step(self, stock, order, rng):
        demand = wanted = rng.draw(self.demand)
        left = []
        for units in stock:
            sold = min(units, demand)
            demand -= sold
            left.append(units - sold)
        wasted, *kept = left
        return (*kept, order), 5 * (wanted - demand) - 2 * order - wasted, False


class Wear(Enum):
    GOOD = 1
    WORN = 2
    BROKEN = 3


class Job(Enum):
    RUN = "run"
    REPAIR = "repair"


WEAR = {Wear.GOOD: [0.7, 0.25, 0.05], Wear.WORN: [0, 0.6, 0.4], Wear.BROKEN: [0, 0, 1]}


class Machine(po.Model):
    actions = Job
    discount = 0.9

    def start(self, rng):
        return Wear.GOOD

    def income(self, wear):
        return {Wear.GOOD: 10, Wear.WORN: 6}.get(wear, 0)

    def step(self, wear, job, rng):
        if job is Job.REPAIR:
            return Wear.GOOD, -4 * wear.value, False
        return rng.choice(list(Wear), p=WEAR[wear]), self.income(wear), False


class InsuredMachine(Machine):
    def income(self, wear):
        return max(super().income(wear), 1.5)


@dataclass
class Tariff:
    prices: tuple = (1, 2.5, 6)
    moves: np.ndarray = field(
        default_factory=lambda: np.array([[0.6, 0.3, 0.1], [0.3, 0.4, 0.3], [0.1, 0.4, 0.5]])
    )


class Store(NamedTuple):
    charge: float
    level: int

    @property
    def room(self):
        return 1 - self.charge


class Battery(po.Model):
    actions = [-0.25, 0, 0.25]
    horizon = 6

    def __init__(self, loss=0.1):
        self.tariff = Tariff()
        self.wear = lambda flow: loss * abs(flow)

    def start(self, rng):
        return Store(0, rng.integers(len(self.tariff.prices)))

    def allowed(self, state, flow):
        return -state.charge <= flow <= state.room

    def step(self, state, flow, rng):
        level = rng.choice(3, p=self.tariff.moves[state.level])
        cost = flow * self.tariff.prices[state.level] + self.wear(flow)
        return (round(state.charge + flow, 2), level), -cost, False


class Triples(po.Model):
    """Roll three dice, then twice roll any of them again; score the best set."""

    actions = [(a, b, c) for a in (0, 1) for b in (0, 1) for c in (0, 1)]

    def start(self, rng):
        return tuple(sorted(rng.integers(1, 5, size=3))), 2

    def step(self, state, again, rng):
        dice, rolls = state
        dice = tuple(sorted(rng.integers(1, 5) if roll else die for die, roll in zip(dice, again)))
        if rolls == 1 or not any(again):
            return None, max(face * dice.count(face) for face in set(dice)), True
        return (dice, rolls - 1), 0, False


class ArrayNoughts(po.Model):
    actions = [(row, column) for row in range(3) for column in range(3)]

    def start(self, rng):
        return np.zeros((3, 3), dtype=int)

    def player(self, board):
        return np.count_nonzero(board) % 2

    def allowed(self, board, cell):
        return board[cell] == 0

    def step(self, board, cell, rng):
        mark = 1 if self.player(board) == 0 else -1
        board[cell] = mark
        lines = [*board, *board.T, board.diagonal(), np.fliplr(board).diagonal()]
        won = any((line == mark).all() for line in lines)
        return board, float(won), won or board.all()


LINES = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]


class TupleNoughts(po.Model):
    actions = range(9)

    def start(self, rng):
        return (" ",) * 9

    def player(self, board):
        return int(board.count("X") > board.count("O"))

    def allowed(self, board, cell):
        return board[cell] == " "

    def step(self, board, cell, rng):
        mark = "XO"[self.player(board)]
        board = board[:cell] + (mark,) + board[cell + 1 :]
        if any(all(board[i] == mark for i in line) for line in LINES):
            return board, 1, True
        return board, 0, " " not in board


class Maze(po.Model):
    walls = {(0, 3), (1, 1)}
    actions = ["N", "E", "S", "W"]
    discount = 0.9

    def start(self, rng):
        return 0, 0

    def step(self, state, action, rng):
        if rng.bernoulli(0.2):
            others = [a for a in self.actions if a != action]
            rng.shuffle(others)
            action = others[0]
        down, right = {"N": (-1, 0), "E": (0, 1), "S": (1, 0), "W": (0, -1)}[action]
        row, column = state[0] + down, state[1] + right
        if not (0 <= row < 3 and 0 <= column < 4) or (row, column) in self.walls:
            row, column = state
        return (row, column), -1, (row, column) == (2, 3)


@dataclass(frozen=True)
class Fleet:
    busy: tuple[bool, bool, bool] = (False, False, False)
    call: int | None = None

    @property
    def free(self):
        return [i for i, b in enumerate(self.busy) if not b]


class Ambulances(po.Model):
    actions = [None, 0, 1, 2]
    discount = 0.95

    def __init__(self, rate=0.6):
        self.rate = rate
        self.minutes = [[4, 9, 14], [8, 3, 9], [15, 8, 5]]

    def start(self, rng):
        return Fleet()

    def allowed(self, s, a):
        if a is None:
            return True
        return s.call is not None and a in s.free

    def step(self, s, a, rng):
        busy = list(s.busy)
        cost = 0
        if s.call is not None:
            if a is None:
                cost = 30
            else:
                cost = self.minutes[a][s.call]
                busy[a] = True
        busy = tuple(b and rng.random() > 0.3 for b in busy)
        call = rng.integers(3) if rng.random() < self.rate else None
        return replace(s, busy=busy, call=call), -cost, False


MAP = ["S..#.K", ".#.#..", ".#...#", ".##D#G"]


@dataclass(frozen=True)
class Pos:
    r: int
    c: int

    def __add__(self, o):
        return Pos(self.r + o.r, self.c + o.c)


@dataclass(frozen=True)
class Hero:
    pos: Pos
    key: bool = False


class Vault(po.Model):
    actions = "NSEW"
    discount = 0.97

    def start(self, rng):
        return Hero(Pos(0, 0))

    def step(self, s, a, rng):
        if rng.random() < 0.1:
            a = rng.choice(["N", "S", "E", "W"])
        moves = {"N": Pos(-1, 0), "S": Pos(1, 0), "E": Pos(0, 1), "W": Pos(0, -1)}
        p = s.pos + moves[a]
        if not (0 <= p.r < len(MAP) and 0 <= p.c < len(MAP[0])) or MAP[p.r][p.c] == "#":
            p = s.pos
        cell = MAP[p.r][p.c]
        if cell == "D" and not s.key:
            return s, -1, False
        return Hero(p, s.key or cell == "K"), (10 if cell == "D" else -1), cell in "DG"


@dataclass
class Fight:
    hp: list
    potions: list
    turn: int = 0


class Duel(po.Model):
    actions = ["hit", "smash", "heal"]

    def start(self, rng):
        return Fight([8, 8], [1, 1])

    def player(self, s):
        return s.turn

    def allowed(self, s, a):
        return a != "heal" or s.potions[s.turn] > 0

    def step(self, s, a, rng):
        s = copy.deepcopy(s)
        me, you = s.turn, 1 - s.turn
        match (a, rng.integers(1, 7)):
            case ("hit", _):
                s.hp[you] -= 2
            case ("smash", roll) if roll >= 4:
                s.hp[you] -= 5
            case ("heal", _):
                s.hp[me] = min(8, s.hp[me] + 4)
                s.potions[me] -= 1
        s.turn = you
        won = s.hp[you] <= 0
        return s, float(won), won


class Pricing(po.Model):
    actions = [49.0, 79.0, 119.0]

    def start(self, rng):
        return {"seats": 10, "days": 12}

    def step(self, state, price, rng):
        sold = min(state["seats"], rng.poisson(3 * math.exp(-price / 70)))
        new = {"seats": state["seats"] - sold, "days": state["days"] - 1}
        return new, price * sold, new["days"] == 0 or new["seats"] == 0


@dataclass
class Plant:
    wear: int = 0
    spares: int = 1
    ordered: bool = False


class Maintain(po.Model):
    actions = ["run", "replace", "order"]
    average = True

    def start(self, rng):
        return Plant()

    def allowed(self, s, a):
        return {"run": True, "replace": s.spares > 0, "order": not s.ordered and s.spares < 2}[a]

    def step(self, s, a, rng):
        s = replace(s)
        cost = s.wear**2 + 0.2 * s.spares
        if s.ordered and rng.random() < 0.5:
            s.spares += 1
            s.ordered = False
        if a == "replace":
            s.wear = 0
            s.spares -= 1
            cost += 4
        elif a == "order":
            s.ordered = True
        s.wear = min(5, s.wear + rng.binomial(2, 0.3))
        return s, -cost, False


class Health(Enum):
    GOOD = auto()
    WORN = auto()
    BROKEN = auto()


DECAY = {
    Health.GOOD: {Health.GOOD: 0.8, Health.WORN: 0.15, Health.BROKEN: 0.05},
    Health.WORN: {Health.WORN: 0.7, Health.BROKEN: 0.3},
    Health.BROKEN: {Health.BROKEN: 1.0},
}


@dataclass
class Shop:
    machines: list
    repairing: int | None = None


@dataclass
class Repair(po.Model):
    n: int = 2
    output: dict = field(default_factory=lambda: {Health.GOOD: 5, Health.WORN: 3, Health.BROKEN: 0})
    average = True

    @property
    def actions(self):
        return [None, *range(self.n)]

    def start(self, rng):
        return Shop([Health.GOOD] * self.n)

    def allowed(self, s, a):
        return a is None or (s.repairing is None and s.machines[a] is not Health.GOOD)

    def step(self, s, a, rng):
        if a is not None:
            s.repairing = a
        reward = sum(self.output[m] for i, m in enumerate(s.machines) if i != s.repairing)
        for i, m in enumerate(s.machines):
            if i == s.repairing:
                continue
            options = DECAY[m]
            s.machines[i] = rng.choice(list(options), p=list(options.values()))
        if s.repairing is not None and rng.random() < 0.6:
            s.machines[s.repairing] = Health.GOOD
            s.repairing = None
        return s, reward, False


class Kalah(po.Model):
    actions = range(3)

    def start(self, rng):
        return {"pits": [[1] * 3, [1] * 3], "store": [0, 0], "turn": 0}

    def player(self, s):
        return s["turn"]

    def allowed(self, s, a):
        return s["pits"][s["turn"]][a] > 0

    def step(self, s, a, rng):
        me = side = s["turn"]
        pits = s["pits"]
        seeds, pits[me][a] = pits[me][a], 0
        again = False
        while seeds:
            a += 1
            again = a == 3 and side == me
            if again:
                s["store"][me] += 1
                seeds -= 1
            elif a >= 3:
                side, a = 1 - side, -1
            else:
                pits[side][a] += 1
                seeds -= 1
        if not again:
            s["turn"] = 1 - me
        if not all(map(any, pits)):
            mine, theirs = (s["store"][p] + sum(pits[p]) for p in (me, 1 - me))
            return s, np.sign(mine - theirs), True
        return s, 0, False


class ShutTheBox(po.Model):
    actions = [c for n in (1, 2) for c in itertools.combinations(range(1, 7), n)]

    def start(self, rng):
        return (True,) * 6, rng.integers(1, 7)

    def allowed(self, s, a):
        return sum(a) == s[1] and all(s[0][t - 1] for t in a)

    def step(self, s, a, rng):
        up = tuple(u and t not in a for t, u in enumerate(s[0], start=1))
        nxt = (up, rng.integers(1, 7))
        return nxt, sum(a), not any(self.allowed(nxt, b) for b in self.actions)


class Arbitrage(po.Model):
    actions = (-0.5, 0.0, 0.5)
    horizon = 24
    prices = np.array([20.0, 35.0, 80.0])
    P = np.array([[0.6, 0.3, 0.1], [0.2, 0.6, 0.2], [0.1, 0.4, 0.5]])
    capacity = 2.0

    def start(self, rng):
        return {"charge": 0, "price": int(rng.integers(3)), "hour": 0}

    def allowed(self, s, a):
        return 0 <= s["charge"] + a <= self.capacity

    def step(self, s, a, rng):
        price = self.prices[s["price"]] * (1 + 0.3 * np.sin(2 * np.pi * s["hour"] / 24))
        eff = 1 / 0.9 if a > 0 else 0.9
        nxt = dict(s)
        nxt.update(charge=round(s["charge"] + a, 1), hour=(s["hour"] + 1) % 24)
        nxt["price"] = rng.choice(len(self.prices), p=self.P[s["price"]])
        return nxt, -price * a * eff, False


class Grocer(po.Model):
    actions = ["apple", "pear", None]
    discount = 0.9
    initial = {"apple": 0, "pear": 1}
    price = {"apple": 2, "pear": 3.5}

    def start(self, rng):
        return {fruit: self.initial[fruit] for fruit in self.price}

    def step(self, stock, order, rng):
        if order:
            stock[order] = min(stock[order] + 2, 3)
        sold = {fruit: min(n, rng.binomial(2, 0.4)) for fruit, n in stock.items()}
        takings = sum(self.price[fruit] * n for fruit, n in sold.items())
        return {fruit: n - sold[fruit] for fruit, n in stock.items()}, takings, False


class Lottery(po.Model):
    actions = range(3)
    horizon = 3

    def __init__(self):
        self.tickets = [1, 0]

    def start(self, rng):
        return self.tickets

    def step(self, held, ticket, rng):
        drawn = rng.choice(3, size=2, replace=False)
        return [held[1], ticket], sum(t in drawn for t in held) - 0.1 * ticket, False
