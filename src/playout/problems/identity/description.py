"""All the data and the user's code that an object's methods can reach, as a tree of text.

Checkpoints store digests of these trees. So a tree is the same in every process, and holds nothing that changes
when playout's own code is moved or rewritten. Any change here that alters a tree needs a migration.
"""

import collections
import copyreg
import dataclasses
import enum
import functools
import hashlib
import inspect
import io
import os
import re
import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from types import BuiltinMethodType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from playout import zoo
from playout.compiler.user_code import (
    closure_of,
    module_of,
    names_in,
    operands,
    unwrapped,
    users_test,
)
from playout.errors import PlayoutError
from playout.problems.model import Model
from playout.results import Result
from playout.runtime.distribution import Distribution
from playout.runtime.fingerprint import is_generator

Tree = str | dict[str, "Tree"]
"""A key that begins with "<" leads out of the object, to a class, a function or a global."""

_SCALARS = frozenset({type(None), bool, int, float, complex, str, bytes, range})
_REFLECTION = {"getattr", "vars", "__dict__", "asdict", "astuple", "attrgetter", "methodcaller"}
_CONSTRUCTORS = {"__init__", "__post_init__", "__new__"}
_IRRELEVANT = {"__repr__", "__del__", "__init_subclass__", "__annotate__", "__annotate_func__", "_abc_impl"}
_PASSIVE_BASES = "builtins", "abc", "typing", "gymnasium.core", "gymnasium.utils.record_constructor"
_READING = re.compile(r"read(lines?|_\w+)?|load(txt)?|genfromtxt|fromfile|open")
_WRITING = re.compile(r"write\w*|save\w*|dump|tofile|to_(csv|json|parquet|pickle)|print|[wax]b?\+?")
_INERT_PACKAGES = "_thread", "threading", "logging", "pygame", "matplotlib", "tqdm"


def digest_of(tree: Tree) -> str:
    """A digest that does not depend on the order in which the tree was filled."""
    text = tree if isinstance(tree, str) else repr(sorted((key, digest_of(tree[key])) for key in tree))
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]


