"""Looking ahead in a Gymnasium environment by copying it, where a copy is faithful and cannot see the future."""

import copy
import dataclasses
import inspect
import time
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import OrderEnforcing

from playout.errors import PlayoutError
from playout.problems.gym.driver import given_mask
from playout.problems.gym.randomness import SOURCES, global_randomness_kept, seed_globals, seed_source
from playout.problems.gym.task import EnvironmentTask
from playout.problems.gym.wrappers import RENDERING, wrappers
from playout.runtime.pointer import FunctionPointer
from playout.runtime.random import MODEL, Random

_TRIAL_STEPS = 30
_TRIAL_SEEDS = 64
_TRIAL_PAIRS = 8
_TRIAL_SECONDS = 2.0


class Snapshot:
    """An environment as it is now, and copies of it that draw from generators of the snapshot's own."""

    def __init__(self, env: Any, name: str) -> None:
        base = env.unwrapped
        windows = {
            id(part): None for part in vars(base).values() if type(part).__module__.startswith("pygame")
        }
        is_toy = type(base).__module__.startswith("gymnasium.envs.toy_text") and hasattr(base, "P")
        tables = {id(base.P): base.P} if is_toy else {}  # Large, and never changed by a step.
        copied: dict[int, Any] = windows | tables
        try:
            self.env = copy.deepcopy(env, copied)
        except Exception as error:
            raise _refusal(name, f"it cannot be copied ({type(error).__name__}: {error})") from error
        if getattr(base, "render_mode", None):
            vars(self.env.unwrapped)["render_mode"] = None
        # Gymnasium makes its generator on first use.
        sources = [self.env.unwrapped.np_random, *copied.values()]
        self.sources = {id(part): part for part in sources if isinstance(part, SOURCES)}
        self.shared = (
            self.sources | tables | {id(part): part for part in sources if isinstance(part, EnvSpec)}
        )

    def reseed(self, seed: int) -> None:
        """Give the copies random numbers that owe nothing to the original's."""
        rng = Random(seed)
        for source in self.sources.values():
            seed_source(source, rng.below(2**32))

    def copy(self) -> Any:
        return copy.deepcopy(self.env, dict(self.shared))


class Copies:
    """A simulator that `rewind` puts on a new copy of the environment last followed."""

    def __init__(self, task: Any) -> None:
        self.task = task
        self.sim = task.simulator()
        self.rewind = FunctionPointer.python(self._rewind)

    def follow(self, env: Any, encoded: np.ndarray, mask: Any) -> None:
        """Plan from `env` as it is now. `encoded` is its observation, and `mask` what came with that, or None."""
        if any(isinstance(layer, OrderEnforcing) and not layer.has_reset for layer in wrappers(env)):
            raise PlayoutError(
                f"{self.task.name} is planned in by copying it as it runs, and the planner's has not been reset. "
                "Give po.MCTS the environment that you step, and ask about its latest observation."
            )
        self.snapshot = Snapshot(env, self.task.name)
        self.encoded = encoded
        self.is_seeded = False
        driver = self.sim.driver
        observation = self.task.codec.decode(encoded)
        if mask is not None and np.shape(mask) == driver.mask.shape:
            driver.mask[:] = mask
        elif driver.masked:
            driver.use(self.snapshot.copy())
            info = {} if mask is None else {"action_mask": mask}
            if not driver.ask_mask and given_mask(observation, info) is None:
                raise PlayoutError(
                    f"{self.task.name} gives its action mask in info: pass action_masks=info['action_mask']."
                )
            driver.read_mask(observation, info)
        self.mask = driver.mask.copy()

    def _rewind(self, *_: Any) -> None:
        sim = self.sim
        if not self.is_seeded:
            self.snapshot.reseed(sim.rng.below(2**62))
            self.is_seeded = True
        sim.driver.use(self.snapshot.copy())
        sim.state[:] = self.encoded
        sim.driver.mask[:] = self.mask
        sim.truncated = False


def copyable(task: Any) -> EnvironmentTask:
    """`task` on an environment that the user is not stepping, or an error if copies of it would mislead."""
    problem = task.problem
    for layer in *wrappers(problem.env), problem.env.unwrapped:
        if reason := _flaw(layer, problem.env):
            raise _refusal(task.name, reason)
    spare = Snapshot(problem.env, task.name).env
    private = EnvironmentTask(dataclasses.replace(problem, env=spare, factory=None), task.reason)
    with global_randomness_kept():
        checks = _CopyChecks(private)
        checks.check_faithful()
        checks.check_nothing_hidden()
    return private


