"""Figure 5.3: weighted importance sampling errs less than ordinary, on one blackjack state from random play."""

import matplotlib.pyplot as plt
import numpy as np

import playout as po

BLACKJACK = po.prepare("blackjack")  # Once, for all the runs.
HAND = 13, 2, 1  # A soft 13 against a 2.
EPISODES = np.unique(np.geomspace(1, 10_000, 41).round().astype(int)).tolist()


def stick_on_20(hand):
    return 0 if hand.total >= 20 else 1


def estimates(sampling, seed):
    method = po.MonteCarlo(behavior="random", sampling=sampling)
    prediction = po.predict(BLACKJACK, stick_on_20, method, start=HAND, after=EPISODES, seed=seed)
    # Until an episode has any weight there is no estimate. The book takes 0.
    return np.nan_to_num([then.value for then in prediction.history.values()])


def main(runs=100):
    truth = po.predict(BLACKJACK, stick_on_20, start=HAND).value
    figure, ax = plt.subplots(figsize=(6.4, 3.8), layout="constrained")
    errors = {}
    for sampling in "ordinary", "weighted":
        errors[sampling] = np.mean([(estimates(sampling, seed) - truth) ** 2 for seed in range(runs)], axis=0)
        ax.semilogx(EPISODES, errors[sampling], label=f"{sampling} importance sampling")
    ax.set(xlabel="episodes", ylabel=f"squared error, mean of {runs} runs", ylim=(-0.1, 5))
    ax.legend()
    return figure, {"truth": truth, **errors}


if __name__ == "__main__":
    main()[0].savefig("figure_5_3.png")
