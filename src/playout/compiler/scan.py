"""Finding all the code and data that a user's function can reach, so that no compiled copy is ever stale."""

import copy
import dataclasses
import dis
import enum
import functools
import inspect
import linecache
import sys
from collections.abc import Iterable, Mapping
from types import BuiltinMethodType, CodeType, FunctionType, MethodType, SimpleNamespace
from typing import Any

import numpy as np
from numba import typeof

from playout.compiler.freeze import Freezer, Unsupported
from playout.compiler.lookups import table_of
from playout.compiler.purity import RANDOM_MODULES, is_random
from playout.compiler.user_code import closure_of, located_instructions, module_of, unwrapped, users_test
from playout.errors import ModelError
from playout.runtime.cache import digest
from playout.runtime.distribution import Distribution
from playout.runtime.faults import FOREIGN_RANDOMNESS, Place
from playout.runtime.fingerprint import PLAIN, fingerprint
from playout.runtime.layout import field_names, is_record, is_written

_NOT_FOLLOWED = (
    "__init__",
    "__post_init__",
    "__new__",
    "__repr__",
    "__str__",
    "__init_subclass__",
    "__setattr__",
)
_ANNOTATING = ("__annotate__", "__annotate_func__")  # From Python 3.14, a class's annotations are a function.
_REFLECTION = {"getattr", "vars", "__dict__", "asdict", "astuple"}
_MASK_BITS = 55
_CONTAINERS = (tuple, list, set, frozenset, Mapping)


