"""DynaPlex's Deep Controlled Learning on lost sales with p=9 and L=4. Usage: SAMPLES."""

import json
import sys
import tempfile
import time

import dynaplex
from dynaplex.models.lost_sales import BaseStockPolicy, LostSalesFeaturizer, LostSalesMDP

problem = LostSalesMDP(9.0, 1.0, 4, dynaplex.DiscreteDist.poisson(5.0))
rule = BaseStockPolicy(problem, 28)  # The best level.
with tempfile.TemporaryDirectory() as folder:
    learner = dynaplex.DCL(
        problem,
        rule,
        features=LostSalesFeaturizer,
        n=int(sys.argv[1]),
        m=100,
        h=16,
        network=dynaplex.MLP(hidden=[64, 64]),
        machine=None,
        root=folder,
        torch_threads=1,
        verbose=False,
    )
    began = time.process_time()
    agent = learner.run(generations=2)[-1]
    seconds = time.process_time() - began
    comparer = dynaplex.PolicyComparer(problem, workers=1, number_of_trajectories=512, horizon=10_000)
    print(json.dumps({"cost": comparer.assess(agent).mean, "seconds": seconds}))
