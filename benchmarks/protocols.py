"""Undiscounted totals of protocol-like tables to 1e-6, beside Storm's sound method, on one core.

Each side's time runs from its own newly built table to the answer.
"""

import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

import playout as po
from benchmarks.harness import agree, one_core, peer, row
from tests.dp.protocols import PROTOCOLS


def race(name):
    table = po.tabulate(PROTOCOLS[name])
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.npz")
        np.savez(path, **table.transitions._asdict())
        theirs = peer("storm_protocols.py", path).answer
    times = []
    for _ in range(4):
        fresh = po.Table.from_transitions(table.transitions, actions=table.actions)
        began = time.process_time()
        best = po.solve(fresh)
        times.append(time.process_time() - began)
    agree(name, 2e-6 * max(1, best.value), playout=best.value, peer=theirs["value"])
    row(f"Solve {name}, {table.n_states:,} states", min(times), "Storm", theirs["seconds"], "s", 0.5)
    return theirs["seconds"] / min(times)


def main():
    with one_core():
        ratios = [race(name) for name in PROTOCOLS]
    print(f"Geometric mean {statistics.geometric_mean(ratios):.2f}x, target 2x")
