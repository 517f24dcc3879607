"""Figure 5.4: ordinary importance sampling with infinite variance. The true value is 1."""

import matplotlib.pyplot as plt
import numpy as np

import playout as po


class Loop(po.Model):
    """Right ends with nothing. Left ends with 1 a tenth of the time, and otherwise comes back."""

    actions = ("left", "right")

    def start(self, rng):
        return 0

    def step(self, state, action, rng):
        if action == "right":
            return 0, 0.0, True
        ends = rng.random() < 0.1
        return 0, 1.0 if ends else 0.0, ends


def main(runs=10, episodes=100_000_000):
    method = po.MonteCarlo(behavior="random", sampling="ordinary")
    marks = np.unique(np.geomspace(1, episodes, 400).round().astype(int)).tolist()
    figure, ax = plt.subplots(figsize=(6.4, 3.8), layout="constrained")
    estimates = []
    for seed in range(runs):
        prediction = po.predict(Loop(), {0: "left"}, method, after=marks, seed=seed)
        estimates.append([then.value for then in prediction.history.values()])
        ax.semilogx(marks, estimates[-1], linewidth=1)
    ax.axhline(1, color="black", linestyle="--", linewidth=1)
    ax.set(xlabel="episodes", ylabel=f"estimate, in each of {runs} runs", ylim=(0, 3))
    return figure, np.array(estimates)


if __name__ == "__main__":
    main()[0].savefig("figure_5_4.png")
