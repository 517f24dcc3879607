"""Finding the code and data that a user's function reaches, and making a copy of it that Numba can compile."""

import dis
import functools
import inspect
import marshal
import random
from collections.abc import Iterator
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba import typeof
from numba.extending import is_jitted

from playout.engine.cache import digest
from playout.engine.faults import Place
from playout.engine.freeze import Unsupported, fingerprint, freeze, strings_in
from playout.engine.pipeline import SUBSTITUTES, user_function
from playout.engine.struct import Struct
from playout.errors import ModelError

_FOREIGN_RANDOMNESS = (random.Random, np.random.Generator, np.random.RandomState)


class Parameters(Struct):
    """The compiled stand-in for the user's `self`, or another plain object: its data, with its methods."""


class Translation:
    """Compilable copies of the user's code, with a digest of all that the machine code depends on.

    Attributes become data, so only their types enter the digest. Globals are constants, so their values do.
    """

    def __init__(self) -> None:
        self.names: dict[str, Place] = {}  # Every attribute or global that the code names, and where first.
        self.strings: set[str] = set()
        self._functions: dict[FunctionType, Any] = {}
        self._code: list[Any] = []
        self._data: list[Any] = []

    def digests(self) -> tuple[str, str]:
        """Of the code, which then names the copies for the linker; and of the code and the data."""
        code = digest(self._code)
        for i, function in enumerate(self._functions.values()):
            function.py_func.__qualname__ = f"{function.py_func.__name__}_{i}_{code}"
        return code, digest(code, self._data)

    def parameters(self, owner: Any, methods: tuple[str, ...] = (), **extra: Any) -> Parameters:
        """The stand-in for `owner`, with `methods` and whatever they reach."""
        members: dict[str, Any] = {}
        seen: set[str] = set()
        while waiting := [name for name in (*methods, *self.names) if name not in seen]:
            for name in waiting:
                seen.add(name)
                members.update(self._member(owner, name))
        functions = {name: member for name, member in members.items() if is_jitted(member)}
        fields = {name: member for name, member in members.items() if name not in functions} | extra
        self._code.append([(name, str(typeof(field))) for name, field in fields.items()])
        return type(f"Parameters_{digest(self._code)}", (Parameters,), functions)(**fields)

    def _member(self, owner: Any, name: str) -> dict[str, Any]:
        if name.startswith("__") and name != "__call__":
            return {}
        try:
            value = getattr(owner, name)
        except Exception:  # A name that belongs to something else, or a fault that the interpreter will show.
            return {}
        self._refuse_randomness(value, name)
        if inspect.ismethod(value) and value.__self__ is owner:
            self._code.append(name)
            return {name: self.function(value.__func__)}
        return self.data(name, value)

    def data(self, name: str, value: Any) -> dict[str, Any]:
        """`{name: value}` as a struct's field, or nothing if compiled code cannot hold it."""
        self._data.append((name, fingerprint(value)))
        self.strings.update(strings_in(value))
        try:
            return {name: freeze(value)}
        except Unsupported:
            return {}

    def function(self, original: FunctionType) -> Any:
        """The compilable copy of a function."""
        if original in self._functions:
            self._code.append(list(self._functions).index(original))
            return self._functions[original]
        code, scope = original.__code__, {"__name__": __name__}
        cells = tuple(CellType() for _ in code.co_freevars)
        copy = FunctionType(code, scope, original.__name__, None, cells)
        copy.__defaults__ = tuple(self._constant(value, ()) for value in original.__defaults__ or ())
        copy.__kwdefaults__ = {k: self._constant(v, ()) for k, v in (original.__kwdefaults__ or {}).items()}
        self._functions[original] = user_function(copy)
        self._code.append(marshal.dumps(_without_places(code), 2))
        used = dict(self._read(code, original.__globals__))
        self.names = used | self.names
        for cell, name, source in zip(cells, code.co_freevars, original.__closure__ or ()):
            self._refuse_randomness(source.cell_contents, name, Place(code.co_filename, code.co_firstlineno))
            cell.cell_contents = self._constant(source.cell_contents, tuple(used))
        for name in used:
            if name in original.__globals__:
                scope[name] = self._constant(original.__globals__[name], tuple(used))
            elif name in SUBSTITUTES:
                scope[name] = SUBSTITUTES[name]
        return self._functions[original]

    def _read(self, code: CodeType, scope: dict[str, Any]) -> Iterator[tuple[str, Place]]:
        """The names that `code` uses. It also notes strings, and refuses randomness from elsewhere."""
        value = None
        for step in dis.get_instructions(code):
            place = Place(code.co_filename, (step.positions and step.positions.lineno) or code.co_firstlineno)
            if step.opname == "LOAD_GLOBAL":
                value = scope.get(step.argval)
            elif step.opname in ("LOAD_ATTR", "LOAD_METHOD") and inspect.ismodule(value):
                value = getattr(value, step.argval, None)
            else:
                value = None
            if step.opcode in dis.hasname:
                self._refuse_randomness(value, step.argval, place)
                yield step.argval, place
        for constant in code.co_consts:
            self.strings.update(strings_in(constant))
            if inspect.iscode(constant):
                yield from self._read(constant, scope)

    def _refuse_randomness(self, value: Any, name: str, place: Place | None = None) -> None:
        if (
            value is random
            or value is np.random
            or isinstance(getattr(value, "__self__", value), _FOREIGN_RANDOMNESS)
        ):
            raise ModelError(
                (place or self.names[name]).say(
                    "this draws random numbers that playout cannot see, which would make exact answers wrong and "
                    "seeds useless.\nDraw from the rng argument, which has NumPy's names: rng.integers, rng.random."
                )
            )

    def _constant(self, value: Any, names: tuple[str, ...], within: tuple[int, ...] = ()) -> Any:
        """What stands for a global in compiled code that uses `names`."""
        if is_jitted(value):
            value = value.py_func
        if isinstance(value, functools._lru_cache_wrapper):
            value = value.__wrapped__
        if inspect.isfunction(value) and not _is_known(value):
            return self.function(value)
        if _is_namespace(value) and id(value) not in within:
            namespace = ModuleType(value.__name__)
            for name in names:
                if not name.startswith("__") and hasattr(value, name):
                    self._code.append(name)
                    setattr(
                        namespace, name, self._constant(getattr(value, name), names, (*within, id(value)))
                    )
            return namespace
        self._code.append(fingerprint(value))
        self.strings.update(strings_in(value))
        try:
            return freeze(value)
        except Unsupported:
            return value


def _is_known(value: Any) -> bool:
    """Whether Numba has its own version of this module or function."""
    name = getattr(value, "__module__", None) or value.__name__
    return name.partition(".")[0] in ("numpy", "math", "cmath", "operator", "builtins", "heapq", "numba")


def _is_namespace(value: Any) -> bool:
    if inspect.ismodule(value):
        return not _is_known(value)
    return (
        inspect.isclass(value) and not _is_known(value) and not issubclass(value, tuple | int | BaseException)
    )


def _without_places(code: CodeType) -> CodeType:
    """Moving a function, or its file, changes nothing that is compiled."""
    constants = tuple(_without_places(c) if inspect.iscode(c) else fingerprint(c) for c in code.co_consts)
    return code.replace(co_filename="", co_firstlineno=1, co_linetable=b"", co_consts=constants)
