"""Refusing what no method could see in a model: randomness from elsewhere, and changes outside the state.

Most are found in its code. `MutationWatch` finds the rest while the interpreter runs it.
"""

import ast
import copy
import inspect
import itertools
from collections import defaultdict, deque
from collections.abc import Iterable
from types import CodeType
from typing import Any

import numpy as np

from playout.compiler.user_code import located_instructions, source_of
from playout.errors import ModelError
from playout.runtime.faults import FOREIGN_RANDOMNESS, HIDDEN_STATE, Place
from playout.runtime.fingerprint import is_generator

RANDOM_MODULES = ("random", "secrets", "numpy.random")
_DRAWING = {
    **dict.fromkeys(["posix", "nt"], ("urandom", "getrandom")),
    "uuid": ("uuid1", "uuid4"),
    "torch": ("rand", "randn", "randint", "randperm", "normal", "bernoulli", "multinomial", "poisson"),
}
"""By package, functions that draw from neither Python's nor NumPy's global generator."""
CHANGING = {
    *("append", "extend", "insert", "add", "update", "setdefault", "fill", "sort", "reverse"),
    *("pop", "popitem", "remove", "discard", "clear"),
}
"""The methods that change a list, array, dict or set in place."""


def is_random(value: Any) -> bool:
    if inspect.ismodule(value):
        return value.__name__ in RANDOM_MODULES
    if inspect.isroutine(value) or inspect.isclass(value):
        module = str(getattr(value, "__module__", ""))
        name = getattr(value, "__name__", "")
        return (
            module.startswith("numpy.random")
            or module in RANDOM_MODULES
            or is_generator(getattr(value, "__self__", None))
            or name == "rvs"
            or name in _DRAWING.get(module.partition(".")[0], ())
        )
    return is_generator(value)


def refuse_samplers(values: Iterable[Any], place: Place | None) -> None:
    """Refuse a use of `sample` at `place`, if the model reaches a space or distribution with its own generator."""
    for cls in map(type, values):
        is_foreign = hasattr(cls, "np_random") or cls.__module__.startswith("torch.distributions")
        if place and is_foreign and hasattr(cls, "sample"):
            raise ModelError(place.say(FOREIGN_RANDOMNESS))


def _methods(model: Any) -> dict[Any, Any]:
    """The model's own functions, by their code."""
    members = (member for base in type(model).__mro__ for member in vars(base).values())
    return {member.__code__: member for member in members if inspect.isfunction(member)}


def refuse_assignments(model: Any, codes: Iterable[CodeType]) -> None:
    """Refuse code that assigns to a global, or in the model's methods to one of its attributes."""
    methods = _methods(model)
    for code in codes:
        steps = located_instructions(code)
        for (before, loaded, _), (operation, _, line) in itertools.pairwise(steps):
            loaded = loaded[-1] if isinstance(loaded, tuple) and before.startswith("LOAD_FAST") else loaded
            is_own = (
                code in methods
                and before.startswith(("LOAD_FAST", "LOAD_DEREF"))
                and loaded == code.co_varnames[0]
            )
            if operation == "STORE_GLOBAL" or (is_own and operation in ("STORE_ATTR", "COPY")):
                raise ModelError(Place(code.co_filename, line).say(HIDDEN_STATE))


def refuse_changes(model: Any, codes: Iterable[CodeType]) -> None:
    """Refuse methods that change a list, array, dict or set which the model or a global holds. They never compile."""
    methods = _methods(model)
    for code in codes:
        if code not in methods or not (tree := source_of(code)):
            continue
        shared = {name: methods[code].__globals__.get(name) for name in code.co_names}
        shared = {
            name: value
            for name, value in shared.items()
            if name not in (*code.co_varnames, *code.co_cellvars)
        }
        for node in ast.walk(tree):
            match node:
                case ast.Subscript(target, _, ast.Store() | ast.Del()):
                    pass
                case ast.Call(ast.Attribute(target, name)) if name in CHANGING:
                    pass
                case _:
                    continue
            while isinstance(target, ast.Subscript) and not isinstance(target.slice, ast.Slice):
                target = target.value
            match target:
                case ast.Attribute(ast.Name(owner), name) if owner == code.co_varnames[0]:
                    value = inspect.getattr_static(model, name, None)
                case _:
                    value = shared.get(getattr(target, "id", ""))
            if isinstance(value, list | dict | set | np.ndarray):
                raise ModelError(Place(code.co_filename, node.lineno).say(HIDDEN_STATE))


_ITEMS_A_CALL = 2000  # Comparing so many takes about as long as the lightest interpreted step.


class MutationWatch:
    """Compares lists, dicts, sets, arrays and `objects`' attributes with copies made now.

    The small ones are compared at every call, and the rest the less often the larger they are.
    """

    def __init__(self, values: Iterable[Any], objects: Iterable[Any]) -> None:
        parts = [value for value in values if _can_watch(value)]
        parts += [vars(x) for x in objects if hasattr(x, "__dict__") and not inspect.isroutine(x)]
        parts.sort(key=_size)
        totals = np.cumsum([*map(_size, parts), 0])
        small = int(np.searchsorted(totals, _ITEMS_A_CALL))
        self._small = _Snapshot(parts[:small])
        self._large = _Snapshot(parts[small:])
        self._calls = 0
        self._period = 1 + int(totals[-1]) // _ITEMS_A_CALL

    def changed(self) -> list[Any]:
        """The parts that are found changed at this call."""
        self._calls += 1
        return self._small.changed() or (self._large.changed() if self._calls % self._period == 0 else [])


class _Snapshot:
    def __init__(self, parts: list[Any]) -> None:
        self.arrays = [part for part in parts if isinstance(part, np.ndarray)]
        self.others = [part for part in parts if not isinstance(part, np.ndarray)]
        self.bytes = [*map(np.ndarray.tobytes, self.arrays)]
        self.copies = [*map(copy.copy, self.others)]

    def changed(self) -> list[Any]:
        now = [*map(np.ndarray.tobytes, self.arrays)]
        if now == self.bytes and _are_same(self.others, self.copies):
            return []
        parts = zip(self.arrays + self.others, now + self.others, self.bytes + self.copies)
        return [part for part, new, old in parts if not _are_same(new, old)]


def _are_same(a: Any, b: Any) -> bool:
    try:
        return a == b
    except ValueError:  # An array was replaced, or it would not have been compared.
        return False


def _can_watch(value: Any) -> bool:
    """A defaultdict grows when it is read."""
    return isinstance(value, list | dict | set | deque | np.ndarray) and not isinstance(value, defaultdict)


def _size(part: Any) -> int:
    return 10 + (part.nbytes // 32 if isinstance(part, np.ndarray) else len(part))
