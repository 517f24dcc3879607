"""How often the 95% intervals of `po.evaluate_log` hold the exact value, and how wide they are.

`python -m benchmarks.log_coverage 1000` makes that many logs per scenario, in place of 100. The columns are
the value and the difference given the policy, the value given only a column of its probabilities, the value and
the difference with counted logging probabilities, and the usual t interval of per-decision sampling.
"""

import sys

import numpy as np
import pandas as pd
from scipy import stats

import playout as po
from benchmarks._log_worlds import sepsis, worlds

DISTANCES = {"near": 0.1, "far": 0.9, "best": 1.0}
SIZES = 30, 300, 3000
TARGET = 0.93
KINDS = "value", "difference", "target column", "counted", "counted diff.", "t interval"


def intervals(world, policy, episodes, rng, kinds):
    """`(low, high)` of each kind, from one new log. The t interval is the usual one, for comparison."""
    log = pd.DataFrame(world.log(episodes, rng))
    log["new"] = policy[log.state, log.action]
    result = po.evaluate_log(log, policy, **world.options)
    found = {"value": result, "difference": result.difference}
    if "target column" in kinds:
        found["target column"] = po.evaluate_log(log.drop(columns="state"), target="new", **world.options)
    if "counted" in kinds:
        found["counted"] = po.evaluate_log(log, policy, estimate_probabilities=True, **world.options)
        found["counted diff."] = found["counted"].difference
    ends = {kind: (estimate.low, estimate.high) for kind, estimate in found.items()}
    if "t interval" in kinds:
        weight = (log.new / log.probability).groupby(log.episode).cumprod()
        gains = np.bincount(log.episode, weight * log.reward * world.options.get("discount", 1.0) ** log.step)
        ends["t interval"] = gains.mean() + stats.t.ppf([0.025, 0.975], episodes - 1) * stats.sem(gains)
    return [ends[kind] for kind in kinds]


def scenario(world, share, episodes, logs, kinds=KINDS):
    """The coverage and mean width of each kind of interval."""
    policy, rng = world.toward_best(share), np.random.default_rng([episodes, round(100 * share)])
    value = world.value(policy)
    truth = np.array([value - ("diff" in kind) * world.value(world.behavior) for kind in kinds])
    low, high = np.array([intervals(world, policy, episodes, rng, kinds) for _ in range(logs)]).T
    return ((low <= truth[:, None]) & (truth[:, None] <= high)).mean(1), (high - low).mean(1)


def main(logs=100):
    print(
        f"Coverage % (mean width) over {logs:,} logs\n{'':39}" + "".join(f"{kind[:16]:>17}" for kind in KINDS)
    )
    coverages = []
    for world in *worlds(), sepsis():
        for distance, share in DISTANCES.items():
            for episodes in SIZES:
                coverage, width = scenario(world, share, episodes, logs)
                cells = (f"{100 * c:.1f} ({w:.3g})".rjust(17) for c, w in zip(coverage, width))
                print(f"{world.name:28} {distance:4} {episodes:5}{''.join(cells)}", flush=True)
                coverages.append(coverage)
    print(f"{'lowest':39}" + "".join(f"{100 * c:17.1f}" for c in np.min(coverages, 0)))
    counts = np.sum(np.array(coverages) >= TARGET, 0)
    print(
        f"{f'scenarios of {len(coverages)} at {TARGET:.0%} or more':39}"
        + "".join(f"{count:17}" for count in counts)
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
