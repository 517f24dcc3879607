"""Sutton and Barto's Example 6.7."""

from dataclasses import dataclass

import playout as po

A, B = 0, 1
RIGHT, LEFT = 0, 1


@dataclass
class MaximizationBias(po.Model[int, int]):
    """Stop for nothing, or go on to noisy bets that lose on average and fool Q-learning (Example 6.7).

    In state 0 (the book's A), action 0 goes right and stops, and action 1 goes left to state 1 (B). There
    each of the `bets` actions pays a normal reward, which exact methods cannot list; the optimum is 0.

    Parameters
    ----------
    bets : int, default 10
        The number of actions in state 1.
    mean : float, default -0.1
        The mean reward of a bet.

    Examples
    --------
    >>> import playout as po
    >>> tuple(po.problem("maximization-bias").actions)
    (0, 1, 2, 3, 4, 5, 6, 7, 8, 9)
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
