"""The Numba types that stand for Python values which Numba lacks, and how types are merged."""

import functools
import operator
from typing import Any

import numpy as np
from numba import TypingError, from_dtype, typeof, types
from numba.extending import (
    intrinsic,
    lower_cast,
    models,
    overload,
    overload_method,
    register_model,
    typeof_impl,
)

from playout.compiler.language.inlining import InlinedPipeline
from playout.compiler.language.lists import new_list, release_temporaries, temporary_list
from playout.compiler.numba_internals import Conversion, impl_ret_borrowed, infer_global, lower_constant
from playout.runtime.numba_internals import AbstractTemplate, cgutils, cpu_target
from playout.runtime.symbols import SymbolType, symbol_code

INLINE = {"jit_options": {"forceinline": True}, "strict": False}


class Symbol:
    """A string or Enum member on its way into compiled code."""

    def __init__(self, member: Any) -> None:
        self.value = symbol_code(member)
        self._numba_type_ = SymbolType(type(member) if hasattr(member, "_name_") else None)


@lower_constant(SymbolType)
def _constant_symbol(context: Any, builder: Any, kind: SymbolType, symbol: Symbol) -> Any:
    return context.get_constant(types.int64, symbol.value)


@intrinsic
def word_of(typing: Any, symbol: Any) -> Any:
    return types.int64(symbol), lambda context, builder, signature, args: args[0]


class KnownSymbol(SymbolType):
    """The type of one string or Enum member, which tells a kind of action from the others."""

    def __init__(self, cls: type | None, code: int) -> None:
        super().__init__(cls)
        self.code = code
        self.name = f"{SymbolType(cls)}={code}"

    @property
    def key(self) -> Any:
        return self.instance_class, self.code

    def can_convert_to(self, context: Any, other: Any) -> Any:
        return Conversion.safe if other == SymbolType(self.instance_class) else None

    def unify(self, context: Any, other: Any) -> Any:
        is_alike = isinstance(other, SymbolType) and other.instance_class is self.instance_class
        return SymbolType(self.instance_class) if is_alike else None


lower_cast(SymbolType, SymbolType)(lambda context, builder, source, target, value: value)
types.Hashable.register(SymbolType)


@overload_method(SymbolType, "__hash__", **INLINE)
def _hash_symbol(x: Any) -> Any:
    """With `==`, this lets Numba's sets hold symbols."""
    return lambda x: word_of(x)


@overload(operator.eq, **INLINE)
def _equal_symbols(a: Any, b: Any) -> Any:
    return (lambda a, b: word_of(a) == word_of(b)) if isinstance(a, SymbolType) and a == b else None


@overload(operator.ne, **INLINE)
def _unequal_symbols(a: Any, b: Any) -> Any:
    return (lambda a, b: word_of(a) != word_of(b)) if isinstance(a, SymbolType) and a == b else None


class HeldAs(types.Type):
    """A type with operations of its own, whose values are held like those of `stored_as`."""

    stored_as: Any


def _held_as(manager: Any, kind: HeldAs) -> Any:
    return manager.lookup(kind.stored_as)


class StringType(HeldAs):
    """A string that compiled code made, held as the words of its letters."""

    stored_as = types.Array(types.int64, 1, "C", readonly=True)

    def unify(self, context: Any, other: Any) -> Any:
        return self if is_text(other) and class_of(other) is None else None


class LongType(HeldAs):
    """An int of up to 128 bits, held as its low and its high word."""

    stored_as = types.UniTuple(types.int64, 2)

    def unify(self, context: Any, other: Any) -> Any:
        return common([self, other]) if is_number(other) else None


STRING = StringType("string")
LONG = LongType("long int")


class Long(tuple[int, int]):
    """An int of more than 64 bits on its way into compiled code."""

    _numba_type_ = LONG

    def __new__(cls, n: int) -> "Long":
        return super().__new__(cls, ((n + 2**63) % 2**64 - 2**63, n >> 64))


