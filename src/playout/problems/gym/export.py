"""Any problem as a Gymnasium environment, for other libraries."""

import enum
from collections.abc import Iterable
from typing import Any, Literal

import gymnasium
import numpy as np
from gymnasium import spaces

from playout.errors import PlayoutError
from playout.problems import load
from playout.problems.gym.environment import Environment
from playout.problems.gym.wrappers import stripped
from playout.problems.task import Task
from playout.runtime.codec import Packed
from playout.runtime.faults import explain
from playout.runtime.layout import Maybe
from playout.runtime.members import FEATURES
from playout.runtime.random import MODEL
from playout.typing import ProblemLike
from playout.util.options import one_of


def to_gymnasium(
    problem: ProblemLike, forbidden: Literal["nearest", "raise"] = "nearest"
) -> gymnasium.Env[Any, Any]:
    """Turn a problem into a Gymnasium environment, for use with other libraries.

    Action `i` is the problem's `actions[i]`. A table's observations are its row numbers. A model's are its
    `features`, or else its state's numbers, as float32. `info` holds the `state` itself, and the `action_mask`
    that `action_masks()` also gives. A horizon terminates an episode, and a time limit truncates it.

    Parameters
    ----------
    problem : ProblemLike
        A problem with one player. A Gymnasium environment comes back as itself, under the problem's limits.
    forbidden : {"nearest", "raise"}, default "nearest"
        What to do with an action that is not allowed. Most libraries ignore masks, so by default the nearest
        allowed action replaces it, and `info["action"]` names the action taken.

    Returns
    -------
    gymnasium.Env

    Raises
    ------
    PlayoutError
        If the problem is a game, or if its states are not numbers and it has no `features`.

    Examples
    --------
    >>> import playout as po
    >>> env = po.to_gymnasium("gamble")
    >>> observation, info = env.reset(seed=0)
    >>> observation, reward, terminated, truncated, info = env.step(0)
    >>> info["action"], reward, terminated
    ('safe', 0.5, True)
    """
    one_of("forbidden", forbidden, ("nearest", "raise"))
    problem = load.problem(problem)
    if not isinstance(problem, Environment):
        return Exported(problem, forbidden)
    if forbidden == "raise":
        raise PlayoutError(
            f'{problem.name} comes back as itself, so forbidden="raise" cannot be applied to it.'
        )
    env = stripped(problem.remake(), problem.keeps_own_limit)
    if problem.minimize:
        env = gymnasium.wrappers.TransformReward(env, lambda cost: -float(cost))
    if problem.time_limit and not (problem.horizon and problem.horizon <= problem.time_limit):
        return gymnasium.wrappers.TimeLimit(env, problem.time_limit)
    return Horizon(env, problem.horizon) if problem.horizon else env


class Horizon(gymnasium.Wrapper, gymnasium.utils.RecordConstructorArgs):
    """Terminates each episode after `horizon` steps. Unlike at a time limit, no value lies beyond."""

    def __init__(self, env: gymnasium.Env, horizon: int) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(self, horizon=horizon)
        gymnasium.Wrapper.__init__(self, env)
        self.horizon = horizon
        self.steps = 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        self.steps = 0
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self.steps += 1
        if self.steps >= self.horizon:
            terminated = True
            truncated = False
        return observation, reward, terminated, truncated, info


