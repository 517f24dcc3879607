"""Storm's sound method on a saved table with rewards of at least 0, asked in the way that suits Storm best.

If the rewards can be read as the chance of ending in success, it is asked for that chance, and else for the total.
"""

import json
import sys
import time

import numpy as np
import stormpy
from scipy import sparse
from stormpy import models
from stormpy.datastructures import SparseMatrixBuilder

table = np.load(sys.argv[1])
reward, ending, size = table["reward"], table["ending"], len(table["start"])
is_chance = (reward <= ending + 1e-15).all()
success = np.minimum(reward, ending) if is_chance else ending
moves = sparse.csr_array(
    (table["probability"], table["successor"], table["first_successor"]), (len(reward), size)
)
ends = sparse.csr_array(np.c_[success, ending - success])
rows = sparse.bmat([[moves, ends], [None, sparse.eye_array(2)]]).tocsr().sorted_indices().tocoo()
builder = SparseMatrixBuilder[float](*rows.shape, rows.nnz, has_custom_row_grouping=True, row_groups=size + 2)
groups = [*table["first_pair"].tolist(), len(reward) + 1]
builder.add_next_values(rows.row.tolist(), rows.col.tolist(), rows.data.tolist(), groups)
start = int(table["start"].argmax())
labels = models.StateLabeling(size + 2)
for label, state in ("init", start), ("success", size):
    labels.add_label(label)
    labels.add_label_to_state(label, state)
paid = models.SparseRewardModel[float](optional_state_action_reward_vector=[*reward, 0.0, 0.0])
model = models.SparseMdp[float](models.SparseModelComponents[float](builder.build(), labels, {"": paid}))
(question,) = stormpy.parse_properties(f'{"P" if is_chance else "R"}max=? [F "success"]')
environment = stormpy.Environment()
environment.solver().force_soundness = True

times = []
while len(times) < 3 and sum(times) < 3:
    began = time.process_time()
    result = stormpy.model_checking(model, question, only_initial_states=True, environment=environment)
    times.append(time.process_time() - began)
print(json.dumps({"seconds": min(times), "value": result.get_value(start)}))
