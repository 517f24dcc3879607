"""PyTorch modules behind the same loop."""

import copy

import numpy as np
import pytest

import playout as po
from tests.dqn.worlds import Ladder, assert_resumes_exactly, same_weights, small, stacked_catch

torch = pytest.importorskip("torch")
nn = torch.nn
DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]


@pytest.fixture(autouse=True)
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("options", [{}, {"dueling": True, "polyak": 0.1, "max_gradient_norm": 0.1}], ids=str)
def test_a_module_learns_what_the_compiled_network_does(device, options):
    options = options | {"evaluations": 0, "epsilon": 1.0}
    compiled = po.learn(Ladder(), small(**options), steps=200, seed=0)
    layers = [nn.Linear(1, 24), nn.Linear(24, 20), nn.Linear(20, 3 + compiled.method.dueling)]
    first = compiled.learner.architecture.build(seed=0).backend.weights()
    nn.ModuleList(layers).load_state_dict({name: torch.tensor(cells) for name, cells in first.items()})
    module = nn.Sequential(layers[0], nn.ReLU(), layers[1], nn.ReLU(), layers[2])
    run = po.learn(Ladder(), small(hidden=None, network=module, device=device, **options), steps=200, seed=0)
    for rung in range(6):
        np.testing.assert_allclose(run.policy.q_values(rung), compiled.policy.q_values(rung), atol=2e-3)
    # The user's own module is not touched.
    assert np.array_equal(layers[0].weight.detach(), first["0.weight"])


@pytest.mark.parametrize("device", DEVICES)
def test_images_get_the_convolutional_network(device, tmp_path):
    method = po.DQN(batch_size=32, evaluations=0, device=device)
    policy = po.learn(stacked_catch, method, steps=800, seed=0).policy
    policy.save(tmp_path / "p")
    assert "convolutional" in repr(policy)
    assert po.evaluate(stacked_catch, po.load(tmp_path / "p"), episodes=20, seed=0).mean > 3.8


@pytest.mark.parametrize(
    ("shape", "weights"),
    [((4, 84, 84), 1_686_180), ((84, 84, 4), 1_686_180), ((2, 84, 84, 2), 1_686_180), ((10, 10, 4), 132_308)],
)
def test_the_ready_networks_have_their_published_sizes(shape, weights):
    from playout.networks.pytorch.modules import make_module

    assert sum(tensor.numel() for tensor in make_module("conv", shape, 4, False, 0).parameters()) == weights


def noisy(shape, n_outputs):
    return nn.Sequential(nn.Linear(shape[0], 8), nn.BatchNorm1d(8), nn.Dropout(0.2), nn.Linear(8, n_outputs))


def test_dropout_and_batch_statistics_resume_exactly(tmp_path, monkeypatch):
    theirs = torch.get_rng_state()
    method = small(hidden=None, network=noisy, train_every=8, target_every=5, device="cpu")
    assert_resumes_exactly("cart-pole", method, {"steps": 1000}, tmp_path, monkeypatch)
    assert torch.equal(torch.get_rng_state(), theirs)


def test_a_saved_module_asks_for_its_code(tmp_path):
    module = noisy((4,), 2)
    policy = po.learn("cart-pole", small(hidden=None, network=module, evaluations=0), steps=60, seed=0).policy
    policy.save(tmp_path / "p")
    with pytest.raises(po.PlayoutError, match=r"Sequential.*network="):
        po.load(tmp_path / "p")
    with pytest.raises(po.PlayoutError, match="another network"):
        po.load(tmp_path / "p", network=nn.Linear(4, 2))
    for twin in po.load(tmp_path / "p", network=module), copy.deepcopy(policy):
        assert same_weights(twin.parameters, policy.parameters)
        assert np.array_equal(twin.q_values(np.ones(4)), policy.q_values(np.ones(4)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"network": nn.Linear(5, 2)}, r"batches of shape \(n, 4\)"),
        ({"network": nn.Linear(4, 3)}, "must give 2 outputs"),
        ({"network": nn.Linear(4, 2), "dueling": True}, "state's value"),
        ({"network": nn.Linear(4, 2), "device": "abacus"}, "cannot use device"),
        ({"network": lambda shape, n: None}, "must return"),
        ({"network": nn.Tanh}, "or the module itself"),
        ({"network": nn.Linear(4, 2).requires_grad_(False)}, "no parameters to learn"),
        ({"network": "conv"}, "is for images"),
        ({"network": noisy, "batch_size": 1}, "batch_size above 1"),
        ({"network": noisy, "batch_size": 10**11}, "smaller batch_size"),
        ({"network": noisy, "buffer_size": None, "train_every": 10**11}, "smaller train_every"),
    ],
)
def test_a_module_that_does_not_fit_is_refused(options, message):
    with pytest.raises(po.PlayoutError, match=message):
        po.learn("cart-pole", po.DQN(**options), steps=10)


@pytest.mark.parametrize("rows", [2, 19, 64])
def test_the_compiled_product_has_pytorchs_gradients(rows):
    from playout.networks.pytorch.convolutional import Product

    seeded = torch.Generator().manual_seed(0)
    x, weights, error = (torch.randn(shape, generator=seeded) for shape in ((rows, 48), (48, 80), (rows, 80)))
    inputs = x.requires_grad_(), weights.requires_grad_()
    ours, theirs = (
        [y, *torch.autograd.grad(y, inputs, error)] for y in (Product.apply(*inputs), x @ weights)
    )
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)


