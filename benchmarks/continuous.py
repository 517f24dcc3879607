"""`solve` on a grid, beside Numba written by hand for each problem, with the same points and nodes.

The figures are CPU seconds on one core, once everything is compiled. playout's include its check of the edges.
"""

import math
import time
from typing import NamedTuple

import numba
import numpy as np

import playout as po
from benchmarks.harness import one_core, row

NODES = 7
TOLERANCE = 1e-6
SHARES = np.linspace(0.02, 1, 50)


class Put(po.Model):
    actions = ("hold", "exercise")
    horizon = 51
    discount = math.exp(-0.06 / 50)

    def start(self, rng):
        return 36.0

    def step(self, price, action, rng):
        if action == "exercise":
            return price, max(40 - price, 0.0), True
        return price * rng.lognormal(0.04 / 50, 0.2 / math.sqrt(50)), 0.0, False


class Saver(NamedTuple):
    cash: float
    log_income: float


class Saving(po.Model):
    actions = SHARES
    discount = 0.96

    def start(self, rng):
        return Saver(1.0, 0.0)

    def step(self, state, share, rng):
        spent = share * state.cash
        log_income = rng.normal(0.9 * state.log_income, 0.1)
        return Saver(1.03 * (state.cash - spent) + math.exp(log_income), log_income), -1 / spent, False


@numba.njit
def cell(points, x):
    lower = min(max(np.searchsorted(points, x) - 1, 0), len(points) - 2)
    return lower, min(max((x - points[lower]) / (points[lower + 1] - points[lower]), 0.0), 1.0)


@numba.njit
def put_by_hand(prices, shocks, weights):
    lower = np.empty((len(prices), len(shocks)), np.int64)
    share = np.empty(lower.shape)
    for i, k in np.ndindex(lower.shape):
        lower[i, k], share[i, k] = cell(prices, prices[i] * math.exp(0.04 / 50 + 0.2 / 50**0.5 * shocks[k]))
    values = np.zeros(len(prices))
    for _ in range(51):
        later = values.copy()
        for i in range(len(prices)):
            held = 0.0
            for k in range(len(shocks)):
                low = later[lower[i, k]]
                held += weights[k] * (low + share[i, k] * (later[lower[i, k] + 1] - low))
            values[i] = max(40 - prices[i], math.exp(-0.06 / 50) * held)
    return np.interp(36.0, prices, values)


@numba.njit
def saving_by_hand(cash, incomes, shocks, weights, policy_sweeps):
    """Value iteration on cells found in advance, with `policy_sweeps` of the greedy policy after each sweep."""
    across = np.empty((len(incomes), len(shocks)), np.int32)
    across_share = np.empty(across.shape)
    down = np.empty((len(cash), len(incomes), len(SHARES), len(shocks)), np.int32)
    down_share = np.empty(down.shape)
    for j, k in np.ndindex(across.shape):
        income = 0.9 * incomes[j] + 0.1 * shocks[k]
        across[j, k], across_share[j, k] = cell(incomes, income)
        earned = math.exp(income)
        for i, a in np.ndindex(len(cash), len(SHARES)):
            down[i, j, a, k], down_share[i, j, a, k] = cell(cash, 1.03 * cash[i] * (1 - SHARES[a]) + earned)

    values = np.zeros((len(cash), len(incomes)))
    choice = np.zeros(values.shape, np.int64)
    sweep = 0
    while True:
        is_greedy = sweep % (policy_sweeps + 1) == 0
        new = np.full(values.shape, -np.inf)
        for i, j in np.ndindex(values.shape):
            for a in range(len(SHARES)) if is_greedy else range(choice[i, j], choice[i, j] + 1):
                later = 0.0
                for k in range(len(shocks)):
                    m, n, t = down[i, j, a, k], across[j, k], across_share[j, k]
                    low = values[m, n] + t * (values[m, n + 1] - values[m, n])
                    high = values[m + 1, n] + t * (values[m + 1, n + 1] - values[m + 1, n])
                    later += weights[k] * (low + down_share[i, j, a, k] * (high - low))
                q = -1 / (SHARES[a] * cash[i]) + 0.96 * later
                if q > new[i, j]:
                    new[i, j] = q
                    choice[i, j] = a
        if is_greedy and np.abs(new - values).max() * 0.96 / 0.04 < TOLERANCE:
            return np.interp(1.0, cash, new[:, len(incomes) // 2].copy())
        values = new
        sweep += 1


def timed(work, repeats=2):
    """The least CPU time of some calls, of which the first may compile, and the answer."""
    times = []
    for _ in range(repeats):
        began = time.process_time()
        answer = work()
        times.append(time.process_time() - began)
    return min(times), answer


def main():
    shocks, weights = np.polynomial.hermite_e.hermegauss(NODES)
    weights /= weights.sum()
    prices = np.linspace(20, 60, 401)
    points = {"cash": np.geomspace(0.25, 16, 97), "log_income": np.linspace(-1, 1, 41)}
    with one_core():
        ours, value = timed(lambda: po.solve(Put(), points=prices, nodes=NODES).value, 5)
        theirs, other = timed(lambda: put_by_hand(prices, shocks, weights), 5)
        row("Put, 401 points", ours, "backward induction", theirs, "s", 1, f"{value:.5f}, {other:.5f}")
        ours, value = timed(lambda: po.solve(Saving(), points=points, nodes=NODES).value, 3)
        for name, sweeps, target in ("with policy sweeps", 50, None), ("value iteration", 0, 1):
            theirs, other = timed(lambda n=sweeps: saving_by_hand(*points.values(), shocks, weights, n))
            row("Savings, 97 by 41 points", ours, name, theirs, "s", target, f"{value:.5f}, {other:.5f}")


def accuracy():
    """How `grid_error` compares with the true error, on problems whose optimum is known."""
    from tests.dp.grid.models import cases

    ratios = []
    for count in 15, 26, 41, 64:
        for name, (model, options) in cases(count).items():
            solution = po.solve(model, **options)
            error = abs(solution.value - model.optimum())
            ratios.append(solution.grid_error / error)
            print(f"{name:16}{count:4}  error {error:.2g}, grid_error {solution.grid_error:.2g}")
    print(
        f"Covered {np.count_nonzero(np.array(ratios) >= 1)} of {len(ratios)}; median ratio {np.median(ratios):.1f}"
    )
