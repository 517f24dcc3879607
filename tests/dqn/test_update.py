"""Each variant's gradient, and Adam's steps, against PyTorch's."""

import numpy as np
import pytest

import playout as po
from playout.dqn.update import descend, update
from playout.networks.network import TRAINING
from tests.dqn.worlds import Ladder, small

torch = pytest.importorskip("torch")
LADDER = po.problem(Ladder(), time_limit=5)


def tensors(backend, flat):
    return {name: torch.tensor(cells.copy(), requires_grad=True) for name, cells in backend.parts(flat)}


def outputs(weights, x):
    for layer in range(len(weights) // 2):
        x = torch.nn.functional.linear(
            x.relu() if layer else x, weights[f"{layer}.weight"], weights[f"{layer}.bias"]
        )
    return x


def textbook_loss(learner, online, target_weights, priorities):
    """The loss on the minibatch that was just drawn, one step at a time from the raw buffer."""
    method, replay, network, trainer = learner.method, learner.replay, learner.network, learner.trainer
    rungs, losses, errors = replay.frames.view(np.float32), [], []

    def q(weights, slot):
        values = outputs(weights, torch.tensor((rungs[slot] - network.shift) * network.scale))
        return values[3] + values[:3] - values[:3].mean() if method.dueling else values

    for first in trainer.batch.slots:
        slot, target, weight = first, 0.0, 1.0
        for step in range(method.n):
            if not weight or (step and (replay.actions[slot] < 0 or replay.explored[slot])):
                break
            target += weight * replay.rewards[slot] / trainer.unit
            weight *= 0.9 * (rungs[slot, 0] + replay.actions[slot] < 6 or replay.actions[slot] == 0)
            slot = (slot + 1) % replay.capacity
        bootstrap = online if method.regularization or method.target_every is None else target_weights
        allowed = 3 if rungs[slot, 0] % 2 == 0 else 2
        choice = q(online if method.double else bootstrap, slot)[:allowed].argmax()
        value, target = (
            q(online, first)[replay.actions[first]],
            target + weight * q(bootstrap, slot)[choice].detach(),
        )
        loss = torch.nn.functional.huber_loss(value, target, delta=1.0 if method.loss == "huber" else 1e9)
        loss = (
            loss
            + method.regularization
            / 2
            * (value - q(target_weights, first)[replay.actions[first]].detach()) ** 2
        )
        importance = (
            (priorities[trainer.batch.slots].min() / priorities[first]) ** 0.7 if method.prioritized else 1
        )
        losses.append(importance * loss)
        errors.append((value - target).item())
    return torch.stack(losses).mean(), np.abs(errors)


VARIANTS = [
    {},
    {"double": False, "n": 1},
    {"loss": "huber", "normalize": False},
    {"dueling": True, "hidden": (70,)},
    {"hidden": ()},
    {"hidden": (5, 33, 17), "buffer_size": 50},
    {"target_every": None},
    {"regularization": 0.7},
    {"prioritized": True},
    {"polyak": 0.05},
]


@pytest.mark.parametrize("options", VARIANTS, ids=str)
def test_the_gradient_is_that_of_the_textbook_loss(options):
    method = small(epsilon=0.4, learning_rate=1e-3, evaluations=0, **options)
    learner = po.learn(LADDER, method, steps=250, seed=1).learner
    backend, tree = learner.network.backend, learner.replay.priorities
    for _ in range(10):  # Across a sync, after which no remembered target may be used.
        online, target_weights = tensors(backend, backend.online), tensors(backend, backend.target)
        before, priorities = backend.target.copy(), tree.sums[tree.leaves :].copy()
        update(learner.trainer, learner.replay, learner.network, 0.5)
        loss, errors = textbook_loss(learner, online, target_weights, priorities)
        loss.backward()
        for name, gradient in backend.parts(backend.gradient):
            np.testing.assert_allclose(gradient, online[name].grad, rtol=1e-3, atol=2e-6)
        if method.prioritized:
            np.testing.assert_allclose(
                tree.sums[tree.leaves + learner.trainer.batch.slots], (errors + 1e-3) ** 0.6, 1e-3
            )
        if method.target_every:
            tau = method.polyak or learner.trainer.updates % 20 == 0
            np.testing.assert_allclose(backend.target, before + tau * (backend.online - before), atol=1e-6)
    assert learner.trainer.updates > 120


@pytest.mark.parametrize("clip", [np.inf, 0.5])
def test_adams_steps_are_pytorchs(clip):
    network = po.learn(LADDER, small(evaluations=0), steps=1, seed=1).learner.architecture.build(19, seed=2)
    network.max_gradient_norm, backend, rng = clip, network.backend, np.random.default_rng(0)
    weights = tensors(backend, backend.online)
    optimiser = torch.optim.Adam(weights.values(), lr=0.01, foreach=False)
    for _ in range(30):
        network.input_floats[:] = rng.normal(size=(19, 1))
        actions, gradients = rng.integers(3, size=19), rng.normal(size=19)
        q = outputs(weights, torch.tensor(network.input_floats))
        np.testing.assert_allclose(network.forward(TRAINING, 19), q.detach(), atol=1e-4)
        descend(network, actions.astype(np.uint64), gradients, 0.01)
        optimiser.zero_grad()
        (q[range(19), actions] * torch.tensor(gradients)).sum().backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), clip)
        optimiser.step()
    for name, cells in backend.parts(backend.online):
        np.testing.assert_allclose(cells, weights[name].detach(), atol=1e-4)


def test_without_replay_each_step_is_learned_from_once():
    learner = po.learn(
        LADDER, small(buffer_size=None, n=2, warmup=400, evaluations=0), steps=100, seed=1
    ).learner
    replay, trainer, written, used = learner.replay, learner.trainer, learner.replay.written, []
    for replay.written in range(2, written + 1):
        trainer.batch.slots[:] = -1
        update(trainer, replay, learner.network, 0.0)
        used += trainer.batch.slots[trainer.batch.slots >= 0].tolist()
    assert used == np.flatnonzero(replay.actions[: written - 2] >= 0).tolist()
