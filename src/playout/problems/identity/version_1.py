"""The digests by which release 0.1 knew a problem, so that the work that it stored is still found.

They depend on every detail of how that release went through a model, and on the zoo's bytecode. So this module
stands alone, `zoo_1.zip` keeps that release's zoo, and neither is ever improved.
"""

import dataclasses
import dis
import enum
import functools
import hashlib
import importlib.util
import inspect
import os
import sys
import zipimport
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from types import BuiltinMethodType, CodeType, FunctionType, MethodType, SimpleNamespace
from typing import Any

import numpy as np

from playout.compiler.user_code import operands, unwrapped, users_test
from playout.problems.identity.description import zoo_name, zoo_parameters
from playout.problems.tables.task import defining_parts
from playout.problems.task import Identity, Task
from playout.runtime.actions import Actions
from playout.runtime.codec import Listed, Packed
from playout.runtime.distribution import Distribution
from playout.runtime.faults import is_library
from playout.runtime.fingerprint import is_generator
from playout.runtime.layout import classes_in, field_names, is_record, is_written

_ZOO = "playout_zoo_1"
_PLAIN = type(None), int, float, complex, str, bytes, range, np.generic, enum.Enum
_CONTAINERS = tuple, list, set, frozenset, Mapping
_NOT_FOLLOWED = "__init__ __post_init__ __new__ __repr__ __str__ __init_subclass__ __setattr__".split()  # noqa: SIM905
_REFLECTION = {"getattr", "vars", "__dict__", "asdict", "astuple"}


def former_identity(task: Task) -> Identity:
    """What release 0.1 would have stored for `task`, and the settings that this takes no account of."""
    if task.table is not None:
        return Identity(_digest([_text(part) for part in defining_parts(task.table)]))
    if task.route == "gymnasium":
        return _environment_identity(task)
    model, actions = task.problem, task.actions
    if name := zoo_name(type(model)):
        model = _in_former_zoo(model, name)
        actions = Actions(model.actions)
    methods = "start", "step", "allowed", "player"
    walk = _Walk(
        model, methods, classes_in(actions.codec.layout) if isinstance(actions.codec, Packed) else ()
    )
    return Identity(_digest(_digest(walk.code, walk.data), _text(actions.labels)), task.identity.unseen)


def former_function_digest(function: Any, task: Task) -> str:
    """What release 0.1 would have stored for a function of the task's states."""
    codec = task.codec.inner.plain(task.codec.keys)[0] if isinstance(task.codec, Listed) else task.codec
    classes = classes_in(codec.layout) if isinstance(codec, Packed) else []
    if name := zoo_name(type(model := getattr(function, "__self__", None))):
        function = getattr(_in_former_zoo(model, name), function.__name__)
        classes = [function.__globals__.get(kind.__name__, kind) for kind in classes]
    walk = _Walk(function, ["__call__"], classes)
    return _digest(walk.code, walk.data)


def _in_former_zoo(model: Any, name: str) -> Any:
    if _ZOO not in sys.modules:
        spec: Any = zipimport.zipimporter(str(Path(__file__).with_name("zoo_1.zip"))).find_spec(_ZOO)
        sys.modules[_ZOO] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[_ZOO])
    kind, parameters = sys.modules[_ZOO].model_class(name), zoo_parameters(model, type(model))
    former, fresh = kind(**parameters), vars(type(model)(**parameters))
    for attribute, value in vars(model).items():
        if attribute not in fresh or _text(value) != _text(fresh[attribute]):
            setattr(former, attribute, value)
    return former


def _digest(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def _text(value: Any, seen: dict[int, Any] | None = None, depth: int = 0) -> str:
    if isinstance(value, np.ndarray) and value.dtype.kind != "O":
        return f"{value.dtype}{value.shape}{hashlib.sha256(value.tobytes()).hexdigest()}"
    if isinstance(value, _PLAIN):
        return f"{type(value).__name__}({value!r})"
    if inspect.isclass(value):
        fields, members = (getattr(value, name, None) for name in ("_fields", "__members__"))
        return f"{value.__qualname__}{fields}{_text(members)}"
    if inspect.ismodule(value) or inspect.isroutine(value) or isinstance(value, np.ufunc):
        return f"{getattr(value, '__module__', '')}.{getattr(value, '__name__', '')}"
    seen = {} if seen is None else seen
    if depth > 20 or is_generator(value):
        return ""
    if id(value) in seen:
        return f"@{seen[id(value)][0]}"
    if not isinstance(value, tuple | frozenset | CodeType):
        seen[id(value)] = len(seen), value
    inner = [_text(part, seen, depth + 1) for part in _parts(value)]
    return f"{_text(type(value))}{','.join(sorted(inner) if isinstance(value, set | frozenset) else inner)};"


def _parts(value: Any) -> Any:
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, tuple | list | set | frozenset | np.ndarray):
        return value.ravel() if isinstance(value, np.ndarray) else value
    if isinstance(value, CodeType):
        names = value.co_names, value.co_varnames, value.co_freevars, value.co_cellvars
        form = value.co_argcount, value.co_kwonlyargcount, value.co_flags & 0x2C
        return value.co_code, value.co_consts, repr(names), repr(form)
    try:
        return [list(part) if hasattr(part, "__next__") else part for part in value.__reduce_ex__(4)]
    except Exception:
        return ()


