"""Copies of the user's functions that Numba can compile, and what constants, methods and attributes mean in them."""

import enum
import functools
import inspect
import operator
from types import CodeType, FunctionType, MethodType
from typing import Any

from numba import TypingError, njit, types

from playout.compiler.freeze import Freezer, Unsupported
from playout.compiler.junctions.keys import COMPILED_MARKS
from playout.compiler.junctions.marking import Marker
from playout.compiler.language import catalogue, containers, dicts, equality, operators, records
from playout.compiler.language.inlining import OPTIONS
from playout.compiler.language.kinds import (
    Alternatives,
    ListedType,
    LookupType,
    class_of,
    is_dataclass,
    is_tuple,
    opened,
)
from playout.compiler.language.operations import Operation, compiled_lambda, present
from playout.compiler.language.reductions import sort
from playout.compiler.lookups import TableLookup
from playout.compiler.numba_internals import import_array_functions
from playout.compiler.passes.number_classes import Findings
from playout.compiler.passes.pipeline import UserPipeline
from playout.compiler.passes.streaming import SINK
from playout.compiler.passes.substitution import CAPTURED
from playout.compiler.passes.syntax import HELPERS, rewrite
from playout.compiler.scan import Scan
from playout.compiler.user_code import source_of, unwrapped
from playout.runtime.layout import field_names, is_written
from playout.runtime.struct import StructType

_OWN_METHODS = {
    "_replace",
    "count",
    "index",
    "copy",
    "tolist",
    "sort",
    *dicts.METHODS,
    *catalogue.METHODS,
}
_OPERATORS = sorted(
    {"__len__", "__iter__", "__bool__", "__radd__", "__rmul__", "__copy__", "__deepcopy__", *vars(operator)}
    - {"__call__", "__add__", "__sub__", "__mul__"}
)


