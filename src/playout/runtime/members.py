"""The members of a model: the one table of what playout reads from a user's class.

To add a method that kernels call, list it here, give `Simulator` a method that calls its pointer, and write the
function behind that pointer in `runtime/interpreter.py` and in `compiler/program.py`. The simulator's fields, the scan
of the user's code, the interpreter fallback, the problem's identity and `check` follow from this table.
"""

from typing import Any, NamedTuple


class ModelMethod(NamedTuple):
    """A method that a model may have."""

    name: str
    parameters: tuple[str, ...]
    """Those after `self`."""
    pointers: tuple[str, ...] = ()
    """The simulator's function pointers that call it."""
    is_required: bool = False

    @property
    def signature(self) -> str:
        """Its definition as a user writes it, such as `start(self, rng)`."""
        return f"{self.name}({', '.join(('self', *self.parameters))})"

    @property
    def draws(self) -> bool:
        """Whether it receives random numbers."""
        return "rng" in self.parameters

    def is_defined_by(self, model: Any) -> bool:
        return getattr(model, self.name, None) is not None


MODEL_METHODS = (
    ModelMethod("start", ("rng",), pointers=("start",), is_required=True),
    ModelMethod("step", ("state", "action", "rng"), pointers=("step",), is_required=True),
    ModelMethod("allowed", ("state", "action"), pointers=("allowed", "choices")),
    ModelMethod("player", ("state",), pointers=("player",)),
    ModelMethod("features", ("state",)),
)

OBJECTIVE = "discount", "horizon", "average", "time_limit"
"""The attributes that say what is maximised, and for how long an episode is simulated."""

DYNAMICS = tuple(method.name for method in MODEL_METHODS if method.pointers)
"""The methods that define the decision process. A problem's identity rests on them."""

MEMBERS = (*(method.name for method in MODEL_METHODS), "actions", *OBJECTIVE)
"""The name of everything that playout reads from a model."""

POINTERS = {pointer: method for method in MODEL_METHODS for pointer in method.pointers}
"""For each of the simulator's function pointers, the method that it calls."""
