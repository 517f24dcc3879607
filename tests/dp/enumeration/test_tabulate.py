"""Tabulation against hand-worked tables and against sampling."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest
from scipy import stats

import playout as po
from playout.dp.enumeration.table import enumerate_table
from playout.dp.solvers.optimise import optimise
from playout.dp.solvers.options import SolverOptions
from playout.problems.load import prepare
from playout.util import memory


class Tank(NamedTuple):
    open: bool
    level: int


@dataclass
class Reservoir(po.Model):
    """Rain fills it, the release drains it, and one day in ten it may burst."""

    capacity: int = 4
    last_level: int = 10**9

    actions = (0, 2)

    def start(self, rng):
        return Tank(False, rng.integers(2))

    def allowed(self, tank, release):
        return release <= tank.level

    def step(self, tank, release, rng):
        if tank.level > self.last_level:
            raise ValueError("overflow")
        level = min(tank.level - release + rng.binomial(3, 0.5), self.capacity)
        burst = level == self.capacity and rng.random() < 0.1
        return Tank(release > 0, level), release - 50 * burst, burst


def outcomes(table, state, action):
    t, row = table.transitions, table.states.index(state)
    [pair] = [
        p for p in range(t.first_pair[row], t.first_pair[row + 1]) if table.actions[t.action[p]] == action
    ]
    span = slice(*t.first_successor[pair : pair + 2])
    return (
        {table.states[s]: p for s, p in zip(t.successor[span], t.probability[span])},
        t.reward[pair],
        t.ending[pair],
    )


def test_a_row_worked_by_hand():
    table = po.tabulate(Reservoir())
    successors, reward, ending = outcomes(table, Tank(False, 2), 0)
    assert successors == pytest.approx({(False, 2): 1 / 8, (False, 3): 3 / 8, (False, 4): 0.45})
    assert (reward, ending) == pytest.approx((-2.5, 0.05))
    assert dict(zip(table.states, table.start))[Tank(False, 1)] == 0.5
    assert len(table.states) == 10


def test_sampled_frequencies_agree_with_the_table():
    task, counts = prepare(Reservoir()), Counter()
    sim = task.simulator()
    for _ in range(8000):
        sim.state[:] = task.codec.encode((True, 4))
        counts[None if sim.step(1)[1] else task.codec.decode(sim.state)] += 1
    successors, _, ending = outcomes(po.tabulate(Reservoir()), Tank(True, 4), 2)
    chances = successors | {None: ending}
    assert (
        stats.chisquare([counts[key] for key in chances], [8000 * p for p in chances.values()]).pvalue > 1e-3
    )


@pytest.mark.parametrize("problem", [po.zoo.LostSales(lead_time=4), Reservoir(capacity=3000)])
def test_the_table_is_the_same_whatever_the_thread_count(problem, monkeypatch):
    tables = []
    for threads in "1", "2", "5":
        monkeypatch.setenv("PLAYOUT_THREADS", threads)
        tables.append(po.tabulate(problem))
    for table in tables[1:]:
        assert np.array_equal(table.keys, tables[0].keys)
        assert all(map(np.array_equal, table.transitions, tables[0].transitions))


@pytest.mark.parametrize("last_level", [10**9, 7])
def test_a_horizon_bounds_states_that_would_grow_or_fail_later(last_level):
    table = po.tabulate(po.problem(Reservoir(capacity=10**9, last_level=last_level), horizon=3))
    assert max(tank.level for tank in table.states) == 10
    with pytest.raises(po.PlayoutError, match="only the first 3 steps"):
        prepare(po.problem(table, horizon=4))


@pytest.mark.parametrize("max_states", [1000, 1_500_000])
def test_too_many_states_names_the_field_that_grows(max_states):
    with pytest.raises(
        po.PlayoutError, match=r"states are reachable. The field that keeps growing is level \("
    ):
        po.tabulate(Reservoir(capacity=10**12, last_level=10**12), max_states=max_states)


def test_a_bounded_model_with_too_many_states_blames_no_field():
    with pytest.raises(
        po.PlayoutError, match=r"(?s)5,000 states are reachable. The widest fields.*raise max_states"
    ):
        po.tabulate(po.zoo.LostSales(lead_time=4), max_states=5000)


def test_a_float_that_never_repeats_is_named():
    class Smoothed(po.Model):
        actions = (0,)

        def start(self, rng):
            return 0.5

        def step(self, level, action, rng):
            return 0.7 * level + 0.3 * rng.integers(2), 0.0, False

    with pytest.raises(po.PlayoutError, match=r"(?s)keeps taking new values is state \(0.*Round it"):
        po.tabulate(Smoothed(), max_states=20_000)


def test_a_table_that_outgrows_memory_says_so(monkeypatch):
    monkeypatch.setattr(memory, "_SMALL", 0)
    monkeypatch.setattr(memory, "available_bytes", lambda: 100_000)
    with pytest.raises(po.PlayoutError, match="outgrows the free memory") as caught:
        po.tabulate(Reservoir(capacity=3000))
    assert "growing" not in str(caught.value) and "max_states" not in str(caught.value)


@pytest.mark.parametrize("objective", [{"average": True}, {"discount": 0.95}, {"horizon": 4}], ids=str)
def test_sharing_probabilities_changes_no_answer(objective):
    problem = po.problem(po.zoo.LostSales(lead_time=3), **objective)
    listed = enumerate_table(prepare(problem), steps=objective.get("horizon")).transitions
    assert len(listed.probability) < len(listed.successor) / 10
    # The same tolerance for both: `solve` keeps part of a model's back for the tails of its draws.
    goal = prepare(problem).objective
    shared = optimise(listed, goal, 1e-6, SolverOptions())
    apart = optimise(po.tabulate(problem).transitions, goal, 1e-6, SolverOptions())
    assert np.array_equal(shared.values, apart.values)
    assert np.array_equal(shared.choice, apart.choice)
    assert shared.error_bound == apart.error_bound


def test_a_fault_deep_in_the_search_names_the_line_and_the_state():
    with pytest.raises(
        po.ModelError, match=r'overflow\n    raise ValueError\("overflow"\)\nIn state Tank.*level=90[123]'
    ):
        po.tabulate(Reservoir(capacity=10**9, last_level=900))
