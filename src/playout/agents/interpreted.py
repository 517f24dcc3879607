"""A run's own copy of an agent, with the memory of its tables, called in the interpreter."""

from __future__ import annotations

import copy
import inspect
import math
import operator
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from playout.agents.calls import Calls, as_arguments
from playout.agents.declarations import ByAction, TableDeclaration
from playout.compiler.language.kept_lists import item_code
from playout.errors import ModelError, PlayoutError
from playout.problems.scripts import suggestion
from playout.runtime.faults import explain, place_of
from playout.runtime.interpreter import brief
from playout.util.arrays import lengthened

if TYPE_CHECKING:
    from playout.agents.agent import Agent

PARAMETERS = {
    "begin": (),
    "act": ("state", "allowed"),
    "update": ("state", "action", "reward", "next_state", "done"),
}
"""What each method is given, before any `rng`."""

_CHANGEABLE = np.ndarray | list | dict | set | deque
_NUMBERS = frozenset({bool, int, float, type(None)})


class InterpretedAgent:
    """The `agent` that a run changes. Each of its tables is the first `calls.n_rows` rows of an array in `tables`.

    Attributes
    ----------
    rng_names
        For each method that the agent has, the name of its parameter for `rng`, or None.
    classes
        For each attribute, the classes of the values that it has had between calls.
    item_codes
        For each list, what its last item was like when it last had one.
    """

    def __init__(
        self, original: Agent, discount: float, calls: Calls, describe: Callable[[int], str]
    ) -> None:
        self.calls = calls
        self.describe = describe
        self.original = original
        self.rng_names = _rng_names(original)
        self.agent = _own_copy(original)
        self.attributes = vars(self.agent)
        if getattr(original, "discount", None) is None:
            self.attributes["discount"] = discount
        self.declared = _declarations(self.agent)
        self.tables: dict[str, np.ndarray] = {
            name: np.zeros(
                (0, calls.n_actions) if isinstance(table, ByAction) else 0, _dtype(name, table.initial)
            )
            for name, table in self.declared.items()
        }
        self.has_q = isinstance(self.declared.get("q"), ByAction)
        self.classes: dict[str, set[type]] = {}
        self.item_codes: dict[str, str] = {}
        self._views: dict[str, np.ndarray] = {}
        self._rows_shown = 0
        self.note_attributes()

    def bytes_per_row(self) -> int:
        return sum(math.prod(table.shape[1:]) * table.itemsize for table in self.tables.values())

    def grow(self, capacity: int) -> None:
        """Make room for this many rows in each table."""
        for name, table in self.tables.items():
            self.tables[name] = lengthened(table, capacity)
            self.tables[name][len(table) :] = self.declared[name].initial
            if name == "q" and self.has_q and not len(table):
                self.tables[name][self.calls.end_row] = 0.0
        if self.has_q:
            self.calls.q = self.tables["q"]
        self.show_tables()

    def show_tables(self) -> None:
        """Give the agent its tables, at their present length."""
        self._rows_shown = self.calls.n_rows
        self._views = {name: table[: self._rows_shown] for name, table in self.tables.items()}
        self.attributes.update(self._views)

    def note_attributes(self) -> None:
        """Make Python's numbers of NumPy's, which compiled code holds alike, and note what the attributes hold."""
        for name, value in self.attributes.items():
            if type(value) not in _NUMBERS and isinstance(value, np.number | np.bool_):
                value = self.attributes[name] = value.item()
            self.classes.setdefault(name, set()).add(type(value))
            if type(value) is list and value:
                self.item_codes[name] = item_code(value[-1]) or ""

    # The calls

    def entries(self) -> dict[str, Callable[[Calls, int], Any]]:
        """The functions behind the pointers of `Calls`, for the methods that the agent has."""
        return {name: getattr(self, f"_{name}") for name in self.rng_names}

    def _begin(self, calls: Calls, state: int) -> None:
        self._call("begin", state)

    def _act(self, calls: Calls, state: int) -> int:
        row = state if calls.has_mask else 0
        allowed = calls.allowed[row, : calls.n_allowed[state]]
        action = self._call("act", state, state, allowed.copy())
        is_number = isinstance(action, int | np.integer) and 0 <= action < calls.n_actions
        if not (is_number and calls.is_allowed[row, operator.index(action)]):
            shown = brief(action.item() if isinstance(action, np.generic) else action)
            raise ModelError(
                place_of(self.agent.act).say(
                    f"act returned {shown}, which is not one of the allowed action numbers "
                    f"{brief(allowed.tolist())}.\n{self._context('act', state)}"
                )
            )
        return operator.index(action)

    def _update(self, calls: Calls, state: int) -> None:
        self._call("update", state, *as_arguments(calls))

    def _call(self, name: str, state: int, *arguments: Any) -> Any:
        if self._rows_shown != self.calls.n_rows:
            self.show_tables()
        method = getattr(self.agent, name)
        rng_name = self.rng_names[name]
        try:
            answer = method(*arguments, **{rng_name: self.calls.rng}) if rng_name else method(*arguments)
        except Exception as error:
            raise explain(error, method, self._context(name, state)) from error
        for table, view in self._views.items():
            if self.attributes.get(table) is not view:
                self._take_assigned_tables(method)
                break
        self.note_attributes()
        return answer

    def _context(self, name: str, state: int) -> str:
        return f"It happened in {type(self.agent).__name__}.{name}, {self.describe(state)}."

    def _take_assigned_tables(self, method: Any) -> None:
        """Copy into the tables what the agent has put in their place. Two may have been swapped."""
        assigned = {
            name: copy.copy(self.attributes.get(name))
            for name, view in self._views.items()
            if self.attributes.get(name) is not view
        }
        for name, value in assigned.items():
            view = self._views[name]
            is_array = isinstance(value, np.ndarray)
            if not (is_array and value.shape == view.shape and np.can_cast(value.dtype, view.dtype)):
                given = f"an array of {value.dtype} with shape {value.shape}" if is_array else brief(value)
                raise ModelError(
                    place_of(method).say(
                        f"the table {name}, of {view.dtype} with shape {view.shape}, was replaced by {given}.\n"
                        f"To fill it, write self.{name}[:] = ... Declare a table of floats with 0.0, not 0."
                    )
                )
            view[...] = value
        self.show_tables()


