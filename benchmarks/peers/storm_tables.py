"""Storm on one table with rewards of at least 0, by the faster of its plain and topological value iteration.

Neither proves a bound; its sound methods are slower. The discount becomes a chance of moving to a final state.
"""

import json
import sys

import numpy as np
import stormpy
from scipy import sparse
from stormpy import models
from stormpy.datastructures import SparseMatrixBuilder
from stormpy.environments import MinMaxMethod

from benchmarks.harness import best_of
from tests.dp.tables import TABLES

transitions, rewards, discount = TABLES[sys.argv[1]]()
size, n_actions = rewards.shape
stop = np.full((rewards.size, 1), 1 - discount)
rows = sparse.bmat([[discount * transitions, stop], [None, np.ones((1, 1))]]).tocsr().tocoo()
builder = SparseMatrixBuilder[float](*rows.shape, rows.nnz, has_custom_row_grouping=True, row_groups=size + 1)
groups = list(range(0, rewards.size + 1, n_actions))
builder.add_next_values(rows.row.tolist(), rows.col.tolist(), rows.data.tolist(), groups)
labels = models.StateLabeling(size + 1)
for label, state in ("init", 0), ("over", size):
    labels.add_label(label)
    labels.add_label_to_state(label, state)
paid = models.SparseRewardModel[float](optional_state_action_reward_vector=[*rewards.ravel(), 0.0])
parts = models.SparseModelComponents[float](builder.build(), labels, {"": paid})
model, (question,) = models.SparseMdp[float](parts), stormpy.parse_properties('Rmax=? [F "over"]')


def timed(method):
    environment = stormpy.Environment()
    environment.solver().min_max().method = method
    seconds, result = best_of(lambda: stormpy.model_checking(model, question, environment=environment), 2)
    return seconds, np.mean([result.get_value(state) for state in range(size)]), method.name.lower()


best = min(map(timed, (MinMaxMethod.VALUE_ITERATION, MinMaxMethod.TOPOLOGICAL)))
print(json.dumps(dict(zip(("seconds", "value", "setting"), best))))
