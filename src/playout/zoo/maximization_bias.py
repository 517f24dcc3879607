"""Sutton and Barto's Example 6.7."""

from dataclasses import dataclass

import playout as po

A, B = 0, 1
RIGHT, LEFT = 0, 1


@dataclass
class MaximizationBias(po.Model):
    """Stop for nothing, or go on to noisy bets that lose on average and fool Q-learning (Example 6.7).

    In state 0 (the book's A), action 0 goes right and stops, and action 1 goes left to state 1 (B). There
    each of the `bets` actions pays a normal reward, which exact methods cannot list; the optimum is 0.
    """

    bets: int = 10
    mean: float = -0.1

    @property
    def actions(self) -> range:
        return range(max(self.bets, 2))

    def start(self, rng: po.Random) -> int:
        return A

    def allowed(self, state: int, action: int) -> bool:
        return action < (2 if state == A else self.bets)

    def step(self, state: int, action: int, rng: po.Random) -> tuple[int, float, bool]:
        if state == A:
            return B, 0.0, action == RIGHT
        return B, rng.normal(self.mean, 1.0), True