def _own_copy(agent: Agent) -> Any:
    """A copy that shares nothing which it could change, not even through its class."""
    inherited = {name: value for base in type(agent).__mro__[::-1] for name, value in vars(base).items()}
    own = {
        name: value
        for name, value in inherited.items()
        if isinstance(value, _CHANGEABLE | TableDeclaration) and not name.startswith("__")
    }
    twin = object.__new__(type(agent))
    try:
        vars(twin).update(copy.deepcopy(own | vars(agent), {id(agent): twin}))
    except Exception as error:
        raise PlayoutError(
            f"Each run needs a copy of {agent.name}, which cannot be copied: {error}"
        ) from error
    return twin


def _declarations(agent: Any) -> dict[str, TableDeclaration]:
    from playout.policies.values import Values

    for name, value in vars(agent).items():
        if isinstance(value, Values) and isinstance(getattr(type(agent), name, None), TableDeclaration):
            raise PlayoutError(f"This {agent.name} is the result of a run. To learn, make a new one.")
    return {name: value for name, value in vars(agent).items() if isinstance(value, TableDeclaration)}


def _dtype(name: str, initial: Any) -> type:
    kind = np.asarray(initial).dtype.kind
    return np.float64 if kind == "f" or name == "q" else np.bool_ if kind == "b" else np.int64


def _rng_names(agent: Agent) -> dict[str, str | None]:
    """Check the agent's methods, and say by which name each takes `rng`."""
    found: dict[str, str | None] = {}
    for name, given in PARAMETERS.items():
        usual = f"{name}({', '.join(['self', *given, *['rng'] * (name == 'act')])})"
        method = getattr(agent, name, None)
        if method is None and name == "begin":
            continue
        if not callable(method):
            hint = suggestion(name, vars(type(agent)))
            raise ModelError(f"{type(agent).__name__} needs a method {usual}.{hint}")
        signature = inspect.signature(method)
        names = list(signature.parameters)
        is_third = name == "act" and len(names) == 3
        found[name] = rng_name = "rng" if "rng" in names else names[2] if is_third else None
        try:
            signature.bind(*given, **({rng_name: None} if rng_name else {}))
        except TypeError:
            more = "" if name == "act" else ", and may also name rng"
            raise ModelError(place_of(method).say(f"this method must be {usual}{more}.")) from None
    return found
