"""`po.MCTS`: a policy that plans."""

from __future__ import annotations

import dataclasses
import functools
import threading
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from playout.errors import ModelError, PlayoutError
from playout.mcts.actor import compiled_actor, python_actor
from playout.mcts.root_parallel import RootParallelSearch
from playout.mcts.settings import DEFAULT_MEMORY, BoundSettings, Settings
from playout.mcts.terminal_states import TerminalStates, ends_game, terminal_in_table
from playout.policies.policy import Policy
from playout.problems import load
from playout.problems.task import Task
from playout.runtime.cache import digest
from playout.runtime.interpreter import brief
from playout.runtime.random import settle_seed
from playout.util.options import whole

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from playout.mcts.result import Search
    from playout.policies.values import Values
    from playout.runtime.simulator import Actor, Simulator
    from playout.typing import PolicyLike, ProblemLike
    from playout.util.files import PathLike


class ActionValues(Protocol):
    """A result's `q` that is not a table, such as a network's. It is read as `q[state, action]`."""

    def __getitem__(self, key: Any, /) -> Any: ...


class MCTS(Policy):
    """A policy that chooses each action by Monte Carlo tree search (UCT; Sutton & Barto, section 8.11).

    A search stops at the first of `simulations`, `seconds` and `tolerance` that is reached. With none of them, it
    stops after 10,000 simulations, or 1,000 where each step runs in Python. The subtree under the state that is
    asked about next is kept. Where steps draw nothing it also proves exact values, and a proof ends a search that has
    `seconds` or `tolerance`.

    Parameters
    ----------
    problem : ProblemLike
        The problem to plan in. It may have chance, and one player or two.
    simulations : int, optional
        The most simulations in one search.
    seconds : float, optional
        The most time for one search. Compiling does not count, and a simulation is never interrupted.
    tolerance : float, optional
        Stop when each root action's q has moved by at most this since there were half as many simulations, and
        twice its standard error is at most this.
    exploration : float, optional
        The c in Q + c sqrt(log N / n). By default it follows the scale of the returns in each state.
    rollout : PolicyLike, optional
        The policy for the steps beyond the tree. By default it is uniformly random.
    leaf_value : callable, mapping, numpy.ndarray, or a result's `values` or `q`, optional
        A state's value for the player to move. It takes the rollout's place, or follows the rollout if `rollout`
        or `rollout_depth` is given.
    guide : Policy or path, optional
        The policy that `SelfPlay` learned, or its file. Its priors steer the search (PUCT), and its values take the
        place of rollouts. `exploration` is then the c in Q + c P sqrt(N) / (1 + n).
    max_depth : int, optional
        The most steps that a simulation takes in the tree.
    rollout_depth : int, optional
        The most steps that a simulation takes beyond the tree. By default it goes on until the episode ends or
        the rest is negligible.
    threads : int, default 1
        How many threads share each search, each with a tree of its own. Code that runs in Python gets one.
    max_memory : int, default 1 GiB
        The bytes at which the trees stop growing, or a third of the free memory if that is less. The search goes on.
    seed : int, optional
        With a number of simulations, it fixes the results of a sequence of searches. By default it is fresh.

    Attributes
    ----------
    problem : object
        The problem that it plans in.
    seed : int
        The seed in use.

    Raises
    ------
    PlayoutError
        If an option is out of its range, or the problem is an environment that cannot be copied faithfully.
    TooLargeError
        If `simulations` is over 4,000,000,000 or `threads` is over 1,024.

    See Also
    --------
    Search : What one search finds.
    solve : The exact answer, for a problem whose states can be listed.

    Examples
    --------
    >>> import playout as po
    >>> planner = po.MCTS("gamble", simulations=5_000, seed=0)
    >>> planner(0)
    'safe'
    """

    name = "MCTS"
    has_memory = True

    def __init__(
        self,
        problem: ProblemLike,
        simulations: int | None = None,
        *,
        seconds: float | None = None,
        tolerance: float | None = None,
        exploration: float | None = None,
        rollout: PolicyLike | None = None,
        leaf_value: Callable[..., float]
        | Mapping[Any, float]
        | np.ndarray
        | Values
        | ActionValues
        | None = None,
        guide: Policy | PathLike | None = None,
        max_depth: int | None = None,
        rollout_depth: int | None = None,
        threads: int = 1,
        max_memory: int = DEFAULT_MEMORY,
        seed: int | None = None,
    ) -> None:
        self.settings = Settings(
            simulations=simulations,
            seconds=seconds,
            tolerance=tolerance,
            exploration=exploration,
            rollout=rollout,
            leaf_value=leaf_value,
            max_depth=max_depth,
            rollout_depth=rollout_depth,
            threads=threads,
            max_memory=max_memory,
            guide=guide,
        )
        self.seed = settle_seed(seed)
        # An unseeded planner leaves the seed of an evaluation to fix its score.
        self._acting_seed = 0 if seed is None else self.seed
        self._prepare(load.prepare(problem))

    def _prepare(self, task: Task) -> None:
        self.problem = task.problem
        self._bound_settings = BoundSettings(task, self.settings)
        self.task = self._bound_settings.task
        self._host = self.task  # The task that it acts in.
        self.is_python = self._bound_settings.is_python
        self.cost = self.settings.cost(task)
        self.actions = task.actions
        self.uses_step = task.objective.horizon is not None
        self._lock = threading.RLock()
        root_search = RootParallelSearch(self._bound_settings, self.seed)
        if self._bound_settings.limits.is_provisional and task.can_set_state:
            self._bound_settings.limits = root_search.measure_limits()
        root_search.warm_up()
        self._root_search: RootParallelSearch | None = root_search

    def __getstate__(self) -> tuple[Any, ...]:
        settings = self.settings
        if isinstance(settings.rollout, Policy):
            settings = dataclasses.replace(settings, rollout=settings.rollout.portable())
        settings = dataclasses.replace(settings, guide=self._bound_settings.guide)
        return self.problem, settings, self.seed, self._acting_seed

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        problem, self.settings, self.seed, self._acting_seed = state
        self._prepare(load.prepare(problem))

    def search(self, state: Any, step: int = 0, *, action_masks: ArrayLike | None = None) -> Search:
        """Search from a state, and return all that was found.

        Parameters
        ----------
        state : object
            The state to plan from. For a Gymnasium environment that is planned in by copying, it is the
            environment's latest observation.
        step : int, default 0
            The step that the state is at, counted from 0. It matters only under a horizon.
        action_masks : array_like of bool, optional
            For such an environment, the mask that came in its `info`, if one did.

        Returns
        -------
        Search
            The chosen action, with each action's visits, q and standard error.

        Raises
        ------
        PlayoutError
            If the state is not one of the problem's, the episode is finished in it, or `step` is past the horizon.
        ModelError
            If the state allows no action, or the model fails in a simulation.

        Examples
        --------
        >>> import playout as po
        >>> found = po.MCTS("gamble", simulations=5_000, seed=0).search(0)
        >>> found.action, found.q["safe"], found.stopped_by
        ('safe', 0.5, 'simulations')
        """
        if action_masks is not None and self.task.can_set_state:
            raise PlayoutError(f"action_masks is for Gymnasium: {self.task.name} knows its allowed actions.")
        step = whole("step", step, 0)
        horizon = self.task.objective.horizon
        if horizon and step >= horizon:
            raise PlayoutError(f"Step {step} is past the horizon: the last is {horizon - 1}.")
        return self._search(state, step, getattr(self.problem, "env", None), action_masks)

    def search_in(self, sim: Simulator, task: Task, step: int) -> Search:
        """Plan from where a simulator of `task` stands."""
        env, mask = (None, None) if self.task.can_set_state else (sim.driver.env, sim.driver.mask)
        return self._search(task.codec.decode(sim.state), step, env, mask)

    def _search(self, state: Any, step: int, env: Any, mask: Any) -> Search:
        with self._lock:
            root_search = self._root_search or RootParallelSearch(self._bound_settings, self.seed)
            encoded = root_search.encode(state)
            sim = root_search.workers[0].searcher.sim
            if root_search.copies:
                root_search.copies.follow(env, encoded, mask)
                if root_search.bound.limits.is_provisional:
                    root_search.measure_limits()
                    root_search.copies.follow(
                        env, encoded, mask
                    )  # Its copies are to follow this planner's seed.
            else:
                sim.step_number = step
                self._refuse_finished(state, encoded, sim)
            self._root_search = (
                None  # A fault or Ctrl-C leaves a tree half updated, and perhaps a thread in it.
            )
            found = root_search.search(state, encoded, step, self.options)
            if self.task.is_game:
                last = root_search.last_move
                root_search.last_move = (root_search.task.codec.decode(encoded), found.action)
                if last and not found.reused and ends_game(root_search.task, sim, *last, state):
                    raise _finished(state)
            self._root_search = root_search
        return found

    def reset(self) -> None:
        """Free the tree and go back to the seed, as if newly made.

        Examples
        --------
        >>> import playout as po
        >>> planner = po.MCTS("gamble", simulations=100, seed=0)
        >>> planner.search(0).reused, planner.search(0).reused
        (0, 100)
        >>> planner.reset()
        >>> planner.search(0).reused
        0
        """
        with self._lock:
            self._root_search = None

    def _refuse_finished(self, state: Any, encoded: np.ndarray, sim: Simulator) -> None:
        if self._terminal_in_table is not None and self._terminal_in_table[encoded[0]]:
            raise _finished(state)
        sim.state[:] = encoded
        if sim.has_mask and not any(map(sim.allowed, range(sim.n_actions))):
            raise ModelError(
                f"No action is allowed in state {brief(state)}, so there is nothing to plan: is it finished?"
            )
        if self.task.table is None and self._terminal_in_model.includes(state):
            raise _finished(state)

    @functools.cached_property
    def _terminal_in_model(self) -> TerminalStates:
        return TerminalStates(self.task)

    @functools.cached_property
    def _terminal_in_table(self) -> np.ndarray | None:
        return None if self.task.table is None else terminal_in_table(self.task.table)

    @functools.cached_property
    def options(self) -> dict[str, Any]:
        """The problem, the options and the seed, as plain values."""
        options = vars(self.settings) | {"seed": self.seed}
        if options["guide"] is None:  # Fingerprints from before there were guides must still match.
            del options["guide"]
        for name in "rollout", "leaf_value", "guide":
            if options.get(name) is not None and not isinstance(options[name], str):
                options[name] = getattr(options[name], "__name__", type(options[name]).__name__)
        return self.task.settings() | options

    @property
    def fingerprint(self) -> str:
        leaf = self._bound_settings.leaf or self._bound_settings.guide
        return self._digest(
            self.task.fingerprint,
            self._bound_settings.rollout.fingerprint,
            leaf.fingerprint if leaf else None,
        )

    def _digest(self, problem: str, rollout: str, leaf_value: str | None) -> str:
        """The fingerprint, given those of its parts. Comparison folders store it, so its form must not change."""
        return digest(problem, self.options | {"seed": self._acting_seed}, (rollout, leaf_value))

    def __call__(self, state: Any, step: int = 0) -> Any:
        """Search from a state, and return only the action.

        Parameters
        ----------
        state : object
            The state to plan from.
        step : int, default 0
            The step that the state is at, counted from 0. It matters only under a horizon.

        Returns
        -------
        object
            The action that the search chooses.

        Raises
        ------
        PlayoutError
            In the cases that `search` lists.

        Examples
        --------
        >>> import playout as po
        >>> po.MCTS("gamble", simulations=5_000, seed=0)(0)
        'safe'
        """
        return self.search(state, step).action

    def weights(self, state: Any, step: int) -> np.ndarray:
        return 1.0 * (np.arange(len(self.actions)) == self.actions.index(self(state, step)))

    def weights_within(self, state: Any, step: int, mask: np.ndarray) -> np.ndarray:
        found = self.search(state, step, action_masks=None if self.task.can_set_state else mask)
        # The other actions' visits come mostly from forced exploration, so they are ranked by q.
        tried = [action for action in found.q if found.visits[action]]
        tried.sort(key=found.q.__getitem__, reverse=not self.task.objective.minimize)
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
        vars(bound).update(vars(self), _host=task, _root_search=None, _lock=threading.RLock())
        bound.actions = task.actions
        bound.is_python = self._bound_settings.is_python or not bound._acts_compiled
        return bound

    def actor(self, sim: Simulator, with_probabilities: bool = False) -> Actor:
        root_search = RootParallelSearch(self._bound_settings, self._acting_seed)
        host = self._host
        if self._acts_compiled:
            return compiled_actor(sim, root_search.workers[0], self._acting_seed)
        own = self.bind(host)

        def reset(episode: int) -> None:
            root_search.reset(self._acting_seed, episode)
            own._root_search = root_search

        return python_actor(
            sim, reset, lambda step: host.actions.index(own.search_in(sim, host, step).action)
        )

    @property
    def _acts_compiled(self) -> bool:
        """Whether one thread can plan straight from the encoded states of the host's simulator."""
        own, host = self.task, self._host
        if self._bound_settings.threads > 1 or host.is_python or own.actions.labels != host.actions.labels:
            return False
        if own is host or (own.route == host.route == "table" and own.fingerprint == host.fingerprint):
            return True
        keys = np.empty((0, host.codec.width), np.int64)
        return own.codec.adopt(host.codec, keys)[0] is keys

    def __repr__(self) -> str:
        defaults = {"threads": 1, "max_memory": DEFAULT_MEMORY}
        chosen = [name for name, value in vars(self.settings).items() if value is not None]
        shown = [
            f"{name}={self.options[name]}" for name in chosen if self.options[name] != defaults.get(name)
        ]
        return f"MCTS({', '.join([self.task.name, *shown])})"


def _finished(state: Any) -> PlayoutError:
    return PlayoutError(f"The episode is finished in state {brief(state)}, so there is nothing to plan.")
