"""The types of values in compiled user code, called kinds: Numba's own, and a few that it lacks."""

from typing import Any, NamedTuple

from numba import types
from numba.extending import models, register_model

from playout.engine.symbols import SymbolType

INT, FLOAT, BOOL, NONE = types.int64, types.float64, types.boolean, types.none


class Refusal(Exception):
    """Compiled code cannot do this, so a call that gets here is handed to the interpreter."""

    place: Any = None


class Known(types.Dummy):
    """The kind of one object that is known while compiling: a function, class, module or tuple of names."""

    def __init__(self, value: Any) -> None:
        self.value = value
        super().__init__(str(value if type(value) is tuple else getattr(value, "__name__", "an object")))

    @property
    def key(self) -> Any:
        return self.value if type(self.value) is tuple else id(self.value)


NEVER = Known(("nothing",))
"""The kind of an unassigned variable, and of the items of a list that is always empty."""


class Word(SymbolType):
    """The kind of one particular string."""

    def __init__(self, text: str) -> None:
        super().__init__(None)
        self.literal_value, self.name = text, repr(text)

    @property
    def key(self) -> Any:
        return self.literal_value


class Items:
    """The kind of the items of the lists made at one place. Storing a float in any of them widens all."""

    def __init__(self) -> None:
        self.kind: Any = NEVER
        self.merged: Items | None = None

    @property
    def root(self) -> "Items":
        return self.merged.root if self.merged else self


class Row(types.Type):
    """A tuple, list or set whose length is known only at run time. It points to (length, items, capacity).

    It can be changed only if `items` is an `Items`; else that is the items' kind.
    """

    def __init__(self, items: Any, cls: type = tuple) -> None:
        self.items, self.cls, self.is_mutable = items, cls, isinstance(items, Items)
        super().__init__(cls.__name__ if self.is_mutable else f"{cls.__name__}[{items}]")

    @property
    def key(self) -> Any:
        return self.items, self.cls

    @property
    def item(self) -> Any:
        return self.items.root.kind if self.is_mutable else self.items


class Instance(types.Type):
    """An object with read-only attributes. It points to words; `fields` has each one's kind and first word.

    In place of a kind may stand a description of what compiled code cannot hold.
    """

    def __init__(self, cls: type, fields: dict[str, tuple[Any, int]]) -> None:
        self.instance_class, self.fields = cls, fields
        super().__init__(
            f"{cls.__name__}({', '.join(f'{name}: {kind}' for name, (kind, _) in fields.items())})"
        )

    @property
    def key(self) -> Any:
        return self.instance_class, tuple(self.fields.items())


register_model(Instance)(models.OpaqueModel)
register_model(Known)(models.OpaqueModel)
register_model(Row)(models.OpaqueModel)
register_model(Word)(lambda manager, kind: models.IntegerModel(manager, INT))


class Closure(NamedTuple):
    """A function with values for some of its free names. A parameter's default is named "=name"."""

    function: Any
    names: Any
    values: Any


class Generator(NamedTuple):
    """A call of a generator function that has yet to run, with all its variables."""

    function: Any
    names: Any
    values: Any


class Partial(NamedTuple):
    """A callable with its first arguments, and some keywords. Also a bound method."""

    function: Any
    args: Any
    names: Any
    values: Any


class Lookup(NamedTuple):
    """A dict that cannot be changed. A large one has `slots`, a hash table of positions."""

    keys: Any
    values: Any
    slots: Any


class View(NamedTuple):
    """A sequence computed on demand: `length(*parts)` items, which are `item(position, *parts)`."""

    length: Any
    item: Any
    parts: Any


class Cursor(NamedTuple):
    """A loop's place in a sequence."""

    source: Any
    position: Any


class Span(NamedTuple):
    """A range."""

    start: Any
    stop: Any
    step: Any


class Slice(NamedTuple):
    start: Any
    stop: Any
    step: Any


class Super(NamedTuple):
    """What `super()` gives."""

    after: Any
    owner: Any


class Outcomes(NamedTuple):
    """A `Distribution`."""

    values: Any
    probabilities: Any
    table: Any


def class_of(kind: Any) -> Any:
    """The Python class of a tuple, record, row, Enum member or parameter object."""
    if isinstance(kind, Row):
        return kind.cls
    return getattr(kind, "instance_class", tuple if isinstance(kind, types.BaseTuple) else None)


