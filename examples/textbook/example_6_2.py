"""Example 6.2: on a five-state random walk, TD(0) learns faster than constant-step Monte Carlo."""

import matplotlib.pyplot as plt
import numpy as np

import playout as po

WALK = po.prepare("random-walk")  # Once, for all the runs.
STATES, TRUTH = range(1, 6), np.arange(1, 6) / 6
METHODS = [po.TD(step_size=size, initial=0.5) for size in (0.05, 0.1, 0.15)]
METHODS += [po.MonteCarlo(visits="every", step_size=size, initial=0.5) for size in (0.01, 0.02, 0.03, 0.04)]


def values(method, seed):
    """A row of values after each of 0 to 100 episodes."""
    history = po.predict(WALK, "random", method, after=range(1, 101), seed=seed).history
    rows = [[then.values[state] for state in STATES] for then in history.values()]
    return np.nan_to_num([[0.5] * 5, *rows], nan=0.5)  # A state not yet met has no estimate.


def main(runs=100):
    figure, (left, right) = plt.subplots(1, 2, figsize=(10.4, 4), layout="constrained")
    one_run = values(METHODS[1], seed=0)
    for episodes in 0, 1, 10, 100:
        left.plot(list("ABCDE"), one_run[episodes], "o-", label=f"episode {episodes}")
    left.plot(list("ABCDE"), TRUTH, "k--", label="true values")
    left.set(xlabel="state", ylabel="value by TD(0), step size 0.1")
    left.legend()

    errors = {}
    for method in METHODS:
        learned = np.array([values(method, seed) for seed in range(runs)])
        name = f"{method.name}, {method.step_size}"
        errors[name] = np.sqrt(((learned - TRUTH) ** 2).mean(axis=2)).mean(axis=0)
        right.plot(errors[name], "-" if method.name == "td" else "--", label=name)
    right.set(xlabel="episodes", ylabel=f"RMS error, mean of {runs} runs", ylim=(0, 0.25))
    right.legend(title="method, step size", ncols=2, fontsize=8)
    return figure, errors


if __name__ == "__main__":
    main()[0].savefig("example_6_2.png")
