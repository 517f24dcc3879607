"""The zoo's games as a user in a hurry would type them: boards in arrays, and plain loops."""

from typing import NamedTuple

import numpy as np

import playout as po

LINES = ((0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6))


class Position(NamedTuple):
    board: np.ndarray
    moves: int


class PlainTicTacToe(po.Model):
    actions = range(9)

    def start(self, rng):
        return Position(np.zeros(9, np.int8), 0)

    def player(self, state):
        return state.moves % 2

    def allowed(self, state, cell):
        return state.board[cell] == 0

    def step(self, state, cell, rng):
        board, mark = state.board, 1 + state.moves % 2
        board[cell] = mark
        for a, b, c in LINES:
            if board[a] == mark and board[b] == mark and board[c] == mark:
                return Position(board, state.moves + 1), 1.0, True
        return Position(board, state.moves + 1), 0.0, state.moves == 8


class PlainConnectFour(po.Model):
    actions = range(7)

    def start(self, rng):
        return Position(np.zeros((6, 7), np.int8), 0)

    def player(self, state):
        return state.moves % 2

    def allowed(self, state, column):
        return state.board[5, column] == 0

    def step(self, state, column, rng):
        board, mark, row = state.board, 1 + state.moves % 2, 0
        while board[row, column] != 0:
            row += 1
        board[row, column] = mark
        for up, across in (0, 1), (1, 0), (1, 1), (1, -1):
            length = 1
            for sign in 1, -1:
                r, c = row + sign * up, column + sign * across
                while 0 <= r < 6 and 0 <= c < 7 and board[r, c] == mark:
                    length, r, c = length + 1, r + sign * up, c + sign * across
            if length >= 4:
                return Position(board, state.moves + 1), 1.0, True
        return Position(board, state.moves + 1), 0.0, state.moves == 41


class PlainPig(po.Model):
    actions = ("roll", "hold")

    def start(self, rng):
        return 0, 0, 0, 0

    def player(self, state):
        return state[3]

    def step(self, state, action, rng):
        mine, theirs, turn, player = state
        if action == "hold" or mine + turn >= 100:
            won = mine + turn >= 100
            return (theirs, mine + turn, 0, 1 - player), 1.0 if won else 0.0, won
        die = rng.integers(1, 7)
        if die == 1:
            return (theirs, mine, 0, 1 - player), 0.0, False
        return (mine, theirs, turn + die, player), 0.0, False


def cell(direction, line, i):
    """The ith cell of a line of the 2048 board, counted from the side that the tiles slide to."""
    i = 3 - i if direction % 2 else i
    return (line, i) if direction < 2 else (i, line)


class Plain2048(po.Model):
    actions = range(4)

    def start(self, rng):
        board = np.zeros((4, 4), np.int64)
        self.add_tile(board, rng)
        self.add_tile(board, rng)
        return board

    def add_tile(self, board, rng):
        empty = 0
        for i in range(16):
            empty += board[i // 4, i % 4] == 0
        skip = rng.integers(empty)
        for i in range(16):
            if board[i // 4, i % 4] == 0:
                if skip == 0:
                    board[i // 4, i % 4] = 2 if rng.random() < 0.9 else 4
                skip -= 1

    def allowed(self, board, direction):
        for line in range(4):
            for i in range(3):
                near, far = board[cell(direction, line, i)], board[cell(direction, line, i + 1)]
                if far != 0 and (near == 0 or near == far):
                    return True
        return False

    def step(self, board, direction, rng):
        points = 0
        for line in range(4):
            filled, last = 0, 0
            for i in range(4):
                tile = board[cell(direction, line, i)]
                board[cell(direction, line, i)] = 0
                if tile != 0 and tile == last:
                    board[cell(direction, line, filled - 1)] = 2 * tile
                    points, last = points + 2 * tile, 0
                elif tile != 0:
                    board[cell(direction, line, filled)] = tile
                    filled, last = filled + 1, tile
        self.add_tile(board, rng)
        for way in range(4):
            if self.allowed(board, way):
                return board, points, False
        return board, points, True