def _flaw(layer: Any, env: Any) -> str | None:
    """Why copies of an environment or wrapper are no good, as far as shows without stepping it."""
    if isinstance(layer, gymnasium.utils.EzPickle):
        return "a copy is rebuilt from its arguments and loses its state, as with Box2D, MuJoCo and Atari"
    if isinstance(layer, RENDERING):
        return f"the wrapper {type(layer).__name__} would render every simulation"
    for name, function in vars(layer).items():
        if inspect.isfunction(function):
            seen = inspect.getclosurevars(function)
            for value in *seen.nonlocals.values(), *seen.globals.values():
                if isinstance(value, gymnasium.Env) and value.unwrapped is env.unwrapped:
                    return (
                        f"in a copy, the function {type(layer).__name__}.{name} would still use the original"
                    )
    return None


class _CopyChecks:
    """Short random episodes that try out an environment's copies."""

    def __init__(self, task: EnvironmentTask) -> None:
        self.task = task
        self.sim = task.simulator()
        self.unused = Snapshot(task.problem.env, task.name)

    def check_faithful(self) -> None:
        """A copy, with its generators, must go on as the original does."""
        for seed in range(3):
            env, seen = self.begin(seed, steps=2 * seed)
            mask = self.sim.driver.mask.copy()
            twin = Snapshot(env, self.task.name).env
            if seen and self.play(twin, mask, seed) != self.play(env, mask, seed):
                reason = (
                    "a copy does not go on as the original does: some state or randomness lies outside it"
                )
                raise _refusal(self.task.name, reason)

    def check_nothing_hidden(self) -> None:
        """Two episodes that look the same so far must, on the same new random numbers, go on the same."""
        deadline = time.monotonic() + _TRIAL_SECONDS
        for steps in 0, 1, 3:
            earlier: dict[Any, Snapshot] = {}
            pairs = 0
            for seed in range(_TRIAL_SEEDS):
                env, seen = self.begin(seed, steps)
                mask = self.sim.driver.mask.copy()
                snapshot = Snapshot(env, self.task.name)
                if seen and earlier.setdefault(seen, snapshot) is not snapshot:
                    pairs += 1
                    if self.futures(earlier[seen], mask, seed) != self.futures(snapshot, mask, seed):
                        reason = (
                            "it holds something that its observations do not show, such as a face-down card"
                        )
                        raise _refusal(self.task.name, f"{reason}, and a copy would give that away")
                if pairs == _TRIAL_PAIRS or time.monotonic() > deadline:
                    break

    def begin(self, seed: int, steps: int) -> tuple[Any, tuple[Any, ...]]:
        """An environment some steps into an episode, and all that it has shown: nothing if it has ended."""
        sim = self.sim
        env = self.unused.copy()
        seed_globals(seed + _TRIAL_SEEDS)
        sim.driver.use(env)
        sim.rng.restart(seed, MODEL, 0)
        sim.start()
        seen = sim.state.tobytes(), sim.driver.mask.tobytes(), *self.play(env, sim.driver.mask, 0, steps)
        return env, () if steps and seen[-1][-1] else seen

    def futures(self, snapshot: Snapshot, mask: np.ndarray, seed: int) -> list[Any]:
        found = []
        for stream in range(3 * seed, 3 * seed + 3):
            snapshot.reseed(stream)
            found.append(self.play(snapshot.copy(), mask, stream))
        return found

    def play(self, env: Any, mask: np.ndarray, seed: int, steps: int = _TRIAL_STEPS) -> list[Any]:
        """Each random step's observation, mask and reward, and whether it was the last."""
        sim = self.sim
        rng = Random(seed)
        seen = []
        seed_globals(seed)
        sim.driver.use(env)
        sim.driver.mask[:] = mask
        sim.truncated = False
        for _ in range(steps):
            reward, done = sim.step(sim.random_action(rng))
            seen.append(
                (done or (sim.state.tobytes(), sim.driver.mask.tobytes()), reward, done or sim.truncated)
            )
            if done or sim.truncated:
                break
        return seen


def _refusal(name: str, reason: str) -> PlayoutError:
    return PlayoutError(
        f"Cannot plan in {name} by copying it, because {reason}.\n"
        "Write it as a po.Model, or use a method that only steps it: playout learn."
    )