class _Walk:
    """Notes on the `code` and the `data` that the `methods` of a model or a function reach."""

    def __init__(self, subject: Any, methods: Iterable[str], classes: Iterable[Any]) -> None:
        self.subject, self.is_users = subject, users_test(subject)
        self.names = dict.fromkeys(methods)
        self.seen: dict[tuple[int, bool], Any] = {}
        self.owners: list[tuple[Any, bool, set[str]]] = []
        self.loaded: set[str] = set()
        self.code: list[Any] = []
        self.data: list[Any] = []
        self.records: list[type] = []
        self.visit(subject)
        for kind in classes:
            self.visit(kind, True)
            self.add_record(kind)
        while waiting := [entry for entry in self.owners if len(entry[2]) < len(self.names)]:
            for owner, constant, done in waiting:
                names = [name for name in self.names if name not in done]
                done.update(names)
                self.read_owner(owner, constant, names)

    def visit(self, value: Any, constant: bool = False) -> None:
        value = unwrapped(value)
        if isinstance(value, _PLAIN):
            (self.code if constant else self.data).append(_text(value))
            if isinstance(value, enum.Enum):
                self.visit(type(value))
            return
        constant = constant or inspect.ismodule(value) or inspect.isclass(value)
        notes = self.code if constant or callable(value) else self.data
        if not isinstance(value, tuple):
            if (id(value), constant) in self.seen:
                notes.append(self.seen[id(value), constant][0])
                return
            self.seen[id(value), constant] = len(self.seen) if notes is self.data else len(self.code), value
        for part in self.open(value, constant, notes):
            self.visit(part, constant)

    def open(self, value: Any, constant: bool, notes: list[Any]) -> Iterable[Any]:
        parts: Iterable[Any] = ()
        if isinstance(value, _CONTAINERS):
            notes.append((type(value).__name__, len(value)))
            parts = value.items() if isinstance(value, Mapping) else value
            parts = sorted(value, key=_text) if isinstance(value, set | frozenset) else parts
            if {*map(type, parts)} <= {int, float, bool}:
                notes.append(repr(list(parts)))
                parts = ()
            if self.is_users(type(value)):
                self.visit(type(value))
        elif isinstance(value, Distribution):
            parts = value.values, value.probabilities
        elif isinstance(value, functools.partial):
            parts = value.func, value.args, tuple(value.keywords.items())
        elif isinstance(value, MethodType):
            parts = value.__func__, value.__self__
        elif isinstance(value, BuiltinMethodType) and isinstance(value.__self__, _CONTAINERS):
            parts = value.__name__, value.__self__
            self.code.append(value.__name__)
        elif isinstance(value, FunctionType) and self.is_users(value):
            self.read_function(value, constant)
        elif isinstance(value, SimpleNamespace) or self.is_users(
            value if inspect.ismodule(value) or inspect.isclass(value) else type(value)
        ):
            self.add_owner(value, constant)
        else:
            notes.append(_text(value))
        return parts

    def add_owner(self, owner: Any, constant: bool) -> None:
        self.owners.append((owner, constant, set()))
        if inspect.isclass(owner):
            self.code.append(_text(owner))
            members = [(m.name, m.value, m) for m in owner] if issubclass(owner, enum.Enum) else []
            self.visit((*members, *getattr(owner, "_field_defaults", {}).values()), True)
            for base in filter(self.is_users, owner.__mro__):
                functions = (name for name, member in vars(base).items() if isinstance(member, FunctionType))
                self.names |= dict.fromkeys(name for name in functions if name.startswith("__"))
        elif not inspect.ismodule(owner):
            self.visit(type(owner))

    def add_record(self, kind: Any) -> None:
        if isinstance(kind, type) and is_record(kind) and kind not in (*self.records, type(self.subject)):
            self.records.append(kind)
            self.owners.append((kind, True, set()))
            self.names |= dict.fromkeys(field_names(kind))
            fields = [
                (f.name, f.init, f.kw_only, f.default, f.default_factory) for f in dataclasses.fields(kind)
            ]
            options = kind.__dataclass_params__  # type: ignore[attr-defined]
            self.visit((repr(options), *fields, getattr(kind, "__post_init__", None)), True)

    def read_owner(self, owner: Any, constant: bool, names: list[str]) -> None:
        if inspect.isclass(owner):
            self.read_class(owner, names)
        elif inspect.ismodule(owner):
            for name in names:
                if name in vars(owner) and not name.startswith("__"):
                    self.code.append(name)
                    self.visit(vars(owner)[name], True)
        else:
            own = getattr(owner, "__dict__", {})
            for name in [*names, *(own if _REFLECTION.intersection(names) else ())]:
                member = inspect.getattr_static(type(owner), name, len)
                is_method = callable(member) or isinstance(member, classmethod)
                if not name.startswith("__") and (name in own or not is_method):
                    with suppress(Exception):
                        value = getattr(owner, name)
                        (self.code if constant else self.data).append(name)
                        self.visit(value, constant)

    def read_class(self, kind: Any, names: list[str]) -> None:
        is_value = issubclass(kind, tuple | enum.Enum) or kind in self.records
        for base in filter(self.is_users, kind.__mro__):
            for name in (name for name in names if name in vars(base)):
                member = vars(base)[name]
                is_property = isinstance(member, property | enum.property | functools.cached_property)
                inner = (
                    getattr(member, "fget", None)
                    or getattr(member, "__func__", None)
                    or (member.func if isinstance(member, functools.cached_property) else member)
                )
                self.code.append((base.__name__, name, type(member).__name__))
                if name in _NOT_FOLLOWED or (is_property and not is_value):
                    self.data.append(_text(getattr(inner, "__code__", None)))
                elif not (inspect.isdatadescriptor(inner) or (name.startswith("__") and not callable(inner))):
                    self.visit(inner, True)
        for name in (name for name in names if isinstance(kind, enum.EnumType) and name[0] != "_"):
            self.visit(tuple(vars(member).get(name) for member in kind), True)

    def read_function(self, function: FunctionType, constant: bool) -> None:
        code, scope = function.__code__, function.__globals__
        used = dict.fromkeys(self.read_code(code, scope))
        self.code.append(_text(code))
        self.names |= used
        defaults = dict(zip(code.co_varnames[: code.co_argcount][::-1], (function.__defaults__ or ())[::-1]))
        defaults |= function.__kwdefaults__ or {}
        given = {f"default_{name}": value for name, value in defaults.items()}
        for name, cell in zip(code.co_freevars, function.__closure__ or ()):
            with suppress(ValueError):
                given[f"free_{name}"] = cell.cell_contents
        for name in used:
            if name in scope and function is self.subject and type(scope[name]) in (int, float):
                given[f"free_{name}"] = scope[name]
            elif name in scope and name in self.loaded:
                self.code.append(name)
                self.visit(scope[name], True)
        for name, value in given.items():
            is_code = name.startswith("free_") and hasattr(value, "__name__")
            self.code.append(name)
            self.visit(value, constant or is_code)
            if is_code and is_written(function):
                self.add_record(value)

    def read_code(self, code: CodeType, scope: dict[str, Any]) -> Iterator[str]:
        for constant in filter(inspect.iscode, code.co_consts):
            yield from self.read_code(constant, scope)
        value = None
        for instruction in dis.get_instructions(code):
            operation, name = instruction.opname, instruction.argval
            if not operation.startswith(("LOAD_ATTR", "LOAD_METHOD")):
                self.add_record(value)
            if operation == "LOAD_GLOBAL":
                self.loaded.add(name)
                value = scope.get(name)
            elif operation == "IMPORT_NAME":
                self.visit(value := sys.modules.get(name), True)
            elif operation.startswith(("IMPORT", "LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER", "LOAD_DEREF")):
                value = getattr(value, name, None) if inspect.ismodule(value) else None
            else:
                value = None
                continue
            yield name


