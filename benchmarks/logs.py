"""Judging a policy from a log: beside SCOPE-RL in memory, and from files of growing size."""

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
SHUFFLED = "FROM log ORDER BY hash(episode, step)"
SHAPES = {  # A file's name, the longest episode's share of the rows, and how they are written.
    f"Parquet, episodes of {STEPS} steps": ("log.parquet", 0, "FROM log"),
    "Parquet, half of them in one episode": ("log.parquet", 0.5, "FROM log"),
    "Parquet, shuffled": ("log.parquet", 0, SHUFFLED),
    "CSV": ("log.csv", 0, "FROM log"),
}
FROM_FILE = """
import json, sys, time, numpy, playout
policy = numpy.load(sys.argv[2])
playout.evaluate_log(sys.argv[3], policy, reward_range=(0, 1))
seconds = []
for _ in range(2):
    began = time.perf_counter()
    playout.evaluate_log(sys.argv[1], policy, reward_range=(0, 1))
    seconds.append(time.perf_counter() - began)
    if len(seconds) == 1:
        status = open("/proc/self/status").read().split()
print(json.dumps({"seconds": seconds, "MiB": int(status[status.index("VmHWM:") + 1]) / 1024}))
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


def from_files(folder):
    """The first call also pays for memory that the system hands out afresh, which is slow on a virtual machine."""

    def saved(name, lengths, query="FROM log"):
        columns, policy = workload(lengths)
        np.save(folder / "policy.npy", policy)
        with duckdb.connect() as database:
            database.execute("SET enable_progress_bar = false")
            database.register("log", pd.DataFrame(columns, copy=False))
            database.execute(f"COPY ({query}) TO '{folder / name}'")
        return folder / name

    tiny = saved("tiny.parquet", np.full(10, STEPS), SHUFFLED)
    for shape, (name, longest, query) in SHAPES.items():
        for rows in 2_000_000, 20_000_000:
            first = int(longest * rows) or STEPS
            path = saved(name, np.r_[first, np.full((rows - first) // STEPS, STEPS)], query)
            took = process(sys.executable, "-c", FROM_FILE, path, folder / "policy.npy", tiny).answer
            once, again = took["seconds"]
            print(
                f"{rows:>10,} rows of {shape:36} {once:6.2f} s, again {again:5.2f} s {took['MiB']:6,.0f} MiB",
                flush=True,
            )


def main():
    in_memory()
    with tempfile.TemporaryDirectory() as folder:
        from_files(Path(folder))
