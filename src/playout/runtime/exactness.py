"""Whether a layout gives a model's state back as it was, and whether two states are the same to the model.

Python's `==` is too coarse for both: `Working(3) == Retired(3)`, a dict equals its reordering, and `[row, row]` equals
a list of two separate rows.
"""

import enum
import marshal
from collections import deque
from collections.abc import Callable, Hashable, Mapping
from itertools import combinations
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from playout.runtime.fingerprint import PLAIN
from playout.runtime.layout import (
    Array,
    Group,
    Growing,
    Layout,
    LongInt,
    Maybe,
    Members,
    Misfit,
    Number,
    Text,
    field_names,
    is_record,
    own_copy,
)

Check = Callable[[Any], None]


class Shows(enum.Flag):
    """The small changes to a state that a model's code could notice. Any other small change is made freely."""

    NOTHING = 0
    BOOL = enum.auto()
    """A bool becomes an int or a float."""
    NUMPY_BOOL = enum.auto()
    """NumPy's bool becomes Python's."""
    MEMBER = enum.auto()
    """A member of an IntEnum becomes its number."""
    NUMBER = enum.auto()
    """An int becomes a float, or a NumPy number becomes Python's."""
    INT_ARRAY = enum.auto()
    """An array of int64 becomes one of float64."""
    TUPLE = enum.auto()
    """A plain tuple becomes the NamedTuple that other states are."""
    SHARING = enum.auto()
    """A list, dict, array or object that stands in two places becomes two."""


class Exactness:
    """`check(state)` raises `Misfit` unless `layout` would give the state back as it is, for all that `shows`."""

    def __init__(self, layout: Layout, shows: Shows) -> None:
        self.layout = layout
        self.shows = shows
        self._check_types = _checker(layout, shows)
        self.can_share = Shows.SHARING in shows and _count_changeable(layout) > 1

    def __reduce__(self) -> tuple[Any, ...]:
        return Exactness, (self.layout, self.shows)

    def check(self, state: Any) -> None:
        self._check_types(state)
        if self.can_share and has_a_part_twice(state):
            raise Misfit("one list, dict, array or object stands in it twice, as in [[0] * 3] * 3")

    def pack(self, state: Any) -> bytes:
        self.check(state)
        return self.layout.pack(state)

    def holds(self, state: Any) -> bool:
        try:
            self.check(state)
        except Misfit:
            return False
        return True


def can_widen(given: type, kind: type, shows: Shows) -> bool:
    """Whether a number of class `given` may be held as a `kind`, which is bool, int or float."""
    if given is kind:
        return True
    if Shows.NUMBER in shows or (given is np.bool_ and Shows.NUMPY_BOOL in shows):
        return False
    if given in (bool, np.bool_):
        return kind is bool or Shows.BOOL not in shows
    if issubclass(given, enum.Enum):
        return issubclass(given, int) and kind is not bool and Shows.MEMBER not in shows
    if given is int or issubclass(given, np.integer):
        return kind is not bool
    return kind is float and issubclass(given, np.floating) and given is not np.longdouble


def can_widen_array(given: np.dtype, dtype: np.dtype, shows: Shows) -> bool:
    """Whether an array of `given` may be held as one of `dtype`."""
    return given == dtype or (given == np.int64 and dtype == np.float64 and Shows.INT_ARRAY not in shows)


def _checker(layout: Layout, shows: Shows) -> Check:
    """A check of the classes in a value. `Layout.pack` sees to lengths, shapes and ranges."""
    if isinstance(layout, Group):
        return _group_checker(layout, shows)
    if isinstance(layout, Growing) and layout.cls is not str:
        return _growing_checker(layout, shows)
    inner = _checker(layout.inner, shows) if isinstance(layout, Maybe) and layout.inner else None

    def check(value: Any) -> None:
        if inner and value is not None:
            inner(value)
        elif not _is_leaf(layout, value, shows):
            raise _misfit(value, layout)

    return check


def _is_leaf(layout: Layout, value: Any, shows: Shows) -> bool:
    cls = type(value)
    if isinstance(layout, Number):
        return can_widen(cls, layout.kind, shows)
    if isinstance(layout, LongInt):
        return can_widen(cls, int, shows)
    if isinstance(layout, Text | Growing):
        return cls is str or cls is np.str_
    if isinstance(layout, Members):
        return cls is layout.cls
    if isinstance(layout, Array):
        return cls is np.ndarray and can_widen_array(value.dtype, layout.dtype, shows)
    return value is None