class Scan:
    """All that `subject` reaches, beginning with its `methods`; and the classes of `others`.

    Globals are constants of the machine code, so their values enter `code`. Of attributes, only the types do.
    """

    own: Any = None
    """The `OwnMembers` of a subject that may change itself."""

    def __init__(self, subject: Any, methods: Iterable[str] = (), others: Iterable[Any] = ()) -> None:
        self.subject = subject
        self.methods = tuple(methods)
        self.others = tuple(others)
        self.names: dict[str, Place | None] = dict.fromkeys(self.methods)  # Where each is first used.
        self.strings: dict[str, None] = {}
        self.codes: list[CodeType] = []
        self.seen: dict[tuple[int, bool], Any] = {}
        self.members: dict[int, dict[str, Any]] = {}  # What code may read of each object or function.
        self._owners: list[tuple[Any, bool, set[str]]] = []
        self._loaded: set[str] = set()  # The names that are used as globals.
        self._code: list[Any] = []
        self._data: list[Any] = []
        self.records: list[type] = []  # The dataclasses that the code makes, or that are states or actions.
        self.uses_numpy = np.ndarray in self.others
        self.has_numpy_numbers = False
        self._most_bits = 0  # Of any int that the code has or reaches.
        self._is_users = users_test(subject)
        self._visit(subject)
        for other in self.others:
            self._visit(other, True)
            self._add_record(other)
        while waiting := [entry for entry in self._owners if len(entry[2]) < len(self.names)]:
            for owner, constant, done in waiting:
                names = [name for name in self.names if name not in done]
                done.update(names)
                self._read_owner(owner, constant, names)
        self.uses_numpy |= bool({"permutation", "multinomial"} & self.names.keys()) or "size" in self.strings
        self.fingerprint = digest(self._code, self._data)

    @functools.cached_property
    def has_long_ints(self) -> bool:
        """Whether `<<` is to give 128 bits: an int has more than 63, or the code shifts and has a mask near that."""
        shifts = (step.argrepr.startswith("<<") for code in self.codes for step in dis.get_instructions(code))
        return int in self.others or self._most_bits > 63 or (self._most_bits > _MASK_BITS and any(shifts))

    def _note_ints(self, values: Iterable[Any]) -> None:
        self._most_bits = max([self._most_bits, *(n.bit_length() for n in values if type(n) is int)])

    def again(self) -> "Scan":
        """A new scan of the same subject, which shows whether anything has changed."""
        return Scan(self.subject, self.methods, self.others)

    def with_numbers_of(self, subject: Any) -> "Scan":
        """This scan, for a `functools.partial` that differs from its subject only in the values of numbers."""
        scan = copy.copy(self)
        vars(scan).update(subject=subject, code=self.code)
        vars(scan).pop("_frozen", None)
        return scan

    @functools.cached_property
    def _frozen(self) -> tuple[Any, list[Any]]:
        freezer = Freezer(self.members.get, self.records)
        try:
            return freezer.subject(self.subject, "choice" in self.names), freezer.shapes
        except Unsupported:
            return None, []

    @property
    def data(self) -> Any:
        """The subject as compiled code reads it, or None if it cannot."""
        return self._frozen[0]

    @functools.cached_property
    def code(self) -> str:
        """A digest of all that the machine code depends on. Moving a function changes nothing."""
        lines = [(code.co_linetable, bool(linecache.getline(code.co_filename, 1))) for code in self.codes]
        return digest(
            self._code,
            lines,
            self._frozen[1],
            str(typeof(self.data)),
            self.uses_numpy,
            self.has_numpy_numbers,
            self.has_long_ints,
        )

    @functools.cached_property
    def places(self) -> list[Place]:
        """The lines of `codes`. Stored machine code names one by its position here."""
        lines = ((code, {line for *_, line in code.co_lines() if line}) for code in self.codes)
        return [Place(code.co_filename, line) for code, found in lines for line in sorted(found)]

    def _visit(self, value: Any, constant: bool = False, place: Place | None = None) -> None:
        value = unwrapped(value)
        notes = self._code if constant else self._data
        self.has_numpy_numbers |= isinstance(value, np.int64 | np.float64 | np.bool_)
        self.uses_numpy |= module_of(type(value)) == "numpy" or value is np
        if isinstance(value, PLAIN):
            notes.append(fingerprint(value))
            if type(value) is int:
                self._note_ints([value])
            if isinstance(value, str):
                self.strings[str.__str__(value)] = None
            if isinstance(value, enum.Enum):
                self._visit(type(value))
            return
        if place and is_random(value):
            raise ModelError(place.say(FOREIGN_RANDOMNESS))
        if inspect.ismodule(value) or inspect.isclass(value):
            constant = True
        notes = self._code if constant or (callable(value) and not table_of(value)) else self._data
        if not isinstance(value, tuple):  # Python may or may not share equal tuples.
            if (id(value), constant) in self.seen:
                notes.append(self.seen[id(value), constant][0])
                return
            self.seen[id(value), constant] = len(self.seen) if notes is self._data else len(self._code), value
        self._open(value, constant, notes, place)

    def _open(self, value: Any, constant: bool, notes: list[Any], place: Place | None) -> None:
        parts: Iterable[Any] = ()
        if isinstance(value, _CONTAINERS):
            notes.append((type(value).__name__, len(value)))
            parts = value.items() if isinstance(value, Mapping) else value
            parts = sorted(value, key=fingerprint) if isinstance(value, set | frozenset) else parts
            if {*map(type, parts)} <= {int, float, bool}:
                notes.append(repr(list(parts)))
                self._note_ints([max(parts, default=0)])
                parts = ()
            if self._is_users(type(value)):
                self._visit(type(value))
        elif isinstance(value, Distribution):
            parts = value.values, value.probabilities
        elif table := table_of(value):
            notes.append(table.digest)
            parts = table.actions.labels
        elif _has_table_policy(value):
            self.members[id(value)] = {"policy": value.policy}
            parts = [value.policy]
        elif isinstance(value, functools.partial):
            parts = value.func, value.args, tuple(value.keywords.items())
        elif isinstance(value, MethodType):
            parts = value.__func__, value.__self__
        elif isinstance(value, BuiltinMethodType) and isinstance(value.__self__, _CONTAINERS):
            parts = value.__name__, value.__self__
            self._code.append(value.__name__)
        elif isinstance(value, FunctionType) and self._is_users(value):
            self._read_function(value, constant)
        elif isinstance(value, SimpleNamespace) or self._is_users(
            value if inspect.ismodule(value) or inspect.isclass(value) else type(value)
        ):
            self._add_owner(value, constant)
        else:
            notes.append(fingerprint(value))
        for part in parts:
            self._visit(part, constant, place)

    def _add_owner(self, owner: Any, constant: bool) -> None:
        self._owners.append((owner, constant, set()))
        if inspect.isclass(owner):
            self._code.append(fingerprint(owner))
            members = [(m.name, m.value, m) for m in owner] if issubclass(owner, enum.Enum) else []
            self._visit((*members, *getattr(owner, "_field_defaults", {}).values()), True)
            special = [
                name
                for base in owner.__mro__
                if self._is_users(base)
                for name, member in vars(base).items()
                if name.startswith("__") and isinstance(member, FunctionType) and name not in _ANNOTATING
            ]
            self.names = self.names | {name: None for name in special if name not in self.names}
        elif not inspect.ismodule(owner):
            self.members.setdefault(id(owner), {})
            self._visit(type(owner))

    def _add_record(self, cls: Any) -> None:
        """Read the class again, now with its properties and with what makes an instance."""
        if isinstance(cls, type) and is_record(cls) and cls not in (*self.records, type(self.subject)):
            self.records.append(cls)
            self._owners.append((cls, True, set()))
            self.names = self.names | {name: None for name in field_names(cls) if name not in self.names}
            fields = [
                (f.name, f.init, f.kw_only, f.default, f.default_factory) for f in dataclasses.fields(cls)
            ]
            options = cls.__dataclass_params__  # type: ignore[attr-defined]
            self._visit((repr(options), *fields, getattr(cls, "__post_init__", None)), True)

    def _read_owner(self, owner: Any, constant: bool, names: list[str]) -> None:
        if inspect.isclass(owner):
            self._read_class(owner, names)
        elif inspect.ismodule(owner):
            for name in names:
                if name in vars(owner) and not name.startswith("__"):
                    self._code.append(name)
                    self._visit(vars(owner)[name], True)
        else:
            own = getattr(owner, "__dict__", {})
            for name in [*names, *(own if _REFLECTION.intersection(names) else ())]:
                member = inspect.getattr_static(type(owner), name, len)
                is_method = callable(member) or isinstance(member, classmethod)
                if not name.startswith("__") and (name in own or not is_method):
                    self._read_attribute(owner, constant, name)

    def _read_attribute(self, owner: Any, constant: bool, name: str) -> None:
        """Also a property's value is data, so that it may be worked out in any way."""
        try:
            value = self.members[id(owner)][name] = unwrapped(getattr(owner, name))
        except Exception:  # The name may belong to something else; or the interpreter will show the fault.
            return
        (self._code if constant else self._data).append(name)
        self._visit(value, constant, self.names.get(name))

    def _read_class(self, cls: Any, names: list[str]) -> None:
        is_value = issubclass(cls, tuple | enum.Enum) or cls in self.records
        for base in (base for base in cls.__mro__ if self._is_users(base)):
            for name in (name for name in names if name in vars(base)):
                member = vars(base)[name]
                is_property = isinstance(member, property | enum.property | functools.cached_property)
                inner = (
                    getattr(member, "fget", None)
                    or getattr(member, "__func__", None)
                    or (member.func if isinstance(member, functools.cached_property) else member)
                )
                self._code.append((base.__name__, name, type(member).__name__))
                if name in _NOT_FOLLOWED or (is_property and not is_value):
                    self._data.append(fingerprint(getattr(inner, "__code__", None)))
                elif not (inspect.isdatadescriptor(inner) or (name.startswith("__") and not callable(inner))):
                    self._visit(inner, True, self.names[name])
        for name in (name for name in names if isinstance(cls, enum.EnumType) and name[0] != "_"):
            self._visit(tuple(vars(member).get(name) for member in cls), True)

    def _read_function(self, function: FunctionType, constant: bool) -> None:
        """What a function that is data closes over is data too; and so are a policy's own global numbers and tables."""
        code = function.__code__
        scope = function.__globals__
        place = Place(code.co_filename, code.co_firstlineno)
        used = dict(self._read_code(code, scope))
        self._code.append(fingerprint(code))
        self.names = self.names | {name: at for name, at in used.items() if not self.names.get(name)}
        positional = code.co_varnames[: code.co_argcount]
        defaults = dict(zip(positional[::-1], (function.__defaults__ or ())[::-1]))
        defaults |= function.__kwdefaults__ or {}
        given = {f"default_{name}": value for name, value in defaults.items()}
        given |= {f"free_{name}": value for name, value in closure_of(function).items()}
        for name, at in used.items():
            if name in scope and function is self.subject and _is_data(scope[name]):
                given[f"free_{name}"] = scope[name]
            elif name in scope and name in self._loaded:
                self._code.append(name)
                self._visit(scope[name], True, at)
        self.members[id(function)] = {}
        for name, value in given.items():
            is_code = name.startswith("free_") and hasattr(value, "__name__")  # A function, class or module.
            self._code.append(name)
            self._visit(value, constant or is_code, used.get(name.removeprefix("free_"), place))
            if is_code and is_written(function):
                self._add_record(value)
            if not is_code:
                self.members[id(function)][name] = unwrapped(value)

    def _read_code(self, code: CodeType, scope: dict[str, Any]) -> Iterable[tuple[str, Place]]:
        """The names that `code` uses. It also notes strings, and refuses randomness from elsewhere."""
        self.codes.append(code)
        self._note_ints(n for given in code.co_consts for n in (given if type(given) is tuple else [given]))
        for constant in code.co_consts:
            self.strings.update(dict.fromkeys(strings_in(constant)))
            if isinstance(constant, CodeType):
                yield from self._read_code(constant, scope)
        value = None
        for operation, name, line in located_instructions(code):
            if not operation.startswith(("LOAD_ATTR", "LOAD_METHOD")):
                self._add_record(value)
            if operation == "LOAD_GLOBAL":
                self._loaded.add(name)
                value = scope.get(name)
            elif operation == "IMPORT_NAME":
                value = sys.modules.get(name)
                self._visit(value, True)
            elif operation.startswith(("IMPORT", "LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER", "LOAD_DEREF")):
                value = getattr(value, name, None) if inspect.ismodule(value) else None
            else:
                value = None
                continue
            place = Place(code.co_filename, line)
            if is_random(value) or name == "rvs" or (operation == "IMPORT_NAME" and name in RANDOM_MODULES):
                raise ModelError(place.say(FOREIGN_RANDOMNESS))
            yield name, place


def _has_table_policy(value: Any) -> bool:
    """Whether this is a result, such as a `Solution`, whose `policy` compiled code can call."""
    is_playouts = type(value).__module__.startswith("playout.") and not module_of(type(value)).startswith(
        "playout.zoo"
    )
    return is_playouts and bool(table_of(getattr(value, "policy", None)))


def _is_data(value: Any) -> bool:
    return type(value) in (int, float) or bool(table_of(value)) or _has_table_policy(value)


def strings_in(constant: Any) -> list[str]:
    if isinstance(constant, tuple | frozenset):
        return sorted(text for part in constant for text in strings_in(part))
    return [constant] if isinstance(constant, str) else []
