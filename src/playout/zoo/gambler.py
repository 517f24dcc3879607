"""Sutton and Barto's Example 4.3."""

from dataclasses import dataclass

import playout as po


@dataclass
class Gambler(po.Model[int, int]):
    """Stake part of a capital on coin flips, to reach a goal before going broke (Example 4.3).

    The state is the capital, at first anything from 1 to `goal - 1`; its value is the chance of success.

    Parameters
    ----------
    heads : float, default 0.4
        The probability of winning a flip.
    goal : int, default 100
        The capital to reach.

    Examples
    --------
    >>> import playout as po
    >>> len(po.problem("gambler").actions)
    50
    """

    heads: float = 0.4
    goal: int = 100

    @property
    def actions(self) -> range:
        return range(1, self.goal // 2 + 1)

    def start(self, rng: po.Random) -> int:
        return rng.integers(1, self.goal)

    def allowed(self, capital: int, stake: int) -> bool:
        return stake <= min(capital, self.goal - capital)

    def step(self, capital: int, stake: int, rng: po.Random) -> tuple[int, float, bool]:
        capital += stake if rng.random() < self.heads else -stake
        return capital, 1.0 if capital == self.goal else 0.0, capital == 0 or capital == self.goal
