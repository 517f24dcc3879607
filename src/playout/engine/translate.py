"""Finding all the code and data that a user's function can reach, so that no compiled copy is ever stale."""

import dis
import enum
import functools
import inspect
import itertools
import linecache
import sys
from collections.abc import Iterable, Mapping
from types import BuiltinMethodType, CodeType, FunctionType, MethodType, SimpleNamespace
from typing import Any

from numba import typeof

from playout.engine.cache import digest
from playout.engine.distribution import Distribution
from playout.engine.faults import FOREIGN_RANDOMNESS, HIDDEN_STATE, Place, is_library
from playout.engine.fingerprint import PLAIN, fingerprint, is_generator
from playout.engine.freeze import Freezer, Unsupported
from playout.errors import ModelError

_LIBRARIES = sys.stdlib_module_names | {
    "numpy",
    "numba",
    "scipy",
    "pandas",
    "torch",
    "gymnasium",
    "sklearn",
    "stable_baselines3",
    "playout",
}
_RANDOM_MODULES = ("random", "secrets", "numpy.random")
_NOT_FOLLOWED = (
    "__init__",
    "__post_init__",
    "__new__",
    "__repr__",
    "__str__",
    "__init_subclass__",
    "__setattr__",
)
_REFLECTION = {"getattr", "vars", "__dict__", "asdict", "astuple"}
_CONTAINERS = (tuple, list, set, frozenset, Mapping)


def _module_of(value: Any) -> str:
    """The name of a module, or of the one that defines a class or function."""
    if isinstance(value, FunctionType):
        return str(value.__globals__.get("__name__"))
    return str(value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None))


def unwrapped(value: Any) -> Any:
    """The plain function behind `@njit` or `@functools.cache`."""
    if isinstance(value, functools._lru_cache_wrapper):
        return value.__wrapped__
    is_jitted = type(value).__module__.startswith("numba.") and hasattr(value, "py_func")
    return value.py_func if is_jitted and not _module_of(value.py_func).startswith("playout.") else value


