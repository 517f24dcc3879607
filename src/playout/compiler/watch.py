"""Noticing that the interpreter has changed a model's parameters or globals. Compiled code can only read them."""

import copy
import inspect
from collections import defaultdict, deque
from collections.abc import Iterable
from typing import Any

import numpy as np

_ITEMS_A_CALL = 2000  # Comparing so many takes about as long as the lightest interpreted step.


class Watch:
    """Compares lists, dicts, sets, arrays and `objects`' attributes with copies made now.

    The small ones are compared at every call, and the rest the less often the larger they are.
    """

    def __init__(self, values: Iterable[Any], objects: Iterable[Any]) -> None:
        parts = [value for value in values if _can_watch(value)]
        parts += [vars(x) for x in objects if hasattr(x, "__dict__") and not inspect.isroutine(x)]
        parts.sort(key=_size)
        totals = np.cumsum([*map(_size, parts), 0])
        small = int(np.searchsorted(totals, _ITEMS_A_CALL))
        self._small, self._large = _Copies(parts[:small]), _Copies(parts[small:])
        self._calls, self._period = 0, 1 + int(totals[-1]) // _ITEMS_A_CALL

    def changed(self) -> list[Any]:
        """The parts that are found changed at this call."""
        self._calls += 1
        return self._small.changed() or (self._large.changed() if self._calls % self._period == 0 else [])


class _Copies:
    def __init__(self, parts: list[Any]) -> None:
        self.arrays = [part for part in parts if isinstance(part, np.ndarray)]
        self.others = [part for part in parts if not isinstance(part, np.ndarray)]
        self.bytes, self.copies = [*map(np.ndarray.tobytes, self.arrays)], [*map(copy.copy, self.others)]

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
