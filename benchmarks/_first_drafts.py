"""Games as a new user would type them, with lists and no thought for speed. Their rules are OpenSpiel's."""

from dataclasses import dataclass

import playout as po


@dataclass
class Sowing:
    cups: list[int]  # Each player's six cups, then that player's store.
    mover: int


class Mancala(po.Model):
    actions = range(6)

    def start(self, rng):
        return Sowing([4, 4, 4, 4, 4, 4, 0] * 2, 0)

    def player(self, state):
        return state.mover

    def legal_actions(self, state):
        return [cup for cup in range(6) if state.cups[7 * state.mover + cup]]

    def step(self, state, cup, rng):
        cups = state.cups
        home, away = 7 * state.mover + 6, 13 - 7 * state.mover
        at = home - 6 + cup
        stones, cups[at] = cups[at], 0
        while stones:
            at = (at + 1) % 14
            if at != away:
                cups[at] += 1
                stones -= 1
        if home - 6 <= at < home and cups[at] == 1 and cups[12 - at]:
            cups[home] += 1 + cups[12 - at]
            cups[at] = cups[12 - at] = 0
        if at != home:
            state.mover = 1 - state.mover
        mine, theirs = sum(cups[home - 6 : home]), sum(cups[away - 6 : away])
        if mine and theirs:
            return state, 0, False
        lead = mine + cups[home] - theirs - cups[away]
        return state, (lead > 0) - (lead < 0), True


@dataclass
class Discs:
    rows: list[list[int]]  # 0 is empty; 1 and 2 are the players.
    mover: int


NEIGHBOURS = [(-1, -1), (-1, 0), (-1, 1), (0, -1), (0, 1), (1, -1), (1, 0), (1, 1)]
PASS = 64


def captured(rows, square, colour):
    row, column = divmod(square, 8)
    found = []
    if rows[row][column] == 0:
        for down, right in NEIGHBOURS:
            run = []
            r, c = row + down, column + right
            while 0 <= r < 8 and 0 <= c < 8 and rows[r][c] == 3 - colour:
                run.append((r, c))
                r, c = r + down, c + right
            if 0 <= r < 8 and 0 <= c < 8 and rows[r][c] == colour:
                found.extend(run)
    return found


class Reversi(po.Model):
    actions = range(65)

    def start(self, rng):
        rows = [[0] * 8 for _ in range(8)]
        rows[3][4] = rows[4][3] = 1
        rows[3][3] = rows[4][4] = 2
        return Discs(rows, 0)

    def player(self, state):
        return state.mover

    def legal_actions(self, state):
        return [square for square in range(64) if captured(state.rows, square, state.mover + 1)] or [PASS]

    def step(self, state, square, rng):
        colour = state.mover + 1
        if square != PASS:
            for r, c in captured(state.rows, square, colour):
                state.rows[r][c] = colour
            state.rows[square // 8][square % 8] = colour
        state.mover = 1 - state.mover
        if any(captured(state.rows, square, who) for who in (1, 2) for square in range(64)):
            return state, 0, False
        lead = sum(row.count(colour) - row.count(3 - colour) for row in state.rows)
        return state, (lead > 0) - (lead < 0), True
