"""`po.check`: whether a problem is sound, and which methods suit it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from playout.dp.solve import solve
from playout.dp.tabulate import tabulate
from playout.errors import ModelError, PlayoutError, TooManyStatesError
from playout.experiments import registry
from playout.experiments.registry import Fit, Survey
from playout.problems.load import prepare
from playout.problems.tables.table import Table
from playout.problems.task import Task
from playout.results import Result, Summary
from playout.runtime.random import settle_seed
from playout.util.options import whole

if TYPE_CHECKING:
    import pandas as pd

    from playout.typing import ProblemLike

import copy
import difflib
import time

from playout.parallel import run
from playout.problems.members import FOREIGN, defined_members
from playout.problems.model import Model
from playout.runtime.faults import explain, place_of
from playout.runtime.fingerprint import fingerprint
from playout.runtime.interpreter import brief
from playout.runtime.members import FEATURES, MEMBERS, POINTERS
from playout.runtime.random import MODEL, POLICY, Random

# Random play stops at whichever of these it reaches first.
MAX_STEPS = 20_000
MAX_SECONDS = 3.0
MAX_STORED_INTEGERS = 1 << 24

ROUTES = {
    "compiled": "compiled",
    "table": "from its table",
    "interpreted": "in the interpreter",
    "gymnasium": "by stepping the Gymnasium environment",
}


@dataclass(repr=False)
class Checkup(Result):
    """What `po.check` found.

    Attributes
    ----------
    route : {"compiled", "table", "interpreted", "gymnasium"}
        How the problem is simulated.
    n_states : int or None
        The number of reachable states, or None if they could not all be listed.
    n_actions : int
        The number of actions.
    warnings : list of str
        What looks like a mistake, but may be meant.
    methods : dict
        For "solve", "evaluate" and each method's class name, a pair `(works, note)`. `works` is None if the check could
        not tell.
    facts : dict
        The lines that describe the problem in the printout.
    options : dict
        What is needed to repeat the call.
    """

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
            name: ": ".join(filter(None, [words[works], note]))
            for name, (works, note) in self.methods.items()
        }
        count = len(self.warnings)
        verdict = {0: "no mistakes found", 1: "1 warning"}.get(count, f"{count} warnings")
        notes = [f"Warning: {warning}" for warning in self.warnings]
        return Summary(f"{self.options['problem']}: {verdict}", self.facts | methods, notes=notes)

    def to_frame(self) -> pd.DataFrame:
        """A row for each method, with the columns `method`, `works` and `note`."""
        import pandas as pd

        return pd.DataFrame(
            [(name, *fit) for name, fit in self.methods.items()], columns=["method", *Fit._fields]
        )


def check(problem: ProblemLike, *, max_states: int = 300_000, seed: int | None = 0) -> Checkup:
    """Look for modelling mistakes in a problem, and say which methods can take it.

    It plays the problem at random for up to 20,000 steps, and tries to list its states.

    Parameters
    ----------
    problem : ProblemLike
        The problem to check.
    max_states : int, default 300_000
        The most states to list. For a problem that is not compiled, a hundredth of that.
    seed : int or None, default 0
        Fixes the random play.

    Returns
    -------
    Checkup
        Its `warnings` hold what is only suspicious, and its `methods` say what suits the problem.

    Raises
    ------
    ModelError
        If the problem has a fault. The message shows the line.

    Examples
    --------
    >>> import playout as po
    >>> checkup = po.check("gambler")
    >>> checkup.n_states, checkup.warnings, checkup.methods["solve"].works
    (99, [], True)
    """
    task = prepare(problem)
    seed = settle_seed(seed)
    max_states = whole("max_states", max_states)
    seen = play(task, seed)
    warnings = list(_mistakes(task, seen, seed))
    table, exact = _try_exact(task, max(1, max_states // 100) if task.is_python else max_states)
    warnings += _suspicious_signs(task, seen, table)
    ended = f"{seen.done.sum():,} of {seen.episodes:,} episodes ended"
    paid = task.objective.convert(seen.rewards)
    low, high = paid.min() + 0, paid.max() + 0  # Adding 0 drops the sign of -0.
    example = " ".join(repr(task.codec.decode(seen.keys[-1])).split())[:120]
    facts = {
        "objective": f"{task.objective}, for two players" if task.is_game else str(task.objective),
        "runs": ROUTES[task.route],
        "states": f"{table.n_states:,}, such as {example}" if table else f"such as {example}",
        "actions": f"{len(task.actions):,}: {task.actions}",
        "random play": f"{len(seen.done):,} steps; {ended}; {task.objective.noun}s {low:g} to {high:g}",
    }
    options = task.settings() | {"max_states": max_states, "seed": seed}
    methods = {"solve": exact} | _sampling_methods(task, seen, table)
    return Checkup(
        task.route, table.n_states if table else None, len(task.actions), warnings, methods, facts, options
    )


def _try_exact(task: Task, max_states: int) -> tuple[Table | None, Fit]:
    """The exact table if it is small enough, and whether `solve` works."""
    table = None
    objective = task.objective
    try:
        table = tabulate(task, max_states=max_states)
        if objective.discount == 1 and not objective.horizon:  # The others always have an answer.
            solve(table)
    except ModelError:
        raise
    except TooManyStatesError:
        instead = "" if task.is_game else "; if there are too many, use FittedPolicyIteration"
        return None, Fit(None, f"more than {max_states:,} states, where the check stopped counting{instead}")
    except PlayoutError as error:
        return table, Fit(False, str(error).partition("\n")[0])
    return table, Fit(True)


def _suspicious_signs(task: Task, seen: Play, table: Table | None) -> Iterator[str]:
    """What seems amiss: for certain if there is a table, or else as far as random play shows."""
    objective = task.objective
    allowed = seen.ever_allowed.copy()
    pays = seen.rewards.any()
    where = f" in {len(seen.done):,} random steps"
    if table is not None:
        allowed[table.transitions.action] = True
        pays = pays or table.transitions.reward.any()
        where = ""
    ends = _can_terminate(seen, table)
    if not pays:
        yield f"Every {objective.noun} is 0{where}, so there is nothing to learn from."
    if not ends and objective.discount == 1 and not (objective.horizon or objective.average):
        yield f"No episode ends{where}, so the total {objective.noun} may be endless. Set discount, horizon or average."
    if not allowed.all():
        never = [repr(task.actions[action]) for action in np.flatnonzero(~allowed).tolist()]
        shown = never if len(never) <= 8 else [*never[:8], "..."]
        yield f"These actions are never allowed{where}: {', '.join(shown)}."
    if objective.horizon and objective.time_limit and objective.time_limit < objective.horizon:
        yield f"The time limit, {objective.time_limit:,}, cuts simulated episodes before the horizon."


def _can_terminate(seen: Play, table: Table | None) -> bool:
    return bool(seen.done.any() or (table is not None and table.transitions.ending.any()))


def _sampling_methods(task: Task, seen: Play, table: Table | None) -> dict[str, Fit]:
    """The fit of `evaluate`, and of each registered method."""
    objective = task.objective
    needs_an_end = objective.discount == 1 and not (objective.step_limit or objective.average)
    survey = Survey(
        task,
        is_continuous=table is None and task.continuous_field(seen.keys) is not None,
        may_never_end=needs_an_end and not _can_terminate(seen, table),
    )
    fits = {"evaluate": registry.ONLY_IF_EPISODES_END if survey.may_never_end else Fit(True)}
    return fits | {method.class_name: method.fit_for(survey) for method in registry.METHODS}


class Play(NamedTuple):
    """Steps under the random policy: the encoded state before each, and what came of it."""

    keys: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    done: np.ndarray
    episodes: int
    ever_allowed: np.ndarray
    step_numbers: np.ndarray


def play(task: Task, seed: int, steps: int = MAX_STEPS) -> Play:
    """Take up to `steps` random allowed actions. Any fault in the problem is raised."""
    sim = task.simulator()
    chooser = Random(seed, POLICY)
    deadline = time.monotonic() + MAX_SECONDS
    steps = max(2, min(steps, MAX_STORED_INTEGERS // task.codec.width))

    def walk() -> Play:
        taken: list[tuple[np.ndarray, int, float, bool, int]] = []
        ever_allowed = np.zeros(len(task.actions), bool)
        episodes = 0
        step = 0
        sim.rng.restart(seed, MODEL, 0)
        while len(taken) < steps and not (taken and time.monotonic() > deadline):
            if step == 0:
                sim.start()
                episodes += 1
            sim.player()  # Called for its faults.
            choices = sim.choices[: sim.list_allowed()]
            ever_allowed[choices] = True
            action = int(choices[chooser.below(len(choices))])
            state = sim.state.copy()
            reward, done = sim.step(action)
            taken.append((state, action, reward, done, step))
            step += 1
            if step == task.objective.horizon and not done:
                sim.terminal_value()  # Called for its faults.
            if done or sim.truncated or step == task.objective.step_limit:
                step = 0
        keys, actions, rewards, dones, step_numbers = map(np.array, zip(*taken))
        return Play(keys, actions, rewards, dones, episodes, ever_allowed, step_numbers)

    return run(walk, here=task.is_python)


def _mistakes(task: Task, seen: Play, seed: int) -> Iterator[str]:
    """Raise what makes answers wrong, and yield what only looks like a mistake."""
    if isinstance(task.problem, Model):
        _check_markov_property(task, seen, seed)
        _check_features(task, seen)
        yield from _misnamed_members(task.problem)
    elif task.route == "gymnasium":
        yield from _environment_mistakes(task, seen, seed)
    sample = seen.keys[: 2000 if task.codec.width < 100 else 2]
    for name, column in task.codec.columns(sample).items():
        if column.dtype.kind == "f" and not np.isfinite(column).all():
            yield f"The state's {name} is sometimes {column[~np.isfinite(column)][0]}."


def _check_markov_property(task: Task, seen: Play, seed: int) -> None:
    """Every method assumes that the state, the action and `rng` fix the outcome of a step."""
    model = copy.copy(task.problem)
    takes_step = POINTERS["step"].takes_step(model)
    for encoded, action, step in zip(seen.keys[:200], seen.actions, seen.step_numbers.tolist()):
        named = {"step": step} if takes_step else {}
        outcomes = []
        for _ in range(2):
            state = task.codec.decode(encoded)
            label = task.actions[action]
            try:
                outcomes.append(model.step(state, label, Random(seed), **named))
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
    takes_step = FEATURES.takes_step(task.problem)
    for state, step in zip(map(task.codec.decode, seen.keys[:200]), seen.step_numbers.tolist()):
        try:
            numbers = np.asarray(features(state, step=step) if takes_step else features(state), np.float32)
        except Exception as error:
            raise explain(error, features, f"In state {brief(state)}.") from error
        shapes.add(numbers.shape)
        if len(shapes) > 1 or not np.isfinite(numbers).all():
            message = (
                f"features must be finite and keep one shape, but state {brief(state)} has {brief(numbers)}."
            )
            raise ModelError(place_of(features).say(message))


def _misnamed_members(model: Model) -> Iterator[str]:
    """Members that the model's own code never reads, under a name close to one that playout would read."""
    defined = {name: member for name, member in defined_members(model).items() if not name.startswith("__")}
    read = {name for member in defined.values() for name in _names(getattr(member, "fget", member))}
    meanings = {
        name: foreign.replaced_by[0] for foreign in FOREIGN for name in foreign.names if foreign.replaced_by
    }
    meanings |= {name: name for name in MEMBERS}
    for name in sorted(defined.keys() - read - meanings.keys()):
        for close in difflib.get_close_matches(name, meanings, 1, 0.85):
            if meanings[close] not in defined:
                yield f"Nothing reads {type(model).__name__}.{name}. Did you mean {meanings[close]}?"


def _names(function: Any) -> tuple[str, ...]:
    return getattr(getattr(function, "__code__", None), "co_names", ())


def _environment_mistakes(task: Task, seen: Play, seed: int) -> Iterator[str]:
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
