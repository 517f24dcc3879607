"""Figure 5.1: Monte Carlo values of sticking only on 20 or 21 in blackjack."""

import matplotlib.pyplot as plt

import playout as po


def stick_on_20(hand):
    return 0 if hand.total >= 20 else 1


def main():
    figure, axes = plt.subplots(2, 2, figsize=(10.4, 7.2), layout="constrained")
    found = {}
    for episodes, column in zip((10_000, 500_000), axes.T):
        found[episodes] = po.predict("blackjack", stick_on_20, po.MonteCarlo(), episodes=episodes, seed=0)
        for ace, ax in zip((1, 0), column):
            at = {"usable_ace": ace, "total": range(12, 22)}
            po.plot(found[episodes], at=at, ax=ax, title=f"After {episodes:,} episodes")
    return figure, found


if __name__ == "__main__":
    main()[0].savefig("figure_5_1.png")
