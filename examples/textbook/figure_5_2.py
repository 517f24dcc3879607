"""Figure 5.2: the blackjack policy and values that Monte Carlo with exploring starts finds. 0 sticks; 1 hits."""

import matplotlib.pyplot as plt

import playout as po


def main(episodes=50_000_000):
    run = po.learn("blackjack", po.MonteCarlo(exploring_starts=True), episodes=episodes, seed=0)
    figure, axes = plt.subplots(2, 2, figsize=(10.4, 7.6), layout="constrained")
    for ace, (left, right) in zip((1, 0), axes):
        at = {"usable_ace": ace, "total": range(11, 22)}
        po.plot(run.policy, at=at, ax=left)
        po.plot(run.q, at=at, ax=right, title="Value")
    return figure, run


if __name__ == "__main__":
    main()[0].savefig("figure_5_2.png")
