"""Single states and actions as JSON, for those that fit no common layout."""

from collections import Counter, OrderedDict, deque
from contextlib import suppress
from typing import Any

import numpy as np

from playout.errors import PlayoutError
from playout.runtime.exactness import Exactness, Shows, has_a_part_twice, overlapping_arrays
from playout.runtime.fingerprint import PLAIN
from playout.runtime.layout import Group, Misfit, field_names, fields_of, from_description, layout_of

_COLLECTIONS = {cls.__name__: cls for cls in (tuple, frozenset, list, set)}
_MAPPINGS = {cls.__name__: cls for cls in (dict, Counter, OrderedDict)}
_EXACT = Shows.BOOL | Shows.MEMBER | Shows.INT_ARRAY | Shows.TUPLE


def describe_value(value: Any) -> Any:
    """One state or action as JSON, which `value_from_description` reads."""
    try:
        if overlapping_arrays(value):
            raise Misfit("two of its arrays are views of the same cells; give one a .copy()")
        return _describe(value, {} if has_a_part_twice(value) else None)
    except Misfit as misfit:
        raise PlayoutError(f"{value!r} cannot be stored without pickle: {misfit}.") from None


def _describe(value: Any, met: dict[int, int] | None) -> Any:
    """If any part stands twice, `met` numbers the parts, and each is described only where it first stands."""
    if met is None or isinstance(value, (*PLAIN, tuple, frozenset)):
        return _describe_whole(value, met)
    if id(value) in met:
        return {"part": met[id(value)]}
    number = met[id(value)] = len(met)
    return {"part": number, "is": _describe_whole(value, met)}


def _describe_whole(value: Any, met: dict[int, int] | None) -> Any:
    cls = type(value)
    if value is None:
        return None
    if met is None or isinstance(value, (*PLAIN, np.ndarray)):
        with suppress(Misfit):
            layout = layout_of(value)
            Exactness(layout, _EXACT).check(value)
            words = memoryview(layout.pack(value) or bytes(8)).cast("q").tolist()
            return {"layout": layout.describe(), "words": words}
    if cls is int:
        return value
    if isinstance(value, float):
        return {"float": repr(float(value))}
    if cls in _COLLECTIONS.values():
        return {cls.__name__: [_describe(item, met) for item in value]}
    if cls in _MAPPINGS.values():
        return {cls.__name__: [[_describe(part, met) for part in pair] for pair in value.items()]}
    if cls is deque:
        return {"deque": [_describe(item, met) for item in value], "maxlen": value.maxlen}
    items = value if isinstance(value, tuple) and field_names(cls) else fields_of(value).values()
    return {"record": Group([], cls).describe(), "items": [_describe(item, met) for item in items]}


def value_from_description(description: Any) -> Any:
    parts: dict[int, Any] = {}

    def read(description: Any) -> Any:
        if not isinstance(description, dict):
            return description
        if "part" in description:
            if "is" in description:
                parts[description["part"]] = read(description["is"])
            return parts[description["part"]]
        if "words" in description:
            words = np.array(description["words"], np.int64).tobytes()
            return from_description(description["layout"]).unpack(words)
        if "record" in description:
            record: Any = from_description(description["record"])
            return record.make([read(item) for item in description["items"]])
        if "deque" in description:
            return deque(map(read, description["deque"]), description["maxlen"])
        [(kind, items)] = description.items()
        if kind in _MAPPINGS:
            return _MAPPINGS[kind]({read(key): read(item) for key, item in items})
        return float(items) if kind == "float" else _COLLECTIONS[kind](map(read, items))

    return read(description)
