"""A game of your own: write its rules, then solve it, search it, and see how much search is enough.

python examples/own_game.py
playout plan examples/own_game.py --play
"""

from dataclasses import dataclass
from typing import NamedTuple

import playout as po


class Heaps(NamedTuple):
    left: int
    right: int
    player: int


@dataclass
class Wythoff(po.Model):
    """Take up to `most` stones from one heap, or equally many from both. Taking the last stone wins."""

    size: int = 9
    most: int = 3

    @property
    def actions(self):
        return [take for n in range(1, self.most + 1) for take in ((n, 0), (0, n), (n, n))]

    def start(self, rng):
        return Heaps(rng.integers(5, self.size + 1), rng.integers(5, self.size + 1), 0)

    def player(self, heaps):
        return heaps.player

    def allowed(self, heaps, take):
        return take[0] <= heaps.left and take[1] <= heaps.right

    def step(self, heaps, take, rng):
        after = Heaps(heaps.left - take[0], heaps.right - take[1], 1 - heaps.player)
        won = after.left + after.right == 0
        return after, 1.0 if won else 0.0, won


def main(path="game.html", games=1000):
    game = Wythoff()
    perfect = po.solve(game)
    search = po.MCTS(game, simulations=20_000, seed=0).search(Heaps(7, 5, 0))
    print(search, end="\n\n")

    players = {f"{n:,} simulations": po.MCTS(game, simulations=n) for n in (30, 300, 3000)}
    players |= {"perfect": perfect.policy, "random": "random"}
    match = po.compare(game, players, opponent=perfect.policy, episodes=games, seed=0)
    print(match, end="\n\n")

    results = {
        "Against perfect play": match,
        "Who wins from where": po.plot(perfect, at={"player": 0}),
        "One search": search,
    }
    print("Wrote", po.report(results, path))
    return perfect, search, match


if __name__ == "__main__":
    main()
