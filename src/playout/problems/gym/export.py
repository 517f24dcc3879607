"""Any problem as a Gymnasium environment, for other libraries."""

import enum
import struct
from collections.abc import Iterable, Sequence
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
from playout.runtime.jit import compiler, inlined
from playout.runtime.layout import Array, Maybe, Number
from playout.runtime.members import FEATURES
from playout.runtime.random import MODEL
from playout.runtime.simulator import Simulator
from playout.runtime.struct import Struct
from playout.typing import ProblemLike
from playout.util.options import one_of

_WHOLE = int, np.integer
_PLAIN = {int, float, bool}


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
        task = load.prepare(problem)
        if task.is_game:
            raise PlayoutError(f"{task.name} has two players, and a Gymnasium environment has only one.")
        self.forbidden = forbidden
        self._connect(task)
        self.running = False
        self.takes_step = FEATURES.takes_step(task.problem)
        self.mixed_actions = _are_mixed(task.actions)
        self.mixed_states = _has_mixed_states(task)
        self.sim.start()
        self.stepper.read_mask()
        self.action_space = spaces.Discrete(len(task.actions))
        if task.n_states is not None:
            self.observation_space: spaces.Space = spaces.Discrete(task.n_states)
        else:
            largest = np.finfo(np.float32).max
            shape = self._observe({})[0].shape
            self.observation_space = spaces.Box(-largest, largest, shape, np.float32)

    def _connect(self, task: Task) -> None:
        """Make the simulator, and look up once all that every step needs."""
        self.task = task
        self.actions = task.actions
        self.sim = task.simulator()
        self.sim.metrics = np.zeros(len(task.metric_names))
        self.stepper = Stepper(task, self.sim)
        self.state = self.sim.state
        self.mask = self.stepper.mask
        self.features: Any = getattr(task.problem, "features", None)
        self.leaves = list(task.codec.layout.leaves()) if isinstance(task.codec, Packed) else []
        formats = [leaf.format.format for leaf, _ in self.leaves if isinstance(leaf, Number)]
        is_all_numbers = isinstance(task.codec, Packed) and len(formats) == task.codec.width
        self.number_format = "".join(formats) if is_all_numbers else None
        layout = getattr(task.codec, "layout", None)
        self.array_shape = layout.shape if isinstance(layout, Array) else None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        """Begin an episode, in `options["state"]` if that is given."""
        super().reset(seed=seed)
        self.sim.rng.restart(int(self.np_random.integers(2**62)), MODEL, 0)
        if options and "state" in options:
            self.sim.state[:] = self.task.place(options["state"])
        else:
            self.sim.start()
        self.stepper.steps = self.sim.step_number = 0
        self.running = True
        self.stepper.read_mask()
        return self._observe({})

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        if not self.running:
            raise PlayoutError("Call reset() before the first step, and after each episode's end.")
        task = self.task
        index = self._choose(action)
        reward, terminated, truncated = _step(self.stepper, index)
        self.running = not (terminated or truncated)
        taken = self.actions.labels[index]
        observation, info = self._observe({"action": _untyped(taken) if self.mixed_actions else taken})
        if task.metric_names:
            info = dict(zip(task.metric_names, self.sim.metrics.tolist())) | info
            self.sim.metrics[:] = 0.0
        return observation, reward, terminated, truncated, info

    def action_masks(self) -> np.ndarray:
        """For each action, whether it is allowed now."""
        return self.mask.astype(bool)

    def _choose(self, action: Any) -> int:
        index: Any
        if isinstance(action, _WHOLE):
            index = int(action)
        elif isinstance(action, str | tuple | enum.Enum):
            index = self.actions.index(action)  # No number could be mistaken for it.
        else:
            index = np.asarray(action).item() if np.size(action) == 1 else None
        if not (isinstance(index, int) and 0 <= index < len(self.mask)):
            raise PlayoutError(f"An action is a number from 0 to {len(self.mask) - 1}, not {action!r}.")
        if self.mask[index]:
            return int(index)
        if self.forbidden == "raise":
            state = self.task.codec.decode(self.sim.state)
            raise PlayoutError(f"Action {index} ({self.task.actions[index]!r}) is not allowed in {state!r}.")
        allowed = np.flatnonzero(self.mask)
        return int(allowed[np.abs(allowed - index).argmin()])

    def _observe(self, info: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        words = self.state.tobytes()
        state = self.task.codec.unpack(words)
        info["state"] = _untyped(state) if self.mixed_states else state
        info["action_mask"] = self.mask.copy()
        if self.task.n_states is not None:
            return self.state.item(0), info
        if self.features is None:
            if type(state) is np.ndarray and state.shape == self.array_shape:
                return state.astype(np.float32).ravel(), info
            return np.array(self._numbers(state, words), np.float32), info
        try:
            seen = (
                self.features(state, step=self.sim.step_number) if self.takes_step else self.features(state)
            )
        except Exception as error:
            raise explain(error, self.features, f"In state {state!r}.") from error
        if isinstance(seen, np.ndarray):
            return np.array(seen, np.float32, ndmin=1), info
        return np.array(_numbers(seen), np.float32), info

    def _numbers(self, state: Any, words: bytes) -> Sequence[float]:
        """The state's numbers. They are read by leaves where possible, so that a field that is None keeps its size."""
        codec = self.task.codec
        if not isinstance(codec, Packed):
            return _numbers(state)
        words = codec.fitted(words)
        if self.number_format:
            return struct.unpack_from(self.number_format, words)
        return _numbers([leaf.unpack(words, at) for leaf, at in self.leaves])

    def __getstate__(self) -> tuple[Any, ...]:
        plain = {name: value for name, value in vars(self).items() if name not in _CONNECTED}
        place = self.sim.rng.position, self.stepper.steps, self.mask
        return self.task.problem, self.task.codec.decode(self.state), place, plain

    def __setstate__(self, saved: tuple[Any, ...]) -> None:
        problem, state, place, plain = saved
        vars(self).update(plain)
        self._connect(load.prepare(problem))
        self.state[:] = self.task.codec.encode(state)
        self.sim.rng.position, self.stepper.steps, self.mask[:] = place


_CONNECTED = "task", "sim", "stepper", "state", "mask", "actions", "features", "leaves", "number_format"
"""The attributes that `Exported._connect` makes again in a copy."""


class Stepper(Struct):
    """A simulator under its problem's horizon and time limit, so that a step is one call from Python.

    `mask` has the actions that are allowed now, and `steps` counts the episode's.
    """

    steps: int
    mask: np.ndarray

    def __init__(self, task: Task, sim: Simulator) -> None:
        objective = task.objective
        super().__init__(
            sim=sim,
            mask=np.ones(len(task.actions), np.int8),
            steps=0,
            discount=float(objective.discount),
            horizon=objective.horizon or 0,
            time_limit=objective.time_limit or 0,
            uses_step=bool(task.uses_step),
        )

    @inlined
    def read_mask(self) -> None:
        sim = self.sim
        if sim.has_mask:
            count = sim.list_allowed()
            for action in range(len(self.mask)):
                self.mask[action] = 0
            for i in range(count):
                self.mask[sim.choices[i]] = 1


@compiler(_nrt=False)
def _step(stepper: Stepper, action: int) -> tuple[float, bool, bool]:
    """Take an action. Return the reward, and whether the episode is terminated and whether it is truncated."""
    sim = stepper.sim
    sim.step_number = stepper.steps
    stepper.steps += 1
    is_last = stepper.steps == stepper.horizon
    if is_last:
        reward, done = sim.last_step(action, stepper.discount)
        sim.step_number -= 1  # A model need not know any step past its last.
        done |= stepper.uses_step
    else:
        reward, done = sim.step(action)
    if not done:  # A finished state may allow nothing, yet some libraries sample from its mask.
        stepper.read_mask()
    terminated = done or is_last
    return reward, terminated, not terminated and stepper.steps == stepper.time_limit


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
    if type(value) in _PLAIN:
        return [value]
    if isinstance(value, tuple | list) and _PLAIN.issuperset(map(type, value)):
        return list(value)
    if isinstance(value, dict | tuple | list):
        return [x for part in (value.values() if isinstance(value, dict) else value) for x in _numbers(part)]
    if isinstance(value, int | float | np.number | np.bool_ | np.ndarray):
        return np.ravel(value).tolist()
    if isinstance(value, enum.Enum):
        return [list(type(value)).index(value)]
    raise PlayoutError(
        f"The state holds a {type(value).__name__}, which is not a number: give the model a features(self, state)."
    )