def _group_checker(layout: Group, shows: Shows) -> Check:
    cls = layout.cls
    names = layout.names
    checks = [_checker(field, shows) for field in layout.fields]
    classes = {cls, tuple} if issubclass(cls, tuple) and Shows.TUPLE not in shows else {cls}
    is_flat = all(isinstance(field, Number | Text | Members) for field in layout.fields)
    accepted: set[tuple[type, ...]] = set()  # The classes of the fields of a flat group.

    def check(value: Any) -> None:
        if type(value) not in classes or (cls is dict and tuple(value) != names):
            raise _misfit(value, layout)
        parts = layout.parts(value)
        if is_flat and (kinds := tuple(map(type, parts))) in accepted:
            return
        for check_part, part in zip(checks, parts):
            check_part(part)
        if is_flat and len(accepted) < 64:
            accepted.add(kinds)

    return check


def _growing_checker(layout: Growing, shows: Shows) -> Check:
    checks = [_checker(item, shows) for item in layout.fields]

    def check(value: Any) -> None:
        if type(value) is not layout.cls or getattr(value, "maxlen", None) is not None:
            raise _misfit(value, layout)
        for check_item in checks:
            for item in layout.items(value):
                check_item(item)

    return check


def _misfit(value: Any, layout: Layout) -> Misfit:
    if isinstance(value, np.ndarray):
        found = f"{'an array' if type(value) is np.ndarray else f'a {type(value).__name__}'} of {value.dtype}"
    elif type(value) is dict:
        found = f"a dict of ({', '.join(map(str, value))})"
    else:
        found = f"a value of type {type(value).__name__}"
    return Misfit(f"{found} stands where there is {layout}")


def is_rearranged(layout: Layout, value: Any) -> bool:
    """For a value that `layout` can pack: whether it has another NamedTuple class or another order of keys."""
    if isinstance(layout, Maybe):
        return value is not None and layout.inner is not None and is_rearranged(layout.inner, value)
    if not isinstance(layout, Group):
        return False
    if isinstance(value, tuple) and field_names(type(value)) and type(value).__name__ != layout.cls.__name__:
        return True
    if isinstance(value, dict) and layout.cls is dict and tuple(value) != layout.names:
        return True
    return any(map(is_rearranged, layout.fields, layout.parts(value)))


def are_named_alike(a: Any, b: Any) -> bool:
    """For equal states: whether their NamedTuples have the same names. A plain tuple may stand for any."""
    if not isinstance(a, tuple):
        return True
    return len({type(a).__name__, type(b).__name__} - {"tuple"}) < 2 and all(map(are_named_alike, a, b))


def _count_changeable(layout: Layout) -> int:
    is_changeable = isinstance(layout, Array | Group | Growing) and _can_change(layout.cls)
    inner = sum(map(_count_changeable, getattr(layout, "fields", ())))
    return is_changeable + inner * getattr(layout, "room", 1)


def _can_change(cls: Any) -> bool:
    if is_record(cls):
        return not cls.__dataclass_params__.frozen
    return issubclass(cls, list | dict | set | deque | np.ndarray)


def _parts(value: Any) -> Any:
    """What a container or a plain dataclass holds."""
    if isinstance(value, tuple | list | deque):
        return value
    if isinstance(value, Mapping):
        return value.values()
    return [getattr(value, name, None) for name in field_names(type(value))] if is_record(type(value)) else ()


def _changeable_parts(value: Any) -> list[Any]:
    inner = [
        found for part in _parts(value) if not isinstance(part, PLAIN) for found in _changeable_parts(part)
    ]
    return [value, *inner] if _can_change(type(value)) else inner


def has_a_part_twice(state: Any) -> bool:
    """Whether a change in one place of the state could show in another."""
    parts = _changeable_parts(state)
    return len({*map(id, parts)}) < len(parts) or bool(_overlapping(parts))


def overlapping_arrays(state: Any) -> list[list[np.ndarray]]:
    """The arrays of a state that have cells in common with others, in groups that each lie in one block of memory."""
    return _overlapping(_changeable_parts(state))


def _overlapping(parts: list[Any]) -> list[list[np.ndarray]]:
    blocks: dict[int, dict[int, np.ndarray]] = {}
    for array in (part for part in parts if isinstance(part, np.ndarray)):
        block: Any = array
        while getattr(block, "base", None) is not None:
            block = block.base
        blocks.setdefault(id(block), {})[id(array)] = array
    groups = ([*arrays.values()] for arrays in blocks.values())
    return [group for group in groups if any(np.shares_memory(*pair) for pair in combinations(group, 2))]


