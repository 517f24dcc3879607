"""Small problems whose best play is known."""

from dataclasses import dataclass

import numpy as np

import playout as po


def random_table(seed, states=8, actions=3, **objective):
    """Three successors for each pair, and a reward at every step."""
    rng = np.random.default_rng(seed)
    transitions = np.zeros((states, actions, states))
    for pair in np.ndindex(states, actions):
        transitions[pair][rng.choice(states, 3, replace=False)] = rng.dirichlet(np.ones(3))
    return po.problem(po.Table(transitions, rng.normal(size=(states, actions))), **objective)


def bandit(*rewards, **objective):
    """One state that never ends."""
    return po.problem(po.Table(np.ones((1, len(rewards), 1)), [rewards]), **objective)


def corridor(length, **objective):
    """One action, which pays 1 at each of `length` steps; the state counts them."""
    transitions = np.eye(length + 1, k=1)[:, None, :]
    table = po.Table(transitions, np.ones((length + 1, 1)), terminal=[length], start=np.eye(length + 1)[0])
    return po.problem(table, **objective)


@dataclass
class Guess(po.Model):
    """Take `sure` now, or see a normal number and then call its sign, for 1 if right and -1 if wrong."""

    sure: float = 0.5

    actions = (-1, 1)

    def start(self, rng):
        return 0, 0.0

    def step(self, state, call, rng):
        stage, number = state
        if stage == 1:
            return (2, 0.0), 1.0 if call * number > 0 else -1.0, True
        if call == -1:
            return (2, 0.0), self.sure, True
        return (1, rng.normal()), 0.0, False


class Heap(po.Model):
    """Take 1 or 2 stones, and whoever takes the last wins 1; taking 2 earns another move."""

    actions = (1, 2)

    def start(self, rng):
        return 7, 0

    def player(self, state):
        return state[1]

    def allowed(self, state, take):
        return take <= state[0]

    def step(self, state, take, rng):
        stones, player = state
        last = take == stones
        return (stones - take, player if take == 2 else 1 - player), 1.0 if last else 0.0, last


def after(game, *actions):
    """The state that these actions lead to."""
    rng = po.Random(0)
    state = game.start(rng)
    for action in actions:
        state = game.step(state, action, rng)[0]
    return state
