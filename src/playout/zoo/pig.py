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
class Pig(po.Model):
    """Roll a die to add to the turn's total, which a 1 loses, or hold to bank it; reaching `goal` wins 1."""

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
        mine, theirs, turn, player = scores
        if action == "hold":
            return Scores(theirs, mine + turn, 0, 1 - player), 0.0, False
        die = rng.integers(1, self.sides + 1)
        if die == 1:
            return Scores(theirs, mine, 0, 1 - player), 0.0, False
        if mine + turn + die >= self.goal:
            return Scores(theirs, mine + turn + die, 0, 1 - player), 1.0, True
        return Scores(mine, theirs, turn + die, player), 0.0, False
