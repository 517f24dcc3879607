"""How close the tabular methods come to the optimum with no options: the table in docs/learning.md.

    python -m benchmarks._defaults [STEPS [SEEDS [PROBLEM or METHOD ...]]]

A gap is the learned policy's exact distance from the optimum, time limits aside, as a share of the random policy's.
"""

import math
import statistics
import sys

import playout as po
from benchmarks._traps import TRAPS

PROBLEMS = [
    *[
        "blackjack",
        "car-rental",
        "cliff-walking",
        "gamble",
        "gambler",
        "gridworld",
        "jump-gridworld",
        "lost-sales",
    ],
    *["maximization-bias", "windy-gridworld"],
    *[
        "Blackjack-v1",
        "CliffWalking-v1",
        "CliffWalkingSlippery-v1",
        "FrozenLake-v1",
        "FrozenLake8x8-v1",
        "Taxi-v4",
    ],
    *TRAPS,
]
METHODS = {
    "Q-learning": po.QLearning(),
    "Double": po.QLearning(double=True),
    "Sarsa": po.Sarsa(),
    "Expected Sarsa": po.Sarsa(expected=True),
    "Monte Carlo": po.MonteCarlo(),
    "Exploring starts": po.MonteCarlo(exploring_starts=True),
    "Off-policy": po.MonteCarlo(behavior="random"),
}


def gauge(problem):
    """A function from a policy to its gap."""
    # Its rewards cannot be listed. Going left costs 0.1, and nothing else matters.
    if problem == "maximization-bias":
        return lambda policy: policy.probabilities(0)[1] / 0.5
    table = po.prepare(po.tabulate(po.problem(problem, time_limit=None)))
    best, worst = po.solve(table).value, po.evaluate(table, "random", exact=True).mean

    def gap(policy):
        try:
            return max(best - po.evaluate(table, policy, exact=True).mean, 0) / (best - worst)
        except po.PlayoutError:  # It can pay for ever without ending.
            return math.inf

    return gap


def cell(task, method, gap, steps, seeds):
    if isinstance(method, po.MonteCarlo) and task.objective.average:
        return "-"
    gaps = [gap(po.learn(task, method, steps=steps, seed=seed).policy) for seed in range(seeds)]
    return f"{100 * statistics.median(gaps):.2f}"


def main(steps="3e6", seeds="5", *chosen):
    methods = {name: method for name, method in METHODS.items() if name in chosen} or METHODS
    print(f"| Median gap, % | {' | '.join(methods)} |\n|---|{'--:|' * len(methods)}")
    for name in [name for name in chosen if name not in METHODS] or PROBLEMS:
        problem = TRAPS[name]() if name in TRAPS else name
        task, gap = po.prepare(problem), gauge(problem)
        cells = [cell(task, method, gap, float(steps), int(seeds)) for method in methods.values()]
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