class Exported(gymnasium.Env):
    """A model or table, stepped by its compiled simulator."""

    def __init__(self, problem: Any, forbidden: str) -> None:
        self.task = task = load.prepare(problem)
        if task.is_game:
            raise PlayoutError(f"{task.name} has two players, and a Gymnasium environment has only one.")
        self.forbidden = forbidden
        self.sim = task.simulator()
        self.sim.metrics = np.zeros(len(task.metric_names))
        self.steps = 0
        self.running = False
        self.actions = task.actions
        self.mixed_actions = _are_mixed(task.actions)
        self.mixed_states = _has_mixed_states(task)
        self.sim.start()
        self.mask = self._list_allowed()
        self.action_space = spaces.Discrete(len(task.actions))
        if task.n_states is not None:
            self.observation_space: spaces.Space = spaces.Discrete(task.n_states)
        else:
            largest = np.finfo(np.float32).max
            shape = self._observe({})[0].shape
            self.observation_space = spaces.Box(-largest, largest, shape, np.float32)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        """Begin an episode, in `options["state"]` if that is given."""
        super().reset(seed=seed)
        self.sim.rng.restart(int(self.np_random.integers(2**62)), MODEL, 0)
        if options and "state" in options:
            self.sim.state[:] = self.task.place(options["state"])
        else:
            self.sim.start()
        self.steps = self.sim.step_number = 0
        self.running = True
        self.mask = self._list_allowed()
        return self._observe({})

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        if not self.running:
            raise PlayoutError("Call reset() before the first step, and after each episode's end.")
        task = self.task
        index = self._choose(action)
        self.sim.step_number = self.steps
        self.steps += 1
        if self.steps == task.objective.horizon:
            reward, done = self.sim.last_step(index, task.objective.discount)
            self.sim.step_number -= 1  # A model need not know any step past its last.
            done |= task.uses_step
        else:
            reward, done = self.sim.step(index)
        terminated = done or self.steps == task.objective.horizon
        truncated = not terminated and self.steps == task.objective.time_limit
        self.running = not (terminated or truncated)
        metrics = dict(zip(task.metric_names, self.sim.metrics.tolist()))
        self.sim.metrics[:] = 0.0
        if not done:  # A finished state may allow nothing, yet some libraries sample from its mask.
            self.mask = self._list_allowed()
        taken = task.actions[index]
        observation, info = self._observe({"action": _untyped(taken) if self.mixed_actions else taken})
        info = metrics | info
        return observation, reward, terminated, truncated, info

    def action_masks(self) -> np.ndarray:
        """For each action, whether it is allowed now."""
        return self.mask.astype(bool)

    def _choose(self, action: Any) -> int:
        if isinstance(action, str | tuple | enum.Enum) and not isinstance(action, int):
            action = self.actions.index(action)  # No number could be mistaken for it.
        index = np.asarray(action).item() if np.size(action) == 1 else None
        if not (isinstance(index, int) and 0 <= index < len(self.mask)):
            raise PlayoutError(f"An action is a number from 0 to {len(self.mask) - 1}, not {action!r}.")
        if self.mask[index]:
            return index
        if self.forbidden == "raise":
            state = self.task.codec.decode(self.sim.state)
            raise PlayoutError(f"Action {index} ({self.task.actions[index]!r}) is not allowed in {state!r}.")
        allowed = np.flatnonzero(self.mask)
        return int(allowed[np.abs(allowed - index).argmin()])

    def _list_allowed(self) -> np.ndarray:
        mask = np.zeros(len(self.task.actions), np.int8)
        count = self.sim.list_allowed()
        mask[self.sim.choices[:count]] = 1
        return mask

    def _observe(self, info: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        state = self.task.codec.decode(self.sim.state)
        info |= {"state": _untyped(state) if self.mixed_states else state, "action_mask": self.mask.copy()}
        if self.task.n_states is not None:
            return int(self.sim.state[0]), info
        return self._features(state), info

    def _features(self, state: Any) -> np.ndarray:
        features = getattr(self.task.problem, "features", None)
        codec = self.task.codec
        if features is None and isinstance(codec, Packed):  # By leaves, a field that is None keeps its size.
            encoded = codec.fitted(self.sim.state.tobytes())
            state = [leaf.unpack(encoded, at) for leaf, at in codec.layout.leaves()]
        try:
            named = {"step": self.sim.step_number} if FEATURES.takes_step(self.task.problem) else {}
            seen = state if features is None else features(state, **named)
        except Exception as error:
            raise explain(error, features, f"In state {state!r}.") from error
        if isinstance(seen, np.ndarray) and features is not None:
            return np.array(seen, np.float32, ndmin=1)
        return np.array(_numbers(seen), np.float32)

    def __getstate__(self) -> tuple[Any, ...]:
        plain = {name: value for name, value in vars(self).items() if name not in ("task", "sim", "actions")}
        return self.task.problem, self.task.codec.decode(self.sim.state), self.sim.rng.position, plain

    def __setstate__(self, saved: tuple[Any, ...]) -> None:
        problem, state, position, plain = saved
        vars(self).update(plain, task=load.prepare(problem))
        self.sim = self.task.simulator()
        self.sim.metrics = np.zeros(len(self.task.metric_names))
        self.actions = self.task.actions
        self.sim.state[:] = self.task.codec.encode(state)
        self.sim.rng.position = position


class _Int(int):
    """An int that a vector environment does not make an array of ints for."""


class _Float(float):
    """A float that a vector environment does not make an array of floats for."""


def _untyped(value: Any) -> Any:
    """`value`, such that a vector environment keeps it in an array of objects.

    It would otherwise take the array's dtype from the first value, and then round a 0.5 or fail on a None.
    """
    if type(value) is dict:
        return {name: _untyped(part) for name, part in value.items()}
    if type(value) in (int, bool) or isinstance(value, np.integer):
        return _Int(value)
    return _Float(value) if isinstance(value, float | np.floating) else value


def _are_mixed(values: Iterable[Any]) -> bool:
    return len(set(map(type, values))) > 1


def _has_mixed_states(task: Task) -> bool:
    """Whether a state, or an entry of one that is a dict, is not always of the same type."""
    if task.table is not None and task.table.keys is None:
        return _are_mixed(task.table.states)
    codec = getattr(task.codec, "inner", task.codec)
    return not isinstance(codec, Packed) or _may_be_none(codec.layout)


def _may_be_none(layout: Any) -> bool:
    return isinstance(layout, Maybe) or any(map(_may_be_none, getattr(layout, "fields", ())))


def _numbers(value: Any) -> list[float]:
    """The numbers in a state, in order. An Enum member that is no number counts as its position."""
    if isinstance(value, dict | tuple | list):
        return [x for part in (value.values() if isinstance(value, dict) else value) for x in _numbers(part)]
    if isinstance(value, int | float | np.number | np.bool_ | np.ndarray):
        return np.ravel(value).tolist()
    if isinstance(value, enum.Enum):
        return [list(type(value)).index(value)]
    raise PlayoutError(
        f"The state holds a {type(value).__name__}, which is not a number: give the model a features(self, state)."
    )
