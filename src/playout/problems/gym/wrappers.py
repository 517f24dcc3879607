"""What an environment's wrappers do to it."""

import copy
from typing import Any

import gymnasium
from gymnasium.wrappers import (
    HumanRendering,
    OrderEnforcing,
    PassiveEnvChecker,
    RecordEpisodeStatistics,
    RecordVideo,
    RenderCollection,
    TimeLimit,
)

REDUNDANT = OrderEnforcing, PassiveEnvChecker, TimeLimit  # The simulator does their work.
HARMLESS = *REDUNDANT, RecordEpisodeStatistics  # They change no observation, reward or termination.
RENDERING = HumanRendering, RecordVideo, RenderCollection


def wrappers(env: gymnasium.Env) -> list[Any]:
    """The wrappers around an environment, the outermost first."""
    return [env, *wrappers(env.env)] if isinstance(env, gymnasium.Wrapper) else []


def layers(env: gymnasium.Env) -> list[Any]:
    """The wrappers that may change the problem, the outermost first, and then the environment itself."""
    return [layer for layer in wrappers(env) if not is_one_of(layer, HARMLESS + RENDERING)] + [env.unwrapped]


def is_one_of(wrapper: Any, kinds: tuple[type, ...]) -> bool:
    """Whether `wrapper` is exactly of one of these classes, with no method replaced."""
    return type(wrapper) in kinds and not {"step", "reset"} & vars(wrapper).keys()


def own_time_limit(env: gymnasium.Env) -> int | None:
    """The number of steps after which its wrappers truncate an episode."""
    limits = [wrapper._max_episode_steps for wrapper in wrappers(env) if is_one_of(wrapper, (TimeLimit,))]
    return min(limits, default=None)


def stripped(env: Any, keeps_own_limit: bool) -> gymnasium.Env:
    """`env` as it is to be stepped by a caller that enforces the time limit. `env` is not changed.

    Its own limit stays if it lies inside other wrappers, which may count steps otherwise, or expect to see the end.
    """
    while is_one_of(env, REDUNDANT):
        env = env.env
    return env if keeps_own_limit else _unlimited(env)


def _unlimited(env: Any) -> gymnasium.Env:
    if own_time_limit(env) is None:
        return env
    if is_one_of(env, (TimeLimit,)):
        return _unlimited(env.env)
    outer = copy.copy(env)
    outer.env = _unlimited(env.env)
    return outer