class Description:
    """The `trees` of some `subjects`, from the members that their `methods` reach, or from all if that is None.

    The subjects' `ignored` attributes are left out. `aliases` are objects that only stand for a subject.
    Of installed packages, only those of the subjects and of `home` count as the user's code.
    """

    def __init__(
        self,
        subjects: list[Any],
        methods: Iterable[str] | None = None,
        ignored: Collection[str] = (),
        aliases: Iterable[Any] = (),
        home: Any = None,
    ) -> None:
        self.unreadable: list[str] = []
        """Where an object, such as a connection, does not show what it holds."""
        self.inert: list[Any] = []
        """Locks, loggers, windows and the like, which have no bearing on the problem."""
        self.names = set(methods or ())
        self._reads_all = methods is None
        self._paths: set[str] = set()
        self._seen: dict[int, tuple[str, Any]] = {
            id(each): ("subject", each) for each in (*subjects, *aliases)
        }
        self._waiting: list[tuple[dict[str, Tree], str, str, Callable[[], Any]]] = []
        self._subject_classes = {base for subject in subjects for base in type(subject).__mro__}
        self._tests = [users_test(each) for each in (*subjects, home)]
        self.trees = [self._instance(each, type(each).__name__, ignored) for each in subjects]
        self._read_named_members()

    def files(self) -> Tree:
        """The contents of the files that are named, if the code reads files and writes none, such as a log."""
        if not any(map(_READING.fullmatch, self.names)) or any(map(_WRITING.fullmatch, self.names)):
            return {}
        contents: dict[str, Tree] = {}
        for path in filter(os.path.isfile, self._paths | self.names):
            with suppress(OSError), open(path, "rb") as file:
                contents[path] = hashlib.file_digest(file, "sha256").hexdigest()
        return contents

    def _read_named_members(self) -> None:
        """Describe each member that some code names. That may bring in more code, and so more names."""
        while ready := [entry for entry in self._waiting if self._is_named(entry[1])]:
            self._waiting = [entry for entry in self._waiting if not self._is_named(entry[1])]
            for node, name, path, read in ready:
                try:
                    value = read()
                except Exception:  # A property that fails holds no setting.
                    continue
                node[name] = self._part(value, f"{path}.{name}")

    def _is_named(self, name: str) -> bool:
        return self._reads_all or name in self.names

    def _is_users(self, value: Any) -> bool:
        return not _is_playouts(value) and any(test(value) for test in self._tests)

    def _is_read_by_library(self, kind: type) -> bool:
        """Whether a base class, whose code is not followed, may use any member."""
        return not all(
            self._is_users(base) or base is Model or base.__module__ in _PASSIVE_BASES
            for base in kind.__mro__
        )

    def _part(self, value: Any, path: str) -> Tree:
        try:
            return self._describe(value, path)
        except Exception:
            self.unreadable.append(path[:80])
            return type(value).__name__

    def _describe(self, value: Any, path: str) -> Tree:
        value = unwrapped(value)
        kind = type(value)
        if isinstance(value, str | os.PathLike):
            self._paths.add(os.fspath(value))
        if kind in _SCALARS or (kind in (tuple, list) and _SCALARS.issuperset(map(type, value))):
            return repr(value)
        if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
            return f"{value.dtype}{value.shape}{hashlib.sha256(value.tobytes()).hexdigest()}"
        if is_generator(value):
            return "None"  # Many objects make theirs on first use.
        if _is_inert(value):
            self.inert.append(value)
            return "None"
        if isinstance(value, enum.Enum):
            return {"value": self._part(value.value, path), "<class>": self._part(kind, kind.__name__)}
        if not isinstance(value, tuple | frozenset):  # Python may or may not share equal ones.
            if id(value) in self._seen:
                return f"@{self._seen[id(value)][0]}"
            self._seen[id(value)] = path, value
        if inspect.isclass(value):
            return self._class(value)
        if isinstance(value, ModuleType):
            return self._module(value)
        if isinstance(value, FunctionType):
            return self._function(value)
        if (parts := _contents(value)) is not None:
            node = self._parts(parts, path)
            return node | self._instance(value, path) if self._is_users(kind) else node
        if inspect.isroutine(value) and not inspect.isfunction(getattr(kind, "__get__", None)):
            # It is from an extension module, and no descriptor written in Python.
            return _library_name(value)
        if isinstance(value, Model) or (self._is_users(kind) and not self._is_read_by_library(kind)):
            return self._instance(value, path)
        return self._parts(_pickled_parts(value), path)

    def _parts(self, parts: Mapping[str, Any], path: str) -> dict[str, Tree]:
        return {key: self._part(part, path + key) for key, part in parts.items()}

    def _instance(self, value: Any, path: str, ignored: Collection[str] | None = None) -> dict[str, Tree]:
        """Only a subject has `ignored` attributes, and only a subject's unnamed ones are left out."""
        kind = type(value)
        node: dict[str, Tree] = {"<class>": self._part(kind, kind.__name__)}
        computed = (
            (functools.cached_property, property) if isinstance(value, Model) else functools.cached_property
        )
        members = {name: member for base in kind.__mro__[::-1] for name, member in vars(base).items()}
        properties = {name for name, member in members.items() if isinstance(member, computed)}
        slots = {name for name, member in members.items() if inspect.ismemberdescriptor(member)} - {
            "__dict__"
        }
        stored = {*getattr(value, "__dict__", ()), *(name for name in slots if hasattr(value, name))}
        stored -= _derived_by_zoo(value) | properties
        takes_all = ignored is None or self._is_read_by_library(kind)
        for name in sorted((stored | properties) - set(ignored or ())):
            if takes_all and name in stored:
                node[name] = self._part(getattr(value, name), f"{path}.{name}")
            elif not _is_playouts(getattr(members.get(name), "fget", None)):
                self._waiting.append((node, name, path, functools.partial(getattr, value, name)))
        return node

    def _class(self, kind: type) -> Tree:
        if not self._is_users(kind):
            return self._zoo_class(kind) if zoo_name(kind) else _library_name(kind)
        node: dict[str, Tree] = {"<name>": kind.__name__}
        for place, base in enumerate(kind.__bases__):
            node[f"<base {place}>"] = self._part(base, base.__name__)
        is_subject = kind in self._subject_classes
        takes_all = self._is_read_by_library(kind)
        if not is_subject:
            node["<fields>"] = self._part(_fields(kind), kind.__name__)
        for name, member in sorted(vars(kind).items()):
            if name in _IRRELEVANT or (is_subject and name in _CONSTRUCTORS) or _is_generated(name, member):
                continue  # What a subject's constructor did shows in its attributes.
            if name.startswith("__") or (takes_all and not issubclass(kind, enum.Enum)):
                node[name] = self._part(member, f"{kind.__name__}.{name}")
            else:
                self._waiting.append((node, name, kind.__name__, functools.partial(vars(kind).get, name)))
        return node

    def _zoo_class(self, kind: type) -> Tree:
        """A zoo problem is known by its name, its public constants and any method that the user replaced."""
        members = {name: inspect.getattr_static(kind, name) for name in dir(kind) if name[0] != "_"}
        parts = {
            f".{name}": member
            for name, member in members.items()
            if not (name in vars(Model) and not callable(member))
            and not _is_playouts(getattr(member, "fget", getattr(member, "__func__", member)))
        }
        return {"<zoo>": str(zoo_name(kind)), **self._parts(parts, kind.__name__)}

    def _module(self, module: ModuleType) -> Tree:
        if not self._is_users(module):
            return "playout" if _is_playouts(module) else module.__name__
        node: dict[str, Tree] = {}
        for name in sorted(name for name in vars(module) if not name.startswith("__")):
            self._waiting.append((node, name, "module", functools.partial(getattr, module, name)))
        return node

    def _function(self, function: FunctionType) -> Tree:
        if _is_playouts(function):
            return "playout"
        code = function.__code__
        parts = dict[str, Any]()
        for name, value in closure_of(function).items():
            if name not in operands(code, "STORE_DEREF"):
                parts[f"<free {name}>"] = value
        if not self._is_users(function):
            return {"<name>": _library_name(function), **self._parts(parts, function.__name__)}
        parts["<defaults>"] = function.__defaults__, function.__kwdefaults__, vars(function)
        for name in sorted(operands(code, "LOAD_GLOBAL", "LOAD_NAME") - operands(code, "STORE_GLOBAL")):
            parts[f"<global {name}>"] = function.__globals__.get(name)
        for name in sorted(operands(code, "IMPORT_NAME")):
            if name in sys.modules and self._is_users(sys.modules[name]):
                parts[f"<import {name}>"] = sys.modules[name]
        self.names |= names_in(code)
        self._reads_all |= bool(_REFLECTION & self.names)
        return {"<code>": _code_text(code), **self._parts(parts, function.__name__)}


