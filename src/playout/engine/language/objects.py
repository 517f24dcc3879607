"""Attributes, classes and functions as values."""

import enum
import inspect
import math
import numbers
import operator
from types import FunctionType
from typing import Any

import numpy as np
from numba import types

from playout.engine.draws import Draws
from playout.engine.language import arrays, dicts, lists, sequences
from playout.engine.language.arithmetic import written_as
from playout.engine.language.kinds import (
    BOOL,
    INT,
    Closure,
    Instance,
    Known,
    Lookup,
    Refusal,
    Row,
    Span,
    Super,
    class_of,
    describe,
    general,
    is_number,
    is_tuple,
)
from playout.engine.language.stage import RULES, Stage, Value, rule
from playout.engine.struct import WORD, StructType
from playout.engine.symbols import SymbolType


def closure(stage: Stage, function: FunctionType, given: dict[str, Value]) -> Value:
    return stage.record(Closure(stage.known(function), stage.known(tuple(given)), stage.pack(given.values())))


def opened(stage: Stage, value: Value) -> tuple[FunctionType, dict[str, Value]]:
    function, names, values = stage.items(value)
    return function.kind.value, dict(zip(names.kind.value, stage.items(values)))


def bind(
    stage: Stage, function: FunctionType, given: dict[str, Value], args: Any, named: Any
) -> dict[str, Value]:
    """The variables with which a call begins."""
    code, named = function.__code__, dict(named)
    count = code.co_argcount + code.co_kwonlyargcount
    positional, extras = code.co_varnames[: code.co_argcount], iter(code.co_varnames[count:])
    defaults = dict(zip(positional[::-1], (function.__defaults__ or ())[::-1])) | (
        function.__kwdefaults__ or {}
    )
    variables = {name: value for name, value in given.items() if name[0] != "="} | dict(zip(positional, args))
    args = args[len(positional) :]
    for name in code.co_varnames[:count]:
        if name not in variables:
            variables[name] = named.pop(name, None) or given.get(f"={name}") or stage.constant(defaults[name])
    if code.co_flags & inspect.CO_VARARGS:
        variables[next(extras)], args = stage.pack(args), ()
    if code.co_flags & inspect.CO_VARKEYWORDS:
        variables[next(extras)], named = dicts.display(stage, list(named), list(named.values())), {}
    if args or named:
        raise Refusal(f"{function.__name__} gets other arguments than it takes")
    return variables


def spread(stage: Stage, function: Value, args: Value, named: int) -> list[Value]:
    """The arguments that `*args` stands for. If only run time knows how many, as many as the function takes."""
    args = sequences.sequence(stage, args)
    if is_tuple(args.kind):
        return stage.items(args)
    target = getattr(function.kind, "value", None)
    if target in (min, max):
        return [args]
    if isinstance(target, FunctionType) or hasattr(target, "_fields"):
        return sequences.unpack(stage, args, len(inspect.signature(target).parameters) - named)
    raise Refusal("this passes a number of arguments that compiled code cannot tell")


def construct(stage: Stage, cls: Any, args: Any, named: dict[str, Value]) -> Value:
    """A call of a NamedTuple or Enum class."""
    if isinstance(cls, enum.EnumType):
        members = tuple(cls)
        position = stage.call(tuple.index, tuple(member.value for member in members), *args)
        return stage.at(stage.constant(members), position)
    maker = next(base for base in cls.__mro__ if "__new__" in vars(base))
    if "_fields" not in vars(maker):
        raise Refusal(f"compiled code cannot make a {cls.__name__}; a NamedTuple will do")
    fields = bind(stage, cls.__new__, {}, [None, *args], named)
    return stage.pack([fields[name] for name in cls._fields], cls)


@rule(getattr)
def attribute(stage: Stage, owner: Value, word: Value) -> Value:
    owner, name = stage.present(owner), word.kind.literal_value
    kind, cls = owner.kind, class_of(owner.kind)
    if isinstance(kind, Known):
        if name == "_make" and hasattr(kind.value, "_fields"):
            return stage.partial(_make, owner)
        return stage.constant(getattr(kind.value, name))
    if isinstance(kind, types.Array):
        return arrays.attribute(stage, owner, name)
    if isinstance(kind, Instance) and name in kind.fields:
        return _field(stage, owner, name)
    if isinstance(kind, StructType) and name in kind.layout:
        get = stage.context.get_getattr(kind, name)
        return stage.emit(kind.layout[name][0], lambda b: get(stage.context, b, kind, owner.code, name))
    if cls is Super:
        after, owner = stage.items(owner)
        bases = class_of(owner.kind).__mro__
        return _inherited(stage, owner, name, bases[bases.index(after.kind.value) + 1 :])
    if cls is Lookup or isinstance(kind, Row) or cls is Span:
        if name not in lists.READERS and isinstance(kind, Row) and not kind.is_mutable:
            raise Refusal(f"this changes a {cls.__name__} that belongs to a parameter or a global")
        if cls is not Span or name in lists.READERS:
            return stage.partial(getattr({Lookup: dict, Span: range}.get(cls, cls), name), owner)
    if name in getattr(kind, "fields", ()):
        return stage.field(owner, kind.fields.index(name))
    if name == "_replace":
        return stage.partial(_replace, owner)
    if isinstance(cls, enum.EnumType) and (name in ("name", "value") or name in vars(next(iter(cls)))):
        table = stage.constant(tuple(getattr(member, name) for member in cls))
        return stage.at(table, stage.call(lists.position_of, tuple(cls), owner))
    if isinstance(kind, SymbolType) and kind.is_text and name in ("count", "index"):
        return stage.partial(_in_letters, getattr(tuple, name), owner)
    if isinstance(cls, type):
        return _inherited(stage, owner, name, cls.__mro__)
    if is_number(kind) and name in ("item", "bit_count"):
        return stage.partial(_plain if name == "item" else int.bit_count, owner)
    raise Refusal(f"compiled code has no .{name} for {describe(kind)}")


