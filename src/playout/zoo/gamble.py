"""The smallest problem on which a planner that mistakes chance for fate goes wrong."""

from dataclasses import dataclass

import playout as po


@dataclass
class Gamble(po.Model[int, str]):
    """One choice: "safe" pays `sure`, and "gamble" pays 1 with probability `chance`; both times `scale`.

    Parameters
    ----------
    sure : float, default 0.5
        What "safe" pays.
    chance : float, default 0.3
        The probability that "gamble" pays.
    scale : float, default 1.0
        A factor on both rewards.

    Examples
    --------
    >>> import playout as po
    >>> tuple(po.problem("gamble").actions)
    ('safe', 'gamble')
    """

    sure: float = 0.5
    chance: float = 0.3
    scale: float = 1.0

    actions = ("safe", "gamble")

    def start(self, rng: po.Random) -> int:
        return 0

    def allowed(self, choices_made: int, action: str) -> bool:
        return choices_made == 0

    def step(self, choices_made: int, action: str, rng: po.Random) -> tuple[int, float, bool]:
        if action == "safe":
            return 1, self.sure * self.scale, True
        return 1, self.scale if rng.random() < self.chance else 0.0, True