class Translation:
    """All that `subject` reaches, beginning with its `methods`; and the classes of `others`.

    Globals are constants of the machine code, so their values enter `code`. Of attributes, only the types do.
    """

    def __init__(self, subject: Any, methods: Iterable[str] = (), others: Iterable[Any] = ()) -> None:
        self.subject, self.methods, self.others = subject, tuple(methods), tuple(others)
        self.names: dict[str, Place | None] = dict.fromkeys(self.methods)  # Where each is first used.
        self.strings: dict[str, None] = {}
        self.codes: list[CodeType] = []
        self.seen: dict[tuple[int, bool], Any] = {}
        self.members: dict[int, dict[str, Any]] = {}  # What code may read of each object or function.
        self._owners: list[tuple[Any, bool, set[str]]] = []
        self._loaded: set[str] = set()  # The names that are used as globals.
        self._code: list[Any] = []
        self._data: list[Any] = []
        target = getattr(subject, "__func__", getattr(subject, "func", subject))
        homes = [target] if isinstance(target, FunctionType) else type(target).__mro__
        self._homes = {_module_of(home).partition(".")[0] for home in homes} - _LIBRARIES
        self._visit(subject)
        for other in self.others:
            self._visit(other, True)
        while waiting := [entry for entry in self._owners if len(entry[2]) < len(self.names)]:
            for owner, constant, done in waiting:
                names = [name for name in self.names if name not in done]
                done.update(names)
                self._read_owner(owner, constant, names)
        self.fingerprint = digest(self._code, self._data)

    def again(self) -> "Translation":
        return Translation(self.subject, self.methods, self.others)

    @functools.cached_property
    def _frozen(self) -> tuple[Any, list[Any]]:
        freezer = Freezer(self.members.get)
        try:
            return freezer.subject(self.subject), freezer.shapes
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
        return digest(self._code, lines, self._frozen[1], str(typeof(self.data)))

    def _is_users(self, value: Any) -> bool:
        """Whether a module, class or function is followed. Of installed packages, only the subject's own is."""
        name = _module_of(value)
        if name.startswith("playout.zoo") or name.partition(".")[0] in self._homes:
            return True
        if file := getattr(sys.modules.get(name), "__file__", None):
            return not is_library(file)
        return name.partition(".")[0] not in _LIBRARIES

    def _visit(self, value: Any, constant: bool = False, place: Place | None = None) -> None:
        value, notes = unwrapped(value), self._code if constant else self._data
        if isinstance(value, PLAIN):
            notes.append(fingerprint(value))
            if isinstance(value, str):
                self.strings[str.__str__(value)] = None
            if isinstance(value, enum.Enum):
                self._visit(type(value))
            return
        if place and _is_random(value):
            raise ModelError(place.say(FOREIGN_RANDOMNESS))
        if inspect.ismodule(value) or inspect.isclass(value):
            constant = True
        notes = self._code if constant or callable(value) else self._data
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
                parts = ()
            if self._is_users(type(value)):
                self._visit(type(value))
        elif isinstance(value, Distribution):
            parts = value.values, value.table.probabilities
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
                if name.startswith("__") and isinstance(member, FunctionType)
            ]
            self.names = self.names | {name: None for name in special if name not in self.names}
        elif not inspect.ismodule(owner):
            self.members.setdefault(id(owner), {})
            self._visit(type(owner))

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
        is_value = issubclass(cls, tuple | enum.Enum)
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
        """What a function that is data closes over is data too; and so are a policy's own global numbers."""
        code, scope = function.__code__, function.__globals__
        place, used = Place(code.co_filename, code.co_firstlineno), dict(self._read_code(code, scope))
        self._code.append(fingerprint(code))
        self.names = self.names | {name: at for name, at in used.items() if not self.names.get(name)}
        positional = code.co_varnames[: code.co_argcount]
        defaults = dict(zip(positional[::-1], (function.__defaults__ or ())[::-1])) | (
            function.__kwdefaults__ or {}
        )
        given = {f"default_{name}": value for name, value in defaults.items()}
        for name, cell in zip(code.co_freevars, function.__closure__ or ()):
            try:
                given[f"free_{name}"] = cell.cell_contents
            except ValueError:
                continue
        for name, at in used.items():
            if name in scope and function is self.subject and type(scope[name]) in (int, float):
                given[f"free_{name}"] = scope[name]
            elif name in scope and name in self._loaded:
                self._code.append(name)
                self._visit(scope[name], True, at)
        self.members[id(function)] = {}
        for name, value in given.items():
            is_code = name.startswith("free_") and hasattr(value, "__name__")  # A function, class or module.
            self._code.append(name)
            self._visit(value, constant or is_code, used.get(name.removeprefix("free_"), place))
            if not is_code:
                self.members[id(function)][name] = unwrapped(value)

    def _read_code(self, code: CodeType, scope: dict[str, Any]) -> Iterable[tuple[str, Place]]:
        """The names that `code` uses. It also notes strings, and refuses randomness from elsewhere."""
        self.codes.append(code)
        for constant in code.co_consts:
            self.strings.update(dict.fromkeys(_strings_in(constant)))
            if isinstance(constant, CodeType):
                yield from self._read_code(constant, scope)
        value = None
        for operation, name, line in _instructions(code, code.co_linetable):
            if operation == "LOAD_GLOBAL":
                self._loaded.add(name)
                value = scope.get(name)
            elif operation == "IMPORT_NAME":
                self._visit(value := sys.modules.get(name), True)
            elif operation.startswith(("IMPORT", "LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER", "LOAD_DEREF")):
                value = getattr(value, name, None) if inspect.ismodule(value) else None
            else:
                value = None
                continue
            place = Place(code.co_filename, line)
            if _is_random(value) or name == "rvs" or (operation == "IMPORT_NAME" and name in _RANDOM_MODULES):
                raise ModelError(place.say(FOREIGN_RANDOMNESS))
            yield name, place

    def refuse_assignments(self) -> None:
        """Refuse the subject's code if it assigns to a global, or in its methods to one of its attributes."""
        bases = type(self.subject).__mro__
        own = {getattr(member, "__code__", None) for base in bases for member in vars(base).values()}
        for code in self.codes:
            steps = itertools.pairwise(_instructions(code, code.co_linetable))
            for (before, loaded, _), (operation, name, line) in steps:
                if operation == "STORE_ATTR" and code in own:
                    loaded = loaded[-1] if isinstance(loaded, tuple) else loaded
                    is_hidden = loaded == code.co_varnames[0] or (
                        before == "SWAP" and hasattr(self.subject, name)
                    )
                else:
                    is_hidden = operation == "STORE_GLOBAL"
                if is_hidden:
                    raise ModelError(Place(code.co_filename, line).say(HIDDEN_STATE))


@functools.lru_cache(1024)
def _instructions(code: CodeType, lines: bytes) -> list[tuple[str, Any, int]]:
    """Each instruction's name, argument and line. Code with other `lines` may compare equal."""
    steps = dis.get_instructions(code)
    return [(s.opname, s.argval, (s.positions and s.positions.lineno) or code.co_firstlineno) for s in steps]


def _is_random(value: Any) -> bool:
    if inspect.ismodule(value):
        return value.__name__ in _RANDOM_MODULES
    if inspect.isroutine(value) or inspect.isclass(value):
        module = str(getattr(value, "__module__", ""))
        return (
            module.startswith("numpy.random")
            or module in _RANDOM_MODULES
            or is_generator(getattr(value, "__self__", None))
            or getattr(value, "__name__", "") == "rvs"
        )
    return is_generator(value)


def _strings_in(constant: Any) -> list[str]:
    if isinstance(constant, tuple | frozenset):
        return sorted(text for part in constant for text in _strings_in(part))
    return [constant] if isinstance(constant, str) else []
