"""A real Gymnasium environment behind a simulator's function pointers."""

import inspect
import weakref
from collections.abc import Callable, Mapping
from math import isfinite
from typing import Any

import numpy as np
from gymnasium import spaces

from playout.errors import ModelError, PlayoutError
from playout.problems.gym.environment import Environment
from playout.problems.gym.randomness import GENERATORS, own_generators, seed_source
from playout.problems.gym.spaces import action_maker, joint_mask, writer
from playout.problems.gym.twins import mask_is_advice
from playout.problems.gym.wrappers import layers, stripped
from playout.runtime.actions import Actions
from playout.runtime.codec import Codec
from playout.runtime.faults import explain, place_of
from playout.runtime.interpreter import brief
from playout.runtime.jit import compiler
from playout.runtime.layout import Misfit
from playout.runtime.pointer import FunctionPointer, call
from playout.runtime.simulator import Simulator
from playout.runtime.struct import Struct

MALFORMED = Misfit, TypeError, ValueError, LookupError, OverflowError
_LATE_MASK = (
    'info has an "action_mask" now, and had none at the start. '
    "Say in po.problem whether to obey it: masks=True or masks=False"
)


class Driver:
    """Steps one environment, which it borrows at its first episode.

    The environment is seeded whenever `sim.rng` was moved since the last reset, and otherwise carries on with
    its own random numbers. Seeding costs as much as several steps, so a learner should seldom restart `rng`.
    """

    def __init__(self, problem: Environment, codec: Codec, actions: Actions, masked: bool) -> None:
        self.problem = problem
        self.codec = codec
        self.actions = actions
        self.masked = masked
        self.action = action_maker(problem.env.action_space, actions.labels)
        self.mask = np.ones(len(actions), bool)
        self.mask_is_plain = isinstance(problem.env.action_space, spaces.Discrete)
        # How many masks are still to be looked at closely, which takes longer than a step.
        self.unchecked = 100
        self.takes_indices = self.mask_is_plain and actions[0] == 0
        self.env: Any = None
        self.seeded_at: int | None = None
        self.generators: list[tuple[int, str]] | None = None
        self.expects_no_mask = not masked and problem.masks is None and not mask_is_advice(problem.env)

    def simulator(self) -> Simulator:
        pointers = {"start": FunctionPointer.python(self.start), "step": FunctionPointer.python(self.step)}
        if self.masked:
            data = Struct(mask=self.mask, refuse=FunctionPointer.python(self.refuse_dead_end))
            pointers |= {
                "allowed": FunctionPointer(_allowed, data),
                "choices": FunctionPointer(_choices, data),
            }
        sim = Simulator(self.codec.width, len(self.actions), tape=None, **pointers)
        sim.sign = -1.0 if self.problem.minimize else 1.0
        self.write = writer(self.problem.env.observation_space, self.codec, sim.state)
        self.reward = sim._numbers["reward"]  # Five times as fast as assigning to `sim.reward`.
        self.rng = sim.rng
        sim.driver = self
        return sim

    def borrow(self) -> None:
        env = self.problem.lend(self)
        self.use(env)
        if env.unwrapped is not self.problem.env.unwrapped:
            weakref.finalize(self, env.close)

    def use(self, env: Any) -> None:
        """Step `env` from now on."""
        self.env = stripped(env, self.problem.keeps_own_limit)
        self.env_step = self.env.step
        self.ask_mask = mask_method(self.env) if self.masked else None

    def start(self, sim: Simulator, _: int) -> None:
        if self.env is None:
            self.borrow()
        try:
            if self.rng.position == self.seeded_at:
                outcome = self.env.reset()
            else:
                # As much as NumPy's old seed() takes.
                seed = self.rng.position % 2**32
                self.seed_generators(seed)
                outcome = self.env.reset(seed=seed)
                self.seeded_at = self.rng.position = ~self.rng.position
        except Exception as error:
            raise explain(error, self.env.unwrapped.reset, "In reset().") from error
        sim.truncated = False
        if not (isinstance(outcome, tuple) and len(outcome) == 2 and isinstance(outcome[1], Mapping)):
            raise self.fault("reset", f"reset must return (observation, info), not {brief(outcome)}")
        try:
            self.write(outcome[0])
            if self.masked:
                self.read_mask(*outcome)
        except MALFORMED as error:
            raise self.diagnosis("reset", outcome[0], error) from error

    def seed_generators(self, seed: int) -> None:
        """Seed those that it keeps beside `np_random`. Otherwise its copies would all play the same episodes."""
        if self.generators is None:
            self.generators = own_generators(self.env)
        for number, (depth, name) in enumerate(self.generators, 1):
            if isinstance(generator := vars(layers(self.env)[depth]).get(name), GENERATORS):
                seed_source(generator, (seed + number * 0x9E3779B9) % 2**32)

    def step(self, sim: Simulator, action: int) -> bool:
        """One step. Every line here adds to each step's cost, so the unusual is left to other methods."""
        try:
            outcome = self.env_step(action if self.takes_indices else self.action(action))
        except Exception as error:
            where = f"In state {brief(self.codec.decode(sim.state))}, with action {self.actions[action]!r}."
            raise explain(error, self.env.unwrapped.step, where) from error
        try:
            observation, reward, terminated, truncated, info = outcome
            self.reward[0] = reward if isfinite(reward) else self.odd_reward(outcome)
        except MALFORMED:
            self.reward[0] = self.odd_reward(outcome)
        try:
            self.write(observation)
            if self.masked and not terminated:
                self.read_mask(observation, info)
        except MALFORMED as error:
            if not terminated:  # Nothing acts on a last observation, and many lie just outside the space.
                raise self.diagnosis("step", observation, error) from error
        if terminated:
            return True
        if info and self.expects_no_mask and "action_mask" in info:
            raise self.fault("step", _LATE_MASK)
        if truncated:
            sim.truncated = True
            if self.masked and not self.mask.any():
                self.mask[:] = True
        return False

    def odd_reward(self, outcome: Any) -> float:
        """A reward that came in an array; anything else is a fault."""
        if not (isinstance(outcome, tuple | list) and len(outcome) == 5):
            form = "(observation, reward, terminated, truncated, info)"
            raise self.fault("step", f"step must return {form}, not {brief(outcome)}") from None
        reward = outcome[1]
        if isinstance(reward, np.ndarray) and reward.size == 1 and np.isfinite(reward).all():
            return reward.item()
        raise self.fault("step", f"the reward is {brief(reward)}, and must be a finite number") from None

    def read_mask(self, observation: Any, info: Any) -> None:
        mask = self.ask_mask() if self.ask_mask else given_mask(observation, info)
        if mask is None:
            self.mask[:] = True
        elif not self.unchecked and self.mask_is_plain and len(mask) == len(self.mask):
            self.mask[:] = mask
        else:
            self.mask[:] = joint_mask(mask, self.problem.env.action_space, self.problem.masks)
            self.unchecked = max(self.unchecked - 1, 0)

    def refuse_dead_end(self, sim: Simulator, _: int) -> None:
        state = brief(self.codec.decode(sim.state))
        raise self.fault("step", f"the mask allows no action in state {state}, yet the episode has not ended")

    def diagnosis(self, method: str, observation: Any, error: Exception) -> PlayoutError:
        """The error for an observation or a mask that could not be read."""
        try:
            self.write(observation)
        except MALFORMED:
            space = self.problem.env.observation_space
            return self.fault(method, f"the observation {brief(observation)} does not fit {space}: {error}")
        culprit = self.ask_mask if inspect.ismethod(self.ask_mask) else getattr(self.env.unwrapped, method)
        if isinstance(error, Misfit):
            return ModelError(place_of(culprit).say(f"{error}."))
        return explain(error, culprit, "In the action mask.")

    def fault(self, method: str, message: str) -> ModelError:
        return ModelError(place_of(getattr(self.env.unwrapped, method)).say(f"{message}."))


def mask_method(env: Any) -> Callable[[], Any] | None:
    """What gives the environment's or a wrapper's `action_masks`: a method, as in SB3-Contrib, or an attribute."""
    if not env.has_wrapper_attr("action_masks"):
        return None
    method = env.get_wrapper_attr("action_masks")
    return method if callable(method) else lambda: env.get_wrapper_attr("action_masks")


def given_mask(observation: Any, info: Any) -> Any:
    """The action mask that came with an observation, or None."""
    if "action_mask" in info:
        return info["action_mask"]
    return observation.get("action_mask") if isinstance(observation, dict) else None


@compiler()
def _allowed(data: Any, sim: Simulator, action: int) -> int:
    return 1 if data.mask[action] else 0


@compiler()
def _choices(data: Any, sim: Simulator, _: int) -> int:
    count = 0
    for action in range(len(data.mask)):
        sim.choices[count] = action
        count += data.mask[action]
    return count if count else call(data.refuse, sim, 0)
