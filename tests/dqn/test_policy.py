"""A network's policy on other forms of its problem, and in files."""

from pathlib import Path

import numpy as np
import pytest

import playout as po
from playout.io import storage
from tests.dqn.worlds import Ladder, Sighted, small

STORED = Path(__file__).parent / "stored" / "cart_pole_1.policy"


def test_a_version_1_file_opens_and_plays():
    policy, state = po.load(STORED), np.array([0.1, -0.2, 0.03, 0.4])
    stored = storage.read(STORED)
    x = (state - stored.arrays["input.shift"]) * stored.arrays["input.scale"]
    x = np.maximum(stored.arrays["0.weight"] @ x + stored.arrays["0.bias"], 0)
    np.testing.assert_allclose(
        policy.q_values(state), stored.arrays["1.weight"] @ x + stored.arrays["1.bias"], 1e-5
    )
    assert po.evaluate(po.problem("CartPole-v1", route="step"), policy, episodes=3, seed=0).mean > 400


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