class Copies:
    """Compilable copies of the functions that `scan` found. `key` makes their names unique for the linker.

    `methods` and `attributes` are the names whose meaning it gives, and `members` those of the user's own methods.
    With a `marker`, the copies report their junctions to a tape.
    """

    def __init__(self, scan: Scan, key: str, marker: Marker | None = None) -> None:
        self.scan = scan
        self.marker = marker
        self.key = key
        self.records = scan.records
        self.freezer = Freezer(scan.members.get, self.records)
        self.place_numbers = {place: number for number, place in enumerate(scan.places)}
        self.findings = Findings()
        self.finish: Any = None  # What a subject that is a function passes each of its results through.
        self.has_mixed_actions = Alternatives in scan.others
        self._functions: dict[tuple[FunctionType, bool], Any] = {}
        self._count = 0
        self._operations: list[Operation] = []
        self.caller = functools.cache(self._caller)
        self.maker = functools.cache(self._maker)
        classes = [value for _, value in scan.seen.values() if isinstance(value, type)]
        members = [item for cls in classes for base in cls.__mro__ for item in vars(base).items()]
        for cls in classes:
            if cls is not type(scan.subject) and (name := self._special_method(cls)):
                raise TypingError(f"compiled code cannot use the {name} of {cls.__name__}")
        members += [item for fields in scan.members.values() for item in fields.items()]
        self.members = {
            name for name, member in members if self.is_followed(getattr(member, "__func__", member))
        }
        self.methods = _OWN_METHODS | {
            name for name, member in members if callable(member) or isinstance(member, classmethod)
        }
        self.methods -= {"append", "extend", "insert", "add"}  # From those Numba infers the type of a list.
        self.attributes = {
            name
            for cls in classes
            if issubclass(cls, tuple | enum.Enum) or cls in self.records
            for name in scan.names
            if name not in field_names(cls)
            and hasattr(next(iter(cls), cls) if issubclass(cls, enum.Enum) else cls, name)
        }

    def owns_state(self, function: Any) -> bool:
        """Whether this is the copy of a model's `step`, and only playout calls that."""
        step: Any = getattr(type(self.scan.subject), "step", None)
        is_step = getattr(self._functions.get((step, False)), "py_func", None) is function
        return is_step and self.scan.names.get("step", True) is None

    def named(self, function: Any) -> Any:
        """The function, under a name that no other has."""
        self._count += 1
        function.__qualname__ = f"{function.__name__.strip('<>')}_{self._count}_{self.key}"
        return function

    def function(self, original: FunctionType, is_data: bool = False) -> Any:
        """The compilable copy. If the function `is_data`, it first takes the record of what it captures."""
        if (original, is_data) in self._functions:
            return self._functions[original, is_data]
        self._functions[original, is_data] = self._copy(original, is_data, {})
        return self._functions[original, is_data]

    def streamed(self, name: str, add: Operation, has_items: Operation) -> Any:
        """The copy of the subject's method as `streaming` rewrites it, or None if it has no plain source."""
        subject = self.scan.subject
        method: Any = unwrapped(inspect.getattr_static(subject, name))
        if name in vars(subject) or not (self.is_followed(method) and source_of(method.__code__)):
            return None
        return self._copy(method, False, {"po_add": add, "po_has_items": has_items})

    def _copy(self, original: FunctionType, is_data: bool, sink_helpers: dict[str, Any]) -> Any:
        captured = self.scan.members[id(original)] if is_data else {}
        scope = {**original.__globals__, **HELPERS, **COMPILED_MARKS, **sink_helpers}
        variables = {name.removeprefix("free_") for name in captured if name.startswith("free_")}
        finish = self.finish if is_data and original is self.scan.subject else None
        methods = {code.co_name for code in self.scan.codes}
        code, lifted = rewrite(
            original.__code__,
            original.__globals__,
            variables,
            methods,
            bool(sink_helpers),
            self.marker,
            bool(finish),
        )
        cells = dict(zip(original.__code__.co_freevars, original.__closure__ or ()))
        scope |= {inner.co_name: self._compile(FunctionType(inner, scope), None, set()) for inner in lifted}
        copy: Any = FunctionType(
            code, scope, original.__name__, None, tuple(cells[name] for name in code.co_freevars)
        )
        copy.finish = finish
        parameters = []
        if is_data:
            parameters.append(inspect.Parameter(CAPTURED, inspect.Parameter.POSITIONAL_OR_KEYWORD))
        for given in inspect.signature(original, follow_wrapped=False).parameters.values():
            default = given.empty if is_data or given.default is given.empty else self.constant(given.default)
            kind = (
                given.POSITIONAL_OR_KEYWORD
                if given.kind in (given.KEYWORD_ONLY, given.POSITIONAL_ONLY)
                else given.kind
            )
            parameters.append(inspect.Parameter(given.name, kind, default=default))
        if sink_helpers:
            parameters.append(inspect.Parameter(SINK, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=None))
        copy.__signature__ = inspect.Signature(parameters, __validate_parameters__=False)
        home = cells["__class__"].cell_contents if "__class__" in cells else None
        return self._compile(copy, home, variables)

    def _compile(self, copy: Any, home: type | None, variables: set[str]) -> Any:
        copy.copies = self
        copy.home = home
        copy.variables = variables
        return njit(self.named(copy), pipeline_class=UserPipeline, boundscheck=True, **OPTIONS)

    def nested(self, code: CodeType, scope: dict[str, Any]) -> Any:
        """The copy of a lambda or inner function that captures nothing."""
        return self._compile(FunctionType(code, scope), None, set())

    def compiling(self) -> list[FunctionType]:
        """The user's functions whose copies Numba is compiling at this moment."""
        return [original for (original, _), copy in self._functions.items() if copy.is_compiling]

    def is_followed(self, value: Any) -> bool:
        """Whether this is one of the user's functions that the scan reached."""
        return isinstance(value, FunctionType) and any(value.__code__ is code for code in self.scan.codes)

    def constant(self, value: Any) -> Any:
        """What stands for a global or a literal."""
        if isinstance(value, Operation) or hasattr(getattr(value, "py_func", None), "copies"):
            return value
        value = unwrapped(value)
        if self.is_followed(value):
            return self.function(value)
        if isinstance(value, enum.EnumType):
            value = tuple(value)
        if isinstance(value, range) or (isinstance(value, MethodType) and isinstance(value.__self__, type)):
            return value
        try:
            return self.freezer.freeze(value)
        except Unsupported:
            return value

    def bound(self, method: Any) -> Any:
        """The copy of a static or class method. In the latter, the class is a constant."""
        if not isinstance(method, MethodType):
            return self.constant(method)
        first = method.__func__.__code__.co_varnames[0]
        copy = self.constant(method.__func__).py_func
        own: Any = FunctionType(copy.__code__, copy.__globals__, copy.__name__, None, copy.__closure__)
        parameters = list(copy.__signature__.parameters.values())
        own.__signature__ = inspect.Signature([*parameters[1:], parameters[0].replace(default=None)])
        own.given = {first: method.__self__}
        return self._compile(own, copy.home, set())

    def _special_method(self, cls: type) -> str | None:
        """An operator that the user's class defines. Numba would apply that of a tuple or a number."""
        members = ((name, getattr(cls, name, None)) for name in _OPERATORS if name.startswith("__"))
        own = (name for name, member in members if self.is_followed(member) and is_written(member))
        return next((name for name in own if name != "__eq__" or issubclass(cls, tuple | enum.Enum)), None)

    def _maker(self, cls: Any) -> Any:
        """`make(fields)`, which does as `cls(*fields)`."""
        constructors = [getattr(cls, name) for name in ("__new__", "__init__", "__setattr__")]
        is_plain = tuple(inspect.signature(cls).parameters) == field_names(cls)
        if not is_plain or any(is_written(f) and f.__code__.co_name != "<lambda>" for f in constructors):
            raise TypingError(
                f"compiled code cannot make a {cls.__name__}, which has a constructor of its own"
            )
        finish: Any = getattr(cls, "__post_init__", None)
        if not self.is_followed(finish) or issubclass(cls, tuple):
            return records.maker(cls)
        return compiled_lambda(
            "x", "(finish(make(x)), make(x))[1]", make=records.maker(cls), finish=self.function(finish)
        )

    def binary(self, op: Any, in_place: Any = None) -> Operation:
        """An arithmetic operator, which one of the user's classes may define."""
        name = f"__{op.__name__}__"
        plain = operators.binary(op, in_place, self.scan.uses_numpy)
        if op is operator.lshift and self.scan.has_long_ints and not (in_place and self.scan.uses_numpy):
            return operators.long_shift
        if name not in self.members:
            return plain
        return Operation(
            lambda a, b: self.caller(name) if self.is_followed(getattr(class_of(a), name, None)) else plain,
            self._operations,
        )

    def member_of(self, cls: Any) -> Any:
        """`cls(value)`, for an Enum."""
        members = self.constant(tuple(cls))
        values = self.constant(tuple(member.value for member in cls))
        return compiled_lambda(
            "x", "members[index(values, x)]", members=members, values=values, index=equality.index
        )

    def attribute(self, name: str) -> Operation:
        """`x.name`, where that may be a property or a constant of a NamedTuple, or belong to an Enum member."""

        @functools.cache
        def choose(kind: Any) -> Any:
            kind = present(kind)
            cls = class_of(kind)
            member = inspect.getattr_static(cls, name, None) if isinstance(cls, type) else None
            if self.is_followed(getattr(member, "fget", None)) and name not in _fields_of(kind):
                return self.function(member.fget), kind  # type: ignore[union-attr]
            if isinstance(cls, enum.EnumType):
                members = self.constant(cls)
                values = self.constant(tuple(map(operator.attrgetter(name), cls)))
                return compiled_lambda(
                    "x", "values[index(members, x)]", members=members, values=values, index=equality.index
                ), kind
            if (is_tuple(kind) or is_dataclass(kind)) and name not in _fields_of(kind) and member is not None:
                return compiled_lambda("x", "value", value=self.constant(member)), kind
            return compiled_lambda("x", f"x.{name}"), kind

        return Operation(choose, self._operations)

    def item(self, text: str) -> Operation:
        """`x["text"]`, whose type may depend on the text."""

        @functools.cache
        def choose(kind: Any) -> Any:
            if text in getattr(kind, "texts", ()):
                return compiled_lambda("x", f"opened(x)[1][{kind.texts.index(text)}]", opened=opened)
            return compiled_lambda("x", "x[key]", key=self.constant(text))

        return Operation(choose, self._operations)

    def _caller(self, name: str, keywords: tuple[str, ...] = ()) -> Operation:
        """`x.name(...)`, taking `x` and then all arguments by position, the last of them for `keywords`."""

        @functools.cache
        def choose(*kinds: Any) -> Any:
            kinds = present(kinds[0]), *kinds[1:]
            if Alternatives in map(class_of, kinds):
                return _for_each_kind(self.caller(name, keywords), kinds)
            names = [f"a{i}" for i in range(len(kinds) - 1)]
            args = names[: len(names) - len(keywords)]
            named = dict(zip(keywords, names[len(names) - len(keywords) :]))
            function, args, named = self._resolve(kinds[0], "x", name, args, named)
            if isinstance(function, str):
                return compiled_lambda(", ".join(["x", *names]), _call(function, args, named)), *kinds
            if (
                args == ["x", *names]
                and not named
                and (isinstance(function, Operation) or _arity(function) == len(kinds))
            ):
                return function, *kinds
            return compiled_lambda(
                ", ".join(["x", *names]), _call("function", args, named), function=function
            ), *kinds

        return Operation(lambda *kinds: choose(*map(types.unliteral, kinds)), self._operations)

    def _resolve(self, kind: Any, x: str, name: str, args: list[str], named: dict[str, str]) -> Any:
        """The function that `x.name(*args, **named)` calls, and its arguments. Texts are expressions."""
        cls = class_of(kind)
        fields = _fields_of(kind)
        if name in fields:
            return self._resolve(fields[name], f"{x}.{name}", "__call__", args, named)
        if cls is functools.partial:
            first = [f"{x}.{field}" for field in fields if field.startswith("arg_")]
            given = {
                field.removeprefix("named_"): f"{x}.{field}" for field in fields if field.startswith("named_")
            }
            return self._resolve(fields["function"], f"{x}.function", name, first + args, given | named)
        if isinstance(cls, TableLookup) and name == "__call__":
            return cls.function, [x, *args], named
        if isinstance(cls, FunctionType):
            rest = list(inspect.signature(cls, follow_wrapped=False).parameters)[len(args) :]
            defaults = {other: f"{x}.default_{other}" for other in rest if f"default_{other}" in fields}
            return self.function(cls, is_data=True), [x, *args], defaults | named
        member = unwrapped(inspect.getattr_static(cls, name, None)) if isinstance(cls, type) else None
        if self.is_followed(member):
            return self.function(member), [x, *args], named  # type: ignore[arg-type]
        if isinstance(member, staticmethod | classmethod) and self.is_followed(unwrapped(member.__func__)):
            return self.bound(getattr(cls, name)), args, named
        if name == ("__replace__" if is_dataclass(kind) else "_replace") and named.keys() <= fields.keys():
            make = self.maker(cls) if is_dataclass(kind) else records.maker(cls)
            return (
                make,
                [f"({''.join(named.get(field, f'{x}.{field}') + ', ' for field in fields)})", *args],
                {},
            )
        if name == "sort" and type(kind) is types.List and not args:
            return (
                compiled_lambda("x, key=None, reverse=False", "(sort(x, key, reverse), None)[1]", sort=sort),
                [x],
                named,
            )
        if isinstance(kind, LookupType) and name in dicts.METHODS:
            return dicts.METHODS[name], [x, *args], named
        dimensions = kind.ndim if isinstance(kind, types.Array) else None
        is_parameter = isinstance(kind, ListedType) or is_tuple(kind)  # A list that is one is held so.
        if (name == "tolist" and dimensions == 1) or (name == "copy" and is_parameter):
            return containers.new_list, [x, *args], named
        if name in ("count", "index") and (is_tuple(kind) or isinstance(kind, ListedType | types.List)):
            return getattr(equality, name), [x, *args], named
        if name == "__call__" or isinstance(kind, StructType):
            return x if name == "__call__" else f"{x}.{name}", args, named
        return catalogue.listed(f".{name}()", tuple(named)), [x, *args, *named.values()], {}


