"""The class that users derive their simulators from."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from playout.runtime.random import Random


class Model:
    """A decision problem, written as a simulator in ordinary Python.

    A subclass gives `actions`, `start` and `step`, and may add:

    - `allowed(self, state, action)`: whether the action can be taken in the state.
    - `player(self, state)`: 0 or 1, for a turn-taking zero-sum game. A reward goes to the player who
      acted and its negative to the other.
    - `features(self, state)`: the numbers that a network sees; by default, the state's own.

    A member that other libraries obey, such as `is_terminal` or `gamma`, is an error unless these methods use it.

    The objective is the expected total reward under `discount`, over `horizon` steps if that is set, or with
    `average` the long-run reward per step. `time_limit` cuts simulated episodes short.
    """

    actions: Any
    """The values that `step` receives: a sequence of numbers, strings, Enum members, tuples or frozen dataclasses."""

    discount: float = 1.0
    horizon: int | None = None
    average: bool = False
    time_limit: int | None = None

    def start(self, rng: Random) -> Any:
        """A first state."""
        raise NotImplementedError

    def step(self, state: Any, action: Any, rng: Random) -> tuple[Any, float, bool]:
        """`(next_state, reward, done)`. `state` is this call's own copy, to change if it likes."""
        raise NotImplementedError
