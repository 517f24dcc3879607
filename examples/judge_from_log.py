"""Should lapsing customers get a coupon sooner? Judge a new rule from a log of what was tried.

The log is simulated here, so that the answer can be checked against the truth.
"""

import playout as po

MOODS = "keen", "cooling", "lapsing"


class Customer(po.Model):
    """Each month, wait or send a coupon. A coupon costs margin, but makes a customer warm up."""

    actions = ("wait", "coupon")
    horizon = 6

    def start(self, rng):
        return MOODS[rng.integers(3)]

    def step(self, mood, action, rng):
        level = MOODS.index(mood)
        buys = rng.random() < (0.8, 0.4, 0.1)[level]
        if action == "coupon":
            return MOODS[max(level - (rng.random() < 0.7), 0)], 6.0 * buys, False
        return MOODS[min(level + (rng.random() < 0.3), 2)], 10.0 * buys, False


def current(mood, rng):
    return "coupon" if rng.random() < 0.3 else "wait"


def proposed(mood, rng):
    return "coupon" if rng.random() < (0.1 if mood == "keen" else 0.6) else "wait"


if __name__ == "__main__":
    log = po.record(Customer(), current, episodes=20_000, seed=0)
    print(po.evaluate_log(log, proposed, reward_range=(0, 10)))
    print(f"\nThe true value is {po.evaluate(Customer(), proposed, exact=True).mean:.2f}.")