class SetType(HeldAs):
    """A set that cannot change, held as a sequence of its items: a frozenset, a parameter or a global."""

    def __init__(self, stored_as: Any, is_frozen: bool) -> None:
        self.stored_as = stored_as
        self.is_frozen = is_frozen
        self.is_empty = is_empty(stored_as)
        self.dtype = common(stored_as) if is_tuple(stored_as) else stored_as.dtype
        super().__init__(f"{'frozenset' if is_frozen else 'set'} of {stored_as}")

    @property
    def key(self) -> Any:
        return self.stored_as, self.is_frozen

    def unify(self, context: Any, other: Any) -> Any:
        if self == EMPTY_SET and isinstance(other, types.Set):
            return other
        if not (isinstance(other, SetType) and self.is_frozen == other.is_frozen):
            return None
        item = common(kind.dtype for kind in (self, other) if kind.dtype)
        return item and SetType(LooseTuple(item), self.is_frozen)


class FixedSet(tuple[Any]):
    """A set on its way into compiled code. Its one field has the items."""

    is_frozen = False


typeof_impl.register(FixedSet)(lambda value, context: SetType(typeof(value[0]), value.is_frozen))
typeof_impl.register(Long)(lambda value, context: LONG)
for _kind in StringType, LongType, SetType:
    register_model(_kind)(_held_as)
register_model(KnownSymbol)(lambda manager, kind: manager.lookup(SymbolType(kind.instance_class)))