def _environment_identity(task: Task) -> Identity:
    from playout.problems.gym.wrappers import REDUNDANT, is_one_of, wrappers

    env = task.problem.env
    chain = [layer for layer in wrappers(env) if not is_one_of(layer, REDUNDANT)] + [env.unwrapped]
    shape = repr(env.observation_space), repr(env.action_space), task.problem.masks
    digest = _digest(task.name, shape, [_layer(layer) for layer in chain])
    return Identity(digest, (*task.identity.unseen, *_unrecorded(env)))


def _layer(layer: Any) -> tuple[str, str]:
    settings = _recorded(layer)
    code = list(_reached([type(layer), *settings.values()], {}))
    return type(layer).__name__, _text([sorted(settings.items()), code])


def _recorded(layer: Any) -> dict[str, Any]:
    """The settings of an environment or wrapper that entered the digest."""
    names = inspect.signature(type(layer).__init__).parameters.keys() - {"env"} | _set_once(layer)
    settings = {name: value for name, value in vars(layer).items() if name in names}
    settings |= getattr(vars(layer).get("spec"), "kwargs", None) or vars(layer).get("_saved_kwargs", {})
    settings.pop("render_mode", None)
    return settings


def _unrecorded(env: Any) -> Iterator[str]:
    """The attributes that were not recorded, and that do not follow from what was."""
    from playout.problems.gym.identity import identity
    from playout.problems.gym.settings import METHODS, describe
    from playout.problems.gym.wrappers import layers

    for layer, tree in zip(layers(env), describe(env, METHODS).trees):
        kind, recorded = type(layer), _recorded(layer)
        if layer is not env.unwrapped and kind.__module__.startswith("gymnasium."):
            continue
        others = sorted(
            name for name in tree.keys() & vars(layer).keys() - recorded.keys() if "_space" not in name
        )
        takes = inspect.signature(kind).parameters.keys() - {"env", "render_mode", "args", "kwargs"}
        arguments = {name: recorded[name] for name in takes & recorded.keys()}
        has_all = takes == arguments.keys() or vars(layer).get("spec") is not None
        names_file = any(
            isinstance(value, str | Path) and os.path.isfile(value) for value in recorded.values()
        )
        with suppress(Exception):
            if others and has_all and not names_file:
                remade = kind(**arguments) if layer is env.unwrapped else kind(layer.env, **arguments)
                if identity(remade) == identity(layer):
                    continue
        yield from (f"{kind.__name__}.{name}" for name in others)


