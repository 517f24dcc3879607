"""DynaPlex on its own lost-sales model. Usage: solve|simulate PENALTY LEAD_TIME OPTIONS_AS_JSON."""

import json
import sys

import dynaplex
from dynaplex.models.lost_sales import BaseStockPolicy, LostSalesMDP

from benchmarks.harness import best_of

verb, penalty, lead_time, options = sys.argv[1], float(sys.argv[2]), int(sys.argv[3]), json.loads(sys.argv[4])
dynaplex.set_jit_opt_level(options.pop("level", 2))
problem = LostSalesMDP(penalty, 1.0, lead_time, dynaplex.DiscreteDist.poisson(5.0))

if verb == "solve":
    solution = dynaplex.ExactSolver(problem, **options).solve()
    print(json.dumps({"cost": solution.cost}))
else:
    policy = BaseStockPolicy(problem, options.pop("base_stock"))
    comparer = dynaplex.PolicyComparer(problem, workers=1, warmup_time=128, checks=False, **options)
    seconds, score = best_of(lambda: comparer.assess(policy))  # The first call compiles.
    periods = options["number_of_trajectories"] * (options["horizon"] + 128)
    print(json.dumps({"cost": score.mean, "error": score.error, "rate": periods / seconds}))
