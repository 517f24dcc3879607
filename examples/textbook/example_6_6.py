"""Example 6.6: on the cliff, Q-learning finds the shortest path, but Sarsa earns more while it explores."""

import matplotlib.pyplot as plt
import numpy as np

import playout as po

METHODS = {
    "Sarsa": po.Sarsa(epsilon=0.1, step_size=0.5),
    "Q-learning": po.QLearning(epsilon=0.1, step_size=0.5),
}


def main(runs=500):
    figure, axes = plt.subplot_mosaic(
        [["returns", name] for name in METHODS], figsize=(10.4, 5), layout="constrained"
    )
    cliff, returns = po.prepare("cliff-walking"), {}
    for name, method in METHODS.items():
        learned = [po.learn(cliff, method, episodes=500, seed=seed) for seed in range(runs)]
        returns[name] = np.mean([run.curve["return"] for run in learned], axis=0)
        axes["returns"].plot(range(1, 501), returns[name], label=name)
        po.plot(learned[0].policy, ax=axes[name], title=f"{name}, first run")
    axes["returns"].set(xlabel="episode", ylabel=f"return, mean of {runs} runs", ylim=(-100, -10))
    axes["returns"].legend()
    return figure, returns


if __name__ == "__main__":
    main()[0].savefig("example_6_6.png")