def zoo_name(kind: type) -> str | None:
    """The name under which the zoo lists exactly this class."""
    if not (_is_playouts(kind) and issubclass(kind, Model)):
        return None
    listed = (name for name, class_name in zoo.PROBLEMS.items() if class_name == kind.__name__)
    return next(listed, None)


def zoo_parameters(model: Any, kind: type) -> dict[str, Any]:
    """The arguments with which the zoo's class `kind` would make `model`."""
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    return {field.name: getattr(model, field.name) for field in fields if field.init}


def _derived_by_zoo(value: Any) -> set[str]:
    """The attributes that a zoo problem worked out from its parameters, and that nobody has changed."""
    kind = next(filter(zoo_name, type(value).__mro__), None)
    if kind is None:
        return set()
    parameters = zoo_parameters(value, kind)
    fresh = vars(kind(**parameters))
    derived = (fresh.keys() - parameters.keys()) & vars(value).keys()
    return {name for name in derived if describe_value(fresh[name]) == describe_value(vars(value)[name])}


def describe_value(value: Any) -> Tree:
    """The tree of something that is only data."""
    return Description([SimpleNamespace(value=value)], ()).trees[0]["value"]


def function_digest(function: Any) -> str:
    """What stored work knows a policy or a model's `features` by."""
    if isinstance(model := getattr(function, "__self__", None), Model) and hasattr(model, function.__name__):
        described = Description([model], [function.__name__])
    else:
        described = Description([SimpleNamespace(function=function)], (), home=function)
    if described.unreadable:
        raise PlayoutError(
            f"A run that uses this function cannot be checkpointed: playout cannot see into {described.unreadable[0]}."
        )
    name = getattr(function, "__name__", "")
    return digest_of({"name": name, "function": described.trees[0], "files": described.files()})


