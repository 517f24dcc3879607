"""What every policy offers, to users and to kernels."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

import numpy as np

from playout.engine.random import POLICY, Random
from playout.errors import PlayoutError, UnknownStateError

if TYPE_CHECKING:
    from playout.engine.actions import Actions
    from playout.engine.simulator import Actor, Simulator
    from playout.files import PathLike
    from playout.problems.task import Task


class Policy(ABC):
    """A way of choosing actions, in the problem's own states and actions."""

    actions: Actions

    uses_step = False
    """Whether the choice depends on the step, as under a horizon."""

    is_python = False
    """Whether its actors call into Python, and so hold the GIL."""

    cost: float = 1.0
    """Roughly how many steps of a small compiled model one choice is worth. Default budgets shrink by it."""

    @property
    def name(self) -> str:
        """A few words for titles and options."""
        return "Policy"

    @abstractmethod
    def weights(self, state: Any, step: int) -> np.ndarray:
        """The probability of each action, by index."""

    @abstractmethod
    def bind(self, task: Task) -> Policy:
        """This policy in the terms of `task`: its words, and its action indices."""

    @abstractmethod
    def actor(self, sim: Simulator, weigh: bool = False) -> Actor:
        """A bound policy at work on one of its task's simulators. Pass `weigh` to use `Actor.weigh`."""

    @property
    def fingerprint(self) -> str:
        """A digest of a bound policy's choices that is the same in every process, for checkpoints."""
        raise PlayoutError(f"A run that uses a {type(self).__name__} cannot be checkpointed.")

    def portable(self) -> Any:
        """What to pickle so that `as_policy` gives this policy in another process."""
        return self

    def __call__(self, state: Any, step: int = 0) -> Any:
        """The action to take, at `step` (from 0) if that matters. A random policy draws one."""
        return self.actions[self._rng.pick(self.weights(state, step))]

    def probabilities(self, state: Any, step: int = 0) -> dict[Any, float]:
        """Each action's probability."""
        return dict(zip(self.actions, self.weights(state, step).tolist()))

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[Any, None]:
        """`(action, None)` for one observation or a batch, as Stable-Baselines3 has it."""
        try:
            weights = self._masked(observation, action_masks)
        except UnknownStateError:
            if isinstance(observation, np.ndarray) and observation.ndim > 0:
                masks = [None] * len(observation) if action_masks is None else action_masks
                batch = (
                    self.predict(o, None, None, deterministic, mask)[0] for o, mask in zip(observation, masks)
                )
                return np.array(list(batch)), None
            raise
        return self.actions[int(weights.argmax()) if deterministic else self._rng.pick(weights)], None

    def save(self, path: PathLike) -> None:
        """Write the policy to a file that `po.load` reads."""
        raise PlayoutError("Functions and planners are not saved: keep their code.")

    def _masked(self, observation: Any, mask: Any) -> np.ndarray:
        """The weights within a mask; where that leaves none, the mask's actions equally."""
        weights = self.weights(observation, 0)
        if mask is None:
            return weights
        mask = np.asarray(mask, bool).ravel()
        if mask.shape != weights.shape or not mask.any():
            raise PlayoutError(f"action_masks needs {len(weights)} flags, at least one of them true.")
        return weights * mask if (weights * mask).any() else 1.0 * mask

    @functools.cached_property
    def _rng(self) -> Random:
        return Random(None, POLICY)
