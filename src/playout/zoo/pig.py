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
    """Roll a die to add to the turn's total, which a 1 loses, or hold to bank it; banking `goal` wins 1."""

    goal: int = 100
    sides: int = 6

    actions = ("roll", "hold")

    def start(self, rng: po.Random) -> Scores:
        return Scores(0, 0, 0, 0)

    def player(self, scores: Scores) -> int:
        return scores.player

    def allowed(self, scores: Scores, action: str) -> bool:
        if max(scores.mine + scores.turn, scores.theirs) < self.goal:
            return True
        return action == "hold" and scores.theirs < self.goal

    def step(self, scores: Scores, action: str, rng: po.Random) -> tuple[Scores, float, bool]:
        banked = scores.mine + scores.turn
        if action == "roll":
            die = rng.integers(1, self.sides + 1)
            if die > 1:
                return Scores(scores.mine, scores.theirs, scores.turn + die, scores.player), 0.0, False
            banked = scores.mine
        won = banked >= self.goal
        return Scores(scores.theirs, banked, 0, 1 - scores.player), 1.0 if won else 0.0, won
