"""A network's architecture, from which any number of copies can be built.

PyTorch is optional and slow to import, so it is imported only where a module is in use.
"""

from __future__ import annotations

import dataclasses
import importlib.util
import itertools
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

from playout.errors import PlayoutError, TooLargeError
from playout.networks.features import Features
from playout.networks.network import Backend, Network
from playout.networks.perceptron import Perceptron
from playout.util.memory import available_bytes, fits

ModuleLike: TypeAlias = Callable[..., Any] | Literal["conv"]
"""A `torch.nn.Module`, a function `(shape, n_outputs)` that makes one, or "conv"."""


@dataclasses.dataclass(frozen=True)
class Architecture:
    """The compiled perceptron with these `hidden` layers, or else a PyTorch `module`, which is never changed."""

    features: Features
    n_actions: int
    value_head: bool = False
    """Whether the state's value is one more output, after those of the actions."""
    hidden: tuple[int, ...] = ()
    module: Any = None
    is_convolutional: bool = False
    """Whether the module is playout's own convolutional network."""
    device: str | None = None
    signature: tuple[float, ...] = ()
    """For the user's module: numbers that depend on its code, and not on its weights."""
    smooth: bool = False
    """Whether the perceptron's units are squareplus rather than rectified linear."""

    def with_hidden(self, hidden: tuple[int, ...]) -> Architecture:
        """The compiled perceptron with these hidden layers."""
        if self.device not in (None, "cpu"):
            raise PlayoutError(
                f"The built-in network runs on the CPU. For device={self.device!r}, give network=."
            )
        return dataclasses.replace(self, hidden=hidden)

    def with_module(self, network: ModuleLike, seed: int = 0) -> Architecture:
        """A PyTorch module in place of the perceptron. One that is made here has its first weights from `seed`."""
        if importlib.util.find_spec("torch") is None:
            raise PlayoutError(
                'This network needs PyTorch: pip install "playout[torch]". '
                "To learn with the built-in network instead, give hidden=(128, 128)."
            )
        from playout.networks.pytorch.modules import make_module, signature

        shape = self.features.shape
        module = make_module(network, shape, self.n_actions, self.value_head, seed, self.device)
        if isinstance(network, str):
            return dataclasses.replace(self, module=module, is_convolutional=True)
        return dataclasses.replace(self, module=module, signature=signature(module, shape, self.device))

    def check_memory(self, rows: int, option: str) -> None:
        """Refuse to train on batches of so many `rows`, which this `option` sets, if memory cannot hold them."""
        activations = sum(self.sizes)
        if self.module is not None and not self.uses_gpu:
            from playout.networks.pytorch.modules import activations_per_row

            activations += activations_per_row(self.module, self.features.shape)
        needed = 32 * self.n_weights + 8 * rows * (activations + 64)
        if not fits(needed):
            raise TooLargeError(
                f"Training this network needs {needed / 1e9:,.1f} GB of memory, and {available_bytes() / 1e9:.1f} GB "
                f"are free. Choose a smaller network or a smaller {option}."
            )

    @property
    def uses_gpu(self) -> bool:
        if self.module is None:
            return False
        from playout.networks.pytorch.modules import find_device

        return find_device(self.device).type != "cpu"

    @property
    def sizes(self) -> list[int]:
        """The number of inputs, of units in each hidden layer, and of outputs."""
        return [self.features.size, *self.hidden, self.n_actions + self.value_head]

    @property
    def n_weights(self) -> int:
        if self.module is not None:
            return sum(weights.numel() for weights in self.module.parameters())
        return sum((inputs + 1) * outputs for inputs, outputs in itertools.pairwise(self.sizes))

    def build(self, rows: int = 1, seed: int = 0, preconditioned: bool = False) -> Network:
        """A new network with room for a batch of `rows`. A `preconditioned` perceptron learns by `Soap`."""
        features = self.features
        backend: Backend
        if self.module is None:
            backend = Perceptron(self.sizes, rows, seed, smooth=self.smooth, preconditioned=preconditioned)
        else:
            from playout.networks.pytorch.backend import TorchBackend

            backend = TorchBackend(self.module, features.shape, self.device, seed)
        return Network(
            backend,
            rows=rows,
            size=features.size,
            width=features.width,
            is_bytes=features.source == "bytes",
            n_actions=self.n_actions,
            value_head=self.value_head,
        )

    def __str__(self) -> str:
        if self.module is None:
            kind = "-".join(map(str, self.sizes))
        else:
            kind = "convolutional" if self.is_convolutional else type(self.module).__name__
        return f"{kind}, {self.n_weights:,} weights"
