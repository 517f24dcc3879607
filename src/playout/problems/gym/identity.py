"""What makes an environment the same problem as before, so that a checkpoint is never taken for another's."""

import dis
import inspect
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType
from typing import Any

import numpy as np

from playout.engine.faults import is_library
from playout.engine.fingerprint import PLAIN, fingerprint
from playout.engine.passes.sources import all_codes

_DATA = (*PLAIN, tuple, frozenset, list, set, dict, np.ndarray)


def identity(layer: Any) -> tuple[str, str]:
    """The class of an environment or wrapper, its settings as far as they show, and the user's code behind it."""
    names = inspect.signature(type(layer).__init__).parameters.keys() - {"env"} | _set_once(layer)
    settings = {name: value for name, value in vars(layer).items() if name in names}
    settings |= getattr(vars(layer).get("spec"), "kwargs", None) or vars(layer).get("_saved_kwargs", {})
    settings.pop("render_mode", None)
    seen: dict[int, Any] = {}
    code = list(_reached([type(layer), *settings.values()], seen))
    return type(layer).__name__, fingerprint([sorted(settings.items()), code])


def _set_once(layer: Any) -> set[str]:
    """The attributes that hold a number and that only the user's constructors assign. The rest may be state."""
    members = [member for kind in type(layer).__mro__ for member in vars(kind).values()]
    first: set[str] = set()
    later: set[str] = set()
    for function in filter(inspect.isfunction, _unwrapped(members)):
        if not is_library(function.__code__.co_filename):
            names = _operands(function.__code__, "STORE_ATTR")
            (first if function.__name__ in ("__init__", "__post_init__") else later).update(names)
    return {name for name in first - later if _is_numbers(vars(layer).get(name))}


def _is_numbers(value: Any) -> bool:
    return (
        all(map(_is_numbers, value))
        if isinstance(value, tuple)
        else isinstance(value, int | float | np.number)
    )


def _reached(values: list[Any], seen: dict[int, Any]) -> Iterator[Any]:
    """The user's functions among the values, those that they name in turn, and the constants that they read."""
    for value in _unwrapped(values):
        if id(value) in seen:
            continue
        if inspect.isclass(value):
            seen[id(value)] = value
            for kind in filter(_is_own, value.__mro__):
                members = {
                    name: member for name, member in vars(kind).items() if not _is_special(name, member)
                }
                yield from _described(members, seen)
        elif inspect.isfunction(value) and not is_library(value.__code__.co_filename):
            seen[id(value)] = value
            yield [(code.co_code, code.co_names, _constants(code)) for code in all_codes(value.__code__)]
            yield from _described(_named_by(value), seen)


def _described(named: dict[str, Any], seen: dict[int, Any]) -> Iterator[Any]:
    yield {name: value for name, value in named.items() if isinstance(value, _DATA) or _is_own(type(value))}
    yield from _reached([*named.values(), *map(type, named.values())], seen)


def _named_by(function: Any) -> dict[str, Any]:
    """Its defaults, its closure, and what it reads from the user's modules but does not assign."""
    code, found = function.__code__, {"defaults": (function.__defaults__, function.__kwdefaults__)}
    for name in sorted(_operands(code, "LOAD_GLOBAL") - _operands(code, "STORE_GLOBAL")):
        found[name] = value = function.__globals__.get(name)
        if inspect.ismodule(value) and _is_own(value):
            read = sorted(_operands(code, "LOAD_ATTR", "LOAD_METHOD") & vars(value).keys())
            found |= {f"{name}.{part}": vars(value)[part] for part in read}
    for name, cell in zip(code.co_freevars, function.__closure__ or ()):
        with suppress(ValueError):  # The cell is empty.
            found |= {} if name in _operands(code, "STORE_DEREF") else {name: cell.cell_contents}
    return found


def _unwrapped(values: list[Any]) -> Iterator[Any]:
    """The values, and the functions inside properties, static methods, partials, caches and compiled functions."""
    for value in values:
        yield value
        for name in "fget", "func", "__wrapped__":
            if (callable(value) or inspect.isdatadescriptor(value)) and (inner := getattr(value, name, None)):
                yield inner


def _is_own(thing: Any) -> bool:
    """Whether a class or module is the user's. One from a notebook has no file."""
    module = inspect.getmodule(thing)
    if file := getattr(module, "__file__", None):
        return not is_library(file)
    return module is None or module.__name__ == "__main__"


def _is_special(name: str, member: Any) -> bool:
    """Whether it is Python's own bookkeeping in a class."""
    return name.startswith("__") and not inspect.isfunction(member)


def _constants(code: CodeType) -> list[Any]:
    return [constant for constant in code.co_consts if not inspect.iscode(constant)]


def _operands(code: CodeType, *operations: str) -> set[str]:
    instructions = (each for inner in all_codes(code) for each in dis.get_instructions(inner))
    return {each.argval for each in instructions if each.opname in operations}
