"""Figure 4.2: policy iteration on Jack's car rental, from never moving a car."""

import matplotlib.pyplot as plt
import numpy as np

import playout as po


def main():
    rental = po.tabulate("car-rental")
    policies = [dict.fromkeys(rental.states, 0)]
    while True:
        prediction = po.predict(rental, policies[-1])
        q = prediction.q
        greedy = {cars: q.actions[best] for cars, best in zip(q.states, np.argmax(q, axis=1))}
        if greedy == policies[-1]:
            break
        policies.append(greedy)

    figure, axes = plt.subplots(2, 3, figsize=(13.5, 7.6), layout="constrained")
    for number, (policy, ax) in enumerate(zip(policies, axes.flat)):
        po.plot(policy, problem=rental, ax=ax, title=f"Cars moved by policy {number}")
    po.plot(prediction, ax=axes[1, 2], title=f"Value of policy {len(policies) - 1}")
    return figure, {"policies": policies, "values": prediction.values}


if __name__ == "__main__":
    main()[0].savefig("figure_4_2.png")
