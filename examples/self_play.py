"""Write a game, let playout learn it for a minute, and play against the result.

python examples/self_play.py

Or in two steps, which keeps the network:

playout learn examples/self_play.py --method self-play --seconds 60 --save boxes.policy
playout plan examples/self_play.py --guide boxes.policy --seconds 0.5 --play
"""

from typing import NamedTuple

import playout as po

SIZE = 3
ACROSS = SIZE * (SIZE + 1)  # The lines that run across come first, then those that run down.
LINES = 2 * ACROSS


def sides(row, column):
    """The bits of the four lines round a box."""
    top, left = SIZE * row + column, ACROSS + (SIZE + 1) * row + column
    return 1 << top | 1 << (top + SIZE) | 1 << left | 1 << (left + 1)


BOXES = tuple(sides(row, column) for row in range(SIZE) for column in range(SIZE))


class Page(NamedTuple):
    lines: int  # Bit i is set once line i is drawn.
    lead: int  # How many boxes the player to move is ahead by.
    player: int


class DotsAndBoxes(po.Model):
    """Draw a line. If it closes a box, you take the box and move again. Most boxes wins."""

    actions = range(LINES)

    def start(self, rng):
        return Page(0, 0, 0)

    def player(self, page):
        return page.player

    def allowed(self, page, line):
        return page.lines >> line & 1 == 0

    def step(self, page, line, rng):
        lines = page.lines | 1 << line
        closed = sum(lines & box == box and box >> line & 1 == 1 for box in BOXES)
        if not closed:
            return Page(lines, -page.lead, 1 - page.player), 0.0, False
        after = Page(lines, page.lead + closed, page.player)
        if lines == (1 << LINES) - 1:
            return after, 1.0 if after.lead > 0 else -1.0, True
        return after, 0.0, False

    def render(self, page):
        def show(line, drawn):
            return drawn if page.lines >> line & 1 else f"{line:^{len(drawn)}}"

        rows = []
        for row in range(SIZE + 1):
            rows.append(" +" + "".join(show(SIZE * row + column, "------") + "+" for column in range(SIZE)))
            if row < SIZE:
                first = ACROSS + (SIZE + 1) * row
                rows.append("    ".join(show(first + column, " | ") for column in range(SIZE + 1)))
        return "\n".join(rows) + f"\nThe player to move leads by {page.lead}."


def play(game, planner):
    """One game, in which you move first."""
    page, done = game.start(None), False
    while not done:
        print(game.render(page))
        is_yours = page.player == 0
        if is_yours:
            free = [str(line) for line in game.actions if game.allowed(page, line)]
            while (typed := input("Your line: ").strip()) not in free:
                print("Choose from", *free)
            line = int(typed)
        else:
            line = planner(page)
            print("playout draws", line)
        page, reward, done = game.step(page, line, None)
    print("You win." if (reward > 0) == is_yours else "You lose.")


def main(seconds=60, steps=None):
    game = DotsAndBoxes()
    run = po.learn(game, po.SelfPlay(), seconds=seconds, steps=steps, seed=0)
    print(run, end="\n\n")

    guided, plain = po.MCTS(game, 200, guide=run.policy), po.MCTS(game, 200)
    match = po.evaluate(game, guided, opponent=plain, episodes=100, seed=0)
    print("Against a search with no network:", match.facts["games"], end="\n\n")

    play(game, po.MCTS(game, 20_000, guide=run.policy))
    return match


if __name__ == "__main__":
    main()
