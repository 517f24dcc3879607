"""What an agent's run keeps in a checkpoint, which holds only arrays and JSON."""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from typing import Any

import numpy as np

from playout.agents.interpreted import InterpretedAgent
from playout.errors import PlayoutError
from playout.problems.identity.description import describe_value
from playout.tabular.checkpoint import LEARNER_FIELDS
from playout.training.snapshot import Fields

FIELDS: Fields = {
    **{name: path for name, path in LEARNER_FIELDS.items() if path.startswith("loop.")},
    "compile_at": "compile_at",
    "calls.position": "calls.rng.position",
    "calls.n_rows": "calls.n_rows",
    "calls.is_open": "calls.is_open",
    "calls.n_allowed": "calls.n_allowed",
    "calls.allowed": "calls.allowed",
    "calls.is_allowed": "calls.is_allowed",
}

_SEQUENCES = {"list": list, "tuple": tuple}
_MAPPINGS = {"dict": dict, "Counter": Counter}
_NUMBERS = {cls.__name__: cls for cls in (bool, int, float, type(None))}
_FACTORIES = {cls.__name__: cls for cls in (int, float, bool, list, dict, set)}


class _Unstorable(Exception):
    """A checkpoint has no form for a value."""


def agent_state(run: InterpretedAgent) -> dict[str, Any]:
    """The tables and the other attributes. One that has no stored form must be as it was at the start."""
    state: dict[str, Any] = {f"table.{name}": run.attributes[name] for name in run.tables}
    state["classes"] = {name: sorted(cls.__name__ for cls in seen) for name, seen in run.classes.items()}
    state["item_codes"] = run.item_codes
    state["attributes"] = attributes = {}
    for name, value in run.attributes.items():
        if name in run.tables:
            continue
        if type(value) is np.ndarray and value.dtype.kind in "biuf" and value.ndim:
            state[f"array.{name}"] = np.ascontiguousarray(value)
            continue
        try:
            attributes[name] = _encode(value, set())
        except _Unstorable as reason:
            if _differ(value, getattr(run.original, name, None)):
                raise PlayoutError(
                    f"A checkpoint cannot hold {run.agent.name}.{name}, which has {reason} that the run has changed. "
                    "It can hold tables, numbers, text, arrays, and lists, tuples, deques, sets and dicts of those."
                ) from None
    return state


def restore_agent(run: InterpretedAgent, state: dict[str, Any]) -> None:
    for name, table in run.tables.items():
        table[: run.calls.n_rows] = state[f"table.{name}"]
    run.attributes.update({name: _decode(value) for name, value in state["attributes"].items()})
    arrays = (name for name in state if name.startswith("array."))
    run.attributes.update({name.removeprefix("array."): np.array(state[name]) for name in arrays})
    run.classes = {
        name: {_NUMBERS.get(cls, object) for cls in seen} for name, seen in state["classes"].items()
    }
    run.item_codes = state["item_codes"]
    run.show_tables()


def drop_replaced_settings(state: dict[str, Any], earlier: InterpretedAgent, run: InterpretedAgent) -> None:
    """Take out of the earlier run's `state` the settings to which the agent of `run` gives another value.

    A setting is an option, or an attribute that the run left as it was, such as one computed from an option.
    """
    options = run.original.settings()
    for name in earlier.attributes.keys() - earlier.tables.keys():
        at_start = getattr(earlier.original, name, None)
        is_setting = name in options or not _differ(earlier.attributes[name], at_start)
        if is_setting and _differ(getattr(run.original, name, None), at_start):
            state["attributes"].pop(name, None)
            state.pop(f"array.{name}", None)


def _differ(*pair: Any) -> bool:
    """Whether two values differ. A run makes Python's numbers of NumPy's, so those count as the same."""
    first, second = (describe_value(x.item() if isinstance(x, np.generic) else x) for x in pair)
    return first != second


def _encode(value: Any, seen: set[int]) -> Any:
    """JSON for a value. A list is the name of a kind, followed by its parts."""
    kind = type(value)
    if value is None or kind in (bool, int, str):
        return value
    if kind is float:
        return ["float", value.hex()]
    if isinstance(value, np.generic) and value.dtype.kind in "biuf":
        return ["number", value.dtype.str, value.tobytes().hex()]
    if kind is not tuple:
        if id(value) in seen:
            raise _Unstorable(f"one {kind.__name__} twice")
        seen.add(id(value))
    if kind is np.ndarray and value.dtype.kind in "biuf":
        return ["array", value.dtype.str, value.tobytes().hex(), value.shape]
    if kind in _SEQUENCES.values():
        return [kind.__name__, [_encode(item, seen) for item in value]]
    if kind is set:  # Its order depends on its history, so code that repeats must sort it anyway.
        return ["set", [_encode(item, seen) for item in value]]
    if kind is deque:
        return ["deque", [_encode(item, seen) for item in value], value.maxlen]
    if kind in _MAPPINGS.values() or (kind is defaultdict and value.default_factory in _FACTORIES.values()):
        items = [[_encode(key, seen), _encode(item, seen)] for key, item in value.items()]
        return [kind.__name__, items, value.default_factory.__name__ if kind is defaultdict else None]
    raise _Unstorable(f"a {kind.__name__}")


def _decode(stored: Any) -> Any:
    match stored:
        case ["float", text]:
            return float.fromhex(text)
        case ["number", dtype, text]:
            return np.frombuffer(bytes.fromhex(text), dtype)[0]
        case ["array", dtype, text, shape]:
            return np.frombuffer(bytes.fromhex(text), dtype).reshape(shape).copy()
        case ["deque", items, longest]:
            return deque(map(_decode, items), longest)
        case ["set", items]:
            return set(map(_decode, items))
        case [kind, items]:
            return _SEQUENCES[kind](map(_decode, items))
        case [kind, items, factory]:
            table = {_decode(key): _decode(item) for key, item in items}
            return defaultdict(_FACTORIES[factory], table) if factory else _MAPPINGS[kind](table)
    return stored
