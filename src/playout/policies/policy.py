"""What every policy offers, to users and to kernels."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

import numpy as np

from playout.errors import PlayoutError, UnknownStateError
from playout.io import storage
from playout.runtime.random import POLICY, Random

if TYPE_CHECKING:
    from playout.problems.task import Task
    from playout.runtime.actions import Actions
    from playout.runtime.simulator import Actor, Simulator
    from playout.util.files import PathLike


class Policy(ABC):
    """A way of choosing actions, in the problem's own states and actions.

    `solve`, `learn` and `load` return policies. Wherever a policy is asked for, a function, a dict, an array, a
    table or "random" will also do.

    Attributes
    ----------
    actions : sequence
        The problem's actions.
    uses_step : bool
        Whether the choice depends on the step, as under a horizon.

    Examples
    --------
    >>> import playout as po
    >>> policy = po.solve("gamble").policy
    >>> policy(0)
    'safe'
    """

    actions: Actions

    uses_step = False
    """Whether the choice depends on the step, as under a horizon."""

    is_python = False
    """Whether its actors call into Python, and so hold the GIL."""

    uses_gpu = False
    """Whether it runs on a GPU, where each further process would take much memory and gain nothing."""

    is_simple = False
    """Whether its actors use no actor and no simulator but their own, so that they can be fused into a loop."""

    has_memory = False
    """Whether a choice depends on those before it in the episode, as a planner's does."""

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
        """This policy in the terms of `task`: its encoded states, and its action indices."""

    @abstractmethod
    def actor(self, sim: Simulator, with_probabilities: bool = False) -> Actor:
        """A bound policy at work on one of its task's simulators.

        Pass `with_probabilities` to use `Actor.fill_probabilities`.
        """

    @property
    def fingerprint(self) -> str:
        """A digest of a bound policy's choices that is the same in every process, for checkpoints."""
        raise PlayoutError(f"A run that uses a {type(self).__name__} cannot be checkpointed.")

    def portable(self) -> Any:
        """What to pickle so that `as_policy` gives this policy in another process."""
        return self

    def __call__(self, state: Any, step: int = 0) -> Any:
        """Choose an action. A stochastic policy draws one.

        Parameters
        ----------
        state : object
            A state of the problem.
        step : int, default 0
            The number of steps taken so far. It matters only if `uses_step` is true.

        Returns
        -------
        object
            One of the problem's actions.

        Raises
        ------
        UnknownStateError
            If the policy has no action for the state.

        Examples
        --------
        >>> import playout as po
        >>> po.solve("gamble").policy(0)
        'safe'
        """
        return self.actions[self._rng.pick(self.weights(state, step))]

    def probabilities(self, state: Any, step: int = 0) -> dict[Any, float]:
        """Give the probability of each action in a state.

        Parameters
        ----------
        state : object
            A state of the problem.
        step : int, default 0
            The number of steps taken so far. It matters only if `uses_step` is true.

        Returns
        -------
        dict
            `{action: probability}` for all the problem's actions.

        Raises
        ------
        UnknownStateError
            If the policy has no action for the state.

        Examples
        --------
        >>> import playout as po
        >>> po.solve("gamble").policy.probabilities(0)
        {'safe': 1.0, 'gamble': 0.0}
        """
        return dict(zip(self.actions, self.weights(state, step).tolist()))

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[Any, Any]:
        """Choose actions through the interface of Stable-Baselines3.

        Parameters
        ----------
        observation : object
            One state of the problem, or a batch of them.
        state : int or numpy.ndarray, optional
            What the previous call returned. A policy that depends on the step counts the steps in it.
        episode_start : bool or array_like of bool, optional
            Where true, the count of steps starts again.
        deterministic : bool, default False
            Whether to take the most probable action rather than draw one.
        action_masks : array_like of bool, optional
            For each observation, which actions are allowed.

        Returns
        -------
        action : object or numpy.ndarray
            An action, or one for each observation of a batch.
        state : int, numpy.ndarray or None
            What to pass to the next call. It is None unless the policy depends on the step.

        Raises
        ------
        UnknownStateError
            If the policy has no action for the state.

        Examples
        --------
        >>> import playout as po
        >>> po.solve("gamble").policy.predict(0)
        ('safe', None)
        """
        steps = [0]
        if self.uses_step and state is not None:
            steps = np.where(np.asarray(episode_start, bool), 0, state).ravel().tolist()
        try:
            index = self._choose(observation, steps[0], action_masks, deterministic)
            return self.actions[index], steps[0] + 1 if self.uses_step else None
        except UnknownStateError as error:
            batch = _unstack(observation)
            if not batch:
                raise
            refusal = error
        if action_masks is not None and len(action_masks) != len(batch):
            raise refusal
        masks = [None] * len(batch) if action_masks is None else action_masks
        steps = np.resize(steps, len(batch)).tolist()
        try:
            chosen = [self._choose(*case, deterministic) for case in zip(batch, steps, masks)]
        except UnknownStateError as error:
            raise UnknownStateError(f"{refusal} Nor is it a batch: {error}") from None
        actions = np.array([self.actions[index] for index in chosen])
        return actions, np.add(steps, 1) if self.uses_step else None

    def save(self, path: PathLike) -> None:
        """Write the policy to a file that `po.load` reads.

        Parameters
        ----------
        path : str or path
            The file, which is replaced in one step. A table policy writes CSV if the name ends in .csv.

        Raises
        ------
        PlayoutError
            If the policy is a function or a planner, whose code is not saved.

        Examples
        --------
        >>> import tempfile
        >>> import playout as po
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     po.solve("gamble").policy.save(f"{folder}/gamble.policy")
        ...     po.load(f"{folder}/gamble.policy")(0)
        'safe'
        """
        storage.write(path, *self._contents())

    def _contents(self) -> storage.Contents:
        """What a file holds of this policy. A policy that can be saved overrides this."""
        raise PlayoutError("Functions and planners are not saved: keep their code.")

    def weights_within(self, state: Any, step: int, mask: np.ndarray) -> np.ndarray:
        """Weights, of any sum, for the actions in `mask`. Where the policy would take none, they are all equal."""
        weights = self.weights(state, step) * mask
        return weights if weights.any() else 1.0 * mask

    def _choose(self, state: Any, step: int, mask: Any, deterministic: bool) -> int:
        if mask is None:
            weights = self.weights(state, step)
        elif (mask := np.asarray(mask, bool)).size == len(self.actions) and mask.any():
            weights = self.weights_within(state, step, mask.ravel())
        else:
            refusal = UnknownStateError if mask.ndim > 1 else PlayoutError
            raise refusal(
                f"action_masks needs {len(self.actions)} flags for each observation, at least one true."
            )
        return int(weights.argmax()) if deterministic else self._rng.pick(weights)

    @functools.cached_property
    def _rng(self) -> Random:
        return Random(None, POLICY)


def _unstack(batch: Any) -> list[Any]:
    """The observations in an array or a list of them, or in a dict or a tuple of arrays; none in anything else."""
    if isinstance(batch, dict):
        return [dict(zip(batch, items)) for items in zip(*map(_unstack, batch.values()))]
    if isinstance(batch, tuple):
        return list(zip(*map(_unstack, batch)))
    return list(batch) if isinstance(batch, list) or getattr(batch, "ndim", 0) > 0 else []
