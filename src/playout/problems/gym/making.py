"""An `Environment` from a Gymnasium environment, id or factory."""

import dataclasses
import functools
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from playout.errors import PlayoutError
from playout.problems.gym.environment import Environment
from playout.problems.gym.wrappers import own_time_limit
from playout.util.options import one_of


def configure(
    source: Any, *, masks: bool | str | None = None, route: str | None = None, **parameters: Any
) -> Environment:
    """`source` as a new `Environment`. `parameters` go to `gymnasium.make` or to the factory."""
    if isinstance(source, Environment):
        problem = dataclasses.replace(source)
    elif isinstance(source, str | EnvSpec) or callable(source):
        problem = _made(source, parameters)
        parameters = {}
    else:
        problem = Environment(_checked(source), _name(source), time_limit=own_time_limit(source))
    if parameters:
        if problem.factory is None:
            raise PlayoutError(
                f"{problem.name} is already made, so {', '.join(parameters)} cannot be set. "
                "Pass its id or a function that makes it, or set that in gymnasium.make."
            )
        remade = _made(problem.factory, problem.parameters | parameters)
        if problem.time_limit == own_time_limit(problem.env):
            problem.time_limit = remade.time_limit
        problem.env = remade.env
        problem.parameters = remade.parameters
    if masks is not None:
        one_of("masks", masks, (True, False, "by-action", "by-part"))
        problem.masks = masks if isinstance(masks, str) else bool(masks)
    if route is not None:
        problem.route = one_of("route", route, ("auto", "step", "table"))
    return problem


def _made(source: Any, parameters: dict[str, Any]) -> Environment:
    factory = functools.partial(gymnasium.make, source) if isinstance(source, str | EnvSpec) else source
    try:
        env = _checked(factory(**parameters))
    except PlayoutError:
        raise
    except Exception as error:
        name = source if isinstance(source, str) else getattr(source, "__name__", "the environment")
        reason = str(error).partition(" was raised from the environment creator")[0]
        raise PlayoutError(f"Cannot make {name}: {type(error).__name__}: {reason}") from error
    if isinstance(source, str):  # Another process may not have the id registered.
        factory = functools.partial(gymnasium.make, gymnasium.spec(env.unwrapped.spec.id))
    return Environment(env, _name(env), factory, parameters, time_limit=own_time_limit(env))


def _checked(env: Any) -> Any:
    if isinstance(env, gymnasium.vector.VectorEnv) or hasattr(env, "num_envs"):
        name = getattr(getattr(env, "spec", None), "id", None)
        example = f'its id, "{name}"' if name else "the function that you gave the vector"
        raise PlayoutError(
            f"Pass one environment, not a vector of them: {example}, or the environment itself. "
            "playout makes as many copies as it needs. Put any wrappers on that one environment."
        )
    if not isinstance(env, gymnasium.Env):
        raise PlayoutError(f"Expected a gymnasium.Env, not {type(env).__name__}.")
    for space in "observation_space", "action_space":
        if not isinstance(getattr(env, space, None), gymnasium.Space):
            raise PlayoutError(f"{_name(env)} has no {space}: set it in __init__.")
    return env


def _name(env: Any) -> str:
    return getattr(env.unwrapped.spec, "id", None) or type(env.unwrapped).__name__
