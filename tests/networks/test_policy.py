"""A network's policy on other forms of its problem, and in files."""

from pathlib import Path

import numpy as np
import pytest

import playout as po
from playout.io import storage
from playout.networks.architecture import Architecture
from playout.networks.features import features_of
from playout.networks.network import TRAINING
from playout.networks.policy import NetworkPolicy
from tests.dqn.worlds import Ladder, Sighted, small

STORED = Path(__file__).parents[1] / "dqn" / "stored" / "cart_pole_1.policy"


def test_a_version_1_file_opens_and_plays():
    policy, state = po.load(STORED), np.array([0.1, -0.2, 0.03, 0.4])
    stored = storage.read(STORED)
    x = (state - stored.arrays["input.shift"]) * stored.arrays["input.scale"]
    x = np.maximum(stored.arrays["0.weight"] @ x + stored.arrays["0.bias"], 0)
    np.testing.assert_allclose(
        policy.q_values(state), stored.arrays["1.weight"] @ x + stored.arrays["1.bias"], 1e-5
    )
    assert po.evaluate(po.problem("CartPole-v1", route="step"), policy, episodes=3, seed=0).mean > 400


def test_it_keeps_the_fingerprint_that_version_1_comparisons_hold():
    assert po.load(STORED).fingerprint == "172bf96f5d05db8c25256b590ec8595e"


def test_a_network_fitted_to_any_loss_makes_a_policy_that_saves(tmp_path):
    task = po.prepare(Ladder())
    architecture = Architecture(features_of(task), n_actions=3, value_head=True).with_hidden((32,))
    network = architecture.build(rows=6, seed=0)
    rungs = np.arange(6.0)
    network.input_floats[:, 0] = rungs
    wanted = np.column_stack([rungs - 2.5, 2.5 - rungs, np.full(6, -9), rungs / 2])
    for _ in range(2000):
        network.output_gradients[:] = (network.forward(TRAINING, 6) - wanted) / 6
        network.descend(6, 0.003)
    np.testing.assert_allclose(network.outputs, wanted, atol=0.2)

    NetworkPolicy.for_task(task, architecture, network.weights(), learned_by="Regression").save(
        tmp_path / "p"
    )
    policy = po.load(tmp_path / "p", Ladder())
    assert policy.name == "Regression"
    assert [policy(rung) for rung in range(6)] == 3 * ["climb"] + 3 * ["rest"]


@pytest.mark.parametrize(("model", "needed"), [(Ladder(), "allowed"), (Sighted(), "features")])
def test_it_asks_for_the_code_that_it_needs_and_works_on_the_table_too(model, needed, tmp_path):
    policy = po.learn(model, small(), steps=500, seed=0).policy
    policy.save(tmp_path / "p")
    with pytest.raises(po.PlayoutError, match=needed):
        po.load(tmp_path / "p")
    loaded = po.load(tmp_path / "p", model)
    assert all(np.array_equal(loaded.q_values(rung), policy.q_values(rung)) for rung in range(6))
    assert loaded.q[1, "leap"] == -np.inf
    as_dict = {rung: policy(rung) for rung in range(6)}
    values = [po.evaluate(po.tabulate(model), each, exact=True).mean for each in (loaded, as_dict)]
    assert values[0] == pytest.approx(values[1])


def test_another_problem_is_refused():
    with pytest.raises(po.PlayoutError, match="chooses among"):
        po.load(STORED, "mountain-car")
    with pytest.raises(po.PlayoutError, match="made for other states"):
        po.load(STORED, po.Table(np.ones((1, 2, 1)), np.ones((1, 2)), discount=0.5))


@pytest.mark.parametrize(
    "change",
    [
        {"hidden": [10**9]},
        {"dueling": True},
        {"unit": 0},
        {"state_width": 1},
        {"features": {"source": "fields", "shape": [4], "categories": [[1, 2], None, None, None]}},
        {"features": {"source": "bytes", "shape": [4]}},
        {"features": {"source": "fields", "shape": [4], "categories": [None] * 4, "horizon": -5}},
    ],
    ids=str,
)
def test_a_description_that_does_not_fit_its_arrays_is_refused(change, tmp_path):
    stored = storage.read(STORED)
    storage.write(tmp_path / "p", stored.kind, stored.metadata | change, stored.arrays)
    with pytest.raises(po.PlayoutError, match=r"damaged|other states"):
        po.load(tmp_path / "p")
