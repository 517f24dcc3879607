"""Finding all the code and data that a user's function can reach, so that no compiled copy is ever stale."""

import enum
import functools
import inspect
import sys
from collections.abc import Iterable, Mapping
from types import BuiltinMethodType, CodeType, FunctionType, MethodType, SimpleNamespace
from typing import Any

import numpy as np

from playout.engine.cache import digest
from playout.engine.distribution import Distribution
from playout.engine.faults import FOREIGN_RANDOMNESS, HIDDEN_STATE, Place, is_library
from playout.engine.fingerprint import PLAIN, fingerprint, is_generator
from playout.engine.language.bytecode import outline
from playout.engine.language.frozen import LONGEST_TUPLE, Block, Freezer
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

    Numbers, strings and tuples that are globals or class attributes are constants of the machine code. Everything
    else is data, of which only the kind is compiled.
    """

    def __init__(self, subject: Any, methods: Iterable[str] = (), others: Iterable[Any] = ()) -> None:
        self.subject, self.methods, self.others = subject, tuple(methods), tuple(others)
        self.names: dict[str, Place | None] = dict.fromkeys(
            self.methods
        )  # Each name in the code, and where first.
        self.strings: dict[str, None] = {}
        self.codes: list[CodeType] = []
        self.globals: dict[int, tuple[str, Any]] = {}  # The data that constants lead to, by identity.
        self.seen: dict[tuple[int, bool], Any] = {}
        self._members: dict[int, dict[str, Any]] = {}
        self._owners: list[tuple[Any, set[str]]] = []
        self._loaded: set[str] = set()  # The names that are used as globals.
        self._code: list[Any] = []
        self._data: list[Any] = []
        target = getattr(subject, "__func__", getattr(subject, "func", subject))
        homes = [target] if isinstance(target, FunctionType) else type(target).__mro__
        self._homes = {_module_of(home).partition(".")[0] for home in homes} - _LIBRARIES
        self._visit(subject)
        for other in self.others:
            self._visit(other, True)
        while waiting := [(owner, done) for owner, done in self._owners if len(done) < len(self.names)]:
            for owner, done in waiting:
                names = [name for name in self.names if name not in done]
                done.update(names)
                self._read_owner(owner, names)
        self.fingerprint = digest(self._code, self._data)

    def again(self) -> "Translation":
        return Translation(self.subject, self.methods, self.others)

    @functools.cached_property
    def data(self) -> Block:
        """The subject, the `globals` and the spelling of each string, as compiled code reads them."""
        members = {"subject": self.subject, **dict(self.globals.values())}
        freezer = Freezer(lambda value: self._members.get(id(value)))
        return Block(
            freezer.instance(Translation, members | {"spellings": freezer.spellings(list(self.strings))})
        )

    @functools.cached_property
    def code(self) -> str:
        """A digest of all that the machine code depends on. Moving a function changes nothing."""
        return digest(self._code, [code.co_linetable for code in self.codes], str(self.data._numba_type_))

    def _is_users(self, value: Any) -> bool:
        """Whether a module, class or function is followed. Of installed packages, only the subject's own is."""
        name = _module_of(value)
        if (
            name.startswith(("playout.zoo", "playout.problems.environment_"))
            or name.partition(".")[0] in self._homes
        ):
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
        elif constant and not _is_constant(value):
            name, _ = self.globals.setdefault(id(value), (f"global_{len(self.globals)}", value))
            self._code.append(name)
            constant = False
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
            if not constant and {*map(type, parts)} <= {int, float, bool}:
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
            self._add_owner(value)
        else:
            (notes if hasattr(value, "__name__") else self._data).append(fingerprint(value))
        for part in parts:
            self._visit(part, constant, place)

    def _add_owner(self, owner: Any) -> None:
        self._owners.append((owner, set()))
        if inspect.isclass(owner):
            self._code.append(fingerprint(owner))
            members = [(m.name, m.value, m) for m in owner] if isinstance(owner, enum.EnumType) else []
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
            self._members[id(owner)] = {}
            self._visit(type(owner))

    def _read_owner(self, owner: Any, names: list[str]) -> None:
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
                if not name.startswith("__") and (
                    name in own
                    or inspect.isdatadescriptor(member := getattr(type(owner), name, None))
                    or isinstance(member, functools.cached_property)
                ):
                    self._read_attribute(owner, name)

    def _read_attribute(self, owner: Any, name: str) -> None:
        """Also a property's value is data, so that it may be worked out in any way."""
        try:
            value = self._members[id(owner)][name] = unwrapped(getattr(owner, name))
        except Exception:  # The name may belong to something else; or the interpreter will show the fault.
            return
        self._data.append(name)
        self._visit(value, False, self.names.get(name))

    def _read_class(self, cls: Any, names: list[str]) -> None:
        is_value = (
            issubclass(cls, tuple | enum.Enum)
            or (hasattr(cls, "__dataclass_fields__")
            and cls.__hash__ is not None)
        )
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
        given = {f"={name}": value for name, value in defaults.items()}
        for name, cell in zip(code.co_freevars, function.__closure__ or ()):
            try:
                given[name] = cell.cell_contents
            except ValueError:
                continue
        for name, at in used.items():
            if name in scope and function is self.subject and type(scope[name]) in (int, float):
                given[f"global {name}"] = scope[name]
            elif name in scope and name in self._loaded:
                self._code.append(name)
                self._visit(scope[name], True, at)
        for name, value in given.items():
            self._code.append(name)
            self._visit(value, constant or inspect.ismodule(value), used.get(name, place))
        if not constant:
            self._members[id(function)] = {
                n: unwrapped(v) for n, v in given.items() if not inspect.ismodule(v)
            }

    def _read_code(self, code: CodeType, scope: dict[str, Any]) -> Iterable[tuple[str, Place]]:
        """The names that `code` uses. It also notes strings, and refuses randomness from elsewhere."""
        self.codes.append(code)
        value = None
        for step in outline(code).steps:
            name = step.value
            if step.name == "LOAD_CONST":
                if isinstance(name, CodeType):
                    yield from self._read_code(name, scope)
                self.strings.update(dict.fromkeys(_strings_in(name)))
            elif step.name == "LOAD_DEREF" or step.name.startswith(
                ("IMPORT", "LOAD_G", "LOAD_ATTR", "LOAD_M", "LOAD_SUPER")
            ):
                place = Place(code.co_filename, step.line)
                if step.name == "LOAD_GLOBAL":
                    self._loaded.add(name)
                    value = scope.get(name)
                elif step.name == "IMPORT_NAME":
                    value = sys.modules.get(name)
                    self._visit(value, True)
                else:
                    value = getattr(value, name, None) if inspect.ismodule(value) else None
                if (
                    _is_random(value)
                    or name == "rvs"
                    or (step.name == "IMPORT_NAME" and name in _RANDOM_MODULES)
                ):
                    raise ModelError(place.say(FOREIGN_RANDOMNESS))
                yield name, place
                continue
            value = None

    def refuse_assignments(self) -> None:
        """Refuse the subject's code if it assigns to a global, or in its methods to one of its attributes."""
        bases = type(self.subject).__mro__
        own = {getattr(member, "__code__", None) for base in bases for member in vars(base).values()}
        for code in self.codes:
            steps = outline(code).steps
            for before, step in zip(steps, steps[1:]):  # noqa: RUF007
                is_own = before.value == code.co_varnames[0] if code.co_varnames else False
                is_own = is_own or (before.name == "SWAP" and hasattr(self.subject, str(step.value)))
                if step.name == "STORE_GLOBAL" or (step.name == "STORE_ATTR" and code in own and is_own):
                    raise ModelError(Place(code.co_filename, step.line).say(HIDDEN_STATE))


def _is_constant(value: Any) -> bool:
    if isinstance(value, tuple):
        return len(value) <= LONGEST_TUPLE
    if isinstance(value, MethodType | BuiltinMethodType):
        return inspect.isclass(value.__self__) or inspect.ismodule(value.__self__) or value.__self__ is None
    return (
        inspect.isroutine(value)
        or isinstance(value, np.ufunc)
        or (callable(value) and hasattr(value, "__name__"))
    )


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
