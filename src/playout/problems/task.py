"""A problem made ready to run: the only form in which methods see one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from playout.errors import NotEnumerableError, PlayoutError
from playout.runtime.index import StateIndex
from playout.runtime.pointer import FunctionPointer
from playout.runtime.simulator import Simulator

if TYPE_CHECKING:
    from playout.problems.objective import Objective
    from playout.problems.tables.table import Table
    from playout.runtime.actions import Actions
    from playout.runtime.codec import Codec


class Identity(NamedTuple):
    """Problems with the same `digest` have the same dynamics, unless they differ in what is `unseen`.

    The digest leaves out the objective. It is the same in every process and in every release of playout.
    """

    digest: str
    unseen: tuple[str, ...] = ()


class Task(ABC):
    """What every kind of problem offers. `problems.load.prepare` makes one."""

    problem: Any
    """What the user gave, with its objective. Another process can prepare it again."""

    name: str
    objective: Objective
    actions: Actions
    codec: Codec

    route: str
    """What stands behind the simulator: "compiled", "table", "interpreted" or "gymnasium"."""

    is_game = False

    uses_step = False
    """Whether a step's outcomes, or the actions allowed, depend on `sim.step_number`. There is then a horizon."""

    has_terminal_value = False
    """Whether its simulators have a `terminal_value`."""

    metric_names: tuple[str, ...] = ()
    """The names of what `sim.metrics` sums, in its order."""

    can_set_state = True
    """Whether `sim.state` is the whole state, so that writing it moves the simulator there."""

    n_states: int | None = None
    """Set if every encoded state is one integer below this number."""

    table: Table | None = None
    """The problem's exact table, if it needs no enumeration."""

    @property
    def is_python(self) -> bool:
        """Whether stepping holds the GIL, so that only processes can share the work."""
        return self.route in ("interpreted", "gymnasium")

    @property
    @abstractmethod
    def identity(self) -> Identity:
        """What stored work knows this problem by."""

    @property
    def fingerprint(self) -> str:
        return self.identity.digest

    @abstractmethod
    def simulator(self) -> Simulator:
        """A new, independent simulator. Seed it with `sim.rng.restart(seed, MODEL, episode)`."""

    def encode_like(self, saved: Codec) -> None:  # noqa: B027
        """Store states as an earlier run on this problem did, if that differs. Call it before any simulator."""

    def enumerator(self) -> Simulator:
        """A new simulator that draws from its tape."""
        raise NotEnumerableError(
            f"{self.name} can only be stepped, so its outcomes cannot be listed. "
            "Use a method that samples: playout learn, playout evaluate."
        )

    def companions(self, keys: np.ndarray) -> np.ndarray:
        """The encoded states that exact methods list along with these, whether or not an episode reaches them."""
        return keys[:0]

    def bystander(self) -> Simulator:
        """A simulator for asking about states, never stepped. It knows masks only if its state can be set."""
        if self.can_set_state:
            return self.simulator()
        idle = FunctionPointer.python(lambda sim, number: None)
        return Simulator(self.codec.width, len(self.actions), start=idle, step=idle)

    def mask(self, state: Any, step: int = 0) -> np.ndarray:
        """For each action, whether it is allowed in `state`, as far as a bystander knows."""
        sim = self.bystander()
        allowed = np.zeros(len(self.actions), bool)
        sim.state[:] = self.codec.encode(state)
        sim.step_number = step
        allowed[sim.choices[: sim.list_allowed()]] = True
        return allowed

    def examples(self) -> np.ndarray:
        """A few encoded states, on which compiled policies are checked against the interpreter."""
        if self.n_states:
            return np.linspace(0, self.n_states - 1, min(self.n_states, 50)).astype(np.int64).reshape(-1, 1)
        return np.empty((0, self.codec.width), np.int64)

    def continuous_field(self, keys: np.ndarray) -> str | None:
        """The name of a field that is continuous in this sample of encoded states, or None if there is none.

        A field is continuous if nearly every state gives it a new value that lies on no decimal or binary grid.
        """
        for name, column in self.codec.columns(keys).items():
            if column.dtype.kind == "f":
                values = np.unique(column).astype(np.float64)
                is_decimal = np.isclose(values.round(3), values, rtol=1e-7, atol=0)
                is_binary = values * 4096 % 1 == 0
                if np.count_nonzero(~is_decimal & ~is_binary) > 0.9 * len(keys):
                    return name
        return None

    def new_index(self, capacity: int = 256) -> StateIndex:
        """An index for this problem's states, dense if they are already numbered."""
        return StateIndex(self.codec.width, self.n_states or capacity, dense=self.n_states is not None)

    def place(self, state: Any) -> np.ndarray:
        """The encoding of a state that the user wants to begin from."""
        if not self.can_set_state:
            raise PlayoutError(f"{self.name} cannot be put in a chosen state: it can only be reset.")
        return self.codec.encode(state)

    def settings(self) -> dict[str, Any]:
        """The problem and its objective, for a result's `options`."""
        settings = {"problem": self.name, **vars(self.objective)}
        if not self.objective.minimize:
            del settings["minimize"]
        return settings
