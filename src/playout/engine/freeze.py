"""The user's data in the forms that compiled code can read."""

import enum
import hashlib
import inspect
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numba import typeof

from playout.engine.alias import AliasTable
from playout.engine.distribution import Distribution
from playout.engine.symbols import Symbol, is_symbol

_LONGEST_TUPLE = 256  # Longer ones take too long to compile.


class Unsupported(Exception):
    """Compiled code cannot hold this value."""


class FrozenDistribution(NamedTuple):
    values: Any
    probabilities: np.ndarray
    table: AliasTable


def freeze(value: Any) -> Any:
    """`value` as numbers, symbols, read-only arrays and tuples of those; or `Unsupported`."""
    if is_symbol(value):
        return Symbol(value)
    if isinstance(value, np.generic) and value.dtype.kind in "biuf":
        value = value.item()
    if value is None or isinstance(value, float) or (isinstance(value, int) and -(2**63) <= value < 2**63):
        return value
    if isinstance(value, Distribution):
        return FrozenDistribution(freeze(value.values), value.table.probabilities, value.table)
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        array = np.asarray(value, order="C").view()
        array.flags.writeable = False
        return array
    if isinstance(value, list | range) or (type(value) is tuple and len(value) > _LONGEST_TUPLE):
        if all(isinstance(x, int | float | np.number) and not isinstance(x, enum.Enum) for x in value):
            return freeze(np.array(value))
        value = tuple(value)
    if isinstance(value, tuple) and len(value) <= _LONGEST_TUPLE:
        items = [freeze(item) for item in value]
        if type(value) is tuple and {typeof(item).name for item in items} == {"int64", "float64"}:
            items = [float(item) for item in items]  # So that a variable can index it.
        return tuple.__new__(type(value), items)
    raise Unsupported


def fingerprint(value: Any, depth: int = 0) -> str:
    """Text that changes when the value does, and is the same in every process."""
    if isinstance(value, np.ndarray) and value.dtype.kind != "O":
        return f"{value.dtype}{value.shape}{hashlib.sha256(np.ascontiguousarray(value).data).hexdigest()}"
    if value is None or isinstance(
        value, int | float | complex | str | bytes | range | np.generic | enum.Enum
    ):
        return f"{type(value).__name__}({value!r})"
    if depth > 20:
        return ""
    if inspect.isclass(value):
        parts = [getattr(value, name, None) for name in ("_fields", "_field_defaults", "__members__")]
        return f"{value.__qualname__}{parts}"
    if inspect.ismodule(value) or inspect.isroutine(value) or isinstance(value, np.ufunc):
        return f"{getattr(value, '__module__', '')}.{value.__name__}"
    inner = [fingerprint(part, depth + 1) for part in _parts(value)]
    return f"{fingerprint(type(value))}{','.join(sorted(inner) if isinstance(value, set | frozenset) else inner)};"


def strings_in(value: Any, depth: int = 0) -> Iterator[str]:
    if isinstance(value, str):
        yield str.__str__(value)
    elif depth < 8 and isinstance(value, tuple | list | set | frozenset | Mapping | Distribution):
        for part in _parts(value):
            yield from strings_in(part, depth + 1)


def _parts(value: Any) -> Any:
    if isinstance(value, Mapping):
        return value.items()
    if isinstance(value, tuple | list | set | frozenset | np.ndarray):
        return value
    return (
        vars(value).items()
        if isinstance(value, Distribution) or hasattr(value, "__dataclass_fields__")
        else ()
    )
