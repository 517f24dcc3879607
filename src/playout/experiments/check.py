"""`po.check`: whether a problem is sound, and which methods suit it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from playout.dp.solve import solve
from playout.dp.tabulate import tabulate
from playout.errors import ModelError, PlayoutError, TooLargeError
from playout.networks.features import features_of
from playout.problems.load import prepare
from playout.problems.tables.table import Table
from playout.problems.task import Task
from playout.results import Result, Summary
from playout.runtime.random import settle_seed
from playout.util.options import whole

if TYPE_CHECKING:
    import pandas as pd

import copy
import difflib
import time

from playout.parallel import run
from playout.problems.members import FOREIGN, defined_members
from playout.problems.model import Model
from playout.runtime.faults import explain, place_of
from playout.runtime.fingerprint import fingerprint
from playout.runtime.interpreter import brief
from playout.runtime.members import MEMBERS
from playout.runtime.random import MODEL, POLICY, Random

ROUTES = {
    "compiled": "compiled",
    "table": "from its table",
    "interpreted": "in the interpreter",
    "gymnasium": "by stepping the Gymnasium environment",
}


class Fit(NamedTuple):
    """Whether a method can take the problem (None: the check could not tell), and a remark on that."""

    works: bool | None
    note: str = ""


@dataclass(repr=False)
class Checkup(Result):
    """What `po.check` found. `n_states` is None if the states could not all be listed."""

    route: str
    n_states: int | None
    n_actions: int
    warnings: list[str]
    methods: dict[str, Fit]
    facts: dict[str, str]
    options: Mapping[str, Any]

    exported = ("route", "n_states", "n_actions", "warnings", "methods")

    def summary(self) -> Summary:
        words = {True: "yes", False: "no", None: "perhaps"}
        methods = {
            name: ": ".join(filter(None, [words[f.works], f.note])) for name, f in self.methods.items()
        }
        count = len(self.warnings)
        verdict = f"{count} warning{'s' * (count > 1)}" if count else "no mistakes found"
        notes = [f"Warning: {warning}" for warning in self.warnings]
        return Summary(f"{self.options['problem']}: {verdict}", self.facts | methods, notes=notes)

    def to_frame(self) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame(
            [(name, *fit) for name, fit in self.methods.items()], columns=["method", *Fit._fields]
        )


def check(problem: Any, *, max_states: int = 300_000, seed: int | None = 0) -> Checkup:
    """Play the problem at random and list up to `max_states` of its states, looking for mistakes.

    A fault is raised, with the line at fault. What is only suspicious goes in the result's `warnings`.
    """
    task, seed, max_states = prepare(problem), settle_seed(seed), whole("max_states", max_states)
    seen = play(task, seed)
    warnings = list(look(task, seen, seed))
    table, exact = _listed(task, max(1, max_states // 100) if task.is_python else max_states)
    warnings += _oddities(task, seen, table)
    ended = f"{seen.done.sum():,} of {seen.episodes:,} episodes ended"
    low, high = seen.rewards.min() + 0, seen.rewards.max() + 0  # Adding 0 drops the sign of -0.
    facts = {
        "objective": str(task.objective) + ", for two players" * task.is_game,
        "runs": ROUTES[task.route],
        "states": f"{table.n_states:,}, such as " if table else "such as ",
        "actions": f"{len(task.actions):,}: {task.actions}",
        "random play": f"{len(seen.done):,} steps; {ended}; rewards {low:g} to {high:g}",
    }
    facts["states"] += " ".join(repr(task.codec.decode(seen.keys[-1])).split())[:120]
    options = task.settings() | {"max_states": max_states, "seed": seed}
    methods = {"solve": exact} | _sampling_methods(task, seen, table)
    return Checkup(
        task.route, table.n_states if table else None, len(task.actions), warnings, methods, facts, options
    )


def _listed(task: Task, max_states: int) -> tuple[Table | None, Fit]:
    """The exact table if it is small enough, and whether `solve` works."""
    table, objective = None, task.objective
    try:
        table = tabulate(task, max_states=max_states)
        if objective.discount == 1 and not objective.horizon:  # The others always have an answer.
            solve(table)
    except ModelError:
        raise
    except PlayoutError as error:
        reason = str(error).partition("\n")[0]
        if isinstance(error, TooLargeError) and "states are reachable" in reason:
            return None, Fit(None, f"more than {max_states:,} states, where the check stopped counting")
        return table, Fit(False, reason)
    return table, Fit(True)


def _oddities(task: Task, seen: Play, table: Table | None) -> Iterator[str]:
    """What seems amiss: for certain if there is a table, or else as far as random play shows."""
    objective, allowed = task.objective, seen.ever_allowed.copy()
    pays, ends, where = seen.rewards.any(), seen.done.any(), f" in {len(seen.done):,} random steps"
    if table is not None:
        exact, where = table.transitions, ""
        pays, ends, allowed[exact.action] = pays or exact.reward.any(), exact.ending.any(), True
    if not pays:
        yield f"Every reward is 0{where}, so there is nothing to learn from."
    if not ends and objective.discount == 1 and not (objective.horizon or objective.average):
        yield f"No episode ends{where}, so the total reward may be endless. Set discount, horizon or average."
    if not allowed.all():
        never = [repr(task.actions[action]) for action in np.flatnonzero(~allowed).tolist()]
        yield f"These actions are never allowed{where}: {', '.join(never[:8])}{', ...' * (len(never) > 8)}."
    if objective.horizon and objective.time_limit and objective.time_limit < objective.horizon:
        yield f"The time limit, {objective.time_limit:,}, cuts simulated episodes before the horizon."


def _sampling_methods(task: Task, seen: Play, table: Table | None) -> dict[str, Fit]:
    objective = task.objective
    endless = not (seen.done.any() or (table is not None and table.transitions.ending.any()))
    tabular, deep = Fit(True), _attempt(features_of, task)
    if task.is_game:
        tabular = deep = Fit(False, "it is for one player; use solve or MCTS")
    elif table is None and _is_continuous(task, seen):
        tabular = Fit(False, "the states are continuous; use DQN")
    monte_carlo, evaluate = tabular, Fit(True)
    if tabular.works and objective.average:
        monte_carlo = Fit(False, "an average has no returns that end; use QLearning")
    elif endless and objective.discount == 1 and not (objective.step_limit or objective.average):
        evaluate = Fit(None, "only for a policy whose episodes end")
        monte_carlo = evaluate if tabular.works else tabular
    return {
        "evaluate": evaluate,
        "MonteCarlo": monte_carlo,
        "TD, QLearning, Sarsa": tabular,
        "DQN": deep,
        "MCTS": _planning(task),
    }


def _planning(task: Task) -> Fit:
    if task.can_set_state:
        return Fit(True)
    from playout.problems.gym.copies import copyable

    return _attempt(copyable, task)


def _attempt(prepare_method: Callable[[Task], Any], task: Task) -> Fit:
    """Whether a method's own preparation accepts the task."""
    try:
        prepare_method(task)
    except PlayoutError as refusal:
        return Fit(False, str(refusal).partition("\n")[0])
    return Fit(True)


def _is_continuous(task: Task, seen: Play) -> bool:
    """Whether a field holds long fractions that hardly ever recur."""
    keys = seen.keys[: max(2, 100_000 // task.codec.width)]
    columns = (column for column in task.codec.columns(keys).values() if column.dtype.kind == "f")
    return any(len(np.unique(column[column != column.round(3)])) > len(column) / 2 for column in columns)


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
