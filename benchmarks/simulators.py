"""Lost-sales inventory beside DynaPlex: from simulator to optimum, and plain simulation."""

import json
import sys

import playout as po
from benchmarks.harness import agree, best_of, one_core, peer, process, row

PERIODS, BASE_STOCK = 32_000_000, 28


def dynaplex(verb, penalty, lead_time, repeats=1, **options):
    return peer("dynaplex_lost_sales.py", verb, penalty, lead_time, json.dumps(options), repeats=repeats)


def solve(penalty, lead_time, repeats):
    settings = "--set", f"penalty={penalty}", "--set", f"lead_time={lead_time}"
    return process(
        sys.executable, "-m", "playout", "solve", "lost-sales", *settings, "--json", repeats=repeats
    )


def whole_process(workload, ours, theirs, name, target):
    agree(workload, 2e-6, playout=-ours.answer["value"], dynaplex=theirs.answer["cost"])
    memory = f"{ours.mebibytes:.0f} MiB against {theirs.mebibytes:.0f}"
    row(workload, ours.seconds, name, theirs.seconds, "s", target, memory)


def tiny():
    """DynaPlex compiles in every run, so here its best setting is to do that without optimising."""
    ours = solve(9.0, 1, repeats=5)
    for name, level in ("DynaPlex, default", 2), ("DynaPlex, -O0", 0):
        whole_process(
            "optimum, 15 states, whole process", ours, dynaplex("solve", 9, 1, 3, level=level), name, 1.5
        )


def large():
    """DynaPlex's solver has one thread. Its default of 10 sweeps per improvement beat 3 and 30."""
    ours, theirs = solve(19.0, 5, repeats=3), dynaplex("solve", 19, 5)
    whole_process("optimum, 220,000 states, whole process", ours, theirs, "DynaPlex", 5)
    with one_core():
        whole_process("  the same on one core", solve(19.0, 5, repeats=1), theirs, "DynaPlex", None)


def ten_times():
    """No peer: a lead time of 6 against one of 5, by the time inside `po.solve`."""
    usual, huge = solve(19.0, 5, repeats=3), solve(19.0, 6, repeats=2)
    seconds, before = huge.answer["seconds"], usual.answer["seconds"]
    print(
        f"optimum, {huge.answer['n_states']:,} states: {seconds:.1f} s and {huge.mebibytes:,.0f} MiB, "
        f"{seconds / before:.1f}x the time ({before:.2f} s) and {huge.mebibytes / usual.mebibytes:.1f}x the memory "
        f"of {usual.answer['n_states']:,} states, for 11.7x the successors",
        flush=True,
    )


def base_stock(stock):
    """DynaPlex's rule keeps the cap on an order."""
    return min(BASE_STOCK - stock.on_hand - sum(stock.pipeline), 8)


def simulation():
    workload, problem = "simulate base-stock, one core", po.zoo.LostSales(9.0, 4)
    with one_core():
        seconds, ours = best_of(lambda: po.evaluate(problem, base_stock, steps=PERIODS, seed=0), 4)
        options = {"base_stock": BASE_STOCK, "number_of_trajectories": 64, "horizon": PERIODS // 64}
        theirs = dynaplex("simulate", 9, 4, **options).answer
    exact = po.evaluate(problem, base_stock, exact=True).mean
    agree(workload, 8 * theirs["error"], playout=-ours.mean, dynaplex=theirs["cost"], exact=-exact)
    row(workload, PERIODS / seconds, "DynaPlex", theirs["rate"], "periods/s", 2)


def main():
    ten_times()
    tiny()
    large()
    simulation()  # Last, since it makes this process large.
