"""The Numba types that stand for Python values which Numba lacks, and how types are merged."""

import functools
import operator
from typing import Any

import numpy as np
from numba import TypingError, from_dtype, typeof, types
from numba.extending import intrinsic, lower_cast, models, overload, register_model, typeof_impl

from playout.compiler.language.inlining import InlinedPipeline
from playout.compiler.language.lists import new_list, release_temporaries, temporary_list
from playout.compiler.numba_internals import impl_ret_borrowed, infer_global, lower_constant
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
@lower_cast(LooseTuple, LooseTuple)
def _loosen(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    if isinstance(source, LooseTuple):
        raise TypeError(f"a {source} stands where there is a {target}")
    return temporary_list(
        context, builder, target, _cast_items(context, builder, value, source, target.dtype)
    )


def _cast_items(context: Any, builder: Any, value: Any, source: Any, item: Any) -> list[Any]:
    return [context.cast(builder, *pair, item) for pair in zip(cgutils.unpack_tuple(builder, value), source)]


class Lookup(tuple[Any, Any]):
    """The keys and the values of a dict that gets no new keys. `texts` has the keys, if all are strings."""

    texts: tuple[str, ...] = ()


NO_ITEMS = types.Tuple([types.Tuple([])] * 2)
"""How `{}` is held until its first item shows the types of its lists."""


class LookupType(types.Type):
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


@register_model(LookupType)
def _lookup_model(manager: Any, kind: LookupType) -> Any:
    return manager.lookup(kind.stored_as)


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
        isinstance(kind, ListedType | types.List) and not isinstance(kind, LooseTuple)
    )


def is_any_tuple(kind: Any) -> bool:
    return (is_tuple(kind) and not is_list_as_tuple(kind)) or isinstance(kind, LooseTuple)


def is_number(kind: Any) -> bool:
    return isinstance(kind, types.Integer | types.Float | types.Boolean | types.IntEnumMember)


def common(kinds: Any) -> Any:
    """The type that holds values of all these types, or None."""
    kinds = list(dict.fromkeys(map(types.unliteral, kinds)))
    if len(kinds) > 1 and all(map(is_number, kinds)):
        return types.float64 if any(isinstance(kind, types.Float) for kind in kinds) else types.int64
    if all(isinstance(kind, types.BaseAnonymousTuple) for kind in kinds) and len({*map(len, kinds)}) > 1:
        item = common([item for kind in kinds for item in kind])
        return item and LooseTuple(item)
    return cpu_target.typing_context.unify_types(*kinds) if kinds else None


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
        for i, (row, held) in enumerate(zip(cgutils.unpack_tuple(builder, args[0]), signature.args[0])):
            ends = (builder.icmp_signed("==", args[1], args[1].type(at)) for at in (i, i - len(rows)))
            is_chosen = builder.or_(*ends)
            found = builder.or_(found, is_chosen)
            with builder.if_then(is_chosen):
                row = context.cast(builder, row, held, kind)
                builder.store(impl_ret_borrowed(context, builder, kind, row), cell)
                release_temporaries(context, builder)
        with cgutils.if_unlikely(builder, builder.not_(found)):
            context.call_conv.return_user_exc(builder, IndexError, ())
        return builder.load(cell)

    return kind(rows, types.int64), emit


def _unify_named(self: Any, context: Any, other: Any) -> Any:
    if not InlinedPipeline.depth:
        return None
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


@lower_cast(types.BaseNamedTuple, types.BaseNamedTuple)
@lower_cast(types.BaseNamedTuple, types.BaseAnonymousTuple)
@lower_cast(types.BaseAnonymousTuple, types.BaseNamedTuple)
def _cast_named(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    if not InlinedPipeline.depth:
        raise NotImplementedError(f"Numba does not cast {source} to {target}")
    fields = zip(cgutils.unpack_tuple(builder, value), source, target)
    return context.make_tuple(builder, target, [context.cast(builder, *field) for field in fields])