@lower_constant(LongType)
@lower_constant(SetType)
def _constant_held(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    return context.get_constant_generic(builder, kind.stored_as, tuple(value) if kind == LONG else value[0])


class Listed(np.ndarray):
    """A list of numbers that is a parameter or a global; or of what has the Numba type `item_type`."""

    item_type: Any = None


class ListedType(types.Array):
    """It reads like an array, but its operators are a list's."""

    def __init__(self, dtype: Any, layout: str = "C") -> None:
        super().__init__(dtype, 1, layout, readonly=True, name=f"list of {dtype} ({layout})")

    def __repr__(self) -> str:
        return self.name  # An array's would do for both in the keys of the disk cache.

    def copy(self, dtype: Any = None, ndim: Any = None, layout: Any = None, readonly: Any = None) -> Any:
        if dtype in (None, self.dtype) and ndim in (None, 1) and readonly is not False:  # A slice.
            return ListedType(self.dtype, layout or self.layout)
        return super().copy(dtype, ndim, layout, readonly)


register_model(ListedType)(models.ArrayModel)
typeof_impl.register(Listed)(lambda value, context: ListedType(value.item_type or from_dtype(value.dtype)))


@lower_cast(ListedType, types.Array)
@lower_cast(types.Array, ListedType)
def _as_array(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return value


class ListAsTuple(tuple[Any, ...]):
    """Any other list that is a parameter or a global. Numba takes it for a NamedTuple."""

    _fields = ()
    _asdict = None


class Alternatives(tuple[Any, ...]):
    """An action of one of several kinds: the number of its kind, and then a field for each kind."""

    _fields = ()
    _asdict = None


EMPTY_LIST = types.NamedTuple([], ListAsTuple)
"""The type of a `[]` that is never filled. Where it meets another list, it becomes a list like that."""


@lower_cast(types.NamedTuple, types.List)
def _cast_empty_list(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    if source != EMPTY_LIST:
        raise NotImplementedError(f"Numba does not cast {source} to {target}")
    return temporary_list(context, builder, target, [])


@functools.lru_cache(256)
def stand_in(base: type, original: Any, fields: tuple[str, ...], is_whole: bool = False) -> Any:
    """A class that Numba takes for a struct or a NamedTuple, and that `stands_for` a class or function.

    Unless it `is_whole`, it has only the attributes that the code reads.
    """
    members = {"stands_for": original, "is_whole": is_whole, "_fields": fields, "_asdict": None}
    return type(original.__name__, (base,), {**members, "__module__": __name__})


def record_class(cls: type, fields: tuple[str, ...]) -> Any:
    """What stands for a dataclass that compiled code can make, compare and store."""
    return stand_in(tuple, cls, fields, True)


class LooseTuple(types.List):
    """A tuple whose length is known only at run time. It is held as a list."""

    def __init__(self, dtype: Any, reflected: bool = False) -> None:
        super().__init__(dtype)
        self.name = f"tuple of {self.dtype}"

    def __unliteral__(self) -> Any:
        return self

    def unify(self, context: Any, other: Any) -> Any:
        if isinstance(other, LooseTuple) or is_tuple(other):
            dtype = common([self.dtype, *(other if is_tuple(other) else [other.dtype])])
            return dtype and LooseTuple(dtype)
        return None


register_model(LooseTuple)(models.ListModel)


@lower_cast(types.BaseTuple, LooseTuple)
@lower_cast(types.NamedTuple, LooseTuple)
def _loosen(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return temporary_list(
        context, builder, target, _cast_items(context, builder, value, source, target.dtype)
    )


class DequeType(types.List):
    """A deque without a `maxlen`. It is held as a list."""

    def __init__(self, dtype: Any) -> None:
        super().__init__(dtype)
        self.name = f"deque of {self.dtype}"

    def __unliteral__(self) -> Any:
        return self

    def __repr__(self) -> str:
        return self.name

    def copy(self, dtype: Any = None, reflected: Any = None) -> Any:
        return DequeType(dtype or self.dtype)

    def unify(self, context: Any, other: Any) -> Any:
        dtype = isinstance(other, DequeType) and context.unify_pairs(self.dtype, other.dtype)
        return DequeType(dtype) if dtype else None


register_model(DequeType)(models.ListModel)


def _cast_items(context: Any, builder: Any, value: Any, source: Any, item: Any) -> list[Any]:
    return [context.cast(builder, *pair, item) for pair in zip(cgutils.unpack_tuple(builder, value), source)]


class Lookup(tuple[Any, Any]):
    """The keys and the values of a dict that gets no new keys. `texts` has the keys, if all are strings."""

    texts: tuple[str, ...] = ()


NO_ITEMS = types.Tuple([types.Tuple([])] * 2)
"""How `{}` is held until its first item shows the types of its lists."""


class LookupType(HeldAs):
    """A dict, held as the pair `stored_as`. In one that `counts`, a missing key has the value 0."""

    def __init__(self, stored_as: Any, texts: tuple[str, ...] = (), counts: bool = False) -> None:
        self.stored_as = stored_as
        self.texts = texts
        self.counts = counts
        super().__init__(f"{'Counter' if counts else 'dict'} of {stored_as}{texts or ''}")

    @property
    def key(self) -> Any:
        return self.stored_as, self.texts, self.counts

    def unify(self, context: Any, other: Any) -> Any:
        if not isinstance(other, LookupType) or self.counts != other.counts:
            return None
        if self.stored_as == NO_ITEMS and isinstance(other.stored_as[0], types.List):
            return other
        stored_as = context.unify_pairs(self.stored_as, other.stored_as)
        return stored_as and LookupType(
            stored_as, self.texts if self.texts == other.texts else (), self.counts
        )


@lower_cast(LookupType, LookupType)
def _cast_lookup(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    if source.stored_as == NO_ITEMS:
        lists = [temporary_list(context, builder, kind, []) for kind in target.stored_as]
        return context.make_tuple(builder, target.stored_as, lists)
    return context.cast(builder, value, source.stored_as, target.stored_as)


register_model(LookupType)(_held_as)
typeof_impl.register(Lookup)(lambda value, context: LookupType(typeof(tuple(value)), value.texts))


@lower_constant(LookupType)
def _constant_lookup(context: Any, builder: Any, kind: LookupType, value: Lookup) -> Any:
    return context.get_constant_generic(builder, kind.stored_as, tuple(value))


def retyped(choose: Any) -> Any:
    """An intrinsic that gives its argument the type `choose(type)`, which must be held in the same way."""

    def define(typing: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return impl_ret_borrowed(context, builder, signature.return_type, args[0])

        return choose(value)(value), emit

    return intrinsic(define)


@retyped
def opened(kind: LookupType) -> Any:
    """A dict's keys and values. Type inference comes back here once it has seen the first item."""
    if kind.stored_as == NO_ITEMS:
        raise TypingError("a dict is never filled")
    return kind.stored_as


same = retyped(lambda kind: kind)
held = retyped(lambda kind: kind.stored_as)
as_loose_tuple = retyped(lambda kind: LooseTuple(kind.dtype))
as_list = retyped(lambda kind: types.List(kind.dtype))
as_plain_array = retyped(lambda kind: types.Array(kind.dtype, 1, kind.layout, readonly=True))


def class_of(kind: Any) -> Any:
    """The user's class, or function, that values of this type stand for."""
    cls = getattr(kind, "instance_class", None)
    return vars(cls)["stands_for"] if cls and "stands_for" in vars(cls) else cls


def is_tuple(kind: Any) -> bool:
    return isinstance(kind, types.BaseTuple) and not hasattr(
        getattr(kind, "instance_class", None), "stands_for"
    )


def is_dataclass(kind: Any) -> bool:
    return getattr(getattr(kind, "instance_class", None), "is_whole", None) is True and not is_tuple(kind)


def is_list_as_tuple(kind: Any) -> bool:
    return class_of(kind) is ListAsTuple


def is_list(kind: Any) -> bool:
    return is_list_as_tuple(kind) or (
        isinstance(kind, ListedType | types.List) and not isinstance(kind, LooseTuple | DequeType)
    )


def is_any_tuple(kind: Any) -> bool:
    return (is_tuple(kind) and not is_list_as_tuple(kind)) or isinstance(kind, LooseTuple)


def is_number(kind: Any) -> bool:
    return isinstance(kind, types.Integer | types.Float | types.Boolean | types.IntEnumMember | LongType)


def is_text(kind: Any) -> bool:
    return kind == STRING or (isinstance(kind, SymbolType) and kind.is_text)


def is_set(kind: Any) -> bool:
    return isinstance(kind, types.Set | SetType)


def is_empty(kind: Any) -> bool:
    """Whether the type says that a tuple or a list has no items."""
    return is_tuple(kind) and not len(kind)


def common(kinds: Any) -> Any:
    """The type that holds values of all these types, or None."""
    kinds = list(dict.fromkeys(map(types.unliteral, kinds)))
    if len(kinds) > 1 and all(map(is_number, kinds)):
        has_float = any(isinstance(kind, types.Float) for kind in kinds)
        return types.float64 if has_float else LONG if LONG in kinds else types.int64
    if all(isinstance(kind, types.BaseAnonymousTuple) for kind in kinds) and len({*map(len, kinds)}) > 1:
        item = common([item for kind in kinds for item in kind])
        return item and LooseTuple(item)
    return cpu_target.typing_context.unify_types(*kinds) if kinds else None


EMPTY_SET = SetType(types.Tuple([]), False)
"""As `EMPTY_LIST`, for `set()`."""


@intrinsic
def uniform(typing: Any, items: Any) -> Any:
    """A plain tuple with the same items, all of one type, so that a loop or a variable can index it."""
    item = common(items) if len(items) else types.int64
    if item is None:
        return None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        fields = _cast_items(context, builder, args[0], signature.args[0], item)
        made = cgutils.pack_array(builder, fields, context.get_value_type(item))
        return impl_ret_borrowed(context, builder, signature.return_type, made)

    return types.UniTuple(item, len(items))(items), emit


@intrinsic
def list_of_fields(typing: Any, items: Any) -> Any:
    kind = types.List(common(items))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return new_list(
            context, builder, kind, _cast_items(context, builder, args[0], signature.args[0], kind.dtype)
        )

    return kind(items), emit


def _indexed(items: Any, key: Any) -> Any:
    raise NotImplementedError("only compiled code calls this")


@infer_global(operator.getitem)
class _TupleIndex(AbstractTemplate):
    """An overload of `getitem` itself would also serve the user's own `@njit` functions."""

    def generic(self, args: Any, kwargs: Any) -> Any:
        if not InlinedPipeline.depth or not _index_by_variable(*args):
            return None
        return self.context.resolve_value_type(_indexed).get_call_type(self.context, args, kwargs)

    def get_impl_key(self, signature: Any) -> Any:
        return self.context.resolve_value_type(_indexed).get_impl_key(signature)


@overload(_indexed, **INLINE)
def _index_by_variable(items: Any, key: Any) -> Any:
    if not is_tuple(items) or isinstance(key, types.Literal) or not len(items):
        return None
    if isinstance(key, types.SliceType):
        return lambda items, key: as_loose_tuple(list(uniform(items))[key])
    if isinstance(key, types.Integer | types.IntEnumMember) and not isinstance(
        items, types.UniTuple | types.NamedUniTuple
    ):
        if isinstance(common(items), LooseTuple):
            return lambda items, key: _loosened(items, key)
        return lambda items, key: uniform(items)[key]
    return None


@intrinsic
def _loosened(typing: Any, rows: Any, key: Any) -> Any:
    """`rows[key]`, where the rows are tuples of several lengths. Only that row is made a `LooseTuple`."""
    kind = common(rows)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        cell = cgutils.alloca_once(builder, context.get_value_type(kind))
        found = cgutils.false_bit
        for i, (row, own) in enumerate(zip(cgutils.unpack_tuple(builder, args[0]), signature.args[0])):
            ends = (builder.icmp_signed("==", args[1], args[1].type(at)) for at in (i, i - len(rows)))
            is_chosen = builder.or_(*ends)
            found = builder.or_(found, is_chosen)
            with builder.if_then(is_chosen):
                row = context.cast(builder, row, own, kind)
                builder.store(impl_ret_borrowed(context, builder, kind, row), cell)
                release_temporaries(context, builder)
        with cgutils.if_unlikely(builder, builder.not_(found)):
            context.call_conv.return_user_exc(builder, IndexError, ())
        return builder.load(cell)

    return kind(rows, types.int64), emit


def _unify_named(self: Any, context: Any, other: Any) -> Any:
    if not InlinedPipeline.depth:
        return None
    if self == EMPTY_LIST and type(other) is types.List:
        return other
    cls = getattr(
        other,
        "instance_class",
        self.instance_class if is_tuple(self) and not is_list_as_tuple(self) else None,
    )
    if not isinstance(other, types.BaseTuple) or cls is not self.instance_class or len(other) != len(self):
        return None
    fields = [context.unify_pairs(a, b) for a, b in zip(self, other)]
    return None if None in fields else types.BaseTuple.from_types(fields, cls)


# Numba alone cannot merge State(0, 1) with State(0.5, 1) or (0, 1).
types.BaseNamedTuple.unify = _unify_named


def _also_across_lengths(unify: Any) -> Any:
    def unify_tuples(self: Any, context: Any, other: Any) -> Any:
        is_ragged = isinstance(other, types.BaseAnonymousTuple) and len(other) != len(self)
        return common([self, other]) if is_ragged and InlinedPipeline.depth else unify(self, context, other)

    return unify_tuples


for _kind in types.Tuple, types.UniTuple:
    _kind.unify = _also_across_lengths(_kind.unify)


def _only_with_lists(unify: Any) -> Any:
    """Numba would merge a list with a tuple or a deque that is held as one."""
    return lambda self, context, other: unify(self, context, other) if type(other) is types.List else None


types.List.unify = _only_with_lists(types.List.unify)


@lower_cast(types.BaseNamedTuple, types.BaseNamedTuple)
@lower_cast(types.BaseNamedTuple, types.BaseAnonymousTuple)
@lower_cast(types.BaseAnonymousTuple, types.BaseNamedTuple)
def _cast_named(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    if not InlinedPipeline.depth:
        raise NotImplementedError(f"Numba does not cast {source} to {target}")
    fields = zip(cgutils.unpack_tuple(builder, value), source, target)
    return context.make_tuple(builder, target, [context.cast(builder, *field) for field in fields])
