"""Stratified draws, the tree of actions and the preconditioned perceptron, each against plain NumPy."""

import itertools

import numpy as np
import pytest

import playout as po
from playout.fitted.scales import follow_inputs, follow_unit
from playout.fitted.strata import Draws, numbers_between
from playout.networks.action_tree import MAX_OPTIONS, ROOT, ActionTree, split_actions
from playout.networks.architecture import Architecture
from playout.networks.features import Features
from playout.networks.network import ONLINE, TRAINING


def numbers_from(positions, count):
    rng = po.Random(0)
    rows = []
    for position in positions:
        rng.position = int(position)
        rows.append([rng.random() for _ in range(count)])
        assert numbers_between(position, rng.position) == count
    return np.array(rows)


def test_each_group_of_draws_is_a_latin_hypercube():
    draws = Draws(8)
    draws.renew(po.Random(1), 4)
    numbers = numbers_from(draws.positions, 4)
    assert (numbers[:, 0] * 8).astype(int).tolist() == list(range(8))
    for group in numbers[:4], numbers[4:]:
        assert (np.arange(4) == np.sort((group[:, 1:] * 4).astype(int), axis=0).T).all()


@pytest.mark.parametrize("count", [3, 10])
def test_weighted_draws_are_unbiased(count):
    draws, rng = Draws(6, tails=True), po.Random(2)
    means = []
    for _ in range(1500):
        draws.renew(rng, count)
        numbers = numbers_from(draws.positions, count)
        means.append(draws.weights @ (numbers[:, 0] ** 3 + numbers[:, 1] * numbers[:, 2]))
    assert np.mean(means) == pytest.approx(0.5, abs=0.006)


@pytest.mark.parametrize(
    ("labels", "depth"),
    [
        (range(7), 1),
        (range(5000), 3),
        (list(itertools.product(range(13), repeat=3)), 3),
        (list(itertools.product([False, True], repeat=8)), 2),
        (list(itertools.permutations("abcde")), 5),
        ([None, *itertools.product(range(9), repeat=2)], 2),
    ],
)
def test_every_action_is_one_leaf_of_the_tree(labels, depth):
    options = split_actions(labels)
    tree = ActionTree(options)
    assert tree.depth == depth
    assert options.max() < MAX_OPTIONS
    for action, row in enumerate(options[::7]):
        node = ROOT
        for option in row:
            children = range(tree.first_child[node], tree.first_child[node + 1])
            [node] = [child for child in children if tree.output[child] - tree.first_output[child] == option]
        assert tree.action(node) == 7 * action


def smooth_network():
    architecture = Architecture(Features("function", (3,)), 2, hidden=(16, 32), smooth=True)
    network = architecture.build(16, preconditioned=True)
    network.input_floats[:] = np.random.default_rng(0).normal(size=(16, 3))
    return network


def test_a_smooth_perceptron_has_the_gradient_of_finite_differences():
    network = smooth_network()
    weights = {name: array.astype(float) for name, array in network.weights().items()}

    def total():
        x = network.input_floats.astype(float)
        for i in range(3):
            x = x @ weights[f"{i}.weight"].T + weights[f"{i}.bias"]
            x = x if i == 2 else (x + np.sqrt(x * x + 1)) / 2
        return x.sum()

    before = total()
    assert network.forward(TRAINING, 16).sum() == pytest.approx(before, rel=1e-5)
    network.output_gradients[:] = 1
    network.descend(16, 0.0)
    for name, gradient in network.backend.parts(network.backend.gradient):
        weights[name].flat[1] += 1e-6
        assert (total() - before) / 1e-6 == pytest.approx(gradient.flat[1], rel=1e-3, abs=1e-4)
        weights[name].flat[1] -= 1e-6


def test_new_scales_change_no_value():
    network = smooth_network()
    before = 2.0 * network.forward(ONLINE, 16)
    follow_inputs(network, 5 + 3 * network.input_floats, is_first=False)
    unit = follow_unit(network, 2.0, 50.0)
    assert unit > 2 and (network.shift > 1).all()
    np.testing.assert_allclose(unit * network.forward(ONLINE, 16), before, atol=1e-5)
