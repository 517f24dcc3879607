"""Solving sparse tables to 1e-6, beside the peer that is fastest on each.

playout's time runs from the SciPy matrix, so it includes checking and copying the table. A peer's time is for
solving alone, at the best of the settings tried.
"""

import playout as po
from benchmarks.harness import agree, best_of, peer, row
from tests.dp.tables import OTHER_SHAPES, TABLES

QUANTECON = "QuantEcon", "quantecon_tables.py", "quantecon"
STORM = "Storm", "storm_tables.py", ""


def race(name):
    transitions, rewards, discount = (TABLES | OTHER_SHAPES)[name]()
    rival, script, environment = STORM if "lake" in name else QUANTECON
    theirs = peer(script, name, environment=environment).answer
    seconds, best = best_of(lambda: po.solve(po.Table(transitions, rewards, discount=discount)), 6)
    table = po.Table(transitions, rewards, discount=discount)
    solving, _ = best_of(lambda: po.solve(table), 5)
    agree(name, 1e-5, playout=best.value, peer=theirs["value"])
    note = f"solving alone {solving:.3f} s ({theirs['seconds'] / solving:.1f}x); peer: {theirs['setting']}"
    row(f"Solve {name}, {len(rewards):,} states", seconds, rival, theirs["seconds"], "s", 2, note)


def main():
    for name in TABLES | OTHER_SHAPES:
        race(name)