class Bent(nn.Module):
    def __init__(self, bend=torch.relu, dropout=0.0):
        super().__init__()
        self.first, self.last, self.bend, self.drop = (
            nn.Linear(4, 8),
            nn.Linear(8, 2),
            bend,
            nn.Dropout(dropout),
        )

    def forward(self, x):
        return self.last(self.drop(self.bend(self.first(x))))


def test_a_module_with_the_same_shapes_but_other_code_is_told_apart(tmp_path):
    def learn(module):
        method = small(hidden=None, network=module, evaluations=0)
        return po.learn("cart-pole", method, steps=60, seed=0, checkpoint=tmp_path / "run")

    learn(Bent()).policy.save(tmp_path / "p")
    assert learn(Bent()).resumed_at == 60  # Other first weights, as when a script is run again.
    assert po.load(tmp_path / "p", network=Bent())(np.ones(4)) in (0, 1)
    for other in Bent(torch.tanh), Bent(nn.functional.leaky_relu), Bent(dropout=0.5):
        with pytest.raises(po.PlayoutError, match="another run"):
            learn(other)
    with pytest.raises(po.PlayoutError, match="another network"):
        po.load(tmp_path / "p", network=Bent(torch.tanh))


def test_pytorchs_default_device_does_not_matter():
    method = po.DQN(batch_size=8, evaluations=0, device="cpu")
    plain = po.learn(stacked_catch, method, steps=40, seed=0).policy
    with torch.device("meta"):  # Stands for a GPU: its tensors do not mix with the CPU's.
        elsewhere = po.learn(stacked_catch, method, steps=40, seed=0).policy
    assert same_weights(plain.parameters, elsewhere.parameters)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_a_module_may_insist_on_the_gpu():
    method = small(hidden=None, network=Bent(lambda x: x.cuda().relu()), evaluations=0)
    assert po.learn("cart-pole", method, steps=60, seed=0).policy(np.ones(4)) in (0, 1)


def test_polyak_averaging_moves_shared_weights_once():
    shared = nn.Linear(4, 4)
    method = small(
        hidden=None, network=nn.Sequential(shared, shared, nn.Linear(4, 2)), polyak=0.25, warmup=10
    )
    learner = po.learn("cart-pole", method, steps=12, seed=0).learner
    state, first = learner.network.backend.state(), shared.weight.detach().numpy()
    assert learner.trainer.updates == 1
    np.testing.assert_allclose(
        state["lagged.0.weight"] - first, (state["online.0.weight"] - first) / 4, atol=1e-7
    )


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_scripted_module_is_refused():
    module = nn.Sequential(torch.jit.script(nn.Linear(4, 2)))
    with pytest.raises(po.PlayoutError, match="TorchScript"):
        po.learn("cart-pole", po.DQN(network=module), steps=10)


@pytest.mark.parametrize(("is_trained", "rate"), [(False, 2e-3), (True, 2e-4)])
def test_the_default_rate_falls_with_the_weights_that_are_trained(is_trained, rate):
    module = Bent()
    module.spare = nn.Parameter(torch.zeros(1_500_000), requires_grad=is_trained)
    run = po.learn("cart-pole", po.DQN(network=module, evaluations=0, device="cpu"), steps=10, seed=0)
    assert run.learner.method.learning_rate.start == pytest.approx(rate, rel=1e-3)


def test_a_module_may_use_function_transforms():
    module = Bent(lambda x: torch.func.vmap(torch.func.grad(lambda row: row.sin().sum()))(x))
    run = po.learn(
        "cart-pole", small(hidden=None, network=module, evaluations=0, device="cpu"), steps=40, seed=0
    )
    assert run.learner.trainer.updates > 0


@pytest.mark.parametrize(
    ("freeze", "moves"),
    [
        (lambda norm: norm, True),
        (lambda norm: norm.eval(), False),
        (lambda norm: norm.requires_grad_(False), False),
    ],
    ids=["free", "evaluation mode", "frozen weights"],
)
def test_a_frozen_batch_norm_keeps_its_statistics(freeze, moves):
    module = nn.Sequential(nn.Linear(4, 8), freeze(nn.BatchNorm1d(8)), nn.Linear(8, 2))
    run = po.learn("cart-pole", po.DQN(network=module, batch_size=8, evaluations=0), steps=40, seed=0)
    assert run.policy.parameters["1.running_mean"].any() == moves


@pytest.mark.filterwarnings("ignore:.*weight_norm")
def test_a_layer_that_keeps_a_computed_weight_trains_and_loads(tmp_path):
    module = nn.Sequential(nn.utils.weight_norm(nn.Linear(4, 2)))
    policy = po.learn("cart-pole", po.DQN(network=module, batch_size=8), steps=40, seed=0).policy
    policy.save(tmp_path / "p")
    assert not np.array_equal(policy.parameters["0.weight_v"], module[0].weight_v.detach())
    assert np.array_equal(
        po.load(tmp_path / "p", network=module).q_values(np.ones(4)), policy.q_values(np.ones(4))
    )
