"""Small random tables, and their answers by brute force over every policy, in dense linear algebra."""

import itertools
from typing import NamedTuple

import numpy as np

from playout.problems.tables.transitions import Transitions


class Dense(NamedTuple):
    moves: np.ndarray  # (S, A, S); what a row lacks of 1 is the chance of an ending.
    reward: np.ndarray
    allowed: np.ndarray
    start: np.ndarray
    player: np.ndarray

    def transitions(self):
        state, action = np.nonzero(self.allowed)
        rows = self.moves[state, action]
        return Transitions(
            np.r_[0, np.cumsum(self.allowed.sum(1))],
            action.astype(np.int32),
            self.reward[state, action].astype(float),
            1 - rows.sum(1),
            np.r_[0, np.cumsum((rows > 0).sum(1))],
            np.nonzero(rows)[1].astype(np.int32),
            rows[rows > 0],
            self.start,
            self.player,
        )

    def policies(self):
        return map(np.array, itertools.product(*map(np.flatnonzero, self.allowed)))

    def chain(self, policy):
        """The matrix and player 0's rewards of a policy, given as actions or as (S, A) probabilities."""
        weight = np.eye(self.reward.shape[1])[policy] if policy.ndim == 1 else policy
        return np.einsum("sa,sat->st", weight, self.moves), (weight * self.reward).sum(1) * (
            1 - 2 * self.player
        )


def random_problem(seed, rewards=(-2, -1, 0, 0, 0, 1), ending=0.25, game=False, last_only=False):
    """Few, exact probabilities and rewards, so that ties, free loops, periods and separate classes are common."""
    rng = np.random.default_rng(seed)
    size, n_actions = rng.integers(1, 6), rng.integers(1, 4)
    moves = np.zeros((size, n_actions, size))
    for state, action in np.ndindex(size, n_actions):
        for share in [(1,), (1,), (0.5, 0.5), (0.25, 0.75)][rng.integers(4)]:
            if rng.random() >= ending:
                moves[state, action, rng.integers(size)] += share
    allowed = rng.random((size, n_actions)) < 0.75
    allowed[np.arange(size), rng.integers(n_actions, size=size)] = True
    reward = rng.choice(rewards, (size, n_actions)).astype(float)
    if last_only:
        reward *= 1 - moves.sum(2)
    start = np.bincount(rng.integers(size, size=2), minlength=size) / 2
    return Dense(moves, reward, allowed, start, rng.integers(1 + game, size=size).astype(np.int8))


def limit(matrix):
    """The long-run average of a matrix's powers."""
    size = len(matrix)
    lazy = np.eye(size + 1) / 2
    lazy[:size] += np.c_[matrix, (1 - matrix.sum(1)).round(14)] / 2
    for _ in range(14):
        lazy /= lazy.sum(1, keepdims=True)
        lazy = np.linalg.matrix_power(lazy, 4)
    return np.where(lazy < 1e-30, 0, lazy)[:size, :size]


def total(problem, policy, discount=1.0):
    """A policy's totals: infinite where it gains or loses for ever, NaN where its rewards never die out."""
    matrix, reward = problem.chain(policy)
    if discount < 1:
        return np.linalg.solve(np.eye(len(reward)) - discount * matrix, reward)
    forever = limit(matrix)
    values = np.linalg.solve(np.eye(len(reward)) - matrix + forever, reward)
    rate = np.where(np.diag(forever) > 0, forever @ reward, 0)
    values[forever @ np.abs(reward) > 0] = np.nan
    values[forever @ (rate < -1e-9) > 0] = -np.inf
    values[forever @ (rate > 1e-9) > 0] = np.inf
    return values


def gain(problem, policy):
    matrix, reward = problem.chain(policy)
    return limit(matrix + np.outer(1 - matrix.sum(1), problem.start)) @ reward


def over_steps(problem, by_step, discount=1.0):
    values = np.zeros(len(problem.start))
    for policy in reversed(by_step):
        matrix, reward = problem.chain(policy)
        values = reward + discount * matrix @ values
    return values


def guaranteed(problem, policy, player, discount):
    """Player 0's values when `player` follows `policy` and the other replies as well as can be."""
    replies = {tuple(np.where(problem.player == player, policy, reply)) for reply in problem.policies()}
    values = [total(problem, np.array(both), discount) for both in replies]
    return np.max(values, 0) if player else np.min(values, 0)
