"""The classes, tables and helpers that generated programs use. Each generated module begins with this text."""

# ruff: noqa: F401
import bisect
import copy
import dataclasses
import functools
import heapq
import itertools
import math
from collections import Counter, deque
from dataclasses import astuple, dataclass, replace
from enum import Enum, IntEnum
from typing import NamedTuple

import numpy as np

import playout as po


class Move(Enum):
    UP = (-1, 0)
    DOWN = (1, 0)
    LEFT = (0, -1)
    RIGHT = (0, 1)


class Grade(IntEnum):
    NEW = 0
    WORN = 1
    BAD = 2


class Point(NamedTuple):
    row: int
    column: int = 2

    @property
    def distance(self):
        return abs(self.row) + abs(self.column)

    def moved(self, move):
        return Point(self.row + move.value[0], self.column + move.value[1])

    def __add__(self, other):
        return Point(self.row + other.row, self.column + other.column)

    def __sub__(self, other):
        return Point(self.row - other.row, self.column - other.column)


@dataclass
class Stock:
    count: int
    price: float = 1.5

    def worth(self):
        return self.count * self.price


STEPS = (3, -1, 0, 2)
MOVES = list(Move)
DIRECTIONS = [(0, 1), (1, 0), (1, 1), (-1, 1), (0, -1)]
OPEN = [1, 1, 1, 1, 1, 1, 0, 0]
WALLS = [(0, 2), (1, -1), (3, 3)]
HOLES = {2, 3, -1}
PRICES = {0: 4, 1: 1, 2: 7, 3: 2, 5: 8}
NAMES = ["sun", "rain", "fog"]
FARES = {"sun": 3, "rain": 10, "fog": -2}
MAP = ["#..#", "....", ".#..", "...#"]
RAGGED = [[1], [2, 3], [4, 5, 6], [7]]
SQUARE = [[1, 2], [3, 4]]
DEMAND = po.Distribution([0, 2, 5], [0.3, 0.5, 0.2])
WEIGHTS = np.array([0.1, -1.5, 2.675])
TENTHS = np.arange(1, 21) / 10
SMALL = np.array([3, 100, -7], np.int8)
GRID = np.array([[3, 0, -2], [1, 5, 1], [0, -4, 2]])


def digest(numbers):
    """An int that depends on each of some ints, and on their order."""
    total = 1
    for number in numbers:
        total = (total * 31 + int(number)) % 10_007
    return total


def spelling(word):
    return digest([len(word), *["sunraifog-0123456789".find(letter) for letter in word]])


def blend(numbers):
    total = 0.0
    for number in numbers:
        total = total / 2 + float(number)
    return total


def clamp(n, low=0, *, high=5):
    return max(low, min(n, high))


@functools.cache
def square(n):
    return n * n


class State(NamedTuple):
    rare: bool
    a: int
    b: int
    x: float
    row: tuple


class Base(po.Model):
    def __init__(self):
        self.size, self.rate = 5, 0.25
        self.costs, self.prices = [4, -1, 2, 2, 7], [0.1, 2.5, -0.3, 1.0]
        self.rule = lambda n: 3 * n + 1

    @staticmethod
    def double(n):
        return 2 * n

    def start(self, rng):
        return State(False, 0, 0, 0.5, (0, 0, 0, 0))


class ArrayState(NamedTuple):
    rare: bool
    a: int
    b: int
    x: float
    row: tuple
    cells: np.ndarray
    board: np.ndarray


class WithArrays(Base):
    def __init__(self):
        super().__init__()
        self.stock = np.array([2, 0, 2])

    def start(self, rng):
        return ArrayState(False, 0, 0, 0.5, (0, 0, 0, 0), np.zeros(3, np.int64), np.zeros((3, 3), np.int8))
