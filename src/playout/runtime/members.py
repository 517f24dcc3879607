"""The members of a model: the one table of what playout reads from a user's class.

To add a method that kernels call, list it here, give `Simulator` a method that calls its pointer, and write the
function behind that pointer in `runtime/interpreter.py` and in `compiler/program.py`. The simulator's fields, the scan
of the user's code, the interpreter fallback, the problem's identity and `check` follow from this table.
"""

import inspect
from typing import Any, NamedTuple


class ModelMethod(NamedTuple):
    """A method that a model may have."""

    name: str
    parameters: tuple[str, ...]
    """Those after `self`."""
    pointers: tuple[str, ...] = ()
    """The simulator's function pointers that call it."""
    is_required: bool = False
    may_take_step: bool = False
    """Whether it may have a further parameter named `step`."""
    needs_horizon: bool = False

    @property
    def signature(self) -> str:
        """Its definition as a user writes it, such as `start(self, rng)`."""
        return f"{self.name}({', '.join(('self', *self.parameters))})"

    @property
    def draws(self) -> bool:
        """Whether it receives random numbers."""
        return "rng" in self.parameters

    def is_defined_by(self, model: Any) -> bool:
        has_horizon = getattr(model, "horizon", None) is not None
        return callable(getattr(model, self.name, None)) and (has_horizon or not self.needs_horizon)

    def takes_step(self, model: Any) -> bool:
        """Whether the model's method asks for the step's number."""
        if not (self.may_take_step and self.is_defined_by(model)):
            return False
        names = list(inspect.signature(getattr(model, self.name)).parameters)
        return "step" in names[len(self.parameters) :]


FEATURES = ModelMethod("features", ("state",), may_take_step=True)

MODEL_METHODS = (
    ModelMethod("start", ("rng",), pointers=("start",), is_required=True),
    ModelMethod("step", ("state", "action", "rng"), pointers=("step",), is_required=True, may_take_step=True),
    ModelMethod("allowed", ("state", "action"), pointers=("allowed", "choices"), may_take_step=True),
    ModelMethod("legal_actions", ("state",), pointers=("allowed", "choices"), may_take_step=True),
    ModelMethod("player", ("state",), pointers=("player",)),
    ModelMethod("terminal_value", ("state",), pointers=("terminal_value",), needs_horizon=True),
    FEATURES,
)
"""Of two methods behind one pointer, the first that a model has is used."""

OBJECTIVE = "discount", "horizon", "average", "time_limit", "minimize"
"""The attributes that say what is maximised or minimised, and for how long an episode is simulated."""

DYNAMICS = "start", "step", "allowed", "player"
"""The names on which every problem's identity rests, whether or not it has those methods."""

MEMBERS = (*(method.name for method in MODEL_METHODS), "actions", *OBJECTIVE)
"""The name of everything that playout reads from a model."""

POINTERS = {pointer: method for method in MODEL_METHODS for pointer in method.pointers}
"""For each of the simulator's function pointers, a method that it may call."""


def pointers_of(model: Any) -> dict[str, ModelMethod]:
    """The simulator's function pointers that this model has, each with the method that it calls."""
    found: dict[str, ModelMethod] = {}
    for method in MODEL_METHODS:
        if method.is_defined_by(model):
            found |= {pointer: method for pointer in method.pointers if pointer not in found}
    return found


def dynamics_of(model: Any) -> tuple[str, ...]:
    """The names of the methods that define this model's decision process."""
    return tuple(dict.fromkeys([*DYNAMICS, *(method.name for method in pointers_of(model).values())]))
