"""Any PyTorch module behind a `Network`, on the CPU or a GPU."""

import functools
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch.optim.adam import adam

from playout.errors import PlayoutError, TooLargeError
from playout.networks.network import TARGET, TRAINING, Network, Weights
from playout.networks.pytorch.convolutional import Convolutional
from playout.networks.pytorch.cuda_graphs import CudaGraphs, is_replayable
from playout.networks.pytorch.modules import (
    copy_of,
    find_device,
    frozen_layers,
    generator_lock,
    on_this_thread,
)
from playout.runtime.pointer import FunctionPointer


class TorchBackend:
    """A copy of `module` that is trained by fused Adam. Images cross to the device as bytes."""

    def __init__(
        self, module: torch.nn.Module, shape: tuple[int, ...], device: str | None, seed: int
    ) -> None:
        self.device = find_device(device)
        self.shape = shape
        self.size = math.prod(shape)
        self.is_cuda = self.device.type == "cuda"
        self.online = copy_of(module).to(self.device)
        self.frozen = frozen_layers(self.online)
        self.parameters = [weights for weights in self.online.parameters() if weights.requires_grad]
        self.is_stateless = isinstance(module, Convolutional)  # It has no dropout, and no batch statistics.
        self.rng_state = torch.Generator().manual_seed(seed).get_state()
        self.forward = FunctionPointer.python(self._forward)
        self.descend = FunctionPointer.python(self._descend)
        self.update_target = FunctionPointer.python(self._update_target)
        replays = self.is_cuda and (
            self.is_stateless or is_replayable(module, torch.zeros(2, *shape, device=self.device))
        )
        self.graphs = CudaGraphs(self.device, replays)
        self.learning_rate = self.zeros(1)
        self.pending: Any = None  # The outputs of the last training pass, which await the backward pass.
        self.views: dict[int, tuple[torch.Tensor, ...]] = {}

    def zeros(self, *shape: int) -> np.ndarray:
        """For CUDA they are pinned, so that the GPU reads and writes them by itself."""
        return torch.zeros(shape, dtype=torch.float32, device="cpu", pin_memory=self.is_cuda).numpy()

    @functools.cached_property
    def target(self) -> torch.nn.Module:
        return copy_of(self.online).requires_grad_(False)

    @functools.cached_property
    def moments(self) -> dict[str, list[torch.Tensor]]:
        moments = {
            name: [torch.zeros_like(weights) for weights in self.parameters] for name in ("mean", "square")
        }
        return moments | {"steps": [weights.new_zeros(()) for weights in self.parameters]}

    def _forward(self, network: Network, rows: int) -> None:
        mode = network.mode
        if self.graphs.enabled and mode != TRAINING and rows > 1:
            rows = len(network.inputs)  # Spare rows cost less than a graph for each size.
        try:
            self.graphs.run((mode, rows), lambda: self._pass(network, mode, rows))
        except (RuntimeError, ValueError) as error:
            raise _failure(error, rows) from error
        self.graphs.wait()

    def _pass(self, network: Network, mode: int, rows: int) -> None:
        *inputs, outputs = self.views.get(rows) or self._view(network, rows)
        observations, shift, scale = map(self._send, inputs)
        if mode == TRAINING:
            with torch.enable_grad(), self._training():
                self.pending = self.online((observations - shift).mul_(scale))
            outputs.copy_(self.pending.detach(), non_blocking=self.is_cuda)
        else:
            module = self.target if mode == TARGET else self.online
            with torch.inference_mode() if self.is_stateless else torch.no_grad():
                outputs.copy_(module((observations - shift).mul_(scale)), non_blocking=self.is_cuda)

    def _send(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor if self.device.type == "cpu" else tensor.to(self.device, non_blocking=self.is_cuda)

    def _view(self, network: Network, rows: int) -> tuple[torch.Tensor, ...]:
        """Tensors over the network's own arrays, for batches of this size."""
        observations = (network.input_bytes if network.is_bytes else network.input_floats)[:rows, : self.size]
        arrays = (
            observations.reshape(rows, *self.shape),
            network.shift.reshape(self.shape),
            network.scale.reshape(self.shape),
        )
        self.views[rows] = tuple(map(torch.from_numpy, (*arrays, network.outputs[:rows])))
        return self.views[rows]

    @contextmanager
    def _training(self) -> Iterator[None]:
        """Training mode, in which dropout draws from this run's own stream."""
        if self.is_stateless:
            yield
            return
        with generator_lock:
            theirs = torch.get_rng_state()
            torch.set_rng_state(self.rng_state)
            try:
                self.online.train()
                for layer in self.frozen:
                    layer.training = False
                yield
            finally:
                self.online.eval()
                self.rng_state = torch.get_rng_state()
                torch.set_rng_state(theirs)

    def _descend(self, network: Network, rows: int) -> None:
        self.target  # noqa: B018  It is copied before the first step.
        self.learning_rate[0] = network.learning_rate
        try:
            self.graphs.run(("descend", rows), lambda: self._step(network, rows))
        except RuntimeError as error:
            raise _failure(error, rows) from error

    def _step(self, network: Network, rows: int) -> None:
        with on_this_thread():
            self.pending.backward(self._send(torch.from_numpy(network.output_gradients[:rows])))
        self.pending = None
        learning_rate = (
            self._send(torch.from_numpy(self.learning_rate))[0] if self.is_cuda else network.learning_rate
        )
        used = [i for i, weights in enumerate(self.parameters) if weights.grad is not None]
        parameters, means, squares, steps = (
            [every[i] for i in used] for every in (self.parameters, *self.moments.values())
        )
        if network.max_gradient_norm < math.inf:
            torch.nn.utils.clip_grad_norm_(parameters, network.max_gradient_norm)
        with torch.no_grad():
            adam(
                parameters, [weights.grad for weights in parameters], means, squares, [], steps,
                fused=True, capturable=self.is_cuda, amsgrad=False, beta1=0.9, beta2=0.999, lr=learning_rate,
                weight_decay=0.0, eps=1e-8, maximize=False,
            )  # fmt: skip
        for weights in parameters:
            weights.grad = None

    def _update_target(self, network: Network, _: int) -> None:
        self.graphs.run(("update target", network.tau), lambda: self._blend(network.tau))

    @torch.no_grad()
    def _blend(self, tau: float) -> None:
        # Unlike `state_dict`, these name a tensor once when layers share it.
        both = ([*module.parameters(), *module.buffers()] for module in (self.target, self.online))
        for target, online in zip(*both):
            if tau < 1 and target.is_floating_point():
                target.lerp_(online, tau)
            else:
                target.copy_(online)

    def weights(self) -> Weights:
        return _arrays(self.online.state_dict())

    def load(self, weights: Weights) -> None:
        tensors = {name: torch.tensor(array, device="cpu") for name, array in weights.items()}
        try:
            self.online.load_state_dict(tensors)
        except RuntimeError as error:
            raise PlayoutError(f"The weights belong to another network than the one given. {error}") from None
        if "target" in vars(self):
            self._blend(1.0)

    def _tensors(self) -> dict[str, torch.Tensor]:
        """All that training changes, by its name in a checkpoint."""
        tensors = self.online.state_dict(prefix="online.") | self.target.state_dict(prefix="lagged.")
        tensors |= {
            f"{name}.{i}": tensor for name, each in self.moments.items() for i, tensor in enumerate(each)
        }
        return tensors | {"luck": self.rng_state}

    def state(self) -> Weights:
        return _arrays(self._tensors())

    def restore(self, state: Weights) -> None:
        for name, tensor in self._tensors().items():
            tensor.copy_(torch.tensor(state[name], device="cpu").reshape(tensor.shape))


def _arrays(tensors: dict[str, torch.Tensor]) -> Weights:
    return {name: tensor.cpu().numpy().copy() for name, tensor in tensors.items()}


def _failure(error: Exception, rows: int) -> PlayoutError:
    reason = str(error).partition("\n")[0]
    if isinstance(error, torch.OutOfMemoryError) or "allocate memory" in reason:
        return TooLargeError(
            f"The network ran out of memory on a batch of {rows:,}. Choose a smaller batch_size or network. ({reason})"
        )
    needs_rows = "more than 1 value per channel" in reason
    advice = "\nBatch normalisation needs a replay buffer and a batch_size above 1." if needs_rows else ""
    return PlayoutError(f"On a batch of {rows:,}, the network raised: {reason}{advice}")