def _for_each_kind(function: Any, kinds: tuple[Any, ...]) -> Any:
    """What calls `function` with the action that stands among its arguments, whichever kind that is of."""
    names = [f"a{i}" for i in range(len(kinds))]
    at = [*map(class_of, kinds)].index(Alternatives)
    *calls, last = (
        _call("function", [*names[:at], f"a{at}[{field}]", *names[at + 1 :]], {})
        for field in range(1, len(kinds[at]))
    )
    branches = "".join(f"{call} if a{at}[0] == {number} else " for number, call in enumerate(calls))
    return compiled_lambda(", ".join(names), branches + last, function=function)


def copies_of(scan: Scan, key: str) -> Copies:
    """A scan keeps its copies, so that a second build compiles only the functions that draw."""
    if "copies" not in vars(scan):
        import_array_functions()
        vars(scan)["copies"] = Copies(scan, key)
    return vars(scan)["copies"]


def _fields_of(kind: Any) -> dict[str, Any]:
    if isinstance(kind, types.BaseNamedTuple):
        return dict(zip(kind.fields, kind))
    layout = getattr(kind, "layout", None)
    return {name: field for name, (field, _) in layout.items()} if isinstance(layout, dict) else {}


def _arity(function: Any) -> int:
    parameters = (
        inspect.signature(function.py_func).parameters.values() if hasattr(function, "py_func") else ()
    )
    return -1 if any(given.kind == given.VAR_POSITIONAL for given in parameters) else len(parameters)


def _call(function: str, args: list[str], named: dict[str, str]) -> str:
    return f"{function}({', '.join([*args, *(f'{name}={value}' for name, value in named.items())])})"
