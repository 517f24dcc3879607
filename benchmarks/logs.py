"""Judging a policy from a log: beside SCOPE-RL in memory, and from Parquet files of growing size."""

import sys
import tempfile
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

import playout as po
from benchmarks._logs import workload
from benchmarks.harness import agree, best_of, peer, process, row

EPISODES, STEPS = 100_000, 20
FROM_FILE = """
import json, sys, time, numpy, playout
policy = numpy.load(sys.argv[2])
playout.evaluate_log(sys.argv[3], policy, reward_range=(0, 1))
began = time.perf_counter()
playout.evaluate_log(sys.argv[1], policy, reward_range=(0, 1))
status = open("/proc/self/status").read().split()
print(json.dumps({"seconds": time.perf_counter() - began, "MiB": int(status[status.index("VmHWM:") + 1]) / 1024}))
"""


def in_memory():
    theirs = peer("scope_rl_log.py", EPISODES, STEPS).answer
    columns, policy = workload(np.full(EPISODES, STEPS))
    log = pd.DataFrame(columns)
    bare = log.assign(new=policy[log.state, log.action]).drop(columns=["state", "action"])
    for name, work in (
        ("with fitted Q and doubly robust", lambda: po.evaluate_log(log, policy, reward_range=(0, 1))),
        ("from a target column", lambda: po.evaluate_log(bare, target="new", reward_range=(0, 1))),
    ):
        seconds, result = best_of(work, 5)
        agree(name, 1e-6, playout=result.estimates["per-decision"], scope_rl=theirs["value"])
        row(f"2M-row log, {name}", seconds, "SCOPE-RL", theirs["seconds"], "s", 3)


def from_parquet(folder):
    def saved(name, lengths):
        columns, policy = workload(lengths)
        np.save(folder / "policy.npy", policy)
        duckdb.from_df(pd.DataFrame(columns, copy=False)).write_parquet(str(folder / name))
        return folder / name

    tiny = saved("tiny.parquet", np.full(10, STEPS))
    for rows in 2_000_000, 20_000_000:
        for shape, lengths in (
            (f"episodes of {STEPS} steps", np.full(rows // STEPS, STEPS)),
            ("half of them in one episode", np.r_[rows // 2, np.full(rows // 2 // STEPS, STEPS)]),
        ):
            took = process(
                sys.executable, "-c", FROM_FILE, saved("log.parquet", lengths), folder / "policy.npy", tiny
            ).answer
            print(
                f"{rows:>10,} rows of Parquet, {shape:28} {took['seconds']:6.2f} s {took['MiB']:6,.0f} MiB",
                flush=True,
            )


def main():
    in_memory()
    with tempfile.TemporaryDirectory() as folder:
        from_parquet(Path(folder))
