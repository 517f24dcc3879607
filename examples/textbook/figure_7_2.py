"""Figure 7.2: n-step TD on a 19-state random walk does best at a middling n."""

import matplotlib.pyplot as plt
import numpy as np

import playout as po

WALK = po.prepare("random-walk-19")  # Once, for all the runs.
STATES, TRUTH = range(1, 20), np.arange(-9, 10) / 10
LENGTHS = 1, 2, 4, 8, 16, 32, 64, 128, 256, 512
STEP_SIZES = 0.01, 0.025, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1.0


def error(n, step_size, seed):
    """The RMS error over the states, averaged over the first ten episodes. A seed fixes the walks."""
    method = po.TD(n=n, step_size=step_size)
    history = po.predict(WALK, "random", method, after=range(1, 11), seed=seed).history
    values = np.nan_to_num([[then.values[state] for state in STATES] for then in history.values()])
    return np.sqrt(((values - TRUTH) ** 2).mean(axis=1)).mean()


def main(runs=100, lengths=LENGTHS, step_sizes=STEP_SIZES):
    figure, ax = plt.subplots(figsize=(6.8, 4.2), layout="constrained")
    errors = {}
    for n in lengths:
        errors[n] = [np.mean([error(n, size, seed) for seed in range(runs)]) for size in step_sizes]
        ax.plot(step_sizes, errors[n], label=f"n = {n}")
    ax.set(xlabel="step size", ylabel=f"RMS error in 10 episodes, mean of {runs} runs", ylim=(0.25, 0.55))
    figure.legend(loc="outside right center", frameon=False)
    return figure, errors


if __name__ == "__main__":
    main()[0].savefig("figure_7_2.png")
