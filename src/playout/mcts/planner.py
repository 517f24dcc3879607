"""`po.MCTS`: a policy that plans."""

from __future__ import annotations

import dataclasses
import functools
import threading
from typing import TYPE_CHECKING, Any

import numpy as np

from playout.errors import ModelError, PlayoutError
from playout.mcts.actor import compiled_actor, python_actor
from playout.mcts.root_parallel import BoundSettings, RootParallelSearch
from playout.mcts.settings import MEMORY, Settings
from playout.mcts.terminal_states import ModelEndings, ends_game, table_endings
from playout.policies.policy import Policy
from playout.problems import load
from playout.problems.task import Task
from playout.runtime.cache import digest
from playout.runtime.interpreter import brief
from playout.runtime.random import settle_seed
from playout.util.options import whole

if TYPE_CHECKING:
    from playout.mcts.result import Search
    from playout.runtime.simulator import Actor, Simulator


class MCTS(Policy):
    """Monte Carlo tree search in `problem`, from each state that it is asked about.

    A search stops at the first of `simulations`, `seconds` and `tolerance` that is reached; with none of them,
    after 10,000 simulations (1,000 where each step runs in Python).

    - `exploration`: c in Q + c sqrt(log N / n). By default it follows the scale of the returns.
    - `rollout`: any policy, for the steps beyond the tree. By default a random one.
    - `leaf_value`: a function of the state, a dict, or a result's `values` or `q`, for the player to move. It
      takes the rollout's place, or follows it if `rollout` or `rollout_depth` is given.
    - `max_depth`, `rollout_depth`: the most steps that a simulation takes in the tree, and then beyond it.
    - `threads`: how many trees share each search.
    - `max_memory`: the bytes at which the trees stop growing.
    """

    name = "MCTS"
    has_memory = True

    def __init__(
        self,
        problem: Any,
        simulations: int | None = None,
        *,
        seconds: float | None = None,
        tolerance: float | None = None,
        exploration: float | None = None,
        rollout: Any = None,
        leaf_value: Any = None,
        max_depth: int | None = None,
        rollout_depth: int | None = None,
        threads: int = 1,
        max_memory: int = MEMORY,
        seed: int | None = None,
    ) -> None:
        self.settings = Settings(
            *(simulations, seconds, tolerance, exploration, rollout, leaf_value),
            *(max_depth, rollout_depth, threads, max_memory),
        )
        self.seed = settle_seed(seed)
        self._salt = 0 if seed is None else self.seed  # Unseeded, it leaves a scorer's seed to fix the score.
        self._prepare(load.prepare(problem))

    def _prepare(self, task: Task) -> None:
        self.problem, self._recipe = task.problem, BoundSettings(task, self.settings)
        self.task = self._host = self._recipe.task
        self.is_python, self.cost = self._recipe.is_python, self.settings.cost(task)
        self.actions, self.uses_step = task.actions, task.objective.horizon is not None
        self._lock = threading.RLock()
        crew = RootParallelSearch(self._recipe, self.seed)
        if self._recipe.limits.is_guess and task.can_set_state:
            self._recipe.limits = crew.measure_limits()
        crew.warm_up()
        self._crew: RootParallelSearch | None = crew

    def __getstate__(self) -> tuple[Any, ...]:
        settings = self.settings
        if isinstance(settings.rollout, Policy):
            settings = dataclasses.replace(settings, rollout=settings.rollout.portable())
        return self.problem, settings, self.seed, self._salt

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        problem, self.settings, self.seed, self._salt = state
        self._prepare(load.prepare(problem))

    def search(self, state: Any, step: int = 0, *, action_masks: Any = None) -> Search:
        """Plan from `state`, which under a horizon is that of `step` (from 0).

        On a Gymnasium environment that is planned in by copying, `state` is its latest observation, and
        `action_masks` the mask that came in its `info`, if one did.
        """
        if action_masks is not None and self.task.can_set_state:
            raise PlayoutError(f"action_masks is for Gymnasium: {self.task.name} knows its allowed actions.")
        step = whole("step", step, 0)
        if step >= (horizon := self.task.objective.horizon or step + 1):
            raise PlayoutError(f"Step {step} is past the horizon: the last is {horizon - 1}.")
        return self._search(state, step, getattr(self.problem, "env", None), action_masks)

    def search_in(self, sim: Simulator, task: Task, step: int) -> Search:
        """Plan from where a simulator of `task` stands."""
        env, mask = (None, None) if self.task.can_set_state else (sim.driver.env, sim.driver.mask)
        return self._search(task.codec.decode(sim.state), step, env, mask)

    def _search(self, state: Any, step: int, env: Any, mask: Any) -> Search:
        with self._lock:
            crew = self._crew or RootParallelSearch(self._recipe, self.seed)
            words, sim = crew.encode(state), crew.workers[0].searcher.sim
            if crew.copies:
                crew.copies.follow(env, words, mask)
                if crew.recipe.limits.is_guess:
                    crew.measure_limits()
                    crew.copies.follow(env, words, mask)  # Its copies are to follow this planner's seed.
            else:
                self._refuse_finished(state, words, sim)
            self._crew = None  # A fault or Ctrl-C leaves a tree half updated, and perhaps a thread in it.
            found = crew.search(state, words, step, self.options)
            if self.task.is_game:
                last, crew.last = crew.last, (crew.task.codec.decode(words), found.action)
                if last and not found.reused and ends_game(crew.task, sim, *last, state):
                    raise _finished(state)
            self._crew = crew
        return found

    def reset(self) -> None:
        """Free the tree and go back to the seed, as if newly made."""
        with self._lock:
            self._crew = None

    def _refuse_finished(self, state: Any, words: np.ndarray, sim: Simulator) -> None:
        if self._endings is not None and self._endings[words[0]]:
            raise _finished(state)
        sim.state[:] = words
        if sim.has_mask and not any(map(sim.allowed, range(sim.n_actions))):
            raise ModelError(
                f"No action is allowed in state {brief(state)}, so there is nothing to plan: is it finished?"
            )
        if self.task.table is None and self._model_endings.includes(state):
            raise _finished(state)

    @functools.cached_property
    def _model_endings(self) -> ModelEndings:
        return ModelEndings(self.task)

    @functools.cached_property
    def _endings(self) -> np.ndarray | None:
        return None if self.task.table is None else table_endings(self.task.table)

    @functools.cached_property
    def options(self) -> dict[str, Any]:
        """The problem, the options and the seed, as plain values."""
        options = vars(self.settings) | {"seed": self.seed}
        for name in "rollout", "leaf_value":
            if options[name] is not None and not isinstance(options[name], str):
                options[name] = getattr(options[name], "__name__", type(options[name]).__name__)
        return self.task.settings() | options

    @property
    def fingerprint(self) -> str:
        recipe = self._recipe
        parts = recipe.rollout.fingerprint, recipe.leaf and recipe.leaf.fingerprint
        return digest(self.task.fingerprint, self.options | {"seed": self._salt}, parts)

    def __call__(self, state: Any, step: int = 0) -> Any:
        return self.search(state, step).action

    def weights(self, state: Any, step: int) -> np.ndarray:
        return 1.0 * (np.arange(len(self.actions)) == self.actions.index(self(state, step)))

    def weights_within(self, state: Any, step: int, mask: np.ndarray) -> np.ndarray:
        found = self.search(state, step, action_masks=None if self.task.can_set_state else mask)
        # The others' visits are mostly the floor, so say little.
        tried = sorted(
            (action for action in found.q if found.visits[action]), key=found.q.__getitem__, reverse=True
        )
        ranked = [index for index in map(self.actions.index, [found.action, *tried, *found.q]) if mask[index]]
        if not ranked:
            raise PlayoutError(f"action_masks leaves none of the actions that are allowed in {brief(state)}.")
        return 1.0 * (np.arange(len(mask)) == ranked[0])

    def bind(self, task: Task) -> MCTS:
        """A planner that acts in `task`. It still plans in its own problem, which may be only a model of it."""
        if not self.task.can_set_state and task.can_set_state:
            raise PlayoutError(
                f"The planner copies a running {self.task.name}, and {task.name} is not one. "
                "Give po.MCTS the same problem."
            )
        bound = object.__new__(type(self))
        vars(bound).update(vars(self), _host=task, _crew=None, _lock=threading.RLock())
        bound.actions = task.actions
        bound.is_python = self._recipe.is_python or not bound._acts_compiled
        return bound

    def actor(self, sim: Simulator, with_probabilities: bool = False) -> Actor:
        crew, host = RootParallelSearch(self._recipe, self._salt), self._host
        if self._acts_compiled:
            return compiled_actor(sim, crew.workers[0], self._salt)
        own = self.bind(host)

        def forget(number: int) -> None:
            crew.forget(self._salt, number)
            own._crew = crew

        return python_actor(
            sim, forget, lambda step: host.actions.index(own.search_in(sim, host, step).action)
        )

    @property
    def _acts_compiled(self) -> bool:
        """Whether one thread can plan straight from the words of the host's simulator."""
        own, host = self.task, self._host
        if self._recipe.threads > 1 or host.is_python or own.actions.labels != host.actions.labels:
            return False
        if own is host or (own.route == host.route == "table" and own.fingerprint == host.fingerprint):
            return True
        keys = np.empty((0, host.codec.width), np.int64)
        return own.codec.adopt(host.codec, keys)[0] is keys

    def __repr__(self) -> str:
        defaults = {"threads": 1, "max_memory": MEMORY}
        chosen = [name for name, value in vars(self.settings).items() if value is not None]
        shown = [
            f"{name}={self.options[name]}" for name in chosen if self.options[name] != defaults.get(name)
        ]
        return f"MCTS({', '.join([self.task.name, *shown])})"


def _finished(state: Any) -> PlayoutError:
    return PlayoutError(f"The episode is finished in state {brief(state)}, so there is nothing to plan.")