def _in_letters(method: Any, text: str, letter: str) -> int:
    sequences.insist(len(letter) == 1, "this looks for part of a string")
    return method(text, letter)


def _field(stage: Stage, owner: Value, name: str) -> Value:
    kind, at = owner.kind.fields[name]
    if isinstance(kind, str):
        raise Refusal(f"compiled code cannot hold {kind}")
    return stage.emit(
        kind, lambda b: stage.arena.load(kind, b.gep(b.bitcast(owner.code, WORD.as_pointer()), [WORD(at)]))
    )


def _inherited(stage: Stage, owner: Value, name: str, bases: Any) -> Value:
    for base in bases:
        if name in vars(base):
            member = vars(base)[name]
            if isinstance(member, property | enum.property):
                return stage.call(member.fget, owner)
            if isinstance(member, staticmethod | classmethod):
                return stage.constant(member.__get__(None, class_of(owner.kind)))
            is_method = callable(member) and hasattr(member, "__get__")
            return stage.partial(member, owner) if is_method else stage.constant(member)
    raise Refusal(f"{describe(owner.kind)} has no {name} here")


@rule(setattr)
def _assign(stage: Stage, owner: Value, word: Value, value: Value) -> Value:
    name = word.kind.literal_value
    if not isinstance(owner.kind, StructType):
        raise Refusal(f"this assigns to the attribute {name}")
    value = stage.cast(value, owner.kind.layout[name][0])
    signature = types.none(owner.kind, value.kind)
    stage.emit(None, lambda b: stage.context.get_setattr(name, signature)(b, [owner.code, value.code]))
    return stage.constant(None)


@rule()
def _plain(stage: Stage, x: Value) -> Value:
    return x if general(x.kind) == BOOL else stage.number(x)


@rule()
def _replace(stage: Stage, record: Value, /, **changes: Value) -> Value:
    fields = dict(zip(record.kind.fields, stage.items(record))) | changes
    if len(fields) > len(record.kind):
        raise Refusal(f"{describe(record.kind)} has no such field")
    return stage.pack(fields.values(), record.kind.instance_class)


@rule()
def _make(stage: Stage, cls: Value, items: Value) -> Value:
    return stage.pack(sequences.unpack(stage, items, len(cls.kind.value._fields)), cls.kind.value)


@rule(type)
def _type(stage: Stage, x: Value) -> Value:
    if not (is_tuple(x.kind) or isinstance(x.kind, Instance)):
        raise Refusal(f"compiled code cannot tell the type of {describe(x.kind)}")
    return stage.known(class_of(x.kind))


@rule(isinstance)
def _is_instance(stage: Stage, x: Value, classes: Value) -> Value:
    wanted = tuple(kind.value for kind in (classes.kind if is_tuple(classes.kind) else [classes.kind]))
    kind = general(getattr(x.kind, "type", x.kind))
    cls = {Lookup: dict, Span: range}.get(class_of(kind), class_of(kind))
    cls = cls or (
        np.ndarray if isinstance(kind, types.Array) else str if isinstance(kind, SymbolType) else None
    )
    if cls is None and not (is_number(kind) or kind == types.none):
        raise Refusal(f"compiled code cannot tell the type of {describe(kind)}")
    if (
        cls is None
        and is_number(kind)
        and any(issubclass(one, numbers.Number | np.generic) for one in wanted)
    ):
        raise Refusal("compiled code does not keep ints, floats and NumPy's numbers apart")
    return stage.both(stage.is_present(x), stage.constant(cls is not None and issubclass(cls, wanted)))


@rule()
def match_class(stage: Stage, x: Value, cls: Value, names: Value, count: Value) -> Value:
    """The attributes that a class pattern asks for, or None."""
    if not stage.call(isinstance, x, cls).kind.literal_value:
        return stage.constant(None)
    positional = cls.kind.value.__match_args__[: count.kind.literal_value] if count.kind.literal_value else ()
    return stage.pack(stage.call(getattr, x, name) for name in (*positional, *stage.items(names)))


# The draws that take or give items of any kind. They make the same draws as the methods of `Draws`.


@rule(Draws.choice)
def _choice(stage: Stage, rng: Value, a: Value, size: Any = None, replace: Any = True, p: Any = None) -> Any:
    if stage.constant(size).kind != types.none:
        return NotImplemented
    return stage.call(_choose, rng, stage.call(range, a) if is_number(a.kind) else a, p)


def _choose(rng: Any, items: Any, p: Any) -> Any:
    return sequences.item(items, rng.choose_position(len(items), None if p is None else _chances(p)))


@rule()
def _chances(stage: Stage, p: Value) -> Value:
    return p if isinstance(p.kind, types.Array) else stage.call(np.array, p, float)


@written_as(Draws.draw)
def _draw(rng: Any, distribution: Any) -> Any:
    return sequences.item(distribution.values, rng.pick_from(distribution.table))


@written_as(Draws.shuffle)
def _shuffle(rng: Any, x: Any) -> None:
    before = x.copy()
    for i, j in enumerate(rng.order(len(x))):
        x[i] = before[j]


@written_as(operator.itemgetter)
def _item_getter(key: Any) -> Any:
    return lambda x: x[key]


@written_as(math.dist)
def _distance(a: Any, b: Any) -> float:
    return math.sqrt(sum((x - y) ** 2 for x, y in zip(a, b, strict=True)))


RULES[math.gcd] = lambda stage, a, b: stage.native(math.gcd, stage.cast(stage.index(a), INT), stage.index(b))
