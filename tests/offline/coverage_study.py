"""How often the intervals of `po.evaluate_log` hold the exact value, over many logs of one world."""

import numpy as np
import pandas as pd
from scipy import stats

import playout as po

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
