"""Replaying a module's passes as CUDA graphs changes nothing but their speed."""

import math
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import playout as po
from tests.dqn.worlds import assert_resumes_exactly, small
from tests.networks.paddle import paddle

torch = pytest.importorskip("torch")
nn = torch.nn
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
CALLS, NOISE = 0, np.random.default_rng(0)


class Around(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 8), nn.LayerNorm(8), nn.ReLU(), nn.Linear(8, 2))
        self.calls, self.rng = 0, np.random.default_rng(0)

    def forward(self, x):
        return self.layers(x)


class Branches(Around):
    def forward(self, x):
        return self.layers(x if x.sum() > 0 else -x)


class Counts(Around):
    def forward(self, x):
        self.calls += 1
        return self.layers(x) * min(self.calls / 100, 1)


class CountsOutside(Around):
    def forward(self, x):
        global CALLS
        CALLS += 1
        return self.layers(x)


class Draws(Around):
    def forward(self, x):
        return self.layers(x + self.rng.normal())


class DrawsOutside(Around):
    def forward(self, x):
        return self.layers(x + (0 if self.training else random.random()))


class DrawsInAHelper(Around):
    def jitter(self):
        return NOISE.normal()

    def forward(self, x):
        return self.layers(x + self.jitter())


class DrawsAfresh(Around):
    def forward(self, x):
        return self.layers(x + np.random.default_rng().normal())


def closure():
    rng = np.random.default_rng(0)

    class Enclosed(Around):
        def forward(self, x):
            return self.layers(x + rng.normal())

    return Enclosed()


def scaled(x):
    return torch.relu(x) / math.sqrt(2)


class Helped(Around):
    def forward(self, x):
        return nn.functional.gelu(super().forward(scaled(x)))


class Selects(Around):
    def forward(self, x):
        return self.layers(x) + x[x > 0].sum()


def noisy():
    return nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(0.2), nn.Linear(8, 2))


@pytest.mark.parametrize(
    "make",
    [
        Around,
        noisy,
        Branches,
        Counts,
        CountsOutside,
        Draws,
        DrawsOutside,
        DrawsInAHelper,
        DrawsAfresh,
        closure,
        Helped,
        Selects,
    ],
)
def test_only_a_module_that_just_launches_kernels_is_replayed(make):
    from playout.networks.pytorch.cuda_graphs import is_replayable

    inputs = torch.zeros(2, 4, device="cuda" if torch.cuda.is_available() else "cpu")
    assert is_replayable(make().eval(), inputs) == (make in (Around, noisy, Helped))


def learned(module, device, **options):
    method = small(hidden=None, network=module, device=device, epsilon=1.0, evaluations=0, **options)
    run = po.learn("cart-pole", method, steps=400, seed=0)
    return run, [run.policy.q_values(state) for state in np.random.default_rng(0).normal(0, 0.1, (8, 4))]


@needs_gpu
@pytest.mark.parametrize(
    "options",
    [{}, {"buffer_size": None}, {"regularization": 0.5, "polyak": 0.1, "prioritized": True}],
    ids=str,
)
@pytest.mark.parametrize("make", [Around, Branches])
def test_the_gpu_learns_what_the_cpu_does(make, options):
    torch.manual_seed(0)
    module = make()
    run, values = learned(module, "cuda", **options)
    assert bool(run.learner.network.backend.graphs.recorded) == (make is Around)
    np.testing.assert_allclose(values, learned(module, "cpu", **options)[1], atol=5e-3)


@needs_gpu
def test_threads_record_and_replay_side_by_side():
    torch.manual_seed(0)
    modules = [Around(), noisy(), Around(), Branches(), noisy(), Around()]
    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(lambda module: learned(module, "cuda")[1], modules))
    for i in 0, 2, 5:
        np.testing.assert_allclose(together[i], learned(modules[i], "cuda")[1], atol=1e-4)


@needs_gpu
def test_a_run_on_the_gpu_resumes(tmp_path, monkeypatch):
    method = small(hidden=None, network=lambda shape, n_outputs: Around(), device="cuda", train_every=8)
    assert_resumes_exactly("cart-pole", method, {"steps": 1000}, tmp_path, monkeypatch)


@needs_gpu
def test_a_batch_too_large_for_the_gpu_is_named():
    wide = nn.Sequential(nn.Linear(4, 1 << 20), nn.Linear(1 << 20, 2))
    with pytest.raises(po.PlayoutError, match="ran out of memory on a batch of 1,000,000"):
        learned(wide, "cuda", batch_size=1_000_000)


@needs_gpu
def test_a_policy_on_the_gpu_is_scored_without_helpers(monkeypatch):
    asked = []
    monkeypatch.setattr("playout.parallel.processes.HELP_AFTER_SECONDS", 0)
    monkeypatch.setattr("playout.parallel.processes._pool.get", asked.append)
    assert po.evaluate("cart-pole", learned(Around(), "cuda")[0].policy, episodes=100, seed=0).mean > 8
    assert not asked


@needs_gpu
def test_the_atari_network_learns_untuned():
    run = po.learn(paddle, po.DQN(), steps=25_000, seed=0)
    assert po.evaluate(paddle, run.policy, episodes=20, seed=0).mean > 5  # Random play catches under 2 balls.