def _contents(value: Any) -> dict[str, Any] | None:
    """The parts of a container, or of something that wraps a function. None for any other object."""
    if isinstance(value, Mapping):
        factory = getattr(value, "default_factory", None)
        items = {f"[{place}]": item for place, item in enumerate(value.values())}
        return items | {".keys": list(value), ".default_factory": factory}
    if isinstance(value, set | frozenset):
        return {".members": sorted(value, key=lambda member: digest_of(describe_value(member)))}
    if isinstance(value, tuple | list | collections.deque):
        items = {f"[{place}]": item for place, item in enumerate(value)}
        return items | {".maxlen": getattr(value, "maxlen", None)}
    if isinstance(value, Distribution):
        return {".values": value.values, ".probabilities": value.probabilities}
    if isinstance(value, Result):  # How long it took is no part of it.
        return {f".{name}": part for name, part in vars(value).items() if name != "seconds"}
    if isinstance(value, MethodType):
        return {"<function>": value.__func__, ".__self__": value.__self__}
    if isinstance(value, BuiltinMethodType):
        return {".__name__": value.__name__, ".__self__": value.__self__}
    if isinstance(value, staticmethod | classmethod):
        return {"<function>": value.__func__}
    if isinstance(value, property | enum.property):
        return {"<function>": (value.fget, value.fset)}
    if isinstance(value, functools.cached_property):
        return {"<function>": value.func}
    if isinstance(value, functools.partial | functools.partialmethod):
        return {"<function>": value.func, ".args": value.args, ".keywords": value.keywords}
    package = module_of(type(value))
    if package.startswith("gymnasium.spaces"):
        return {".space": (repr(value), getattr(value, "low", None), getattr(value, "high", None))}
    if package.startswith("torch") and hasattr(value, "numpy"):  # Its pickle holds a memory address.
        return {".array": value.numpy(force=True)}
    if package.startswith("scipy.sparse") and hasattr(value, "tocoo"):
        # It notes facts about itself when used.
        entries = value.tocoo()
        return {".entries": (entries.shape, entries.coords, entries.data)}
    return None


def _pickled_parts(value: Any) -> dict[str, Any]:
    reducer = copyreg.dispatch_table.get(type(value))
    reduced: Any = reducer(value) if reducer else value.__reduce_ex__(4)
    if isinstance(reduced, str):
        return {".name": reduced}
    return {
        f"({place})": list(part) if place in (3, 4) and part else part for place, part in enumerate(reduced)
    }


def _fields(kind: type) -> Any:
    """What Python's generated constructor of a dataclass, a NamedTuple or an Enum is made from."""
    if dataclasses.is_dataclass(kind):
        defaults = ((field.name, field.default, field.default_factory) for field in dataclasses.fields(kind))
        return [tuple(part for part in field if part is not dataclasses.MISSING) for field in defaults]
    if issubclass(kind, enum.Enum):
        return [(member.name, member.value) for member in kind]
    return getattr(kind, "_fields", None), getattr(kind, "_field_defaults", None)


def _is_generated(name: str, member: Any) -> bool:
    """Whether Python put this member in a class."""
    if inspect.isdatadescriptor(member) and not isinstance(member, property | enum.property):
        return module_of(type(member)) in ("builtins", "collections", "_collections")
    if name.startswith("__") or (name.startswith("_") and name.endswith("_")):
        code = getattr(member, "__code__", None)
        return code is None or code.co_qualname.startswith("__create_fn__")
    return False


def _is_inert(value: Any) -> bool:
    if isinstance(value, io.IOBase):
        return value.closed or not value.readable() or value in (sys.stdout, sys.stderr)
    return module_of(type(value)).partition(".")[0] in _INERT_PACKAGES


def _is_playouts(value: Any) -> bool:
    """Whether this is one of playout's own modules, classes or functions."""
    is_code = isinstance(value, ModuleType | type | FunctionType)
    return is_code and module_of(value).partition(".")[0] == "playout"


def _library_name(value: Any) -> str:
    return "playout" if _is_playouts(value) else f"{module_of(value).partition('.')[0]}.{value.__qualname__}"


def _code_text(code: CodeType) -> str:
    constants = [
        _code_text(constant) if isinstance(constant, CodeType) else digest_of(describe_value(constant))
        for constant in code.co_consts
    ]
    arguments = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return repr((code.co_code, code.co_names, arguments, constants))
