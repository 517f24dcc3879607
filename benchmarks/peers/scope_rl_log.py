"""SCOPE-RL's per-decision estimate, with its quickest interval."""

import json
import sys

import numpy as np
from scope_rl.ope.discrete import PerDecisionImportanceSampling

from benchmarks._logs import workload
from benchmarks.harness import best_of

episodes, steps = map(int, sys.argv[1:])
log, policy = workload(np.full(episodes, steps))
estimator = PerDecisionImportanceSampling()


def judge(**interval):
    inputs = {
        "step_per_trajectory": steps,
        "action": log["action"],
        "reward": log["reward"],
        "pscore": log["probability"],
        "evaluation_policy_action_dist": policy[log["state"]],
    }
    return estimator.estimate_policy_value(**inputs), estimator.estimate_interval(**inputs, **interval)


seconds, (value, _) = best_of(lambda: judge(ci="ttest"))
print(json.dumps({"seconds": seconds, "value": float(value)}))
