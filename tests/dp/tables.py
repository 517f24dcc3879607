"""Tables that favour different methods. Each is (sparse (S * A, S) transitions, (S, A) rewards, discount)."""

import numpy as np
from scipy import sparse, stats


def sparse_transitions(landing, chance):
    """From the (S, A, K) states that each pair can land in, and their chances."""
    size, n_actions, _ = landing.shape
    pair = np.broadcast_to(np.arange(size * n_actions, dtype=np.int32).reshape(size, -1, 1), landing.shape)
    entries = np.broadcast_to(chance, landing.shape).ravel()
    return sparse.csr_matrix(
        (entries, (pair.ravel(), landing.ravel().astype(np.int32))), shape=(size * n_actions, size)
    )


def garnet(size=100_000, n_actions=8, branches=10):
    """Random successors and rewards: no structure, and the start is soon forgotten."""
    rng = np.random.default_rng(0)
    landing = rng.integers(size, size=(size, n_actions, branches))
    chance = rng.dirichlet(np.ones(branches), (size, n_actions))
    return sparse_transitions(landing, chance), rng.random((size, n_actions)), 0.99


def inventory(shelf=31, orders=11, demands=21):
    """Lost sales with a lead time of 4 and Poisson(5) demand, over every combination of stock and orders."""
    chance = np.diff(np.r_[0, stats.poisson.cdf(np.arange(demands - 1), 5), 1])
    shape = shelf, orders, orders, orders
    stock, first, second, third = np.indices(shape).reshape(4, -1, 1, 1)
    order, surplus = np.arange(orders)[:, None], stock - np.arange(demands)
    after = np.minimum(surplus.clip(0) + first, shelf - 1), second, third, order
    cost = np.maximum(surplus, -4 * surplus) @ chance
    return sparse_transitions(np.ravel_multi_index(after, shape), chance), -np.repeat(cost, orders, 1), 0.99


def lake(side=300, shuffled=False, holes=0.02):
    """A slippery grid with holes, whose one reward is in the far corner: news travels slowly."""
    over, goal = side * side, side * side - 1
    is_end = np.r_[False, np.random.default_rng(0).random(over)[1:-1] < holes, True, True]
    row, column = np.divmod(np.arange(over + 1), side)
    heading = (np.arange(4)[:, None] + [-1, 0, 1]) % 4
    down, right = np.array([0, 1, 0, -1])[heading], np.array([-1, 0, 1, 0])[heading]
    cell = row[:, None, None] + down, column[:, None, None] + right
    landing = np.where(is_end[:, None, None], over, np.ravel_multi_index(cell, (side, side), mode="clip"))
    rewards, landing = (landing == goal).mean(2), np.where(is_end[landing], over, landing)
    if shuffled:
        old = np.random.default_rng(0).permutation(over + 1)
        landing, rewards = np.argsort(old)[landing[old]], rewards[old]
    return sparse_transitions(landing, 1 / 3), rewards, 0.999


TABLES = {
    "garnet": garnet,
    "inventory": inventory,
    "lake": lake,
    "shuffled lake": lambda: lake(shuffled=True),
}

OTHER_SHAPES = {
    "small garnet": lambda: garnet(5_000),
    "large garnet": lambda: garnet(400_000, 4, 5),
    "dense garnet": lambda: garnet(10_000, 8, 100),
    "small inventory": lambda: inventory(21, 7, 15),
}
"""Shapes that show where the margin is thinner."""