def _placed(group: list[np.ndarray]) -> tuple[int, list[int]]:
    """The size of the memory that these arrays span, and where in it the data of each begin."""
    starts, ends = zip(*map(byte_bounds, group))
    return max(ends) - min(starts), [array.ctypes.data - min(starts) for array in group]


def copy_with_views(state: Any) -> Any:
    """`own_copy`, in which arrays that have cells in common still do."""
    copies: dict[int, Any] = {}
    for group in overlapping_arrays(state):
        size, offsets = _placed(group)
        block = np.empty(size, np.uint8)
        for array, offset in zip(group, offsets):
            copies[id(array)] = np.ndarray(array.shape, array.dtype, block, offset, array.strides)
            copies[id(array)][...] = array
    return own_copy(state, copies)


def identity(state: Any, shows: Shows) -> Hashable:
    """What is equal for two states only if the model cannot tell them apart; or `Misfit`.

    For most tuples and frozensets it is the state itself. A class that defines its own `==` is taken at its word.
    """
    tells_numbers = bool(shows._value_ & _NUMBER_TYPES)
    if not tells_numbers and _is_its_own_identity(state):
        return state
    met: dict[int, tuple[int, Any]] | None = {} if Shows.SHARING in shows else None
    key = _identity(state, tells_numbers, met)
    if met and (groups := _overlapping([part for _, part in met.values()])):
        views = [zip(group, _placed(group)[1]) for group in groups]
        return _placed, key, *(tuple((met[id(a)][0], at, a.strides) for a, at in group) for group in views)
    return key


_NUMBER_TYPES = (Shows.NUMBER | Shows.NUMPY_BOOL).value


def _is_its_own_identity(value: Any) -> bool:
    """Whether it is hashable, and holds only built-in classes and no bool. `marshal` finds that out quickly."""
    if type(value) not in (tuple, frozenset):
        return False
    try:
        hash(value)
        written = marshal.dumps(value, 2)
    except (TypeError, ValueError):
        return False
    # These are the marks of True and False, and the high bytes of a NaN. Another value with them only takes longer.
    return not (b"T" in written or b"F" in written or b"\xf8\x7f" in written or b"\xf8\xff" in written)


def _identity(value: Any, tells_numbers: bool, met: dict[int, tuple[int, Any]] | None) -> Hashable:
    """`met` numbers the changeable parts that were met so far, unless sharing cannot show."""
    cls: Any = type(value)
    if cls is str or value is None or (cls is int and not tells_numbers):
        return value
    if isinstance(value, PLAIN):
        is_told = tells_numbers or cls is bool or isinstance(value, enum.Enum)
        value = "nan" if value != value else value
        return (cls, value) if is_told or value == "nan" else value
    if not tells_numbers and _is_its_own_identity(value):
        return value
    if met is not None and _can_change(cls):
        if id(value) in met:
            return _identity, met[id(value)][0]
        met[id(value)] = len(met), value
    if isinstance(value, np.ndarray) and cls is np.ndarray and value.dtype.kind != "O":
        return cls, value.dtype, value.shape, value.tobytes()
    if isinstance(value, set | frozenset):
        items = frozenset([_identity(item, tells_numbers, None) for item in value])
        return items if cls is frozenset else (cls, items)
    if isinstance(value, tuple | list | deque | dict) or is_record(cls):
        parts = [*value, *value.values()] if isinstance(value, dict) else _parts(value)
        inner = tuple([_identity(part, tells_numbers, met) for part in parts])
        return inner if cls is tuple else (cls, inner, _identity(_extras(value), tells_numbers, met))
    try:
        hash(value)
    except TypeError:
        raise Misfit(
            f"a {cls.__name__} can be neither hashed nor taken apart; use tuples, lists, dicts, sets and dataclasses"
        ) from None
    return cls, value


def _extras(value: Any) -> Any:
    """What a container or a dataclass has besides its items or fields. A cached property is not among that."""
    cls = type(value)
    if isinstance(value, deque):
        return value.maxlen
    if not hasattr(value, "__dict__"):
        return None
    others = (
        (name, part)
        for name, part in vars(value).items()
        if name not in field_names(cls) and not hasattr(getattr(cls, name, None), "attrname")
    )
    return tuple(others) or None
