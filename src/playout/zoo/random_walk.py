"""The random walks of Sutton and Barto, for testing prediction: there is nothing to decide."""

from dataclasses import dataclass

import playout as po


@dataclass
class RandomWalk(po.Model[int, int]):
    """Step left or right at random from the middle of 5 states; the right end pays 1 (Example 6.2).

    The states are 1 to `size`.

    Parameters
    ----------
    size : int, default 5
        The number of states.
    left_reward : float, default 0.0
        What the left end pays.

    Examples
    --------
    >>> import playout as po
    >>> tuple(po.problem("random-walk").actions)
    (0,)
    """

    size: int = 5
    left_reward: float = 0.0

    actions = (0,)

    def start(self, rng: po.Random) -> int:
        return (self.size + 1) // 2

    def step(self, place: int, action: int, rng: po.Random) -> tuple[int, float, bool]:
        place += 1 if rng.random() < 0.5 else -1
        if place == 0:
            return place, self.left_reward, True
        if place > self.size:
            return place, 1.0, True
        return place, 0.0, False


@dataclass
class RandomWalk19(RandomWalk):
    """The random walk over 19 states, where the left end pays -1 (Example 7.1).

    Parameters
    ----------
    size : int, default 19
        The number of states.
    left_reward : float, default -1.0
        What the left end pays.

    Examples
    --------
    >>> import playout as po
    >>> tuple(po.problem("random-walk-19").actions)
    (0,)
    """

    size: int = 19
    left_reward: float = -1.0
