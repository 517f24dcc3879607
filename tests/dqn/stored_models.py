"""The problem and the call behind a stored checkpoint, which knows the model by its code: do not change them."""

from dataclasses import dataclass

import playout as po


@dataclass
class Lamps(po.Model):
    """The state is a row of lamps, as the bits of a number. Saying whether the lowest is lit pays 1."""

    base: float = 0
    spread: int = 2**50

    actions = (0, 1)

    def start(self, rng):
        return self.base + rng.integers(0, self.spread)

    def step(self, lamps, call, rng):
        return lamps, float(call == lamps % 2), True


def stored_run(checkpoint):
    method = po.DQN(hidden=(4,), batch_size=4, buffer_size=32, evaluations=4)
    problem = po.problem(Lamps(), average=True)
    return po.learn(problem, method, steps=2000, seed=0, checkpoint=checkpoint, checkpoint_every=0)
