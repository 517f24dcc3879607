"""Tables that tempt a learner with a near reward or a free circle. They played no part in choosing the defaults."""

import numpy as np

import playout as po

MOVES = (-1, 0), (0, 1), (1, 0), (0, -1)


def deep_sea(size=20):
    """Sink a row at each step. Swimming right costs a little and may fail, and only the far corner has treasure."""
    end = size * size
    transitions, rewards = np.zeros((end + 1, 2, end + 1)), np.zeros((end + 1, 2))
    right = np.random.default_rng(0).integers(2, size=end)
    for row, column in np.ndindex(size - 1, size):
        state, below = row * size + column, (row + 1) * size
        transitions[state, :, below + max(column - 1, 0)] = 1
        transitions[state, right[state]] *= 0.02
        transitions[state, right[state], below + min(column + 1, size - 1)] += 0.98
        rewards[state, right[state]] = -0.01 / size
    transitions[end - size :, :, end], rewards[end - 1] = 1, 1
    return po.Table(transitions, rewards, start=0, terminal=[end])


def walk(lines, prizes, slip, **objective):
    """A grid with walls (#) and a start (S). Any action in a prize's cell collects it and ends the episode."""
    cells = [(y, x) for y, line in enumerate(lines) for x, mark in enumerate(line) if mark != "#"]
    number, end = {cell: state for state, cell in enumerate(cells)}, len(cells)
    transitions, rewards = np.zeros((end + 1, 4, end + 1)), np.zeros((end + 1, 4))
    transitions[end, :, end] = 1
    for state, (y, x) in enumerate(cells):
        if lines[y][x] in prizes:
            transitions[state, :, end], rewards[state] = 1, prizes[lines[y][x]]
            continue
        for action, move in np.ndindex(4, 4):
            after = number.get((y + MOVES[move][0], x + MOVES[move][1]), state)
            transitions[state, action, after] += slip / 4 + (1 - slip) * (move == action)
    start = next(number[y, x] for y, x in cells if lines[y][x] == "S")
    return po.Table(transitions, rewards, start=start, terminal=[end], **objective)


def switchbacks():
    """A coin lies near the start of a winding passage, and more coins tempt the walker all the way to the gold."""
    lines = [
        "S.c.......",
        "..........",
        "########..",
        "...c......",
        "..........",
        "..########",
        "......c...",
        ".........G",
    ]
    return walk(lines, {"c": 1, "G": 10}, slip=0.1, discount=0.99)


def minefield():
    """There is no hurry, so bumping into a wall for ever has the same q as crossing."""
    lines = ["S...x...", "......x.", ".x......", "...x....", ".....x..", "x......G"]
    return walk(lines, {"x": 0, "G": 1}, slip=0.15)


def apprenticeship(grades=12):
    """Work pays at once and dulls a skill. Study costs, and pays off only at the top grade."""
    transitions, rewards = np.zeros((grades, 3, grades)), np.zeros((grades, 3))
    for grade in range(grades):
        for action, (move, chance) in enumerate([(-1, 0.3), (1, 0.5), (-grades, 1.0)]):
            transitions[grade, action, np.clip(grade + move, 0, grades - 1)] += chance
            transitions[grade, action, grade] += 1 - chance
    rewards[:, 0], rewards[:, 1], rewards[:, 2], rewards[-1, 0] = 1, -0.5, 1.5, 8
    return po.Table(transitions, rewards, start=0, average=True)


def house_sale(prices=30):
    """Offers drift up and down, and waiting is free, but now and then the buyer leaves."""
    transitions, rewards = np.zeros((prices + 1, 3, prices + 1)), np.zeros((prices + 1, 3))
    transitions[prices, :, prices] = 1
    for price in range(prices):
        transitions[price, 0, prices], rewards[price, 0] = 1, 100 + price  # Sell.
        transitions[price, 1, price] = 1  # Think it over.
        for after, chance in (min(price + 1, prices - 1), 0.6), (max(price - 1, 0), 0.3995), (prices, 0.0005):
            transitions[price, 2, after] += chance
    return po.Table(transitions, rewards, start=0, terminal=[prices])


TRAPS = {make.__name__: make for make in (deep_sea, switchbacks, minefield, apprenticeship, house_sale)}
