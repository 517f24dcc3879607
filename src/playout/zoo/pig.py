"""The dice game pig: a game of chance in which a player may move many times in a row."""

from dataclasses import dataclass
from typing import NamedTuple

import playout as po


class Scores(NamedTuple):
    mine: int  # What the player to move has banked.
    theirs: int
    turn: int  # What this turn has gathered, and a 1 would lose.
    player: int


@dataclass
class Pig(po.Model[Scores, str]):
    """Roll a die to add to the turn's total, which a 1 loses, or hold to bank it; reaching `goal` wins 1.

    Parameters
    ----------
    goal : int, default 100
        The score that wins.
    sides : int, default 6
        The number of sides of the die.

    Examples
    --------
    >>> import playout as po
    >>> tuple(po.problem("pig").actions)
    ('roll', 'hold')
    """

    goal: int = 100
    sides: int = 6

    actions = ("roll", "hold")

    def start(self, rng: po.Random) -> Scores:
        return Scores(0, 0, 0, 0)

    def player(self, scores: Scores) -> int:
        return scores.player

    def allowed(self, scores: Scores, action: str) -> bool:
        return max(scores.mine + scores.turn, scores.theirs) < self.goal

    def step(self, scores: Scores, action: str, rng: po.Random) -> tuple[Scores, float, bool]:
        # Arithmetic in place of branches, which random play would make the processor guess wrong half the time.
        die, holds = rng.integers(1, self.sides + 1), int(action == "hold")
        goes_on = (1 - holds) * int(die > 1)
        banked, turn = scores.mine + holds * scores.turn, goes_on * (scores.turn + die)
        if banked + turn >= self.goal:
            return Scores(scores.theirs, banked + turn, 0, 1 - scores.player), 1.0, True
        mine, theirs = (banked, scores.theirs) if goes_on else (scores.theirs, banked)
        return Scores(mine, theirs, turn, scores.player ^ 1 ^ goes_on), 0.0, False
