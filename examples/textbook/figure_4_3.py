"""Figure 4.3: value iteration on the gambler's problem. After k sweeps, the values are those of k flips."""

import matplotlib.pyplot as plt

import playout as po


def main():
    gambler = po.zoo.Gambler(heads=0.4)
    best, capitals = po.solve(gambler, tolerance=1e-10), range(1, 100)
    sweeps = po.solve(po.problem(gambler, horizon=32)).values
    # Many stakes are equally good. The book shows the least.
    stakes = {c: min(s for s in gambler.actions if best.q[c, s] > best.values[c] - 1e-9) for c in capitals}

    figure, (left, right) = plt.subplots(1, 2, figsize=(10.4, 3.8), layout="constrained")
    for sweep in 1, 2, 3, 32:
        values = sweeps.at(32 - sweep)
        left.plot(capitals, [values[capital] for capital in capitals], label=f"sweep {sweep}")
    left.plot(capitals, [best.values[capital] for capital in capitals], "k:", label="final")
    left.set(xlabel="capital", ylabel="chance of reaching 100")
    left.legend()
    right.bar(capitals, stakes.values())
    right.set(xlabel="capital", ylabel="least optimal stake")
    return figure, {"values": best.values, "stakes": stakes}


if __name__ == "__main__":
    main()[0].savefig("figure_4_3.png")
