"""Solving by components, against policy iteration on the whole table, linear algebra and closed forms."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse import csgraph

import playout as po
from playout.dp.solvers import graph, reshape
from playout.dp.solvers.components.solve import solve_by_components
from playout.dp.solvers.optimise import optimise
from playout.dp.solvers.options import SolverOptions
from playout.problems.objective import Objective
from playout.problems.tables.transitions import owners
from tests.dp import protocols
from tests.dp.tables import garnet, sparse_transitions

SEEDS = range(40)
SMALL = [
    protocols.Retransmission(5, 3, 4),
    protocols.Backoff(3, 2),
    protocols.SharedCoin(6),
    protocols.Rounds(9),
    protocols.TokenRing(6),
    protocols.Courier(5, 3),
]


def chain_of_loops(seed, kind):
    """Steps go a little way back or further ahead. Some states are traps, and many actions pay nothing."""
    rng = np.random.default_rng(seed)
    size, branches = 60, rng.integers(1, 4)
    landing = (np.arange(size)[:, None, None] + rng.integers(-3, 5, (size, 3, branches))).clip(0, size - 1)
    traps = np.flatnonzero(rng.random(size) < 0.1)
    landing[traps] = traps[:, None, None]
    if kind == "reach":
        rewards = (landing == size - 1).mean(2)
    else:
        rewards = -rng.integers(0, 3, (size, 3)) * (rng.random((size, 3)) < rng.uniform(0.5, 2))
    rewards[-1] = 0
    return po.Table(sparse_transitions(landing, 1 / branches), rewards, terminal=[size - 1]).transitions


def links(table):
    shape = len(table.reward), table.n_states
    return sparse.csr_array((table.probability, table.successor, table.first_successor), shape)


def episode_lengths(table, choice):
    """Slightly discounted, so that idling for ever counts as very long."""
    chain = links(reshape.absorbing_as_terminal(table))[choice].toarray()
    return np.linalg.solve(np.eye(table.n_states) - (1 - 1e-9) * chain, np.ones(table.n_states))


def test_the_components_are_those_of_scipy_and_successors_come_first():
    for seed in SEEDS:
        table = chain_of_loops(seed, "reach")
        edges = links(table).tocoo()
        source = owners(table)[edges.row]
        count, theirs = csgraph.connected_components(
            sparse.csr_array((edges.data, (source, edges.col)), (60, 60)), connection="strong"
        )
        order, first, component = graph.ordered_components(table)
        assert len(set(zip(component, theirs))) == count == len(first) - 1
        assert (component[edges.col] <= component[source]).all()
        assert np.array_equal(component[order], np.repeat(np.arange(count), np.diff(first)))
        largest = np.diff(first).max()
        assert graph.ordered_components(table, largest)
        assert largest == 1 or not graph.ordered_components(table, largest - 1)


@pytest.mark.parametrize(("kind", "discount"), [("reach", 1.0), ("cost", 1.0), ("cost", 0.99)])
def test_chains_of_loops(kind, discount):
    for seed in *SEEDS, 81, 191, 471, 541:  # The last ones have ties at a value of 0.
        table = chain_of_loops(seed, kind)
        found = solve_by_components(table, discount, 1e-6, SolverOptions())
        textbook = SolverOptions("policy-iteration")
        truth = optimise(table, Objective(discount), 1e-9, textbook)
        earned = optimise(reshape.chain(table, found.choice), Objective(discount), 1e-9, textbook)
        assert found.error_bound <= 1e-6
        for other in truth, earned:
            np.testing.assert_allclose(found.values, other.values, 0, found.error_bound + other.error_bound)
        if discount == 1:
            theirs = episode_lengths(table, truth.choice)
            ends = np.isfinite(truth.values) & (theirs < 1e4)
            assert (episode_lengths(table, found.choice)[ends] <= 1.01 * theirs[ends]).all(), seed


@pytest.mark.parametrize("model", SMALL, ids=str)
def test_protocols(model):
    table = po.tabulate(model).transitions
    found = solve_by_components(table, 1.0, 1e-6, SolverOptions())
    truth = optimise(table, Objective(), 1e-9, SolverOptions("policy-iteration"))
    np.testing.assert_allclose(found.values, truth.values, 0, found.error_bound + truth.error_bound)
    np.testing.assert_allclose(
        episode_lengths(table, found.choice), episode_lengths(table, truth.choice), 0.01
    )


def test_a_long_loop_has_its_closed_form():
    best = po.solve(protocols.Rounds(100))
    assert abs(best.value - 2 * 201) <= best.error_bound < 1e-9


def test_a_game_with_loops_matches_value_iteration():
    table = po.tabulate(po.zoo.Pig(goal=15)).transitions
    found = solve_by_components(table, 1.0, 1e-6, SolverOptions())
    truth = optimise(table, Objective(), 1e-9, SolverOptions("value-iteration"))
    np.testing.assert_allclose(found.values, truth.values, 0, found.error_bound + truth.error_bound)
    for player, sign in (0, 1), (1, -1):
        usable = (table.player == player)[owners(table)]
        usable[found.choice] = True
        against = reshape.as_one_player(reshape.keep(table, usable), player)
        reply = optimise(against, Objective(), 1e-9, SolverOptions("policy-iteration"))
        assert (reply.values <= sign * found.values + found.error_bound + reply.error_bound).all()


def test_a_tiny_chance_is_not_taken_for_a_tie():
    moves = np.zeros((3, 2, 3))
    moves[0, 0, 2] = moves[0, 1, 1] = moves[1:, :, 2] = 1
    best = po.solve(po.Table(moves, [[0, 0], [1e-15, 0], [0, 0]], start=0, terminal=[2]))
    assert best.value == 1e-15 and best.policy(0) == 1


def test_a_well_connected_table_that_seldom_ends_is_left_to_other_methods():
    table = po.Table(*garnet(2000, 3, 6)[:2]).transitions
    leaky = table._replace(ending=np.full(6000, 1e-4), probability=table.probability * (1 - 1e-4))
    assert solve_by_components(leaky, 1.0, 1e-6, SolverOptions()) is None
