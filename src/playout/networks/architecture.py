"""A network's architecture, from which any number of copies can be built."""

from __future__ import annotations

import dataclasses
import importlib.util
import itertools
from typing import TYPE_CHECKING, Any

from playout.errors import PlayoutError, TooLargeError
from playout.networks.network import Backend, Network
from playout.networks.perceptron import Perceptron
from playout.training.schedules import Linear
from playout.util.memory import available_bytes, fits

if TYPE_CHECKING:
    from playout.dqn.method import DQN
    from playout.networks.features import Features

DEFAULT_HIDDEN = 128, 128
_RATE, _WEIGHTS_AT_FULL_RATE = 2e-3, 150_000


@dataclasses.dataclass(frozen=True)
class Architecture:
    """The compiled perceptron with these `hidden` layers, or else a PyTorch `module`, which is never changed."""

    features: Features
    n_actions: int
    dueling: bool
    hidden: tuple[int, ...] = ()
    module: Any = None
    is_ready_made: bool = False
    """Whether the module is playout's own convolutional network."""
    device: str | None = None
    signature: tuple[float, ...] = ()
    """For the user's module: numbers that depend on its code, and not on its weights."""

    @classmethod
    def of(cls, method: DQN, features: Features, n_actions: int, seed: int) -> Architecture:
        design = cls(features, n_actions, method.dueling, device=method.device)
        if method.network is not None or (method.hidden is None and features.brightest):
            return design.with_module("conv" if method.network is None else method.network, seed)
        if method.device not in (None, "cpu"):
            raise PlayoutError(
                f"The built-in network runs on the CPU. For device={method.device!r}, give network=."
            )
        return dataclasses.replace(design, hidden=DEFAULT_HIDDEN if method.hidden is None else method.hidden)

    def check_room(self, rows: int, option: str) -> None:
        """Refuse batches of so many `rows`, which this `option` sets, if memory cannot hold them."""
        cells = sum(self.sizes)
        if self.module is not None and not self.uses_gpu:
            from playout.networks.pytorch.modules import cells_per_row

            cells += cells_per_row(self.module, self.features.shape)
        needed = 32 * self.n_weights + 8 * rows * (cells + 64)
        if not fits(needed):
            raise TooLargeError(
                f"Training this network needs {needed / 1e9:,.1f} GB of memory, and {available_bytes() / 1e9:.1f} GB "
                f"are free. Choose a smaller network or a smaller {option}."
            )

    def with_module(self, network: Any, seed: int = 0) -> Architecture:
        if importlib.util.find_spec("torch") is None:
            raise PlayoutError(
                'This network needs PyTorch: pip install "playout[torch]". '
                "To learn with the built-in network instead, give hidden=(128, 128)."
            )
        from playout.networks.pytorch.modules import make_module, signature

        shape, is_ready_made = self.features.shape, isinstance(network, str)
        module = make_module(network, shape, self.n_actions, self.dueling, seed, self.device)
        numbers = () if is_ready_made else signature(module, shape, self.device)
        return dataclasses.replace(self, module=module, is_ready_made=is_ready_made, signature=numbers)

    @property
    def uses_gpu(self) -> bool:
        if self.module is None:
            return False
        from playout.networks.pytorch.modules import find_device

        return find_device(self.device).type != "cpu"

    @property
    def sizes(self) -> list[int]:
        return [self.features.size, *self.hidden, self.n_actions + self.dueling]

    @property
    def n_weights(self) -> int:
        if self.module is not None:
            return sum(weights.numel() for weights in self.module.parameters())
        return sum((inputs + 1) * outputs for inputs, outputs in itertools.pairwise(self.sizes))

    @property
    def learning_rate(self) -> Linear:
        """The default. Adam moves each weight by about the rate, so a high one kills a large module's rectifiers."""
        parameters = () if self.module is None else self.module.parameters()
        trained = sum(weights.numel() for weights in parameters if weights.requires_grad)
        return Linear(_RATE * (_WEIGHTS_AT_FULL_RATE / max(trained, _WEIGHTS_AT_FULL_RATE)), 0.0)

    def build(self, rows: int = 1, seed: int = 0) -> Network:
        """A new network with room for a batch of `rows`."""
        features = self.features
        body: Backend
        if self.module is None:
            body = Perceptron(self.sizes, rows, seed)
        else:
            from playout.networks.pytorch.backend import TorchBackend

            body = TorchBackend(self.module, features.shape, self.device, seed)
        is_bytes = features.source == "bytes"
        return Network(body, rows, features.size, features.words, is_bytes, self.n_actions, self.dueling)

    def __str__(self) -> str:
        if self.module is None:
            kind = "-".join(map(str, self.sizes))
        else:
            kind = "convolutional" if self.is_ready_made else type(self.module).__name__
        return f"{kind}, {self.n_weights:,} weights"
