"""The class that users derive their simulators from."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Generic, TypeVar

if TYPE_CHECKING:
    from playout.runtime.random import Random

State = TypeVar("State")
Action = TypeVar("Action")


class Model(Generic[State, Action]):
    """A Markov decision problem, written as a simulator in ordinary Python.

    A subclass gives `actions`, `start` and `step`, and may add:

    - `allowed(self, state, action)`: whether the action can be taken in the state.
    - `legal_actions(self, state)`: in place of `allowed`, those of `actions` that can be taken.
    - `terminal_value(self, state)`: what the state is worth when the horizon is reached.
    - `player(self, state)`: 0 or 1, for a turn-taking zero-sum game. A reward goes to the player who
      acted and its negative to the other.
    - `features(self, state)`: the numbers that a network sees; by default, the state's own.

    Under a horizon, `step`, `allowed`, `legal_actions` and `features` may have a further parameter named `step`, for
    the step's number from 0. `step` may return a fourth value, `{name: number}`, for `Estimate.metrics`.

    A member that other libraries obey, such as `is_terminal` or `gamma`, is an error unless these methods use it.
    Derive from `Model[State, Action]` to have a type checker compare the methods' types.

    Attributes
    ----------
    actions : sequence
        The values that `step` receives: numbers, strings, Enum members, tuples or frozen dataclasses.
    discount : float, default 1.0
        The discount factor, gamma. The objective is the expected return under it.
    horizon : int, optional
        The number of steps after which an episode terminates.
    average : bool, default False
        Whether the objective is the long-run reward per step instead. It rules out a discount and a horizon.
    time_limit : int, optional
        The number of steps after which a simulated episode is truncated. It is no part of the objective.
    minimize : bool, default False
        Whether the numbers that `step` and `terminal_value` return are costs. Every result is then in costs, and the
        best is the least.

    Examples
    --------
    >>> import playout as po
    >>> class Offer(po.Model[int, str]):
    ...     actions = ("take", "wait")
    ...     horizon = 2
    ...
    ...     def start(self, rng: po.Random) -> int:
    ...         return rng.integers(1, 7)
    ...
    ...     def step(self, offer: int, action: str, rng: po.Random) -> tuple[int, float, bool]:
    ...         if action == "take":
    ...             return offer, float(offer), True
    ...         return rng.integers(1, 7), 0.0, False
    >>> round(po.solve(Offer()).value, 6)
    4.25
    """

    actions: Any  # Not Sequence[Action], so that type checkers let a subclass make it a property.
    discount: float = 1.0
    horizon: int | None = None
    average: bool = False
    time_limit: int | None = None
    minimize: bool = False

    def start(self, rng: Random) -> State:
        """Draw the first state of an episode.

        Parameters
        ----------
        rng : Random
            The only source of randomness that a model may use.

        Returns
        -------
        State

        Examples
        --------
        >>> import playout as po
        >>> po.zoo.RandomWalk().start(po.Random(0))
        3
        """
        raise NotImplementedError

    def step(self, state: State, action: Action, rng: Random) -> tuple[State, float, bool]:
        """Take an action, and draw what follows.

        Parameters
        ----------
        state : State
            This call's own copy of the state, which it may change.
        action : Action
            One of `actions` that is allowed in `state`.
        rng : Random
            The only source of randomness that a model may use.

        Returns
        -------
        next_state : State
        reward : float
        done : bool
            Whether the episode has terminated.

        Examples
        --------
        >>> import playout as po
        >>> po.zoo.Gambler(heads=1.0).step(50, 50, po.Random(0))
        (100, 1.0, True)
        """
        raise NotImplementedError