def _set_once(layer: Any) -> set[str]:
    """The attributes that hold a number and that only the user's constructors assign. The rest may be state."""
    members = [member for kind in type(layer).__mro__ for member in vars(kind).values()]
    first: set[str] = set()
    later: set[str] = set()
    for function in filter(inspect.isfunction, _with_inner_functions(members)):
        if not is_library(function.__code__.co_filename):
            names = operands(function.__code__, "STORE_ATTR")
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
    for value in _with_inner_functions(values):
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
            yield [(code.co_code, code.co_names, _constants(code)) for code in _all_codes(value.__code__)]
            yield from _described(_named_by(value), seen)


def _described(named: dict[str, Any], seen: dict[int, Any]) -> Iterator[Any]:
    data = *_PLAIN, tuple, frozenset, list, set, dict, np.ndarray
    yield {name: value for name, value in named.items() if isinstance(value, data) or _is_own(type(value))}
    yield from _reached([*named.values(), *map(type, named.values())], seen)


def _named_by(function: Any) -> dict[str, Any]:
    """Its defaults, its closure, and what it reads from the user's modules but does not assign."""
    code, found = function.__code__, {"defaults": (function.__defaults__, function.__kwdefaults__)}
    for name in sorted(operands(code, "LOAD_GLOBAL") - operands(code, "STORE_GLOBAL")):
        found[name] = value = function.__globals__.get(name)
        if inspect.ismodule(value) and _is_own(value):
            read = sorted(operands(code, "LOAD_ATTR", "LOAD_METHOD") & vars(value).keys())
            found |= {f"{name}.{part}": vars(value)[part] for part in read}
    for name, cell in zip(code.co_freevars, function.__closure__ or ()):
        with suppress(ValueError):  # The cell is empty.
            found |= {} if name in operands(code, "STORE_DEREF") else {name: cell.cell_contents}
    return found


def _with_inner_functions(values: list[Any]) -> Iterator[Any]:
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


def _all_codes(code: CodeType) -> Iterator[CodeType]:
    """It, and then all that is defined within it, at any depth."""
    yield code
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _all_codes(inner)
