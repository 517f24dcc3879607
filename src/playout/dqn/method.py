"""The options of deep Q-learning."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from playout.errors import PlayoutError
from playout.training.learner import Learner, Method
from playout.training.schedules import Linear, check_schedule
from playout.util.options import one_of, real, whole

if TYPE_CHECKING:
    from playout.problems.task import Task
    from playout.training.clock import Clock
    from playout.util.files import PathLike

REPORTS = 200
"""How many times a long run pauses to refit its scales, log its progress and perhaps evaluate."""

_EPSILON = Linear(1.0, 0.02, 0.2)


@dataclass(frozen=True, kw_only=True)
class DQN(Method):
    """Q-learning with a neural network, a replay buffer and a lagged target (Mnih et al. 2015)."""

    name = "dqn"

    hidden: tuple[int, ...] | None = None
    """The compiled network's layers; `()` is linear. By default (128, 128), or for images `network="conv"`."""
    network: Any = None
    """A `torch.nn.Module`, a function `(shape, n_outputs)` that makes one, or "conv"."""
    batch_size: int = 128
    buffer_size: int | None = 100_000
    """The steps that the replay remembers. With None, each step is learned from once, in order."""
    learning_rate: float | Linear | None = None
    """By default it falls evenly to 0 from 0.002, or from less for a large PyTorch network."""
    warmup: int | None = None
    """The random steps before learning begins: 1,000, or a tenth of a shorter run."""
    train_every: int = 4
    """Steps per gradient step."""
    target_every: int | None = 100
    """Gradient steps between copies to the lagged weights. With None, targets come from the online weights."""
    epsilon: float | Linear = _EPSILON
    """The share of steps whose action is random."""
    persistence: int = 100
    """The most steps for which one random action is kept. 1 is plain epsilon-greedy."""
    discount: float | None = None
    """Gamma. By default the problem's. If that is 1, with no horizon: 0.99, or more where rewards are far off."""
    loss: Literal["squared", "huber"] = "squared"
    double: bool = True
    dueling: bool = False
    n: int = 4
    """The most rewards in a target before it bootstraps. The sum stops before an exploring action."""
    prioritized: bool = False
    regularization: float = 0.0
    """Kappa: bootstrap from the online weights, and add `kappa * (q - lagged q) ** 2` to the squared error."""
    polyak: float | None = None
    """Tau: in place of copies, move the lagged weights this share of the way at every gradient step."""
    max_gradient_norm: float | None = None
    normalize: bool = True
    """Whether to scale the network's inputs and the rewards."""
    evaluations: int = 40
    """How often to score the greedy policy, keeping the best. With 0, the last is kept."""
    device: str | None = None
    """Where a PyTorch network runs. By default "cuda" if there is one."""
    log: PathLike | None = None
    """A CSV file that follows the run."""
    tensorboard: PathLike | None = None
    """A folder for TensorBoard's events."""

    def __post_init__(self) -> None:
        def settle(name: str, value: Any) -> None:
            object.__setattr__(self, name, value)

        for name, least in {
            "batch_size": 1,
            "train_every": 1,
            "n": 1,
            "persistence": 1,
            "evaluations": 0,
        }.items():
            settle(name, whole(name, getattr(self, name), least))
        for name, least in {"buffer_size": 1, "warmup": 0, "target_every": 1}.items():
            settle(name, None if getattr(self, name) is None else whole(name, getattr(self, name), least))
        for name in "double", "dueling", "prioritized", "normalize":
            settle(name, bool(one_of(name, getattr(self, name), (False, True))))
        if self.hidden is not None:
            layers = self.hidden if isinstance(self.hidden, tuple | list) else [self.hidden]
            settle("hidden", tuple(whole("each hidden layer's size", size) for size in layers))
        check_schedule("epsilon", self.epsilon, per_visit=False)
        if self.learning_rate is not None:
            check_schedule("learning_rate", self.learning_rate, float("inf"), per_visit=False)
        one_of("loss", self.loss, ("squared", "huber"))
        settle("regularization", real("regularization", self.regularization or 0, 0))
        real("persistence", self.persistence, 1, 100_000)
        real("evaluations", self.evaluations, 0, REPORTS)
        for name, high in {"discount": 1, "polyak": 1, "max_gradient_norm": float("inf")}.items():
            if (
                getattr(self, name) is not None
                and real(name, getattr(self, name), 0, high) == 0
                and name != "discount"
            ):
                raise PlayoutError(f"{name} must be above 0, or None to go without.")
        for name in "log", "tensorboard":
            if not isinstance(getattr(self, name), str | os.PathLike | None):
                raise PlayoutError(f"{name} must be a path, not {getattr(self, name)!r}.")
        self._check_combinations()

    def _check_combinations(self) -> None:
        if not (self.network is None or self.network == "conv" or callable(self.network)):
            raise PlayoutError(
                f'network must be a torch.nn.Module, a function that makes one, or "conv", not {self.network!r}.'
            )
        if self.network is not None and self.hidden is not None:
            raise PlayoutError(
                "hidden describes the built-in network, so it cannot be combined with network."
            )
        if self.prioritized and self.buffer_size is None:
            raise PlayoutError("prioritized=True needs a replay buffer: give a buffer_size.")
        if self.regularization and not self.sync_every:
            raise PlayoutError(
                "regularization pulls towards lagged weights, so it needs target_every or polyak."
            )

    @property
    def sync_every(self) -> int:
        """Gradient steps between changes to the lagged weights; 0 if there are none."""
        return 1 if self.polyak else self.target_every or 0

    def default_steps(self, task: Task) -> int:
        return 200_000

    def learner(self, task: Task, clock: Clock, seed: int) -> Learner:
        from playout.dqn.learner import DQNLearner

        return DQNLearner(self, task, clock, seed)
