"""Making, copying and checking the PyTorch module that a user gives."""

import copy
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np
import torch
from torch import nn

from playout.errors import PlayoutError
from playout.networks.pytorch.convolutional import Convolutional

generator_lock = threading.RLock()
"""Held while PyTorch's one global generator is borrowed."""

_FROZEN = "_playout_frozen"


def make_module(
    network: Any,
    shape: tuple[int, ...],
    n_actions: int,
    value_head: bool,
    seed: int,
    device: str | None = None,
) -> nn.Module:
    """Our own copy of the module that `network` is or makes, on the CPU, checked to give the right outputs."""
    outputs = n_actions + value_head
    with _seeded(seed):
        if isinstance(network, nn.Module):
            module = copy_of(network)
        else:
            try:
                module = (Convolutional if isinstance(network, str) else network)(shape, outputs)
            except TypeError as error:
                raise PlayoutError(
                    f"network(shape, n_outputs) raised: {error}. Give a function of those two, or the module itself."
                ) from error
        if not isinstance(module, nn.Module):
            raise PlayoutError(f"network(shape, n_outputs) must return a torch.nn.Module, not {module!r}.")
        if any(isinstance(layer, torch.jit.ScriptModule) for layer in module.modules()):
            raise PlayoutError(
                "A copy of a TorchScript module cannot be trained. Give the module that it was made from."
            )
        _mark_frozen(module)
        given = _try_out(module.float().eval(), torch.zeros(2, *shape), device)
    if getattr(given, "shape", None) != (2, outputs):
        meaning = "one for each action, then the state's value" if value_head else "one for each action"
        found = f"shape {tuple(given.shape)}" if torch.is_tensor(given) else f"a {type(given).__name__}"
        raise PlayoutError(
            f"The network must give {outputs} outputs ({meaning}), but for 2 inputs it gave {found}."
        )
    if not given.requires_grad:
        raise PlayoutError("The network has no parameters to learn, or its outputs are detached from them.")
    return module


def _mark_frozen(module: nn.Module) -> None:
    """Note the layers that training must leave in evaluation mode.

    They are those that were put in it while the whole was not, and those with running statistics in a part that has
    only frozen weights.
    """
    for part in module.modules():
        if module.training and not part.training:
            vars(part)[_FROZEN] = True
        if {weights.requires_grad for weights in part.parameters()} == {False}:
            for layer in part.modules():
                if getattr(layer, "track_running_stats", False):
                    vars(layer)[_FROZEN] = True


def frozen_layers(module: nn.Module) -> list[nn.Module]:
    """The layers of a module from `make_module` that stay in evaluation mode."""
    return [layer for layer in module.modules() if _FROZEN in vars(layer)]


def copy_of(module: nn.Module) -> nn.Module:
    """A deep copy, even if a layer keeps a tensor that was computed from its weights, as `weight_norm` does."""
    kept = (value for layer in module.modules() for value in vars(layer).values())
    detached = {id(x): x.detach().clone() for x in kept if torch.is_tensor(x) and not x.is_leaf}
    return copy.deepcopy(module, detached)


def signature(module: nn.Module, shape: tuple[int, ...], device: str | None) -> tuple[float, ...]:
    """Some outputs under fixed weights and inputs. They tell apart modules that differ in code, not in shapes."""
    duplicate = copy_of(module)
    rng = np.random.RandomState(0)  # Its stream is the same in every version.
    with _seeded(0):
        for _, tensor in sorted(duplicate.state_dict().items()):
            if tensor.is_floating_point() and tensor.numel():
                # A vector may be of variances, so it is positive.
                low, fan_in = (-2, tensor[0].numel()) if tensor.ndim > 1 else (0, 16)
                tensor.copy_(torch.tensor(rng.uniform(low, 2, tuple(tensor.shape))) / fan_in**0.5)
        given = _try_out(duplicate, torch.tensor(rng.uniform(-2, 2, (2, *shape))), device)
    return tuple(given[:, :2].flatten().tolist())


def activations_per_row(module: nn.Module, shape: tuple[int, ...]) -> int:
    """How many numbers each row of a batch leaves for the backward pass."""

    def kept(rows: int) -> int:
        sizes: list[int] = []
        with _seeded(0), torch.autograd.graph.saved_tensors_hooks(lambda x: sizes.append(x.numel()), id):
            _try_out(module, torch.zeros(rows, *shape), "cpu")
        return sum(sizes)

    try:
        return kept(3) - kept(2)
    except PlayoutError:  # torch.func takes no such hooks.
        return 0


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """A block on the CPU and with gradients, whatever PyTorch's defaults, that leaves its generator as it was."""
    with generator_lock, torch.random.fork_rng(devices=[]), torch.device("cpu"), torch.enable_grad():
        torch.default_generator.manual_seed(seed)
        yield


def _try_out(module: nn.Module, inputs: torch.Tensor, device: str | None) -> Any:
    """Run a module on the CPU or, if its code insists on another device, on the run's. It ends on the CPU."""
    for place in dict.fromkeys([torch.device("cpu"), find_device(device)]):
        try:
            return module.to(place)(inputs.to(place, torch.float32))
        except Exception as error:
            failure = error
        finally:
            module.cpu()
    shape = ", ".join(map(str, inputs.shape[1:]))
    raise PlayoutError(
        f"The network must take float32 batches of shape (n, {shape}), and raised: {failure}"
    ) from failure


def on_this_thread() -> AbstractContextManager[None]:
    """A block whose backward passes are not handed to the device's thread, which takes longer than they do."""
    return torch.autograd.set_multithreading_enabled(False)


def find_device(name: str | None) -> torch.device:
    if name in (None, "auto"):
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, TypeError) as error:
        reason = str(error).partition("\n")[0]
        raise PlayoutError(f'PyTorch cannot use device={name!r} ({reason}). Try device="cpu".') from None