def is_tuple(kind: Any) -> bool:
    """Whether Python would see a tuple of known length, which the records above are not."""
    if not isinstance(kind, types.BaseTuple):
        return False
    cls = class_of(kind)
    return issubclass(cls, tuple) and cls.__module__ not in (__name__, "playout.engine.tape")


def is_number(kind: Any) -> bool:
    return isinstance(kind, types.Integer | types.Float | types.Boolean | types.IntEnumMember)


def tuple_of(kinds: Any, cls: Any = tuple) -> Any:
    kinds = tuple(kinds)
    if kinds and all(kind == kinds[0] for kind in kinds):
        return (
            types.UniTuple(kinds[0], len(kinds))
            if cls is tuple
            else types.NamedUniTuple(kinds[0], len(kinds), cls)
        )
    return types.Tuple(kinds) if cls is tuple else types.NamedTuple(kinds, cls)


def general(kind: Any) -> Any:
    """The kind without what it knows of particular numbers and strings."""
    if is_tuple(kind):
        return tuple_of(map(general, kind), kind.instance_class if hasattr(kind, "fields") else tuple)
    return SymbolType(None) if isinstance(kind, Word) else types.unliteral(kind)


def item_of(kind: Any) -> Any:
    """The kind that holds any item of a tuple or row."""
    if isinstance(kind, Row):
        return kind.item
    item = NEVER
    for field in dict.fromkeys(kind):
        item = unify(item, field)
    return general(item)


def unify(a: Any, b: Any) -> Any:
    """The narrowest kind that holds the values of both, or `Refusal`."""
    if a == b or b == NEVER:
        return a
    if a == NEVER:
        return b
    if NONE in (a, b) or isinstance(a, types.Optional) or isinstance(b, types.Optional):
        inner = [NEVER if kind == NONE else getattr(kind, "type", kind) for kind in (a, b)]
        return types.Optional(general(unify(*inner)))
    if is_number(a) and is_number(b):
        a, b = general(a), general(b)
        if a == b:
            return a
        return FLOAT if isinstance(a, types.Float) or isinstance(b, types.Float) else INT
    if isinstance(a, SymbolType) and isinstance(b, SymbolType) and general(a) == general(b):
        return general(a)
    if isinstance(a, types.Array) and isinstance(b, types.Array) and (a.dtype, a.ndim) == (b.dtype, b.ndim):
        return types.Array(
            a.dtype, a.ndim, a.layout if a.layout == b.layout else "A", not (a.mutable and b.mutable)
        )
    if isinstance(a, types.BaseTuple) and isinstance(b, types.BaseTuple) and len(a) == len(b):
        classes = {getattr(kind, "instance_class", tuple) for kind in (a, b)}
        if len(classes) == 1 or (tuple in classes and is_tuple(a) and is_tuple(b)):
            return tuple_of(map(unify, a, b), max(classes, key=lambda cls: cls is not tuple))
    elif all(is_tuple(kind) or isinstance(kind, Row) for kind in (a, b)):
        return _unify_rows(a, b)
    raise Refusal(f"a value is sometimes {describe(a)} and sometimes {describe(b)}")


def _unify_rows(a: Any, b: Any) -> Row:
    cls, other = (getattr(kind, "cls", tuple) for kind in (a, b))
    if cls is not other:
        raise Refusal(f"a value is sometimes a {cls.__name__} and sometimes a {other.__name__}")
    item = unify(item_of(a), item_of(b))
    if not (getattr(a, "is_mutable", False) and getattr(b, "is_mutable", False)):
        return Row(item, cls)
    if a.items.root is not b.items.root:
        b.items.root.merged = a.items.root
    a.items.root.kind = item
    return a


def describe(kind: Any) -> str:
    """A kind in the user's words."""
    if isinstance(kind, Known):
        return kind.name
    if isinstance(kind, types.Optional):
        return f"{describe(kind.type)} or None"
    if isinstance(kind, types.Array):
        return f"a {kind.ndim}-d array of {kind.dtype}"
    cls = class_of(kind)
    names = {
        Lookup: "a dict",
        Span: "a range",
        Closure: "a function",
        Partial: "a function",
        View: "an iterator",
    }
    if isinstance(cls, type):
        return names.get(cls, f"{'an' if cls.__name__[0] in 'AEIOUaeiou' else 'a'} {cls.__name__}")
    plain = {INT: "an int", FLOAT: "a float", BOOL: "a bool", NONE: "None", SymbolType(None): "a string"}
    return plain.get(general(kind), str(kind))
