"""A Gymnasium environment as a problem. Importing this module does not import Gymnasium."""

from __future__ import annotations

import copy
import dataclasses
import gc
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from playout.errors import PlayoutError
from playout.problems.objective import Objective

if TYPE_CHECKING:
    import gymnasium

_lending = threading.RLock()
_borrowers: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()  # By id(env.unwrapped).


@dataclasses.dataclass(repr=False, eq=False)
class Environment:
    """What `po.problem` returns for a Gymnasium environment, id or factory."""

    env: gymnasium.Env
    name: str
    factory: Callable[..., gymnasium.Env] | None = None
    parameters: dict[str, Any] = dataclasses.field(default_factory=dict)
    masks: bool | str | None = None
    """Whether to obey the action mask, or how to read it. None obeys any but Taxi's, which is only advice."""
    route: str = "auto"
    """"step" always steps the real environment; "table" trusts its `P`; "auto" swaps it if that is safe."""
    discount: float = 1.0
    horizon: int | None = None
    average: bool = False
    time_limit: int | None = None
    limit_was_given: bool = False
    minimize: bool = False

    @property
    def keeps_own_limit(self) -> bool:
        """Whether episodes are truncated by the environment's own `TimeLimit`, and not by a limit that replaces it."""
        from playout.problems.gym.wrappers import own_time_limit

        return not self.limit_was_given and self.time_limit == own_time_limit(self.env)

    def lend(self, borrower: Any) -> gymnasium.Env:
        """An environment that nothing else steps while `borrower` lives: `env` itself only if it is free.

        An id or a factory gives a new one, so that no run sees what another left in a wrapper.
        """
        from playout.problems.gym.wrappers import layers

        made = self.remake()
        if made is not self.env or self._take(borrower):
            return made
        if len(layers(self.env)) == 1:  # A wrapper may learn as it goes, and the user's own should.
            with suppress(PlayoutError):
                return self.duplicate()
        gc.collect()  # A finished run gives the environment back only when it is collected.
        return self.env if self._take(borrower) else self.duplicate()

    def _take(self, borrower: Any) -> bool:
        from playout.problems.gym.settings import note_before_play

        with _lending:
            if _borrowers.setdefault(id(self.env.unwrapped), borrower) is not borrower:
                return False
            note_before_play(self.env)
            return True

    def remake(self) -> gymnasium.Env:
        """A new environment from the factory, with the settings that `env` has now; or else `env` itself."""
        from playout.problems.gym.settings import Settings

        made = self.factory(**self.parameters) if self.factory else self.env
        if made.unwrapped is self.env.unwrapped:  # Such as from `lambda: env`.
            return self.env
        return made if Settings(self.env).apply(made) else self.duplicate()

    def duplicate(self) -> gymnasium.Env:
        """A copy of `env` that is the same problem once it is reset."""
        from gymnasium.utils import EzPickle

        from playout.problems.gym.settings import Settings

        try:
            clone = copy.deepcopy(self.env)
        except Exception as error:
            raise PlayoutError(
                f"This needs a second {self.name}, and the one given cannot be copied ({error}). "
                "Pass its id, or a function that makes one."
            ) from error
        if isinstance(clone.unwrapped, EzPickle):
            # It was rebuilt from its arguments, without later settings.
            Settings(self.env).apply(clone)
        return clone

    def __copy__(self) -> Environment:
        return dataclasses.replace(self)

    def __getstate__(self) -> dict[str, Any]:
        from playout.problems.gym.settings import Settings

        return vars(self) | ({"env": Settings(self.env)} if self.factory else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self.factory:
            self.env = self.factory(**self.parameters)
            if state["env"] and not state["env"].apply(self.env):
                raise PlayoutError(f"The function that makes {self.name} gives it other wrappers each time.")

    def __repr__(self) -> str:
        limit = f", cut at {self.time_limit:,} steps" if self.time_limit else ""
        return f"Environment({self.name}, {Objective.of(self)}{limit})"
