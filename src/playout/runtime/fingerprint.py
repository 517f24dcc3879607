"""Text that stands for a value: it changes when the value does, and is the same in every process."""

import enum
import hashlib
import inspect
from collections.abc import Mapping
from types import CodeType
from typing import Any

import numpy as np

PLAIN = (type(None), int, float, complex, str, bytes, range, np.generic, enum.Enum)
_DEPTH = 20


def is_generator(value: Any) -> bool:
    """Whether this is one of Python's or NumPy's sources of random numbers."""
    return any(cls.__module__.startswith(("_random", "numpy.random")) for cls in type(value).__mro__)


def fingerprint(value: Any, seen: dict[int, Any] | None = None, depth: int = 0) -> str:
    if isinstance(value, np.ndarray) and value.dtype.kind != "O":
        return f"{value.dtype}{value.shape}{hashlib.sha256(value.tobytes()).hexdigest()}"
    if isinstance(value, PLAIN):
        return f"{type(value).__name__}({value!r})"
    if inspect.isclass(value):
        parts = [getattr(value, name, None) for name in ("_fields", "__members__")]
        return f"{value.__qualname__}{parts[0]}{fingerprint(parts[1])}"
    if inspect.ismodule(value) or inspect.isroutine(value) or isinstance(value, np.ufunc):
        return f"{getattr(value, '__module__', '')}.{getattr(value, '__name__', '')}"
    seen = {} if seen is None else seen
    if depth > _DEPTH or is_generator(value):
        return ""
    if id(value) in seen:
        return f"@{seen[id(value)][0]}"
    if not isinstance(value, tuple | frozenset | CodeType):  # Python may or may not share those.
        seen[id(value)] = len(seen), value
    inner = [fingerprint(part, seen, depth + 1) for part in _parts(value)]
    return f"{fingerprint(type(value))}{','.join(sorted(inner) if isinstance(value, set | frozenset) else inner)};"


def _parts(value: Any) -> Any:
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, tuple | list | set | frozenset | np.ndarray):
        return value.ravel() if isinstance(value, np.ndarray) else value
    if isinstance(value, CodeType):
        names = value.co_names, value.co_varnames, value.co_freevars, value.co_cellvars
        # Stars, and being a generator.
        form = (
            value.co_argcount,
            value.co_kwonlyargcount,
            value.co_flags & 0x2C,
        )
        return value.co_code, value.co_consts, repr(names), repr(form)
    try:  # What pickle would store.
        return [
            list(part) if inspect.isgenerator(part) or hasattr(part, "__next__") else part
            for part in value.__reduce_ex__(4)
        ]
    except Exception:
        return ()
