"""Problems as a newcomer would type them, with no thought for the compiler."""

from dataclasses import dataclass, field
from enum import Enum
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
