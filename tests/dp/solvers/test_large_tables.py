"""Tables big and slow enough for each way of iterating, against a linear program."""

import functools

import numpy as np
import pytest
from scipy import optimize, sparse

from playout.dp.solvers import reshape, slices
from playout.dp.solvers.optimise import optimise
from playout.dp.solvers.options import SolverOptions
from playout.problems.objective import Objective
from playout.problems.tables.table import Table
from playout.problems.tables.transitions import owners
from tests.dp.tables import garnet, inventory, lake, sparse_transitions


def table_of(transitions, rewards, *_):
    return Table(transitions, rewards).transitions


def leaky():
    """Mixes fast but ends seldom: its error has one slow part."""
    table = table_of(*garnet(450, 3, 4))
    ending = np.random.default_rng(1).uniform(1e-4, 1e-3, len(table.reward))
    kept = np.repeat(1 - ending, np.diff(table.first_successor))
    return table._replace(ending=ending, probability=table.probability * kept, reward=table.reward / 100)


def costly_lake():
    table = table_of(*lake(25, shuffled=True))
    return table._replace(reward=10 * table.reward - 0.01 - 3 * table.ending)


def queues(room=24):
    """Two busy queues and one server."""
    waiting = np.indices((room, room)).reshape(2, -1, 1, 1)
    steps = np.array([[[1, 0, -1], [1, 0, 0]], [[0, 1, 0], [0, 1, -1]]])[:, None]
    landing = np.ravel_multi_index(waiting + steps, (room, room), mode="clip")
    cost = (waiting[0] + 2 * waiting[1])[:, 0].repeat(2, 1) / 10
    return table_of(sparse_transitions(landing, [0.24, 0.24, 0.52]), -cost)


def ring(size=600):
    """Periodic, whatever the policy."""
    landing = (np.arange(size)[:, None, None] + [[1], [3]]) % size
    return table_of(sparse_transitions(landing, 1.0), np.random.default_rng(0).random((size, 2)))


TABLES = {
    "garnet": lambda: table_of(*garnet(450, 3, 20)),
    "inventory": lambda: table_of(*inventory(12, 4, 12)),
    "lake": lambda: table_of(*lake(25, shuffled=True)),
    "costly lake": costly_lake,
    "leaky": leaky,
    "queues": queues,
    "ring": ring,
}
CASES = [
    *((name, Objective(0.999)) for name in TABLES),
    *((name, Objective()) for name in ("lake", "costly lake", "leaky")),
    *((name, Objective(average=True)) for name in ("inventory", "costly lake", "queues", "ring")),
]


def linear_program(table, objective):
    """The least values that no backup raises; under `average`, the least such gain."""
    size, n_pairs = table.n_states, len(table.reward)
    moves = sparse.csr_array((table.probability, table.successor, table.first_successor), (n_pairs, size))
    excess = objective.discount * moves - sparse.eye_array(size, format="csr")[owners(table)]
    precise = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
    solve = functools.partial(optimize.linprog, b_ub=-table.reward, options=precise)
    if objective.average:
        excess = sparse.hstack([excess, -np.ones((n_pairs, 1))])
        pinned = {"A_eq": [np.r_[table.start, 0]], "b_eq": [0]}
        return solve(np.eye(size + 1)[-1], excess, bounds=(None, None), **pinned).fun
    values = solve(np.ones(size), excess, bounds=(0 if table.reward.min() >= 0 else None, None)).x
    if objective.discount == 1:
        return values
    # The program's own tolerance grows with the values, so solve for its vertex again.
    tight = table.first_pair[:-1] + (table.reward + excess @ values).reshape(size, -1).argmax(1)
    return np.linalg.solve(excess[tight].toarray(), -table.reward[tight])


@pytest.mark.parametrize(("name", "objective"), CASES, ids=str)
def test_the_bound_holds_and_the_policy_earns_the_value(name, objective):
    table = TABLES[name]()
    truth = linear_program(table, objective)
    for method, tolerance in ("auto", 1e-6), ("auto", 1e-2), ("policy-iteration", 1e-6):
        best = optimise(table, objective, tolerance, SolverOptions(method))
        earned = optimise(reshape.chain(table, best.choice), objective, 1e-7, SolverOptions())
        assert best.error_bound <= tolerance
        for found, bound in (best, best.error_bound), (earned, 2 * best.error_bound + earned.error_bound):
            np.testing.assert_allclose(
                found.gain if objective.average else found.values, truth, 0, bound + 2e-8
            )


@pytest.mark.parametrize(
    "objective", [Objective(0.99), Objective(average=True), Objective(horizon=5)], ids=str
)
def test_threads_and_slices_change_nothing(objective, monkeypatch):
    table = TABLES["inventory"]()
    whole = optimise(table, objective, 1e-6, SolverOptions())
    monkeypatch.setattr(slices, "WORTH_A_THREAD", 100)
    monkeypatch.setattr(slices, "SLICE", 1000)
    monkeypatch.setenv("PLAYOUT_THREADS", "3")
    split = optimise(table, objective, 1e-6, SolverOptions())
    assert np.array_equal(whole.values, split.values) and np.array_equal(whole.choice, split.choice)


def test_a_lake_on_which_good_play_can_last_almost_for_ever():
    table = table_of(*lake(32, holes=0.1))
    best = optimise(table, Objective(), 1e-6, SolverOptions())
    policy = reshape.chain(table, best.choice)
    moves = sparse.csr_array((policy.probability, policy.successor, policy.first_successor), (1025, 1025))
    earned = np.linalg.solve(np.eye(1025) - moves, policy.reward)
    assert best.error_bound <= 1e-6
    np.testing.assert_allclose(best.values, earned, 0, best.error_bound + 1e-10)
    np.testing.assert_allclose(best.values, linear_program(table, Objective()), 0, 1e-5)
