"""The usual modelling mistakes, looked for in a short spell of random play."""

import copy
import difflib
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from playout.errors import ModelError
from playout.parallel import run
from playout.problems.members import FOREIGN, MEMBERS, defined_members
from playout.problems.model import Model
from playout.problems.task import Task
from playout.runtime.faults import explain, place_of
from playout.runtime.fingerprint import fingerprint
from playout.runtime.interpreter import brief
from playout.runtime.random import MODEL, POLICY, Random

STEPS, SECONDS, MEMORY_WORDS = 20_000, 3.0, 1 << 24


class Play(NamedTuple):
    """Steps under the random policy: the state's words before each, and what came of it."""

    keys: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    done: np.ndarray
    episodes: int
    ever_allowed: np.ndarray


def play(task: Task, seed: int, steps: int = STEPS) -> Play:
    """Take up to `steps` random allowed actions. Any fault in the problem is raised."""
    sim, chooser, deadline = task.simulator(), Random(seed, POLICY), time.monotonic() + SECONDS
    steps = max(2, min(steps, MEMORY_WORDS // task.codec.width))

    def walk() -> Play:
        taken: list[tuple[np.ndarray, int, float, bool]] = []
        ever_allowed, episodes, age = np.zeros(len(task.actions), bool), 0, 0
        sim.rng.restart(seed, MODEL, 0)
        while len(taken) < steps and not (taken and time.monotonic() > deadline):
            if age == 0:
                sim.start()
                episodes += 1
            sim.player()
            choices = sim.choices[: sim.list_allowed()]
            ever_allowed[choices] = True
            action = int(choices[chooser.below(len(choices))])
            taken.append((sim.state.copy(), action, *sim.step(action)))
            over = taken[-1][-1] or sim.truncated or age + 1 == task.objective.step_limit
            age = 0 if over else age + 1
        keys, actions, rewards, done = map(np.array, zip(*taken))
        return Play(keys, actions, rewards, done, episodes, ever_allowed)

    return run(walk, here=task.is_python)


def look(task: Task, seen: Play, seed: int) -> Iterator[str]:
    """Raise what makes answers wrong, and yield what only looks like a mistake."""
    if isinstance(task.problem, Model):
        _check_memory(task, seen, seed)
        _check_features(task, seen)
        yield from _misnamed(task.problem)
    elif task.route == "gymnasium":
        yield from _environment(task, seen, seed)
    for name, column in task.codec.columns(
        seen.keys[:2000, :] if task.codec.width < 100 else seen.keys[:2]
    ).items():
        if column.dtype.kind == "f" and not np.isfinite(column).all():
            yield f"The state's {name} is sometimes {column[~np.isfinite(column)][0]}."


def _check_memory(task: Task, seen: Play, seed: int) -> None:
    """Every method assumes that the state, the action and `rng` fix the outcome of a step."""
    model = copy.copy(task.problem)
    for words, action in zip(seen.keys[:200], seen.actions):
        outcomes = []
        for _ in range(2):
            state, label = task.codec.decode(words), task.actions[action]
            try:
                outcomes.append(model.step(state, label, Random(seed)))
            except Exception as error:
                raise explain(
                    error, model.step, f"In state {brief(state)}, with action {label!r}."
                ) from error
        if fingerprint(outcomes[0]) != fingerprint(outcomes[1]):
            message = (
                f"step gave {brief(outcomes[0])} and then {brief(outcomes[1])} for the same state, action and "
                "random numbers.\nKeep everything that changes in the state, and draw only from rng."
            )
            raise ModelError(place_of(model.step).say(message))


def _check_features(task: Task, seen: Play) -> None:
    if (features := getattr(task.problem, "features", None)) is None:
        return
    shapes = set()
    for state in map(task.codec.decode, seen.keys[:200]):
        try:
            numbers = np.asarray(features(state), np.float32)
        except Exception as error:
            raise explain(error, features, f"In state {brief(state)}.") from error
        shapes.add(numbers.shape)
        if len(shapes) > 1 or not np.isfinite(numbers).all():
            message = (
                f"features must be finite and keep one shape, but state {brief(state)} has {brief(numbers)}."
            )
            raise ModelError(place_of(features).say(message))


def _misnamed(model: Model) -> Iterator[str]:
    """Members that the model's own code never reads, under a name close to one that playout would read."""
    defined = {name: member for name, member in defined_members(model).items() if not name.startswith("__")}
    read = {name for member in defined.values() for name in _names(getattr(member, "fget", member))}
    meanings = {
        name: foreign.replaced_by for foreign in FOREIGN for name in foreign.names if foreign.replaced_by
    }
    meanings |= {name: name for name in MEMBERS}
    for name in sorted(defined.keys() - read - meanings.keys()):
        for close in difflib.get_close_matches(name, meanings, 1, 0.85):
            if meanings[close] not in defined:
                yield f"Nothing reads {type(model).__name__}.{name}. Did you mean {meanings[close]}?"


def _names(function: Any) -> tuple[str, ...]:
    return getattr(getattr(function, "__code__", None), "co_names", ())


def _environment(task: Task, seen: Play, seed: int) -> Iterator[str]:
    space = task.problem.env.observation_space
    states = map(task.codec.decode, seen.keys[:500])
    if (outside := next((state for state in states if state not in space), None)) is not None:
        yield f"The observation {brief(outside)} lies outside the observation space, {space}."
    again = play(task, seed, min(200, len(seen.keys)))
    count = min(len(again.keys), len(seen.keys))
    if not all(np.array_equal(a[:count], b[:count], equal_nan=True) for a, b in zip(again[:4], seen[:4])):
        yield (
            "The same seed gave different episodes, so no result can be repeated. Call "
            "super().reset(seed=seed) in reset, and draw only from self.np_random."
        )
